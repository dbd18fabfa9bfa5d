"""What a stage minimises, apart from its rows, and the work that this asks of one block."""

from collections.abc import Callable
from dataclasses import dataclass, field

from saestack.compute.arrays import Array, column_sums, namespace, widen
from saestack.compute.rows import Block
from saestack.compute.runner import Sums
from saestack.network.backprop import backpropagate, forward_trace
from saestack.network.layers import Layout
from saestack.network.losses import Loss
from saestack.network.noise import Noise
from saestack.network.sparsity import Sparsity


@dataclass(frozen=True)
class Cost:
    """Layers, loss and penalties: all that tells an autoencoder from a softmax or a regression."""

    layout: Layout
    loss: Loss
    weight_decay: tuple[float, ...]
    """λ for each layer."""
    sparsity: Sparsity | None = None
    """The penalty on the first layer's mean activity."""
    noise: Noise = field(default_factory=Noise)
    output_bias: bool = True
    """False holds the last layer's bias where it is."""
    solve_output: bool = False
    """True sets a linear last layer to its least-squares solution at every evaluation."""

    def has_bias(self, depth: int) -> bool:
        return self.output_bias or depth < len(self.weight_decay) - 1


def weighted(per_row: Array, block: Block) -> Array:
    return per_row if block.weight is None else per_row * block.weight[:, None]


@dataclass(frozen=True)
class BlockPass:
    """The work on one block at one point θ. It holds no rows, and can be pickled."""

    cost: Cost
    theta: Array
    seed: int
    with_gradient: bool
    with_loss: bool = True

    def __call__(self, block: Block) -> Sums:
        return self.finish(block, self.encode(block))

    def encode(self, block: Block) -> list[Array]:
        """The corrupted input and every hidden layer's output."""
        x = self.cost.noise(block.x, (self.seed, block.start))
        return forward_trace(self.cost.layout.unpack(self.theta)[:-1], [x])

    def finish(
        self, block: Block, known: list[Array], code_error: Callable[[Array], Array] | None = None
    ) -> Sums:
        """The summed loss and its gradient."""
        layout = self.cost.layout
        layers = layout.unpack(self.theta)
        trace = forward_trace(layers, known, block.target)
        loss, error = self.cost.loss(trace[-1], block.target, block.weight, self.with_loss)
        if not self.with_gradient:
            return {"loss": loss}
        gradient = namespace(error).empty_like(self.theta)
        backpropagate(layers, trace, error, layout.unpack(gradient), code_error)
        return {"loss": loss, "gradient": gradient}

    def with_code_sums(self, block: Block) -> Sums:
        """Also Σa and its derivatives Σxᵀf′ and Σf′, from which the KL term follows later."""
        known = self.encode(block)
        sums = self.finish(block, known)
        sums["codes"] = widen(column_sums(known[1], block.weight))
        if self.with_gradient:
            xp, unpack = namespace(self.theta), self.cost.layout.unpack
            out = unpack(xp.empty_like(self.theta))[0]
            ones = weighted(xp.ones_like(known[1]), block)
            backpropagate(unpack(self.theta)[:1], known, ones, [out])
            sums["codes_by_weight"], sums["codes_by_bias"] = out.weight, out.bias
        return sums
