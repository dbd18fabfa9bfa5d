"""Write a table in the format that a file's name asks for."""

import csv
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from scipy import io, sparse

from saestack.data.files.table import import_extra
from saestack.data.files.typed import FORMULA_START
from saestack.data.names import list_names
from saestack.storage.atomic import atomic_write, check_writable

Frames = Iterator[pd.DataFrame]

SPARSE_SUFFIXES = (".npz", ".mat")

# Spreadsheets take "-1" or "-1,5" for the number that it is, so it needs no guard.
_FORMULA = re.compile(rf"{FORMULA_START}(?![-+]\d+([.,]\d+)*([eE][-+]?\d+)?\Z)", re.DOTALL)
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_SHEET_SETTINGS = {
    "constant_memory": True,
    "nan_inf_to_errors": True,
    "remove_timezone": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
}
_WIDE = 8
_GROUP_ROWS, _GROUP_CELLS = 2**14, 2**26
_MAT_BYTES = 2**31  # the most that MATLAB loads in a variable, outside its 7.3 format


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str] | None = None
) -> None:
    """Write a table, or its chunks, without the index. A file is written whole or not at all.

    Parameters
    ----------
    frames : DataFrame, or iterable of DataFrames with the same columns
    path : path, optional
        Ends in .csv, .tsv, .txt, .xlsx, .parquet, .npy (numbers only) or .mat. Without it, CSV
        goes to standard output.

    Notes
    -----
    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe,
    which `read_table` removes.
    """
    chunks = _within_room([frames] if isinstance(frames, pd.DataFrame) else frames, path or "")
    if path is None:
        _write_rows(chunks, sys.stdout, ",")
        return
    check_table_path(path)
    with atomic_write(path) as temporary:
        _WRITERS[Path(path).suffix.lower()](chunks, temporary)


def write_sparse(
    chunks: Iterable[tuple[pd.DataFrame, sparse.csr_array]],
    names: list[str],
    path: str | os.PathLike[str],
) -> None:
    """Write chunks of a sparse matrix, each with its ID columns, and never make them dense.

    A .mat file is laid out as `write_table`'s. A .npz file is SciPy's, and has no IDs.
    """
    ids, matrices = zip(*chunks, strict=True)
    frame, matrix = pd.concat(ids), sparse.vstack(matrices, format="csr")
    with atomic_write(path) as temporary:
        if temporary.suffix.lower() == ".mat":
            _save_mat(temporary, frame, matrix, names)
        else:
            with temporary.open("wb") as stream:
                sparse.save_npz(stream, matrix, compressed=False)


def check_table_path(
    path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Fail now if `write_table` couldn't write ``path``, or would replace one of ``inputs``."""
    check_writable(path, inputs=inputs)
    writer = _WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        endings = ", ".join(filter(None, _WRITERS))
        raise ValueError(f"Can't write {path}: end the name in {endings}.")
    if writer is _write_parquet:
        import_extra("pyarrow.parquet", "Parquet files")


def check_room(
    path: str | os.PathLike[str], n_columns: int, count_rows: Callable[[], int], itemsize: int = 4
) -> None:
    """Fail now if a table is too large for its format. Rows are counted only if that matters."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx" and (n_columns > _SHEET_COLUMNS or count_rows() >= _SHEET_ROWS):
        limit = f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns"
    elif suffix == ".mat" and n_columns * count_rows() * itemsize >= _MAT_BYTES:
        limit = "A .mat file holds 2 GB"
    else:
        return
    raise ValueError(f"{limit}, and this table has more. Write .csv or .parquet.")


def _within_room(frames: Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> Frames:
    sizes: list[int] = []
    for frame in frames:
        sizes.append(len(frame))
        check_room(path, frame.shape[1], partial(sum, sizes))
        yield frame
    if not sizes:
        raise ValueError("There is no table to write.")


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Python's writer puts no quotes around a lone carriage return, which would end the row.
    return "'" * bool(_FORMULA.match(cell)) + re.sub("\r(?!\n)", "\n", cell)


def _text_columns(frame: pd.DataFrame) -> list[Hashable]:
    """The columns that a matrix of floats can't hold: text, and whole numbers of over 15 digits."""
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items() if dtype.kind not in "bf"}
    return [name for name in kinds if kinds[name] not in "iu" or frame[name].abs().max() >= 1e15]


def _write_rows(frames: Frames, stream: TextIO, delimiter: str) -> None:
    to_csv = partial(pd.DataFrame.to_csv, sep=delimiter, index=False, lineterminator="\n")
    for number, frame in enumerate(frames):
        if number == 0:
            header = [_as_text(str(name)) for name in frame.columns.tolist()]
            csv.writer(stream, delimiter=delimiter, lineterminator="\n").writerow(header)
        safe = frame.copy(deep=False)
        for position, dtype in enumerate(frame.dtypes):
            cells = frame.iloc[:, position].tolist() if dtype.kind == "O" else []
            if any("\r" in text or _FORMULA.match(text) for text in set(map(str, cells))):
                safe.isetitem(position, pd.array(list(map(_as_text, cells)), dtype=object))
        # Codes are a wide block of float32 after the IDs, which pandas is slow to format.
        n_codes = int(np.logical_and.accumulate(frame.dtypes[::-1] == np.float32).sum())
        if n_codes >= _WIDE and not np.isnan(codes := frame.iloc[:, -n_codes:].to_numpy()).any():
            ids = safe.iloc[:, :-n_codes]
            starts = [""] * len(ids)
            if ids.shape[1]:
                starts = [f"{s}{delimiter}" for s in to_csv(ids, header=False).split("\n")[:-1]]
            if len(starts) == len(codes):  # no ID holds a line break
                lines = _lines(codes, delimiter)
                stream.writelines(start + line for start, line in zip(starts, lines, strict=True))
                continue
        to_csv(safe, stream, header=False)


