"""Read a file or a DataFrame, with its targets."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from saestack.compute.arrays import Mask
from saestack.compute.rows import Positions
from saestack.data.columns import ColumnEncoder
from saestack.data.files.labels import line_up
from saestack.data.files.reading import read_labels, read_table, variable_names
from saestack.data.files.table import Contents, ReadOptions, Table
from saestack.data.names import list_names, select_columns
from saestack.data.roles import is_id_name
from saestack.data.sources import Matrix
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError, ShortPastWarning
from saestack.workflow import memory
from saestack.workflow.messages import count, note

TableOrPath: TypeAlias = str | PathLike[str] | pd.DataFrame
Names = str | int | Sequence[str | int]

TIME_INDEX = "index"
"""The name by which a DataFrame's index of times is known among its columns."""
_ROW_NAMES = "Unnamed: 0"  # as an index without a name is saved
_COPIES = 3  # the table, its features, and the rows of one fit
_COLUMN_BYTES = 4096  # its name, its part of a sample of rows, and weights
_SAMPLE_CELLS = 2**22
_FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 2000, 100_000


@dataclass(frozen=True)
class Source:
    """Where rows and their targets are, and how to read them. `saestack.fit` explains each."""

    data: TableOrPath
    target: Sequence[str] = ()
    labels: Any = None
    unlabeled_label: object = None
    normal_label: object = None
    drop: Sequence[str] = ()
    missing: Sequence[str] = ()
    scheduler: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    """Those of `ReadOptions` that were given."""

    @classmethod
    def take(cls, data: TableOrPath, options: dict[str, Any]) -> Self:
        """The source that some of `options` describe. Those are removed from them."""
        target = options.get("target")
        is_column = isinstance(target, list) and (len(target),) == getattr(data, "shape", ())[:1]
        if is_column or isinstance(target, np.ndarray | pd.Series | pd.DataFrame):
            options["labels"] = options.pop("target")  # as in scikit-learn's fit(X, y)
        own, reading = (_take_fields(kind, options) for kind in (cls, ReadOptions))
        for name in own.keys() & {"target", "drop", "missing"}:
            own[name] = list(map(str, np.ravel(np.array(own[name], object))))
        for name in reading.keys() - {"image_shape"} if _as_path(data) is None else ():
            raise ParameterError(f"{name} is for reading a file, and this is a table.", name)
        if reading.get("transpose"):  # only the reader sees both of the file's axes
            reading["drop"] = own.pop("drop", ())
        return cls(data, **own, reading=reading)

    def __str__(self) -> str:
        return str(self.path or "The table")

    @property
    def path(self) -> Path | None:
        return _as_path(self.data)

    @property
    def paths(self) -> list[Path]:
        """The files that it reads."""
        return [path for path in (self.path, _as_path(self.labels)) if path]

    @property
    def variables(self) -> list[str]:
        """The arrays, in the file of labels or else that of the data, that a target may name."""
        return variable_names(self.paths[-1]) if self.paths else []

    def read(self, *, has_windows: bool = False) -> Table:
        """Read all rows as one table, which is streamed if it is large and can be.

        Targets that aren't among its columns come as ``Table.labels``.
        """
        labels, target, variables = _as_path(self.labels), self.target, self.variables
        limit = partial(self._most_cells, has_windows=has_windows)
        options: dict[str, Any] = self.reading | {"as_typed": target, "most_cells": limit}
        if (path := self.path) is None:
            frame, index = as_frame(self.data), getattr(self.data, "index", None)
            if isinstance(index, pd.DatetimeIndex) and TIME_INDEX not in frame:
                frame[TIME_INDEX] = index
            table = Table(frame, labels=labels and read_labels(labels))
        elif target and set(target) <= set(variables):
            table = read_table(path, labels=self.paths[-1], label_variable=target[0], **options)
            more = [read_labels(self.paths[-1], variable=name) for name in target[1:]]
            if any(len(each) != table.n_rows for each in more):
                raise ValueError(f"The variables {list_names(target)} differ in their rows.")
            return replace(table, labels=pd.concat([table.labels, *more], axis=1))
        elif labels and target and variables:
            raise ValueError(f"{labels} has no variable {target[0]!r}: {list_names(variables)}.")
        else:
            table = read_table(path, labels=labels, **options)
        if self.labels is None:
            return table
        found: pd.DataFrame = as_frame(self.labels, "label") if labels is None else table.labels
        key = table.label_key
        if isinstance(self.labels, pd.Series | pd.DataFrame) or (labels and not path):
            found, key = self._lined_up(found, table)
        if len(found) != table.n_rows:
            raise ValueError(f"There are {len(found):,} labels for {table.n_rows:,} rows.")
        return replace(table, labels=self._targets_among(found, key))

    def pick(self, frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
        """The columns that an option names, whatever their letter case."""
        known = frame.columns.tolist()
        with suppress(ValueError):
            return list(select_columns(frame, list(dict.fromkeys(names))).columns)
        lacking = [name for name in names if name.casefold() not in map(str.casefold, known)]
        has = f"the columns 0 to {len(known) - 1}" if is_numbered(known) else list_names(known, 30)
        message = f"{self} has no column {list_names(lacking or names)}. It has {has}"
        if self.variables:
            message += f", and the variables {list_names(self.variables)}"
        elif is_numbered(known):
            raise ParameterError(f"{message}, as it was read with no header.", "header")
        raise ValueError(f"{message}.")

    def describe(self, table: Table) -> str:
        """Say what was read, and what the reader chose."""
        size = f"{count(table.n_rows, 'row')}, {count(table.frame.shape[1], 'column')}"
        if table.image_shape and not table.layout:  # an array's shape is among the notes
            size = f"{count(table.n_rows, 'image')} of {' × '.join(map(str, table.image_shape))}"
        return "; ".join([f"{self}: {size}", *table.notes])

    def _most_cells(self, found: Contents, *, has_windows: bool) -> float | None:
        """The size from which a file is streamed. One that must be loaded has to fit."""
        if found.unread and (stream := found.unread.stream) and not has_windows:
            width = stream.width  # a sparse file can be tiny, however wide
            memory.require(_COLUMN_BYTES * width, f"Working on {width:,} columns", "Use fewer.")
            return 0 if self.scheduler else memory.most_cells()
        remedy = "Use part of its rows, or save it as Parquet or .npy, which are streamed."
        remedy = (
            "Windows need the table in memory. Use part of its rows." if has_windows else remedy
        )
        memory.require(_COPIES * found.n_bytes, f"Working on {self}", remedy)
        return None

    def _lined_up(self, labels: pd.DataFrame, table: Table) -> tuple[pd.DataFrame, str | None]:
        """Match labels to rows as in two files, where a pandas index may hold the IDs."""
        ours, theirs = _index_of(self.data), _index_of(self.labels)
        if ours.equals(theirs):
            ours = theirs = _index_of(None)
        named = replace(table, frame=_with_ids(table.frame, ours))
        try:
            order, key = line_up(_with_ids(labels, theirs), named)
        except ValueError as error:
            raise ValueError(f"Can't match the table of labels to the rows: {error}") from error
        # Either may be meant in order, as scikit-learn takes them: X[:-1] and y[1:] look ahead.
        is_shuffled = order is None and theirs.is_unique and theirs.isin(ours).all()
        is_shifted = order is not None and key not in labels and (order < 0).any()
        if 0 < len(ours) == len(theirs) and (is_shuffled or is_shifted):
            raise ValueError(
                "The labels' index has the data's rows in other places. Give "
                "labels.reindex(data.index) to match by it, or labels.to_numpy() to keep the order."
            )
        if order is None:
            return labels, None
        if not np.array_equal(order, np.arange(len(labels))):
            return labels.reindex(order).reset_index(drop=True), key
        # Numbers that the data has too may be one of several targets.
        return labels, key if key in labels and labels[key].dtype.kind in "OM" else None

    def _targets_among(self, labels: pd.DataFrame, key: str | None) -> pd.DataFrame:
        """The columns that `target` names, or else all but the IDs."""

        def named(name: str) -> str:
            return f"label{name}" if name.isdecimal() and name not in labels else name

        if self.target:
            return labels[Source(self.labels).pick(labels, list(map(named, self.target)))]
        ids = [name for name in labels if is_id_name(name) or (key and name == named(key))]
        return labels.drop(columns=ids) if len(ids) < labels.shape[1] else labels


def _index_of(data: object) -> pd.Index:
    return data.index if isinstance(data, pd.Series | pd.DataFrame) else pd.RangeIndex(0)


def _with_ids(frame: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Add an index as a column, unless it has only row numbers, which any reset changes."""
    name = _ROW_NAMES if index.name is None else str(index.name)
    if name in frame or (index.name is None and index.dtype.kind in "iu"):
        return frame
    return pd.concat([pd.DataFrame({name: index.to_flat_index()}), frame], axis=1)


def _take_fields(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    """Remove from `options` those that are fields of a dataclass, and return any but None."""
    taken = {each.name: options.pop(each.name, None) for each in fields(kind)}
    return {name: value for name, value in taken.items() if value is not None}


def is_numbered(names: Sequence[str]) -> bool:
    """Tell whether these are the names that columns get when a file gives them none."""
    return all(name == str(position) for position, name in enumerate(names))


def features_of(columns: ColumnEncoder, table: Table, rows: Positions) -> Matrix:
    """Encode the rows at these positions, lazily if they are on disk. Windows reach any row."""
    if table.stream is not None:
        return table.stream.features(columns, rows)
    if isinstance(columns, WindowEncoder):
        return columns.encode(table.frame, rows, fill=False)
    frame = table.frame if len(rows) == table.n_rows else table.frame.iloc[rows]
    return columns.matrix(frame)


def whole_rows(columns: ColumnEncoder, table: Table, start: int = 0) -> Mask:
    """Mark the rows from `start` on that have a value and their past. Streamed rows all count."""
    if table.stream is not None:
        return np.ones(table.n_rows, bool)
    is_whole = ~columns.empty_rows(table.frame.iloc[start:])
    if n_empty := int((~is_whole).sum()):
        note(f"Passing over {count(n_empty, 'row')} with every feature empty.")
    if not isinstance(columns, WindowEncoder):
        return is_whole
    has_past = columns.has_past(table.frame)[start:]
    short = f"Passing over {count((~has_past).sum(), 'row')} without the "
    short += f"{count(columns.window - 1, 'earlier row')} that a window needs."
    if not has_past.any():
        ShortPastWarning(short, "past").give()
    elif not has_past.all():
        note(short)
    return is_whole & has_past


def with_typed_classes(task: str, table: Table, targets: pd.DataFrame) -> pd.DataFrame:
    """The targets, with any classes as they were typed: 1.10 and 1.1 are two."""
    typed = [name for name in targets if name in table.typed and task == "classify"]
    return targets.assign(**{name: table.classes(name) for name in typed})


def few_enough(table: Table, rows: Positions) -> Positions:
    """Those of the rows to hold in memory: all, or of a streamed table a bounded sample."""
    limit = np.clip(_SAMPLE_CELLS // table.frame.shape[1], _FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)
    if table.stream is None or table.stream.matrix is not None or len(rows) <= limit:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))


def _as_path(data: object) -> Path | None:
    return Path(data) if isinstance(data, str | PathLike) else None


def as_frame(data: Any, prefix: str = "") -> pd.DataFrame:
    """A table in memory, named and numbered as a file's would be."""
    if sparse.issparse(data) or len(getattr(data, "shape", ())) > 2:
        raise ValueError("Give a table or a file's name. For other data, use an estimator's fit.")
    frame = pd.DataFrame(data.to_pandas() if hasattr(data, "to_pandas") else data)
    frame = frame.reset_index(drop=True).rename(columns=str)
    return frame.add_prefix(prefix) if is_numbered(frame.columns.tolist()) else frame
