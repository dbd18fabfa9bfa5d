"""Which module reads which file.

A reader is a module of this package, imported only for a file of its kind. It has

- ``read(path, options, chunk_cells)``, which yields `Table`s: just one if ``chunk_cells`` is None;

and it may have

- ``accepts(path)``, to tell its files from others with the same ending;
- ``estimate(path, options)``, the bytes that the table takes, if the file's size is no guide;
- ``pieces(path, options)``, if any part of the rows can be read alone.
"""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

from saestack.data.files.idx import open_bytes, starts_as_idx
from saestack.data.files.stores import HDF5_SUFFIXES, PARQUET_SUFFIXES, kind_of_folder
from saestack.data.images import PICTURE_SUFFIXES

# Readers, and the endings of their files' names. The first that accepts a file reads it.
FORMATS: dict[str, tuple[str, ...]] = {
    "recordings": (".wav",),
    "sparse": (".h5ad", ".h5", ".npz", ".mtx", ".mtx.gz", ".svm", ".libsvm", ".svmlight"),
    "arrays": (".npy", ".npz", ".mat", ".safetensors", *HDF5_SUFFIXES),
    "sheets": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": PARQUET_SUFFIXES,
    "folders": tuple(PICTURE_SUFFIXES),
}
_NOT_TEXT = (".json", ".jsonl", ".xml", ".html", ".arff", ".zip", ".pkl")
_LIBSVM_ROW = re.compile(rb"[-+.\de]+(\s+qid:\d+)?(\s+(0|[1-9]\d*):[-+.\deE]+)*")
_HEAD_BYTES = 2**18


def kind_of(path: Path) -> str:
    """Name the reader of a file or folder."""
    if path.is_dir():
        return kind_of_folder(path)
    if not path.is_file():
        raise ValueError("it is a pipe or a device. Save the data to a file first.")
    if not path.stat().st_size:
        raise ValueError("it is empty.")
    name = path.name.lower()
    for kind, endings in FORMATS.items():
        if name.endswith(endings) and getattr(_module(kind), "accepts", bool)(path):
            return kind
    if name.endswith(_NOT_TEXT):
        raise ValueError(f"saestack doesn't read data from {path.suffix} files. Save it as CSV.")
    with open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    return "arrays" if starts_as_idx(head[:4]) else "sparse" if _is_libsvm(head) else "text"


def reader_of(path: Path, segment: int | None = None) -> ModuleType:
    """Anything that is to be cut into segments is a recording."""
    return _module(kind_of(path) if segment is None else "recordings")


def _is_libsvm(head: bytes) -> bool:
    """Tell whether the first lines are each a number, and then pairs such as 12:0.5."""
    lines = head.splitlines()[: -1 if len(head) == _HEAD_BYTES else None][:50]
    rows = [row for line in lines if (row := line.partition(b"#")[0].strip())]
    return any(row.count(b":") > 1 for row in rows) and all(map(_LIBSVM_ROW.fullmatch, rows))


def _module(kind: str) -> ModuleType:
    return import_module(f"saestack.data.files.{kind}")
