"""A table that stays on disk, any part of which can be read, here or on a cluster's worker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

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


class Piece(NamedTuple):
    """Rows of a file that can be read alone. ``read(names)`` may leave out other columns."""

    n_rows: int
    n_columns: int
    read: Callable[..., Block]


@dataclass(frozen=True)
class Stream:
    """The pieces of a file. `tidy` drops or renames the columns of each."""

    pieces: Sequence[Piece]
    tidy: Tidy | None = None
    matrix: SparseBlock | None = None
    """Of a sparse file, all rows of the last columns: those that aren't annotations."""

    @cached_property
    def raw(self) -> Chunked:
        reads, sizes = [each.read for each in self.pieces], [each.n_rows for each in self.pieces]
        return Chunked(reads, sizes, self.pieces[0].n_columns)

    def readers(self) -> list[Callable[..., pd.DataFrame]]:
        """A function for each piece, which gives its rows under their positions in the whole."""
        starts = self.raw.starts.tolist()
        return [partial(_frame, piece, starts[i], self.tidy) for i, piece in enumerate(self.pieces)]

    def rows(self, positions: Positions) -> pd.DataFrame:
        """Read the rows at these rising positions."""
        readers, wanted = self.readers(), self.raw.by_chunk(positions)
        return pd.concat([readers[i]().take(places) for i, places in wanted.items()])

    def whole(self, names: Sequence[str]) -> pd.DataFrame:
        """Read some columns, such as the targets, in full."""
        only = () if self.tidy else names
        return pd.concat([read(only)[list(names)].copy() for read in self.readers()])

    def sample(self) -> pd.DataFrame:
        """Rows from all over the data, the same each time, to learn its columns from."""
        size = max(_SAMPLED_CELLS // self.raw.shape[1], _FEWEST_SAMPLED_ROWS)
        frame = self.rows(self.raw.draw(None, size, np.random.default_rng(0))[0])
        # A counter must still look like one, though the sample has gaps.
        kinds = zip(frame.columns, frame.dtypes, strict=True)
        names = [name for name, dtype in kinds if dtype.kind in "iu" and frame[name].is_unique]
        for name in names[:_MOST_COUNTERS] if len(frame) < self.raw.shape[0] else ():
            if role_of(column := self.whole([name])[name]) == "id":
                frame[name] = column.sort_values().array[: len(frame)]
        return frame

    def features(self, columns: ColumnEncoder, positions: Positions | None = None) -> Matrix:
        """The encoded rows at these rising positions, to be read as they are needed."""
        names = columns.feature_names
        if self.matrix is not None and names == columns.used_names and not columns.missing:
            given = pd.DataFrame(self.pieces[0].read()).columns
            places = np.arange(len(given)) - (len(given) - self.matrix.shape[1])
            row = _tidied(pd.DataFrame(places[None], columns=given), 0, self.tidy)
            if (places := select_columns(row, names).to_numpy()[0]).min() >= 0:
                rows = self.matrix if positions is None else self.matrix[positions]
                return SparseBlock.of(rows.stored[:, places])
        is_plain = names == list(map(str, range(self.raw.shape[1]))) and not columns.missing
        chunks = [
            partial(_features, piece, start, self.tidy, columns, is_plain)
            for piece, start in zip(self.pieces, self.raw.starts.tolist(), strict=False)
        ]
        matrix = Chunked(chunks, self.raw.sizes, len(names))
        return matrix if positions is None else matrix.take(positions)


def as_frame(rows: NDArray[np.generic]) -> pd.DataFrame:
    """Return a matrix as a frame with numbered columns, or a record array with its own names."""
    rows = rows.astype(rows.dtype.newbyteorder("="), copy=False)
    if rows.dtype.names:
        return pd.DataFrame(rows.ravel())
    names = [str(position) for position in range(rows.shape[1])]
    if rows.dtype.kind in "SU":
        rows = np.char.strip(rows.astype(str))  # MATLAB pads text to one length
    frame = pd.DataFrame(rows, columns=names, copy=False)
    return frame.infer_objects() if rows.dtype == object else frame


def _frame(piece: Piece, start: int, tidy: Tidy | None, only: Sequence[str] = ()) -> pd.DataFrame:
    return _tidied(piece.read(only), start, tidy)


def _tidied(rows: Block, start: int, tidy: Tidy | None) -> pd.DataFrame:
    frame = as_frame(rows) if isinstance(rows, np.ndarray) else rows
    frame.index = pd.RangeIndex(start, start + len(frame))
    return frame if tidy is None else tidy(frame)


def _features(
    piece: Piece, start: int, tidy: Tidy | None, columns: ColumnEncoder, is_plain: bool
) -> NDArray[np.generic]:
    rows = piece.read()
    is_numbers = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
    if is_plain and is_numbers and np.isfinite(rows).all():  # then there is nothing to encode
        return np.asarray(rows)
    return np.ascontiguousarray(columns.encode(_tidied(rows, start, tidy), fill=False))
