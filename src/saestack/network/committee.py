"""Several networks that answer as one, and the layer that readies their input."""

from dataclasses import dataclass, replace

import numpy as np

from saestack.compute.arrays import Array, like, namespace, to_numpy
from saestack.compute.sparse import SparseBlock
from saestack.network.network import Network

EMPTY = -1e18
"""What stands in an empty cell for the layers that read gaps. No scaled value is as low."""
_HOST_ROWS, _DEVICE_ROWS = 512, 2**14  # at a time: members are far wider than their output


@dataclass(frozen=True, eq=False)
class Committee:
    """Σᵢ weightᵢ · memberᵢ(x), on logits or scaled targets. It is a layer, so it can be nested.

    Attributes
    ----------
    members : tuple of Network
    weights : tuple of float
    names : tuple of str
        The kind of each member, such as "stack" or "trees".
    """

    members: tuple[Network, ...]
    weights: tuple[float, ...]
    names: tuple[str, ...] = ()

    @property
    def n_inputs(self) -> int:
        return self.members[0].sizes[0]

    @property
    def n_outputs(self) -> int:
        return self.members[0].sizes[-1]

    @property
    def n_weights(self) -> int:
        return sum(layer.n_weights for member in self.members for layer in member.layers)

    def __str__(self) -> str:
        return ", ".join(
            f"{name} {weight:.2f}" for name, weight in zip(self.names, self.weights, strict=False)
        )

    def forward(self, x: Array) -> Array:
        size = _HOST_ROWS if namespace(x) is np else _DEVICE_ROWS
        pairs = list(zip(self.weights, self.members, strict=True))
        parts = [
            sum(weight * member.forward(x[start : start + size]) for weight, member in pairs)
            for start in range(0, x.shape[0] or 1, size)
        ]
        return namespace(parts[0]).concatenate(parts)

    def like(self, model: Array) -> "Committee":
        return replace(self, members=tuple(member.like(model) for member in self.members))

    def to_numpy(self) -> "Committee":
        return replace(self, members=tuple(member.to_numpy() for member in self.members))


@dataclass(frozen=True, eq=False)
class Bounded:
    """Holds each column between `low` and `high`, and puts `fill` for NaN or `EMPTY`."""

    fill: Array
    low: Array
    high: Array

    @classmethod
    def filling(cls, fill: Array) -> "Bounded":
        """The layer that only fills."""
        farthest = np.full_like(fill, 1e30)
        return cls(fill, -farthest, farthest)

    @property
    def n_inputs(self) -> int:
        return len(self.fill)

    n_outputs = n_weights = n_inputs

    def forward(self, x: Array) -> Array:
        if isinstance(x, SparseBlock) and x.is_plain and self.low.max() <= 0 <= self.high.min():
            at = x.stored.indices  # zeros stay as they are
            return x.with_values(
                Bounded(self.fill[at], self.low[at], self.high[at]).forward(x.stored.data)
            )
        xp = namespace(x)
        return xp.where(x > EMPTY / 2, xp.minimum(xp.maximum(x, self.low), self.high), self.fill)

    def like(self, model: Array) -> "Bounded":
        return Bounded(*(like(part, model) for part in (self.fill, self.low, self.high)))

    def to_numpy(self) -> "Bounded":
        return Bounded(*map(to_numpy, (self.fill, self.low, self.high)))
