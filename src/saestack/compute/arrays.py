"""The few operations that NumPy and torch spell differently. The rest come from `namespace`."""

import math
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from saestack.compute.sparse import SparseBlock

Array: TypeAlias = Any
"""A NumPy array, a torch tensor on any device, or for rows a `SparseBlock`."""
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]

_NUMPY_TYPES = (np.ndarray, np.generic, float, SparseBlock)


def namespace(array: Array) -> Any:
    """The module, `numpy` or `torch`, whose functions take `array`."""
    return np if isinstance(array, _NUMPY_TYPES) else sys.modules["torch"]


def to_numpy(array: Array) -> Any:
    return np.asarray(array) if namespace(array) is np else array.cpu().numpy()


def to_host(rows: Array) -> Array:
    """As `to_numpy`, but sparse rows stay sparse."""
    return rows if isinstance(rows, SparseBlock) else to_numpy(rows)


def like(values: Any, model: Array) -> Array:
    """`values` with the type of `model`, on its device."""
    xp = namespace(model)
    if xp is not np and isinstance(values, np.ndarray):
        values = values.copy()  # torch takes neither read-only memory nor negative strides
    return xp.asarray(values, dtype=model.dtype, device=model.device)


def empty(shape: int | tuple[int, ...], model: Array) -> Array:
    return namespace(model).empty(shape, dtype=model.dtype, device=model.device)


def take_rows(table: Array, places: Array) -> Array:
    """table[places], which NumPy does several times slower for short rows."""
    return table.take(places, axis=0) if namespace(table) is np else table[places]


def widen(array: Array) -> Array:
    """`array` in float64, for sums that run over many blocks."""
    xp = namespace(array)
    if xp is np:
        return np.asarray(array, dtype=np.float64)
    return array if array.device.type == "mps" else array.double()  # Apple's GPUs have no float64


def inner(a: Array, b: Array) -> Array:
    """Σ aᵢbᵢ over all elements, left on the device."""
    if a.ndim == 2 and namespace(a) is np and a.size > 2**14:
        # One long float32 sum drops its small terms, so sum a few rows at a time.
        parts = math.gcd(a.size, 64) if a.shape[1] < 64 else len(a)
        return widen(np.vecdot(a.reshape(parts, -1), b.reshape(parts, -1))).sum()
    return widen(a.reshape(-1) @ b.reshape(-1))


def affine(x: Array, weight: Array, bias: Array) -> Array:
    """x W + b. Here and below, torch gets one operation, since each costs a launch."""
    xp = namespace(weight)
    if xp is not np and x.ndim == 2:
        return xp.addmm(bias, x, weight)
    z = x @ weight
    z += bias
    return z


def plus_product(base: Array, a: Array, b: Array, out: Array | None = None) -> Array:
    """base + a · b, element by element. a · b has the result's shape, and `b` may be a number."""
    xp = namespace(base)
    if xp is np:
        product = a * b
        return np.add(base, product, out=product if out is None else out)
    if isinstance(b, int | float):
        return xp.add(base, a, alpha=b, out=out)
    return xp.addcmul(base, a, b, out=out)


def column_sums(matrix: Array, weight: Array | None = None, out: Array | None = None) -> Array:
    """Σᵢ weightᵢ · matrix[i]. As a product, since NumPy's own sum is slow on narrow matrices."""
    xp = namespace(matrix)
    if weight is None and xp is not np:
        return xp.sum(matrix, 0, out=out)
    weight = np.ones(len(matrix), matrix.dtype) if weight is None else weight
    return xp.matmul(weight, matrix, out=out)


def column_squares(matrix: Array, weight: Array | None = None) -> Array:
    """Σᵢ weightᵢ · matrix[i]²"""
    if not isinstance(matrix, SparseBlock):
        return column_sums(matrix * matrix, weight)
    weight = np.ones(len(matrix), matrix.dtype) if weight is None else weight
    return matrix.column_squares(weight).clip(0)  # its parts may cancel to less than nothing


def squared_norm(matrix: Array, weight: Array | None = None) -> Array:
    """Σᵢ weightᵢ ‖matrix[i]‖²"""
    if isinstance(matrix, SparseBlock):
        return widen(column_squares(matrix, weight)).sum()
    return inner(matrix, matrix if weight is None else matrix * weight[:, None])


def epsilon(array: Array) -> float:
    return float(namespace(array).finfo(array.dtype).eps)


class Random:
    """Seeded noise, drawn on the device of `model` and in its shape."""

    def __init__(self, seed: tuple[int, ...], model: Array) -> None:
        self._xp = namespace(model)
        self._host = np.random.Generator(np.random.SFC64(seed))
        if self._xp is not np:
            self._device = self._xp.Generator(model.device)
            self._device.manual_seed(int(self._host.integers(2**62)))

    def mask(self, probability: float, model: Array) -> Array:
        """Booleans, each true with the given probability."""
        if self._xp is not np:
            draws = self._xp.empty_like(model, dtype=self._xp.bool)
            return draws.bernoulli_(probability, generator=self._device)
        # Sixteen raw bits a draw cost a fifth of a uniform float.
        bits = self._host.bit_generator.random_raw(model.size // 4 + 1).view(np.uint16)
        return bits[: model.size].reshape(model.shape) < round(probability * 2**16)

    def normal(self, model: Array) -> Array:
        if self._xp is not np:
            return self._xp.empty_like(model).normal_(generator=self._device)
        return self._host.standard_normal(model.shape, dtype=model.dtype)
