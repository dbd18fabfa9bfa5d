"""Find faulty rows among those that were meant to be normal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, Mask
from saestack.network.distance import Distance

_FEWEST_ROWS, _MOST_COLUMNS = 100, 512
_ROUNDS = 6
_GULF = 9  # times the usual spacing of rows that far out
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
    measure: Distance
    """The same, or its part along the way in which most of the far rows are off."""
    gulf: float

    def __call__(self, rows: Floats) -> Mask:
        x = _standardised(rows[:, self.columns], self.median, self.spread)
        return self.measure.squared(_refilled(self.distance, x, np.nan_to_num(x))) > self.gulf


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
        squared = distance.squared(_refilled(distance, x, filled))
    # Rows that share one fault stand out more clearly along its direction.
    shift = filled[np.argsort(squared)[-max(n_out // 4, 1) :]].mean(axis=0) - distance.mean
    pull = distance.usual_precision(shift)
    along = Distance(distance.mean, pull[:, None], np.array([(pull @ shift + 1e-30) ** -0.5]), 0.0)
    # Rows that took part in the covariance seem nearer, so only the others are compared.
    tails = [np.sort(each.squared(filled))[-n_out:] for each in (distance, along)]
    fars = [np.log1p(np.unique(tail.astype(np.float32))[::-1]) for tail in tails]
    counts = [_rows_beyond_gulf(far) for far in fars]
    if not counts[best := int(np.argmax(counts))]:
        return None
    gulf = float(np.expm1(fars[best][counts[best] - 1 :][:2].mean()))
    return Screen(columns, median, spread, distance, (distance, along)[best], gulf)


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


def _refilled(distance: Distance, x: Floats, filled: Floats) -> Floats:
    """`filled`, moved to the likeliest values in the gaps of x."""
    if (gaps := np.isnan(x)).any():
        filled += distance.usual_precision.moves(filled - distance.mean, gaps)
    return filled
