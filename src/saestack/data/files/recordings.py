"""Recordings cut into segments, one a row, with subfolders as classes."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.io import wavfile

from saestack.compute.arrays import Floats
from saestack.data.files.formats import kind_of, reader_of
from saestack.data.files.stores import RECORDING_SUFFIXES
from saestack.data.files.table import RECORDING_COLUMN, ReadOptions, Table, rows_in_chunk
from saestack.data.files.variables import list_variables
from saestack.data.images import find_files
from saestack.data.names import list_names
from saestack.errors import ParameterError

_SEGMENT = 1024  # samples


def read(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    """Yield the segments of each recording in order. They never overlap."""
    tables = _tables(path, options, chunk_cells)
    if chunk_cells is not None:
        yield from tables
        return
    parts = list(tables)
    labels = None if parts[0].labels is None else pd.concat([part.labels for part in parts])
    yield replace(parts[0], frame=pd.concat([part.frame for part in parts]), labels=labels)


def estimate(path: Path, options: ReadOptions) -> int:
    """Return about how many bytes the table takes in memory."""
    return 2 * sum(file.stat().st_size for file in _files(path))


def _files(path: Path) -> list[Path]:
    if files := find_files(path, RECORDING_SUFFIXES) if path.is_dir() else [path]:
        return files
    raise ValueError(f"it holds no recordings ({', '.join(RECORDING_SUFFIXES)}).")


def _tables(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    length = _SEGMENT if options.segment is None else options.segment
    if length < 2:
        raise ParameterError(f"a segment needs two samples or more; got {length}.", "segment")
    files = _files(path)
    names = [file.relative_to(path if path.is_dir() else path.parent) for file in files]
    has_classes, first = any(name.parent.name for name in names), None
    for file, name in zip(files, names, strict=True):
        channels = _channels(file, name, options, length)
        first = first or list(channels)
        has_rate = file.suffix.lower() == ".wav"  # its channels are named by that
        if len(channels) != len(first) or (has_rate and list(channels) != first):
            raise ParameterError(
                f"{name} has {list_names(list(channels))}, but {names[0]} has "
                f"{list_names(first)}. Recordings must have the same channels.",
                "variable",
            )
        n_segments = min(map(len, channels.values())) // length
        samples = np.stack([each[: n_segments * length] for each in channels.values()], axis=1)
        segments = samples.reshape(n_segments, -1)
        notes = [f"segments of {length:,} samples of {list_names(first)}"]
        step = rows_in_chunk(*segments.shape, chunk_cells)
        for start in range(0, n_segments, step):
            frame = pd.DataFrame(segments[start : start + step]).rename(columns=str)
            frame.insert(0, RECORDING_COLUMN, name.as_posix())
            label = name.parent.as_posix() if name.parent.name else None
            labels = pd.DataFrame({"label": [label] * len(frame)}) if has_classes else None
            yield Table(frame, labels, signal_shape=(length, len(first)), notes=list(notes))


def _channels(file: Path, name: Path, options: ReadOptions, length: int) -> dict[str, Floats]:
    """The series whose names match ``variable``, in the order of their names."""
    found, channels = _arrays(file, options), {}
    for key in sorted(found):
        array = np.atleast_1d(np.squeeze(found[key]))
        is_series = array.dtype.kind in "iuf" and array.ndim <= 2 and max(array.shape) >= length
        if is_series and fnmatchcase(key, options.variable or "*"):
            rows = np.atleast_2d(array.T if len(array) == max(array.shape) else array)
            for number, row in enumerate(rows.astype(np.result_type(rows, np.float32)), start=1):
                channels[f"{key} {number}".strip() if len(rows) > 1 or not key else key] = row
    if not channels:
        held = list_names([f"{key} {np.shape(array)}".strip() for key, array in found.items()])
        named = f" named like {options.variable!r}" * bool(options.variable)
        raise ParameterError(
            f"{name} has no series of {length:,} numbers{named}. It holds {held}.",
            "variable" if named else "segment",
        )
    # A series that never falls is a clock or a label.
    return {key: row for key, row in channels.items() if (np.diff(row) < 0).any()} or channels


def _arrays(file: Path, options: ReadOptions) -> dict[str, NDArray[np.generic]]:
    kind = kind_of(file)
    if kind == "recordings":
        rate, sound = wavfile.read(file)
        if sound.dtype.kind in "iu":  # to run from −1 to 1, whatever the depth
            half = 2 ** (8 * sound.itemsize - 1)
            sound = sound.astype(np.float32) / half - (sound.dtype.kind == "u")
        return {f"sound at {rate} Hz": sound}
    if kind == "arrays":
        variables = list_variables(file).items()
        return {key: each.load((slice(None),) * len(each.shape)) for key, each in variables}
    (table,) = reader_of(file).read(file, replace(options, variable=None), None)
    return {key: column.to_numpy() for key, column in table.frame.items()}
