"""What goes into a reader and what comes out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from operator import itemgetter
from types import ModuleType
from typing import Literal, NamedTuple, Self, get_args

import pandas as pd

from saestack.compute.chunked import chunk_spans
from saestack.compute.sparse import SparseBlock
from saestack.data.files.stream import Read, Stream, as_frame
from saestack.errors import ParameterError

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
    channels: Sequence[str] | None = None
    na_is_word: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, allowed in ("layout", get_args(Layout)), ("decimal", (".", ",")):
            if (value := getattr(self, name)) not in (None, *allowed):
                raise ParameterError(f"{name} must be one of {allowed}, got {value!r}.", name)

    @property
    def dropped(self) -> list[str]:
        return [self.drop] if isinstance(self.drop, str) else list(map(str, self.drop))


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
    channels : list of str
        The series of the first recording, in the order in which each row has them.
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
    channels: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return len(self.frame) if self.stream is None else sum(self.stream.sizes)

    def whole(self, names: Sequence[str]) -> pd.DataFrame:
        """Return every row of these columns."""
        return self.frame[list(names)] if self.stream is None else self.stream.whole(list(names))

    def map_rows(self, pick: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """Return the rows that ``pick`` takes from a frame, with their labels and spelling."""
        labels = None if self.labels is None else pick(self.labels)
        typed = {name: pick(each) for name, each in self.typed.items()}
        return replace(self, frame=pick(self.frame), labels=labels, typed=typed)

    def chunks(self, chunk_cells: int | None) -> Iterator[Self]:
        """Yield the rows about this many values at a time, or all at once."""
        for span in _spans(len(self.frame), self.frame.shape[1], chunk_cells):
            yield self.map_rows(itemgetter(span))

    def as_typed(self, names: Sequence[str]) -> pd.DataFrame:
        """Return columns of `frame` to copy to an output, as text where numbers would differ."""
        typed = {name: without_loss(self.typed[name]) for name in names if name in self.typed}
        return self.frame[list(names)].assign(**typed)

    def classes(self, name: str) -> pd.Series:
        """Return a column of `labels`, or else of the rows, as class labels: 1.10 isn't 1.1."""
        is_label = self.labels is not None and name in self.labels
        column = (self.labels if is_label else self.whole([name]))[name]  # type: ignore[index]
        if name not in self.typed:
            return column
        typed = self.typed[name].astype(str).str.strip().where(column.notna())
        labels = column.dropna().unique().tolist()
        has_fractions = any(isinstance(label, float) and label % 1 > 0 for label in labels)
        return typed if has_fractions or typed.nunique() > len(labels) else column


class Contents(NamedTuple):
    """What a reader finds in a file before it reads the rows."""

    tables: Callable[[int | None], Iterable[Table]]
    """Reads the rows, about so many values at a time, or with None in as few parts as it can."""
    n_bytes: float
    unread: Table | None = None
    """A table with no frame but a `stream`, if any part of the rows can be read alone."""


def in_slices(
    about: Table,
    read: Read,
    shape: tuple[int, int, int],
    itemsize: int,
    unit: int | None = None,
    matrix: SparseBlock | None = None,
) -> Contents:
    """The contents of a file in which ``read(span)`` gives the rows of some slices.

    `shape` counts the slices, the rows in each, and the columns. If `unit` slices can be read
    without the rest, the file can be streamed.
    """
    n_slices, n_rows, width = shape

    def tables(chunk_cells: int | None) -> Iterator[Table]:
        for span in _spans(n_slices, n_rows * width, chunk_cells):
            labels = None if about.labels is None else about.labels[span]
            yield replace(about, frame=as_frame(read(span)), labels=labels)

    unread = None
    if unit and all(shape):
        spans = chunk_spans(n_slices, n_rows * width, unit)
        sizes = [n_rows * (span.stop - span.start) for span in spans]
        reads = [partial(read, span) for span in spans]
        unread = replace(about, stream=Stream(reads, sizes, width, matrix=matrix))
    return Contents(tables, n_slices * n_rows * width * itemsize, unread)


def without_loss(typed: pd.Series) -> pd.Series:
    """Return typed cells as numbers if those are written just the same, or else as they are."""
    for dtype in "int64", "float64":
        with suppress(TypeError, ValueError, OverflowError):
            numbers = typed.astype(dtype)
            if (numbers.astype(str) == typed.astype(str))[typed.notna()].all():
                return numbers
    return typed


def _spans(n_rows: int, width: int, chunk_cells: int | None) -> Iterator[slice]:
    step = max(1, n_rows if chunk_cells is None else chunk_cells // max(1, width))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def import_extra(module: str, purpose: str, extra: str = "files") -> ModuleType:
    """Import a library of an extra, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{purpose} need {module.split(".")[0]}. Install saestack with its "{extra}" extra.'
        ) from error
