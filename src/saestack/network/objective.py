"""The objective of every stage: a model's blocks, added up over a source of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Array, column_sums, inner, like, plus_product, widen
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.compute.sparse import SparseBlock
from saestack.network import least_squares
from saestack.network.cost import BlockPass, Cost, weighted
from saestack.network.curvature import Preconditioner
from saestack.network.losses import SquaredError
from saestack.network.sparsity import Sparsity

Terms = dict[str, Array]

_KEPT_ELEMENTS = 2**26  # inputs and codes that may wait in memory between two passes
_CURVATURE_ELEMENTS = 2**21  # of the sample from which the input's covariance is estimated
_CURVATURE_ROWS = (1024, 2**15)  # the fewest and the most in it
_SHIFT_ROWS = 64  # enough for a rough mean of the codes
_SOLVED_WIDTH = 512  # beyond this, solving the last layer costs more than it saves


class _Encoded(NamedTuple):
    """A block between two passes."""

    block: Block
    trace: list[Array]
    """Its input and every hidden layer's output."""
    code_sum: Array


@dataclass(frozen=True, eq=False)
class Objective:
    """J(θ) = Σᵢ wᵢ loss(outputᵢ, targetᵢ) / Σw  +  Σₗ λₗ/2 ‖Wₗ‖²  +  β Σⱼ KL(ρ ‖ ρ̂ⱼ)

    θ is (W₁, b₁, W₂, b₂, …), laid out by `cost.layout`. ρ̂ is the first layer's weighted mean
    activity over all of `rows`, so J is not a sum over blocks.
    """

    cost: Cost
    rows: Rows
    seed: int = 0
    batch_share: float = 1.0
    """For a batch, its share of the rows whose J it estimates."""

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    @property
    def is_noisy(self) -> bool:
        return bool(self.cost.noise)

    @property
    def is_bounded(self) -> bool:
        return self.cost.layout.activations[-1] != "linear"

    def __call__(self, theta: Array) -> tuple[Terms, Array]:
        """J's terms, left on the device, and its gradient."""
        sums = self._sums(BlockPass(self.cost, theta, self.seed, with_gradient=True))
        return self._terms(theta, sums), self._gradient(theta, sums["gradient"])

    def terms(self, theta: Array) -> Terms:
        work = BlockPass(self.cost, theta, self.seed, with_gradient=False)
        return self._terms(theta, self._sums(work))

    def gradient(self, theta: Array) -> Array:
        work = BlockPass(self.cost, theta, self.seed, with_gradient=True, with_loss=False)
        return self._gradient(theta, self._sums(work)["gradient"])

    def _sums(self, work: BlockPass) -> Sums:
        cost = self.cost
        if cost.solve_output or (cost.sparsity and work.with_gradient and self._can_keep_codes):
            return self._in_two_passes(work)
        if cost.sparsity:
            return self._in_one_pass(work, cost.sparsity)
        return self.rows.sum(work, self._width)

    def _terms(self, theta: Array, sums: Sums) -> Terms:
        cost = self.cost
        decayed = list(zip(cost.weight_decay, cost.layout.unpack(theta), strict=True))
        terms = {
            "loss": sums["loss"] / self.rows.total_weight,
            "weight_decay": sum(
                decay / 2 * inner(layer.weight, layer.weight) for decay, layer in decayed if decay
            ),
        }
        if cost.sparsity:
            terms["sparsity"] = cost.sparsity(sums["mean_code"], cost.layout.activations[0]).sum()
        return terms

    def _gradient(self, theta: Array, summed: Array) -> Array:
        """∂J/∂θ, written over the rows' `summed` gradients: their mean, plus λW."""
        cost = self.cost
        summed *= 1 / self.rows.total_weight
        layers, outs = cost.layout.unpack(theta), cost.layout.unpack(summed)
        for decay, layer, out in zip(cost.weight_decay, layers, outs, strict=True):
            if decay:
                plus_product(out.weight, layer.weight, float(decay), out.weight)
        # What is solved for, or held, is not the solver's to move.
        if cost.solve_output:
            outs[-1].weight[:] = 0
        if cost.solve_output or not cost.output_bias:
            outs[-1].bias[:] = 0
        return summed

    @cached_property
    def _dense_sizes(self) -> tuple[int, ...]:
        """The layout's sizes, with 0 for an input or an output that is never made dense."""
        (first, *hidden, last), rows = self.cost.layout.sizes, self.rows
        if rows.is_sparse and isinstance(self.cost.noise(rows.first, (0,)), SparseBlock):
            is_factored = rows.y is None and self.cost.layout.activations[-1] == "linear"
            first, last = 0, 0 if is_factored else last
        return first, *hidden, last

    @property
    def _width(self) -> int:
        return max(self._dense_sizes)

    @property
    def _can_keep_codes(self) -> bool:
        width = sum(self._dense_sizes[:-1])
        return self.n_rows * width <= _KEPT_ELEMENTS and self.rows.has_room(4 * width)

    def _in_two_passes(self, work: BlockPass) -> Sums:
        """Find ρ̂ and keep the codes; then back-propagate with the KL slope in the hidden error."""
        cost, runner = self.cost, self.rows.runner

        def encode(block: Block) -> _Encoded:
            trace = work.encode(block)
            return _Encoded(block, trace, widen(column_sums(trace[1], block.weight)))

        kept = self.rows.map(encode, self._width)
        if cost.solve_output:
            self._solve_output(work.theta, kept)
        if cost.sparsity is None:
            return runner.sum(lambda item: work.finish(item.block, item.trace), kept)
        mean_code = sum(item.code_sum for item in kept) / self.rows.total_weight
        code_error = self._code_error(cost.sparsity, mean_code, work.theta)
        sums = runner.sum(
            lambda item: work.finish(item.block, item.trace, partial(code_error, item.block)), kept
        )
        return sums | {"mean_code": mean_code}

    def _solve_output(self, theta: Array, kept: list[_Encoded]) -> None:
        shift = kept[0].trace[-1][:_SHIFT_ROWS].mean(axis=0)
        sums = self.rows.runner.sum(
            lambda item: least_squares.moments(item.block, item.trace[-1], shift), kept
        )
        output, decay = self.cost.layout.unpack(theta)[-1], self.cost.weight_decay[-1]
        least_squares.solve_into(output, sums, shift, self.rows.total_weight, decay)

    def _code_error(
        self, sparsity: Sparsity, mean_code: Array, theta: Array
    ) -> Callable[[Block, Array], Array]:
        """What the KL term adds to a block's hidden error, given the block and its codes."""
        slope, curvature = sparsity.derivatives(mean_code, self.cost.layout.activations[0])
        slope = like(slope, theta)
        if self.batch_share == 1:
            return lambda block, codes: weighted(slope, block)
        # A batch's ρ̂ scatters, which adds a penalty on the codes' variance that J does not have.
        # Giving each row the slope at the mean of the *other* rows removes it, to first order.
        centre = like(mean_code, theta)
        pull = like(curvature * ((1 - self.batch_share) / self.rows.total_weight), theta)

        def without_own_pull(block: Block, codes: Array) -> Array:
            error = weighted(centre - codes, block)
            return weighted(plus_product(slope, error, pull, error), block)

        return without_own_pull

    def _in_one_pass(self, work: BlockPass, sparsity: Sparsity) -> Sums:
        """Where the codes can't be kept: sum ∂ρ̂/∂θ too, and scale it by the KL slope afterwards."""
        layout = self.cost.layout
        sums = self.rows.sum(work.with_code_sums, self._width)
        mean_code = sums["codes"] / self.rows.total_weight
        if work.with_gradient:
            slope = like(sparsity.derivatives(mean_code, layout.activations[0])[0], work.theta)
            encoder = layout.unpack(sums["gradient"])[0]
            encoder.weight[:] += sums["codes_by_weight"] * slope
            encoder.bias[:] += sums["codes_by_bias"] * slope
        return sums | {"mean_code": mean_code}

    def reduced(self) -> "Objective":
        """The same minimum over fewer unknowns, where a linear last layer can be solved for.

        Each evaluation then writes that layer into θ, and gives it no gradient (variable
        projection). It takes about a third of the iterations.
        """
        cost, sizes = self.cost, self.cost.layout.sizes
        solvable = (
            isinstance(cost.loss, SquaredError)
            and cost.layout.activations[-1] == "linear"
            and cost.output_bias
            and len(sizes) > 2
            and sizes[-2] <= _SOLVED_WIDTH
            and self._can_keep_codes
        )
        return replace(self, cost=replace(cost, solve_output=True)) if solvable else self

    def sample(self, size: int, rng: np.random.Generator) -> "Objective":
        """J on at most `size` rows, with one fixed draw of noise."""
        is_plain = self.is_bounded or self.rows.y is not None
        rows = self.rows.balanced_sample(size, rng, by_length=not is_plain)
        return replace(self, rows=rows, seed=int(rng.integers(2**62)))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator["Objective"]:
        """Estimates of J without end, each from fresh rows and fresh noise."""
        for rows in self.rows.batches(size, rng):
            seed, share = int(rng.integers(2**62)), rows.n_rows / self.n_rows
            yield replace(self, rows=rows, seed=seed, batch_share=share)

    def preconditioner(self, rng: np.random.Generator, *, targets: bool = True) -> Preconditioner:
        """An estimate of the curvature, from a sample. `targets=False` is for unlabelled rows."""
        size = int(np.clip(_CURVATURE_ELEMENTS // self.cost.layout.sizes[0], *_CURVATURE_ROWS))
        sample = self.rows.sample(size, rng).block()
        x = self.cost.noise(sample.x, (self.seed,))
        sample = sample._replace(x=x, y=sample.target if targets else None)
        return Preconditioner(self.cost, sample, self.rows.runner, rng)
