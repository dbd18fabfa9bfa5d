"""Check what users pass as X and as weights, and see it as a matrix."""

import os
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array

from saestack.compute.chunked import Chunked, streaming_room
from saestack.compute.cluster import DaskMatrix
from saestack.compute.device import is_tensor
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.compute.sparse import SparseBlock
from saestack.data.sources import Concatenation, Expansion, Matrix, in_chunks, is_in_memory
from saestack.data.stored import open_matrix

_FULL = 0.99


def opened(X: object) -> object:
    return open_matrix(X) if isinstance(X, str | os.PathLike) else X


def as_frame(X: object) -> pd.DataFrame | None:
    """X as a pandas DataFrame if it is a table with named columns, or else None."""
    if isinstance(X, np.ndarray):
        return None
    if isinstance(X, pd.DataFrame):
        return X
    return X.to_pandas() if hasattr(X, "columns") and hasattr(X, "to_pandas") else None


def as_matrix(X: Any) -> Matrix:
    """X as rows of numbers. Its values are checked later, block by block."""
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # type: ignore[no-any-return]
    X = on_host(X)
    if isinstance(X, Chunked | Concatenation | Expansion | SparseBlock):
        return X
    if isinstance(X, np.memmap) and X.ndim > 2:
        return _stored(X)
    if hasattr(X, "to_dask_array"):
        X = X.to_dask_array(lengths=True)
    if isinstance(getattr(X, "chunks", ""), tuple | None) and not hasattr(X, "coords"):
        return _stored(X)
    if np.ma.is_masked(X):
        raise ValueError("X has masked values. Fill them, or pass a DataFrame with empty cells.")
    checked = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if not sparse.issparse(checked):
        return checked  # type: ignore[no-any-return]
    block = SparseBlock.of(checked)
    # One with hardly a zero is sparse only in its format, and is made dense a block at a time.
    return block if checked.nnz < _FULL * block.size else Concatenation([block])


def on_host(X: Any) -> Any:
    """A torch tensor, from any device, as a NumPy array, and any bfloat16 as float32."""
    is_bfloat16 = str(getattr(X, "dtype", "")).endswith("bfloat16")
    if is_tensor(X):
        X = X.detach().cpu()
        return (X.float() if is_bfloat16 else X).numpy(force=True)
    return X.astype(np.float32) if is_bfloat16 else X


def by_last_axis(X: Any, width: int | None = None) -> object:
    """X with a row for each place along all its other axes, if such rows have this `width`."""
    rows = X = on_host(X)
    if isinstance(X, str | os.PathLike):
        rows = open_matrix(X, layout="cube")
    elif len(getattr(X, "shape", ())) > 2 and 0 not in X.shape:
        reshapes = hasattr(X, "reshape")
        rows = X.reshape(-1, X.shape[-1]) if reshapes else in_chunks(X, len(X.shape) - 1)
    return rows if width is None or getattr(rows, "shape", ())[-1:] == (width,) else X


def _stored(X: Any) -> Matrix:
    """A Dask, HDF5 or Zarr array, or a mapped stack of images."""
    if X.ndim < 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be rows of numbers, but holds {X.dtype} of shape {X.shape}.")
    if hasattr(X, "to_delayed"):
        return DaskMatrix(X if X.ndim == 2 else X.reshape(len(X), -1))
    return in_chunks(X)


def as_rows(runner: Runner, matrix: Matrix, **fields: Any) -> Rows:
    """Rows, with little room for copies unless the matrix is itself in memory."""
    if not (is_in_memory(matrix) or isinstance(matrix, SparseBlock)):
        fields["room"] = streaming_room(matrix)
    return Rows(runner, matrix, **fields)


def refuse_non_finite(rows: NDArray[Any]) -> None:
    if not np.isfinite(rows).all():
        column = int(np.isfinite(rows).all(axis=0).argmin())
        if np.isnan(rows[:, column]).any():
            raise ValueError(
                f"X contains NaN in column {column}. Fill or drop it, or pass a DataFrame, "
                "whose empty cells are filled with the training medians."
            )
        raise ValueError(f"X contains infinity in column {column}. Replace it, or drop its row.")


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray[np.float64] | None:
    """Weights with a mean of 1 over the rows that count, or None if there are none."""
    if sample_weight is None:
        return None
    weight: NDArray[np.float64] = np.asarray(sample_weight, dtype=np.float64)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows.")
    if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
        raise ValueError("sample_weight must be finite, not negative, and not all weights zero.")
    weight = weight / weight.max()
    return np.asarray(weight / weight[weight > 0].mean())
