"""A table that stays on disk, any part of which can be read, here or on a cluster's worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.compute.chunked import Chunked
from saestack.compute.rows import Positions
from saestack.compute.sparse import SparseBlock
from saestack.data.columns import ColumnEncoder
from saestack.data.names import select_columns
from saestack.data.roles import role_of
from saestack.data.sources import Matrix

Block: TypeAlias = pd.DataFrame | NDArray[np.generic]
Tidy = Callable[[pd.DataFrame], pd.DataFrame]

_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 2**22, 256
_MOST_COUNTERS = 3  # each costs a pass over the file


@dataclass(frozen=True)
class Stream:
    """A file's rows in chunks. `tidy` drops or renames the columns of each."""

    raw: Chunked
    """Each chunk gives a `Block`. Called with names, it may leave out the other columns."""
    tidy: Tidy | None = None
    matrix: SparseBlock | None = None
    """Of a sparse file, all rows of the last columns: those that aren't annotations."""

    def readers(self) -> list["_Reader"]:
        """A function for each chunk, which gives its rows under their positions in the whole."""
        starts = self.raw.starts.tolist()
        return [_Reader(chunk, starts[i], self.tidy) for i, chunk in enumerate(self.raw.chunks)]

    def whole(self, names: Sequence[str]) -> pd.DataFrame:
        """Read some columns, such as the targets, in full."""
        only = () if self.tidy else names
        return pd.concat([read(only)[list(names)].copy() for read in self.readers()])

    def sample(self) -> pd.DataFrame:
        """Rows from all over the data, the same each time, to learn its columns from."""
        size = max(_SAMPLED_CELLS // self.raw.shape[1], _FEWEST_SAMPLED_ROWS)
        wanted = self.raw.by_chunk(self.raw.draw(None, size, np.random.default_rng(0))[0])
        readers = self.readers()
        frame = pd.concat([readers[i]().take(places) for i, places in wanted.items()])
        # A counter must still look like one, though the sample has gaps.
        kinds = zip(frame.columns, frame.dtypes, strict=True)
        names = [name for name, dtype in kinds if dtype.kind in "iu" and frame[name].is_unique]
        for name in names[:_MOST_COUNTERS] if len(frame) < self.raw.shape[0] else ():
            if role_of(column := self.whole([name])[name]) == "id":
                frame[name] = column.sort_values().array[: len(frame)]
        return frame

    def features(self, columns: ColumnEncoder, positions: Positions | None = None) -> Matrix:
        """The encoded rows at these rising positions, to be read as they are needed."""
        names, readers = columns.feature_names, self.readers()
        if self.matrix is not None and names == columns.used_names and not columns.missing:
            given = pd.DataFrame(self.raw.chunks[0]()).columns
            places = np.arange(len(given)) - (len(given) - self.matrix.shape[1])
            row = readers[0].tidied(pd.DataFrame(places[None], columns=given))
            if (places := select_columns(row, names).to_numpy()[0]).min() >= 0:
                rows = self.matrix if positions is None else self.matrix[positions]
                return SparseBlock.of(rows.stored[:, places])
        is_plain = names == list(map(str, range(self.raw.shape[1]))) and not columns.missing
        chunks = [partial(reader.features, columns, is_plain) for reader in readers]
        matrix = Chunked(chunks, self.raw.sizes, len(names))
        return matrix if positions is None else matrix.take(positions)


@dataclass(frozen=True)
class _Reader:
    read: Callable[..., Block]
    start: int
    tidy: Tidy | None

    def __call__(self, only: Sequence[str] = ()) -> pd.DataFrame:
        return self.tidied(self.read(only))

    def tidied(self, rows: Block) -> pd.DataFrame:
        frame = as_frame(rows)
        frame.index = pd.RangeIndex(self.start, self.start + len(frame))
        return frame if self.tidy is None else self.tidy(frame)

    def features(self, columns: ColumnEncoder, is_plain: bool) -> NDArray[np.generic]:
        rows = self.read()
        is_numbers = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
        if is_plain and is_numbers and np.isfinite(rows).all():  # then there is nothing to encode
            return np.asarray(rows)
        return np.ascontiguousarray(columns.encode(self.tidied(rows), fill=False))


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
