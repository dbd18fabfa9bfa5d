"""Parquet files, and folders of them."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from saestack.data.files.formats import shards
from saestack.data.files.stream import Stream
from saestack.data.files.table import Contents, ReadOptions, Table, import_extra
from saestack.data.names import list_names

_INDEX = "__index_level_0__"


def contents(path: Path, options: ReadOptions) -> Contents:
    """Each row group is a chunk of the stream."""
    groups: dict[tuple[Path, int], int] = {}
    names: list[str] = []
    for shard in shards(path):
        with _open(shard) as file:
            own, about = file.schema_arrow.names, file.metadata
        if not about.num_rows:
            continue
        sizes = (about.row_group(number).num_rows for number in range(about.num_row_groups))
        groups |= {(shard, number): size for number, size in enumerate(sizes) if size}
        names = names or own
        if odd := sorted(set(names).symmetric_difference(own) - {_INDEX}):
            raise ValueError(
                f"its shard {shard.name} differs from those before in the columns "
                f"{list_names(odd)}. Give every shard the same columns."
            )
        if _INDEX in names and _INDEX not in own:  # pandas saves only an irregular index
            names.remove(_INDEX)

    def tables(chunk_cells: int | None) -> Iterator[Table]:
        for shard in dict.fromkeys(shard for shard, _ in groups):
            with _open(shard) as file:
                size = chunk_cells and max(chunk_cells // len(names), 1)
                for batch in file.iter_batches(size, columns=names) if size else [file.read(names)]:
                    yield Table(_as_frame(batch))

    reads = [partial(_read_group, shard, number, names) for shard, number in groups]
    unread = Table(pd.DataFrame(), stream=Stream(reads, list(groups.values()), len(names)))
    return Contents(tables, 8 * unread.n_rows * len(names), unread if groups else None)


def _read_group(
    shard: Path, number: int, names: list[str], only: Sequence[str] = ()
) -> pd.DataFrame:
    wanted = [name if name in names else _INDEX for name in only] or names
    with _open(shard) as file:
        return _as_frame(file.read_row_group(number, wanted, use_threads=False), use_threads=False)


def _as_frame(table: Any, use_threads: bool = True) -> pd.DataFrame:
    # Without pandas' metadata a saved index is a column, which can serve as an ID.
    frame = table.to_pandas(ignore_metadata=True, use_threads=use_threads)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and str(column.type) == "int64":  # floats would round long IDs
            frame[name] = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    return frame.rename(columns={_INDEX: "Unnamed: 0"})


def _open(path: Path) -> Any:
    # Unless given a buffer size, pyarrow reads a whole row group at once.
    parquet = import_extra("pyarrow.parquet", "Parquet files")
    return parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
