"""Rows in the order of time: how to tell, and which to hold out so that they are new to a model."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from saestack.compute.arrays import Floats, to_numpy
from saestack.compute.rows import Rows

HEAD_ROWS = 2048
"""So many rows from the start show whether all are in the order of time."""
_FEWEST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 50, 128, 2**22
_FEWEST_RUNS = 30
_PIECES = 64
_SHORTEST_MODE = 4  # pieces
_JUMP = 5  # times that column's usual step between pieces


def split_of(rows: Rows, classes: NDArray[np.generic] | None = None) -> str:
    """How to hold rows out so that they are new to a model: "runs" of a log, or else "random"."""
    n_rows = min(rows.n_rows, HEAD_ROWS, max(_MOST_CELLS // rows.n_columns, _FEWEST_ROWS))
    head = to_numpy(rows.block(slice(0, n_rows)).x)
    classes = None if classes is None else classes[:n_rows]
    return "runs" if is_log(head, classes=classes) else "random"


def is_log(rows: Floats, lag: int = 1, *, classes: NDArray[np.generic] | None = None) -> bool:
    """Whether rows resemble those `lag` before them, in any direction in which they vary.

    Rows that are only sorted, by a column or by their `classes`, resemble their neighbours too,
    but are no log: a row at random from those is as new as any other. Cells may be NaN.
    """
    if len(rows) < _FEWEST_ROWS:
        return False
    n_columns = min(_MOST_COLUMNS, len(rows) // 4)
    x = _standardised(rows[:, np.random.default_rng(0).permutation(rows.shape[1])[:n_columns]])
    if classes is not None:
        codes = np.unique(classes, return_inverse=True)[1]
        x -= np.array([x[codes == code].mean(axis=0) for code in range(codes.max() + 1)])[codes]
    variances, directions = np.linalg.eigh(x.T @ x / len(x))
    varies = variances > 1e-7
    x = x @ (directions[:, varies] / np.sqrt(variances[varies]))
    # Whitened, the trace adds up the autocorrelations of all the directions.
    likeness, n_directions = x[lag:].T @ x[:-lag] / len(x), x.shape[1]
    if np.trace(likeness) <= 0.02 * n_directions + 4 * np.sqrt(n_directions / len(x)):
        return False
    return _wanders(x @ (likeness + likeness.T) / 2)  # in those directions, above all


def _wanders(x: Floats) -> bool:
    """Whether the means of runs of whitened rows bend more than the rows' own noise explains.

    Sorting leaves a smooth trend, which has no second differences, and a few steps, which are
    passed over. Time leaves bends all along, for some length of run.
    """
    piece = len(x) // _PIECES + 1
    for step in _changes_of_mode(x):
        x[step - piece : step + 2 * piece] = np.nan
    noise = np.pad(_bends(x), 1, mode="edge")
    length = 1
    while len(x) >= 2 * _FEWEST_RUNS:
        pairs, length = len(x) // 2, 2 * length
        x, noise = ((each[: 2 * pairs : 2] + each[1::2]) / 2 for each in (x, noise))
        expected = np.convolve(noise, np.ones(3) / 3, "valid") + 0.01
        ratios = np.minimum(length * _bends(x) / expected, 3)
        ratios = ratios[~np.isnan(ratios)]
        if len(ratios) > 2 and ratios.mean() > 1.1 + 3 * ratios.std() / np.sqrt(len(ratios)):
            return True
    return False


def _bends(x: Floats) -> Floats:
    """The squared second differences, scaled so that their mean is the variance of white noise."""
    return np.asarray(np.square(np.diff(x, 2, axis=0)).sum(axis=1) / 6)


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
    x = np.where(np.isfinite(rows), rows, np.nan).astype(float)
    places = np.outer([0.02, 0.5, 0.98], np.isfinite(x).sum(axis=0)).astype(np.intp)
    low, middle, high = np.nan_to_num(np.take_along_axis(np.sort(x, axis=0), places, axis=0))
    x, low, high = np.nan_to_num(x - middle), low - middle, high - middle
    x = np.clip(x, 2 * low - high, 2 * high - low)  # or a few wild rows would hide all the rest
    x /= abs(x).max(axis=0) + 1e-300  # so that squares neither overflow nor vanish
    return np.asarray((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300))
