"""Tables as people type them: numbers in local styles, marks for gaps, and a repeated header."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data import cells
from saestack.data.files.signs import Row, are_numbers, is_word
from saestack.data.files.table import ReadOptions, Table, without_loss
from saestack.data.roles import is_id_name
from saestack.errors import ParameterError

# Empty in any column. "None", "-" and "?" are empty only among numbers, since they can be labels.
EMPTY_ANYWHERE = ["", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"]
WIDE = 200  # columns, beyond which pandas' work on each column outweighs that on its cells
FORMULA_START = r"(?=[=+\-@\t\r].)"
_CELLS_SEEN = 5000
_PARSEABLE = re.compile(r"(?i)[-+\d.,e]+|true|false")


class Style(NamedTuple):
    """How a table's cells are typed, as its first rows show."""

    decimal: str | None
    empty_marks: list[str]
    text_names: list[str]
    word_names: list[str]
    """The columns of text in which no cell could pass for a number."""
    typed_names: list[str]
    """The columns whose spelling is kept, in ``Table.typed``."""
    na_is_word: list[str]
    """The columns in which NA is a label, whatever `empty_marks` has."""
    notes: list[str]


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return re.sub(f"^'{FORMULA_START}(?!.*'$)", "", text)


def find_style(names: list[str], rows: list[Row], options: ReadOptions, delimiter: str) -> Style:
    """Find the decimal mark, the columns of text, and whether NA is a gap or a word there."""
    rows = [row for row in rows if len(row) == len(names) and any(row)]
    columns = dict(zip(names, zip(*rows, strict=True), strict=False))
    told = {name.casefold() for name in options.na_is_word}
    na_is_word = [name for name in columns if name.casefold() in told]
    texts = [name for name, column in columns.items() if name in na_is_word or _is_text(column)]
    numbers = [columns[name] for name in columns.keys() - texts]
    sample = [cell for row in rows[: 1 + _CELLS_SEEN // len(names)] for cell in row]
    decimal, notes = _find_decimal_mark(sample, options, delimiter)
    wanted = {name.casefold() for name in options.as_typed}
    typed = [name for name in names if wanted & {name.casefold(), "*"} or is_id_name(name)]
    marks = EMPTY_ANYWHERE + ["NA"] * any("NA" in column for column in numbers)
    words = [name for name in texts if not any(map(_PARSEABLE.fullmatch, columns[name]))]
    return Style(decimal, marks, texts, words, typed, na_is_word, notes)


def tidy(frame: pd.DataFrame, style: Style) -> Table:
    """Trim text, and turn text columns of numbers into numbers."""
    if frame.shape[1] > 1 and all(dtype.kind == "O" for dtype in frame.dtypes):
        frame = _without_repeated_header(frame)
    typed = {name: frame[name].replace("", np.nan) for name in style.typed_names}
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True):
        if dtype.kind == "O":
            own = style._replace(empty_marks=EMPTY_ANYWHERE) if name in style.na_is_word else style
            frame[name] = _tidy_column(frame[name], own, name in style.text_names)
    for name in typed:
        if is_id_name(name) and frame[name].dtype.kind in "iuf" and style.decimal != ",":
            frame[name] = without_loss(typed[name])
    # A copy joins the columns' blocks, each of which costs time in every step.
    frame = frame.copy() if frame.shape[1] > WIDE else frame
    return Table(frame, decimal=style.decimal, typed=typed)


def _is_text(column: tuple[str, ...]) -> bool:
    """Tell whether a column holds words, or codes such as 007."""
    return cells.are_codes(column) or (not are_numbers(column[:50]) and any(map(is_word, column)))


def _find_decimal_mark(
    sample: Row, options: ReadOptions, delimiter: str
) -> tuple[str | None, list[str]]:
    """Return the mark that is given, proven, or usual with the delimiter; and a note on it."""
    if delimiter == "," and "," not in "".join(sample):
        return options.decimal or ".", []
    proven, doubtful = cells.decimal_mark(sample)
    mark, usual = options.decimal or proven, "," if delimiter == ";" else "."
    if mark or not doubtful:
        return mark or options.usual_decimal, ["decimal commas"] * (mark == ",")
    mark, example = options.usual_decimal or usual, next(iter(doubtful.values()))
    if not options.usual_decimal and delimiter != "," and list(doubtful) != [usual]:
        raise ParameterError(
            f"in {example!r} the mark could part decimals or thousands.", "decimal"
        )
    return mark, [f"read {example} as {cells.local_number(example, mark)}"]


def _without_repeated_header(frame: pd.DataFrame) -> pd.DataFrame:
    """Files that were pasted together keep their headers, which turn every column into text."""
    is_header = frame.iloc[:, -1].eq(frame.columns[-1]).to_numpy(bool, na_value=False, copy=True)
    is_header[is_header] = frame[is_header].eq(frame.columns).all(axis=1)
    return frame[~is_header].copy() if is_header.any() else frame


def _tidy_column(column: pd.Series, style: Style, is_text: bool) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):  # then vector operations may be enough
        if is_text and _is_tidy(column):
            return column.mask(column.isin(style.empty_marks))
        for dtype in () if is_text or style.decimal == "," else ("int64", "float64"):
            with suppress(ValueError, OverflowError):
                return column.astype(dtype)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    values = pd.Series([_tidy_cell(cell, style) for cell in distinct.tolist()], dtype=object)
    if not is_text:
        numbers = pd.Series([_as_number(cell, style.decimal) for cell in values], dtype=object)
        is_number = numbers.notna().to_numpy()
        empty = cells.is_empty(values.map(str))
        if is_number.any() and (is_number | empty).all():
            values = numbers
        elif is_number[codes].sum() >= (~is_number & ~empty)[codes].sum() > 0:
            # Convert what can be, so that the encoder's error names the stray word alone.
            _refuse_points_among_commas(column.name, values, is_number, style.decimal)
            values = numbers.where(is_number, values)
    values = values.where(values.notna(), np.nan).infer_objects()
    return values.take(codes).set_axis(column.index)


def _is_tidy(column: pd.Series) -> bool:
    if column.iloc[:1000].nunique() < 500:
        column = column.drop_duplicates()
    return not column.str.contains("^[ ']| $|[^ -~]", na=False).any()


def _refuse_points_among_commas(
    name: object, values: pd.Series, is_number: NDArray[np.bool_], decimal: str | None
) -> None:
    """Beside 3.72, the 3.687 of a file with decimal commas may well have no thousands."""
    has_point = values.map(lambda cell: bool(re.fullmatch(r"-?\d*\.\d+", str(cell))))
    points = values[has_point & ~is_number].tolist()
    if decimal == "," and points and (has_point & is_number).any():
        raise ValueError(
            f"it has decimal commas, but column {name!r} has {points[0]!r}. Use one decimal mark."
        )


def _tidy_cell(cell: object, style: Style) -> object:
    if not isinstance(cell, str):
        return cell
    text = cells.clean_text(cell)
    if text in style.empty_marks:
        return None
    return unescape_formula(text) if text[0] == "'" else text


def _as_number(cell: object, decimal: str | None) -> float | None:
    if not isinstance(cell, str):
        return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else None
    return None if decimal is None and "," in cell else cells.local_number(cell, decimal or ".")
