"""The squared error of a top-k autoencoder, and its gradient, a batch at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import (
    Array,
    column_sums,
    inner,
    like,
    namespace,
    plus_product,
    to_numpy,
)
from saestack.compute.codes import (
    ByUnit,
    Codes,
    combine,
    largest,
    largest_overall,
    project,
    row_products,
    totals,
)
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.network.cost import weighted
from saestack.network.topk import Decoder, Encoder
from saestack.network.topk_start import Frame, first_atoms, first_gain, unit_rows

_FRAME_ROWS = 2048
_GAIN_ROWS = 256
# At first, a unit that is used less than this share of the mean in a round is started afresh.
# The bar then falls to zero, so that units for rare features can settle.
_IDLE = 0.4
_ROW_PULL = 1.5  # not 1, at which a row and its error could cancel


class Parameters(NamedTuple):
    """Views of θ, each a matrix with a row for each unit but the last, which is one row."""

    atoms: Array
    free: Array
    log_gain: Array
    bias: Array
    offset: Array

    def detectors(self, units: slice = slice(None), out: Array | None = None) -> Array:
        """The encoder's weights, a row for each unit."""
        gain = namespace(self.atoms).exp(self.log_gain[units])
        return plus_product(self.free[units], self.atoms[units], gain, out)


class Form(NamedTuple):
    """What kind of dictionary is wanted."""

    widths: tuple[int, ...]
    """The leading parts that each rebuild the rows alone. The last is the whole."""
    k: int
    by_batch: bool = False
    """Whether k is the mean over a block of rows, and not each row's own."""
    mixed_precision: bool = False
    """Whether the dense product is taken in bfloat16."""


class _Pass(NamedTuple):
    """What the gradient needs of a block. `error` and `delta` are ∂J/∂x̂ and ∂J/∂z, times m.

    `codes` and `error` have a row for each width of each row, as `Dictionary._by_level` says.
    """

    codes: Codes
    mixed: Array
    error: Array
    delta: Array
    weights: Array

    @classmethod
    def stack(cls, parts: Sequence["_Pass"]) -> "_Pass":
        codes, *arrays = zip(*parts, strict=True)
        if len(parts) == 1:
            return parts[0]
        return cls(Codes.stack(codes), *map(namespace(parts[0].mixed).concatenate, arrays))


