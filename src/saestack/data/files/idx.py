"""The IDX format of MNIST: two zero bytes, a type, a rank, the sizes, then big-endian values."""

from __future__ import annotations

import gzip
import io
import math
import os
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_RANK = 8
_PIECE = 1 << 24
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


def is_gzip(path: Path) -> bool:
    """Tell gzip by its content: browsers unzip a download and keep its name."""
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> io.BufferedIOBase:
    """Open a file, plain or gzipped."""
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def starts_as_idx(start: bytes) -> bool:
    """Tell whether a file's first bytes are those of an IDX file."""
    return (
        len(start) >= 4
        and start[:2] == b"\0\0"
        and start[2] in _TYPES
        and 0 < start[3] <= _MAX_RANK
    )


def read_idx_header(path: Path) -> tuple[np.dtype[np.generic], tuple[int, ...]]:
    """Return the type and shape that an IDX file claims."""
    with open_bytes(path) as stream:
        start = stream.read(4)
        if not starts_as_idx(start) or len(sizes := stream.read(4 * start[3])) < 4 * start[3]:
            raise ValueError(f"{path} doesn't start with an IDX header.")
    return np.dtype(_TYPES[start[2]]), struct.unpack(f">{start[3]}I", sizes)


def read_idx(path: str | os.PathLike[str]) -> NDArray[np.generic]:
    """Return the array in an IDX file, plain or gzipped."""
    try:
        dtype, shape = read_idx_header(Path(path))
        promised = math.prod(shape) * dtype.itemsize
        with open_bytes(Path(path)) as stream:
            stream.seek(4 + 4 * len(shape))
            # In pieces, so that memory follows what the file holds and not what it claims.
            content = bytearray()
            while len(content) <= promised and (piece := stream.read(_PIECE)):
                content += piece
    except GZIP_ERRORS as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Fetch it again.") from error
    if len(content) != promised or not promised:
        raise ValueError(
            f"{path} is damaged or cut short: its header gives the shape {shape}, or "
            f"{promised:,} bytes, but {len(content):,} follow. Fetch it again."
        )
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
