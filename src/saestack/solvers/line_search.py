"""A line search for the strong Wolfe conditions (Nocedal and Wright, §3.5), safe in float32."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_DECREASE = 1e-4
_FLATTENING = 0.9
_MAX_TRIALS = 30


class Probe(NamedTuple):
    """φ(step) and φ′(step) along a direction, and whatever the caller wants back with them."""

    step: float
    value: float
    slope: float
    payload: Any = None

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and math.isfinite(self.slope)


def wolfe_search(
    phi: Callable[[float], Probe], start: Probe, step: float, rounding: float
) -> Probe | None:
    """Find a step that lowers φ enough and flattens it enough.

    Values within `rounding` of each other can't be told apart, so between them the slope decides
    (Hager and Zhang's approximate Wolfe conditions). A non-finite trial counts as too long. If no
    step meets both conditions, as at a kink, this gives the lowest one; if none is lower, None.
    """
    low, high = start, None
    for _ in range(_MAX_TRIALS):
        trial = phi(step)
        ceiling = min(low.value, start.value + _DECREASE * step * start.slope) + rounding
        if not trial.is_finite or trial.value > ceiling:
            high = trial
        elif abs(trial.slope) <= -_FLATTENING * start.slope:
            return trial
        else:
            towards_high = 1.0 if high is None else high.step - low.step
            if trial.slope * towards_high > 0:
                high = low
            low = trial
        if high is None:
            step *= 4
        elif abs((high.step - low.step) * start.slope) <= rounding / 100:
            break
        else:
            step = _between(low, high)
    return low if low.value < start.value - rounding else None


def _between(low: Probe, high: Probe) -> float:
    """The minimum of the cubic through both trials (equation 3.59), kept away from either end."""
    span = high.step - low.step
    if not high.is_finite:
        return low.step + 0.1 * span
    d1 = low.slope + high.slope - 3 * (high.value - low.value) / span
    radicand = d1 * d1 - low.slope * high.slope
    d2 = math.copysign(math.sqrt(max(radicand, 0.0)), span)
    denominator = high.slope - low.slope + 2 * d2
    has_minimum = 0 <= radicand < math.inf and denominator != 0
    share = 1 - (high.slope + d2 - d1) / denominator if has_minimum else 0.5
    return low.step + min(max(share, 0.1), 0.9) * span
