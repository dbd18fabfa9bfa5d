"""What goes into a reader and what comes out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pandas as pd

if TYPE_CHECKING:
    from saestack.data.files.stream import Stream

Layout = Literal["cube", "stack", "stack-last"]
ID_COLUMN = "image_id"  # of a folder of pictures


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
    drop: Sequence[str | int] = ()


class Piece(NamedTuple):
    """Rows of a file that can be read alone. ``read(names)`` may leave out other columns."""

    n_rows: int
    n_columns: int
    read: Callable[..., Any]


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

    @property
    def n_rows(self) -> int:
        return len(self.frame) if self.stream is None else self.stream.raw.shape[0]

    def whole(self, names: Sequence[str]) -> pd.DataFrame:
        """Return every row of these columns."""
        return self.frame[list(names)] if self.stream is None else self.stream.whole(list(names))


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
