"""Read a file with its targets, as the options ask."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from saestack.cli import memory
from saestack.cli.messages import count
from saestack.data.columns import list_names, select_columns
from saestack.data.files.reading import (
    estimate_memory,
    open_stream,
    read_labels,
    read_table,
    variable_names,
)
from saestack.data.files.table import Table
from saestack.data.roles import is_id_name

# The table, its features, and the rows of one fit.
_COPIES = 3


def reader_options(reading: dict[str, Any]) -> dict[str, Any]:
    """The reading options for `read_table`. Columns are dropped later, once they are matched."""
    return {name: value for name, value in reading.items() if name != "drop"}


def read_whole(
    path: Path,
    reading: dict[str, Any],
    target: Sequence[str] = (),
    labels: Path | None = None,
    *,
    has_windows: bool = False,
    on_cluster: bool = False,
) -> Table:
    """Read all rows as one table, which is streamed if it is large and can be.

    Targets that aren't among its columns come as ``Table.labels``.
    """
    options = reader_options(reading)
    # Only labels may be able to tell an array's layout, and any layout can be streamed.
    if not has_windows and open_stream(path, **options | {"layout": "stack"}):
        options["most_cells"] = 0 if on_cluster else memory.most_cells()
    else:
        remedy = "Use part of its rows, or save it as Parquet or .npy, which are streamed."
        memory.require(
            _COPIES * estimate_memory(path, **options),
            f"Working on {path}",
            "Windows need the table in memory. Use part of its rows." if has_windows else remedy,
        )
    source = labels or path
    variables = variable_names(source)
    if target and set(target) <= set(variables):
        table = read_table(path, labels=source, label_variable=target[0], **options)
        more = [read_labels(source, variable=name) for name in target[1:]]
        if any(len(each) != table.n_rows for each in more):
            raise ValueError(f"The variables {list_names(target)} differ in their rows.")
        table.labels = pd.concat([table.labels, *more], axis=1)
        return table
    if labels is None:
        return read_table(path, **options)
    if target and variables:
        raise ValueError(f"{labels} has no variable {target[0]!r}: {list_names(variables)}.")
    table = read_table(path, labels=labels, **options)
    table.labels = _targets_among(table.labels, table.label_key, target, labels)
    return table


def _targets_among(
    labels: pd.DataFrame, key: str | None, target: Sequence[str], path: Path
) -> pd.DataFrame:
    """The columns that --target names, or else all but the IDs."""

    def named(name: str) -> str:
        return f"label{name}" if name.isdecimal() and name not in labels else name

    if target:
        return pick(labels, list(map(named, target)), path)
    ids = [name for name in labels if is_id_name(name) or (key and name == named(key))]
    return labels.drop(columns=ids) if len(ids) < labels.shape[1] else labels


def pick(frame: pd.DataFrame, names: Sequence[str], path: Path) -> pd.DataFrame:
    """The columns that an option names, whatever their letter case."""
    try:
        return select_columns(frame, list(dict.fromkeys(names)))
    except ValueError:
        known = frame.columns.tolist()
        folded = set(map(str.casefold, known))
        missing = [name for name in names if name.casefold() not in folded] or names
        has = list_names(known, 30)
        if is_numbered(known):
            has = f"no header, so they are 0 to {len(known) - 1}; if it does have one, add --header"
        if others := variable_names(path):
            has = f"the columns 0 to {len(known) - 1}, and the variables {list_names(others)}"
        raise ValueError(f"{path} has no column {list_names(missing)}. It has {has}.") from None


def pick_whole(table: Table, names: Sequence[str], path: Path) -> pd.DataFrame:
    """As `pick`, with every row even if the table is streamed."""
    return table.whole(pick(table.frame, names, path).columns)


def is_numbered(names: Sequence[str]) -> bool:
    """Tell whether these are the names that columns get when a file gives them none."""
    return all(name == str(position) for position, name in enumerate(names))


def describe(path: Path, table: Table) -> str:
    """Say what was read, and what the reader chose."""
    size = f"{count(table.n_rows, 'row')}, {count(table.frame.shape[1], 'column')}"
    if table.image_shape and not table.layout:  # an array's shape is among the notes
        size = f"{count(table.n_rows, 'image')} of {' × '.join(map(str, table.image_shape))}"
    return "; ".join([f"{path}: {size}", *table.notes])
