"""Numbers with the same text around them, such as "$1,250.00", "70,5 m3/h" or "12%".

A column's *form* is an example of how its cells are typed: "$1.5", "1,5 kg", or "1h 5m".
"""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from saestack.data import cells

_QUANTITY = re.compile(
    r"([-+−]?)((?:[^\W\d]\S*(?= ))?\D*?)\s?"
    r"([-+−]?(?:(?<!\w)\.)?\d(?:[\d.,'’\s]*\d)?(?:\.|[eE][-+]?\d+)?)\s?(.*)"
)
_NUMBERED_NAME = r"(?![A-Z]{3} )(\D*[^\W\d][- ]?#?|#)\d\S*|\d+[._@][^\W\d].*"
_SPAN = r"P?T?" + "".join(
    rf"(?:(\d+(?:\.\d+)?) ?{unit}[, T]*)?"
    for unit in ("d(?:ays?)?", "h(?:(?:ou)?rs?)?", "m(?:in(?:ute)?s?)?", "s(?:ec(?:ond)?s?)?")
)
SPAN_FORM = "1h 5m"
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


def are_names(texts: pd.Series, is_many: bool = False) -> bool:
    """Tell "S7", "Store 7" and "7.png", whose numbers only tell one from another, from "USD 7".

    Where there are too many to learn as labels, a number apart from its word is a quantity.
    """
    if is_many and texts.str.fullmatch(r"\D+ \d+").all():
        return False
    is_measured = texts.str.match(r"\D*\d+[.,]\d").sum() > _FEW_VERSIONS
    return bool(not is_measured and texts.str.fullmatch(_NUMBERED_NAME).mean() > 0.5)


def _span_seconds(texts: list[str]) -> cells.Numbers:
    """The seconds of each duration such as "5h 18m", "2 days", "PT45M" or "90"; or else NaN."""
    parts = pd.Series(texts, dtype=object).str.extract(f"^{_SPAN}$", re.IGNORECASE).astype(float)
    seconds = (parts * [86_400, 3600, 60, 1]).sum(axis=1, min_count=1)
    return np.asarray(np.fmax(seconds.to_numpy(), cells.parse_numbers(texts)))


def are_spans(texts: pd.Series) -> bool:
    """Some cell must have two parts, as "5 m" may be metres and "3d" a code."""
    has_parts = texts.str.contains(r"(?i)\d ?[dhm][a-z]*,? ?\d").any()
    return bool(has_parts and texts.str.fullmatch(_SPAN, case=False).all())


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
    if are_spans(texts):
        return SPAN_FORM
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
    before, after = before + " " * before[-1:].isalnum(), " " * (after not in "%)") + after
    return f"{before}1{decimal or '.'}5{after}"


def unit_of(column: pd.Series) -> str:
    """Return the text around the numbers of a column, or else ""."""
    texts = cells.distinct_texts(column)[1][:_CELLS_SEEN]
    if are_spans(texts[~cells.is_empty(texts)]):
        return "seconds"
    return "" if are_names(texts) else "".join(common_unit(texts) or "")


def to_numbers(column: pd.Series, form: str | None) -> cells.Numbers:
    """As `cells.to_numbers`, for cells of this form or without a unit. "12%" is 0.12."""
    if form is None or column.dtype.kind != "O":
        return cells.to_numbers(column)
    before, example, after = split(form)
    codes, texts = cells.distinct(column)
    if form == SPAN_FORM:
        return cells.spread(column, codes, texts, _span_seconds(texts), "a duration")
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
