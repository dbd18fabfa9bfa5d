"""Decide from training rows what a column is: numbers, dates, categories or an identifier."""

from __future__ import annotations

import re
from typing import Literal

import numpy as np
import pandas as pd

from saestack.data import cells, clocks, units

Role = Literal["number", "boolean", "date", "category", "id", "empty"]

# "id" must be a word of its own ("user_id", "MouseID"), so that "acid" and "HUMID" don't match.
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z0-9]I[dD]$"
    r"|(?i:^(index|idx|level_0|unnamed: 0(\.\d+)*|#|no\.|(row|record|serial|sample|case)[\W_]?"
    r"(no\.?|nr|num|number)|row)$)"
)
# Such as "<0.1", "(12.50)", "12.50-", "3.1 ± 0.2" and "500 g".
_DECORATED_NUMBER = (
    r"[(<>≤≥~]?[$€£]?\s*[-+]?\d+([,.'\s]\d{3})*([.,]\d+)?"
    r"(\s*[-)*%$€£]|\s[^\W\d]{1,3}|\s*±.*)?"
)
_WRITTEN_VECTOR = r"\[[-+\d.,e\s]{50,}\]"  # as an embedding is in a CSV file
# A column that repeats this few values sorts rows into kinds; it doesn't name them.
_FEW_VALUES = 10
# Below this many rows, distinct values are no evidence: any column may have them by chance.
_ENOUGH_ROWS = 20
_LONG_COUNT = 200  # more than years or ages run to, so it may start anywhere


def is_id_name(name: str) -> bool:
    """Tell whether a column's name is one that people give to identifiers."""
    return _ID_NAME.search(name) is not None


def could_be_id(name: str, position: int) -> bool:
    """Tell, without reading it, whether a numeric column needs a look from `role_of`."""
    return position == 0 or is_id_name(name) or clocks.may_be_clock_name(name)


def role_of(column: pd.Series, position: int) -> Role:
    """Return the role of a table's column at ``position``."""
    if column.isna().all():
        return "empty"
    if column.dtype.kind == "c":
        raise ValueError(
            f"Column {column.name!r} holds complex numbers. Give their real and imaginary parts, "
            "or their magnitude, as columns."
        )
    if column.dtype.kind == "b":
        return "boolean"
    if column.dtype.kind == "M":
        return _role_of_dates(column, [cells.ISO_DATES])
    if column.dtype.kind in "iufm":
        return _role_of_numbers(column, position)
    return _role_of_text(column, position)


def _named_as_id(column: pd.Series) -> bool:
    if not is_id_name(str(column.name)):
        return False
    distinct = column.nunique()
    return bool(distinct > _FEW_VALUES or distinct == column.count())


def _role_of_numbers(column: pd.Series, position: int) -> Role:
    values = cells.to_numbers(column)
    values = values[np.isfinite(values)]
    if column.dtype.kind != "O" and clocks.direction(column):
        return "id"
    if not len(values) or (values != np.round(values)).any():
        return "number"
    # A counter stays one after the rows are shuffled and up to a third of them held out.
    counts_rows = (
        position == 0
        and column.dtype.kind != "f"
        and len(values) >= _ENOUGH_ROWS
        and (0 <= values.min() <= 5 or len(values) >= _LONG_COUNT)
        and np.ptp(values) < 1.5 * len(values)
        and len(np.unique(values)) == len(column)
    )
    return "id" if counts_rows or _named_as_id(column) else "number"


def _role_of_dates(column: pd.Series, forms: list[str]) -> Role:
    # A log's clock names its rows. As a feature it would put every later row out of range.
    if any(clocks.keeps_time(cells.to_seconds(column, form)) for form in forms):
        return "id"
    if len(forms) > 1:
        raise ValueError(
            f"In column {str(column.name)!r}, {column.dropna().iloc[0]!r} could have the day or "
            "the month first. Write the dates as 2024-01-31, or drop the column."
        )
    return "date"


def _role_of_text(column: pd.Series, position: int) -> Role:
    codes, texts = cells.distinct_texts(column)
    counts = np.bincount(codes, minlength=len(texts))
    filled = ~cells.is_empty(texts)
    if not filled.any():
        return "empty" if (texts == "").all() else "category"
    texts, counts = texts[filled], counts[filled]
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if texts.str.lower().isin(list(cells.TRUTH_VALUES)).all():
        return "boolean"

    def most_are(matches: object) -> bool:
        return not declared and bool(2 * counts[np.asarray(matches)].sum() >= counts.sum())

    is_number = ~np.isnan(cells.parse_numbers(texts))
    zero_padded = texts[is_number].str.isdigit().all() and cells.are_padded(texts, counts)
    if most_are(is_number) and not zero_padded:
        if not is_number.all() and _named_as_id(column):
            return "id"
        return _role_of_numbers(column, position)
    if _named_as_id(column):
        return "id"
    forms = cells.date_forms(texts)
    if most_are(~np.isnan(cells.parse_dates(texts, forms[0]))):
        return _role_of_dates(column, forms)
    if not declared and clocks.direction(column):
        return "id"
    has_fraction = texts.str.fullmatch(r"-?\d*[.,]\d+")
    if (
        not declared
        and has_fraction.sum() >= _ENOUGH_ROWS
        and (~is_number & ~has_fraction).sum() < 3
    ):
        return "number"  # measurements, most of them "<LOD": refuse that by name
    if texts.iloc[:_ENOUGH_ROWS].str.fullmatch(_WRITTEN_VECTOR).all() and not declared:
        cells.refuse_lists(column)
    mostly_distinct = len(texts) > max(_FEW_VALUES / 2, 0.9 * counts.sum())
    many = mostly_distinct or len(texts) > 5 * _FEW_VALUES
    has_unit = not declared and (many or len(texts) > _FEW_VALUES) and units.unit_of(column)
    # A stray such as "never" leaves repeating values as categories. Distinct ones would be lost.
    if has_unit and (mostly_distinct or units.are_quantities(column)):
        return "number"
    if many and not zero_padded and most_are(texts.str.fullmatch(_DECORATED_NUMBER)):
        return "number"  # such as "2 kg" beside "500 g": refuse it by name, never drop it as an ID
    return "id" if mostly_distinct else "category"
