"""The MNIST digits of LeCun, Cortes and Burges."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saestack.data.files.idx import read_idx

Digits = tuple[NDArray[np.float32], NDArray[np.int64]]

_N_TRAIN = 60_000


class Mnist(NamedTuple):
    """Images, one a row with pixels from 0 to 1, and their digits."""

    X_train: NDArray[np.float32]
    y_train: NDArray[np.int64]
    X_test: NDArray[np.float32]
    y_test: NDArray[np.int64]


def load_mnist(folder: str | os.PathLike[str] | None = None) -> Mnist:
    """Return MNIST as ``X_train, y_train, X_test, y_test``.

    Each of the 60,000 and 10,000 images is a float32 row of 784 pixels, from 0 to 1.

    Parameters
    ----------
    folder : path, optional
        A folder with the four IDX files, plain or gzipped, under their usual names, such as
        ``train-images-idx3-ubyte.gz``. Without it, scikit-learn fetches the data from OpenML
        and keeps a copy.
    """
    if folder is not None:
        return Mnist(*_read(Path(folder), "train"), *_read(Path(folder), "t10k"))
    from sklearn.datasets import fetch_openml

    try:
        fetched = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
    except OSError as error:
        raise OSError(
            f"MNIST couldn't be fetched from OpenML ({error}). Give a folder with its IDX files."
        ) from error
    X, y = _as_rows(*fetched)
    return Mnist(X[:_N_TRAIN], y[:_N_TRAIN], X[_N_TRAIN:], y[_N_TRAIN:])


def _read(folder: Path, part: str) -> Digits:
    images = read_idx(_find(folder, f"{part}-images-idx3-ubyte"))
    digits = read_idx(_find(folder, f"{part}-labels-idx1-ubyte"))
    if digits.shape != images.shape[:1]:
        raise ValueError(f"{folder} has {len(images)} {part} images but {digits.size} labels.")
    return _as_rows(images, digits)


def _find(folder: Path, name: str) -> Path:
    # Unzipping tools make "images.idx3-ubyte" of "images-idx3-ubyte.gz", or a folder of that name.
    pattern = re.compile(name.replace("-", "[-._]") + r"(\.gz)?")
    for path in [*sorted(folder.glob("*")), *sorted(folder.glob("*/*"))]:
        if pattern.fullmatch(path.name) and path.is_file():
            return path
    raise FileNotFoundError(f"{folder} has no file {name} or {name}.gz.")


def _as_rows(images: NDArray[np.generic], digits: NDArray[np.generic]) -> Digits:
    pixels = np.divide(images.reshape(len(images), -1), 255, dtype=np.float32)
    return pixels, digits.astype(np.int64)
