"""What goes into a reader and what comes out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Literal

import pandas as pd
from numpy.typing import ArrayLike

from saestack.data.files.stream import Stream

Layout = Literal["cube", "stack", "stack-last"]
ID_COLUMN = "image_id"  # of a folder of pictures
RECORDING_COLUMN = "recording_id"


@dataclass(frozen=True)
class ReadOptions:
    """What a file can't say for itself; `read_table` describes each. None means: find out."""

    variable: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    skip_rows: int = 0
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    transpose: bool = False
    layout: Layout | None = None
    image_shape: Sequence[int] | None = None
    levels: Sequence[float] | None = None
    segment: int | None = None
    drop: Sequence[str | int] = ()
    usual_decimal: str | None = None
    as_typed: Sequence[str] = ()
    features: Sequence[str] = ()


@dataclass
class Table:
    """A file's rows, and what is known of them.

    Attributes
    ----------
    frame : DataFrame
        One row a sample, indexed from 0. Columns without a name are ``"0"``, ``"1"``, ….
    labels : DataFrame or None
        From the ``labels`` file, or the subfolder of each picture; one row for each of frame's.
    label_key : str or None
        The column of ``labels`` by which they were matched to the rows.
    image_shape : tuple of int or None
        (height, width) or (height, width, channels), where each row is an image.
    signal_shape : tuple of int or None
        (length, channels), where each row is a segment of a recording.
    grid_shape : tuple of int or None
        (height, width), where each row is a pixel of a data cube.
    layout : {"cube", "stack", "stack-last"} or None
        How an array of three or more dimensions became rows.
    variables : list of str
        The other variables of a .mat or .npz file.
    notes : list of str
        What the reader chose or left out, in words for the user.
    stream : Stream or None
        Set if the rows were left on disk. Then ``frame`` is a sample, indexed by position.
    decimal : str or None
        The decimal mark of a text file or sheet, if it showed one.
    typed : dict of str to Series
        The text of the columns that were read ``as_typed``, of IDs, and of a file of labels.
    annotations : list of str
        Columns that describe the rows and are no features, such as an AnnData file's ``obs``.
    """

    frame: pd.DataFrame
    labels: pd.DataFrame | None = None
    image_shape: tuple[int, ...] | None = None
    grid_shape: tuple[int, ...] | None = None
    layout: Layout | None = None
    variables: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stream: Stream | None = None
    label_key: str | None = None
    signal_shape: tuple[int, ...] | None = None
    decimal: str | None = None
    typed: dict[str, pd.Series] = field(default_factory=dict, repr=False)
    annotations: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return len(self.frame) if self.stream is None else self.stream.raw.shape[0]

    def whole(self, names: Sequence[str]) -> pd.DataFrame:
        """Return every row of these columns."""
        return self.frame[list(names)] if self.stream is None else self.stream.whole(list(names))

    def take(self, positions: ArrayLike) -> Table:
        """Return the rows with these indices, numbered anew. One that isn't there is empty."""
        frame = self.frame.reindex(positions).reset_index(drop=True)
        typed = {
            name: each.reindex(positions).set_axis(frame.index) for name, each in self.typed.items()
        }
        return replace(self, frame=frame, typed=typed)

    def chunks(self, chunk_cells: int | None) -> Iterator[Table]:
        """Yield the rows about this many values at a time."""
        step = rows_in_chunk(len(self.frame), self.frame.shape[1], chunk_cells)
        for start in range(0, len(self.frame), step):
            yield replace(self, frame=self.frame.iloc[start : start + step])

    def as_typed(self, names: Sequence[str]) -> pd.DataFrame:
        """Return columns of `frame` to copy to an output, as text where numbers would differ."""
        typed = {name: without_loss(self.typed[name]) for name in names if name in self.typed}
        return self.frame[list(names)].assign(**typed)

    def classes(self, name: str) -> pd.Series:
        """Return a column of `labels`, or else of the rows, as class labels: 1.10 isn't 1.1."""
        is_label = self.labels is not None and name in self.labels
        column = (self.labels if is_label else self.whole([name]))[name]  # type: ignore[index]
        if name not in self.typed or not any(
            isinstance(label, float) and label % 1 > 0 for label in column.unique().tolist()
        ):
            return column
        return self.typed[name].astype(str).str.strip().where(column.notna())


def without_loss(typed: pd.Series) -> pd.Series:
    """Return typed cells as numbers if those are written just the same, or else as they are."""
    for dtype in "int64", "float64":
        with suppress(TypeError, ValueError, OverflowError):
            numbers = typed.astype(dtype)
            if (numbers.astype(str) == typed.astype(str))[typed.notna()].all():
                return numbers
    return typed


def rows_in_chunk(n_rows: int, n_columns: int, chunk_cells: int | None) -> int:
    """Return how many rows to read at a time: all of them where ``chunk_cells`` is None."""
    return max(1, n_rows if chunk_cells is None else chunk_cells // max(1, n_columns))


def import_extra(module: str, purpose: str, extra: str = "files") -> ModuleType:
    """Import a library of an extra, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{purpose} need {module.split(".")[0]}. Install saestack with its "{extra}" extra.'
        ) from error
