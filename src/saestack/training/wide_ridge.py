"""Ridge regression on thousands of features, with one Gram matrix for every fold and decay."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from saestack.compute.arrays import Floats
from saestack.compute.rows import Positions
from saestack.compute.runner import Runner

Design = Callable[[Positions], Floats]
"""Gives the features of the rows at some positions."""

_CHUNK_ROWS, _PANEL = 4096, 1024
_STEPS = range(-9, 4)  # a decay is 4 to this power, times a row's squared length
_JUDGES = 1000  # held-out rows are enough to choose one by
_PRICE = 0.5  # nats, for each step from 0: a few rows that are all right prove little


def ridge(
    design: Design,
    width: int,
    y: Floats,
    folds: Sequence[Positions],
    surprise: Callable[[Floats], float],
    runner: Runner,
) -> tuple[Floats, Floats]:
    """Return the weights for all rows, and each fold's outputs from the weights of the others.

    The decay is the one at which the first folds' outputs cause the least `surprise`, in nats.
    """
    held = np.concatenate(folds)
    order = np.append(held, np.setdiff1d(np.arange(len(y)), held))
    ends = np.cumsum([0, *map(len, folds)])
    spans = list(map(slice, ends, ends[1:]))
    is_wide, y = len(y) <= width, y[order]
    z = design(order if is_wide else held)
    if is_wide:  # w = Zᵀ(ZZᵀ + λI)⁻¹y
        gram, pulls = _gram(z.T, runner), y
        kept = [np.delete(np.arange(len(y)), span) for span in spans]
        systems = [
            (gram[np.ix_(rows, rows)], y[rows], gram[span, rows])
            for span, rows in zip(spans, kept, strict=True)
        ]
    else:  # w = (ZᵀZ + λI)⁻¹Zᵀy
        parts = [(_gram(z[span], runner), z[span].T @ y[span], z[span]) for span in spans]
        gram, pulls = moments(lambda at: design(order[len(z) + at]), y[len(z) :], width, runner)
        for own_gram, own_pulls, _ in parts:
            gram, pulls = np.add(gram, own_gram, out=gram), pulls + own_pulls
        systems = [(np.subtract(gram, own, out=own), pulls - p, rows) for own, p, rows in parts]
    unit, n_searched = float(np.trace(gram)) / len(y), np.searchsorted(ends, _JUDGES)

    @cache
    def output(step: int, fold: int) -> Floats:
        own_gram, own_pulls, rows = systems[fold]
        return rows @ solve(own_gram, own_pulls, unit * 4.0**step)

    @cache
    def cost(step: int) -> float:
        try:
            searched = [output(step, fold) for fold in range(len(folds))[:n_searched]]
        except LinAlgError:  # the decay is lost in rounding
            return np.inf
        return surprise(np.concatenate(searched)) + _PRICE * abs(step)

    step = 0
    for way in -1, 1:
        while step + way in _STEPS and cost(step + way) < cost(step):
            step += way
    outputs = np.concatenate([output(step, fold) for fold in range(len(folds))])
    systems.clear()  # they are as large as the Gram matrix
    weight = solve(gram, pulls, unit * 4.0**step)
    return z.T @ weight if is_wide else weight, outputs


def moments(design: Design, y: Floats, width: int, runner: Runner) -> tuple[Floats, Floats]:
    """ZᵀZ and Zᵀy, without ever holding all of Z."""
    gram, pulls = np.zeros((width, width), y.dtype), np.zeros((width, y.shape[1]), y.dtype)
    for start in range(0, len(y), _CHUNK_ROWS):
        rows = np.arange(start, min(start + _CHUNK_ROWS, len(y)))
        z = design(rows)
        gram += _gram(z, runner)
        pulls += z.T @ y[rows]
    return gram, pulls


def solve(gram: Floats, pulls: Floats, decay: float) -> Floats:
    """(gram + decay I)⁻¹ pulls."""
    damped = gram.copy()
    damped.flat[:: len(gram) + 1] += decay
    factor = cho_factor(damped.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, pulls, check_finite=False))


def _gram(z: Floats, runner: Runner) -> Floats:
    """ZᵀZ, in panels so that threads can share it."""
    gram = np.empty((z.shape[1], z.shape[1]), z.dtype)

    def fill(pair: tuple[slice, slice]) -> None:
        gram[pair] = z[:, pair[0]].T @ z[:, pair[1]]
        gram[pair[::-1]] = gram[pair].T

    panels = [slice(start, start + _PANEL) for start in range(0, len(gram), _PANEL)]
    runner.map(fill, list(combinations_with_replacement(panels, 2)))
    return gram
