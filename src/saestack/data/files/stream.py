"""A table that stays on disk, any part of which can be read, here or on a cluster's worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.compute.chunked import Chunked
from saestack.compute.rows import Positions
from saestack.compute.sparse import SparseBlock
from saestack.data.columns import ColumnEncoder
from saestack.data.names import select_columns, without_columns
from saestack.data.roles import ROW_NAMES, role_of
from saestack.data.sources import Matrix

Block: TypeAlias = pd.DataFrame | NDArray[np.generic]
Read = Callable[..., Block]
"""Gives a chunk. Called with names, it may leave out the other columns."""
Tidy = Callable[[pd.DataFrame], pd.DataFrame]

_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 2**22, 256
_MOST_COUNTERS = 3  # each costs a pass over the file


@dataclass(frozen=True, repr=False)
class Stream:
    """A file's rows in chunks of these `sizes`. `tidy` drops or renames the columns of each."""

    reads: Sequence[Read]
    sizes: Sequence[int]
    width: int
    tidy: Tidy | None = None
    matrix: SparseBlock | None = None
    """Of a sparse file, all rows of the last columns: those that aren't annotations."""

    @property
    def raw(self) -> Chunked:
        return Chunked(self.reads, self.sizes, self.width)

    def readers(self) -> list[Callable[..., pd.DataFrame]]:
        """A function for each chunk, which gives its rows under their positions in the whole."""
        chunks = zip(self.reads, self.raw.starts, strict=False)
        return [partial(_frame, read, start, self.tidy) for read, start in chunks]

    def whole(self, names: Sequence[str]) -> pd.DataFrame:
        """Read some columns, such as the targets, in full."""
        only = () if self.tidy else names
        return pd.concat([read(only)[list(names)].copy() for read in self.readers()])

    def column(self, name: str) -> pd.Series:
        """Read one whole column, such as the target, even if it is dropped."""
        without_columns(as_frame(self.reads[0]()), [name])  # refuses one that isn't there
        return replace(self, tidy=None).whole([name])[name].reset_index(drop=True)

    def sample(self) -> pd.DataFrame:
        """Rows from all over the data, the same each time, to learn its columns from."""
        size = max(_SAMPLED_CELLS // self.width, _FEWEST_SAMPLED_ROWS)
        raw, readers = self.raw, self.readers()
        wanted = raw.by_chunk(raw.draw(None, size, np.random.default_rng(0))[0])
        frame = pd.concat([readers[i]().take(places) for i, places in wanted.items()])
        # A counter must still look like one, though the sample has gaps.
        kinds = zip(frame.columns, frame.dtypes, strict=True)
        names = [name for name, dtype in kinds if dtype.kind in "iu" and frame[name].is_unique]
        for name in names[:_MOST_COUNTERS] if len(frame) < raw.shape[0] else ():
            if role_of(column := self.whole([name])[name]) == "id":
                frame[name] = column.sort_values().array[: len(frame)]
        return frame

    def features(self, columns: ColumnEncoder | None, positions: Positions | None = None) -> Matrix:
        """The encoded rows at these rising positions, to be read as they are needed."""
        if columns is None:
            own = self.readers()[0]().columns
            columns = ColumnEncoder.for_numbers([name for name in own if not ROW_NAMES.match(name)])
        names = columns.feature_names
        if self.matrix is not None and names == columns.used_names and not columns.missing:
            given = as_frame(self.reads[0]()).columns
            places = np.arange(-len(given), 0) + self.matrix.shape[1]
            row = (self.tidy or as_frame)(pd.DataFrame(places[None], columns=given))
            if (places := select_columns(row, names).to_numpy()[0]).min() >= 0:
                rows = self.matrix if positions is None else self.matrix[positions]
                return SparseBlock.of(rows.stored[:, places])
        is_plain = names == list(map(str, range(self.width))) and not columns.missing
        chunks = [
            partial(_features, read, start, self.tidy, columns, is_plain)
            for read, start in zip(self.reads, self.raw.starts, strict=False)
        ]
        matrix = Chunked(chunks, self.sizes, len(names))
        return matrix if positions is None else matrix.take(positions)


def _frame(read: Read, start: int, tidy: Tidy | None, only: Sequence[str] = ()) -> pd.DataFrame:
    frame = as_frame(read(only))
    frame.index = pd.RangeIndex(start, start + len(frame))
    return frame if tidy is None else tidy(frame)


def _features(
    read: Read,
    start: int,
    tidy: Tidy | None,
    columns: ColumnEncoder,
    is_plain: bool,
) -> NDArray[np.generic]:
    rows = read()
    is_numbers = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
    if is_plain and is_numbers and np.isfinite(rows).all():  # then there is nothing to encode
        return np.asarray(rows)
    return np.ascontiguousarray(columns.encode(_frame(lambda _: rows, start, tidy), fill=False))


def as_frame(rows: Block) -> pd.DataFrame:
    """Return a matrix as a frame with numbered columns, or a record array with its own names."""
    if isinstance(rows, pd.DataFrame):
        return rows
    rows = rows.astype(rows.dtype.newbyteorder("="), copy=False)
    if rows.dtype.names:
        return pd.DataFrame(rows.ravel())
    if rows.dtype.kind in "SU":
        rows = np.char.strip(rows.astype(str))  # MATLAB pads text to one length
    frame = pd.DataFrame(rows, columns=list(map(str, range(rows.shape[1]))), copy=False)
    return frame.infer_objects() if rows.dtype == object else frame
