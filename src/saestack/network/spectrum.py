"""The covariance of a layer's input, by its leading directions."""

from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Array, like, namespace, squared_norm, to_numpy

_FULL_WIDTH = 256  # wider inputs keep only their leading directions: no D×D matrix is made
_RANK = 96
_SPARE_RANK, _POWER_ITERATIONS = 12, 3
_ROUNDING = 1e-6  # an eigenvalue below this share of the largest is rounding error
_TINY = 1e-12


class Spectrum(NamedTuple):
    """C ≈ vectors · diag(values) · vectorsᵀ, and `rest` in every direction that they leave out."""

    mean: Array
    values: Array
    vectors: Array
    rest: float
    average: float
    """The mean variance of a column."""

    @classmethod
    def of(cls, x: Array, share: Array, rng: np.random.Generator, *, centred: bool) -> "Spectrum":
        """C = Σᵢ shareᵢ (xᵢ − mean)ᵀ(xᵢ − mean), where the mean is 0 unless `centred`."""
        width = x.shape[1]
        mean = share @ x * centred
        spread = (x - mean) * namespace(x).sqrt(share)[:, None]
        if width <= _FULL_WIDTH:
            values, vectors = _eigenpairs(spread)
            both = like(np.vstack([values, vectors]), x)  # one copy to a device
            return cls(mean, both[0], both[1:], 0.0, float(values.mean()))
        total = float(squared_norm(spread))
        basis = _leading_basis(spread, _RANK, rng)
        values, vectors = _eigenpairs(spread @ basis)
        rest = max((total - values.sum()) / (width - len(values)), values[0] / 2, _TINY)
        return cls(mean, like(values, x), basis @ like(vectors, x), float(rest), total / width)


def principal_directions(spread: Array, count: int, rng: np.random.Generator) -> Array:
    """Orthonormal columns, along which the rows of `spread` reach the farthest."""
    basis = _leading_basis(spread, count + _SPARE_RANK, rng)
    for _ in range(_POWER_ITERATIONS):
        scores = spread @ basis
        # The unwanted eigenvalues lie between 0 and about the least that was found. Centred on 0
        # they fade twice as fast, which a faint signal among many noisy columns needs.
        shift = float(_eigenpairs(scores)[0][0]) / 2
        basis = _orthonormal(spread.T @ scores - shift * basis, spread)
    return basis @ like(_eigenpairs(spread @ basis)[1][:, -count:], basis)


def _eigenpairs(spread: Array) -> tuple[Array, Array]:
    """Those of spreadᵀ · spread, on the host, the smallest first."""
    values, vectors = np.linalg.eigh(to_numpy(spread.T @ spread))
    return np.maximum(values, _ROUNDING * values[-1]), vectors


def _leading_basis(spread: Array, rank: int, rng: np.random.Generator) -> Array:
    """A randomised range finder, with one power iteration."""
    mixtures = like(rng.standard_normal((len(spread), min(rank, *spread.shape))), spread)
    basis = _orthonormal(spread.T @ mixtures, spread)
    return _orthonormal(spread.T @ (spread @ basis), spread)


def _orthonormal(columns: Array, model: Array) -> Array:
    columns = to_numpy(columns).astype(np.float64)
    values, vectors = np.linalg.eigh(columns.T @ columns)  # several times faster than QR
    return like(columns @ (vectors / np.sqrt(values.clip(1e-14 * values[-1] + 1e-300))), model)
