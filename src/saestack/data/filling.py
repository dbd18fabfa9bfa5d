"""Keep filled values within what a column can hold, and write them as its other cells are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from saestack.compute.arrays import Floats, Mask
from saestack.data import cells, units
from saestack.data.columns import ColumnEncoder
from saestack.data.names import column_names, find_columns


@dataclass(frozen=True, eq=False)
class Domain:
    """Each feature's range, and its step if it holds only whole numbers, or else 0."""

    low: Floats
    high: Floats
    step: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Domain":
        rows = rows.astype(np.float64)
        low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
        is_whole = ~((rows != np.round(rows)) & ~np.isnan(rows) | (abs(rows) > 2**53)).any(axis=0)
        above = np.nan_to_num((rows - low) * is_whole).astype(np.int64)
        return cls(low, high, np.gcd.reduce(above).astype(np.float64))

    def nearest(self, rows: Floats) -> Floats:
        rows = np.clip(rows, self.low, self.high)
        steps = np.round((rows - self.low) / np.maximum(self.step, 1))
        return np.where(self.step > 0, self.low + steps * self.step, rows)


def filled_frame(
    frame: pd.DataFrame, columns: ColumnEncoder, before: Floats, after: Floats
) -> pd.DataFrame:
    """A copy of `frame`, changed only where its features were NaN `before` they were filled."""
    frame, names, decoded = frame.copy(), columns.used_names, columns.decode(after)
    places = find_columns(column_names(frame), names)
    for name, place, start in zip(names, places, columns.starts, strict=False):
        if (gaps := np.isnan(before[:, start]) & ~np.isnan(after[:, start])).any():
            column = frame.iloc[:, place]
            values = _as_cells(decoded[name][gaps], column, columns, name)
            frame.isetitem(place, _with_values(column, gaps, values))
    return frame


def as_text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _with_values(column: pd.Series, gaps: Mask, values: pd.Series) -> pd.Series:
    """A copy of the column, of the same type, with these values in its gaps."""
    kind = column.dtype.kind
    if column.dtype.name == "category":
        column = column.cat.add_categories(sorted({*values} - {*column.cat.categories}, key=str))
    elif gaps.all() and column.isna().all():  # so its type says nothing
        return values.set_axis(column.index)
    elif kind != "O":
        values = (values.round() if kind in "iu" else values).astype(column.dtype)
    elif column.dtype != object:
        values = values.map(as_text)
    column = column.copy()
    column.iloc[np.flatnonzero(gaps)] = values.array
    return column


def _as_cells(values: pd.Series, column: pd.Series, columns: ColumnEncoder, name: str) -> pd.Series:
    """Decoded values, spelt as `column` spells its own."""
    if name in columns.categories or name in columns.boolean_columns:
        own = column.cat.categories if column.dtype.name == "category" else column.dropna().unique()

        def key(text: str) -> object:
            is_label = name in columns.categories
            return cells.loose_key(text) if is_label else cells.TRUTH_VALUES.get(text.lower())

        spellings = {key(str(cell)): cell for cell in own} | {cell: cell for cell in own}
        return values.map({v: spellings.get(v, spellings.get(key(str(v)), v)) for v in {*values}})
    if column.dtype.kind == "m":
        return pd.to_timedelta(values, "s")
    if form := columns.date_columns.get(name):
        if column.dtype.kind == "M":
            return values.dt.tz_localize("UTC").dt.tz_convert(column.dt.tz)
        if column.dtype.kind in "iuf" and column.notna().any():
            return (values - pd.Timestamp(0)) / pd.Timedelta(days=1) + cells.SERIAL_EPOCH
        return values.dt.strftime(form.replace("%Z", "UTC")) if "%" in form else values.astype(str)
    if columns.unit_columns.get(name) == units.SPAN_FORM and column.dtype.kind == "O":
        return values.map(as_text) + "s"
    if name in columns.unit_columns and column.dtype.kind == "O":
        before, example, after = units.split(columns.unit_columns[name])
        numbers = (values * (100 if after == "%" else 1)).map(as_text)
        return before + numbers.str.replace(".", example[1]) + " " * after.isalpha() + after
    return values
