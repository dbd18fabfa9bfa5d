"""Give a table's rows the labels of another file, or of another array."""

from math import prod

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data.files.joining import line_up
from saestack.data.files.stream import as_frame
from saestack.data.files.table import Table

Stored = Table | NDArray[np.generic]


def add_labels(table: Table, stored: Stored, name: str | None) -> None:
    """Match labels to the rows by IDs that both have, or else in order."""
    if isinstance(stored, Table) and not table.grid_shape:
        order, table.label_key = line_up(stored.frame, table)
        how = f"matched by {table.label_key!r}" if table.label_key else "taken in order"
        table.notes.append(f"labels {how}")
        if order is None and table.stream is None and _have_empty_ends(table.frame, stored.frame):
            order = np.arange(table.n_rows)
        if order is not None:  # a row that isn't there is empty
            stored = stored.map_rows(lambda rows: rows.reindex(order).reset_index(drop=True))
    table.labels = as_labels(stored, name, table)
    if isinstance(stored, Table) and stored.n_rows == table.n_rows:
        names = [name] if name else stored.typed
        table.typed |= {
            _named(each, len(names)): stored.typed[each] for each in names if each in stored.typed
        }


def as_labels(stored: Stored, name: str | None, table: Table | None = None) -> pd.DataFrame:
    """Return labels as a frame with one row a sample, and one for each of ``table``'s."""
    n_rows, grid = (None, None) if table is None else (table.n_rows, table.grid_shape)
    found = stored.frame[[name] if name else slice(None)] if isinstance(stored, Table) else stored
    frame: pd.DataFrame = found
    if not isinstance(found, pd.DataFrame) or found.shape == grid:
        values = np.asarray(found)
        is_across = values.ndim == 2 and (len(values) == 1 or values.shape[1] == n_rows)
        if grid and values.shape[: len(grid)] == grid and values.size == prod(grid):
            values = values.reshape(-1, 1)
        elif is_across and len(values) != n_rows:
            values = values.T
        frame = as_frame(values.reshape(len(values), -1))
    if n_rows is not None and len(frame) != n_rows:
        rows = f"{' × '.join(map(str, grid))} pixels" if grid else f"{n_rows:,} rows"
        raise ValueError(
            f"its labels have shape {found.shape}, but the data has {rows}. Give one for each, "
            "or a column of IDs that both have."
        )
    if frame.columns[0] != "0":
        return frame
    return frame.rename(columns=lambda number: _named(number, frame.shape[1], name))


def _named(column: str, n_columns: int, name: str | None = None) -> str:
    """A name for a column of labels that has only its number."""
    return f"{name or 'label'}{column * (n_columns > 1)}" if column.isdecimal() else column


def _have_empty_ends(*frames: pd.DataFrame) -> bool:
    """Tell whether one is longer than the other only by empty rows, as spreadsheets leave them."""
    shorter, longer = sorted(frames, key=len)
    return len(longer) > len(shorter) and bool(longer[len(shorter) :].isna().all(axis=None))
