"""Open data on disk without reading it, to be streamed."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np


def open_matrix(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    drop: Sequence[str] = (),
    layout: Literal["stack", "cube"] = "stack",
) -> Any:
    """Open data that may not fit in memory, to pass as X to any estimator.

    Parameters
    ----------
    path : path
        A .npy, .safetensors, HDF5 or Parquet file, a Zarr store, or a folder of .npy or Parquet
        shards. Shards are taken in the order of their names, with "part-2" before "part-10".
        A file of a sparse matrix is loaded, as a CSR array.
    variable : str, optional
        Which array of the file or the Zarr group, if it has several matrices.
    drop : sequence of str
        Parquet columns to leave out, such as the target.
    layout : {"stack", "cube"}, default="stack"
        For three axes or more: whether a row is all that follows the first axis, as a picture is,
        or only the last, as a token is in (batch, sequence, width).
    """
    from saestack.data.files.reading import open_stream  # the readers are slow to import

    stream = open_stream(path := Path(path), variable=variable, layout=layout, drop=drop)
    if stream is None:
        raise ValueError(
            f"{path} can't be streamed. Give a .npy, HDF5 or Parquet file, a Zarr store, or a "
            "folder of .npy or Parquet shards; or load it with saestack.data.read_table."
        )
    if stream.matrix is not None and not drop:
        return stream.matrix.stored
    first = stream.reads[0]()
    if not isinstance(first, np.ndarray):
        if stream.tidy:
            stream.tidy(first)  # refuses to drop a column that isn't there
        return stream
    if drop or first.dtype.kind not in "biuf":
        problem = "has no named columns to drop" if drop else f"holds {first.dtype}, not numbers"
        raise ValueError(f"{path} {problem}.")
    if path.is_file() and path.suffix.lower() == ".npy":
        array = np.load(path, mmap_mode="r")
        if array.ndim == 2 or array.flags.c_contiguous:  # any other would be copied to reshape it
            return array.reshape(stream.raw.shape)
    return stream.raw
