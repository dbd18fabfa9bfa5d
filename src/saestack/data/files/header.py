"""Find the column names and the first data row at the top of a text file or sheet."""

import re
from collections import Counter
from statistics import median_high

from saestack.data.cells import clean_text
from saestack.data.files.signs import (
    Row,
    are_numbers,
    evidence,
    is_like,
    is_number,
    is_word,
    n_axes,
)
from saestack.data.files.typed import unescape_formula
from saestack.errors import ParameterError

_UNIT = re.compile(
    r"[(\[].{1,10}[)\]]|\S{0,4}[%°/µ²³]\S{0,4}"
    r"|[mk]?(bar|Pa|Hz|Wh?)|[mk][gVA]|[mnck]m|m3|m?s|min|sec|psi[ag]?|pp[mb]|rpm|deg ?[CF]?"
)
_ROWS_AT_TOP = 100


def find_top(rows: list[Row], header: bool | None) -> tuple[list[str], int, list[str]]:
    """Return the column names in a file's first rows, the first row of data, and notes."""
    used = [index for index, row in enumerate(rows) if any(row) and not _is_remark(row)]
    if not used:
        raise ValueError("it is empty.")
    body = [rows[index] for index in used[len(used) // 2 :][:20]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    columns = list(zip(*(row for row in body if len(row) == width), strict=True))
    numeric = [place for place, cells in enumerate(columns) if are_numbers(cells)]
    filled = median_high(map(_n_filled, body))

    def is_wide(row: Row) -> bool:
        return len(row) >= width - 1 and 2 * (_n_filled(row) + (not row[0])) > filled

    def is_data(row: Row) -> bool:
        cells = [row[place] for place in numeric if place < len(row)]
        words, numbers = sum(map(is_word, cells)), sum(map(is_number, cells))
        fits = len(row) == width and (numbers > words or (not words and is_wide(row)))
        return fits or not any(map(is_word, row))

    def from_row(start: int) -> list[Row]:
        return [rows[index] for index in used if index >= start and len(rows[index]) == width]

    def describes_columns(row: Row, below: list[Row]) -> bool:
        """As units do. One word throughout, such as "Bad", stands for the readings of a row."""
        cells = [row[place] for place in numeric if place < len(row)]
        words = set(filter(is_word, cells))
        is_wordy = len(words) > 1 or any(map(_UNIT.fullmatch, words))
        is_apart = is_wordy and not any(map(is_number, cells)) and not is_like(row, below)
        return is_apart or (row not in below and _are_units(row))

    starts_table = is_data if numeric else is_wide
    first = next((i for i in used[:_ROWS_AT_TOP] if starts_table(rows[i])), used[-1])
    above = [index for index in used if index < first and is_wide(rows[index])]
    commented = rows[first - 1] if first and _is_remark(rows[first - 1]) else []
    commented = commented[commented[:1] == ["#"] and len(commented) > width :]
    notes, data = [], from_row(first)
    if above:
        first = _row_of_names(rows, above, width)
    elif header is not False and len(commented) == width > (not numeric):
        first -= 1  # as numpy.savetxt writes the names
        rows[first] = [cell.removeprefix("# ") for cell in commented]
    elif header is None:
        header = _is_header(rows[first], from_row(first + 1), has_numbers=bool(numeric))
        notes = ["took the first row for column names"] * header

    n_skipped = sum(map(any, rows[:first]))
    if n_skipped:
        notes.insert(0, f"skipped {n_skipped} line{'s' * (n_skipped > 1)} above the table")
    if header is False:
        while not n_skipped and first and len(rows[first - 1]) == width:
            first -= 1  # rows of empty cells are rows
        numbered = [str(place) for place in range(width)]
        return numbered, first, [*notes, "no header: the columns are numbered from 0"]
    names, start = _fitted(rows[first], columns), first + 1
    while start < len(rows) and describes_columns(rows[start], data):
        notes.append(f"skipped the units or remarks below the names ({_start_of(rows[start])})")
        start += 1
    below = from_row(start)
    for axis in below[: n_axes(below)]:
        notes.append(f"skipped the axis below the names ({_start_of(axis)})")
        start = rows.index(axis, start) + 1
    return unique_names(names), start, notes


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


def _row_of_names(rows: list[Row], above: list[int], width: int) -> int:
    """A blank row parts a title from the table. Group names fill fewer cells than the names."""
    gap = max((index for index in range(above[-1]) if not any(rows[index])), default=-1)
    near = [index for index in above if index > gap]
    near = [index for index in near if _n_filled(rows[index]) <= width] or near
    if len(near) > 1 and _are_units(rows[near[-1]]):
        return near[-2]
    return max(near, key=lambda index: len({*rows[index][1:]} - {""}))


def _is_header(row: Row, below: list[Row], *, has_numbers: bool) -> bool:
    """Decide on a first row that has the types of those below it. In doubt, refuse."""
    n_signs = evidence(row, below)
    if not has_numbers:  # few tables of words come without names
        n_signs += 1 if is_like(row, below) or len({*row}) < len(row) else 2
    if n_signs == 1:
        doubt = f"its first row ({_start_of(row)}) could be column names or data."
        raise ParameterError(f"{doubt} Say whether there is a header.", "header")
    return n_signs > 1


def _fitted(names: Row, columns: list[tuple[str, ...]]) -> Row:
    """A name for each column. R leaves its column of row names out of the header."""
    width, firsts = len(columns), columns[0]
    if len(names) == width - 1 and any(columns[-1]):
        if len(set(firsts)) < len(firsts) or re.search(r"\d[.,]\d", " ".join(firsts)):
            raise ParameterError(
                f"the header has {len(names)} names, but rows have {width} values. Name every "
                "column; if commas are decimal marks, set the delimiter.",
                "delimiter",
            )
        return ["", *names]
    while len(names) > width and not names[-1]:
        names = names[:-1]
    return names + [""] * (width - len(names))


def _n_filled(row: Row) -> int:
    return len(row) - row.count("")


def _start_of(row: Row) -> str:
    return ", ".join(row[:4]) + "…"


def _are_units(row: Row) -> bool:
    words = list(filter(is_word, row))
    n_units = sum(_UNIT.fullmatch(word) is not None for word in words)
    return n_units >= max(2, len(words) / 2) and not any(map(is_number, row))


def _is_remark(row: Row) -> bool:
    """Tell a comment or Excel's "sep=;" from a header whose first column is called "#"."""
    if not row or not row[0].startswith(("#", "sep=", "```")):
        return False
    return not re.fullmatch(r"#(N/A|[A-Z/0]+[!?]|\w+)", row[0]) or _n_filled(row) == 1
