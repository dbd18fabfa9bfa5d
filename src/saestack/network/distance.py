"""The Mahalanobis distance from a cloud of rows, kept sound when rows are few or columns many."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.utils.extmath import randomized_svd

from saestack.compute.arrays import Array, Floats, Mask
from saestack.compute.codes import row_products

FILL_STEPS = 10
TINY = 1e-20
_MOST_DIRECTIONS = 256
_FOLDS, _RUN = 4, 8  # rows are dealt to the folds in runs, since windows overlap their neighbours
_FILL_ROUNDS = 8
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
        typed = partial(np.ascontiguousarray, dtype=rows.dtype)
        return cls(typed(mean), typed(directions), typed(gains), float(rest))

    @classmethod
    def cross_checked(cls, rows: Floats, floor: float = 1e-4) -> "Distance":
        """As `of`, but each direction's variance is that of rows which took no part in finding it.

        So a faint direction that is real stays faint, however few rows there are for each column.
        No variance is less than `floor` times the mean one.
        """
        n_rows, n_columns = rows.shape
        if n_columns > 2 * _MOST_DIRECTIONS or n_rows < _FOLDS * _RUN:
            return cls.of(rows)
        mean, fold = rows.mean(axis=0, dtype=np.float64), np.arange(n_rows) // _RUN % _FOLDS
        parts = (rows[fold == number] - mean for number in range(_FOLDS))
        own = np.array([part.T @ part for part in parts]) / n_rows
        others = np.linalg.eigh(own.sum(axis=0) - own).eigenvectors
        variances = isotonic_regression((own @ others * others).sum(axis=(0, 1))).x
        gains = (np.maximum(variances, 0) + floor * variances.mean() + _ROUNDING) ** -0.5
        typed = partial(np.ascontiguousarray, dtype=rows.dtype)
        return cls(typed(mean), typed(np.linalg.eigh(own.sum(axis=0))[1]), typed(gains), 0.0)

    @cached_property
    def usual_precision(self) -> "Precision":
        return self.precision(1.0)

    def precision(self, variances: Floats | float) -> "Precision":
        """The inverse covariance, if each direction varies so many times as much as usual."""
        along = (self.gains + self.rest) ** 2 / variances - self.rest**2
        return Precision(self.directions, along, self.rest**2)

    def filled(self, x: Floats) -> Floats:
        """x with the likeliest value in each NaN, given the rest of its row."""
        gaps = np.isnan(x)
        x, rows = np.where(gaps, self.mean, x), gaps.any(axis=1)
        if rows.any():
            x[rows] += self.usual_precision.moves(x[rows] - self.mean, gaps[rows])
        return x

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


@dataclass(frozen=True, eq=False)
class Precision:
    """P = directions · diag(along) · directionsᵀ + rest·I. `along` may differ from row to row."""

    directions: Floats
    along: Floats
    rest: float

    def __call__(self, centred: Floats) -> Floats:
        return (centred @ self.directions * self.along) @ self.directions.T + self.rest * centred

    @cached_property
    def diagonal(self) -> Floats:
        return self.along @ np.square(self.directions.T) + self.rest

    def surprises(self, centred: Floats) -> Floats:
        """(Pv)ᵢ²/Pᵢᵢ: what would come off d² if cell i alone took its likeliest value."""
        return np.square(self(centred) / np.sqrt(self.diagonal), dtype=np.float64)

    def moves(self, centred: Floats, gaps: Mask, n_steps: int = FILL_STEPS) -> Floats:
        """What to add to the cells in `gaps` for the least d²."""
        return np.asarray(conjugate_gradients(self, -self(centred), gaps / self.diagonal, n_steps))


def conjugate_gradients(
    product: Callable[[Array], Array],
    residual: Array,
    preconditioner: Array,
    n_steps: int,
    dot: Callable[[Array, Array], Array] = row_products,
    keep: Callable[[Array], Array] = lambda value: value,
) -> Array:
    """Solve product(z) = residual for each row, in the cells whose `preconditioner` isn't 0.

    The steps are fixed, so that an exported formula, which brings `dot` and `keep`, takes the same.
    """
    direction = keep(residual * preconditioner)
    solution, size = keep(direction * 0.0), dot(residual, direction)
    for _ in range(n_steps):
        image = keep(product(direction))
        step = keep(size / (dot(direction, image) + TINY))
        solution, residual = keep(solution + direction * step), keep(residual - image * step)
        steepest = keep(residual * preconditioner)
        size, before = dot(residual, steepest), size
        direction = keep(steepest + direction * (size / (before + TINY)))
    return solution


def drawn_gaps(x: Floats, rng: np.random.Generator) -> Floats:
    """x with each NaN drawn from the Gaussian that suits the rest: stochastic EM.

    Likeliest values would make the columns seem to follow each other more closely than they do.
    """
    gaps = np.isnan(x)
    if not gaps.any():
        return x
    x = np.where(gaps, 0, x)
    x += gaps * (x.sum(axis=0) / np.maximum((~gaps).sum(axis=0), 1)).astype(x.dtype)
    rows = gaps.any(axis=1)
    for _ in range(_FILL_ROUNDS):
        # The likeliest values about a centre that is itself drawn, as a row is, are a fair draw.
        centres = rng.choice(x, rows.sum())
        x[rows] += Distance.of(x).usual_precision.moves(x[rows] - centres, gaps[rows])
    return x
