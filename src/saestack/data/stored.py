"""Open data on disk without reading it, to be streamed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from saestack.data.columns import ColumnEncoder
from saestack.data.files.stream import Stream
from saestack.data.names import list_names
from saestack.data.roles import ROW_NAMES
from saestack.data.sources import Matrix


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

    path, drop = Path(path), [drop] if isinstance(drop, str) else list(drop)
    stream = open_stream(path, variable=variable, layout=layout)
    if stream is None:
        raise ValueError(
            f"{path} can't be streamed. Give a .npy, HDF5 or Parquet file, a Zarr store, or a "
            "folder of .npy or Parquet shards; or load it with saestack.data.read_table."
        )
    if stream.matrix is not None and not drop:
        return stream.matrix.stored
    first = stream.raw.chunks[0]()
    if not isinstance(first, np.ndarray):
        shards = ParquetShards(stream, first.columns.tolist(), drop)
        shards.require(drop)
        return shards
    if drop or first.dtype.kind not in "biuf":
        problem = "has no named columns to drop" if drop else f"holds {first.dtype}, not numbers"
        raise ValueError(f"{path} {problem}.")
    if path.is_file() and path.suffix.lower() == ".npy":
        array = np.load(path, mmap_mode="r")
        if array.ndim == 2 or array.flags.c_contiguous:  # any other would be copied to reshape it
            return array.reshape(stream.raw.shape)
    return stream.raw


@dataclass(frozen=True, repr=False)
class ParquetShards:
    """Parquet files, read a row group at a time and encoded as a DataFrame would be."""

    stream: Stream
    names: list[str]
    drop: list[str]

    def column(self, name: str) -> pd.Series:
        """Read one whole column, such as the target."""
        self.require([name])
        return self.stream.whole([name])[name].reset_index(drop=True)

    def require(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self.names]:
            raise ValueError(
                f"The data has no column {list_names(missing)}. It has {list_names(self.names)}."
            )

    def sample(self) -> pd.DataFrame:
        """Rows from all over the data, to learn its columns from."""
        return replace(self.stream, tidy=methodcaller("drop", columns=self.drop)).sample()

    def matrix(self, columns: ColumnEncoder | None) -> Matrix:
        names = [name for name in self.names if not (name in self.drop or ROW_NAMES.match(name))]
        return self.stream.features(columns or ColumnEncoder.for_numbers(names))
