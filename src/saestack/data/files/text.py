"""CSV, TSV and space-aligned text."""

import csv
import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

import chardet
import clevercsv
import numpy as np
import pandas as pd

from saestack.data import units
from saestack.data.files import typed
from saestack.data.files.footers import without_footer
from saestack.data.files.header import find_top
from saestack.data.files.idx import is_gzip, open_bytes
from saestack.data.files.signs import Row, is_number
from saestack.data.files.table import Contents, ReadOptions, Table
from saestack.errors import ParameterError

_BLOCK = 1 << 20
_SPACES = " "
_NAMED_DELIMITERS = {"\\t": "\t", "tab": "\t", "space": _SPACES}
# A table has too few words to tell more code pages apart: "°C" alone would pass for Thai,
# and "Köln" for Russian.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def contents(path: Path, options: ReadOptions) -> Contents:
    file, size = _TextFile(path, options), float(path.stat().st_size)
    if is_gzip(path):
        with path.open("rb") as stream:
            start = stream.read(_BLOCK // 8)
        size *= len(zlib.decompressobj(wbits=31).decompress(start)) / len(start)
    return Contents(file.tables, size / file.bytes_a_row * len(file.names) * 8)


class _TextFile:
    """A file whose first lines have settled whatever the options leave open."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.encoding = path, options.encoding or _find_encoding(path)
        self.lines_above = options.skip_rows
        with self._open() as stream:
            lines = stream.readlines(_BLOCK // 16)
            lines += [line for _ in range(12 - len(lines)) if (line := stream.readline())]
            self.has_bare_returns = "\r" in (stream.newlines or ()) and stream.newlines != "\r\n"
        delimiter = options.delimiter or _find_delimiter(lines)
        self.delimiter = delimiter = _NAMED_DELIMITERS.get(delimiter, delimiter)
        if len(delimiter) != 1:
            raise ParameterError(f"the delimiter {delimiter!r} isn't one character.", "delimiter")
        # Among word vectors, " is a word like any other.
        is_word = any(line.startswith('" ') and line.count('"') == 1 for line in lines)
        self.quote = None if is_word and delimiter == _SPACES else '"'
        self.is_padded = any(f"{delimiter} " in line for line in lines)  # slow for pandas to skip
        numbered = list(self._split(lines))
        rows = [[cell.strip() for cell in row] for _, row in numbered]
        self.names, first_row, notes = find_top(rows, options.header)
        self.lines_above += numbered[first_row - 1][0] if first_row else 0
        self.style = typed.find_style(self.names, rows[first_row:], options, delimiter)
        self.notes = notes + self.style.notes
        self.notes += [f"{self.encoding} text"] * ("utf-8" not in self.encoding.lower())
        later = lines[len(lines) // 2 :]
        self.bytes_a_row = len("".join(later).encode(self.encoding)) / len(later)

    def tables(self, chunk_cells: int | None) -> Iterator[Table]:
        frames = [self._whole()] if chunk_cells is None else self._chunks(chunk_cells)
        return without_footer((typed.tidy(frame, self.style) for frame in frames), self.notes)

    def _chunks(self, chunk_cells: int) -> Iterator[pd.DataFrame]:
        # pandas pads a short row, and cuts a long one that starts a chunk: both shift values.
        self._check_widths()
        with self._open() as stream:
            size = max(chunk_cells // len(self.names), 1)
            reader = pd.read_csv(stream, chunksize=size, **self._settings([]))
            while True:
                with _strictly():
                    if (frame := next(reader, None)) is None:
                        return
                yield frame

    def _whole(self) -> pd.DataFrame:
        words = self.style.word_names  # pandas finds these in half the time of being told
        frame = self._parse(untold=words)
        if any(pd.api.types.infer_dtype(frame[name]) != "string" for name in words):
            frame = self._parse(untold=[])
        if frame.iloc[:, -1].isna().any():
            self._check_widths()
        return frame

    def _parse(self, untold: list[str]) -> pd.DataFrame:
        settings = self._settings(untold)
        # Given a path, pandas uses every core. But it counts a title's lines in its own way.
        by_path = self.lines_above <= 1 and not self.has_bare_returns and not is_gzip(self.path)
        if by_path:
            settings.update(skiprows=self.lines_above, encoding=self.encoding, compression=None)
        try:
            with nullcontext(self.path) if by_path else self._open() as source, _strictly():
                return pd.read_csv(source, **settings)
        except (pd.errors.ParserError, pd.errors.ParserWarning):
            self._check_widths()
            raise

    def _settings(self, untold: list[str]) -> dict[str, object]:
        """The arguments of `pandas.read_csv`, which leave text as it was typed."""
        texts = {*self.style.text_names, *self.style.typed_names}
        marks = [*typed.EMPTY_ANYWHERE, "NA"]
        settings: dict[str, object] = {
            "sep": r"\s+" if self.delimiter == _SPACES else self.delimiter,
            "decimal": "," if self.style.decimal == "," != self.delimiter else ".",
            "quoting": csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            "header": None,
            "names": self.names,
            "index_col": False,
            "skipinitialspace": self.is_padded,
            "keep_default_na": False,
            "na_values": {name: [""] if name in texts else marks for name in self.names},
        }
        if len(self.names) == 1:  # a blank line is then an empty cell, unless no other follows
            with self._open() as stream:
                n_rows = max((n for n, line in enumerate(stream, 1) if line.strip()), default=0)
            settings.update(skip_blank_lines=False, nrows=n_rows)
        if len(self.names) <= typed.WIDE:
            return settings | {"dtype": dict.fromkeys(texts - {*untold}, str)}
        # Given any dtype, pandas wraps every column in a Series.
        settings["low_memory"] = self.path.stat().st_size > 64 * _BLOCK
        return settings | {"converters": dict.fromkeys(texts, str)}

    def _open(self) -> io.TextIOWrapper:
        """The text below the lines above, with every kind of line end made a newline."""
        stream = io.TextIOWrapper(cast(BinaryIO, open_bytes(self.path)), self.encoding)
        for _ in range(self.lines_above):
            stream.readline()
        return stream

    def _split(self, lines: list[str]) -> Iterator[tuple[int, Row]]:
        """Yield each row's last line number, from 1, and its cells."""
        if self.delimiter == _SPACES:
            lines = [line.replace("\t", " ").strip() for line in lines]
        reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=True, quotechar=self.quote
        )
        return ((reader.line_num, row) for row in reader)

    def _check_widths(self) -> None:
        """Refuse the first row that has too few or too many values."""
        width, done, delimiter = len(self.names), self.lines_above, self.delimiter
        with self._open() as stream:
            while block := stream.read(_BLOCK // 8) + stream.readline():
                if '"' in block and block.count('"') % 2:
                    for line in islice(iter(stream.readline, ""), 1000):  # end a cell of many lines
                        block += line
                        if line.count('"') % 2:
                            break
                # Only a block whose delimiters don't add up is worth splitting.
                codes = np.frombuffer(block.encode(), np.uint8)
                n_lines, n_marks = (np.count_nonzero(codes == ord(c)) for c in ("\n", delimiter))
                adds_up = n_marks == (width - 1) * (n_lines + (block[-1] != "\n"))
                lines = [] if adds_up and delimiter != _SPACES else block.split("\n")
                for number, row in self._split(lines):
                    is_odd = len(row) != width and "".join(row[width:] or row).strip()
                    is_remark = len(row) == 1 and " " in row[0].strip()
                    if is_odd and not (is_remark and delimiter not in "".join(lines[number:])):
                        raise ValueError(
                            f"line {done + number} has {len(row)} value{'s' * (len(row) > 1)}, "
                            f"but the table has {width} columns. Correct or remove that line."
                        )
                done += int(n_lines)


@contextmanager
def _strictly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `tidy` settles mixed columns
        warnings.simplefilter("error", pd.errors.ParserWarning)
        yield


def _find_encoding(path: Path) -> str:
    with open_bytes(path) as stream:
        start = stream.read(4 * _BLOCK)
    found = chardet.detect(start, max_bytes=4 * _BLOCK, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError("it is not text, nor any other format that saestack reads.")
    return "utf-8" if found == "ascii" else found


def _find_delimiter(lines: list[str]) -> str:
    rows = [line.rstrip("\n") for line in lines if line.strip() and not line.startswith("#")][:30]
    rows = [row[:2000] for row in rows[-12:]]  # below any title; the sniffer is slow on long lines
    if _are_aligned([re.sub(r'"[^"]*"', "text", row).strip() for row in rows[len(rows) // 2 :]]):
        return _SPACES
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
