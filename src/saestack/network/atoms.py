"""A sparse local code: each row is rebuilt from the few atoms nearest to it."""

from dataclasses import dataclass

import numpy as np

from saestack.compute.arrays import Floats, Mask
from saestack.compute.codes import largest, row_products
from saestack.compute.rows import Positions
from saestack.network.distance import conjugate_gradients

NEIGHBOURS = 16
RIDGE = 0.05  # of the mean squared distance to the neighbours
BEYOND = 1.0001  # weights reach 0 just past the last neighbour, in case all are equally far
LEAST_SQUARE = 1e-6
STEPS = 3


def nearest(x: Floats, among: Floats, count: int, known: Mask | None = None) -> Positions:
    """The `count` rows `among` that are nearest to each row of x, in the cells that are `known`."""
    closeness = x @ among.T
    squares = np.vecdot(among, among) if known is None else known @ np.square(among.T)
    closeness -= squares / 2
    return np.asarray(largest(closeness, min(count, len(among))).units)


@dataclass(frozen=True, eq=False)
class LocalCode:
    """Each row's nearest atoms, their weights, and what they make of it.

    A weight falls to 0 as its atom ceases to be among the nearest, so nothing jumps. With μ and C
    the atoms' weighted mean and covariance, the row is rebuilt as μ + C (C + λI)⁻¹ (x − μ).
    """

    index: Positions
    weights: Floats
    rebuilt: Floats
    spread: Floats
    """The weighted mean of the squared distances to the atoms."""

    @classmethod
    def of(cls, x: Floats, atoms: Floats, known: Mask | None = None) -> "LocalCode":
        """Cells that aren't `known` must be 0, and are rebuilt from the others."""
        index = nearest(x, atoms, NEIGHBOURS + 1, known)
        offsets = atoms[index] - x[:, None]
        squares = np.vecdot(offsets, offsets if known is None else offsets * known[:, None])
        weights = squares.max(axis=1, keepdims=True) * BEYOND - squares + LEAST_SQUARE
        weights /= weights.sum(axis=1, keepdims=True)
        to_mean = _mix(weights, offsets)
        offsets -= to_mean[:, None]
        spread = row_products(weights, squares)
        pulls = weights / (RIDGE * spread + LEAST_SQUARE)

        def along(v: Floats) -> Floats:  # C v / λ
            return _mix(pulls * (offsets @ v[:, :, None])[:, :, 0], offsets)

        cells = 1.0 if known is None else known
        left = conjugate_gradients(lambda v: v + along(v), -to_mean, cells, STEPS)
        rebuilt = x - left if known is None else np.where(known, x - left, to_mean + along(left))
        return cls(index, weights, rebuilt, spread[:, 0])

    def mean(self, by_atom: Floats) -> Floats:
        """The weighted mean, for each row, of what its atoms hold."""
        return _mix(self.weights, by_atom[self.index])


def _mix(weights: Floats, vectors: Floats) -> Floats:
    return (weights[:, None] @ vectors)[:, 0]
