"""Rows in the order of time: how to tell, and which to hold out so that they are new to a model."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from saestack.data.scaling import Floats
from saestack.network.distance import Distance

_FEWEST_ROWS, _MOST_COLUMNS = 50, 256
_PIECES = 64
_SHORTEST_MODE = 4  # pieces
_JUMP = 5  # times that column's usual step between pieces


def is_log(rows: Floats, lag: int = 1) -> bool:
    """Whether rows resemble those `lag` before them, in any direction in which they vary."""
    if len(rows) < _FEWEST_ROWS:
        return False
    x = _standardised(rows[:, np.random.default_rng(0).permutation(rows.shape[1])[:_MOST_COLUMNS]])
    distance = Distance.of(x)
    spread, steps = distance.squared(x).mean(), distance.squared(x[lag:] - x[:-lag]).mean()
    # Whitened, `spread` counts the directions, and the left side adds up their autocorrelations.
    return bool(spread - steps / 2 > 0.02 * spread + 4 * np.sqrt(spread / len(x)))


def ends_of_parts(n_rows: int, fraction: float, n_parts: int = 5) -> NDArray[np.bool_]:
    """Mark the end of each part of a log, so that every mode of operation is in the rest."""
    return np.arange(n_rows)[::-1] * n_parts % n_rows < fraction * n_rows


def folds(rows: Floats) -> list[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    """Four times, the rows outside a quarter of the log, and the half of it farthest from them.

    Each mode of operation is quartered by itself, since a mode that was left out whole would look
    like a fault.
    """
    ends = [0, *_changes_of_mode(rows), len(rows)]
    place = np.concatenate([np.arange(b - a) / (b - a) for a, b in pairwise(ends)])
    far = [abs(place - centre / 16) <= 1 / 16 for centre in (1, 6, 10, 15)]
    return [(place // (1 / 4) != i, far[i]) for i in range(4) if far[i].any()]


def _changes_of_mode(rows: Floats) -> list[int]:
    """The rows at which a column moves to a new level and stays there."""
    pieces = np.array_split(_standardised(rows), min(_PIECES, len(rows)))
    means = np.array([piece.mean(axis=0) for piece in pieces])
    # Over two steps, since a change may fall inside a piece.
    usual = np.quantile(abs(means[2:] - means[:-2]), 0.6, axis=0) + 0.01
    levels = median_filter(means, (5, 1), mode="mirror")  # keeps steps, and drops bursts
    jumps = (abs(levels[2:] - levels[:-2]) / usual).max(axis=1)
    cuts = [0, len(pieces)]
    for place in np.argsort(-jumps)[: np.count_nonzero(jumps > _JUMP)] + 1:
        if min(abs(place - cut) for cut in cuts) >= _SHORTEST_MODE:
            cuts.append(place)
    return [sum(map(len, pieces[:cut])) for cut in sorted(cuts[2:])]


def _standardised(rows: Floats) -> Floats:
    x = rows.astype(float)
    x -= np.median(x, axis=0)
    low, high = np.quantile(x, [0.02, 0.98], axis=0)
    x = np.clip(x, 2 * low - high, 2 * high - low)  # or a few wild rows would hide all the rest
    x /= abs(x).max(axis=0) + 1e-300  # so that squares neither overflow nor vanish
    return np.asarray((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300))
