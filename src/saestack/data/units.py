"""Numbers typed with a unit, such as "$1,250.00", "70.5 kg" or "12%".

A column's *form* is an example of how its cells are typed: "$1.5", or "1,5 kg".
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data import cells

_LEADING_MONEY = "$£¥₹"
_MONEY = f"{_LEADING_MONEY}€"
_WORD = r"[^\W\d_]{1,5}"
_QUANTITY = re.compile(
    rf"([-+−]?)([{_MONEY}]?)\s?([-+−]?\.?\d[\d.,'’\s]{{0,30}}?)"
    rf"\s?([%°{_MONEY}]|°?{_WORD}(?:/{_WORD})?|)"
)
_CODE = r"\d+[A-Z]+"  # a flat, a seat or a serial number, such as "12A"


def unit_of(column: pd.Series) -> str:
    """Return the unit that nine in ten of a column's filled cells have, or else ""."""
    codes, texts = cells.distinct_texts(column)
    filled = ~cells.is_empty(texts)
    # The first few are enough to turn down a long column of names.
    if not any(_split(text)[1] for text in texts[filled][:20]):
        return ""
    if texts[filled].str.fullmatch(_CODE).all() or texts.str.match(r"0\d").any():
        return ""
    units = [_split(text)[1] for text in texts[filled]]
    counts = pd.Series(np.bincount(codes)[filled]).groupby(units).sum()
    return str(counts.idxmax()) if counts.max() >= 0.9 * counts.sum() else ""


def are_quantities(column: pd.Series) -> bool:
    """Tell whether every filled cell can be read, in a column that has a unit."""
    try:
        to_numbers(column, form_of(column))
    except ValueError:
        return False
    return True


def form_of(column: pd.Series) -> str | None:
    """Return the form of a column that has a unit. Refuse one whose decimal mark is in doubt."""
    if column.dtype.kind != "O" or not (unit := unit_of(column)):
        return None
    texts = cells.distinct_texts(column)[1]
    numbers = [number for number, own in map(_split, texts) if own == unit]
    decimal, doubtful = cells.decimal_mark(numbers)
    if decimal is None and doubtful:
        mark, example = next(iter(doubtful.items()))
        # Beside "950 kg", "1,250 kg" has thousands.
        if any(re.fullmatch(r"-?\d{3}", number) for number in numbers):
            decimal = "." if mark == "," else ","
        elif (mark == "." and unit != "€") or unit in _LEADING_MONEY:
            decimal = "."
        else:
            raise ValueError(
                f"In column {str(column.name)!r}, the {mark!r} of '{example} {unit}' could part "
                "decimals or thousands. Write plain numbers, or drop the column."
            )
    number = f"1{decimal or '.'}5"
    return f"{unit}{number}" if unit in _LEADING_MONEY else f"{number}{' ' * (unit != '%')}{unit}"


def to_numbers(column: pd.Series, form: str | None) -> NDArray[np.float64]:
    """As `cells.to_numbers`, for cells of this form or without a unit. "12%" is 0.12."""
    if form is None or column.dtype.kind != "O":
        return cells.to_numbers(column)
    example, unit = _split(form)
    codes, texts = cells.distinct_texts(column)
    parts = [_split(text) for text in texts]
    if not any(own for _, own in parts):
        return cells.to_numbers(column)

    def value(number: str, own: str) -> float | None:
        # Beside "12%", a bare 35 or 0.35 could be a percentage or a share.
        is_alike = own == unit or (not own and (unit != "%" or number == "0"))
        return cells.local_number(number, example[1]) if is_alike else None

    values = np.array([value(*part) for part in parts], float) / (100 if unit == "%" else 1)
    return cells.spread(column, codes, texts, values, f"a number such as {form!r}")


def _split(text: str) -> tuple[str, str]:
    """Return the number and the unit, both empty if the text is no quantity."""
    if (match := _QUANTITY.fullmatch(text)) is None:
        return "", ""
    sign, before, number, after = match.groups()
    if before and after:
        return "", ""
    return sign + number.strip(), before + after
