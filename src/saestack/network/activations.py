"""Activation functions. Each derivative is written in terms of the output a = f(z)."""

import math
from typing import Any, Protocol

import numpy as np

from saestack.compute.arrays import Array, namespace


class Activation(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of f. A unit at the lower end is silent."""

    def apply(self, z: Array) -> Array:
        """f(z), written over z."""

    def slope(self, a: Array) -> Array:
        """f′(z), as a new array."""

    def inverse(self, a: Any) -> Any:
        """The z at which f(z) = a, for NumPy values strictly inside `bounds`."""


class Sigmoid:
    name = "sigmoid"
    bounds = (0.0, 1.0)

    def apply(self, z: Array) -> Array:
        if namespace(z) is not np:
            return z.sigmoid_()
        # 1/(1 + e⁻ᶻ) = ½ + ½ tanh(z/2): faster than exp, and it cannot overflow.
        z *= 0.5
        np.tanh(z, out=z)
        z *= 0.5
        z += 0.5
        return z

    def slope(self, a: Array) -> Array:
        slope = 1 - a
        slope *= a
        return slope

    def inverse(self, a: Any) -> Any:
        return np.log(a / (1 - a))


class Tanh:
    name = "tanh"
    bounds = (-1.0, 1.0)

    def apply(self, z: Array) -> Array:
        return namespace(z).tanh(z, out=z)

    def slope(self, a: Array) -> Array:
        return 1 - a * a

    def inverse(self, a: Any) -> Any:
        return np.arctanh(a)


class SaturatingLinear:
    name = "satlin"
    bounds = (0.0, 1.0)

    def apply(self, z: Array) -> Array:
        return namespace(z).clip(z, 0.0, 1.0, out=z)

    def slope(self, a: Array) -> Array:
        slope = 1 - a
        slope *= a
        return namespace(a).ceil(slope, out=slope)  # 1 between the ends, and 0 at them

    def inverse(self, a: Any) -> Any:
        return a


class Rectifier:
    name = "relu"
    bounds = (0.0, math.inf)

    def apply(self, z: Array) -> Array:
        return namespace(z).clip(z, 0.0, math.inf, out=z)  # quicker than NumPy's maximum

    def slope(self, a: Array) -> Array:
        return a > 0

    def inverse(self, a: Any) -> Any:
        return a


class Linear:
    name = "linear"
    bounds = (-math.inf, math.inf)

    def apply(self, z: Array) -> Array:
        return z

    def slope(self, a: Array) -> Array:
        return namespace(a).ones_like(a)

    def inverse(self, a: Any) -> Any:
        return a


ACTIVATIONS: dict[str, Activation] = {
    unit.name: unit for unit in (Sigmoid(), Tanh(), SaturatingLinear(), Rectifier(), Linear())
}
