"""A fitted network: its layers, and which of them give the codes."""

from dataclasses import dataclass

from saestack.compute.arrays import Array
from saestack.network.layers import Dense, Layer, forward


@dataclass(frozen=True, eq=False)
class Network:
    """Layers of any kind, one after another: the encoders, then decoders or a head.

    Attributes
    ----------
    layers : tuple
    n_encoders : int
        How many of the layers give codes.
    """

    layers: tuple[Layer, ...]
    n_encoders: int

    @property
    def encoders(self) -> tuple[Layer, ...]:
        """The layers up to the deepest codes."""
        return self.layers[: self.n_encoders]

    @property
    def top(self) -> tuple[Layer, ...]:
        """The layers after the deepest codes: the decoders, or the head."""
        return self.layers[self.n_encoders :]

    @property
    def dense_layers(self) -> list[Dense]:
        """The layers, for work that only a plain stack of matrices can do."""
        dense = [layer for layer in self.layers if isinstance(layer, Dense)]
        if len(dense) < len(self.layers):
            raise ValueError("This needs a network of dense layers alone.")
        return dense

    @property
    def sizes(self) -> tuple[int, ...]:
        """The width of the input, and of each layer's output."""
        return (self.layers[0].n_inputs, *(layer.n_outputs for layer in self.layers))

    def forward(self, x: Array) -> Array:
        """The last layer's output for scaled rows."""
        return forward(self.layers, x)

    def like(self, model: Array) -> "Network":
        """This network with the type of ``model``, on its device."""
        return Network(tuple(layer.like(model) for layer in self.layers), self.n_encoders)

    def to_numpy(self) -> "Network":
        """A copy on the host."""
        return Network(tuple(layer.to_numpy() for layer in self.layers), self.n_encoders)
