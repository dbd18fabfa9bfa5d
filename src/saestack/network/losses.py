"""Losses on one block. Each returns Σᵢ wᵢ·lossᵢ and its gradient with respect to the output."""

from typing import Protocol

import numpy as np

from saestack.compute.arrays import Array, column_sums, namespace, squared_norm, widen


class Loss(Protocol):
    def __call__(self, output: Array, target: Array, weight: Array | None) -> tuple[Array, Array]:
        """The summed loss, and its gradient as a new array."""

    def prediction(self, output: Array) -> Array:
        """The target at which this output has no error."""

    def curvature(self, output: Array) -> Array:
        """The diagonal of each row's Hessian with respect to its output; one row if alike."""


class SquaredError:
    """½‖output − target‖²"""

    def __call__(self, output: Array, target: Array, weight: Array | None) -> tuple[Array, Array]:
        residual = output - target
        error = residual if weight is None else residual * weight[:, None]
        return squared_norm(residual, weight) / 2, error

    def prediction(self, output: Array) -> Array:
        return output

    def curvature(self, output: Array) -> Array:
        xp = namespace(output)
        return xp.ones((1, output.shape[1]), dtype=output.dtype, device=output.device)


def log_softmax(logits: Array) -> Array:
    xp = namespace(logits)
    if xp is not np:
        return logits.log_softmax(1)
    shifted = logits - xp.amax(logits, axis=1, keepdims=True)
    # The floor keeps probabilities out of the subnormal range, where arithmetic is very slow.
    xp.clip(shifted, -60.0, None, out=shifted)
    shifted -= xp.log(column_sums(xp.exp(shifted).T))[:, None]
    return shifted


class CrossEntropy:
    """−Σₖ targetₖ log softmax(output)ₖ. A target is a class number or a row of probabilities."""

    def __call__(self, output: Array, target: Array, weight: Array | None) -> tuple[Array, Array]:
        xp = namespace(output)
        log_p = log_softmax(output)
        error = xp.exp(log_p)
        if target.ndim == 1:
            chosen = xp.arange(len(target), device=output.device), target
            losses = -log_p[chosen]
            error[chosen] -= 1
        else:
            losses = -column_sums((target * log_p).T)
            error -= target
        if weight is not None:
            losses *= weight
            error *= weight[:, None]
        return widen(losses).sum(), error

    def prediction(self, output: Array) -> Array:
        return namespace(output).exp(log_softmax(output))

    def curvature(self, output: Array) -> Array:
        p = self.prediction(output)
        return p * (1 - p)
