"""How a text file is written: its encoding, delimiter, decimal mark and header."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import chardet
import clevercsv

from saestack.data import units
from saestack.data.files.header import find_top
from saestack.data.files.idx import open_bytes
from saestack.data.files.names import Row, is_number
from saestack.data.files.table import ReadOptions
from saestack.data.files.typed import Style, find_style
from saestack.errors import ParameterError

BLOCK = 1 << 20
SPACES = " "
_NAMED_DELIMITERS = {"\\t": "\t", "tab": "\t", "space": SPACES}
# A table has too few words to tell more code pages apart: "°C" alone would pass for Thai,
# and "Köln" for Russian.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@dataclass
class Dialect:
    """What the start of a file shows about the rest."""

    encoding: str
    delimiter: str
    has_quotes: bool  # False where " is a word like any other, as among word vectors
    style: Style
    names: list[str]
    lines_above: int
    has_bare_returns: bool
    is_padded: bool  # with spaces after delimiters, which slow pandas down to look for
    bytes_a_row: float
    notes: list[str]


def sniff(path: Path, options: ReadOptions) -> Dialect:
    """Find out whatever the options leave open."""
    encoding = options.encoding or _find_encoding(path)
    with open_text(path, encoding, options.skip_rows) as stream:
        lines = stream.readlines(BLOCK // 16)
        lines += [line for _ in range(12 - len(lines)) if (line := stream.readline())]
        has_bare_returns = "\r" in (stream.newlines or ()) and stream.newlines != "\r\n"
    delimiter = options.delimiter or _find_delimiter(lines)
    delimiter = _NAMED_DELIMITERS.get(delimiter, delimiter)
    if len(delimiter) != 1:
        raise ParameterError(f"the delimiter {delimiter!r} isn't one character.", "delimiter")
    has_quotes = delimiter != SPACES or not any(
        line.startswith('" ') and line.count('"') == 1 for line in lines
    )
    numbered = list(split_lines(lines, delimiter, has_quotes))
    rows = [[cell.strip() for cell in row] for _, row in numbered]
    top = find_top(rows, options.header)
    style = find_style(top.names, rows[top.first_row :], options, delimiter)
    middle = len(lines) // 2
    return Dialect(
        encoding=encoding,
        delimiter=delimiter,
        has_quotes=has_quotes,
        style=style,
        names=top.names,
        has_bare_returns=has_bare_returns,
        is_padded=any(f"{delimiter} " in line for line in lines),
        lines_above=options.skip_rows + (numbered[top.first_row - 1][0] if top.first_row else 0),
        bytes_a_row=len("".join(lines[middle:]).encode(encoding)) / (len(lines) - middle),
        notes=top.notes + style.notes + [f"{encoding} text"] * ("utf-8" not in encoding.lower()),
    )


def open_text(path: Path, encoding: str, lines_above: int = 0) -> io.TextIOWrapper:
    """Open a file as text below some lines, with every kind of line end made a newline."""
    stream = io.TextIOWrapper(cast(BinaryIO, open_bytes(path)), encoding)
    for _ in range(lines_above):
        stream.readline()
    return stream


def split_lines(lines: list[str], delimiter: str, has_quotes: bool) -> Iterator[tuple[int, Row]]:
    """Yield each row's last line number, from 1, and its cells."""
    if delimiter == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    quote = '"' if has_quotes else None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar=quote)
    for row in reader:
        yield reader.line_num, row


def _find_encoding(path: Path) -> str:
    with open_bytes(path) as stream:
        start = stream.read(4 * BLOCK)
    found = chardet.detect(start, max_bytes=4 * BLOCK, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError("it is not text, nor any other format that saestack reads.")
    return "utf-8" if found == "ascii" else found


def _find_delimiter(lines: list[str]) -> str:
    rows = [line.rstrip("\n") for line in lines if line.strip() and not line.startswith("#")][:30]
    rows = [row[:2000] for row in rows[-12:]]  # below any title; the sniffer is slow on long lines
    if _are_aligned([re.sub(r'"[^"]*"', "text", row).strip() for row in rows[len(rows) // 2 :]]):
        return SPACES
    if re.fullmatch(r"[^,\n]+\n(-?\d+\n)*-?\d+,\d+(\n-?\d+(,\d+)?)*\s*", "".join(lines[:30])):
        raise ParameterError("its commas could part columns or decimals.", "delimiter")
    dialect = clevercsv.Sniffer().sniff("\n".join(rows) or ",", delimiters=",;\t|")
    if dialect is None:
        raise ParameterError("more than one mark could part its columns.", "delimiter")
    return str(dialect.delimiter or ",")


def _are_aligned(rows: list[str]) -> bool:
    """Tell numbers between runs of spaces, a format that the sniffer doesn't know."""
    marks = {mark for mark in ",;|\t" if 2 * sum(mark in row for row in rows) > len(rows)}

    def is_aligned(words: list[str]) -> bool:
        marked = [word for word in words if marks.intersection(word)]
        are_decimals = all(map(units.is_number, marked))
        return len(words) > 1 and are_decimals and sum(map(is_number, words)) > bool(marked)

    are_labels = len({re.sub(r" \d+$", "", row) for row in rows}) == 1 < len(rows)  # "stage 2"
    is_most = sum(is_aligned(row.split()) for row in rows) > 0.75 * len(rows)
    return is_most and "\t" not in marks and not (are_labels and rows[0][0].isalpha())
