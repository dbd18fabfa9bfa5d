"""The named arrays in a file, store or folder of shards, listed before they are loaded."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import io, sparse

from saestack.data.files.formats import HDF5_SUFFIXES, is_zarr, shards
from saestack.data.files.idx import idx_header, open_bytes, read_idx
from saestack.data.files.mat import load_mat
from saestack.data.files.table import import_extra
from saestack.data.files.tensors import list_tensors
from saestack.data.images import PICTURE_SUFFIXES, open_picture

Array = NDArray[np.generic]
Index = tuple[slice, ...]

_NOT_ARRAYS = {"MATLAB_sparse", "MATLAB_object_decode", "MATLAB_empty", "char"}


class Stored(Protocol):
    def __getitem__(self, index: Index, /) -> ArrayLike: ...


@dataclass
class Variable:
    """An array in a file, which each process that reads it opens once."""

    shape: tuple[int, ...]
    itemsize: int
    open: Callable[[], Stored]
    chunks: tuple[int, ...] | None = None
    """The shape of the least that can be read, or None if that is all of it."""

    def load(self, index: Index = ()) -> Array:
        return np.asarray(self._opened[index])

    def __reduce__(self) -> tuple[object, ...]:
        return Variable, (self.shape, self.itemsize, self.open, self.chunks)

    @cached_property
    def _opened(self) -> Stored:
        return self.open()


def list_variables(path: Path) -> dict[str, Variable]:
    """Return a file's arrays by name; the only array of a .npy or IDX file is named ``""``."""
    path, suffix = path.absolute(), path.suffix.lower()  # a cluster's worker may do the loading
    if is_zarr(path):
        store = import_extra("zarr", "Zarr stores").open(path, mode="r")
        nodes = [("", store)] if hasattr(store, "shape") else store.members(max_depth=None)
        arrays = [(name, node) for name, node in nodes if hasattr(node, "shape")]
        return {name: _held(node, node.dtype.itemsize, node.chunks) for name, node in arrays}
    if suffix == ".npy" or path.is_dir():
        array = _Shards(shards(path))
        return {"": _held(array, array.dtype.itemsize, (1,) * len(array.shape))}
    if suffix == ".safetensors":
        tensors = list_tensors(path).items()
        return {name: _held(each, each.itemsize, (1,) * len(each.shape)) for name, each in tensors}
    if suffix in HDF5_SUFFIXES or (suffix == ".mat" and io.matlab.matfile_version(path)[0] == 2):
        return dict(_hdf5_variables(path, is_matlab=suffix == ".mat"))
    if suffix == ".npz":
        return dict(_npz_variables(path))
    if suffix == ".mat":
        return dict(_mat_variables(path))
    if suffix in PICTURE_SUFFIXES:
        return {"": _held(np.asarray(open_picture(path)), 1)}
    with open_bytes(path) as stream:
        shape, dtype = idx_header(stream)
    return {"": Variable(shape, dtype.itemsize, partial(read_idx, path))}


def _held(array: Any, itemsize: int, chunks: tuple[int, ...] | None = None) -> Variable:
    return Variable(array.shape, itemsize, partial(_itself, array), chunks)


def _itself(array: Stored) -> Stored:
    return array  # unlike a lambda, this can be pickled


class _Shards:
    """The arrays of .npy files, one below the other."""

    def __init__(self, files: list[Path]) -> None:
        found = {file: (array.shape, array.dtype) for file in files for array in [_mapped(file)]}
        self.files = [file for file in files if found[file][0][0]] or files[:1]
        shapes, dtypes = zip(*map(found.__getitem__, self.files), strict=True)
        for file, shape in zip(self.files, shapes, strict=True):
            if shape[1:] != shapes[0][1:]:
                raise ValueError(
                    f"{file.name} holds an array of shape {shape}, unlike {self.files[0].name}. "
                    "Shards must have like rows; keep labels in another folder."
                )
        self.starts = np.cumsum([0, *(shape[0] for shape in shapes)])
        self.shape, self.dtype = (int(self.starts[-1]), *shapes[0][1:]), np.result_type(*{*dtypes})

    def __getitem__(self, index: Index) -> Array:
        (rows, *others), starts = index or [slice(None)], self.starts
        start, stop, _ = rows.indices(self.shape[0])
        first, last = np.searchsorted(starts[1:-1], [start, stop - 1], side="right")
        # Mapped anew each time, so that no file stays open and earlier pages are let go.
        parts = [
            _mapped(self.files[i])[max(start - starts[i], 0) : stop - starts[i], *others]
            for i in range(first, last + 1)
        ]
        return np.concatenate(parts, dtype=self.dtype)


