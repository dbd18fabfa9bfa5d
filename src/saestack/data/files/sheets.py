"""Excel and OpenDocument spreadsheets."""

import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from saestack.data.files import typed
from saestack.data.files.footers import without_footer
from saestack.data.files.header import find_top
from saestack.data.files.table import Contents, ReadOptions, Table
from saestack.data.names import list_names
from saestack.errors import ParameterError


def contents(path: Path, options: ReadOptions) -> Contents:
    n_bytes = 8 * path.stat().st_size  # of the cells as Python's objects
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            n_bytes = 3 * sum(entry.file_size for entry in archive.infolist())
    return Contents(partial(_tables, path, options), n_bytes)


def _tables(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    # From a stream, the format is told by the content: many an .xls file is really .xlsx.
    with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
        sheet = _choose_sheet(book, options.sheet)
        notes = [f"sheet {sheet.name!r}"] * (len(book.sheet_names) > 1)
        cells = sheet.to_python(skip_empty_area=False)[options.skip_rows :]
    margin = sheet.start[1] if sheet.start else 0
    rows = [[_restore_integer(cell) for cell in row[margin:]] for row in cells]
    texts = [[str(cell).strip() for cell in row] for row in rows[:200]]
    names, start, top_notes = find_top(texts, options.header)
    # Only text can show a decimal mark: a number's is Python's.
    shown = [[c.strip() if isinstance(c, str) else "0" for c in row] for row in rows[start:200]]
    style = typed.find_style(names, shown, options, "\t")
    table = typed.tidy(pd.DataFrame(rows[start:], columns=names), style)
    for whole in without_footer([table], notes + top_notes + style.notes):
        yield from whole.chunks(chunk_cells)


def _restore_integer(cell: object) -> object:
    """Excel stores the label 3 as 3.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None) -> CalamineSheet:
    names = book.sheet_names
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        if str(wanted) in names:
            return load(str(wanted))
        if str(wanted).isdigit() and int(wanted) < len(names):
            return load(names[int(wanted)])
        raise ParameterError(f"it has no sheet {wanted!r}, only {list_names(names)}.", "sheet")
    sheets = [
        load(about.name)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    # A sheet of notes has one column or one row.
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    tables = tables or [sheet for sheet in sheets if sheet.height]
    if not tables:
        raise ValueError("it is empty.")
    if len(tables) > 1:
        raise ParameterError(
            f"the sheets {list_names([sheet.name for sheet in tables])} each hold a table. "
            "Name the sheet to read.",
            "sheet",
        )
    return tables[0]
