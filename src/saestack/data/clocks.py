"""Tell the column that gives a log's rows their time, and which way it runs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from saestack.data import cells
from saestack.data.cells import ENOUGH_ROWS

# "date" must stand alone, since "sales_to_date" is a measurement.
_CLOCK_NAME = re.compile(r"(?i)^date$|(^|[\W_])(time[ _]?stamp|(date|unix)[ _]?time)($|[\W_])")
_VAGUE_NAME = re.compile(r"(?i)time|ts|epoch")  # a clock's only over numbers such as 1735689600
# "0" is the first column of a file with no header, and "T" would be a temperature.
_ELAPSED_NAME = re.compile(
    r"(?i:time|elapsed)|^0$"
    r"|^(t|s|ms|(?i:(sec(ond)?|min(ute)?|hour|day|week|year|step|cycle|frame|sample)s?))($|[\W_])"
)
_FEW_TICKS = 10  # such as the day of an export, which any order keeps
_TICKS_READ = 300
_STRAY_SHARE = 0.1  # of the steps: summer time ends, rows come late, one log follows another


class Clock(NamedTuple):
    """A column that runs in the order of time, and the form in which its dates are typed."""

    name: str
    form: str = cells.ISO_DATES

    def seconds(self, frame: pd.DataFrame) -> cells.Numbers:
        """Each row's time. A later table may have it as its index, or lack it and get NaN."""
        named = [name for name in frame if str(name).casefold() == self.name.casefold()]
        column = frame[named[0]] if named else frame.index.to_series()
        if not named and column.dtype.kind != "M":
            return np.full(len(frame), np.nan)
        if column.dtype.kind == "O":
            return cells.parse_dates(column.fillna("").astype(str).str.strip(), self.form)
        return cells.to_seconds(column) if column.dtype.kind == "M" else cells.to_numbers(column)


def find_clock(frame: pd.DataFrame, *, or_elapsed: bool = True) -> Clock | None:
    """Return the first of `find_clocks`."""
    return next(find_clocks(frame, or_elapsed=or_elapsed), None)


def find_clocks(frame: pd.DataFrame, *, or_elapsed: bool = True) -> Iterator[Clock]:
    """Yield the columns of times that are in order, from the oldest or from the newest.

    Elapsed time may be a mere count of rows, so it counts only for what is known to be a log.
    """
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True):
        is_named = any(each.search(name) for each in (_CLOCK_NAME, _VAGUE_NAME, _ELAPSED_NAME))
        if dtype.kind not in "OM" and not is_named:
            continue
        if direction(frame[name]) or (or_elapsed and _is_elapsed_time(frame[name])):
            form = cells.date_forms(frame[name])[0] if dtype.kind == "O" else cells.ISO_DATES
            yield Clock(name, form)


def direction(column: pd.Series) -> int:
    """Return 1 for a clock that runs forwards, -1 for the newest row first, and 0 for no clock."""
    is_number = column.dtype.kind in "iuf"
    may_be_clock = _is_named_as_clock(column) if is_number else column.dtype.kind in "OM"
    if not may_be_clock or len(column) < ENOUGH_ROWS:
        return 0
    ticks = column.dropna()
    ticks = ticks[ticks.ne(ticks.shift()).fillna(True)].iloc[:_TICKS_READ]
    if ticks.nunique() < (ENOUGH_ROWS if is_number else _FEW_TICKS + 1):
        return 0
    if column.dtype.kind != "O":
        return _trend(cells.to_numbers(ticks) if is_number else cells.to_seconds(ticks))
    # A day taken for a month keeps nearly every step's direction.
    texts = ticks.astype(str).str.strip()
    times_of_day = cells.parse_numbers(texts.where(texts.str.contains(":"), ""))
    times = np.fmax(cells.parse_dates(texts, cells.date_forms(texts)[0]), times_of_day)
    return _trend(times) if np.isnan(times).mean() <= _STRAY_SHARE else 0


def _is_elapsed_time(column: pd.Series) -> bool:
    """Tell whether numbers that are named as a time rise by one step a row, but for a few gaps."""
    is_named = column.dtype.kind in "iuf" and _ELAPSED_NAME.search(str(column.name))
    if not is_named or len(column) < ENOUGH_ROWS:
        return False
    steps = np.diff(cells.to_numbers(column))
    return bool((steps > 0).all() and np.isclose(steps, np.median(steps), 0.05, 0).mean() > 0.9)


def _is_named_as_clock(numbers: pd.Series) -> bool:
    name = str(numbers.name)
    return bool(_CLOCK_NAME.search(name) or (_VAGUE_NAME.fullmatch(name) and (numbers > 1e9).any()))


def _trend(times: cells.Numbers) -> int:
    steps = np.diff(times[~np.isnan(times)])
    later, earlier = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_steady = min(later, earlier) <= _STRAY_SHARE * (later + earlier)
    return int(np.sign(later - earlier)) if is_steady else 0
