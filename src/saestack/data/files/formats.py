"""Which module reads which file or folder.

A reader is a module of this package, imported only for a file of its kind. Its function
``contents(path, options)`` looks at the file, and returns `Contents`.
"""

import re
import zipfile
from importlib import import_module
from pathlib import Path

from saestack.data.files.idx import open_bytes, starts_as_idx
from saestack.data.files.table import Contents, ReadOptions, import_extra
from saestack.data.images import PICTURE_SUFFIXES, find_files

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
RECORDING_SUFFIXES = (".wav", ".mat", ".npy", ".csv")
# Readers, and the endings of their files' names.
FORMATS: dict[str, tuple[str, ...]] = {
    "recordings": (".wav",),
    "sparse": (".h5ad", ".mtx", ".mtx.gz", ".svm", ".libsvm", ".svmlight"),
    "arrays": (".npy", ".npz", ".mat", ".safetensors", *HDF5_SUFFIXES),
    "sheets": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "folders": tuple(PICTURE_SUFFIXES),
}
_NOT_TEXT = (".json", ".jsonl", ".xml", ".html", ".arff", ".zip", ".pkl")
_LIBSVM_ROW = re.compile(rb"[-+.\de]+(\s+qid:\d+)?(\s+(0|[1-9]\d*):[-+.\deE]+)*")
_HEAD_BYTES = 2**18


def contents_of(path: Path, options: ReadOptions) -> Contents:
    """Look at a file with its reader. Anything that is to be cut into segments is a recording."""
    kind = kind_of(path) if options.segment is None else "recordings"
    contents: Contents = import_module(f"saestack.data.files.{kind}").contents(path, options)
    return contents


def kind_of(path: Path) -> str:
    """Name the reader of a file or folder."""
    if path.is_dir():
        return "arrays" if is_zarr(path) else _kind_of_folder(path)
    if not path.is_file():
        raise ValueError("it is a pipe or a device. Save the data to a file first.")
    if not path.stat().st_size:
        raise ValueError("it is empty.")
    for kind, endings in FORMATS.items():
        if path.name.lower().endswith(endings):
            return "sparse" if _holds_sparse_matrix(path) else kind
    if path.suffix.lower() in _NOT_TEXT:
        raise ValueError(f"saestack doesn't read data from {path.suffix} files. Save it as CSV.")
    with open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    return "arrays" if starts_as_idx(head) else "sparse" if _is_libsvm(head) else "text"


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def shards(path: Path) -> list[Path]:
    """The .npy and Parquet files that a path stands for, with "part-2" before "part-10"."""
    files = [
        file.absolute()
        for file in (path.iterdir() if path.is_dir() else [path])
        if file.suffix.lower() in (".npy", *FORMATS["parquet"]) and not file.name.startswith(".")
    ]
    return sorted(files, key=lambda file: by_number(file.name))


def by_number(name: str) -> list[str]:
    """A key that sorts paths by the value of their numbers."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name).split("/")


def files_of(*paths: Path | None) -> list[Path]:
    """These paths and their shards: what an output must not replace."""
    return [file for path in paths if path for file in (path, *shards(path))]


def _kind_of_folder(path: Path) -> str:
    """A stray file, such as labels among pictures, doesn't count."""
    files, n_pictures = shards(path), len(find_files(path, PICTURE_SUFFIXES))
    if len(files) < max(n_pictures, 1):
        n_recordings = 0 if files else len(find_files(path, RECORDING_SUFFIXES))
        if not n_pictures + n_recordings:
            raise ValueError("it holds no pictures, recordings or shards. Name a file in it.")
        return "recordings" if n_recordings > n_pictures else "folders"
    kinds = {"arrays" if file.suffix.lower() == ".npy" else "parquet" for file in files}
    if len(kinds) > 1:
        raise ValueError("it has both .npy and Parquet files. Keep each kind in its own folder.")
    return kinds.pop()


def _holds_sparse_matrix(path: Path) -> bool:
    """Tell SciPy's and 10x's files from dense ones with the same endings."""
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            return {"format.npy", "shape.npy", "data.npy"} <= {*archive.namelist()}
    if path.suffix.lower() == ".h5":
        with import_extra("h5py", "HDF5 files").File(path, "r") as file:
            return any(f"{group}/barcodes" in file and f"{group}/indptr" in file for group in file)
    return False


def _is_libsvm(head: bytes) -> bool:
    """Tell whether the first lines are each a number, and then pairs such as 12:0.5."""
    lines = head.splitlines()[: -1 if len(head) == _HEAD_BYTES else None][:50]
    rows = [row for line in lines if (row := line.partition(b"#")[0].strip())]
    return any(row.count(b":") > 1 for row in rows) and all(map(_LIBSVM_ROW.fullmatch, rows))
