"""The committee's trees, by Newton boosting: for sharp thresholds, and few columns among many."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats
from saestack.compute.rows import Rows
from saestack.network.committee import EMPTY
from saestack.network.losses import CrossEntropy, Loss
from saestack.network.network import Network
from saestack.network.trees import Trees
from saestack.training.members import Trained, as_table, weights_of
from saestack.training.trainer import Trainer

_RATE = 0.13
_PRIOR_ROWS = 0.7  # the curvature that pulls each leaf's value towards 0
_CUTS, _QUESTIONS = 255, 256  # for each column, and for each tree to choose from
_SEARCHED_ROWS, _SEARCHED_SHARE = 6144, 0.6  # on which one tree's questions are chosen
_ROUND = 10  # trees between two looks at the held-out rows
_MOST_WORK = 6e7  # trees × rows × outputs


@dataclass(frozen=True)
class Boosting:
    """A `Learner` whose setting is the number of trees."""

    loss: Loss
    n_outputs: int
    trainer: Trainer

    def __call__(
        self, rows: Rows, held_out: Rows | None, setting: float | None, rng: np.random.Generator
    ) -> Trained:
        n_rows = rows.n_rows
        block = rows.take(rng.permutation(n_rows)).block()  # so that any run of rows is a sample
        x, weight = np.ascontiguousarray(block.x.T), weights_of(block)
        y, cuts, uses = (
            as_table(block, self.n_outputs),
            _cuts(x[:, :_SEARCHED_ROWS]),
            np.zeros(len(x)),
        )
        depth = int(np.clip(math.log2(n_rows) / 2, 2, 7))
        start = np.mean(weight * y, axis=0)
        start = np.log(start + 1e-4) if isinstance(self.loss, CrossEntropy) else start
        output = np.tile(start, (n_rows, 1))
        grown: list[tuple[NDArray[np.intp], Floats, Floats]] = []

        def joined(first: int, last: int | None = None) -> Trees:
            columns, cuts, values = zip(*grown[first:last], strict=True)
            return Trees(np.array(columns).T, np.array(cuts).T, np.concatenate(values), len(x))

        held = None if held_out is None else held_out.block()
        held_output, least, n_best = start, math.inf, 0
        most = 1.15 * setting if setting else min(4.2 * math.sqrt(n_rows), _MOST_WORK / y.size)
        while len(grown) < min(most, 1.3 * n_best + 2 * _ROUND):
            for _ in range(_ROUND):
                pull, curvature = self._newton(output, y, weight)
                columns, thresholds = _questions(x, cuts, uses, pull, curvature, depth, rng)
                leaves = 2 ** np.arange(depth) @ (x[columns] > thresholds[:, None])
                values = _by_leaf(pull, leaves, depth)
                values *= _RATE / (_by_leaf(curvature, leaves, depth) + _PRIOR_ROWS)
                output += values.take(leaves, axis=0)
                grown.append((columns, thresholds, values))
            loss = 0.0
            if held is not None:
                held_output = held_output + joined(-_ROUND).forward(held.x)
                loss = float(self.loss(held_output, held.y, held.weight)[0])
            if loss <= least or not n_best:
                least, n_best = loss, len(grown)
            if self.trainer.interrupted:
                break
        trees = joined(0, n_best)
        trees.values[: 2**depth] += start
        return Trained(Network((trees,), 0), n_best)

    def _newton(self, output: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Each row's negative gradient and curvature."""
        if not isinstance(self.loss, CrossEntropy):
            return weight * (y - output), weight * np.ones_like(y)
        p = np.exp((output - output.mean(axis=1, keepdims=True)).clip(-30, 30))
        p /= p @ np.ones((self.n_outputs, 1), p.dtype)
        # Two logits that move apart move their difference twice as far.
        return weight * (y - p), p * (1 - p) * (weight * (2 if self.n_outputs == 2 else 1))


def _cuts(x: Floats) -> Floats:
    """For each row of `x`, thresholds at even quantiles, each between two values that differ."""
    ordered = np.sort(x, axis=1)
    low, high = ordered[:, :-1], ordered[:, 1:]
    # Off the middle, where a new whole number may lie and rounding would decide its side.
    between = np.where(high > low, low + 0.4871 * (high - low), np.inf)
    following = np.minimum.accumulate(between[:, ::-1], axis=1)[:, ::-1]
    following = following[:, np.linspace(0, low.shape[1] - 1, _CUTS, dtype=int)]
    # Among a column's greatest values no cut follows, so the last one before them stands in.
    last = np.where(np.isinf(between), EMPTY / 2, between).max(axis=1, keepdims=True)
    return np.asarray(np.minimum(following, last))


def _questions(
    x: Floats,
    cuts: Floats,
    uses: Floats,
    pull: Floats,
    curvature: Floats,
    depth: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.intp], Floats]:
    """A tree's columns and thresholds: at each level the best of some that are drawn at random.

    Half are drawn from the columns in proportion to their `uses` so far, which are added to.
    """
    odds = np.cumsum(uses / (uses.sum() or 1) + 1 / len(uses))
    columns = np.searchsorted(odds, rng.random(_QUESTIONS) * odds[-1])
    drawn = np.unique(columns + 1j * cuts[columns, rng.integers(_CUTS, size=_QUESTIONS)])
    columns, thresholds = drawn.real.astype(np.intp), drawn.imag.astype(x.dtype)

    n_outputs, run = pull.shape[1], min(len(pull), _SEARCHED_ROWS)
    first, size = rng.integers(len(pull) - run + 1), math.ceil(_SEARCHED_SHARE * run)
    rows = np.sort(rng.choice(run, size, replace=False))
    asked, places = np.unique_inverse(columns)
    answers = x[asked, first : first + run].take(rows, axis=1)[places]
    rows += first
    np.greater(answers, thresholds[:, None], out=answers, casting="unsafe")
    # Several outputs are searched as one: the contrast between two random halves of them.
    signs = rng.permutation(np.resize(np.array([1, -1], x.dtype), n_outputs))
    pulls, curvatures = pull.take(rows, axis=0) @ signs, curvature.take(rows, axis=0) @ abs(signs)

    chosen, leaves, place = [], np.zeros(size, np.intp), np.arange(size)
    for n_leaves in 2 ** np.arange(depth):
        by_leaf = np.zeros((2 * n_leaves, size), x.dtype)
        by_leaf[leaves, place], by_leaf[leaves + n_leaves, place] = pulls, curvatures
        above = (answers @ by_leaf.T).T
        sides = np.array([above, by_leaf.sum(axis=1, keepdims=True) - above])
        gains = sides[:, :n_leaves] ** 2 / (abs(sides[:, n_leaves:]) + _PRIOR_ROWS)
        chosen.append(best := gains.sum(axis=(0, 1)).argmax())
        leaves += n_leaves * (answers[best] > 0)
    uses[columns[chosen]] += 1
    return columns[chosen], thresholds[chosen]


def _by_leaf(values: Floats, leaves: NDArray[np.intp], depth: int) -> Floats:
    sums = [np.bincount(leaves, column, 2**depth) for column in values.T]
    return np.array(sums, values.dtype).T
