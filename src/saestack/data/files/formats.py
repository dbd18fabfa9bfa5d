"""Which module reads which file.

A reader is a module of this package, imported only for a file of its kind. It has

- ``read(path, options, chunk_cells)``, which yields `Table`s: just one if ``chunk_cells`` is None;

and it may have

- ``accepts(path)``, to tell its files from others with the same ending;
- ``estimate(path, options)``, the bytes that the table takes, if the file's size is no guide;
- ``pieces(path, options)``, if any part of the rows can be read alone.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from saestack.data.files.idx import open_bytes, starts_as_idx
from saestack.data.files.stores import HDF5_SUFFIXES, PARQUET_SUFFIXES, kind_of_folder
from saestack.data.images import PICTURE_SUFFIXES

# Readers, and the endings of their files' names. The first that accepts a file reads it.
FORMATS: dict[str, tuple[str, ...]] = {
    "recordings": (".wav",),
    "arrays": (".npy", ".npz", ".mat", ".safetensors", *HDF5_SUFFIXES),
    "sheets": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": PARQUET_SUFFIXES,
    "folders": tuple(PICTURE_SUFFIXES),
}
_NOT_TEXT = (".json", ".jsonl", ".xml", ".html", ".arff", ".zip", ".pkl")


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
        return "arrays" if starts_as_idx(stream.read(4)) else "text"


def reader_of(path: Path, segment: int | None = None) -> ModuleType:
    """Anything that is to be cut into segments is a recording."""
    return _module(kind_of(path) if segment is None else "recordings")


def _module(kind: str) -> ModuleType:
    return import_module(f"saestack.data.files.{kind}")
