"""A preconditioner: the inverse of a Kronecker-factored estimate of J's curvature.

Layer by layer, with x̃ the layer's input less its mean, the curvature of W is taken as C ⊗ G + λI.
C is the covariance of x̃, and G is diagonal: the curvature of the loss in each unit's z.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Array, column_sums, like, namespace, plus_product
from saestack.compute.rows import Block
from saestack.compute.runner import Runner
from saestack.network.activations import ACTIVATIONS
from saestack.network.backprop import forward_trace
from saestack.network.cost import Cost
from saestack.network.layers import Dense
from saestack.network.spectrum import Spectrum

_REFRESH_ROWS = 1024
_THREADED_SIZE = 2**16  # parameters, from which each layer is worth a thread
_DAMPING = 0.02  # added to λ, as a share of a typical weight's curvature
_BIAS_DAMPING = 0.01  # likewise for a bias
_UNABSORBED = 0.1  # the share of a move's cost that is left once a last layer is solved for
_IDLE_SLOPE = 1e-6  # a unit whose mean f′ is far below this is centred on the plain mean
_TINY = 1e-12


class _KLTerm(NamedTuple):
    """What the sparsity penalty means for each unit of the first layer."""

    slope: Array
    """Its addition to the error ∂J/∂a."""
    bias_curvature: Array
    centre: Array
    """The mean input of the rows that move the unit. Centred there, its ρ̂ depends on b′ alone,
    which keeps the stiff KL term, and the scatter of a batch's ρ̂, out of the weights."""


class _LayerInverse(NamedTuple):
    """(C ⊗ G + λI)⁻¹, which in C's eigenbasis is a factor for each direction and unit."""

    shift: Array  # −centre: one column for all units, or one for each
    vectors: Array
    along_vectors: Array  # on top of `elsewhere`
    elsewhere: Array | None  # None if `vectors` leave no direction out
    for_bias: Array

    def apply(self, gradient: Array, out: Array) -> None:
        """Both are a layer's W with b below it."""
        # In the variables W and b′ = b + centre·W, which leave J as it is, the two are uncoupled.
        centred, weight = plus_product(gradient[:-1], self.shift, gradient[-1]), out[:-1]
        _stretch(self.vectors, self.along_vectors, centred, weight)
        if self.elsewhere is not None:
            plus_product(weight, centred, self.elsewhere, weight)
        shared = self.shift.shape[1] == 1
        moved = self.shift[:, 0] @ weight if shared else column_sums(self.shift * weight)
        plus_product(moved, gradient[-1], self.for_bias, out[-1])

    def folded(self) -> Callable[[Array, Array], None]:
        """The same in fewer operations, where the bias can be just one more direction."""
        if self.elsewhere is not None or self.shift.shape[1] > 1:
            return self.apply
        xp, count = namespace(self.vectors), len(self.vectors)
        vectors = xp.eye(count + 1, dtype=self.vectors.dtype, device=self.vectors.device)
        vectors[:-1, :-1], vectors[-1, :-1] = self.vectors, self.shift[:, 0] @ self.vectors
        return partial(_stretch, vectors, xp.vstack([self.along_vectors, self.for_bias]))


def _stretch(vectors: Array, factors: Array, gradient: Array, out: Array) -> None:
    projected = vectors.T @ gradient
    projected *= factors
    namespace(out).matmul(vectors, projected, out=out)


