"""Find faulty rows among those that were meant to be normal."""

from collections.abc import Callable

import numpy as np

from saestack.compute.arrays import Floats, Mask
from saestack.network.distance import Distance

_FEWEST_ROWS, _MOST_COLUMNS = 100, 512
_ROUNDS = 6
_CHANCE = 1e-4  # that a step in a smooth tail is taken for a gulf
_WILDEST = 1e6


def learn_screen(sample: Floats, most: float) -> Callable[[Floats], Mask] | None:
    """The test for rows beyond a gulf in the robust Mahalanobis distance, if there is a gulf.

    The sample is in users' units, and at `most` this share of it is faulty. A long tail has no
    gulf, so it stays, and counts towards the rate of false alarms.
    """
    if len(sample) < _FEWEST_ROWS or most * len(sample) < 1:
        return None
    # The quartiles once gaps hold the median. In a column that is mostly the same, or mostly
    # empty, every other value would be a suspect.
    quarter, n_known = len(sample) // 4, np.isfinite(sample).sum(axis=0)
    places = [np.minimum(quarter, n_known // 2), n_known // 2]
    places.append(np.maximum(n_known - 1 - quarter, n_known // 2))
    low, median, high = np.take_along_axis(np.sort(sample, 0), np.array(places), 0).astype(float)
    columns = np.flatnonzero((low < median) & (median < high))[:_MOST_COLUMNS]
    if not len(columns):
        return None

    @np.errstate(all="ignore")
    def standardised(rows: Floats) -> Floats:
        x = (rows[:, columns] - median[columns]) / (high - low)[columns]
        # Infinity is refused later, not hidden.
        return np.where(np.isinf(rows[:, columns]), np.nan, x.clip(-_WILDEST, _WILDEST))

    x, n_out = standardised(sample), int(2 * most * len(sample))
    filled = np.nan_to_num(x)
    squared = np.square(filled).sum(axis=1)
    for _ in range(_ROUNDS):  # the concentration steps of the minimum covariance determinant
        core = Distance.of(filled[np.argsort(squared)[:-n_out]])
        squared = core.squared(filled := core.filled(x))
    # Rows that share one fault stand out more clearly along its direction.
    shift = filled[np.argsort(squared)[-max(n_out // 4, 1) :]].mean(axis=0) - core.mean
    pull = core.usual_precision(shift)
    along = Distance(core.mean, pull[:, None], np.array([(pull @ shift + 1e-30) ** -0.5]), 0.0)
    # Rows that took part in the covariance seem nearer, so only the others are compared.
    gulfs = [(*_gulf(np.sort(each.squared(filled))[-n_out:]), each) for each in (core, along)]
    count, gulf, measure = max(gulfs, key=lambda found: found[0])
    return (lambda rows: measure.squared(core.filled(standardised(rows))) > gulf) if count else None


def _gulf(tail: Floats) -> tuple[int, float]:
    """How many of these squared distances, up to half, lie beyond the nearest gulf, and its place.

    In a smooth tail, k times the step from the kth farthest row to the next is about exponential,
    whatever k. A few rows may straggle across a gulf, so steps are averaged over a tenth of k.
    """
    distinct, counts = np.unique(tail.astype(np.float32), return_counts=True)
    far, n_beyond = np.log1p(distinct[::-1]), np.cumsum(counts[::-1])
    most = int((n_beyond <= len(tail) // 2).sum())  # every copy of a row counts
    steps = -np.diff(far) * np.arange(1, len(far))
    for last in range(min(most, len(far) // 2, len(far) - 8), 0, -1):
        first = last - 1 - last // 10
        if steps[first:last].mean() > -np.log(_CHANCE) * steps[last:].mean():
            widest = first + int(steps[first:last].argmax())
            return int(n_beyond[widest]), float(np.expm1(far[widest : widest + 2].mean()))
    return 0, np.inf
