"""A tree of plain data as JSON and named tensors, and back. docs/model-file.md lists the nodes."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

_NODE_BYTES = 16


class Objects(Protocol):
    """The classes that a tree may hold besides plain data, each under a name of its own."""

    def take_apart(self, value: Any) -> tuple[str, dict[str, Any]] | None:
        """Return an object's name and state, or None if its class isn't allowed."""

    def build(self, name: str, state: dict[str, Any]) -> Any:
        """Return the object again, or raise ValueError."""


class Flattener:
    """Makes strict JSON data, and the `tensors` that it names. Equal arrays share one tensor."""

    def __init__(self, objects: Objects | None) -> None:
        self.tensors: Tensors = {}
        self._objects = objects
        self._name_of: dict[object, str] = {}
        # The object is held too, so that no other can take its id.
        self._seen: dict[int, tuple[int, object]] = {}

    def node(self, value: object, path: str = "model") -> object:
        if isinstance(value, np.generic):
            item = value.astype(np.int64).item() if value.dtype.kind in "mM" else value.item()
            return {"scalar": self.node(item, path), "dtype": value.dtype.str}
        if type(value) is float and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, np.dtype):
            return {"type": value.str}
        if type(value) is list or type(value) is tuple:
            items = [self.node(item, f"{path}.{i}") for i, item in enumerate(value)]
            return items if type(value) is list else {"tuple": items}
        if isinstance(value, Mapping):
            pairs = value.items()
            return {"dict": [[self.node(k, path), self.node(v, f"{path}.{k}")] for k, v in pairs]}
        if isinstance(value, np.ndarray):
            return self._array(value, path)
        return self._object(value, path)

    def _array(self, array: NDArray[Any], path: str) -> dict[str, Any]:
        if array.dtype.kind not in "biufmM":
            items = self.node(array.ravel().tolist(), path)
            return {"array": items, "dtype": array.dtype.str, "shape": list(array.shape)}
        node: dict[str, Any] = {}
        # BLAS rounds by the layout in memory, so identical predictions need the same one.
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            node["order"] = "F"
        if array.dtype.kind in "mM":
            node["dtype"], array = array.dtype.str, array.astype(np.int64)
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        content = array.dtype.str, array.shape, hashlib.sha256(array.ravel().data).digest()
        if content not in self._name_of:
            name = path.removeprefix("model.")
            name += f"#{len(self.tensors)}" * (name in self.tensors)
            self._name_of[content], self.tensors[name] = name, array
        return {"tensor": self._name_of[content], **node}

    def _object(self, value: object, path: str) -> dict[str, Any]:
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        parts = self._objects and self._objects.take_apart(value)
        if not parts:
            raise TypeError(f"Can't save {path}: a file can't hold a {type(value).__name__}.")
        state = {key: self.node(item, f"{path}.{key}") for key, item in parts[1].items()}
        self._seen[id(value)] = len(self._seen), value
        return {"object": parts[0], "id": self._seen[id(value)][0], "state": state}


class Restorer:
    """Undoes that, unless the result, with its repeats, would take more bytes than `room`."""

    def __init__(self, tensors: Tensors, room: int, objects: Objects | None) -> None:
        self._tensors, self._room, self._objects = tensors, room, objects
        self._built: dict[int, tuple[Any, int]] = {}  # id -> the object and its bytes

    def value(self, node: Any) -> Any:
        self._spend(_NODE_BYTES)
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.value(item) for item in node]
            case {"tuple": list(items)}:
                return tuple(self.value(items))
            case {"dict": list(pairs)}:
                return dict(self.value(pairs))
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"bytes": str(digits)}:
                return bytes.fromhex(digits)
            case {"type": str(dtype)}:
                return np.dtype(dtype)
            case {"scalar": item, "dtype": str(dtype)}:
                return self._array_of([self.value(item)], dtype)[0]
            case {"array": list(items), "dtype": str(dtype), "shape": list(shape)}:
                return self._array_of(self.value(items), dtype).reshape(shape)
            case {"tensor": str(name)}:
                self._spend(self._tensors[name].nbytes)
                array = np.array(self._tensors[name], order=node.get("order", "C"))
                if "dtype" in node and np.dtype(node["dtype"]).kind not in "mM":
                    raise ValueError(f"a tensor can't have the type {node['dtype']}")
                return array.astype(node.get("dtype", array.dtype), copy=False)
            case {"same": int(number)}:
                self._spend(self._built[number][1])
                return self._built[number][0]
            case {"object": str(name), "id": int(number), "state": dict(state)} if self._objects:
                before = self._room
                built = self._objects.build(name, {k: self.value(v) for k, v in state.items()})
                self._built[number] = built, before - self._room
                return built
        raise ValueError(f"it has an entry of an unknown kind, {str(node)[:60]}")

    def _array_of(self, items: list[Any], dtype: str) -> NDArray[Any]:
        self._spend(len(items) * np.dtype(dtype).itemsize)
        return np.fromiter(items, dtype, len(items))

    def _spend(self, n_bytes: int) -> None:
        self._room -= n_bytes
        if self._room < 0:
            raise ValueError("it would take far more memory than a file of its size can need")
