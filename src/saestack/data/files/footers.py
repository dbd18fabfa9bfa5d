"""Leave out what people put below a table: rows of totals and averages, and lines of remarks."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data import units
from saestack.data.files.table import Table

_MOST_ROWS = 10
_ROWS_SEEN = 60  # the footer, and enough rows above it to show what is usual
_STATISTIC = re.compile(
    r"(?i)((grand |sub-?)?total[se]?|sum(me|a)?|gesamt|average|avg|mean|mittelwert|moyenne"
    r"|median|m(in|ax)(imum)?|std\.? ?(dev)?|sd|count)\b"
)
_MERGED_BY = {"sum": "sum", "count": "sum", "min": "min", "max": "max"}
_REMARK = re.compile(r"(?i)[#*]|(sources?|notes?)\b")


def without_footer(tables: Iterable[Table], notes: list[str]) -> Iterator[Table]:
    """Pass a table's chunks on, with these notes, less its footer."""
    held: deque[Table] = deque()
    passed: list[pd.DataFrame] = []
    for table in tables:
        held.append(replace(table, notes=notes))
        while sum(each.n_rows for each in held) - held[0].n_rows >= _ROWS_SEEN:
            passed = [_tally(held[0].frame, passed)]
            yield held.popleft()
    if not any(table.n_rows for table in held):
        return
    end = pd.concat([table.frame for table in held]) if len(held) > 1 else held[0].frame
    if n_rows := _footer_rows(end, passed):
        last = "row, which holds" if n_rows == 1 else f"{n_rows} rows, which hold"
        notes.append(f"left out the last {last} totals or remarks")
    for table in held:
        if n_rows:
            table = table.map_rows(lambda rows: rows[rows.index < end.index[-n_rows]])
            table.frame = _retyped(table.frame)
        yield table


def _retyped(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo what a footer's words and gaps did to columns of numbers: the label 3 isn't 3.0."""
    floats = (frame := frame.infer_objects()).select_dtypes("float")
    whole = ((floats == floats.round()) & (floats.abs() < 2**53)).all()
    return frame.astype(dict.fromkeys(floats.columns[whole], np.int64))


def _footer_rows(end: pd.DataFrame, passed: list[pd.DataFrame]) -> int:
    """Count the rows of the footer. `passed` holds the `_tally` of any rows before `end`."""
    tail = end.iloc[-_ROWS_SEEN:]
    numbers = tail.select_dtypes("number").to_numpy(float, na_value=np.nan)
    others = tail.select_dtypes(exclude="number").to_numpy(object)
    size = 0
    for row in range(len(tail) - 1, max(len(tail) - 1 - _MOST_ROWS, 1), -1):
        words = {place: cell for place, cell in enumerate(others[row]) if isinstance(cell, str)}
        new = [word for place, word in words.items() if word not in others[:row, place].tolist()]
        n_filled, n_rows = tail.iloc[row].count(), len(tail) - row
        if n_filled == len(words) <= 1:
            is_proven = _is_remark(tail.iloc[: row + 1]) if words else n_rows == size + 1 > 1
        elif any(map(_STATISTIC.match, new)) or _towers(numbers[: row + 1]):
            figures = _figures(end.iloc[: len(end) - n_rows + 1])
            is_proven = _sums_up(figures.iloc[-1], _tally(figures.iloc[:-1], passed))
        else:
            break
        size = n_rows if is_proven else size
    return size


def _is_remark(rows: pd.DataFrame) -> bool:
    """Of a last row's only cell: it is marked, below an empty row, or unlike the cells above."""
    ((name, text),) = rows.iloc[-1].dropna().items()
    above = list(map(str, rows[name][:-1].dropna()))
    is_sentence = text.count(" ") > 1 + max((cell.count(" ") for cell in above), default=0)
    is_among_figures = not text[0].isdigit() and {cell[0].isdigit() for cell in above} == {True}
    is_apart = _REMARK.match(text) or not rows.iloc[-2].count() or is_sentence or is_among_figures
    return bool(is_apart and " " in text and rows.select_dtypes("number").size)


def _figures(rows: pd.DataFrame) -> pd.DataFrame:
    """The columns of numbers, and those whose numbers have a unit."""
    figures = rows.select_dtypes("number")
    for name, column in rows.select_dtypes(exclude="number").items():
        with suppress(ValueError):
            if form := units.form_of(column.tail(_ROWS_SEEN)):
                figures = figures.assign(**{name: units.to_numbers(column, form)})
    return figures


def _towers(numbers: NDArray[np.float64]) -> bool:
    """Tell whether most figures of the last row are far above the rest, as unnamed totals are."""
    towers = abs(numbers[-1]) / 3 > np.fmax.reduce(abs(numbers[:-1]))
    return len(numbers) > _MOST_ROWS and 2 * towers.sum() > np.isfinite(numbers[-1]).sum()


@np.errstate(all="ignore")
def _sums_up(row: pd.Series, tally: pd.DataFrame) -> bool:
    """A word or a large number proves nothing: the rows above must give half of the figures."""
    figures = row.dropna().astype(float)
    sums, counts, low, high = tally.reindex(figures.index).to_numpy(float).T
    means, values = sums / counts, figures.to_numpy()
    is_sum = np.isclose(values, sums, rtol=1e-4, atol=0) & ((sums > high) | (sums < low))
    misses = abs(values - means)
    is_rounded = np.any([values == means.round(n) for n in range(7)], axis=0) | (misses < 1e-6)
    is_mean = is_rounded & (misses < (high - low) / 100) & (low < values) & (values < high)
    varies = low < high
    is_telling = varies & ((high - low > 10) | (values % 1 > 0))  # unlike a flag or rating
    are_ends = is_telling.sum() > 1 and any((values == end)[varies].all() for end in (low, high))
    return bool(are_ends or 2 * (is_sum | is_mean).sum() >= max(varies.sum(), 1))


def _tally(frame: pd.DataFrame, earlier: list[pd.DataFrame]) -> pd.DataFrame:
    numbers = frame.select_dtypes("number").astype(float)
    own = pd.DataFrame({how: getattr(numbers, how)() for how in _MERGED_BY})
    return pd.concat([*earlier, own]).groupby(level=0).agg(_MERGED_BY)