def _mapped(file: Path) -> Array:
    return np.atleast_1d(np.lib.format.open_memmap(file, "r"))


def _npz_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    def load(name: str) -> Array:
        with np.load(path) as arrays:
            return np.asarray(arrays[name])

    npy = np.lib.format
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            with archive.open(entry) as stream:
                is_old = npy.read_magic(stream) == (1, 0)
                read = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
                shape, _, dtype = read(stream)
            yield entry.removesuffix(".npy"), Variable(shape, dtype.itemsize, partial(load, entry))


def _mat_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    def load(name: str) -> Array:
        array = load_mat(path, [name])[name]
        return _cells_as_values(array.toarray() if sparse.issparse(array) else array)

    for name, shape, kind in io.whosmat(path):
        if kind == "struct":
            yield from _struct_fields(name, load(name))
        elif kind not in ("function", "object", "opaque", "unknown"):
            itemsize = {"single": 4, "uint8": 1, "int16": 2, "uint16": 2}.get(kind, 8)
            yield name, Variable(shape, itemsize, partial(load, name))


def _struct_fields(name: str, array: object) -> Iterator[tuple[str, Variable]]:
    if not isinstance(array, np.ndarray):
        return
    if array.dtype.names is None:
        yield name, _held(_cells_as_values(array), array.itemsize)
    elif array.size == 1:
        for field in array.dtype.names:
            yield from _struct_fields(f"{name}.{field}", array[field].item())


def _cells_as_values(array: Array) -> Array:
    """Unwrap a cell array, in which each text or number is an array of its own."""
    if array.dtype != object:
        return array
    values = np.empty(array.shape, dtype=object)
    for index, cell in np.ndenumerate(array):
        values[index] = cell if np.size(cell) > 1 else cell.item() if np.size(cell) else None
    return values


def _hdf5_variables(path: Path, is_matlab: bool) -> Iterator[tuple[str, Variable]]:
    """MATLAB 7.3 stores columns first, so that HDF5 has each of its arrays transposed."""
    with import_extra("h5py", "HDF5 and MATLAB 7.3 files").File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        for name in (name for name in names if not (is_matlab and name.startswith("#"))):
            node, order = file[name], -1 if is_matlab else 1
            is_no_array = _NOT_ARRAYS & {*node.attrs, *node.parent.attrs, _matlab_class(node)}
            if (shape := getattr(node, "shape", None)) and not (is_matlab and is_no_array):
                chunks, opener = node.chunks or (1,) * len(shape), partial(_Hdf5, path, name, order)
                variable = Variable(shape[::order], node.dtype.itemsize, opener, chunks[::order])
                yield name.replace("/", ".") if is_matlab else name, variable


class _Hdf5:
    def __init__(self, path: Path, name: str, order: int) -> None:
        h5py = import_extra("h5py", "HDF5 files")
        self.node, self.order = h5py.File(path, "r")[name], order
        self.values = self.node.asstr() if h5py.check_string_dtype(self.node.dtype) else self.node

    def __getitem__(self, index: Index) -> Array:
        array = np.asarray(self.values[index[:: self.order]])
        if _matlab_class(self.node) == "cell":
            for place, reference in np.ndenumerate(array):
                array[place] = _matlab_cell(self.node.file[reference])
            array = _cells_as_values(array)
        return array.T if self.order < 0 else array


def _matlab_class(node: Any) -> str:
    return bytes(node.attrs.get("MATLAB_class", b"")).decode()


def _matlab_cell(node: Any) -> Array:
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    is_text = _matlab_class(node) == "char"
    return np.array(node[()].astype("<u2").tobytes().decode("utf-16-le") if is_text else node)
