"""From some rows of a table to a model's input, with or without windows."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data.columns import ColumnEncoder
from saestack.data.files.table import Table
from saestack.data.inputs import Inputs
from saestack.data.window_encoder import WindowEncoder

_SAMPLE_CELLS = 2**22
_FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 2000, 100_000


def features_of(columns: ColumnEncoder, table: Table, rows: NDArray[np.intp]) -> Any:
    """Encode the rows at these positions, lazily if they are on disk. Windows reach any row."""
    if table.stream is not None:
        return table.stream.features(columns, rows)
    frame = table.frame
    if isinstance(columns, WindowEncoder):
        return columns.encode(frame, rows)
    return columns.encode(frame if len(rows) == len(frame) else frame.iloc[rows])


def few_enough(table: Table, n_rows: int) -> NDArray[np.intp]:
    """Which of so many rows to hold in memory: all, or of a streamed table a bounded sample."""
    limit = np.clip(_SAMPLE_CELLS // table.frame.shape[1], _FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)
    if table.stream is None or n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))


def in_memory(table: Table, rows: NDArray[np.intp]) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """Return a frame that holds these rows, and their positions in it."""
    if table.stream is None:
        return table.frame, rows
    return table.stream.rows(rows), np.arange(len(rows))


def columns_of(model: Any) -> ColumnEncoder:
    """The model's encoding. One that was fitted to an array takes numbered columns."""
    return model.columns_ or ColumnEncoder.for_numbers(list(map(str, range(model.n_features_in_))))


def attach(model: Any, columns: ColumnEncoder) -> None:
    """Make a model that was fitted to these columns' features take the table itself."""
    for part in (model, *getattr(model, "layers_", ())[:1]):
        fill = Inputs.of_columns(columns).fill
        part.inputs_ = replace(part.inputs_, columns=columns, fill=fill, has_names=True)


def model_input(model: Any, frame: pd.DataFrame, rows: NDArray[np.intp]) -> tuple[Any, Any]:
    """Return a model and its input for the chosen rows, in which no row depends on another."""
    columns = model.columns_
    if not isinstance(columns, WindowEncoder):
        table = frame if len(rows) == len(frame) else frame.iloc[rows]
        return model, table if columns else columns_of(model).encode(table)
    flat, names = copy(model), columns.feature_names
    if hasattr(model, "layers_"):
        flat.layers_ = list(map(copy, model.layers_))
    attach(flat, ColumnEncoder.for_numbers(names))
    return flat, pd.DataFrame(columns.encode(frame, rows), frame.index[rows], names, copy=False)
