"""The named arrays in a file, store or folder of shards, listed before they are loaded."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from saestack.data.files.idx import read_idx, read_idx_header
from saestack.data.files.stores import HDF5_SUFFIXES, is_zarr, shards
from saestack.data.files.table import import_extra
from saestack.data.files.tensors import list_tensors
from saestack.data.images import PICTURE_SUFFIXES, open_picture


@dataclass
class Variable:
    """An array in a file. ``load(index)`` gives ``array[index]``, reading no more if it can."""

    shape: tuple[int, ...]
    itemsize: int
    load: Callable[[tuple[slice, ...]], NDArray[np.generic]]
    chunks: tuple[int, ...] | None = None
    """The shape of the least that can be read, or None if that is all of it."""


def list_variables(path: Path) -> dict[str, Variable]:
    """Return a file's arrays by name; the only array of a .npy or IDX file is named ``""``."""
    path, suffix = path.absolute(), path.suffix.lower()  # a cluster's worker may do the loading
    if is_zarr(path):
        return dict(_zarr_variables(path))
    if suffix == ".npy" or path.is_dir():
        return {"": _npy_shards(shards(path))}
    if suffix in HDF5_SUFFIXES:
        return dict(_hdf5_variables(path))
    if suffix == ".npz":
        return dict(_npz_variables(path))
    if suffix == ".safetensors":
        return {
            name: Variable(each.shape, each.itemsize, each.__getitem__, (1,) * len(each.shape))
            for name, each in list_tensors(path).items()
        }
    if suffix == ".mat":
        return dict(_mat_variables(path))
    if suffix in PICTURE_SUFFIXES:
        return {"": _in_memory(np.asarray(open_picture(path)))}
    dtype, shape = read_idx_header(path)
    return {"": _loaded_once(shape, dtype.itemsize, partial(read_idx, path))}


def _loaded_once(shape: tuple[int, ...], itemsize: int, load: Callable[[], Any]) -> Variable:
    whole = cache(load)
    return Variable(shape, itemsize, lambda index: np.asarray(whole()[index]))


def _in_memory(array: NDArray[np.generic]) -> Variable:
    return _loaded_once(array.shape, array.itemsize, lambda: array)


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], int]:
    npy = np.lib.format
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    return shape, dtype.itemsize


def _npy_shards(files: list[Path]) -> Variable:
    shapes, dtypes = zip(*((a.shape, a.dtype) for a in map(_mapped, files)), strict=True)
    filled = [number for number, shape in enumerate(shapes) if shape[0]] or [0]
    row = shapes[filled[0]][1:]
    if odd := [number for number in filled if shapes[number][1:] != row]:
        raise ValueError(
            f"{files[odd[0]].name} holds an array of shape {shapes[odd[0]]}, unlike "
            f"{files[filled[0]].name}. Shards must have like rows; keep labels in another folder."
        )
    dtype = np.result_type(*{dtypes[number] for number in filled})
    starts = np.cumsum([0, *(shapes[number][0] for number in filled)])
    load = partial(_load_shards, [files[number] for number in filled], starts, dtype)
    return Variable((int(starts[-1]), *row), dtype.itemsize, load, (1,) * (1 + len(row)))


def _mapped(file: Path) -> NDArray[np.generic]:
    return np.atleast_1d(np.lib.format.open_memmap(file, "r"))


def _load_shards(
    files: list[Path],
    starts: NDArray[np.intp],
    dtype: np.dtype[np.generic],
    index: tuple[slice, ...],
) -> NDArray[np.generic]:
    start, stop, _ = index[0].indices(starts[-1])
    first, last = np.searchsorted(starts[1:-1], [start, stop - 1], side="right")
    # Mapped anew each time, so that no file stays open and earlier pages are let go.
    parts = [
        _mapped(files[i])[max(start - starts[i], 0) : stop - starts[i], *index[1:]]
        for i in range(first, last + 1)
    ]
    return np.asarray(np.concatenate(parts, dtype=dtype))


def _zarr_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    store = import_extra("zarr", "Zarr stores").open(path, mode="r")
    for name, node in [("", store)] if hasattr(store, "shape") else store.members(max_depth=None):
        if hasattr(node, "shape"):
            yield name, Variable(node.shape, node.dtype.itemsize, node.__getitem__, node.chunks)


