"""Tell names from data, in a row whose cells have the same types as those below them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data.cells import EMPTY_MARKS
from saestack.data.roles import is_id_name

Row = list[str]

_NUMBER = re.compile(r"[-+−]?([.,]?\d([\d.,'’]|\s\d{3})*([eE][-+]?\d+)?|[iI]nf(inity)?)")
_ROWS_SEEN, _COLUMNS_SEEN = 50, 100
_ENOUGH_ROWS = 10
_YEARS = np.arange(1900, 2041)
MOST_AXES = 3
"""Rows of numbers, such as band numbers and wavelengths, that may head a table."""
_AXIS_LENGTH = 8  # chance puts this many numbers in order once in 20,000 rows


class Signs(NamedTuple):
    """How many signs there are that a row holds names, and that it is like the rows below."""

    strong: int
    weak: int
    against: int
    is_axis: bool

    @property
    def are_proof(self) -> bool:
        return bool(self.strong > self.against and self.strong + self.weak > self.against + 1)


def is_number(cell: str) -> bool:
    """Tell whether a cell looks like a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a number nor empty."""
    return not is_number(cell) and cell.lower() not in EMPTY_MARKS


def are_numbers(cells: Sequence[str]) -> bool:
    """Tell whether more of these cells are numbers than words."""
    return all(map(is_number, cells[:3])) or sum(map(is_number, cells)) > sum(map(is_word, cells))


def weigh(row: Row, below: list[Row]) -> Signs:
    """Weigh the signs that a row holds names, by comparing it with those below it."""
    below = below[MOST_AXES - 1 :] if len(below) > 2 * _ENOUGH_ROWS else below
    below = [other for other in below[:_ROWS_SEEN] if other != row or len(row) == 1]
    pairs = list(zip(row, zip(*below, strict=True), strict=False))
    pairs = pairs[:_COLUMNS_SEEN] + pairs[_COLUMNS_SEEN:][-1:]
    numeric = [(cell, column) for cell, column in pairs if are_numbers(column)]
    votes = [_vote(cell, column) for cell, column in pairs if not are_numbers(column)]
    has_blank_corner = bool(pairs) and not row[0] and not re.search("[.,]", "".join(pairs[0][1]))
    strong = votes.count(1) + has_blank_corner + any(is_word(cell) for cell, _ in numeric)
    filled = [cell for cell, _ in pairs if cell]
    against = votes.count(-1) + (len(set(filled)) < 0.9 * len(filled))
    texts = [(cell, *column) for cell, column in numeric if is_number(cell)]
    if not texts:
        return Signs(strong, 0, against, False)
    numbers = pd.to_numeric(np.char.replace(texts, ",", ".").ravel(), errors="coerce")
    rows = numbers.astype(float).reshape(len(texts), -1).T
    signs = _signs_in_numbers(rows, has_words=any(map(is_word, row)))
    return signs._replace(strong=signs.strong + strong, against=signs.against + against)


def is_like(row: Row, below: list[Row]) -> bool:
    """Tell whether any cell with a value is typed as one below it is."""
    columns = zip(row, zip(*below[:_ROWS_SEEN], strict=True), strict=False)
    filled = ((cell, column) for cell, column in columns if cell.lower() not in EMPTY_MARKS)
    return any(_shape(cell) in map(_shape, column) for cell, column in filled)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _vote(cell: str, column: Sequence[str]) -> int:
    """Return -1 for a word like those of its column, 1 for one unlike them, and 0 in doubt."""
    shapes = Counter(_shape(each) for each in column if each)
    if not cell or _shape(cell) in shapes:
        return -bool(cell)
    if shapes.total() < _ENOUGH_ROWS:
        return is_id_name(cell)
    has_own_trait = any(
        {bool(re.search(trait, shape)) for shape in shapes} == {not re.search(trait, cell)}
        for trait in (r"\d", "[a-z]", "[A-Z]")
    )
    return is_id_name(cell) or has_own_trait or min(shapes.values()) > 1


@np.errstate(all="ignore")
def _signs_in_numbers(rows: NDArray[np.float64], *, has_words: bool) -> Signs:
    """Signs that the first row holds wavelengths, years, or the numbers of samples."""
    first, others, size = rows[0], rows[1:], rows.shape[1]

    def only_in_first(holds: NDArray[np.bool_]) -> bool:
        return bool(holds[0].all() and not holds[1:].all(axis=1).any())

    steps, gaps = np.diff(rows), np.diff(np.sort(rows))
    is_ordered = size > 2 and only_in_first(in_order := steps * steps[:, :1] > 0)
    is_axis = size > 2 and in_order[0].all() and in_order[1:].all(axis=1).mean() < 0.5
    even = np.asarray((abs(gaps - gaps[:, :1]) < 0.1 * gaps[:, :1]).all(axis=1))
    is_even = size > 2 and even[0] and even[1:].mean() < 0.25
    start = first[0] == 1 and size > 2
    counts = (is_even or size == 2) and only_in_first(rows == start + np.arange(size))
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    beyond = np.maximum(low - first, first - high)
    odds = np.median(len(others) * beyond / np.where(high > low, high - low, abs(high)))
    is_long = size >= _AXIS_LENGTH
    strong = [
        counts or (is_long and (is_ordered or is_even)),
        odds > (100 if size > 1 else 2000),  # against a first row that is so far out by chance
        (size > 1 or has_words) and only_in_first(np.isin(rows, _YEARS)),
    ]
    weak = [
        is_even if is_long else (is_even or is_ordered) and not counts,
        size > 1 and (beyond > 0).all(),
        only_in_first(rows % 1 == 0),
    ]
    # "0, 1" may as well start a curve, whose first column then rises from it.
    is_curve = counts and size == 2 and len(rows) > _ENOUGH_ROWS and (np.diff(rows[:, 0]) > 0).all()
    n_strong, n_weak = np.count_nonzero(strong), np.count_nonzero(weak)
    return Signs(int(n_strong), int(n_weak), 2 * bool(is_curve), bool(is_axis or counts))
