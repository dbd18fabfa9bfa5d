"""The layers of a dictionary: a few entries of relu(x W1 + b1) are a, and x̂ = a W2 + b2."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from saestack.compute.arrays import Array, affine, like, to_numpy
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
        return self._converted(lambda array: to_numpy(array).copy())

    def like(self, model: Array) -> Self:
        """This layer with the type of `model`, on its device."""
        return self._converted(lambda array: like(array, model))

    def _converted(self, convert: Callable[[Array], Array]) -> Self:
        return replace(self, **{name: convert(v) for name, v in vars(self).items() if np.ndim(v)})


@dataclass(frozen=True)
class Encoder(_Layer):
    """Keeps the entries of relu(x W + b) above their unit's threshold, or else the k largest."""

    k: int | None
    """With thresholds, the mean number that they were set for, if it is known."""
    threshold: Array | None = None

    @property
    def activation(self) -> str:
        return "topk" if self.threshold is None else "jumprelu"

    def forward(self, x: Array) -> Codes:
        z = affine(x, self.weight, self.bias)
        if self.threshold is None and self.k:
            return largest(z, self.k).positive()
        return above(z, self.threshold)


class Decoder(_Layer):
    """Adds up the rows of W, the atoms, that the codes name."""

    activation = "linear"

    def forward(self, codes: Codes) -> Array:
        x = combine(codes, self.weight)
        x += self.bias
        return x
