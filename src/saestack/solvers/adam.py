"""AdamW (Loshchilov and Hutter, 2019), for networks whose fresh noise in each batch is the point.

An iteration is a round of steps. θ is reported as a running mean over the last few rounds, which
is as good early in the run as if the steps had wound down there.
"""

from collections.abc import Callable
from dataclasses import dataclass

from saestack.compute.arrays import Array, namespace
from saestack.solvers.problem import Iterations, State, StopReason

BatchGradient = Callable[[Array], tuple[Array, Array]]
"""The mean loss at θ on a fresh batch, and its gradient, which the solver may write over."""

_MOMENTUM, _MEMORY = 0.9, 0.95  # β₁ and β₂
_WARM_UP_STEPS = 20  # in place of the correction of the moments' bias
_WIND_DOWN = 0.7  # the last share of the run, over which the step falls to 0
_NEWEST_SHARE = 0.35  # of a round in the running mean


@dataclass(frozen=True)
class AdamPace:
    rounds: int
    step: Array = 0.01
    """How far a weight moves in one step, at most: a number, or one for each weight."""
    shrinkage: Array = 0.0
    """The share of itself that a weight loses in one full step, likewise."""
    steps_per_round: int = 20


def adam(batch_gradient: BatchGradient, state: State, schedule: AdamPace) -> Iterations:
    """m ← β₁m + (1 − β₁)g, v ← β₂v + (1 − β₂)g², and θ ← θ − step · m/√v − shrinkage · θ."""
    xp, per_round = namespace(state.theta), schedule.steps_per_round
    theta = xp.asarray(state.theta, copy=True)
    # Sums stand in for the means m and v, and `step` makes up for it.
    first, second = xp.zeros_like(theta), xp.zeros_like(theta)
    step = schedule.step * ((1 - _MOMENTUM) / (1 - _MEMORY) ** 0.5)
    began, n_steps = state.iteration * per_round, schedule.rounds * per_round
    for start in range(began, n_steps, per_round):
        total = 0.0
        for number in range(start, start + per_round):
            loss, move = batch_gradient(theta)
            total = total + loss
            move += 1e-12  # or an idle weight's moments would turn subnormal, and slow
            first *= _MOMENTUM
            first += move
            move *= move
            second *= _MEMORY
            second += move
            xp.sqrt(second, out=move)
            move += 1e-8
            xp.divide(first, move, out=move)
            move *= step
            move += schedule.shrinkage * theta
            warmth = (number - began + 1) / _WARM_UP_STEPS
            move *= min(warmth, (1 - number / n_steps) / _WIND_DOWN, 1)
            theta -= move
        if not xp.isfinite(theta).all():
            return StopReason.NO_PROGRESS
        newest = max(_NEWEST_SHARE, per_round / (start - began + per_round))
        mean = state.theta + newest * (theta - state.theta)
        state.advance(mean, {"loss": float(total) / per_round})
        yield
    return StopReason.CONVERGED
