"""CSV, TSV and space-aligned text."""

from __future__ import annotations

import csv
import warnings
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from saestack.data.files import typed
from saestack.data.files.dialect import (
    BLOCK,
    SPACES,
    Dialect,
    open_rows,
    open_text,
    sniff,
    split_lines,
)
from saestack.data.files.footers import without_footer
from saestack.data.files.idx import is_gzip, open_bytes
from saestack.data.files.table import ReadOptions, Table, rows_in_chunk


def read(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    """Yield the file's rows in chunks."""
    dialect = sniff(path, options)
    frames = (
        typed.tidy(frame, dialect.decimal, dialect.text_names)
        for frame in _parse(path, dialect, chunk_cells)
    )
    for frame in without_footer(frames, dialect.notes):
        yield Table(frame, notes=dialect.notes)


def estimate(path: Path, options: ReadOptions) -> int:
    """Return about how many bytes the table takes in memory."""
    dialect = sniff(path, options)
    size: float = path.stat().st_size
    if is_gzip(path):
        with path.open("rb") as stream:
            start = stream.read(BLOCK // 8)
        size *= len(zlib.decompressobj(wbits=31).decompress(start)) / len(start)
    return int(size / dialect.bytes_a_row * len(dialect.names) * 8)


def _parse(path: Path, dialect: Dialect, chunk_cells: int | None) -> Iterator[pd.DataFrame]:
    settings: dict[str, Any] = {
        "sep": r"\s+" if dialect.delimiter == SPACES else dialect.delimiter,
        "decimal": "," if dialect.decimal == "," != dialect.delimiter else ".",
        "quoting": csv.QUOTE_MINIMAL if dialect.has_quotes else csv.QUOTE_NONE,
        "header": None,
        "names": dialect.names,
        "index_col": False,
        "skipinitialspace": dialect.is_padded,
        "keep_default_na": False,
        "na_values": typed.EMPTY_ANYWHERE,
    }
    is_wide = len(dialect.names) > typed.WIDE
    if is_wide:  # given any dtype, pandas wraps every column in a Series
        settings["converters"] = dict.fromkeys(dialect.text_names, _text_or_empty)
        settings["low_memory"] = chunk_cells is None and path.stat().st_size > 64 * BLOCK
    else:
        settings["dtype"] = dict.fromkeys(dialect.text_names, str)
    # pandas pads a short row, and cuts a long one that starts a chunk: both shift values.
    if chunk_cells is not None:
        _check_widths(path, dialect)
        size = rows_in_chunk(0, len(dialect.names), chunk_cells)
        with open_rows(path, dialect) as stream:
            reader = _quietly(pd.read_csv, stream, chunksize=size, **settings)
            while (frame := _quietly(next, reader, None)) is not None:
                yield frame
        return
    try:
        if dialect.lines_above <= 1 and not dialect.has_bare_returns and not is_gzip(path):
            # Given a path, pandas decodes faster and can use every core.
            settings |= {"skiprows": dialect.lines_above, "encoding": dialect.encoding}
            settings["compression"] = None
            if is_wide:
                frame = _quietly(pd.read_csv, path, **settings)
            else:
                frame = _parse_quickly(path, dialect, settings)
        else:
            with open_rows(path, dialect) as stream:
                frame = _quietly(pd.read_csv, stream, **settings)
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        _check_widths(path, dialect)
        raise
    if frame.iloc[:, -1].isna().any() and not _delimiters_add_up(path, dialect, len(frame)):
        _check_widths(path, dialect)
    yield frame


def _text_or_empty(cell: str) -> str | None:
    return None if cell in typed.EMPTY_ANYWHERE else cell


def _parse_quickly(path: Path, dialect: Dialect, settings: dict[str, Any]) -> pd.DataFrame:
    """Let pandas find the columns of words itself, which takes half the time of being told."""
    frame = _quietly(
        pd.read_csv, path, **settings | {"dtype": dict.fromkeys(dialect.code_names, str)}
    )
    if all(pd.api.types.infer_dtype(frame[name]) == "string" for name in dialect.text_names):
        return frame
    return _quietly(pd.read_csv, path, **settings)


def _quietly(parse: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `tidy` settles mixed columns
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return parse(*args, **kwargs)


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
    with open_rows(path, dialect) as stream:
        while block := stream.read(BLOCK) + stream.readline():
            if '"' in block and block.count('"') % 2:
                for line in islice(iter(stream.readline, ""), 1000):  # end a cell of many lines
                    block += line
                    if line.count('"') % 2:
                        break
            codes = np.frombuffer(block.encode(), np.uint8)
            n_lines = int(np.count_nonzero(codes == ord("\n")))
            n_delimiters = np.count_nonzero(codes == ord(dialect.delimiter))
            if dialect.delimiter == SPACES or n_delimiters != (width - 1) * (
                n_lines + (block[-1] != "\n")
            ):
                for number, row in split_lines(
                    block.split("\n"), dialect.delimiter, dialect.has_quotes
                ):
                    if len(row) != width and any(
                        row[width:] if len(row) > width else map(str.strip, row)
                    ):
                        raise ValueError(
                            f"line {done + number} has {len(row)} value{'s' * (len(row) > 1)}, "
                            f"but the table has {width} columns. Correct or remove that line."
                        )
            done += n_lines
