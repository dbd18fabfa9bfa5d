"""Tell names from data, in a row whose cells have the same types as those below them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from saestack.compute.arrays import Mask
from saestack.data.cells import EMPTY_MARKS, Numbers
from saestack.data.roles import is_id_name

Row = list[str]

_NUMBER = re.compile(r"[-+−]?([.,]?\d([\d.,'’]|\s\d{3})*([eE][-+]?\d+)?|[iI]nf(inity)?)")
_ROWS_SEEN, _COLUMNS_SEEN = 50, 100
_ENOUGH_ROWS = 10
_MOST_AXES = 3  # rows of numbers, such as band numbers and wavelengths, that may head a table
_AXIS_LENGTH = 8  # chance puts this many numbers in order once in 20,000 rows
_YEARS = np.arange(1900, 2041)


def is_number(cell: str) -> bool:
    """Tell whether a cell looks like a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in EMPTY_MARKS


def are_numbers(cells: Sequence[str]) -> bool:
    """Tell whether more of these cells are numbers than words."""
    return all(map(is_number, cells[:3])) or sum(map(is_number, cells)) > sum(map(is_word, cells))


def is_like(row: Row, below: list[Row]) -> bool:
    """Tell whether any cell with a value is typed as one below it is."""
    columns = zip(row, zip(*below[:_ROWS_SEEN], strict=True), strict=False)
    return any(_vote(*pair) < 0 for pair in columns if pair[0].lower() not in EMPTY_MARKS)


def evidence(row: Row, below: list[Row]) -> float:
    """Count the signs that a row holds names, less those that it is like the rows below.

    One sign may be chance, and more is proof. Faint signs count for a half, however many.
    """
    below = below[_MOST_AXES - 1 :] if len(below) > 2 * _ENOUGH_ROWS else below
    below = [other for other in below[:_ROWS_SEEN] if other != row or len(row) == 1]
    pairs = list(zip(row, zip(*below, strict=True), strict=False))
    pairs = pairs[:_COLUMNS_SEEN] + pairs[_COLUMNS_SEEN:][-1:]
    numeric = [(cell, *column) for cell, column in pairs if are_numbers(column)]
    filled = [cell for cell, _ in pairs if cell]
    has_blank_corner = bool(pairs) and not row[0] and not re.search("[.,]", "".join(pairs[0][1]))
    n_signs = sum(_vote(cell, column) for cell, column in pairs if not are_numbers(column))
    n_signs += has_blank_corner + any(is_word(column[0]) for column in numeric)
    n_signs -= len(set(filled)) < 0.9 * len(filled)
    numbers = _numbers([column for column in numeric if is_number(column[0])])
    return n_signs + (_signs_in(numbers, any(map(is_word, row))) if numbers.size else 0)


def n_axes(rows: list[Row]) -> int:
    """Count the first rows that are axes, such as band numbers or wavelengths."""
    below = rows[_MOST_AXES:]

    def is_axis(row: Row) -> bool:
        columns = zip(row[:_COLUMNS_SEEN], *below[:_ROWS_SEEN], strict=False)
        numbers = _numbers([column for column in columns if is_number(column[0])])
        if numbers.shape[-1] < 3 or len(below) < _MOST_AXES:
            return False
        is_regular = any(each[0] and each[1:].mean() < 0.5 for each in _regularity(numbers))
        return is_regular and evidence(row, below) > 1

    return len(list(takewhile(is_axis, rows[:_MOST_AXES])))


def _vote(cell: str, column: Sequence[str]) -> int:
    """Return -1 for a word like those of its column, 1 for one unlike them, and 0 in doubt."""
    shapes = Counter(re.sub(r"\d+", "0", each) for each in column if each)
    if not cell or re.sub(r"\d+", "0", cell) in shapes:
        return -bool(cell)
    has_own_trait = any(
        {bool(re.search(trait, shape)) for shape in shapes} == {not re.search(trait, cell)}
        for trait in (r"\d", "[a-z]", "[A-Z]")
    )
    is_new = shapes.total() >= _ENOUGH_ROWS and (has_own_trait or min(shapes.values()) > 1)
    return is_id_name(cell) or is_new


def _numbers(columns: Sequence[Sequence[str]]) -> Numbers:
    values = [[cell.replace(",", ".") for cell in column] for column in columns]
    flat = pd.to_numeric(np.ravel(values), errors="coerce")
    return np.asarray(flat, float).reshape(np.shape(values)).T


@np.errstate(all="ignore")
def _regularity(rows: Numbers) -> tuple[Mask, Mask]:
    """Mark the rows whose numbers are in order, and those whose numbers are evenly spaced."""
    steps, gaps = np.diff(rows), np.diff(np.sort(rows))
    is_even = abs(gaps - gaps[:, :1]) < 0.1 * gaps[:, :1]
    return np.all(steps * steps[:, :1] > 0, axis=1), np.all(is_even, axis=1)


@np.errstate(all="ignore")
def _signs_in(rows: Numbers, has_words: bool) -> float:
    """Signs that the first row holds wavelengths, years, or the numbers of samples."""
    first, others, size = rows[0], rows[1:], rows.shape[1]

    def only_first(holds: Mask) -> bool:
        return bool(holds[0].all() and not holds[1:].all(axis=1).any())

    is_ordered, is_even = _regularity(rows)
    is_spaced = size > 2 and is_even[0] and is_even[1:].mean() < 0.25
    is_regular = is_spaced or (size > 2 and only_first(is_ordered[:, None]))
    start = first[0] == 1 and size > 2
    counts = (is_spaced or size == 2) and only_first(rows == start + np.arange(size))
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    beyond = np.maximum(low - first, first - high)
    odds = np.median(len(others) * beyond / np.where(high > low, high - low, abs(high)))
    # "0, 1" may as well start a curve, whose first column then rises from it.
    is_curve = counts and size == 2 and len(rows) > _ENOUGH_ROWS and (np.diff(rows[:, 0]) > 0).all()
    clear = [
        counts or (is_regular and size >= _AXIS_LENGTH),
        odds > (100 if size > 1 else 2000),  # against a first row that is so far out by chance
        (size > 1 or has_words) and only_first(np.isin(rows, _YEARS)),
    ]
    faint = [
        is_spaced if size >= _AXIS_LENGTH else is_regular and not counts,
        size > 1 and (beyond > 0).all(),
        only_first(rows % 1 == 0),
    ]
    return float(np.count_nonzero(clear) + any(faint) / 2 - 2 * is_curve)
