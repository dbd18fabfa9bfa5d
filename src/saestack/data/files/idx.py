"""The IDX format of MNIST: two zero bytes, a type, a rank, the sizes, then big-endian values."""

import gzip
import io
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_STARTS = tuple(bytes([0, 0, kind, rank]) for kind in _TYPES for rank in range(1, 9))


def is_gzip(path: Path) -> bool:
    """Tell gzip by its content: browsers unzip a download and keep its name."""
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> io.BufferedIOBase:
    """Open a file, plain or gzipped."""
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def starts_as_idx(head: bytes) -> bool:
    return head.startswith(_STARTS)


def idx_header(stream: io.BufferedIOBase) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    """Read the shape and type that a file claims."""
    if not starts_as_idx(start := stream.read(4)):
        raise ValueError("it doesn't start with an IDX header")
    return struct.unpack(f">{start[3]}I", stream.read(4 * start[3])), np.dtype(_TYPES[start[2]])


def read_idx(path: Path) -> NDArray[np.generic]:
    """Return the array in an IDX file, plain or gzipped."""
    try:
        with open_bytes(path) as stream:
            shape, dtype = idx_header(stream)
            values = np.frombuffer(stream.read(), dtype)
        if not 0 < len(values) == math.prod(shape):
            raise ValueError(f"{len(values):,} values follow a header for the shape {shape}")
    except (ValueError, struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Fetch it again.") from error
    return values.reshape(shape).astype(dtype.newbyteorder("="))
