"""Numbers with the same text around them, such as "$1,250.00", "70,5 m3/h" or "12%".

A column's *form* is an example of how its cells are typed: "$1.5", or "1,5 kg".
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data import cells

_QUANTITY = re.compile(
    r"([-+−]?)(\D*?)\s?([-+−]?(?:(?<!\w)\.)?\d(?:[\d.,'’\s]*\d)?(?:\.|[eE][-+]?\d+)?)\s?(.*)"
)
_NUMBERED_NAME = r"(?![A-Z]{3} )(\D*[^\W\d][- ]?#?|#)\d.*|\d+[._@][^\W\d].*"
_FEW_VERSIONS = 20  # such as "v1.2"; more of them, such as "R12.50", are measurements
_CELLS_SEEN = 1000


def split(text: str) -> tuple[str, str, str]:
    """Return what is before a text's number, the number, and what is after; or three ""."""
    if (match := _QUANTITY.fullmatch(text)) is None:
        return "", "", ""
    sign, before, number, after = match.groups()
    return before, sign + number, re.sub(r"(?<=[a-z]{3})s$", "", after)  # "days" is "day"


def common_unit(texts: Collection[str]) -> tuple[str, str] | None:
    """Return the text before and after the number in most of these cells, if they agree."""
    parts = map(split, texts)
    units = Counter((before, after) for before, number, after in parts if is_number(number))
    return next((unit for unit, count in units.most_common(1) if 2 * count > len(texts)), None)


def are_names(texts: pd.Series) -> bool:
    """Tell "S7", "Store 7" and "7.png", whose numbers only tell one from another, from "USD 7"."""
    is_measured = texts.str.match(r"\D*\d+[.,]\d").sum() > _FEW_VERSIONS
    return bool(not is_measured and texts.str.fullmatch(_NUMBERED_NAME).mean() > 0.5)


def is_number(text: str) -> bool:
    """Tell whether a text is a number with either decimal mark."""
    return any(cells.local_number(text, decimal) is not None for decimal in ".,")


def form_of(column: pd.Series) -> str | None:
    """Return the form of a column that isn't plain numbers. Refuse a decimal mark in doubt."""
    if column.dtype.kind != "O":
        return None
    texts = cells.distinct_texts(column)[1]
    texts = texts[~cells.is_empty(texts)]
    if not np.isnan(cells.parse_numbers(texts)).any():
        return None
    if (unit := common_unit(texts[:_CELLS_SEEN])) is None:
        return None
    (before, after), numbers = unit, [split(text)[1] for text in texts]
    decimal, doubtful = cells.decimal_mark(numbers)
    if decimal is None and doubtful:
        mark, example = next(iter(doubtful.items()))
        if any(re.fullmatch(r"-?\d{3}", number) for number in numbers):
            decimal = "." if mark == "," else ","  # beside "950 kg", "1,250 kg" has thousands
        elif before not in ("$", "£", "¥", "₹") and (mark == "," or "€" in unit):
            raise ValueError(
                f"In column {str(column.name)!r}, the {mark!r} of {example!r} could part decimals "
                "or thousands. Write plain numbers, or drop the column."
            )
    before, after = before + " " * before[-1:].isalpha(), " " * (after not in "%)") + after
    return f"{before}1{decimal or '.'}5{after}"


def unit_of(column: pd.Series) -> str:
    """Return the text around the numbers of a column, or else ""."""
    texts = cells.distinct_texts(column)[1][:_CELLS_SEEN]
    return "" if are_names(texts) else "".join(common_unit(texts) or "")


def to_numbers(column: pd.Series, form: str | None) -> NDArray[np.float64]:
    """As `cells.to_numbers`, for cells of this form or without a unit. "12%" is 0.12."""
    if form is None or column.dtype.kind != "O":
        return cells.to_numbers(column)
    before, example, after = split(form)
    codes, texts = cells.distinct_texts(column)
    unit, parts = before + after, [split(text) for text in texts]
    if unit and not any(part[0] or part[2] for part in parts):
        return cells.to_numbers(column)
    decimal = cells.decimal_mark(part[1] for part in parts)[0] or example[1]
    # Beside "12%", "(12)" or "<12", a bare 35 means something else.
    may_be_bare = not re.search(r"[%(<>≤≥-]", unit)

    def value(before: str, number: str, after: str) -> float | None:
        is_alike = before + after == unit or (not before + after and (may_be_bare or number == "0"))
        return cells.local_number(number, decimal) if is_alike else None

    values = np.array([value(*part) for part in parts], float) / (100 if unit == "%" else 1)
    return cells.spread(column, codes, texts, values, f"a number such as {form!r}")