def _hdf5_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    with import_extra("h5py", "HDF5 files").File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            if shape := getattr(node := file[name], "shape", None):
                load, chunks = (
                    _Loader(partial(_hdf5_array, path, name)),
                    node.chunks or (1,) * len(shape),
                )
                yield name, Variable(shape, node.dtype.itemsize, load, chunks)


@dataclass
class _Loader:
    """Opens an array once in each process that reads it."""

    open: Callable[[], Any]

    def __call__(self, index: tuple[slice, ...]) -> NDArray[np.generic]:
        return np.asarray(self._array[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.open,)

    @cached_property
    def _array(self) -> Any:
        return self.open()


def _hdf5_array(path: Path, name: str) -> Any:
    h5py = import_extra("h5py", "HDF5 files")
    node = h5py.File(path, "r")[name]
    return node.asstr() if h5py.check_string_dtype(node.dtype) else node


def _npz_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    def load(name: str) -> Any:
        with np.load(path) as arrays:
            return arrays[name]

    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            with archive.open(entry) as stream:
                name = entry.removesuffix(".npy")
                yield name, _loaded_once(*_npy_header(stream), partial(load, name))


def _mat_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    from scipy import io, sparse

    from saestack.data.files.mat import load_mat

    def load(name: str) -> NDArray[np.generic]:
        array = load_mat(path, [name])[name]
        return _cells_as_values(array.toarray() if sparse.issparse(array) else array)

    if io.matlab.matfile_version(str(path))[0] == 2:
        yield from _mat_73_variables(path)
        return
    for name, shape, kind in io.whosmat(path):
        if kind == "struct":
            yield from _struct_fields(name, load(name))
        elif kind not in ("function", "object", "opaque", "unknown"):
            itemsize = {"single": 4, "uint8": 1, "int16": 2, "uint16": 2}.get(kind, 8)
            yield name, _loaded_once(shape, itemsize, partial(load, name))


def _struct_fields(name: str, array: Any) -> Iterator[tuple[str, Variable]]:
    if not isinstance(array, np.ndarray):
        return
    if array.dtype.names is None:
        yield name, _in_memory(_cells_as_values(array))
    elif array.size == 1:
        for field in array.dtype.names:
            yield from _struct_fields(f"{name}.{field}", array[field].item())


def _cells_as_values(array: NDArray[np.generic]) -> NDArray[np.generic]:
    """Unwrap a cell array, in which each text or number is an array of its own."""
    if array.dtype != object:
        return array
    values = np.empty(array.shape, dtype=object)
    for index, cell in np.ndenumerate(array):
        values[index] = cell if np.size(cell) > 1 else cell.item() if np.size(cell) else None
    return values


def _mat_73_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    h5py = import_extra("h5py", "MATLAB 7.3 files")

    def matlab_class(node: Any) -> str:
        return bytes(node.attrs.get("MATLAB_class", b"")).decode()

    def value_of(cell: Any) -> Any:
        if cell.attrs.get("MATLAB_empty"):
            return np.empty(0)
        is_text = matlab_class(cell) == "char"
        return np.array(cell[()].astype("<u2").tobytes().decode("utf-16-le") if is_text else cell)

    def load(name: str, index: tuple[slice, ...]) -> NDArray[np.generic]:
        with h5py.File(path, "r") as file:
            # MATLAB stores columns first, so HDF5 has every array transposed.
            array: NDArray[np.generic] = file[name][index[::-1]].T
            if matlab_class(file[name]) != "cell":
                return array
            for place, reference in np.ndenumerate(array):
                array[place] = value_of(file[reference])
            return _cells_as_values(array)

    def walk(group: Any) -> Iterator[tuple[str, Variable]]:
        for key, node in group.items():
            if key.startswith("#") or {"MATLAB_sparse", "MATLAB_object_decode"} & set(node.attrs):
                continue
            if isinstance(node, h5py.Group):
                yield from walk(node)
            elif matlab_class(node) != "char" and not node.attrs.get("MATLAB_empty"):
                chunks, read = (node.chunks or (1,) * node.ndim)[::-1], partial(load, node.name)
                variable = Variable(node.shape[::-1], node.dtype.itemsize, read, chunks)
                yield node.name[1:].replace("/", "."), variable

    with h5py.File(path, "r") as file:
        yield from walk(file)
