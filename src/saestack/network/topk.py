"""The layers of a dictionary: a few entries of relu(x W1 + b1) are a, and x̂ = a W2 + b2."""

from dataclasses import dataclass, replace
from typing import Self

from saestack.compute.arrays import Array, like, to_numpy
from saestack.compute.codes import Codes, above, combine, largest


@dataclass(frozen=True)
class _Layer:
    weight: Array
    bias: Array

    @property
    def n_inputs(self) -> int:
        return int(self.weight.shape[0])

    @property
    def n_outputs(self) -> int:
        return int(self.weight.shape[1])

    @property
    def n_weights(self) -> int:
        return self.n_inputs * self.n_outputs

    def to_numpy(self) -> Self:
        return replace(self, weight=to_numpy(self.weight).copy(), bias=to_numpy(self.bias).copy())

    def like(self, model: Array) -> Self:
        """This layer with the type of `model`, on its device."""
        return replace(self, weight=like(self.weight, model), bias=like(self.bias, model))


@dataclass(frozen=True)
class Encoder(_Layer):
    """Keeps each row's k largest entries of x W + b, and of those the ones above zero."""

    k: int
    activation = "topk"

    def forward(self, x: Array) -> Codes:
        z = x @ self.weight
        z += self.bias
        return largest(z, self.k).positive()


@dataclass(frozen=True)
class ThresholdEncoder(_Layer):
    """Keeps the entries of x W + b that are above their unit's threshold, which is 0 or more."""

    threshold: Array
    k: int | None
    """The mean number of them that the thresholds were set for, if it is known."""
    activation = "jumprelu"

    def forward(self, x: Array) -> Codes:
        z = x @ self.weight
        z += self.bias
        return above(z, self.threshold)

    def to_numpy(self) -> Self:
        return replace(super().to_numpy(), threshold=to_numpy(self.threshold).copy())

    def like(self, model: Array) -> Self:
        return replace(super().like(model), threshold=like(self.threshold, model))


class Decoder(_Layer):
    """Adds up the rows of W, the atoms, that the codes name."""

    activation = "linear"

    def forward(self, codes: Codes) -> Array:
        x = combine(codes, self.weight)
        x += self.bias
        return x
