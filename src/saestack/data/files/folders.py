"""A folder of pictures, one a row, with subfolders as classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from saestack.data.files.stream import as_frame
from saestack.data.files.table import ID_COLUMN, Contents, ReadOptions, Table, in_slices
from saestack.data.images import find_pictures, load_picture, picture_shape
from saestack.errors import ParameterError

_LEVELS = (0, 255)  # as IDX files have them


def contents(path: Path, options: ReadOptions) -> Contents:
    files = find_pictures(path) if path.is_dir() else [path]
    (names, labels), (shape, notes) = names_and_classes(path, files), _shape(files, options)
    black, white = options.levels or _LEVELS
    notes += nesting_notes(names)

    def read(span: slice) -> pd.DataFrame:
        pixels = np.empty((len(files[span]), prod(shape)), np.float32)
        for row, file in zip(pixels, files[span], strict=True):
            row[:] = black + (white - black) * _resized(file, shape).ravel()
        frame = as_frame(pixels)
        frame.insert(0, ID_COLUMN, names[span])
        return frame

    about = Table(pd.DataFrame(), labels, image_shape=shape, notes=notes)
    return in_slices(about, read, (len(files), 1, prod(shape)), 4)


def names_and_classes(path: Path, files: list[Path]) -> tuple[list[str], pd.DataFrame | None]:
    """Each file's path within the folder, and its subfolder if any has one."""
    names = [file.relative_to(path if path.is_dir() else path.parent).as_posix() for file in files]
    classes = [name.rpartition("/")[0] or None for name in names]
    return names, pd.DataFrame({"label": classes}) if any(classes) else None


def nesting_notes(names: list[str]) -> list[str]:
    """In train/cat the class is the inner folder, and in faulty/run1 the outer, so both stay."""
    label = next((name.rpartition("/")[0] for name in names if name.count("/") > 1), None)
    if label is None:
        return []
    remedy = "for other classes, name a folder further down, or give a file of labels"
    return [f"subfolders are nested, so a label is a path like {label!r}: {remedy}"]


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


def _shape(files: list[Path], options: ReadOptions) -> tuple[tuple[int, ...], list[str]]:
    if options.image_shape is not None:
        shape = tuple(options.image_shape)
        if len(shape) < 2 or min(shape) < 1 or shape[2:] not in [(), (1,), (3,)]:
            message = f"the image shape {shape} isn't (height, width) or (height, width, 3)."
            raise ParameterError(message, "image_shape")
        return shape, []
    shapes = [picture_shape(file) for file in files]
    size, count = Counter(shape[:2] for shape in shapes).most_common(1)[0]
    notes = [f"resized {len(files) - count} of {len(files)} pictures to {size[0]} × {size[1]}"]
    return size + max(shape[2:] for shape in shapes), notes * (count < len(files))


def _resized(file: Path, shape: tuple[int, ...]) -> NDArray[np.float32]:
    picture = np.atleast_3d(load_picture(file, colour=shape[2:] == (3,)))
    if picture.shape[:2] == shape[:2]:
        return picture
    channels = map(Image.fromarray, np.moveaxis(picture, 2, 0))
    resized = [each.resize((shape[1], shape[0]), Image.Resampling.BILINEAR) for each in channels]
    return np.dstack(list(map(np.asarray, resized)))
