"""The L-BFGS direction, from the last few steps s and the changes y in the gradient."""

from collections.abc import Callable

import numpy as np

from saestack.compute.arrays import Array, like, namespace, to_numpy


class CurvatureMemory:
    """The two-loop recursion (Nocedal and Wright, algorithm 7.4), each loop as one product.

    With R the upper triangle of sᵢ·yⱼ, the first loop solves Rα = Sg, and the second
    Rᵀ(α − β) = diag(R)α − Yr. Only these few numbers leave the device.
    """

    def __init__(self, theta: Array, size: int) -> None:
        self._steps, self._changes = namespace(theta).zeros(
            (2, size, len(theta)), dtype=theta.dtype, device=theta.device
        )
        self._products = np.zeros((size, size))
        self._slots: list[int] = []  # oldest first

    def __bool__(self) -> bool:
        return bool(self._slots)

    def clear(self) -> None:
        self._slots.clear()

    def remember(self, step: Array, change: Array) -> None:
        curvature = float(step @ change)
        if not curvature > 0:  # it would make the inverse Hessian indefinite
            return
        slots = self._slots
        slot = slots.pop(0) if len(slots) == len(self._products) else len(slots)
        slots.append(slot)
        self._steps[slot], self._changes[slot] = step, change
        self._products[slot] = 0
        self._products[: len(slots), slot] = to_numpy(self._steps[: len(slots)] @ change)
        self._products[slot, slot] = curvature

    def direction(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        """−Hg, where H starts from the preconditioner, scaled to the newest pair (eq. 7.20)."""
        if not self._slots:
            return -precondition(gradient)
        count, newest = len(self._slots), self._slots[-1]
        steps, changes = self._steps[:count], self._changes[:count]
        products = self._products[:count, :count]  # triangular, once put in order of age
        inverse = np.linalg.inv(products)
        alpha = inverse @ to_numpy(steps @ gradient)
        r = precondition(gradient - like(alpha, gradient) @ changes)
        r *= float(
            products[newest, newest] / float(changes[newest] @ precondition(changes[newest]))
        )
        correction = (products.diagonal() * alpha - to_numpy(changes @ r)) @ inverse
        r += like(correction, gradient) @ steps
        r *= -1
        return r
