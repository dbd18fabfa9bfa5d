"""One forward and one backward pass over one block: the only ones that any stage uses."""

from collections.abc import Callable, Sequence

from saestack.compute.arrays import Array
from saestack.compute.sparse import SparseBlock
from saestack.network.layers import Dense, Layer


def forward_trace(
    layers: Sequence[Layer], known: Sequence[Array], target: Array | None = None
) -> list[Array]:
    """The input and every layer's output, continuing from those already `known`.

    For a sparse `target`, a linear last layer's output is left as its factors. The error and its
    gradient then cost the non-zeros, and not rows × columns.
    """
    trace = list(known)
    for layer in layers[len(known) - 1 :]:
        is_factored = isinstance(target, SparseBlock) and layer is layers[-1]
        if is_factored and isinstance(layer, Dense) and layer.activation == "linear":
            trace.append(SparseBlock.product(trace[-1], layer.weight) + layer.bias)
        else:
            trace.append(layer.forward(trace[-1]))
    return trace


def backpropagate(
    layers: Sequence[Dense],
    trace: Sequence[Array],
    error: Array,
    gradients: Sequence[Dense] | None = None,
    code_error: Callable[[Array], Array] | None = None,
) -> Array:
    """Carry `error` = ∂J/∂output back to the first layer, and return that layer's δ.

    The parameters' gradients are written into `gradients`. `code_error` gives the derivative of a
    penalty on the first layer's output. The gradient of the input is `layers[0].input_gradient(δ)`.
    """
    for depth in reversed(range(len(layers))):
        layer = layers[depth]
        if depth == 0 and code_error is not None:
            error += code_error(trace[1])
        delta = layer.backward(trace[depth + 1], error)
        if gradients is not None:
            layer.parameter_gradient(trace[depth], delta, gradients[depth])
        if depth > 0:
            error = layer.input_gradient(delta)
    return delta
