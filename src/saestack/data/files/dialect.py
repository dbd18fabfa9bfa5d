"""How a text file is written: its encoding, delimiter, decimal mark and header."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import chardet
import clevercsv

from saestack.data.cells import are_padded, local_number
from saestack.data.files import typed
from saestack.data.files.header import Row, are_numbers, find_top, is_number, is_word
from saestack.data.files.idx import open_bytes
from saestack.data.files.table import ReadOptions
from saestack.data.roles import is_id_name

BLOCK = 1 << 20
SPACES = " "
_NAMED_DELIMITERS = {"\\t": "\t", "tab": "\t", "space": SPACES}
_PARSEABLE = re.compile(r"(?i)([-+\d.,e]+|true|false)$")
# A table has too few words to tell more code pages apart: "°C" alone would pass for Thai,
# and "Köln" for Russian.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@dataclass
class Dialect:
    """What the start of a file shows about the rest."""

    encoding: str
    delimiter: str
    has_quotes: bool  # False where " is a word like any other, as among word vectors
    decimal: str | None
    names: list[str]
    text_names: list[str]
    code_names: list[str]  # the text columns that pandas could take for numbers
    lines_above: int
    has_bare_returns: bool
    is_padded: bool  # with spaces after delimiters, which slow pandas down to look for
    bytes_a_row: float
    notes: list[str]


def sniff(path: Path, options: ReadOptions) -> Dialect:
    """Find out whatever the options leave open."""
    encoding = options.encoding or _find_encoding(path)
    with open_text(path, encoding) as stream:
        skipped = [stream.readline() for _ in range(options.skip_rows)]
        lines = stream.readlines(BLOCK // 16)
        lines += [line for _ in range(12 - len(lines)) if (line := stream.readline())]
        has_bare_returns = "\r" in (stream.newlines or ()) and stream.newlines != "\r\n"
    delimiter = options.delimiter or _find_delimiter(lines)
    delimiter = _NAMED_DELIMITERS.get(delimiter, delimiter)
    if len(delimiter) != 1 or options.decimal not in (None, ".", ","):
        raise ValueError("the delimiter must be one character, and the decimal mark '.' or ','.")
    has_quotes = delimiter != SPACES or not any(
        line.startswith('" ') and line.count('"') == 1 for line in lines
    )
    numbered = list(split_lines(lines, delimiter, has_quotes))
    rows = [[cell.strip() for cell in row] for _, row in numbered]
    top = find_top(rows, options.header)
    body = [row for row in rows[top.first_row :] if len(row) == len(top.names) and any(row)]
    sample = [cell for row in body[: 1 + 5000 // len(top.names)] for cell in row]
    decimal = options.decimal or typed.find_decimal_mark(sample, delimiter)
    columns = dict(zip(top.names, zip(*body, strict=True), strict=False))
    text_names = [name for name, cells in columns.items() if _is_text(name, cells)]
    notes = top.notes + ["decimal commas"] * (decimal == ",")
    notes += [f"{encoding} text"] * (not encoding.lower().startswith("utf-8"))
    return Dialect(
        encoding=encoding,
        delimiter=delimiter,
        has_quotes=has_quotes,
        decimal=decimal,
        names=top.names,
        text_names=text_names,
        code_names=[name for name in text_names if any(map(_PARSEABLE.match, columns[name]))],
        has_bare_returns=has_bare_returns,
        is_padded=any(f"{delimiter} " in line for line in lines),
        lines_above=len(skipped) + (numbered[top.first_row - 1][0] if top.first_row else 0),
        bytes_a_row=len("".join(lines[len(lines) // 2 :]).encode(encoding))
        / (len(lines) - len(lines) // 2),
        notes=notes,
    )


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """Open a file as text, with every kind of line end made a newline."""
    return io.TextIOWrapper(open_bytes(path), encoding)  # type: ignore[arg-type]


@contextmanager
def open_rows(path: Path, dialect: Dialect) -> Iterator[io.TextIOWrapper]:
    """Open a file at its first data row."""
    with open_text(path, dialect.encoding) as stream:
        for _ in range(dialect.lines_above):
            stream.readline()
        yield stream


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
        evidence = stream.read(BLOCK)
        if b"\0" not in evidence[:1000]:
            # The first accent may be anywhere, and only the lines that have one are evidence.
            while evidence and evidence.isascii():
                evidence = stream.read(BLOCK)
            lines = (evidence + stream.readline(BLOCK)).splitlines(keepends=True)
            evidence = b"".join([line for line in lines if not line.isascii()][:200])
    found = (
        chardet.detect(evidence, include_encodings=_ENCODINGS)["encoding"] if evidence else "utf-8"
    )
    if found is None:
        raise ValueError("it is not text, nor any other format that saestack reads.")
    return found


def _find_delimiter(lines: list[str]) -> str:
    rows = [line.rstrip("\n") for line in lines if line.strip() and not line.startswith("#")][:30]
    if not rows:
        return ","
    # Below any title, and cut short: the sniffer is slow on long lines.
    sample = "\n".join(row[:2000] for row in rows[-12:]).replace("\0", "")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|", SPACES])
    delimiter: str = (dialect and dialect.delimiter) or ","
    words = rows[-1].split()
    if delimiter == SPACES and (len(words) < 2 or not any(map(is_number, words))):
        return next((mark for mark in ",;\t" if all(mark in row for row in rows[-2:])), ",")
    if delimiter == SPACES and (mark := _mark_among_spaces(rows)):
        return mark
    if delimiter == SPACES and _are_numbered_labels(rows):
        return ","
    if delimiter == "," and all(re.fullmatch(r"(\s*-?\d+,\d+\b){2,}\s*", r) for r in rows[-3:]):
        return SPACES
    one_column = all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in rows[1:])
    if delimiter == "," and "," not in rows[0] and "," in sample and one_column:
        raise ValueError("its commas could part columns or decimals. Set the delimiter.")
    return delimiter


def _mark_among_spaces(rows: list[str]) -> str | None:
    """The delimiter of rows whose spaces lie within cells, as in "Mon Jan 01 2024,1.5,2"."""
    words = rows[-1].split()
    for mark in ",;\t":
        alike = [row for row in rows if row.count(mark) == rows[-1].count(mark) > 0]
        if alike[-3:] != rows[-3:] or '"' in rows[-1]:
            continue
        marked = (word for word in words if mark in word)
        is_inside_numbers = all(map(_is_local_number, marked))
        if not is_inside_numbers or len(alike[0].split()) != len(words):
            return mark
    return None


def _are_numbered_labels(rows: list[str]) -> bool:
    """Tell one column of labels such as "stage 2" from a column of words beside one of numbers."""
    if not all(re.fullmatch(r"[^\W\d]+( [^\W\d]+)?( \d\d?)?", row) for row in rows[1:]):
        return False
    first_words = {row.split()[0] for row in rows[1:]}
    if " " not in rows[0].strip():
        return 2 * len(first_words) < len(rows)
    return first_words == {rows[0].split()[0]}


def _is_local_number(word: str) -> bool:
    return any(local_number(word, decimal) is not None for decimal in ",.")


def _is_text(name: str, cells: tuple[str, ...]) -> bool:
    """Tell whether a column must be kept as typed: words, or IDs such as 007."""
    digits = list(filter(str.isdigit, cells))
    if is_id_name(name) and _would_change_as_numbers(cells, digits):
        return True
    if not digits and are_numbers(cells):
        return False
    has_zero = any(cell[0] == "0" and len(cell) > 1 for cell in digits)
    if (has_zero and are_padded(digits, repeat(1))) or any(len(cell) > 18 for cell in digits):
        return all(cell.isdigit() for cell in cells if is_number(cell))
    if len(digits) == len(cells):
        return False
    cells = cells[:50]
    if are_numbers(cells) or sum(map(is_word, cells)) <= sum(map(is_number, cells)):
        return False
    return not any(re.fullmatch(r"-?\d{1,3}( \d{3})+([.,]\d+)?", cell) for cell in cells)


def _would_change_as_numbers(cells: tuple[str, ...], digits: list[str]) -> bool:
    """Of IDs. Those of one width may be padded further down, and a gap makes floats of all."""
    filled = list(filter(None, cells))
    if filled and len(digits) == len(filled):
        widths = set(map(len, digits))
        is_padded = any(cell[0] == "0" and len(cell) > 1 for cell in digits)
        is_even = len(widths) == 1 and widths != {1}
        return is_padded or is_even or len(filled) < len(cells) or max(widths) > 15
    is_distinct = len(set(filled)) == len(filled)
    return is_distinct and any(re.fullmatch(r"\d+\.\d+0|\d+[eE]\d+", cell) for cell in filled)
