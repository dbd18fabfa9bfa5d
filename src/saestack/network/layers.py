"""A dense layer, and the layout of several in one flat parameter vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple, Protocol, Self

import numpy as np

from saestack.compute.arrays import Array, affine, column_sums, like, namespace, to_numpy
from saestack.network.activations import ACTIVATIONS


class Layer(Protocol):
    """What a fitted network asks of each of its layers, of whatever kind."""

    @property
    def n_inputs(self) -> int: ...

    @property
    def n_outputs(self) -> int: ...

    @property
    def n_weights(self) -> int:
        """The multiplications that one row costs."""

    def forward(self, x: Array) -> Array: ...

    def like(self, model: Array) -> Self:
        """This layer with the type of `model`, on its device."""

    def to_numpy(self) -> Self:
        """A copy on the host."""


class Dense(NamedTuple):
    """a = f(x W + b), with W of shape (inputs, outputs) and f named by `activation`."""

    weight: Array
    bias: Array
    activation: str

    @property
    def n_inputs(self) -> int:
        return int(self.weight.shape[0])

    @property
    def n_outputs(self) -> int:
        return int(self.weight.shape[1])

    @property
    def n_weights(self) -> int:
        return self.n_inputs * self.n_outputs

    def forward(self, x: Array) -> Array:
        return ACTIVATIONS[self.activation].apply(affine(x, self.weight, self.bias))

    def backward(self, a: Array, error: Array) -> Array:
        """δ = ∂J/∂z from error = ∂J/∂a, perhaps written over `error`."""
        if self.activation == "sigmoid" and (xp := namespace(a)) is not np:
            return xp.ops.aten.sigmoid_backward(error, a)  # one launch, in place of three
        if self.activation != "linear":
            error *= ACTIVATIONS[self.activation].slope(a)
        return error

    def parameter_gradient(self, x: Array, delta: Array, out: "Dense") -> None:
        """∂J/∂W = xᵀδ and ∂J/∂b = Σδ, written into `out`."""
        namespace(x).matmul(x.T, delta, out=out.weight)
        column_sums(delta, out=out.bias)

    def input_gradient(self, delta: Array) -> Array:
        return delta @ self.weight.T

    def like(self, model: Array) -> "Dense":
        """This layer with the type of `model`, on its device."""
        return Dense(like(self.weight, model), like(self.bias, model), self.activation)

    def to_numpy(self) -> "Dense":
        return Dense(to_numpy(self.weight).copy(), to_numpy(self.bias).copy(), self.activation)


def forward(layers: Sequence[Layer], x: Array) -> Array:
    for layer in layers:
        x = layer.forward(x)
    return x


def blend(old: Sequence[Dense], new: Sequence[Dense], share: float) -> list[Dense]:
    """The layers `share` of the way from `old` to `new`."""
    origin = pack(old)
    return Layout.of(old).unpack(origin + share * (pack(new) - origin))


def pack(layers: Sequence[Dense]) -> Array:
    """The flat vector θ = (W₁, b₁, W₂, b₂, …), each W row by row."""
    parts = [part.reshape(-1) for layer in layers for part in (layer.weight, layer.bias)]
    return namespace(parts[0]).concatenate(parts)


@dataclass(frozen=True)
class Layout:
    """The sizes and activations that turn a flat vector back into layers."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]

    @classmethod
    def of(cls, layers: Sequence[Dense]) -> "Layout":
        sizes = (layers[0].weight.shape[0], *(layer.weight.shape[1] for layer in layers))
        return cls(sizes, tuple(layer.activation for layer in layers))

    def matrices(self, theta: Array) -> list[Array]:
        """Views of `theta`: each layer's W, with b as one more row."""
        return [theta[part].reshape(shape) for part, shape in self._places]

    def unpack(self, theta: Array) -> list[Dense]:
        """Layers whose arrays are views of `theta`."""
        pairs = zip(self.matrices(theta), self.activations, strict=True)
        return [Dense(matrix[:-1], matrix[-1], name) for matrix, name in pairs]

    @cached_property
    def _places(self) -> list[tuple[slice, tuple[int, int]]]:
        shapes = [(n_in + 1, n_out) for n_in, n_out in pairwise(self.sizes)]
        ends = accumulate(map(math.prod, shapes), initial=0)
        return list(zip(starmap(slice, pairwise(ends)), shapes, strict=True))
