"""Decide from a column's values alone what it is: numbers, dates, categories or an identifier."""

import re
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from saestack.data import cells, units
from saestack.data.cells import ENOUGH_ROWS
from saestack.data.names import column_names, list_names
from saestack.errors import ParameterError

Role = Literal["number", "boolean", "date", "category", "id", "empty"]

_SETTABLE_ROLES = ("number", "category", "date", "id")
ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)*")
"""A first column without a name holds the names of the rows, as pandas and R save them."""
# "id" must be a word of its own ("user_id", "MouseID"), so that "acid" and "HUMID" don't match.
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id([_.-]| \w))|[a-z0-9]I[dD]$"
    r"|(?i:^(index|idx|level_0|unnamed: 0(\.\d+)*|#|no\.|(row|record|serial|sample|case)[\W_]?"
    r"(no\.?|nr|num|number)|row)$)"
)
# Such as "<0.1", "(12.50)", "12.50-", "3.1 ± 0.2" and "500 g".
_DECORATED_NUMBER = (
    r"[(<>≤≥~]?[$€£]?\s*[-+]?\d+([,.'\s]\d{3})*([.,]\d+)?"
    r"(\s*[-)*%$€£]|\s[^\W\d]{1,3}|\s*±.*)?"
)
_WRITTEN_VECTOR = r"\[[-+\d.,e\s]{50,}\]"  # as an embedding is in a CSV file
_LONG_COUNT = 200  # more than years or ages run to, so it may start anywhere
_LONGEST_SCALE = 30
_ROWS_A_LABEL = 5
_TEXTS_SEEN = 1000


def is_id_name(name: str) -> bool:
    """Tell whether a name is one that people give to IDs. It never decides a column's role."""
    return _ID_NAME.search(name) is not None


def roles_of(frame: pd.DataFrame, given: Mapping[str, str]) -> dict[str, str]:
    """The role of every column: the one given, or else the one that its values suggest."""
    names, roles = column_names(frame), {str(name): role for name, role in given.items()}
    for name, role in roles.items():
        if name not in names:
            has = list_names(names)
            raise ParameterError(f"{name!r} has a role, but is none of {has}.", "roles")
        if role not in _SETTABLE_ROLES and "%" not in role:
            raise ParameterError(
                f"The role of {name!r} must be {list_names(_SETTABLE_ROLES)} or a form of dates "
                f"such as '%d/%m/%Y', got {role!r}.",
                "roles",
            )
    unnamed = filter(ROW_NAMES.fullmatch, names)
    roles = {name: "id" for name in unnamed if frame[name].dtype.kind in "iuf"} | roles
    # The first rows show that most columns of numbers are no counters.
    is_plain = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
    top = frame.iloc[:ENOUGH_ROWS, is_plain].to_numpy(np.float64, na_value=np.nan)
    steps = np.diff(np.sort(top, axis=0), axis=0)
    may_count = ~(steps < 1).any(axis=0) & (np.nansum(steps, axis=0) < 1.5 * len(frame))
    # x = 0, 1, 2… alone can only be meant as a feature.
    may_count &= bool(given) or len(names) - len(roles) > 1
    is_plain[is_plain] = ~may_count & (abs(top) < 1e15).any(axis=0)
    return {
        name: roles.get(name) or ("number" if plain else role_of(frame[name]))
        for name, plain in zip(names, is_plain, strict=True)
    }


def role_of(column: pd.Series) -> Role:
    """Return the role of a column. It is an ID only if later rows can't have its values."""
    kind = column.dtype.kind
    if column.isna().all():
        return "empty"
    if kind == "c":
        raise ValueError(
            f"Column {column.name!r} holds complex numbers. Give their real and imaginary parts, "
            "or their magnitude, as columns."
        )
    if kind == "f" or (kind in "iu" and column.abs().median() < 1e15):
        return "id" if _counts_rows(cells.to_numbers(column)) else "number"
    plain: dict[str, Role] = {"M": "date", "m": "number", "b": "boolean"}
    return plain.get(kind) or _role_of_text(column)


def _counts_rows(values: cells.Numbers) -> bool:
    """A counter stays one after the rows are shuffled and up to a third of them held out."""
    values = values[np.isfinite(values)]
    return bool(
        len(values) >= ENOUGH_ROWS
        and (0 <= values.min() <= 5 or len(values) >= _LONG_COUNT)
        and np.ptp(values) < 1.5 * len(values)
        and np.array_equal(np.unique(values.round()), np.sort(values))
    )


def _role_of_text(column: pd.Series) -> Role:
    codes, texts = cells.distinct_texts(column)
    counts = pd.Series(np.bincount(codes))[~cells.is_empty(texts)]
    if not len(counts):
        return "empty" if (texts == "").all() else "category"
    n_distinct, mostly_differ = len(counts), len(counts) > 0.9 * counts.sum()
    counts = counts[:: 1 + n_distinct // _TEXTS_SEEN]
    texts = texts[counts.index]
    is_id = mostly_differ and (n_distinct > 5 or cells.are_codes(texts))  # few may by chance
    as_text: Role = "id" if is_id else "category"
    if all(text.lower() in cells.TRUTH_VALUES for text in texts):
        return "boolean"
    has_digits = re.search(r"\d", "".join(texts))
    if not has_digits or isinstance(column.dtype, pd.CategoricalDtype) or cells.are_codes(texts):
        return as_text
    if texts.str.fullmatch(_WRITTEN_VECTOR).all():
        cells.refuse_lists(column)
    if np.isnan(cells.parse_dates(texts, cells.date_forms(texts)[0])).mean() < 0.5:
        return "date"
    if units.are_spans(texts):
        return "number"
    # As text, "Age 37" would be lost among so many labels, where "Store 7" comes again.
    is_many = n_distinct > _LONGEST_SCALE and _ROWS_A_LABEL * n_distinct > len(column)
    if units.are_names(texts, is_many) or not _are_quantities(texts, counts):
        return as_text
    values = units.to_numbers(column, units.form_of(column))  # refuses a stray cell by name
    start = np.nanmin(values) if units.are_names(texts) else 0  # "Patient 101" may be the first
    return "id" if _counts_rows(values - start) else "number"


def _are_quantities(texts: pd.Series, counts: pd.Series) -> bool:
    """Tell numbers, perhaps with strays to be mended, from labels of which some are digits."""
    unit = units.common_unit(texts)
    fits = ~np.isnan(cells.parse_numbers(texts)) | [units.split(t)[::2] == unit for t in texts]
    if fits.all():
        return True
    if len(texts) <= _LONGEST_SCALE and counts[~fits].sum() > 1:
        return False  # a scale such as 2, 4 and "5more"
    is_number = fits | texts.str.fullmatch(_DECORATED_NUMBER)
    n_codes = texts[~is_number].str.contains(r"\d").sum()
    has_fractions = texts[is_number].str.contains(r"[.,]\d").any()
    return bool(
        is_number.mean() > 0.5 and n_codes <= max(1, len(texts) / (10 if has_fractions else 50))
    )