@dataclass(frozen=True)
class Dictionary:
    """J = 1/(2m) Σ‖a D + c − x‖², where a = topk(relu(x P Wᵀ + b)) and x is seen in `frame`.

    The rows of D are the atoms, and P is the frame's mixer. The encoder is W = diag(eᵍ) D + F:
    each unit detects its own atom, so both learn from one another's gradient, and the free part F
    is left with only what that can't do. θ = (D, F, g, b, c).

    With several widths, J adds up, for each, the error of that many leading units.
    A huge row's error is weighed down, or it would rule the gradient of every unit that it wakes.
    """

    frame: Frame
    form: Form

    @classmethod
    def start(
        cls, rows: Rows, form: Form, least_size: float, rng: np.random.Generator
    ) -> tuple["Dictionary", Array]:
        """The objective, and a first θ."""
        n_units, k = form.widths[-1], form.k
        x = to_numpy(rows.sample(max(n_units + _GAIN_ROWS, _FRAME_ROWS), rng).block().x)
        frame = Frame.of(x, n_units, least_size)
        # Copies of a row, such as padding, would start as copies of an atom.
        distinct = np.unique(np.vecdot(x, rng.standard_normal(x.shape[1])), return_index=True)[1]
        x = frame.see(x[rng.permutation(distinct)])
        atoms, others = first_atoms(x[:n_units], n_units, rng), x[-_GAIN_ROWS:]
        gain = first_gain(others, frame.mix(others), atoms, k)
        self = cls(frame.like(rows.first), form)
        theta = np.zeros(2 * (atoms.size + n_units) + x.shape[1], x.dtype)
        self.unpack(theta).atoms[:] = atoms
        self.unpack(theta).log_gain[:] = np.log(gain)
        return self, rows.runner.put(theta)

    @property
    def n_units(self) -> int:
        return self.form.widths[-1]

    def unpack(self, theta: Array) -> Parameters:
        h, d = self.n_units, len(self.frame.centre)
        atoms, free = theta[: 2 * h * d].reshape(2, h, d)
        log_gain, bias = theta[2 * h * d : -d].reshape(2, h, 1)
        return Parameters(atoms, free, log_gain, bias, theta[None, -d:])

    def layers(self, theta: Array) -> tuple[Encoder, Decoder]:
        """The same model as two plain layers on the host, which take rows as they are."""
        p, frame = self.unpack(theta), self.frame
        weight = frame.mix(p.detectors()).T
        encoder = Encoder(weight, frame.size * p.bias[:, 0] - frame.centre @ weight, self.form.k)
        decoder = Decoder(p.atoms, frame.size * p.offset[0] + frame.centre)
        return encoder.to_numpy(), decoder.to_numpy()

    def descend(
        self, theta: Array, batches: Iterable[Rows], moves: Iterable[Callable[..., None]]
    ) -> Sums:
        """For each batch, share out the rows to encode, then the units to move."""
        xp, p = namespace(theta), self.unpack(theta)
        detectors = p.detectors().bfloat16() if self.form.mixed_precision else p.detectors()

        def move_units(
            move: Callable[..., None], found: _Pass, by_unit: ByUnit, span: slice
        ) -> None:
            for name, gradient in _unit_gradients(p, found, by_unit, span).items():
                move(name, span.start, getattr(p, name)[span], gradient)
            p.detectors(span, out=detectors[span])

        loss, weight, uses, energy = 0.0, 0.0, 0.0, 0.0
        n_levels = len(self.form.widths)
        for batch, move in zip(batches, moves, strict=True):
            results = batch.map(partial(self._pass, p, detectors), self.n_units)
            passes, losses, weights = zip(*results, strict=True)
            found = _Pass.stack(passes)
            codes = found.codes
            spans = batch.runner.split(*p.atoms.shape) if xp is np else [slice(0, self.n_units)]
            batch.runner.map(partial(move_units, move, found, ByUnit(codes, self.n_units)), spans)
            bias_gradient = totals(codes._replace(values=found.delta), self.n_units)
            move("bias", 0, p.bias, bias_gradient[:, None])
            move("offset", 0, p.offset, column_sums(found.error[::n_levels])[None])
            loss, weight = loss + sum(losses), weight + sum(weights)
            uses += totals(codes._replace(values=xp.sign(codes.values)), self.n_units)
            if n_levels > 1:
                squares = codes.values**2 * found.weights[codes.rows // n_levels]
                energy += totals(codes._replace(values=squares), self.n_units)
        loss *= self.frame.size**2 / (2 * weight)
        return {"loss": loss, "uses": uses, "energy": energy, "last": (found.mixed, found.error)}

    def settle(self, theta: Array, tallies: Sequence[Sums], leeway: float) -> dict[str, Array]:
        p = self.unpack(theta)
        loss, uses, energy = (sum(t[name] for t in tallies) for name in ("loss", "uses", "energy"))
        if len(tallies) > 1:  # the workers' moves, taken together, leave the sphere
            p.atoms[:] = unit_rows(p.atoms)
        if leeway:
            last = zip(*(tally["last"] for tally in tallies), strict=True)
            self._rearrange(p, uses, energy, leeway, *map(namespace(theta).concatenate, last))
        return {"loss": loss / len(tallies)}

    def _rearrange(
        self, p: Parameters, uses: Array, energy: Array, leeway: float, mixed: Array, error: Array
    ) -> None:
        """Give the leading places to the units that add most, and start idle ones afresh.

        No gradient moves a general feature forward, or makes one of two copies give up its place.
        """
        n_levels = len(self.form.widths)
        if n_levels > 1:
            order = namespace(energy).argsort(-energy, stable=True)
            for part in (*p[:-1], uses):
                part[:] = part[order]
        for level, ends in enumerate(pairwise((0, *self.form.widths))):
            own = Parameters(*(part[slice(*ends)] for part in p))
            own_uses = to_numpy(uses[slice(*ends)])
            _revive(own, own_uses, mixed, error[level::n_levels], _IDLE * leeway)

    def _pass(self, p: Parameters, detectors: Array, block: Block) -> tuple[_Pass, Array, Array]:
        """Also the block's sums of squared errors and of weights."""
        x, n_levels = self.frame.see(like(block.x, p.atoms)), len(self.form.widths)
        mixed = self.frame.mix(x)
        codes = self._by_level(self._encode(mixed, detectors, p.bias.T))
        residual = combine(codes, p.atoms).reshape(len(x), n_levels, -1)
        residual[:, 0] += p.offset
        residual[:, 0] -= x
        for level in range(1, n_levels):
            residual[:, level] += residual[:, level - 1]
        residual = residual.reshape(len(x), -1)
        weights = weighted(self.frame.weights(x), block)
        error = residual * weights
        loss, error = inner(error, residual), error.reshape(len(x), n_levels, -1)
        for level in range(n_levels - 1, 0, -1):  # a unit answers for each width that has it
            error[:, level - 1] += error[:, level]
        error = error.reshape(codes.n_rows, -1)
        delta = project(error, p.atoms, codes) * (codes.values > 0)
        weight = len(x) if block.weight is None else block.weight.sum()
        return _Pass(codes, mixed, error, delta, weights), loss, weight

    def _encode(self, mixed: Array, detectors: Array, bias: Array) -> Codes:
        z = like(mixed, detectors) @ detectors.T
        z += bias
        codes = (largest_overall if self.form.by_batch else largest)(z, self.form.k).positive()
        return codes._replace(values=like(codes.values, mixed))

    def _by_level(self, codes: Codes) -> Codes:
        """Give each row of `codes` one row for each width, with the units that this width adds."""
        xp, n_levels = namespace(codes.values), len(self.form.widths)
        if n_levels == 1:
            return codes
        levels = sum(codes.units >= width for width in self.form.widths[:-1])
        rows = (codes.rows[:, None] * n_levels + levels).reshape(-1)
        order = xp.argsort(rows, stable=True)
        units, values = (part.reshape(-1, 1)[order] for part in codes[:2])
        return Codes(units, values, rows[order], codes.n_rows * n_levels)


def _unit_gradients(p: Parameters, found: _Pass, by_unit: ByUnit, span: slice) -> dict[str, Array]:
    """m ∂J/∂(D, F, g) for the units in `span`, from the rows in which they were active."""
    gain = namespace(p.atoms).exp(p.log_gain[span])
    free = by_unit.combine(found.delta, found.mixed, span, len(found.error) // len(found.mixed))
    atoms = by_unit.combine(found.codes.values, found.error, span)
    plus_product(atoms, free, gain, atoms)
    return {"atoms": atoms, "free": free, "log_gain": gain * row_products(free, p.atoms[span])}


def _revive(p: Parameters, uses: Array, mixed: Array, error: Array, idle_below: float) -> None:
    """Point idle units at what the model misses most, with the gain and bias of a typical one.

    Each leans towards the row itself, since an error alone is too peculiar to fire again.
    """
    misses = to_numpy(row_products(error, error))[:, 0]
    is_idle = uses < idle_below * uses.mean()
    idle = np.flatnonzero(is_idle)[: np.count_nonzero(misses > 1e-12)].tolist()
    if idle:
        worst = np.argsort(-misses)[: len(idle)].tolist()
        p.atoms[idle] = unit_rows(_ROW_PULL * unit_rows(mixed[worst]) - unit_rows(error[worst]))
        p.free[idle] = 0
        for column in (p.log_gain, p.bias):
            column[idle] = like(np.median(to_numpy(column)[~is_idle], keepdims=True), column)
