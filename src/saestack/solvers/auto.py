"""`solver="auto"`: get near by the cheapest means, then finish exactly where that is needed."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from saestack.solvers.direction import CurvatureMemory
from saestack.solvers.lbfgs import lbfgs
from saestack.solvers.momentum import Pace, momentum
from saestack.solvers.problem import Iterations, Problem, State, on_host

_WARM_UP_TOL = 0.005
_FIRST_ROWS, _GROWTH = 1024, 4  # the smallest sample, and how many times larger each next one is
_BEFORE_BATCHES, _BEFORE_PASSES = 7, 20  # the most iterations on one sample

_FEWEST_BATCHES = 4  # rows that fill no more are taken whole
_CHEAP_PASS = 20_480  # rows: an exact pass over no more costs about one round of momentum
_BATCHED_WORK = 5e4  # batches × parameters from which thirty exact passes cost more than batches
_LIKE_THE_WHOLE = 0.05  # the share by which a sample's J may differ from the exact one
_COSTLY_TOL = 0.01  # the finest that is worth pursuing by costly passes


def auto(
    problem: Problem, state: State, rng: np.random.Generator, max_iter: int, pace: Pace
) -> Iterations:
    """Minimise J in at most `max_iter` iterations.

    The problem              gets near by             and is finished by L-BFGS on all rows
    noisy                    momentum on batches      never
    large                    momentum on batches      if that is cheap, or the sample misled
    of some thousand rows    L-BFGS on samples        always
    small                                             always
    """
    reduced = problem.reduced()
    is_reduced = reduced is not problem
    has_fixed_length = pace.rounds is not None
    n_batches = problem.n_rows / pace.batch_size
    is_pass_cheap = problem.n_rows <= _CHEAP_PASS
    is_large = n_batches > _FEWEST_BATCHES and n_batches * len(state.theta) > _BATCHED_WORK
    if is_reduced and is_pass_cheap and not has_fixed_length:
        is_large = False  # with fewer unknowns, so few exact passes are needed that they win

    state.warmed_up |= not pace.warms_up
    memory = None
    if not state.finishing:
        if problem.is_noisy or is_large:
            if not state.warmed_up:  # curvature changes too fast at first to go without a search
                yield from _on_sample(problem, state, rng, _FIRST_ROWS, _BEFORE_BATCHES, max_iter)
            reason = yield from momentum(problem, state, rng, pace, max_iter)
            if problem.is_noisy or has_fixed_length or (problem.is_bounded and not is_pass_cheap):
                return reason
            estimate = state.value
            state.terms = on_host(problem.terms(state.theta))
            if not is_pass_cheap and abs(state.value - estimate) < _LIKE_THE_WHOLE * state.value:
                return reason
        elif not state.warmed_up:
            memory = CurvatureMemory(state.theta)
            for level in range(int(math.log(max(problem.n_rows / _FIRST_ROWS, 1), _GROWTH)), 0, -1):
                size = problem.n_rows // _GROWTH**level
                yield from _on_sample(problem, state, rng, size, _BEFORE_PASSES, max_iter, memory)
        state.finishing, state.values = True, []

    is_costly = is_large and (not is_pass_cheap or pace.patient_rounds < math.inf)
    tol = max(pace.exact_tol, _COSTLY_TOL) if is_costly else pace.exact_tol
    # Only after batches, or with fewer unknowns, do a few dozen iterations get most of the way.
    is_soon_near = (is_large or is_reduced) and not has_fixed_length
    patience = pace.patience if is_soon_near else math.inf
    return (yield from lbfgs(reduced, state, reduced.preconditioner(rng), tol, patience, memory))


def _on_sample(
    problem: Problem,
    state: State,
    rng: np.random.Generator,
    size: int,
    n_iter: int,
    max_iter: int,
    memory: CurvatureMemory | None = None,
) -> Iterator[None]:
    """L-BFGS on some of the rows, within the first half of the run."""
    sample = problem.sample(size, rng).reduced()
    iterations = lbfgs(sample, state, sample.preconditioner(rng), _WARM_UP_TOL, memory=memory)
    yield from islice(iterations, max(0, min(n_iter, max_iter // 2 - state.iteration)))
    state.warmed_up, state.values = True, []
