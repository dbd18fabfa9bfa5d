"""A folder of pictures, one a row, with subfolders as classes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from saestack.data.files.table import ID_COLUMN, ReadOptions, Table, rows_in_chunk
from saestack.data.images import find_pictures, load_picture, picture_shape

_LEVELS = (0, 255)  # as IDX files have them


def read(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    """Yield the pictures in chunks."""
    files, shape, notes = _survey(path, options)
    black, white = options.levels or _LEVELS
    relative = [file.relative_to(path if path.is_dir() else path.parent) for file in files]
    classes = [name.parent.as_posix() if name.parent.name else None for name in relative]
    step = rows_in_chunk(len(files), prod(shape), chunk_cells)
    for start in range(0, len(files), step):
        chunk = slice(start, start + step)
        pixels = np.empty((len(files[chunk]), prod(shape)), np.float32)
        for row, file in zip(pixels, files[chunk], strict=True):
            row[:] = black + (white - black) * _resized(file, shape).ravel()
        frame = pd.DataFrame(pixels, columns=map(str, range(pixels.shape[1])), copy=False)
        frame.insert(0, ID_COLUMN, [name.as_posix() for name in relative[chunk]])
        labels = pd.DataFrame({"label": classes[chunk]}) if any(classes) else None
        yield Table(frame, labels=labels, image_shape=shape, notes=notes)


def estimate(path: Path, options: ReadOptions) -> int:
    """Return how many bytes the table takes in memory."""
    files, shape, _ = _survey(path, options)
    return len(files) * prod(shape) * 4


def write_pictures(
    chunks: Iterable[tuple[pd.DataFrame, NDArray[np.floating]]],
    folder: Path,
    shape: Sequence[int],
    levels: Sequence[float] | None,
) -> None:
    """Make a folder, whole or not at all, with a PNG for each row. IDs or positions name them."""
    if folder.exists() or not folder.absolute().parent.is_dir():
        raise ValueError(f"Can't write pictures to {folder}: name a new folder in an existing one.")
    black, white = levels or _LEVELS
    with TemporaryDirectory(prefix=".partial-", dir=folder.absolute().parent) as scratch:
        made = Path(scratch, "pictures").resolve()
        for ids, rows in chunks:
            pixels = np.clip((rows - black) * (255 / (white - black)), 0, 255).round()
            for name, row in zip(map(str, ids.get(ID_COLUMN, ids.index)), pixels, strict=True):
                file = (made / f"{name.removesuffix('.png')}.png").resolve()
                if not file.is_relative_to(made) or file.exists():
                    raise ValueError(f"The {ID_COLUMN} {name!r} repeats, or is no file's name.")
                file.parent.mkdir(parents=True, exist_ok=True)
                picture = np.atleast_3d(row.astype(np.uint8).reshape(shape))
                if picture.shape[2] > 4:  # channels first
                    picture = np.moveaxis(picture, 0, 2)
                Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(file)
        made.rename(folder)


def _survey(path: Path, options: ReadOptions) -> tuple[list[Path], tuple[int, ...], list[str]]:
    files = find_pictures(path) if path.is_dir() else [path]
    if options.image_shape is not None:
        shape = tuple(options.image_shape)
        if len(shape) < 2 or min(shape) < 1 or shape[2:] not in [(), (1,), (3,)]:
            raise ValueError(
                f"the image shape {shape} isn't (height, width) or (height, width, 3)."
            )
        return files, shape, []
    shapes = [picture_shape(file) for file in files]
    size, count = Counter(shape[:2] for shape in shapes).most_common(1)[0]
    notes = [f"resized {len(files) - count} of {len(files)} pictures to {size[0]} × {size[1]}"]
    return files, size + max(shape[2:] for shape in shapes), notes * (count < len(files))


def _resized(file: Path, shape: tuple[int, ...]) -> NDArray[np.float32]:
    picture = np.atleast_3d(load_picture(file, colour=shape[2:] == (3,)))
    if picture.shape[:2] == shape[:2]:
        return picture
    channels = [Image.fromarray(channel) for channel in np.moveaxis(picture, 2, 0)]
    size = shape[1], shape[0]
    return np.dstack(
        [np.asarray(channel.resize(size, Image.Resampling.BILINEAR)) for channel in channels]
    )
