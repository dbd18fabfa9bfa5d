"""The squared error of a top-k autoencoder, and its gradient, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Array, column_sums, inner, like, namespace, to_numpy
from saestack.compute.codes import ByUnit, Codes, project, row_products, totals
from saestack.compute.rows import Block, Rows
from saestack.network.cost import weighted
from saestack.network.layers import Dense
from saestack.network.topk import Decoder, Encoder
from saestack.network.topk_start import Frame, first_atoms, first_gain, unit_rows

_FRAME_ROWS = 2048
_GAIN_ROWS = 256
# At first, a unit that is used less than this share of the mean in a round is started afresh.
# The bar then falls to zero, so that units for rare features can settle.
_IDLE = 0.4


class Parameters(NamedTuple):
    """Views of θ, each a matrix with a row for each unit but the last, which is one row."""

    atoms: Array
    free: Array
    log_gain: Array
    bias: Array
    offset: Array

    def detectors(self, units: slice = slice(None)) -> Array:
        """The encoder's weights, a row for each unit."""
        weights = self.atoms[units] * namespace(self.atoms).exp(self.log_gain[units])
        weights += self.free[units]
        return weights


class _Pass(NamedTuple):
    """What the gradient needs of each row. `error` and `delta` are ∂J/∂x̂ and ∂J/∂z, times m."""

    mixed: Array
    units: Array
    values: Array
    error: Array
    delta: Array


@dataclass(frozen=True)
class Dictionary:
    """J = 1/(2m) Σ‖a D + c − x‖², where a = topk(relu(x P Wᵀ + b)) and x is seen in `frame`.

    The rows of D are the atoms, and P is the frame's mixer. The encoder is W = diag(eᵍ) D + F:
    each unit detects its own atom, so both learn from one another's gradient, and the free part F
    is left with only what that can't do. θ = (D, F, g, b, c).
    """

    rows: Rows
    frame: Frame
    n_units: int
    k: int

    @classmethod
    def start(
        cls, rows: Rows, n_units: int, k: int, least_size: float, rng: np.random.Generator
    ) -> tuple["Dictionary", Array]:
        """The objective, and a first θ."""
        x = to_numpy(rows.sample(max(n_units + _GAIN_ROWS, _FRAME_ROWS), rng).block().x)
        frame = Frame.of(x, n_units, least_size)
        # Copies of a row, such as padding, would start as copies of an atom.
        distinct = np.unique(np.vecdot(x, rng.standard_normal(x.shape[1])), return_index=True)[1]
        x = frame.see(x[rng.permutation(distinct)])
        atoms, others = first_atoms(x[:n_units], n_units, rng), x[-_GAIN_ROWS:]
        gain = first_gain(others, frame.mix(others), atoms, k)
        self = cls(rows, frame.like(rows.first), n_units, k)
        theta = np.zeros(2 * (atoms.size + n_units) + x.shape[1], x.dtype)
        self.unpack(theta).atoms[:] = atoms
        self.unpack(theta).log_gain[:] = np.log(gain)
        return self, rows.runner.put(theta)

    def unpack(self, theta: Array) -> Parameters:
        h, d = self.n_units, self.rows.n_columns
        atoms, free = theta[: 2 * h * d].reshape(2, h, d)
        log_gain, bias = theta[2 * h * d : -d].reshape(2, h, 1)
        return Parameters(atoms, free, log_gain, bias, theta[None, -d:])

    def layers(self, theta: Array) -> list[Dense]:
        """The same model as two plain layers, which take rows as they are."""
        p, frame = self.unpack(theta), self.frame
        weight = frame.mix(p.detectors()).T
        return [
            Dense(weight, frame.size * p.bias[:, 0] - frame.centre @ weight, "topk"),
            Dense(p.atoms, frame.size * p.offset[0] + frame.centre, "linear"),
        ]

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Rows]:
        return self.rows.batches(size, rng)

    def descend(
        self,
        theta: Array,
        batches: Iterable[Rows],
        move: Callable[[str, int, Array, Array], None],
        leeway: float,
    ) -> dict[str, Array]:
        """For each batch, share out the rows to encode, then the units to `move`."""
        xp, p, runner = namespace(theta), self.unpack(theta), self.rows.runner
        detectors, spans = p.detectors(), runner.split(*p.atoms.shape)
        layers = Encoder(detectors.T, p.bias.T, self.k), Decoder(p.atoms, p.offset)

        def move_units(found: _Pass, by_unit: ByUnit, span: slice) -> None:
            for name, gradient in _unit_gradients(p, found, by_unit, span).items():
                move(name, span.start, getattr(p, name)[span], gradient)
            detectors[span] = p.detectors(span)

        loss, weight, uses = 0.0, 0.0, 0.0
        for batch in batches:
            passes, losses = zip(
                *batch.map(partial(self._pass, *layers), self.n_units), strict=True
            )
            found = _Pass(*map(xp.concatenate, zip(*passes, strict=True)))
            runner.map(partial(move_units, found, ByUnit(found.units, self.n_units)), spans)
            bias_gradient = totals(Codes(found.units, found.delta), self.n_units)
            move("bias", 0, p.bias, bias_gradient[:, None])
            move("offset", 0, p.offset, column_sums(found.error)[None])
            loss, weight = loss + sum(losses), weight + batch.total_weight
            uses += totals(Codes(found.units, xp.sign(found.values)), self.n_units)
        if leeway:
            _revive(p, to_numpy(uses), found.error, _IDLE * leeway)
        return {"loss": loss * self.frame.size**2 / (2 * weight)}

    def _pass(self, encoder: Encoder, decoder: Decoder, block: Block) -> tuple[_Pass, Array]:
        x = self.frame.see(block.x)
        mixed = self.frame.mix(x)
        codes = encoder.forward(mixed)
        residual = decoder.forward(codes)
        residual -= x
        error = weighted(residual, block)
        delta = project(error, decoder.weight, codes.units) * (codes.values > 0)
        return _Pass(mixed, *codes, error, delta), inner(error, residual)


def _unit_gradients(p: Parameters, found: _Pass, by_unit: ByUnit, span: slice) -> dict[str, Array]:
    """m ∂J/∂(D, F, g) for the units in `span`, from the rows in which they were active."""
    gain = namespace(p.atoms).exp(p.log_gain[span])
    free = by_unit.combine(found.delta, found.mixed, span)
    atoms = by_unit.combine(found.values, found.error, span)
    atoms += gain * free
    return {"atoms": atoms, "free": free, "log_gain": gain * row_products(free, p.atoms[span])}


def _revive(p: Parameters, uses: Array, error: Array, idle_below: float) -> None:
    """Point idle units at what the model misses most, with the gain and bias of a typical one."""
    misses = to_numpy(row_products(error, error))[:, 0]
    is_idle = uses < idle_below * uses.mean()
    idle = np.flatnonzero(is_idle)[: np.count_nonzero(misses > 1e-12)].tolist()
    if idle:
        p.atoms[idle] = -unit_rows(error[np.argsort(-misses)[: len(idle)].tolist()])
        p.free[idle] = 0
        for column in (p.log_gain, p.bias):
            column[idle] = like(np.median(to_numpy(column)[~is_idle], keepdims=True), column)
