"""The Mahalanobis distance from a cloud of rows, kept sound when rows are few or columns many."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from saestack.compute.arrays import Floats

_MOST_DIRECTIONS = 256
_ROUNDING = 1e-8  # a variance well above that of float32's rounding, in scaled units


@dataclass(frozen=True, eq=False)
class Distance:
    """With v = row − mean, d² = ‖rest·v + (v·directions ∘ gains)·directionsᵀ‖²."""

    mean: Floats
    directions: Floats
    gains: Floats
    rest: float

    @classmethod
    def of(cls, rows: Floats) -> "Distance":
        n_rows, n_columns = rows.shape
        mean = rows.mean(axis=0, dtype=np.float64)
        spread = (rows - mean) / np.sqrt(n_rows)
        total = float(np.vdot(spread, spread))
        if n_rows <= min(n_columns // 2, _MOST_DIRECTIONS):  # the rows span all there is to see
            variances, mixtures = np.linalg.eigh(spread @ spread.T)
            is_seen = variances >= 1e-10 * variances[-1]
            variances, directions = variances[is_seen], spread.T @ mixtures[:, is_seen]
            directions /= np.sqrt(variances + 1e-300)
        elif n_columns <= 4 * _MOST_DIRECTIONS:
            variances, directions = np.linalg.eigh(spread.T @ spread)
        else:
            _, singular, found = randomized_svd(spread, _MOST_DIRECTIONS, n_iter=2, random_state=0)
            variances, directions = singular**2, found.T
        # The fewer the rows for each column, the less that a small variance can be believed.
        floor = max(1e-4, (n_columns / n_rows) ** 2) * total / n_columns + _ROUNDING
        unseen = max(total - variances.sum(), 0) / max(n_columns - len(variances), 1)
        rest = (unseen + floor) ** -0.5 if len(variances) < n_columns else 0.0
        gains = (np.maximum(variances, 0) + floor) ** -0.5 - rest
        mean, directions, gains = (
            np.ascontiguousarray(part, rows.dtype) for part in (mean, directions, gains)
        )
        return cls(mean, directions, gains, float(rest))

    def by_column(self, rows: Floats) -> Floats:
        """Each column's part of the squared distance."""
        return np.square(self._whitened(rows - self.mean), dtype=np.float64)

    def squared(self, rows: Floats) -> Floats:
        centred = rows - self.mean
        # With every direction known, turning back to the columns would change no length.
        whitened = self._whitened(centred) if self.rest else centred @ self.directions * self.gains
        return np.asarray(np.einsum("ij,ij->i", whitened, whitened, dtype=np.float64))

    def _whitened(self, centred: Floats) -> Floats:
        return (centred @ self.directions * self.gains) @ self.directions.T + self.rest * centred
