"""Tell the files and folders that hold large data: HDF5, Zarr, and folders of shards."""

import re
from itertools import islice
from pathlib import Path

from saestack.data.images import PICTURE_SUFFIXES, find_files

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
PARQUET_SUFFIXES = (".parquet", ".pq")
RECORDING_SUFFIXES = (".wav", ".mat", ".npy", ".csv")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def shards(path: Path) -> list[Path]:
    """The .npy and Parquet files that a path stands for, with "part-2" before "part-10"."""
    files = [
        file.absolute()
        for file in (path.iterdir() if path.is_dir() else [path])
        if file.suffix.lower() in (".npy", *PARQUET_SUFFIXES) and not file.name.startswith(".")
    ]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


def files_of(*paths: Path | None) -> list[Path]:
    """These paths and their shards: what an output must not replace."""
    return [file for path in paths if path for file in (path, *shards(path))]


def kind_of_folder(path: Path) -> str:
    """Name the reader of a folder. A stray file, such as labels among pictures, doesn't count."""
    if is_zarr(path):
        return "arrays"
    files = shards(path)
    if not files and (recordings := find_files(path, RECORDING_SUFFIXES)):
        is_most = len(recordings) > len(find_files(path, PICTURE_SUFFIXES))
        return "recordings" if is_most else "folders"
    pictures = (file for file in path.rglob("*") if file.suffix.lower() in PICTURE_SUFFIXES)
    if not files or next(islice(pictures, len(files), None), None):
        return "folders"
    kinds = {"arrays" if file.suffix.lower() == ".npy" else "parquet" for file in files}
    if len(kinds) > 1:
        raise ValueError("it has both .npy and Parquet files. Keep each kind in its own folder.")
    return kinds.pop()
