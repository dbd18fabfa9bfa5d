"""Sparse rows that stand in for a dense array, at the cost of their non-zeros."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray
from scipy import sparse


@dataclass(frozen=True, eq=False)
class SparseBlock(NDArrayOperatorsMixin):
    """The matrix S + UV, which is never built: S is `stored`, and `left` and `right` are thin.

    Centred rows are x − 1·mean, and a linear decoder's residual is aW + 1·b − x. So the formulas
    that are written for arrays hold for these too. Products, sums, and factors for each row or
    column keep this form. Any other operation of NumPy's makes the block dense.
    """

    stored: sparse.csr_array
    left: NDArray[Any]
    right: NDArray[Any]
    ndim = 2
    device = "cpu"

    @classmethod
    def of(cls, matrix: sparse.sparray | sparse.spmatrix) -> "SparseBlock":
        stored = sparse.csr_array(matrix)
        if not stored.has_canonical_format:  # a value that is stored in parts would scale wrongly
            stored = stored.copy()
            stored.sum_duplicates()
        return _plain(stored)

    @classmethod
    def product(cls, left: NDArray[Any], right: NDArray[Any]) -> "SparseBlock":
        """left @ right, not yet multiplied."""
        return cls(sparse.csr_array((len(left), right.shape[1]), dtype=left.dtype), left, right)

    @property
    def is_plain(self) -> bool:
        """Whether S is all of it."""
        return not len(self.right)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype  # type: ignore[no-any-return]

    @property
    def nbytes(self) -> int:
        """Those that the block would take if it were made dense."""
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> "SparseBlock":
        return SparseBlock(self.stored.T, self.right.T, self.left.T)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, where: Any) -> Any:
        if isinstance(where, tuple | int):
            return np.asarray(self)[where]
        return SparseBlock(self.stored[where], self.left[where], self.right)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        dense = self.stored.toarray()
        return np.asarray(dense if self.is_plain else dense + self.left.dot(self.right), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,), result = options.pop("out", (None,)), None
        if method == "__call__" and not options and ufunc in _OPERATIONS:
            result = _OPERATIONS[ufunc](*inputs)
        if result is None:
            dense = (np.asarray(v) if isinstance(v, SparseBlock) else v for v in inputs)
            result = getattr(ufunc, method)(*dense, **options)
        if not isinstance(out, np.ndarray):
            return result
        out[...] = result
        return out

    def astype(self, dtype: DTypeLike, copy: bool = False) -> "SparseBlock":
        stored = self.with_values(self.stored.data.astype(dtype, copy=False)).stored
        return SparseBlock(stored, self.left.astype(dtype), self.right.astype(dtype))

    def with_values(self, values: NDArray[Any]) -> "SparseBlock":
        """S alone, with other numbers in the places of its own."""
        return _plain(
            sparse.csr_array((values, self.stored.indices, self.stored.indptr), self.shape)
        )

    def only(self, is_kept: NDArray[np.bool_]) -> "SparseBlock":
        """S alone, with only some of its numbers."""
        kept, stored = np.flatnonzero(is_kept), self.stored
        starts = np.searchsorted(kept, stored.indptr).astype(stored.indptr.dtype)
        return _plain(
            sparse.csr_array((stored.data[kept], stored.indices[kept], starts), self.shape)
        )

    def column_squares(self, weight: NDArray[Any]) -> Any:
        """Σᵢ weightᵢ (S + UV)ᵢⱼ² = Σᵢ weightᵢ (S² + UV (2S + UV))ᵢⱼ"""
        doubled = SparseBlock(2 * self.stored, self.left, self.right)
        crossed = np.einsum("jk,kj->j", doubled.T @ (self.left * weight[:, None]), self.right)
        return weight @ self.with_values(self.stored.data**2) + crossed

    def mean(self, axis: int) -> Any:
        rows = self.T if axis else self
        return np.full(len(rows), 1 / len(rows), np.result_type(self.dtype, np.float32)) @ rows

    def var(self, axis: int) -> Any:
        rows = self.T if axis else self
        return (rows - rows.mean(0)).column_squares(np.full(len(rows), 1 / len(rows))).clip(0)

    def min(self, axis: int) -> Any:
        return self.stored.min(axis).toarray() if self.is_plain else np.asarray(self).min(axis)

    def max(self, axis: int) -> Any:
        return self.stored.max(axis).toarray() if self.is_plain else np.asarray(self).max(axis)


def stack(parts: Sequence[Any]) -> Any:
    """Rows, one part below the other. They stay sparse if all are."""
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, SparseBlock) and part.is_plain for part in parts):
        return _plain(sparse.vstack([part.stored for part in parts], "csr"))
    return np.concatenate(parts)


def _plain(stored: sparse.csr_array) -> SparseBlock:
    m, n = stored.shape
    return SparseBlock(stored, np.empty((m, 0), stored.dtype), np.empty((0, n), stored.dtype))


def _matmul(a: Any, b: Any) -> Any:
    if not isinstance(a, SparseBlock):
        return _matmul(b.T, a.T).T
    b = np.asarray(b)
    result = a.stored @ b
    if not a.is_plain:
        result += a.left.dot(a.right @ b)  # `@` is slow for an outer product
    return result


def _add(a: Any, b: Any) -> SparseBlock | None:
    """Another block, or one number for each column."""
    a, b = (a, b) if isinstance(a, SparseBlock) else (b, a)
    if not isinstance(b, SparseBlock):
        if np.shape(b) != a.shape[1:]:
            return None
        if not b.any():
            return a  # type: ignore[no-any-return]
        b = SparseBlock.product(np.ones((len(a), 1), b.dtype), b[None])
    stored = a.stored + b.stored if b.stored.nnz or a.dtype != b.dtype else a.stored
    if b.is_plain:
        return SparseBlock(stored, a.left, a.right)
    return SparseBlock(stored, np.hstack([a.left, b.left]), np.vstack([a.right, b.right]))


def _multiply(a: Any, b: Any) -> SparseBlock | None:
    """By one number, or by one for each column or row."""
    a, b = (a, b) if isinstance(a, SparseBlock) else (b, a)
    if isinstance(b, SparseBlock) or a.stored.format != "csr":
        return None
    if np.shape(b) == a.shape[1:]:
        factors, left, right = b[a.stored.indices], a.left, a.right * b
    elif np.shape(b) in ((), (len(a), 1)):
        factors = np.repeat(b, np.diff(a.stored.indptr)) if np.ndim(b) else b
        left, right = a.left * b, a.right
    else:
        return None
    stored = a.with_values(a.stored.data * factors).stored
    return SparseBlock(stored, *(part.astype(stored.dtype, copy=False) for part in (left, right)))


_OPERATIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.matmul: _matmul,
    np.add: _add,
    np.subtract: lambda a, b: _add(a, b * -1.0),
    np.multiply: _multiply,
    np.divide: lambda a, b: None if isinstance(b, SparseBlock) else _multiply(a, 1 / b),
    np.log1p: lambda a: a.with_values(np.log1p(a.stored.data)) if a.is_plain else None,
}
"""Each gives None where its result would not be sparse."""
