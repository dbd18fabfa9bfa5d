"""Full-batch L-BFGS, plain or preconditioned."""

import math
from functools import partial
from itertools import count

from saestack.compute.arrays import Array, epsilon
from saestack.solvers.direction import CurvatureMemory
from saestack.solvers.line_search import Probe, wolfe_search
from saestack.solvers.problem import (
    Iterations,
    Preconditioner,
    Problem,
    State,
    StopReason,
    on_host,
)

_REFRESH_EVERY = 10  # iterations
_SHORT_WINDOW, _LONG_WINDOW = 4, 8  # iterations, over which J's fall is judged
_FINE_TOL = 0.005
_ROUNDING = 8  # J's error, in units of its last place


def lbfgs(
    problem: Problem,
    state: State,
    preconditioner: Preconditioner | None = None,
    tol: float = 0.0,
    patience: float = math.inf,
    memory: CurvatureMemory | None = None,
) -> Iterations:
    """Stops once the last few iterations together have lowered J by less than `tol` of itself.

    After `patience` iterations `tol` loosens: a long, slow descent buys little for its time.
    """
    terms, gradient = problem(state.theta)
    state.terms = on_host(terms)
    if not math.isfinite(state.value):
        raise FloatingPointError("the objective is not finite at the starting point")
    if memory is None:
        memory = CurvatureMemory(state.theta)
    next_refresh = 0
    # A fine tolerance must outlast a plateau, or the slow first steps after another solver.
    may_stall = patience == math.inf or (state.iteration > 0 and not memory)
    window = _LONG_WINDOW if tol < _FINE_TOL and may_stall else _SHORT_WINDOW
    for iteration in count():
        if preconditioner is not None and iteration == next_refresh:
            preconditioner.refresh(state.theta)
            next_refresh += min(max(2, iteration), _REFRESH_EVERY)  # curvature moves most at first
        while (trial := _search(problem, state, gradient, memory, preconditioner)) is None:
            if not memory:
                return StopReason.NO_PROGRESS
            memory.clear()
        theta, terms, new_gradient = trial.payload
        memory.remember(theta - state.theta, new_gradient - gradient)
        gradient = new_gradient
        state.advance(theta, terms)
        yield
        loosening = max(1, state.iteration / patience) ** 3
        if tol and _fall(state.values, window) < tol * loosening * state.value:
            break
    return StopReason.CONVERGED


def _fall(values: list[float], window: int) -> float:
    """How far J fell over the last `window` iterations, or infinity if there are too few."""
    return values[-1 - window] - values[-1] if len(values) > window else math.inf


def _search(
    problem: Problem,
    state: State,
    gradient: Array,
    memory: CurvatureMemory,
    preconditioner: Preconditioner | None,
) -> Probe | None:
    """A step along the L-BFGS direction, or None if that leads no lower."""
    direction = memory.direction(gradient, preconditioner or (lambda vector: vector))
    start = Probe(0.0, state.value, float(gradient @ direction))
    if not -math.inf < start.slope < 0:
        return None
    # With no memory there is no scale, but J ≥ 0: try the step that would halve it.
    step = 1.0 if memory else min(1.0, 0.5 * start.value / -start.slope)
    rounding = _ROUNDING * epsilon(gradient) * start.value
    return wolfe_search(partial(_trial, problem, state.theta, direction), start, step, rounding)


def _trial(problem: Problem, origin: Array, direction: Array, step: float) -> Probe:
    theta = origin + step * direction
    terms, gradient = problem(theta)
    terms = on_host(terms | {"slope": gradient @ direction})
    slope = terms.pop("slope")
    return Probe(step, sum(terms.values()), slope, (theta, terms, gradient))
