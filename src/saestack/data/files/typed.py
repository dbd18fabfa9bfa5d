"""Tables as people type them: numbers in local styles, blank rows and a repeated header."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from saestack.data import cells

# Empty in any column. "None", "-" and "?" are empty only among numbers, since they can be labels.
EMPTY_ANYWHERE = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"]
WIDE = 200  # columns, beyond which pandas' work on each column outweighs that on its cells
FORMULA_START = r"(?=[=+\-@\t\r].)"


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return re.sub(f"^'{FORMULA_START}", "", text)


def find_decimal_mark(sample: Sequence[str], delimiter: str) -> str | None:
    """Return the decimal mark that the cells show, or None if they show neither."""
    if delimiter == "," and "," not in "".join(sample):
        return "."
    proven, doubtful = cells.decimal_mark(sample)
    if proven:
        return proven
    # Semicolons go with decimal commas and the other delimiters with points.
    usual = "," if delimiter == ";" else "."
    if delimiter == "," or list(doubtful) == [usual]:
        return usual
    if doubtful:
        raise ValueError(
            f"in {next(iter(doubtful.values()))!r} the mark could part decimals or thousands. "
            "Set the decimal mark."
        )
    return None


def tidy(
    frame: pd.DataFrame, decimal: str | None, keep_as_text: Iterable[str] = ()
) -> pd.DataFrame:
    """Trim text, turn text columns of numbers into numbers, and drop blank rows."""
    kept = set(keep_as_text)
    if frame.shape[1] > 1 and all(dtype.kind == "O" for dtype in frame.dtypes):
        frame = _without_repeated_header(frame)
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True):
        if dtype.kind == "O" and not (name in kept and _is_tidy(frame[name])):
            frame[name] = _tidy_column(frame[name], decimal, name in kept)
    if frame.shape[1] > WIDE:
        frame = frame.copy()  # joins the columns' blocks, each of which costs time in every step
    blank = frame.iloc[:, 0].isna().to_numpy(copy=True)
    if blank.any():
        blank[blank] = frame[blank].isna().all(axis=1)
    return with_integers(frame[~blank]) if blank.any() else frame


def _without_repeated_header(frame: pd.DataFrame) -> pd.DataFrame:
    """Files that were pasted together keep their headers, which turn every column into text."""
    is_header = frame.iloc[:, -1].eq(frame.columns[-1]).to_numpy(bool, na_value=False, copy=True)
    is_header[is_header] = frame[is_header].eq(frame.columns).all(axis=1)
    return frame[~is_header].copy() if is_header.any() else frame


def with_integers(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo what a dropped row's gaps did to columns of whole numbers: the label 3 isn't 3.0."""
    floats = frame.select_dtypes("float")
    whole = ((floats == floats.round()) & (floats.abs() < 2**53)).all()
    return frame.astype(dict.fromkeys(floats.columns[whole], np.int64))


def _is_tidy(column: pd.Series) -> bool:
    """Tell quickly, by vector operations, that `_tidy_cell` would change no text."""
    if column.iloc[:1000].nunique() < 500:
        column = pd.Series(column.dropna().unique(), dtype=object)
    return not column.str.contains("^[ ']| $|[^ -~]", na=False).any()


def _tidy_column(column: pd.Series, decimal: str | None, as_text: bool) -> pd.Series:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    values = pd.Series([_tidy_cell(cell) for cell in distinct.tolist()], dtype=object)
    if not as_text:
        numbers = pd.Series([_as_number(cell, decimal) for cell in values], dtype=object)
        is_number = numbers.notna().to_numpy()
        empty = cells.is_empty(values.map(str))
        if is_number.any() and (is_number | empty).all():
            values = numbers
        elif is_number[codes].sum() >= (~is_number & ~empty)[codes].sum() > 0:
            _refuse_points_among_commas(column.name, values, is_number, decimal)
            # Convert what can be, so that the encoder's error names the stray word alone.
            values = numbers.where(is_number, values)
    values = values.where(values.notna(), np.nan).infer_objects()
    return values.take(codes).set_axis(column.index)


def _refuse_points_among_commas(
    name: object, values: pd.Series, is_number: pd.Series, decimal: str | None
) -> None:
    """Beside 3.72, the 3.687 of a file with decimal commas may well have no thousands."""
    has_point = values.map(lambda cell: bool(re.fullmatch(r"-?\d*\.\d+", str(cell))))
    points = values[has_point & ~is_number].tolist()
    if decimal == "," and points and (has_point & is_number).any():
        raise ValueError(
            f"it has decimal commas, but column {name!r} has {points[0]!r}. Use one decimal mark."
        )


def _tidy_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cells.clean_text(cell)
    if text in EMPTY_ANYWHERE:
        return None
    return unescape_formula(text) if text[0] == "'" else text


def _as_number(cell: object, decimal: str | None) -> float | None:
    if not isinstance(cell, str):
        return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else None
    return None if decimal is None and "," in cell else cells.local_number(cell, decimal or ".")