class Preconditioner:
    """Maps a gradient to an approximate Newton step. `refresh` must be called first."""

    def __init__(self, cost: Cost, sample: Block, runner: Runner, rng: np.random.Generator) -> None:
        self._cost, self._runner, self._rng = cost, runner, rng
        x, weight = sample.x, sample.weight
        if weight is None:
            weight = like(np.ones(len(x)), x)
        # The input never changes, so its covariance can afford the rows that show rare columns.
        self._input = Spectrum.of(x, weight / weight.sum(), rng, centred=cost.has_bias(0))
        few: Array = slice(None)
        if len(x) > _REFRESH_ROWS:
            few = rng.choice(len(x), _REFRESH_ROWS, replace=False)
        self._x, self._target = x[few], None if sample.y is None else sample.y[few]
        self._share = weight[few] / weight[few].sum()
        self._inverses: list[Callable[[Array, Array], None]] = []

    def __getstate__(self) -> dict[str, object]:
        """A cluster's workers only apply it, so they get no sample."""
        return {name: vars(self)[name] for name in ("_cost", "_runner", "_inverses")}

    def refresh(self, theta: Array) -> None:
        """Estimate the curvature at θ."""
        layers = self._cost.layout.unpack(theta)
        trace = forward_trace(layers, [self._x], self._target)
        kl = self._kl_term(layers[0].activation, trace[1])
        units = self._unit_curvatures(layers, trace, kl)
        n_stepped = len(layers) - 1 if self._cost.solve_output else len(layers)
        self._inverses = [
            self._invert(depth, trace[depth], units[depth], kl if depth == 0 else None).folded()
            for depth in range(n_stepped)
        ]

    def _kl_term(self, activation: str, codes: Array) -> _KLTerm | None:
        if self._cost.sparsity is None:
            return None
        pull, curvature = self._cost.sparsity.derivatives(self._share @ codes, activation)
        slope = ACTIVATIONS[activation].slope(codes)
        mean_slope = self._share @ slope
        centre = self._x.T @ (slope * self._share[:, None])
        centre += _IDLE_SLOPE * self._input.mean[:, None]
        centre /= mean_slope + _IDLE_SLOPE
        return _KLTerm(pull, curvature * mean_slope**2, centre)

    def _unit_curvatures(
        self, layers: list[Dense], trace: list[Array], kl: _KLTerm | None
    ) -> list[Array]:
        """Each layer's G, carried back from the output as the error is.

        Gauss-Newton multiplies G by mean(f′²) at an activation, and by W² at a layer's weights.
        mean|δ| bounds the f″ term that it drops, and keeps a step in z near 1.
        """
        cost, share = self._cost, self._share
        doubt = cost.loss.curvature(trace[-1])
        gauss_newton = share @ doubt if len(doubt) > 1 else doubt[0]
        if self._target is None:  # the doubt stands in for the error
            error = doubt * namespace(doubt).ones_like(trace[-1])
        else:
            error = cost.loss(trace[-1], self._target, None, with_value=False)[1]
        felt = _UNABSORBED if cost.solve_output else 1.0
        curvatures = []
        for depth, layer in reversed(list(enumerate(layers))):
            if depth == 0 and kl is not None:
                error += kl.slope
            if layer.activation == "linear":
                curvatures.append(gauss_newton)
            else:
                slope = ACTIVATIONS[layer.activation].slope(trace[depth + 1])
                error *= slope
                gauss_newton = gauss_newton * (share @ (slope * slope))
                curvatures.append(felt * gauss_newton + share @ abs(error))
            if depth > 0:
                error = layer.input_gradient(error)
                gauss_newton = (layer.weight * layer.weight) @ gauss_newton
        return curvatures[::-1]

    def _invert(self, depth: int, x: Array, units: Array, kl: _KLTerm | None) -> _LayerInverse:
        """The inverse for the layer whose input is `x`, and whose G is `units`."""
        has_bias, spectrum = self._cost.has_bias(depth), self._input
        if depth > 0:
            spectrum = Spectrum.of(x, self._share, self._rng, centred=has_bias)
        typical = units.mean()
        decay = self._cost.weight_decay[depth] + _DAMPING * spectrum.average * typical + _TINY
        along_vectors = 1 / (spectrum.values[:, None] * units + decay)
        elsewhere = None
        if spectrum.rest:
            elsewhere = 1 / (spectrum.rest * units + decay)
            along_vectors -= elsewhere
        centre, bias_curvature = spectrum.mean[:, None], units
        if kl is not None:
            centre, bias_curvature = kl.centre, units + kl.bias_curvature
        for_bias = has_bias / (bias_curvature + _BIAS_DAMPING * typical + _TINY)
        return _LayerInverse(-centre, spectrum.vectors, along_vectors, elsewhere, for_bias)

    def __call__(self, gradient: Array) -> Array:
        xp = namespace(gradient)
        step = (xp.zeros_like if self._cost.solve_output else xp.empty_like)(gradient)
        matrices = self._cost.layout.matrices
        jobs = list(zip(self._inverses, matrices(gradient), matrices(step), strict=False))
        if len(gradient) > _THREADED_SIZE:
            self._runner.map(lambda job: job[0](*job[1:]), jobs)
        else:
            for inverse, part, out in jobs:
                inverse(part, out)
        return step
