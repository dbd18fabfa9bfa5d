"""Losses on one block. Each returns Σᵢ wᵢ·lossᵢ and its gradient with respect to the output."""

from typing import Protocol

import numpy as np

from saestack.compute.arrays import Array, column_sums, namespace, squared_norm, widen


class Loss(Protocol):
    def __call__(
        self, output: Array, target: Array, weight: Array | None, with_value: bool = True
    ) -> tuple[Array, Array]:
        """The summed loss, or 0 if it isn't wanted, and its gradient as a new array."""

    def prediction(self, output: Array) -> Array:
        """The target at which this output has no error."""

    def curvature(self, output: Array) -> Array:
        """The diagonal of each row's Hessian with respect to its output; one row if alike."""


class SquaredError:
    """½‖output − target‖²"""

    def __call__(
        self, output: Array, target: Array, weight: Array | None, with_value: bool = True
    ) -> tuple[Array, Array]:
        residual = output - target
        error = residual if weight is None else residual * weight[:, None]
        return squared_norm(residual, weight) / 2 if with_value else 0.0, error

    def prediction(self, output: Array) -> Array:
        return output

    def curvature(self, output: Array) -> Array:
        xp = namespace(output)
        return xp.ones((1, output.shape[1]), dtype=output.dtype, device=output.device)


def log_softmax(logits: Array) -> Array:
    if namespace(logits) is not np:
        return logits.log_softmax(1)
    # NumPy is slow along short rows, so the classes go down the columns for a moment.
    shifted = logits.T.copy()
    shifted -= shifted.max(axis=0)
    # The floor keeps probabilities out of the subnormal range, where arithmetic is very slow.
    np.maximum(shifted, -60.0, out=shifted)
    shifted -= np.log(np.exp(shifted).sum(axis=0))
    return shifted.T.copy()


class CrossEntropy:
    """−Σₖ targetₖ log softmax(output)ₖ. A target is a class number or a row of probabilities."""

    def __call__(
        self, output: Array, target: Array, weight: Array | None, with_value: bool = True
    ) -> tuple[Array, Array]:
        xp, log_p = namespace(output), log_softmax(output)
        error = xp.exp(log_p)
        if target.ndim == 2:
            error -= target
        elif xp is np:
            error[np.arange(len(target)), target] -= 1
        else:
            error.scatter_(1, target[:, None], -1.0, reduce="add")
        if weight is not None:
            error *= weight[:, None]
        if not with_value:
            return 0.0, error
        if target.ndim == 2:
            likelihoods = column_sums((target * log_p).T)
        else:
            likelihoods = log_p[xp.arange(len(target), device=output.device), target]
        return -widen(likelihoods if weight is None else likelihoods * weight).sum(), error

    def prediction(self, output: Array) -> Array:
        return namespace(output).exp(log_softmax(output))

    def curvature(self, output: Array) -> Array:
        p = self.prediction(output)
        return p * (1 - p)
