"""Matrices that give their rows on demand, so that nothing converts or copies the whole."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from saestack.compute.chunked import Chunked, Where, chunk_spans
from saestack.compute.cluster import DaskMatrix, as_dask_array
from saestack.compute.sparse import SparseBlock


class Matrix(Protocol):
    """Rows of numbers. Indexing by a slice or by positions gives an array or a `SparseBlock`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, where: Where, /) -> NDArray[Any]: ...


class Concatenation:
    """Matrices of one width, one below the other, each of which reaches any row quickly."""

    def __init__(self, parts: Sequence[Matrix]) -> None:
        self.parts = parts
        self._starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self._dtype = np.result_type(*{part[:1].dtype for part in parts})
        self.shape = (int(self._starts[-1]), parts[0].shape[1])

    def __getitem__(self, where: Where) -> NDArray[Any]:
        positions = np.arange(*where.indices(self.shape[0])) if isinstance(where, slice) else where
        owners = np.searchsorted(self._starts, positions, side="right") - 1
        rows = np.empty((len(positions), self.shape[1]), self._dtype)
        for owner in np.unique(owners):
            owned = owners == owner
            rows[owned] = self.parts[owner][positions[owned] - self._starts[owner]]
        return rows


@dataclass(frozen=True)
class Expansion:
    """Wide rows that are held in a narrow form, such as a label in place of its indicators."""

    narrow: NDArray[Any]
    expand: Callable[[NDArray[Any]], NDArray[Any]]
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.narrow), self.width

    def __getitem__(self, where: Where) -> NDArray[Any]:
        return self.expand(self.narrow[where])


def in_chunks(array: Any, n_row_axes: int = 1) -> Chunked:
    """Anything that slices, such as an HDF5 or Zarr array, read in multiples of its own chunks.

    The other axes than the rows' are flattened, so a stack of images has one row for each.
    """
    if isinstance(array, Chunked):
        return array
    rows_each, width = math.prod(array.shape[1:n_row_axes]), math.prod(array.shape[n_row_axes:])
    spans = chunk_spans(
        array.shape[0], rows_each * width, (getattr(array, "chunks", None) or (1,))[0]
    )
    chunks = [partial(_read, array, span, width) for span in spans]
    return Chunked(chunks, [rows_each * (span.stop - span.start) for span in spans], width)


def _read(array: Any, span: slice, width: int) -> NDArray[Any]:
    return np.asarray(array[span]).reshape(-1, width)


def concatenate(parts: Sequence[Matrix]) -> Matrix:
    """One matrix of the rows of all the parts, with no dense one copied."""
    blocks = [part.stored for part in parts if isinstance(part, SparseBlock)]
    if len(blocks) == len(parts):
        return SparseBlock.of(sparse.vstack(blocks))
    if any(isinstance(part, DaskMatrix) for part in parts):
        import dask.array

        matrices = [
            p if is_in_memory(p) or isinstance(p, SparseBlock) else in_chunks(p) for p in parts
        ]
        return DaskMatrix(dask.array.concatenate(list(map(as_dask_array, matrices))))
    if not any(isinstance(part, Chunked) for part in parts):
        return Concatenation(parts)
    stored = [in_chunks(part) for part in parts]
    chunks = [chunk for part in stored for chunk in part.chunks]
    return Chunked(chunks, [size for part in stored for size in part.sizes], parts[0].shape[1])


def is_in_memory(matrix: Matrix) -> bool:
    if isinstance(matrix, Concatenation):
        return all(map(is_in_memory, matrix.parts))
    if not isinstance(matrix, np.ndarray):
        return False
    # A view of a memory map may have lost the class, but its chain of bases has it.
    base = matrix.base
    return not isinstance(matrix, np.memmap) and (
        not isinstance(base, np.ndarray) or is_in_memory(base)
    )
