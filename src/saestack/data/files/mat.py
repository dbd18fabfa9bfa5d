"""Load a .mat file, but check it first: SciPy trusts its type codes, and a wrong one crashes it."""

import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from scipy import io

_HEADER_BYTES = 128
_ARRAY, _COMPRESSED = 14, 15
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _SPARSE, _LAST_PLAIN_CLASS = 1, 2, 3, 5, 15


def load_mat(path: Path, names: Sequence[str]) -> dict[str, Any]:
    """Return these variables, if every array in them has the parts that it claims."""
    with path.open("rb") as file:
        is_version_5 = io.matlab.matfile_version(file)[0] == 1
        for name, alone in io.matlab.varmats_from_mat(file) if is_version_5 else ():
            content = alone.getbuffer()
            order = "<" if content[_HEADER_BYTES - 2] == ord("I") else ">"
            for element in _elements(content[_HEADER_BYTES:], order) if name in names else ():
                _check(*element, order)
    found: dict[str, Any] = io.loadmat(path, variable_names=names, appendmat=False, spmatrix=False)
    for array in found.values():
        check_indices(array)
    return found


def check_indices(matrix: Any) -> None:
    """SciPy trusts a sparse matrix's indices too."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
        _require(bool((matrix.indptr[1:] >= matrix.indptr[:-1]).all()))


def _check(kind: int, body: memoryview, order: str) -> None:
    if kind == _COMPRESSED:
        _check(*next(_elements(memoryview(zlib.decompress(body)), order)), order)
    elif kind == _ARRAY and body:
        parts = list(_elements(body, order))
        flags, _ = struct.unpack(f"{order}II", parts[0][1])
        array_class, is_complex = flags & 0xFF, flags >> 11 & 1
        if array_class in (_CELL, _STRUCT, _OBJECT):
            shape = struct.unpack(f"{order}{len(parts[1][1]) // 4}i", parts[1][1])
            _require(math.prod(shape) <= len(body))
        elif array_class <= _LAST_PLAIN_CLASS:  # flags, shape and name come before the values
            _require(len(parts) == 4 + 2 * (array_class == _SPARSE) + is_complex)
            _require(len(parts[1][1]) >= 8 and {part[0] for part in parts} <= _VALUE_TYPES)
        for part in parts:
            _check(*part, order)


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    while content:
        kind, size = struct.unpack_from(f"{order}II", content)
        start, end = 8, 8 + size + (-size % 8 if kind != _COMPRESSED else 0)
        if kind >> 16:  # up to four bytes are packed into their tag
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        _require(start + size <= min(end, len(content)))
        yield kind, content[start : start + size]
        content = content[end:]


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("it is damaged or cut short. Save or fetch it again.")
