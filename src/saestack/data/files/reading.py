"""One way in for every format."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from saestack.data.files import arrays
from saestack.data.files.formats import contents_of, kind_of
from saestack.data.files.labels import add_labels, label_names
from saestack.data.files.stream import Stream
from saestack.data.files.table import Contents, ReadOptions, Table
from saestack.data.files.transposing import transposed
from saestack.data.files.variables import list_variables
from saestack.data.images import PICTURE_SUFFIXES
from saestack.data.names import without_columns
from saestack.errors import ParameterError

PathLike = str | os.PathLike[str]


def read_table(
    path: PathLike,
    *,
    labels: PathLike | None = None,
    label_variable: str | None = None,
    most_cells: float | Callable[[Contents], float | None] | None = None,
    **options: Any,
) -> Table:
    """Read a file, or a folder of pictures, recordings or shards, as a table with one row a sample.

    Parameters
    ----------
    path : path
        Delimited or space-aligned text (also gzipped), Excel, Parquet, .npy, .npz, .mat, HDF5,
        Zarr or IDX.
    labels : path, optional
        A file of labels, read into ``Table.labels`` as `read_labels` reads it. They are matched
        to the rows by IDs that both have, or else in order. Its shape also tells a data cube from
        a stack of images.
    label_variable : str, optional
        The variable or column that holds the labels, in ``labels`` or else in the same file of
        several arrays.
    most_cells : number, optional
        A table with more values than this stays on disk if its format allows: see
        ``Table.stream``. A function gives the number from what is known before the rows are read.
    variable : str, optional
        The array to read from a .mat, .npz, HDF5 or Zarr file; ``"s.x"`` is a struct's field.
    sheet : str or int, optional
        A sheet's name, or its position from 0.
    header : bool, optional
        Whether the table starts with column names.
    skip_rows : int, default=0
        Lines to ignore at the top. Titles and comments are found without it.
    delimiter, decimal, encoding : str, optional
        Of a text file. The delimiter ``" "`` is any run of spaces and tabs.
    usual_decimal : str, optional
        The decimal mark to take where the file proves none: the training file's ``Table.decimal``.
    as_typed : list of str, default=()
        Columns whose cells `Table.as_typed` and `Table.classes` are to give as they were typed;
        ``"*"`` is all of them.
    transpose : bool, default=False
        Whether the file has one column a sample. ``drop`` may then name its columns or its rows.
    layout : {"cube", "stack", "stack-last"}, optional
        How an array of three or more dimensions becomes rows: one for each pixel, with bands
        last; one for each image along the first axis; or along the last.
    image_shape : tuple of int, optional
        (height, width) for grey or (height, width, 3): what a folder's pictures are resized to.
    levels : (black, white), optional
        The numbers that a folder's pictures run between; by default 0 and 255.
    segment : int, optional
        Cut recordings into rows of this many samples. For .wav files and folders of recordings it
        is 1,024 by default. ``variable`` is then a pattern, such as ``"*_DE_time"``, and every
        series that it matches is a channel.
    features : list of str, default=()
        Of a libsvm file, the columns to give, such as "f12", whether or not it uses them.
    channels : list of str, optional
        The training recordings' ``Table.channels``, which these must have too.
    na_is_word : list of str, default=()
        Columns of text in which NA is no empty cell, whatever the rest of the file shows.
    drop : list of str, default=()
        Columns to leave out.

    Raises
    ------
    ValueError
        If the file is damaged or could be read in more than one way; the message says why.
    """
    path, label_path, stored = Path(path), Path(labels or path), None
    settings = ReadOptions(**options)
    if labels is not None or label_variable is not None:
        stored = _stored_labels(label_path, label_variable, {})
    with _naming(path):
        if stored is not None and settings.layout is None and kind_of(path) == "arrays":
            shape = stored.grid_shape or stored.frame.shape
            settings = replace(settings, layout=arrays.layout_for(path, settings, shape))
        contents = _contents(path, settings)
        table = _table(contents, most_cells(contents) if callable(most_cells) else most_cells)
    if stored is not None:
        with _naming(label_path):
            add_labels(table, stored, label_variable)
    return table


def read_chunks(path: PathLike, *, chunk_cells: int = 4_000_000, **options: Any) -> Iterator[Table]:
    """Yield the rows of `read_table` in order, about ``chunk_cells`` values at a time.

    Each frame's index goes on from the one before. Text, Parquet, .npy, HDF5, Zarr, MATLAB 7.3
    and folders are streamed; other formats, and transposed text, are loaded whole first.
    """
    settings = ReadOptions(**options)
    with _naming(path := Path(path)):
        yield from _contents(path, settings).tables(chunk_cells)


def open_stream(path: PathLike, **options: Any) -> Stream | None:
    """Return a file's rows unread, or None if its format can't give them in any order."""
    settings = ReadOptions(**options)
    with _naming(path := Path(path)):
        if settings.segment or kind_of(path) not in ("arrays", "parquet", "sparse"):
            return None
        unread = _contents(path, settings).unread
        return unread.stream if unread else None


def read_labels(path: PathLike, *, variable: str | None = None, **options: Any) -> pd.DataFrame:
    """Read a file of labels or targets, one row a sample and one column a target.

    ``variable`` is an array of a .mat or .npz file, by default the one named like ``y`` or
    ``labels``, or a column of a table. To flatten a ground-truth image so that it matches a
    cube's pixels, give it to `read_table` as ``labels``.
    """
    stored = _stored_labels(Path(path), variable, options)
    names = label_names(stored, variable)
    return stored.frame[list(names)].rename(columns=names)


def estimate_memory(path: PathLike, **options: Any) -> int:
    """Return about how many bytes `read_table`'s result would take, without reading it all."""
    settings = replace(ReadOptions(**options), layout="stack")  # every layout takes as much
    with _naming(path := Path(path)):
        return int(contents_of(path, settings).n_bytes)


