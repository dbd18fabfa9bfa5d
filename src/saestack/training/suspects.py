"""Find faulty rows among those that were meant to be normal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, Mask
from saestack.network.distance import Distance

_FEWEST_ROWS, _MOST_COLUMNS = 100, 512
_ROUNDS = 6
_GULF = 12  # times the usual spacing of rows that far out
_WILDEST = 1e6


@dataclass(frozen=True, eq=False)
class Screen:
    """Marks the rows beyond a gulf in the robust Mahalanobis distance.

    A long tail has no gulf, so it stays, and counts towards the rate of false alarms.
    """

    columns: NDArray[np.intp]
    median: Floats
    spread: Floats
    distance: Distance
    gulf: float

    def __call__(self, rows: Floats) -> Mask:
        x = _standardised(rows[:, self.columns], self.median, self.spread)
        return _squared(self.distance, x) > self.gulf


def learn_screen(rows: Floats, most: float) -> Screen | None:
    """From a sample in users' units, of which at `most` this share is faulty. None if none is."""
    if len(rows) < _FEWEST_ROWS or most * len(rows) < 1:
        return None
    places = np.outer([0.25, 0.5, 0.75], np.isfinite(rows).sum(axis=0)).astype(np.intp)
    low, median, high = np.take_along_axis(np.sort(rows, axis=0), places, axis=0).astype(float)
    # A column that is nearly always the same would make a suspect of every other value.
    columns = np.flatnonzero((low < median) & (median < high))[:_MOST_COLUMNS]
    if not len(columns):
        return None
    median, spread = median[columns], (high - low)[columns]
    x, n_out = _standardised(rows[:, columns], median, spread), int(2 * most * len(rows))
    filled = np.nan_to_num(x)
    squared = np.square(filled).sum(axis=1)
    for _ in range(_ROUNDS):  # the concentration steps of the minimum covariance determinant
        distance = Distance.of(filled[np.argsort(squared)[:-n_out]])
        squared = _squared(distance, x, filled)
    # Rows that took part in the covariance seem nearer, so only the others are compared.
    far = np.log(np.unique(np.sort(squared)[-n_out:].astype(np.float32))[::-1] + 1)
    if (count := _rows_beyond_gulf(far)) == 0:
        return None
    return Screen(columns, median, spread, distance, float(np.expm1(far[count - 1 :][:2].mean())))


def _rows_beyond_gulf(far: Floats) -> int:
    """In a smooth tail, k times the step from the kth farthest row to the next is about constant.

    A few rows may straggle across a gulf, so steps are averaged over a tenth of k.
    """
    steps = -np.diff(far) * np.arange(1, len(far))
    counts = [
        first + int(steps[first:last].argmax()) + 1
        for last in range(1, min(len(far) // 2, len(far) - 8) + 1)
        if steps[(first := last - 1 - last // 10) : last].mean() > _GULF * steps[last:].mean()
    ]
    return max(counts, default=0)


def _standardised(rows: Floats, median: Floats, spread: Floats) -> Floats:
    with np.errstate(all="ignore"):
        x = np.clip((rows - median) / spread, -_WILDEST, _WILDEST)
    return np.where(np.isinf(rows), np.nan, x)  # infinity is refused later, not hidden


def _squared(distance: Distance, x: Floats, filled: Floats | None = None) -> Floats:
    """d² over the cells that each row has. `filled` is left with the likeliest values."""
    gaps, filled = np.isnan(x), np.nan_to_num(x) if filled is None else filled
    if gaps.any():
        filled += distance.precision().moves(filled - distance.mean, gaps)
    return distance.squared(filled)
