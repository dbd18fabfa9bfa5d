"""The named arrays in a file, store or folder of shards, listed before they are loaded."""

import json
import zipfile
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from scipy import io, sparse

from saestack.data.files.formats import HDF5_SUFFIXES, is_zarr, shards
from saestack.data.files.idx import idx_header, open_bytes, read_idx
from saestack.data.files.mat import load_mat
from saestack.data.files.table import import_extra
from saestack.data.images import PICTURE_SUFFIXES, open_picture

Array = NDArray[np.generic]
Index = tuple[slice, ...]

_NOT_ARRAYS = {"MATLAB_sparse", "MATLAB_object_decode", "MATLAB_empty", "char"}
_TENSOR_TYPES = {"BF16": "<u2", "BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)
}


class Variable(NamedTuple):
    """An array in a file."""

    shape: tuple[int, ...]
    itemsize: int
    read: Callable[[Index], Array]
    chunks: tuple[int, ...] | None = None
    """The shape of the least that can be read, even by a cluster's worker; None if that is all."""

    def load(self) -> Array:
        return np.asarray(self.read(()))


Variables = Iterator[tuple[str, Variable]]


def list_variables(path: Path) -> dict[str, Variable]:
    """Return a file's arrays by name; the only array of a .npy or IDX file is named ``""``."""
    path, suffix = path.absolute(), path.suffix.lower()  # a cluster's worker may do the loading
    if is_zarr(path):
        return dict(_zarr_arrays(path))
    if suffix == ".npy" or path.is_dir():
        return {"": _stacked(shards(path))}
    if suffix in HDF5_SUFFIXES or (suffix == ".mat" and io.matlab.matfile_version(path)[0] == 2):
        return dict(_hdf5_arrays(path, is_matlab=suffix == ".mat"))
    if suffix in _LISTERS:
        return dict(_LISTERS[suffix](path))
    if suffix in PICTURE_SUFFIXES:
        return {"": _held(np.asarray(open_picture(path)))}
    with open_bytes(path) as stream:
        shape, dtype = idx_header(stream)
    return {"": _when_read(shape, dtype.itemsize, partial(read_idx, path))}


def _held(array: Any, chunks: tuple[int, ...] | None = None) -> Variable:
    return Variable(array.shape, array.dtype.itemsize, array.__getitem__, chunks)


def _when_read(shape: tuple[int, ...], itemsize: int, load: Callable[[], Array]) -> Variable:
    """An array that is loaded whole, and once, when any part of it is first wanted."""
    loaded = cache(load)
    return Variable(shape, itemsize, lambda index: loaded()[index])


def _zarr_arrays(path: Path) -> Variables:
    store = import_extra("zarr", "Zarr stores").open(path, mode="r")
    nodes = [("", store)] if hasattr(store, "shape") else store.members(max_depth=None)
    return ((name, _held(node, node.chunks)) for name, node in nodes if hasattr(node, "shape"))


def _stacked(files: list[Path]) -> Variable:
    """The arrays of .npy files, one below the other."""
    found = [(file, array.shape, array.dtype) for file in files for array in [_mapped(file)]]
    kept, shapes, dtypes = zip(*[each for each in found if each[1][0]] or found, strict=True)
    for file, shape in zip(kept, shapes, strict=True):
        if shape[1:] != shapes[0][1:]:
            raise ValueError(
                f"{file.name} holds an array of shape {shape}, unlike {kept[0].name}. "
                "Shards must have like rows; keep labels in another folder."
            )
    starts, dtype = np.cumsum([0, *(shape[0] for shape in shapes)]), np.result_type(*{*dtypes})
    read = partial(_read_shards, kept, starts, dtype)
    return Variable((int(starts[-1]), *shape[1:]), dtype.itemsize, read, (1,) * len(shape))


def _read_shards(
    files: tuple[Path, ...], starts: NDArray[np.intp], dtype: np.dtype[np.generic], index: Index
) -> Array:
    rows, *others = index or [slice(None)]
    start, stop, _ = rows.indices(starts[-1])
    first, last = np.searchsorted(starts[1:-1], [start, stop - 1], side="right")
    # Mapped anew each time, so that no file stays open and earlier pages are let go.
    spans = {i: slice(max(start - starts[i], 0), stop - starts[i]) for i in range(first, last + 1)}
    return np.concatenate([_mapped(files[i])[spans[i], *others] for i in spans], dtype=dtype)


def _mapped(file: Path) -> Array:
    return np.atleast_1d(np.lib.format.open_memmap(file, "r"))


