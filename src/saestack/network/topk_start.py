"""Where a top-k autoencoder starts, and the coordinates in which it is trained."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Array, Floats, like, namespace
from saestack.compute.codes import combine, largest, row_products

_FAR, _MOST = 5, 0.8  # a huge row lies this many times as far out as this share of the rows
_JITTER = 0.3  # parts the atoms that start from the same row, where rows are few
_RIDGE = 2.0  # of the mean variance: only directions stronger than this are damped much
_BOLDNESS = 1.3  # the least-squares gain of an untrained dictionary is too timid


class Crowd(NamedTuple):
    """The ball that holds all rows but a few huge ones, such as a language model's first tokens."""

    middle: Array
    usual: float
    """The median distance from the middle, of the rows that aren't on it."""
    radius: float

    @classmethod
    def of(cls, x: Floats) -> "Crowd":
        middle = np.median(x[np.random.default_rng(0).permutation(len(x))[:256]], axis=0)
        distances = np.linalg.norm(x - middle, axis=1)
        if not distances.any():
            return cls(middle, 0.0, np.inf)
        usual, most = np.quantile(distances[distances > 0], [0.5, _MOST]).tolist()
        return cls(middle, usual, _FAR * most)

    def holds(self, x: Array) -> Array:
        x = x - self.middle
        return row_products(x, x)[:, 0] <= self.radius**2


@dataclass(frozen=True)
class Frame:
    """Training sees rows as (x − centre) / size, and its encoder sees those times `mixer`.

    The mixer is (C + 2I)⁻¹, with C the covariance of the rows' directions. Atoms crowd where rows
    do, and it keeps the crowd from all answering to the same part of a row.
    """

    centre: Array
    size: float
    radius: float
    """The crowd's, as training sees it."""
    mixer: Array | None

    @classmethod
    def of(cls, x: Floats, n_units: int, least_size: float) -> "Frame":
        """Measure a sample."""
        n_columns, crowd = x.shape[1], Crowd.of(x)
        centre = x[crowd.holds(x)].mean(axis=0)
        size = max(crowd.usual / n_columns**0.5, least_size) or 1.0
        radius = max(crowd.radius / size, _FAR * n_columns**0.5)
        if n_columns > max(len(x), n_units):  # too costly beside the model, and too ill known
            return cls(centre, size, radius, None)
        directions = unit_rows((x - centre) / size)
        damping = directions.T @ directions * (n_columns / len(x) / _RIDGE)
        return cls(centre, size, radius, np.linalg.inv(damping + np.eye(n_columns, dtype=x.dtype)))

    def like(self, model: Array) -> "Frame":
        mixer = None if self.mixer is None else like(self.mixer, model)
        return replace(self, centre=like(self.centre, model), mixer=mixer)

    def see(self, x: Array) -> Array:
        x = x - self.centre
        x *= 1 / self.size
        return x

    def weights(self, x: Array) -> Array:
        """A column of weights, under which no row that is seen counts for more than the crowd's."""
        return 1 / (row_products(x, x) / self.radius**2).clip(1, None)

    def mix(self, x: Array) -> Array:
        return x if self.mixer is None else x @ self.mixer


def unit_rows(x: Array) -> Array:
    """Each row at length 1. A row of zeros stays as it is."""
    return x / namespace(x).sqrt(row_products(x, x) + 1e-30)


def first_atoms(x: Floats, n_units: int, rng: np.random.Generator) -> Floats:
    """Directions of rows picked at random: these fire at once, and where the data is dense."""
    atoms: Floats = unit_rows(x[np.resize(rng.permutation(len(x)), n_units)])
    atoms += _JITTER * unit_rows(rng.random(atoms.shape, atoms.dtype) - 0.5)
    return np.asarray(unit_rows(atoms))


def first_gain(x: Floats, mixed: Floats, atoms: Floats, k: int) -> float:
    """The factor on an encoder that is tied to `atoms` which suits a typical row."""
    rebuilt = combine(largest(mixed @ atoms.T, k).positive(), atoms)
    gains = row_products(rebuilt, x) / (row_products(rebuilt, rebuilt) + 1e-30)
    return _BOLDNESS * float(np.median(gains[gains > 0])) if (gains > 0).any() else 1.0
