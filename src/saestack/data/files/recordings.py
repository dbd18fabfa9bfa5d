"""Recordings cut into segments, one a row, with subfolders as classes."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import wavfile

from saestack.compute.arrays import Floats
from saestack.data.files.folders import names_and_classes, nesting_notes
from saestack.data.files.formats import RECORDING_SUFFIXES, contents_of, kind_of
from saestack.data.files.stream import as_frame
from saestack.data.files.table import RECORDING_COLUMN, Contents, ReadOptions, Table
from saestack.data.files.variables import list_variables
from saestack.data.images import find_files
from saestack.data.names import list_names
from saestack.errors import ParameterError

_SEGMENT = 1024  # samples
_SOUND = "sound at "


def contents(path: Path, options: ReadOptions) -> Contents:
    """The segments of each recording come in order, and never overlap."""
    files = find_files(path, RECORDING_SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"it holds no recordings ({', '.join(RECORDING_SUFFIXES)}).")
    n_bytes = 2 * sum(file.stat().st_size for file in files)
    return Contents(partial(_tables, path, files, options), n_bytes)


def _tables(
    path: Path, files: list[Path], options: ReadOptions, chunk_cells: int | None
) -> Iterator[Table]:
    length = _SEGMENT if options.segment is None else options.segment
    if length < 2:
        raise ParameterError(f"a segment needs two samples or more; got {length}.", "segment")
    names, classes = names_and_classes(path, files)
    nesting = nesting_notes(names)
    first, whose = list(options.channels or ()), "training" if options.channels else names[0]
    for number, (file, name) in enumerate(zip(files, names, strict=True)):
        channels = _channels(file, name, options, length)
        first = first or list(channels)
        if not _are_alike(list(channels), first):
            raise ParameterError(
                f"{name} has {list_names(list(channels))}, but {whose} has "
                f"{list_names(first)}. Recordings must have the same channels and rate.",
                "variable",
            )
        n_segments = min(map(len, channels.values())) // length
        samples = np.stack([each[: n_segments * length] for each in channels.values()], axis=1)
        frame = as_frame(samples.reshape(n_segments, -1))
        frame.insert(0, RECORDING_COLUMN, name)
        labels = None if classes is None else classes.take([number] * n_segments)
        notes = [f"segments of {length:,} samples of {list_names(list(channels))}", *nesting]
        table = Table(frame, labels, signal_shape=(length, len(first)), notes=notes, channels=first)
        yield from table.chunks(chunk_cells)


def _are_alike(ours: list[str], theirs: list[str]) -> bool:
    """Series may be named after their file, so order counts too. Sound is named by its rate."""
    if len(ours) != len(theirs):
        return False
    renamed = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return not any(
        a in theirs or (a.startswith(_SOUND) and b.startswith(_SOUND)) for a, b in renamed
    )


def _channels(file: Path, name: str, options: ReadOptions, length: int) -> dict[str, Floats]:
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
    if options.channels and channels.keys() >= {*options.channels}:
        return {key: channels[key] for key in options.channels}
    # A series that never falls is a clock or a label.
    return {key: row for key, row in channels.items() if (np.diff(row) < 0).any()} or channels


def _arrays(file: Path, options: ReadOptions) -> dict[str, NDArray[np.generic]]:
    kind = kind_of(file)
    if kind == "recordings":
        rate, sound = wavfile.read(file)
        if sound.dtype.kind in "iu":  # to run from −1 to 1, whatever the depth
            half = 2 ** (8 * sound.itemsize - 1)
            sound = sound.astype(np.float32) / half - (sound.dtype.kind == "u")
        return {f"{_SOUND}{rate} Hz": sound}
    if kind == "arrays":
        return {key: each.load() for key, each in list_variables(file).items()}
    (table,) = contents_of(file, replace(options, variable=None, segment=None)).tables(None)
    return {key: column.to_numpy() for key, column in table.frame.items()}