def _lines(codes: np.ndarray, delimiter: str) -> Iterator[str]:
    """Format each row by a template that has its zeros written in, since most codes are zero."""
    zero, number = f"0{delimiter}", f"%.9g{delimiter}"
    for row in codes:
        active = np.flatnonzero(row)
        if len(active) > len(row) // 2:
            active, template = np.arange(len(row)), number * len(row)
        else:
            gaps = np.diff(active, prepend=-1, append=len(row)) - 1
            template = number.join([zero * gap for gap in gaps.tolist()])
        yield template[:-1] % tuple(row[active].tolist()) + "\n"


def _write_text(frames: Frames, path: Path, delimiter: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        _write_rows(frames, stream, delimiter)


def _write_sheet(frames: Frames, path: Path) -> None:
    import xlsxwriter

    try:
        with xlsxwriter.Workbook(path, _SHEET_SETTINGS) as book:
            sheet = book.add_worksheet()
            # `write` would make a formula of "=…" and a link of "http…".
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            for number, row in enumerate(_sheet_rows(frames)):
                if sheet.write_row(number, 0, row):
                    raise ValueError("A sheet's cell holds 32,767 letters. Write .csv or .parquet.")
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError, such as of a full disk


def _sheet_rows(frames: Frames) -> Iterator[list[object]]:
    for number, frame in enumerate(frames):
        if number == 0:
            yield list(map(str, frame.columns))
        for row in frame.astype(object).where(frame.notna(), None).to_numpy().tolist():
            yield [str(c) if _is_text(c) else c for c in row]


def _is_text(cell: object) -> bool:
    return isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= 1e15)


def _write_parquet(frames: Frames, path: Path) -> None:
    arrow = import_extra("pyarrow", "Parquet files")
    parquet = import_extra("pyarrow.parquet", "Parquet files")

    def convert(frame: pd.DataFrame) -> Any:
        text = {name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
        return arrow.Table.from_pandas(frame.astype(text).rename(columns=str), preserve_index=False)

    first = convert(next(frames))
    with parquet.ParquetWriter(path, first.schema) as writer:
        # The writer keeps 700 bytes for each column of each row group, so few rows make no group.
        group = first
        for table in map(convert, frames):
            if len(group) >= min(_GROUP_ROWS, _GROUP_CELLS // group.num_columns):
                writer.write_table(group)
                group = first.schema.empty_table()
            same = table if table.schema == first.schema else table.cast(first.schema)
            if same is not table and not same.cast(table.schema).equals(table):
                raise ValueError("A column of numbers has text such as 007 further on. Write .csv.")
            group = arrow.concat_tables([group, same])
        writer.write_table(group)


def _numbers(frame: pd.DataFrame) -> np.ndarray:
    values: np.ndarray = frame.to_numpy()
    return frame.to_numpy(float, na_value=np.nan) if values.dtype == object else values


def _write_npy(frames: Frames, path: Path) -> None:
    with path.open("wb") as stream:
        dtype, n_rows = None, 0
        for frame in frames:
            if text := _text_columns(frame):
                raise ValueError(
                    f"A .npy file holds only numbers, and {list_names(text)} is text. "
                    "Write .csv, .parquet or .mat."
                )
            values, n_rows = _numbers(frame), n_rows + len(frame)
            dtype = values.dtype if dtype is None else dtype
            # NumPy pads the header so that the row count can grow in place.
            about = {"descr": dtype.str, "fortran_order": False, "shape": (n_rows, frame.shape[1])}
            stream.seek(0)
            np.lib.format.write_array_header_1_0(stream, about)
            stream.seek(0, os.SEEK_END)
            stream.write(values.astype(dtype, casting="same_kind").tobytes())


def _save_mat(
    path: Path,
    frame: pd.DataFrame,
    codes: sparse.csr_array | None = None,
    names: Iterable[str] = (),
) -> None:
    text, variables = frame[_text_columns(frame)], {}
    numbers = frame.drop(columns=text.columns)
    data = _numbers(numbers)
    if codes is not None:  # MATLAB's sparse matrices are of doubles
        data = sparse.hstack([sparse.csr_array(data, dtype=float), codes], "csc")
    check_room(path, data.size, lambda: 1, data.dtype.itemsize if codes is None else 12)
    if data.shape[1]:
        variables["data"] = data
        variables["columns"] = np.array([*map(str, numbers.columns), *names], dtype=object)
    if text.shape[1]:
        variables["text"] = text.astype("string").fillna("").to_numpy(dtype=object)
        variables["text_columns"] = np.array(list(map(str, text.columns)), dtype=object)
    io.savemat(path, variables, appendmat=False)


_WRITERS: dict[str, Callable[[Frames, Path], None]] = {
    **dict.fromkeys([".csv", ".txt", ""], partial(_write_text, delimiter=",")),
    ".tsv": partial(_write_text, delimiter="\t"),
    ".xlsx": _write_sheet,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
    ".mat": lambda frames, path: _save_mat(path, pd.concat(frames)),
}
