"""Find the column names and the first data row at the top of a text file or sheet."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np
from numpy.typing import ArrayLike

from saestack.data.cells import EMPTY_MARKS, clean_text
from saestack.data.files.typed import unescape_formula

_NUMBER = re.compile(r"[-+−]?([.,]?\d[\d.,'\u00a0\u202f]*([eE][-+]?\d+)?|[iI]nf(inity)?)")
_PLAIN_NUMBERS = re.compile(r"(-?\d++(\.\d*+)?+([eE][-+]?\d+)?+\n)++")
_UNIT = re.compile(
    r"[(\[].{1,10}[)\]]|\S{0,4}[%°/µ²³]\S{0,4}"
    r"|[mk]?(bar|Pa|Hz|Wh?)|[mk][gVA]|[mnck]m|m3|m?s|min|sec|psi[ag]?|pp[mb]|rpm|deg ?[CF]?"
)
_ROWS_AT_TOP = 100
# Chance puts this many numbers in order once in 20,000 rows.
_AXIS_LENGTH = 8

Row = list[str]


@dataclass
class Top:
    """Column names, the index of the first data row, and notes for the user."""

    names: list[str]
    first_row: int
    notes: list[str]


def is_number(cell: str) -> bool:
    """Tell whether a cell looks like a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a number nor empty."""
    return not is_number(cell) and cell.lower() not in EMPTY_MARKS


def are_numbers(cells: Sequence[str]) -> bool:
    """Tell, faster than cell by cell, that these are all plain numbers."""
    return _PLAIN_NUMBERS.fullmatch("\n".join(cells) + "\n") is not None


def find_top(rows: list[Row], header: bool | None) -> Top:
    """Find the table in a file's first rows. Below the names, only a row of units is skipped."""
    used = [index for index, row in enumerate(rows) if any(row) and not _is_remark(row)]
    if not used:
        raise ValueError("it is empty.")
    body = [rows[index] for index in used[len(used) // 2 :][:20]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    body = [row for row in body if len(row) == width]
    columns = list(zip(*body, strict=True))
    numeric = [
        position
        for position, cells in enumerate(columns)
        if are_numbers(cells) or sum(map(is_number, cells)) > sum(map(is_word, cells))
    ]
    filled = median_high(map(_n_filled, body))

    def is_wide(row: Row) -> bool:
        return len(row) >= width - 1 and 2 * (_n_filled(row) + (not row[0])) > filled

    def is_data(row: Row) -> bool:
        cells = [row[position] for position in numeric if position < len(row)]
        words, numbers = sum(map(is_word, cells)), sum(map(is_number, cells))
        fits = len(row) == width and (numbers > words or (not words and is_wide(row)))
        return fits or not any(map(is_word, row))

    # Without numbers, names look like data, so the first wide row is taken for the names.
    starts_table = is_data if numeric else is_wide
    first = next((i for i in used[:_ROWS_AT_TOP] if starts_table(rows[i])), used[-1])
    above = [index for index in used if index < first and is_wide(rows[index])]
    commented = rows[first - 1] if first and _is_remark(rows[first - 1]) else []
    if len(commented) == width + 1 and commented[0] == "#":
        commented = commented[1:]
    commented = [cell.removeprefix("# ") for cell in commented]
    names: Row | None = None
    has_units = False
    if above and numeric:
        # A blank row parts a title from the table. Group names fill fewer cells than the names.
        gaps = [index for index in range(above[-1]) if not any(rows[index])]
        near = [index for index in above if index > max(gaps, default=-1)]
        has_header = header is not False
        has_units = has_header and near[-2:-1] == [near[-1] - 1] and _are_units(rows[near[-1]])
        fullest = max(near, key=lambda i: _n_filled(rows[i]) + (not rows[i][0]))
        first = near[-2] if has_units else fullest
    elif header is not False and numeric and len(commented) == width:
        first, names, has_header = first - 1, commented, True  # as numpy.savetxt writes them
    elif header is None and numeric:
        below = [rows[index] for index in used if index > first and len(rows[index]) == width]
        has_header = _numbers_are_names(rows[first], below[:20], numeric)
    else:
        has_header = header is not False

    n_skipped = sum(map(any, rows[:first]))
    notes = [f"skipped {n_skipped} line{'s' * (n_skipped > 1)} above the table"] * bool(n_skipped)
    if not has_header:
        numbered = [str(position) for position in range(width)]
        return Top(numbered, first, [*notes, "no header: the columns are numbered from 0"])
    names = names or rows[first]
    if len(names) == width - 1 and any(columns[-1]):
        if len(set(columns[0])) < len(body) or any(re.search(r"\d[.,]\d", c) for c in columns[0]):
            raise ValueError(
                f"the header has {len(names)} names, but rows have {width} values. Name every "
                "column; if commas are decimal marks, set the delimiter."
            )
        names = ["", *names]  # R leaves its column of row names out of the header
    while len(names) > width and not names[-1]:
        names = names[:-1]
    notes += ["skipped the row of units"] * has_units
    return Top(unique_names(names + [""] * (width - len(names))), first + 1 + has_units, notes)


def unique_names(names: list[str]) -> list[str]:
    """Name blank and repeated columns as pandas does, so that models work on its frames too."""
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, text in enumerate(names):
        name = base = unescape_formula(clean_text(text)) or f"Unnamed: {position}"
        while name in unique:
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        unique[name] = None
    return list(unique)


def _n_filled(row: Row) -> int:
    return len(row) - row.count("")


def _are_units(row: Row) -> bool:
    words = list(filter(is_word, row))
    n_units = sum(_UNIT.fullmatch(word) is not None for word in words)
    return n_units >= max(2, len(words) / 2) and not any(map(is_number, row))


def _is_remark(row: Row) -> bool:
    """Tell a comment or Excel's "sep=;" from a header whose first column is called "#"."""
    if not row or not row[0].startswith(("#", "sep=", "```")):
        return False
    return not re.fullmatch(r"#(N/A|[A-Z/0]+[!?]|\w+)", row[0]) or _n_filled(row) == 1


def _numbers_are_names(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Tell whether a first row of numbers holds names, such as wavelengths or 0, 1, 2."""
    places = [place for place in numeric if place < len(row) and is_number(row[place])]
    words = [row[place] for place in numeric if place < len(row) and is_word(row[place])]
    values = _values(row, places)
    others = [_values(other, places) for other in below]
    counts = len(values) > 1 and np.array_equal(values, np.arange(len(values)))
    if _is_as_pandas_writes(row, below, others):
        return True
    if counts and not row[0]:
        return True
    spaced = (counts or len(values) > 2) and _stands_out(_is_evenly_spaced, values, others)
    ordered = len(values) > 2 and _stands_out(_is_ordered, values, others)
    if (spaced or ordered) and (words or len(values) >= _AXIS_LENGTH):
        return True
    # A short run, such as three years, needs a second sign: a corner name, or fractions below.
    whole_above_fractions = not (values % 1).any() and all(
        (other % 1 > 0).any() for other in others
    )
    if spaced and (whole_above_fractions or (len(values) > 2 and is_word(row[0]))):
        return True
    # Years above columns that hold none, as in "name,2020", or other round names far from theirs.
    are_years = _are_years(values).all() and len(set(values)) == len(values) > 0
    are_years = are_years and len(others) > 0 and not _are_years(others).any()
    has_corner = any(is_word(cell) and not re.search(r"\d", cell) for cell in row)
    is_apart = _is_apart(values, others, 100)
    if are_years and (has_corner or len(values) > 1):
        has_second_sign = len(values) > 1 or whole_above_fractions
        if is_apart or (has_second_sign and _is_apart(values, others, 2)):
            return True
    odd = has_corner and (are_years or (is_apart and len(others) >= 10))
    if words or odd or (spaced and counts and len(values) > 2):
        raise ValueError(
            f"its first row ({', '.join(row[:4])}…) could be column names or data"
            + (f": it has {words[0]!r} above numbers" if words else "")
            + ". Say whether there is a header."
        )
    return False


def _is_as_pandas_writes(row: Row, below: list[Row], others: list[np.ndarray]) -> bool:
    """A blank corner above row numbers, or the names 0, 1, … above fractions."""
    firsts = [other[0] for other in below]
    if len(below) < 3 or len(row) < 2:
        return False
    if not row[0]:
        are_row_numbers = all(map(str.isdigit, firsts)) and len(set(firsts)) == len(firsts)
        return are_row_numbers and (row[1:] == ["0"] or all(map(is_word, row[1:])))
    return (
        row == [str(position) for position in range(len(row))]
        and all((other % 1 > 0).any() for other in others)
        and not _is_ordered(np.array(others)[:, 0])  # or 0 may be the start of a time axis
    )


def _are_years(values: ArrayLike) -> np.ndarray:
    return np.isin(values, np.arange(1900, 2041))


def _is_apart(values: np.ndarray, others: list[np.ndarray], factor: float) -> bool:
    """Tell whether whole numbers are each `factor` times above, or below, all those under them."""
    if not others or not len(values) or (values % 1).any():
        return False
    sizes = np.abs(others)
    largest, smallest = np.fmax.reduce(sizes), np.fmin.reduce(sizes)
    is_above = (values > factor * largest) & (largest > 0)
    return bool((is_above | ((values > 0) & (factor * values < smallest))).all())


def _values(row: Row, places: list[int]) -> np.ndarray:
    texts = [row[place].replace(",", ".") for place in places]
    if are_numbers(texts) and "\n" not in "".join(texts):
        return np.array(texts, dtype=float)
    plain = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
    return np.array([float(text) if plain.fullmatch(text) else np.nan for text in texts])


def _stands_out(
    has_pattern: Callable[[np.ndarray], bool], values: np.ndarray, others: list[np.ndarray]
) -> bool:
    return bool(others) and has_pattern(values) and not any(map(has_pattern, others))


def _is_ordered(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_evenly_spaced(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return _is_ordered(values) and bool(np.allclose(steps, steps[0], rtol=0.1, atol=0))