def _tensors(path: Path) -> Variables:
    """The file holds the length of a JSON header in 8 bytes, the header, and then the values."""
    try:
        safe_open(path, "np")  # it checks the header against the file, but can't read bfloat16
    except SafetensorError as error:
        raise ValueError(f"{path.name} is damaged ({error}).") from error
    with path.open("rb") as file:
        header, start = json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.tell()
    if "saestack_version" in (header.pop("__metadata__", None) or {}):
        raise ValueError("it is a saved model, not data.")
    for name, about in header.items():
        shape, kind = tuple(about["shape"]), about["dtype"]
        read = partial(_read_tensor, path, start + about["data_offsets"][0], shape, kind)
        yield name, Variable(shape, 8 if kind.endswith("64") else 4, read, (1,) * len(shape))


def _read_tensor(path: Path, start: int, shape: tuple[int, ...], kind: str, index: Index) -> Array:
    if kind not in _TENSOR_TYPES:
        raise ValueError(f"it has a tensor of type {kind}, which is not supported.")
    part = np.array(np.memmap(path, _TENSOR_TYPES[kind], "r", start, shape)[index])
    # NumPy has no bfloat16, which is the upper half of a float32.
    return (part.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else part


def _npz_arrays(path: Path) -> Variables:
    def load(name: str) -> Array:
        with np.load(path) as arrays:
            return np.asarray(arrays[name])

    npy = np.lib.format
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as stream:
                is_old = npy.read_magic(stream) == (1, 0)
                read = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
                shape, _, dtype = read(stream)
            yield name.removesuffix(".npy"), _when_read(shape, dtype.itemsize, partial(load, name))


def _mat_arrays(path: Path) -> Variables:
    def load(name: str) -> Array:
        array = load_mat(path, [name])[name]
        return _cells_as_values(array.toarray() if sparse.issparse(array) else array)

    for name, shape, kind in io.whosmat(path):
        if kind == "struct":
            yield from _struct_fields(name, load(name))
        elif kind not in ("function", "object", "opaque", "unknown"):
            itemsize = {"single": 4, "uint8": 1, "int16": 2, "uint16": 2}.get(kind, 8)
            yield name, _when_read(shape, itemsize, partial(load, name))


def _struct_fields(name: str, array: object) -> Variables:
    if isinstance(array, np.ndarray) and array.dtype.names is None:
        yield name, _held(_cells_as_values(array))
    elif isinstance(array, np.ndarray) and array.size == 1:
        for field in array.dtype.names or ():
            yield from _struct_fields(f"{name}.{field}", array[field].item())


def _cells_as_values(array: Array) -> Array:
    """Unwrap a cell array, in which each text or number is an array of its own."""

    def value(cell: Array) -> object:
        return cell if np.size(cell) > 1 else cell.item() if np.size(cell) else None

    return np.asarray(np.frompyfunc(value, 1, 1)(array)) if array.dtype == object else array


def _hdf5_arrays(path: Path, is_matlab: bool) -> Variables:
    """MATLAB 7.3 stores columns first, so that HDF5 has each of its arrays transposed."""
    with import_extra("h5py", "HDF5 and MATLAB 7.3 files").File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        for name in (name for name in names if not (is_matlab and name.startswith("#"))):
            node, order = file[name], -1 if is_matlab else 1
            is_no_array = _NOT_ARRAYS & {*node.attrs, *node.parent.attrs, _matlab_class(node)}
            if (shape := getattr(node, "shape", None)) and not (is_matlab and is_no_array):
                chunks = node.chunks or (1,) * len(shape)
                read = _Hdf5(path, name, order)
                variable = Variable(shape[::order], node.dtype.itemsize, read, chunks[::order])
                yield name.replace("/", ".") if is_matlab else name, variable


class _Hdf5:
    """Reads parts of an array. Each process opens the file once."""

    def __init__(self, path: Path, name: str, order: int) -> None:
        self.path, self.name, self.order = path, name, order

    def __reduce__(self) -> tuple[object, ...]:
        return _Hdf5, (self.path, self.name, self.order)

    @cached_property
    def node(self) -> Any:
        return import_extra("h5py", "HDF5 files").File(self.path, "r")[self.name]

    def __call__(self, index: Index) -> Array:
        node, is_text = self.node, import_extra("h5py", "HDF5 files").check_string_dtype
        array: Array = (node.asstr() if is_text(node.dtype) else node)[index[:: self.order]]
        if self.order < 0 and _matlab_class(node) == "cell":
            cells = np.frompyfunc(lambda place: _matlab_cell(node.file[place]), 1, 1)(array)
            array = _cells_as_values(cells)
        return array.T if self.order < 0 else array


def _matlab_class(node: Any) -> str:
    return bytes(node.attrs.get("MATLAB_class", b"")).decode()


def _matlab_cell(node: Any) -> Array:
    values = np.empty(0) if node.attrs.get("MATLAB_empty") else node[()]
    is_text = _matlab_class(node) == "char" and values.size
    return np.array(values.astype("<u2").tobytes().decode("utf-16-le") if is_text else values)


_LISTERS = {".safetensors": _tensors, ".npz": _npz_arrays, ".mat": _mat_arrays}