def count_rows(path: PathLike, **options: Any) -> int:
    """Return how many rows `read_table` would give, in little memory."""
    stream = open_stream(path, **options)
    return sum(stream.sizes) if stream else sum(t.n_rows for t in read_chunks(path, **options))


def variable_names(path: PathLike) -> list[str]:
    """Return the names of the arrays in a file or store that may hold several."""
    with _naming(path := Path(path)):
        return list(filter(None, list_variables(path))) if kind_of(path) == "arrays" else []


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into one error that names the file."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    try:
        yield
    except (PermissionError, ImportError, MemoryError):
        raise
    except UnicodeError as error:
        raise ParameterError(
            f"Can't read {path}: {error}. Set the encoding.", "encoding"
        ) from error
    except ParameterError as error:
        raise ParameterError(f"Can't read {path}: {error}", error.parameter) from error
    except Exception as error:
        cause = str(error).strip().replace(f"{path} ", "it ", 1)
        if not isinstance(error, ValueError):
            cause = f"it is damaged, or not what its name says ({cause})."
        raise ValueError(f"Can't read {path}: {cause}") from error


def _contents(path: Path, settings: ReadOptions) -> Contents:
    """A reader's contents, transposed, less the dropped columns, and with the rows numbered."""
    found = contents_of(path, settings)
    if not settings.transpose or kind_of(path) in ("arrays", "sparse"):  # those turn themselves
        return _numbered(found, settings.dropped)

    def tables(chunk_cells: int | None) -> Iterable[Table]:
        table = _table(_numbered(found, []))
        features = [name for name in settings.dropped if name not in table.frame]
        table.frame = table.frame.drop(columns=settings.dropped, errors="ignore")
        return _numbered(Contents(transposed(table).chunks, 0), features).tables(chunk_cells)

    return Contents(tables, found.n_bytes)


def _numbered(found: Contents, drop: list[str]) -> Contents:
    def tables(chunk_cells: int | None) -> Iterator[Table]:
        n_rows = 0
        for table in found.tables(chunk_cells):
            table.frame = without_columns(table.frame, drop)
            index = pd.RangeIndex(n_rows, n_rows := n_rows + table.n_rows)
            for part in table.frame, table.labels, *table.typed.values():
                if part is not None:
                    part.index = index
            if len(index):
                yield table
        if not n_rows:
            raise ValueError("it has no rows of data.")

    if drop and found.unread and (stream := found.unread.stream):
        found.unread.stream = replace(stream, tidy=partial(without_columns, names=drop))
    return found._replace(tables=tables)


def _table(contents: Contents, most_cells: float | None = None) -> Table:
    """All rows, or a sample of those that are better left as they are stored."""
    if most_cells is not None and (unread := contents.unread) and (stream := unread.stream):
        how = "streamed" if stream.matrix is None else "kept sparse"
        if stream.matrix is not None or unread.n_rows * stream.width > most_cells:
            return replace(unread, frame=stream.sample(), notes=[*unread.notes, how])
    table, *_ = parts = list(contents.tables(None))
    if len(parts) > 1:
        table.frame = pd.concat([part.frame for part in parts])
        table.labels = None if table.labels is None else pd.concat([part.labels for part in parts])
    # A trailing delimiter makes a column with neither name nor values.
    unnamed = [name for name in table.frame.columns.tolist() if name.startswith("Unnamed: ")]
    blank = [name for name in unnamed if table.frame[name].isna().all()]
    return replace(table, frame=without_columns(table.frame, blank))


def _stored_labels(path: Path, variable: str | None, options: dict[str, Any]) -> Table:
    with _naming(path):
        if kind_of(path) == "arrays" or path.suffix.lower() in PICTURE_SUFFIXES:
            return arrays.read_label_array(path, variable)
    options = {"as_typed": ["*"]} | options
    table = read_table(path, **options)
    with _naming(path):
        without_columns(table.frame, [variable] if variable else [])
    return table
