"""What to call each row: a name, a time or a number."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data.clocks import direction
from saestack.estimators.base import Estimator


class RowNames:
    """Whole numbers are row numbers. Anything else is a name, and the rows count from 0."""

    def __init__(self, given: Any, n_rows: int) -> None:
        if given is not None and not pd.api.types.is_list_like(given):
            raise ValueError(f"row_names must hold one name for each row; got {given!r}.")
        given = given.ravel() if isinstance(given, np.ndarray) else given
        self._names = pd.Index(range(n_rows) if given is None else given, tupleize_cols=False)
        if len(self._names) != n_rows:
            raise ValueError(f"X has {n_rows:,} rows, but row_names has {len(self._names):,}.")
        self.are_named = self._names.inferred_type != "integer" or self._names.hasnans
        self.numbers = np.arange(n_rows) if self.are_named else self._names.to_numpy(np.int64)

    def __getitem__(self, row: int) -> str:
        if not self.are_named:
            return f"row {self.numbers[row]}"
        are_days = getattr(self._names, "is_normalized", False)
        return str(self._names[row]).removesuffix(" 00:00:00" if are_days else "")

    def along(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        """Where these rows lie on an axis: at their times, or else at their numbers."""
        times = self.times(rows)
        return self.numbers[rows] if times is None else times

    def times(self, rows: NDArray[np.intp]) -> NDArray[np.datetime64] | None:
        """The clock time of these rows, if every one is named by a date or by ISO 8601 text."""
        names = self._names[rows]
        if not isinstance(names, pd.DatetimeIndex):
            if not re.match(r"\d{4}-\d\d-\d\d", str(names[0])):
                return None
            clock = names.astype(str).str.replace(r"(Z|[+-]\d\d:\d\d)$", "", regex=True)
            names = pd.to_datetime(clock, format="ISO8601", errors="coerce", utc=True)
        is_real = (names.year > 1000) & (names.year < 3000)  # not a gap, nor 9999-12-31 for one
        return np.asarray(names.tz_localize(None)) if is_real.all() else None


def own_row_names(model: Estimator, frame: Any) -> Any:
    """A table's first ID column or its clock, or else its index."""
    columns = model.columns_
    clocks = (
        [name for name in columns.date_columns if name in frame and direction(frame[name])]
        if columns
        else []
    )
    for name in [*columns.id_columns, *clocks] if columns else []:
        if name in frame.columns:
            return frame[name] if frame[name].dtype.kind == "M" else frame[name].astype(str)
    return frame.index
