"""Run a function over rows on the host, a few at a time, for work that holds much for each row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats
from saestack.compute.cluster import DaskMatrix
from saestack.compute.rows import Rows
from saestack.compute.runner import running

_PIECE_ELEMENTS, _PIECE_ROWS = 2**20, 32
_FEW_ELEMENTS = 2**12


def exact_type(rows: Floats) -> type[np.float64] | None:
    """In float32, BLAS rounds a row by its place in the block. For a few, float64 costs nothing."""
    return np.float64 if rows.size <= _FEW_ELEMENTS and len(rows) <= 2 * _PIECE_ROWS else None


def in_pieces(function: Callable[[Floats], NDArray[Any]], rows: Floats, width: int) -> NDArray[Any]:
    """`function` of a few rows at a time, for work that holds `width` numbers for each."""
    size = max(_PIECE_ELEMENTS // width, _PIECE_ROWS)
    pieces = (np.asarray(rows[start : start + size]) for start in range(0, rows.shape[0], size))
    return np.concatenate([function(piece) for piece in pieces])


def map_rows(
    function: Callable[[Floats], NDArray[Any]], matrix: Any, width: int, n_jobs: int | None
) -> NDArray[Any]:
    """`function` of all rows, on the host: a lazy Dask array for a Dask array, else NumPy."""
    if isinstance(matrix, DaskMatrix):
        one = function(np.zeros((1, matrix.shape[1]), matrix[:1].dtype))
        shard = partial(map_rows, function, width=width, n_jobs=1)
        return matrix.map(shard, one.shape[1:], one.dtype)  # type: ignore[no-any-return]
    if not matrix.shape[0]:  # a shard may be empty, and a made-up row shows the result's shape
        return function(np.zeros((1, matrix.shape[1]), matrix[:].dtype))[:0]
    if matrix.shape[0] <= _PIECE_ROWS:
        return function(np.asarray(matrix[:]))
    with running(n_jobs) as runner:
        one = function(np.asarray(matrix[:1]))
        out = np.empty((matrix.shape[0], *one.shape[1:]), one.dtype)
        Rows(runner, matrix).fill(out, lambda block: in_pieces(function, block.x, width), width)
        return out
