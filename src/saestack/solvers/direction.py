"""The L-BFGS direction, from the last few steps s and the changes y in the gradient."""

from collections.abc import Callable
from functools import partial

from saestack.compute.arrays import Array, namespace

_PAIRS = 10  # of steps and changes
_REMEMBERED = 2**24  # numbers in the steps: a vast θ gets fewer pairs


class CurvatureMemory:
    """The two-loop recursion (Nocedal and Wright, algorithm 7.4), each loop as one product.

    With R the upper triangle of sᵢ·yⱼ, the first loop is α = R⁻¹Sg, and the second
    α − β = R⁻ᵀ(diag(R)α − Yr). The pairs lie in a ring, in which an empty place has only zeros.
    """

    def __init__(self, theta: Array, size: int | None = None) -> None:
        size = size or max(3, min(_PAIRS, _REMEMBERED // len(theta)))
        zeros = partial(namespace(theta).zeros, dtype=theta.dtype, device=theta.device)
        self._steps, self._changes = zeros((2, size, len(theta)))
        self._inverse, self._diagonal = zeros((size, size)), zeros(size)
        self._count = 0

    def __bool__(self) -> bool:
        return bool(self._count)

    def clear(self) -> None:
        self._inverse[:], self._count = 0, 0

    def remember(self, step: Array, change: Array) -> None:
        curvature = float(step @ change)
        if not curvature > 0:  # it would make the inverse Hessian indefinite
            return
        slot, inverse = self._count % len(self._steps), self._inverse
        self._count += 1
        self._steps[slot], self._changes[slot], self._diagonal[slot] = step, change, curvature
        # R is triangular, so R⁻¹ loses the oldest pair's row, and gains the newest's column.
        inverse[slot] = 0
        steps, known = self._steps[: self._count], inverse[:, : self._count]
        inverse[:, slot] = known @ (steps @ change) / -curvature
        inverse[slot, slot] = 1 / curvature

    def direction(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        """−Hg, where H starts from the preconditioner, scaled to the newest pair (eq. 7.20)."""
        if not self._count:
            return -precondition(gradient)
        used, newest = slice(self._count), (self._count - 1) % len(self._steps)
        steps, changes, inverse = self._steps[used], self._changes[used], self._inverse[used, used]
        alpha = inverse @ (steps @ gradient)
        r = precondition(alpha @ changes - gradient)
        r *= self._diagonal[newest] / (changes[newest] @ precondition(changes[newest]))
        r -= (self._diagonal[used] * alpha + changes @ r) @ inverse @ steps
        return r
