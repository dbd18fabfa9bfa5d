"""CSV, TSV and space-aligned text."""

from __future__ import annotations

import csv
import warnings
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO, TypeVar

import numpy as np
import pandas as pd

from saestack.data.files import typed
from saestack.data.files.dialect import BLOCK, SPACES, Dialect, open_text, sniff, split_lines
from saestack.data.files.footers import without_footer
from saestack.data.files.idx import is_gzip, open_bytes
from saestack.data.files.table import ReadOptions, Table, rows_in_chunk

Result = TypeVar("Result")


def read(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    """Yield the file's rows in chunks."""
    dialect = sniff(path, options)
    frames = [_whole(path, dialect)] if chunk_cells is None else _chunks(path, dialect, chunk_cells)
    return without_footer((typed.tidy(frame, dialect.style) for frame in frames), dialect.notes)


def estimate(path: Path, options: ReadOptions) -> int:
    """Return about how many bytes the table takes in memory."""
    dialect = sniff(path, options)
    size: float = path.stat().st_size
    if is_gzip(path):
        with path.open("rb") as stream:
            start = stream.read(BLOCK // 8)
        size *= len(zlib.decompressobj(wbits=31).decompress(start)) / len(start)
    return int(size / dialect.bytes_a_row * len(dialect.names) * 8)


def _chunks(path: Path, dialect: Dialect, chunk_cells: int) -> Iterator[pd.DataFrame]:
    # pandas pads a short row, and cuts a long one that starts a chunk: both shift values.
    _check_widths(path, dialect)
    size = rows_in_chunk(0, len(dialect.names), chunk_cells)
    with _open_rows(path, dialect) as stream:
        reader = pd.read_csv(stream, chunksize=size, **_settings(path, dialect))
        while (frame := _quietly(lambda: next(reader, None))) is not None:
            yield frame


def _whole(path: Path, dialect: Dialect) -> pd.DataFrame:
    settings = _settings(path, dialect)
    try:
        if dialect.lines_above <= 1 and not dialect.has_bare_returns and not is_gzip(path):
            frame = _by_path(path, dialect, settings)
        else:
            with _open_rows(path, dialect) as stream:
                frame = _quietly(lambda: pd.read_csv(stream, **settings))
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        _check_widths(path, dialect)
        raise
    if frame.iloc[:, -1].isna().any() and not _delimiters_add_up(path, dialect, len(frame)):
        _check_widths(path, dialect)
    return frame


def _by_path(path: Path, dialect: Dialect, settings: dict[str, object]) -> pd.DataFrame:
    """Given a path, pandas uses every core. It finds words in half the time of being told."""
    settings |= {"skiprows": dialect.lines_above, "encoding": dialect.encoding, "compression": None}
    if "dtype" in settings and (words := dialect.style.word_names):
        untold = settings | {"dtype": dict.fromkeys(_text_names(dialect) - {*words}, str)}
        frame = _quietly(lambda: pd.read_csv(path, **untold))
        if all(pd.api.types.infer_dtype(frame[name]) == "string" for name in words):
            return frame
    return _quietly(lambda: pd.read_csv(path, **settings))


def _settings(path: Path, dialect: Dialect) -> dict[str, object]:
    """The arguments of `pandas.read_csv`, which leave text as it was typed."""
    texts, marks = _text_names(dialect), [*typed.EMPTY_ANYWHERE, "NA"]
    settings: dict[str, object] = {
        "sep": r"\s+" if dialect.delimiter == SPACES else dialect.delimiter,
        "decimal": "," if dialect.style.decimal == "," != dialect.delimiter else ".",
        "quoting": csv.QUOTE_MINIMAL if dialect.has_quotes else csv.QUOTE_NONE,
        "header": None,
        "names": dialect.names,
        "index_col": False,
        "skipinitialspace": dialect.is_padded,
        "keep_default_na": False,
        "na_values": {name: [""] if name in texts else marks for name in dialect.names},
    }
    if len(dialect.names) == 1:  # there a blank line is an empty cell, unless no other line follows
        with _open_rows(path, dialect) as stream:
            n_rows = max((n for n, line in enumerate(stream, 1) if line.strip()), default=0)
        settings.update(skip_blank_lines=False, nrows=n_rows)
    if len(dialect.names) <= typed.WIDE:
        return settings | {"dtype": dict.fromkeys(texts, str)}
    # Given any dtype, pandas wraps every column in a Series.
    settings["low_memory"] = path.stat().st_size > 64 * BLOCK
    return settings | {"converters": dict.fromkeys(texts, str)}


def _text_names(dialect: Dialect) -> set[str]:
    return {*dialect.style.text_names, *dialect.style.typed_names}


def _open_rows(path: Path, dialect: Dialect) -> TextIO:
    return open_text(path, dialect.encoding, dialect.lines_above)


def _quietly(parse: Callable[[], Result]) -> Result:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `tidy` settles mixed columns
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return parse()


def _delimiters_add_up(path: Path, dialect: Dialect, n_rows: int) -> bool:
    """Tell, far faster than `_check_widths`, that no parsed row was short."""
    if dialect.delimiter == SPACES or "16" in dialect.encoding:
        return False
    with open_text(path, dialect.encoding) as stream:
        above = "".join(islice(stream, dialect.lines_above)).count(dialect.delimiter)
    count, block = 0, np.empty(BLOCK // 4, np.uint8)
    with open_bytes(path) as raw:
        while size := raw.readinto(block.data):
            count += int(np.count_nonzero(block[:size] == ord(dialect.delimiter)))
    return count - above == n_rows * (len(dialect.names) - 1)


def _check_widths(path: Path, dialect: Dialect) -> None:
    """Refuse the first row that has too few or too many values."""
    width, done = len(dialect.names), dialect.lines_above
    with _open_rows(path, dialect) as stream:
        while block := stream.read(BLOCK) + stream.readline():
            if '"' in block and block.count('"') % 2:
                for line in islice(iter(stream.readline, ""), 1000):  # end a cell of many lines
                    block += line
                    if line.count('"') % 2:
                        break
            codes = np.frombuffer(block.encode(), np.uint8)
            n_lines = int(np.count_nonzero(codes == ord("\n")))
            n_delimiters = np.count_nonzero(codes == ord(dialect.delimiter))
            adds_up = n_delimiters == (width - 1) * (n_lines + (block[-1] != "\n"))
            lines = [] if adds_up and dialect.delimiter != SPACES else block.split("\n")
            for number, row in split_lines(lines, dialect.delimiter, dialect.has_quotes):
                is_odd = len(row) != width and "".join(row[width:] or row).strip()
                is_remark = len(row) == 1 and " " in row[0].strip()
                if is_odd and not (is_remark and dialect.delimiter not in "".join(lines[number:])):
                    raise ValueError(
                        f"line {done + number} has {len(row)} value{'s' * (len(row) > 1)}, "
                        f"but the table has {width} columns. Correct or remove that line."
                    )
            done += n_lines
