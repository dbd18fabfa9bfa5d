"""Parquet files, and folders of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from saestack.data.files.stores import shards
from saestack.data.files.stream import Piece
from saestack.data.files.table import ReadOptions, Table, import_extra, rows_in_chunk
from saestack.data.names import list_names

_INDEX = "__index_level_0__"
INDEX_COLUMN = "Unnamed: 0"


def read(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    """Yield the rows in chunks."""
    sizes, names = _survey(path)

    def frames() -> Iterator[pd.DataFrame]:
        for shard in (shard for shard in sizes if sum(sizes[shard])):
            with _open(shard) as file:
                if chunk_cells is None:
                    yield _as_frame(file.read(names))
                else:
                    size = rows_in_chunk(sum(sizes[shard]), len(names), chunk_cells)
                    yield from map(_as_frame, file.iter_batches(size, columns=names))

    if chunk_cells is not None:
        yield from map(Table, frames())
    elif parts := list(frames()):
        yield Table(pd.concat(parts))


def pieces(path: Path, options: ReadOptions) -> tuple[Table, list[Piece]]:
    """Return a piece for each row group."""
    sizes, names = _survey(path)
    return Table(pd.DataFrame()), [
        Piece(size, len(names), partial(_read_group, shard, number, names))
        for shard in sizes
        for number, size in enumerate(sizes[shard])
        if size
    ]


def estimate(path: Path, options: ReadOptions) -> int:
    """Return about how many bytes the table takes in memory."""
    sizes, names = _survey(path)
    return sum(map(sum, sizes.values())) * len(names) * 8


def _survey(path: Path) -> tuple[dict[Path, list[int]], list[str]]:
    """The rows in each group of each file, and the columns that they all have."""
    sizes: dict[Path, list[int]] = {}
    names: list[str] = []
    for shard in shards(path):
        with _open(shard) as file:
            own, about = file.schema_arrow.names, file.metadata
            sizes[shard] = [about.row_group(i).num_rows for i in range(about.num_row_groups)]
        if not about.num_rows:
            continue
        names = names or own
        if odd := sorted(set(names).symmetric_difference(own) - {_INDEX}):
            raise ValueError(
                f"its shard {shard.name} differs from those before in the columns "
                f"{list_names(odd)}. Give every shard the same columns."
            )
        if _INDEX in names and _INDEX not in own:  # pandas saves only an irregular index
            names.remove(_INDEX)
    return sizes, names


def _read_group(
    shard: Path, number: int, names: list[str], only: Sequence[str] = ()
) -> pd.DataFrame:
    wanted = [_INDEX if name not in names else name for name in only] or names
    with _open(shard) as file:
        return _as_frame(file.read_row_group(number, wanted, use_threads=False), use_threads=False)


def _as_frame(table: Any, use_threads: bool = True) -> pd.DataFrame:
    # Without pandas' metadata a saved index is a column, which can serve as an ID.
    frame = table.to_pandas(ignore_metadata=True, use_threads=use_threads)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and str(column.type) == "int64":  # floats would round long IDs
            frame[name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    return frame.rename(columns={_INDEX: INDEX_COLUMN})


def _open(path: Path) -> Any:
    # Unless given a buffer size, pyarrow reads a whole row group at once.
    parquet = import_extra("pyarrow.parquet", "Parquet files")
    return parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
