"""Leave out what people put below a table: rows of totals and averages, and a line of remarks."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from saestack.data.files.typed import with_integers

_MOST_ROWS = 10
_ROWS_SEEN = 60  # the footer, and enough rows above it to show what is usual
_SCOPE = r" ?[(\[].*| (of|for|over|across) .*"
_FEW_WORDS = rf"\b({_SCOPE}|\S*( \S+){{0,3}})"
_STATISTIC = r"(?i)(median|m(in|ax)(imum)?|std\.? ?(dev)?|sd|count)\b"
_NAMES = {
    "total": re.compile(r"(?i)((grand |sub-?)?totals?|totale|summe?|suma|gesamt)" + _FEW_WORDS),
    "mean": re.compile(r"(?i)(average|avg|mean|mittelwert|moyenne)" + _FEW_WORDS),
    "other": re.compile(rf"{_STATISTIC}({_SCOPE}|\W*(value)?)"),
    "vague": re.compile(_STATISTIC + ".*"),  # "Max flow" or "Max Weber": never a footer's first row
}
_MEAN_ROUNDING = 0.05  # in standard deviations


def without_footer(frames: Iterable[pd.DataFrame], notes: list[str]) -> Iterator[pd.DataFrame]:
    """Pass a table's chunks on, less its footer."""
    held: deque[pd.DataFrame] = deque()
    passed = pd.DataFrame(columns=["sum", "squares", "count"], dtype=float)
    for frame in filter(len, frames):
        held.append(frame)
        while sum(map(len, held)) - len(held[0]) >= _ROWS_SEEN:
            passed = passed.add(_tally(held[0]), fill_value=0)
            yield held.popleft()
    if not held:
        return
    end = held[0] if len(held) == 1 else pd.concat(held)
    if n_rows := _footer_rows(end, passed):
        last = "row, which holds" if n_rows == 1 else f"{n_rows} rows, which hold"
        notes.append(f"left out the last {last} totals or remarks")
        end = with_integers(end.iloc[:-n_rows].infer_objects())
    yield from _cut_like(end, held)


def _cut_like(whole: pd.DataFrame, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    start = 0
    for chunk in chunks:
        if start < len(whole):
            yield whole.iloc[start : start + len(chunk)]
        start += len(chunk)


def _footer_rows(end: pd.DataFrame, passed: pd.DataFrame) -> int:
    """Count the rows of the footer. `passed` is the `_tally` of the rows before `end`."""
    tail = end.iloc[-_ROWS_SEEN:]
    numbers = tail.select_dtypes("number").to_numpy(float, na_value=np.nan)
    others = tail.select_dtypes(exclude="number").to_numpy(object)
    kinds: list[str] = []
    for row in range(len(tail) - 1, max(len(tail) - 1 - _MOST_ROWS, 1), -1):
        if (kind := _kind(numbers[: row + 1], others[: row + 1])) is None:
            break
        kinds.insert(0, kind)
    # A word or a large number proves nothing: the rows above must really give one of the figures.
    for size in range(len(kinds), 0, -1):
        if set(kinds[-size:]) == {"remark"}:
            return size
        tally = passed.add(_tally(end.iloc[:-size]), fill_value=0)
        rows = end.iloc[-size:].select_dtypes("number").iterrows()
        proofs = [_sums_up(row, tally, k) for (_, row), k in zip(rows, kinds[-size:], strict=True)]
        if proofs[0] if kinds[-size] in ("large", "vague") else any(proofs):
            return size
    return 0


def _kind(numbers: np.ndarray, others: np.ndarray) -> str | None:
    """How the last of these rows stands apart from those above it, if it does."""
    words = {place: cell for place, cell in enumerate(others[-1]) if isinstance(cell, str)}
    new_words = [word for place, word in words.items() if word not in others[:-1, place].tolist()]
    for kind, name in _NAMES.items():
        if any(map(name.fullmatch, new_words)):
            return kind
    is_filled = ~np.isnan(numbers[-1])
    if is_filled.any():
        towers = abs(numbers[-1]) / 3 > np.fmax.reduce(abs(numbers[:-1]))
        return "large" if towers[is_filled].mean() > 0.5 else None
    if len(words) == 1 == pd.notna(others[-1]).sum() and len(numbers[-1]) > 1:
        ((place, text),) = words.items()
        usual = np.median([len(str(cell)) for cell in others[:-1, place]])
        return "remark" if " " in text and len(text) > 2 * usual else None
    return None


@np.errstate(over="ignore", invalid="ignore")
def _sums_up(row: pd.Series, tally: pd.DataFrame, kind: str) -> bool:
    figures = row.dropna().astype(float)
    sums, squares, counts = tally.reindex(figures.index).to_numpy(float).T
    # Any row might match the sum of one value, or the mean of a constant.
    is_sum = np.isclose(figures, sums, rtol=1e-4, atol=0) & (sums != 0) & (sums**2 != squares)
    if kind == "large":
        return bool(is_sum.mean() > 0.5 and counts.max() >= _MOST_ROWS)
    means, mean_squares = np.array([sums, squares]) / np.maximum(counts, 1)
    variances = mean_squares - means**2
    varies = variances > 1e-12 * mean_squares
    is_mean = varies & ((figures - means) ** 2 < _MEAN_ROUNDING**2 * variances)
    are_means = kind in ("total", "mean") and 2 * is_mean.sum() > varies.sum()
    return bool(are_means or (kind == "total" and is_sum.any()))


def _tally(frame: pd.DataFrame) -> pd.DataFrame:
    numbers = frame.select_dtypes("number")
    values = numbers.to_numpy(float, na_value=np.nan)
    is_finite = np.isfinite(values)
    values = values if is_finite.all() else np.where(is_finite, values, 0)
    sums, squares = np.einsum("ij->j", values), np.einsum("ij,ij->j", values, values)
    figures = {"sum": sums, "squares": squares, "count": is_finite.sum(axis=0)}
    return pd.DataFrame(figures, numbers.columns, dtype=float)
