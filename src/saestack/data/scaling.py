"""The map from users' units to the numbers that a network sees, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse

from saestack.compute.arrays import Floats
from saestack.compute.sparse import SparseBlock
from saestack.errors import ParameterError


@dataclass(frozen=True, eq=False)
class Scaling:
    """A fitted model's scaling: four steps, of which most models have only the second.

    1. ``x = log1p(common_total * x / x.sum())`` in each row, for counts
    2. ``z = (x - offset) / scale``
    3. ``z = squash * arcsinh(z)`` in the columns where ``squash > 0``
    4. ``z = z @ rotation``

    Attributes
    ----------
    method : str
        "none", "common", "minmax", "standard", "robust", "sparse", "counts", "pca" or "zca".
    offset, scale : ndarray of shape (n_features,)
    squash : ndarray of shape (n_features,), or None
        Above 0 for columns with heavy tails.
    rotation : ndarray of shape (n_features, n_scaled), or None
        The whitening matrix.
    unrotation : ndarray of shape (n_scaled, n_features), or None
        Its inverse.
    usual_total : float or None
        For counts, the median of the training rows' totals.
    common_total : float
        What each row of counts is made to add up to.
    """

    method: str
    offset: NDArray[np.float64]
    scale: NDArray[np.float64]
    squash: NDArray[np.float64] | None = None
    rotation: NDArray[np.float64] | None = None
    unrotation: NDArray[np.float64] | None = None
    usual_total: float | None = None
    common_total: float = 1e4

    @classmethod
    def identity(cls, n_features: int) -> "Scaling":
        return cls("none", np.zeros(n_features), np.ones(n_features))

    @property
    def is_curved(self) -> bool:
        """Whether an error's size in the original units depends on where it is made."""
        return self.squash is not None or self.usual_total is not None

    @cached_property
    def is_identity(self) -> bool:
        is_plain = not self.is_curved and self.rotation is None
        return is_plain and not self.offset.any() and bool((self.scale == 1).all())

    @cached_property
    def _in_float32(self) -> tuple[Floats, Floats] | None:
        """The offset and 1/scale, if rounding them to float32 loses nothing that matters."""
        safe = (abs(self.offset) < 64 * self.scale) & (self.scale > 1e-15) & (self.scale < 1e15)
        if not safe.all():
            return None
        return self.offset.astype(np.float32), (1 / self.scale).astype(np.float32)

    def transform(self, X: ArrayLike, dtype: DTypeLike = np.float64) -> Floats:
        """Scale rows. A large offset is removed before the cast to ``dtype``."""
        if isinstance(X, SparseBlock):
            return self._transform_sparse(X, dtype)  # type: ignore[no-any-return]
        if not isinstance(X, np.ndarray) and sparse.issparse(X):  # users always get an array
            return np.asarray(self._transform_sparse(SparseBlock.of(X), dtype))
        if self.is_identity:
            return np.asarray(X, dtype=dtype)
        if self.usual_total is not None:
            X = _log_shares(np.asarray(X, float), self.common_total)
        z: Floats
        if dtype == np.float32 and self._in_float32:
            z = np.subtract(X, self._in_float32[0], dtype=np.float32)
            z *= self._in_float32[1]
        else:
            z = np.subtract(X, self.offset, dtype=np.float64)
            z /= self.scale
        if self.squash is not None:
            heavy = self.squash > 0
            z[:, heavy] = np.arcsinh(z[:, heavy]) * self.squash[heavy]
        if self.rotation is not None:
            z = z @ self.rotation
        return z.astype(dtype, copy=False)

    def _transform_sparse(self, rows: SparseBlock, dtype: DTypeLike) -> Any:
        """Sparse too, unless the steps mix columns, squash them, or remove a large offset."""
        is_large = self.offset.any() and not self._in_float32
        if is_large or self.squash is not None or self.rotation is not None:
            return self.transform(np.asarray(rows), dtype)
        exact = np.result_type(rows.dtype, dtype) if self._in_float32 else np.dtype(float)
        rows = rows.astype(exact)
        rows = rows if self.usual_total is None else _log_shares(rows, self.common_total)
        return ((rows - self.offset.astype(exact)) / self.scale.astype(exact)).astype(dtype)

    def inverse_transform(self, Z: ArrayLike, X: Floats | None = None) -> NDArray[np.float64]:
        """Return scaled rows in the original units.

        Rows of counts get the totals of the rows of ``X``, or without it ``usual_total``.
        """
        x = np.array(Z, dtype=np.float64)
        if self.unrotation is not None:
            x = x @ self.unrotation
        if self.squash is not None:
            heavy = self.squash > 0
            x[:, heavy] = np.sinh(np.clip(x[:, heavy] / self.squash[heavy], -300, 300))
        x *= self.scale
        x += self.offset
        if self.usual_total is not None:
            np.expm1(x.clip(0, np.log1p(self.common_total), out=x), out=x)
            x *= (self.usual_total if X is None else row_totals(X)[:, None]) / self.common_total
        return x


def row_totals(rows: Floats) -> Floats:
    return rows @ np.ones(rows.shape[1], np.result_type(rows.dtype, np.float32))


def _log_shares(counts: Any, common_total: float) -> Any:
    if ((counts.stored.data if isinstance(counts, SparseBlock) else counts) < 0).any():
        message = "X has negative values, and scaling='counts' can't take them. Fit with 'sparse'."
        raise ParameterError(message, "scaling")
    totals = row_totals(counts)[:, None]
    return np.log1p(counts * (common_total / np.where(totals == 0, 1, totals)))
