"""The committee's trees, by Newton boosting: for sharp thresholds, and few columns among many."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, Mask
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
    answers = x[asked, first : first + run].take(rows, axis=1)[places] > thresholds[:, None]
    rows += first
    # Several outputs are searched as one: the contrast between two random halves of them.
    signs = rng.permutation(np.resize(np.array([1, -1], x.dtype), n_outputs))
    pulls, curvatures = pull.take(rows, axis=0) @ signs, curvature.take(rows, axis=0) @ abs(signs)
    chosen = _best(answers, np.array([pulls, curvatures]), depth)
    uses[columns[chosen]] += 1
    return columns[chosen], thresholds[chosen]


def _best(answers: Mask, moments: Floats, depth: int) -> list[int]:
    """Level by level, the question that gains most over all the leaves so far.

    `answers` has shape (n_questions, n_rows), and `moments` holds the rows' pulls and curvatures.
    """
    by_row = np.ones((answers.shape[1], len(answers) + 1), bool)  # and one that all rows pass
    by_row[:, 1:] = answers.T
    leaves, chosen = np.zeros(len(by_row), np.intp), []
    sums = (moments @ by_row.astype(moments.dtype))[:, None]  # by moment, leaf and question
    while True:
        sides = np.array([sums, sums[..., :1] - sums])[..., 1:]
        gains = sides[:, 0] ** 2 / (abs(sides[:, 1]) + _PRIOR_ROWS)
        chosen.append(best := int(gains.sum(axis=(0, 1)).argmax()))
        if len(chosen) == depth:
            return chosen
        # Only the smaller side is added up. The other's sums are what that leaves of its parent's.
        is_rare = 2 * np.count_nonzero(answers[best]) < len(leaves)
        moved, n_leaves = np.flatnonzero(answers[best] == is_rare), sums.shape[1]
        by_leaf = np.zeros((2, n_leaves, len(moved)), moments.dtype)
        by_leaf[:, leaves[moved], np.arange(len(moved))] = moments[:, moved]
        split = by_leaf @ by_row.take(moved, axis=0).astype(moments.dtype)
        sums = np.concatenate([sums - split, split], axis=1)
        leaves[moved] += n_leaves


def _by_leaf(values: Floats, leaves: NDArray[np.intp], depth: int) -> Floats:
    sums = [np.bincount(leaves, column, 2**depth) for column in values.T]
    return np.stack(sums, axis=1, dtype=values.dtype)
