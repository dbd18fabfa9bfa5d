"""Pictures as arrays of numbers from 0 to 1."""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

PICTURE_SUFFIXES = frozenset(
    {".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)


def load_picture(
    path: str | os.PathLike[str], *, colour: bool | None = False
) -> NDArray[np.float32]:
    """Read a picture, turned upright, with anything transparent laid over white.

    Parameters
    ----------
    path : path
    colour : bool or None, default=False
        Whether to give red, green and blue or one grey level. None follows the file.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3)
        8-bit and 16-bit levels are scaled to run from 0 to 1; floats stay as they are.
    """
    image = open_picture(path)
    if colour is None:
        colour = _has_colour(image)
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow's own conversion would clip these at 255.
        grey = np.asarray(image, dtype=np.float32) / np.float32(1 if image.mode == "F" else 65535)
        return np.stack([grey] * 3, axis=-1) if colour else grey
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB" if colour else "L"), dtype=np.float32) / np.float32(255)


def load_pictures(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *, colour: bool = False
) -> list[NDArray[np.float32]]:
    """Read the pictures in the given files and folders, as `load_picture` does, into a list."""
    found: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        found += find_pictures(path) if path.is_dir() else [path]
    return [load_picture(path, colour=colour) for path in found]


def load_photos() -> list[NDArray[np.float32]]:
    """Return the eight grey photographs that come with the package, as 2-D arrays.

    They are public domain or CC0; ``photos/CREDITS.txt`` in the package names their makers.
    """
    return load_pictures(Path(__file__).with_name("photos"))


def find_pictures(folder: Path) -> list[Path]:
    """List the pictures in a folder and below it, as `find_files` does."""
    if found := find_files(folder, PICTURE_SUFFIXES):
        return found
    raise ValueError(f"{folder} holds no pictures ({', '.join(sorted(PICTURE_SUFFIXES))}).")


def find_files(folder: Path, suffixes: Container[str]) -> list[Path]:
    """List such files in a folder and below it, sorted, without hidden ones."""
    found = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        above = {path.resolve() for path in (Path(parent), *Path(parent).parents)}
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX"))
            and Path(parent, name).resolve() not in above  # a link back up would repeat them all
        ]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found)


def open_picture(path: str | os.PathLike[str]) -> Image.Image:
    """Return a file's picture, decoded and upright, with its stored pixel values."""
    with _opened(path) as image:
        return ImageOps.exif_transpose(image)


def picture_shape(path: Path) -> tuple[int, ...]:
    """Return the shape that ``load_picture(path, colour=None)`` gives."""
    with _opened(path) as image:
        sideways = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        size = image.size if sideways else image.size[::-1]
        return (*size, 3) if _has_colour(image) else size


def _has_colour(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) != "L"


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    with Path(path).open("rb") as stream:
        try:
            yield Image.open(stream)
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"{path} can't be read as a picture: {error}") from error
