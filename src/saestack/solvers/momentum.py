"""Preconditioned Nesterov momentum on batches, which picks its own step and its own end.

An iteration is a round of steps, or later a few. After each, J is measured on a fixed sample: one
that raised it is undone, and the step is halved. Once J levels off, the step winds down to zero.

On a cluster each worker takes an iteration's steps on its own part of the batches, and then they
are averaged (local SGD; Stich, 2019).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from saestack.compute.arrays import Array, namespace
from saestack.solvers.problem import (
    Iterations,
    Preconditioner,
    Problem,
    State,
    StopReason,
    mean,
    on_host,
)

_WATCHED_ROWS = 2048
_MOST_HALVINGS = 10
_FEWEST_ROUNDS = 4  # before J may count as level
_SETTLING, _LONGEST_STRIDE = 4, 5  # rounds: curvature moves most at first
_WIND_DOWN = 2 / 3  # the last share of the run
_NEGLIGIBLE = 1e-16  # set to 0: what decays for ever would turn subnormal, and slow
_FIRST_VALUE_SHARE = 0.05  # of the first J, in a setback's measure: near 0, J's scatter is large


@dataclass(frozen=True)
class Pace:
    """How batches are used. Steps are in units of the Newton step, so they suit any data."""

    batch_size: int = 2048
    steps_per_round: int = 10
    step: float = 0.3
    momentum: float = 0.85
    step_bound: float = 0.003
    """The most that a step's squared length may be, in the curvature's norm, as a share of J."""
    tol: float = 0.015
    """J has levelled off when the second half of the rounds gained less than this share of it."""
    patient_rounds: float = math.inf
    """The rounds after which that share grows, for a J whose last per cent is of no use."""
    setback: float = 0.2
    """A round is undone if it leaves J this share above its lowest."""
    rounds: int | None = None
    """A fixed number of rounds, for a run whose end J should not decide."""
    wind_down: float = 2.0
    """The rounds that follow once J has levelled off, as a multiple of those before."""
    warms_up: bool = True
    """False for a start that is already near, which L-BFGS on a sample would only overfit."""
    exact_tol: float = 0.002
    """Without batches, the run ends when a few iterations gain less than this share of J."""
    patience: float = 29
    """The iterations after which that share grows, where each of them gets a long way."""


BOLD = Pace(1400, step=0.4, momentum=0.75, step_bound=0.014, tol=0.02)
"""For an autoencoder: each row has many targets, so a batch's gradient bears long steps."""
ROUGH = Pace(1024, rounds=8, exact_tol=0.03)
"""For a stage whose finer points a later one will undo."""


def momentum(
    problem: Problem, state: State, rng: np.random.Generator, pace: Pace, max_iter: int
) -> Iterations:
    xp = namespace(state.theta)
    watched = problem.sample(_WATCHED_ROWS, rng)
    preconditioner = problem.preconditioner(rng)
    batches = problem.batches(pace.batch_size, rng)
    velocity = xp.zeros_like(state.theta)
    state.terms = on_host(watched.terms(state.theta))
    state.values = state.values or [state.value]
    most_rounds = state.rounds + max_iter - state.iteration
    stretch = 1 + pace.wind_down
    if pace.rounds is not None and state.last_round is None:
        state.last_round = min(pace.rounds, most_rounds)

    while (rounds := state.rounds) != state.last_round:
        if state.last_round is None and (
            _has_levelled(state.values, pace) or stretch * (rounds + 1) > most_rounds
        ):
            state.last_round = min(max(round(stretch * rounds), 1), most_rounds)
        preconditioner.refresh(state.theta)
        longest = (pace.step_bound * min(state.values)) ** 0.5
        moments = rounds + np.arange(_stride(state) * pace.steps_per_round) / pace.steps_per_round
        scales = [state.step_scale * _wind_down(moment, state) for moment in moments.tolist()]
        work = partial(_steps, state.theta, velocity, preconditioner, pace, longest, scales)
        ends = problem.rows.on_each_worker(work, islice(batches, len(scales)))
        theta, velocity = map(mean, zip(*ends, strict=True))
        del ends, work  # each holds copies of θ

        state.rounds += _stride(state)
        terms = on_host(watched.terms(theta) | {"finite": xp.isfinite(theta).all()})
        if terms.pop("finite") and sum(terms.values()) <= _ceiling(state.values, pace):
            state.advance(theta, terms)
        else:
            state.advance(state.theta, state.terms)
            state.step_scale /= 2
            velocity = xp.zeros_like(theta)
        yield
        if state.step_scale < 2**-_MOST_HALVINGS:
            return StopReason.NO_PROGRESS
    return StopReason.CONVERGED


def _steps(
    origin: Array,
    velocity: Array,
    preconditioner: Preconditioner,
    pace: Pace,
    longest: float,
    scales: Sequence[float],
    batches: Iterable[Problem],
) -> tuple[Array, Array]:
    """v ← μ(v + Δ) and θ ← θ + Δ + v, where Δ is a bounded, preconditioned step on one batch."""
    xp = namespace(origin)
    theta, velocity = (xp.asarray(vector, copy=True) for vector in (origin, velocity))
    unbounded = (longest / pace.step) ** 2 + 1e-30  # up to this squared length, the step is whole
    for scale, batch in zip(scales, batches, strict=True):
        gradient = batch.gradient(theta)
        move = preconditioner(gradient)
        squared_length = gradient @ move  # in the curvature's norm
        move *= squared_length.clip(unbounded) ** -0.5 * (-scale * longest)
        velocity += move
        velocity *= pace.momentum
        theta += move
        theta += velocity
        del gradient, move  # or they would lie beside the next step's
    for vector in (theta, velocity):
        vector *= abs(vector) > _NEGLIGIBLE
    return theta, velocity


def _ceiling(values: list[float], pace: Pace) -> float:
    """The highest J at which a round is kept."""
    return (1 + pace.setback) * min(values) + _FIRST_VALUE_SHARE * pace.setback * values[0]


def _has_levelled(values: list[float], pace: Pace) -> bool:
    """Whether the second half of the rounds gained little. `values[0]` is from before the first."""
    by_round = values[1:]
    if len(by_round) < _FEWEST_ROUNDS:
        return False
    tol = pace.tol * max(1, len(by_round) / pace.patient_rounds)
    return min(by_round[: len(by_round) // 2]) - min(by_round) < tol * values[-1]


def _stride(state: State) -> int:
    """The rounds in the next iteration: more once the end is set, if none was ever undone."""
    if state.last_round is None or state.step_scale < 1:
        return 1
    return min(1 + state.rounds // _SETTLING, _LONGEST_STRIDE, state.last_round - state.rounds)


def _wind_down(rounds: float, state: State) -> float:
    """1, then falling in a straight line to 0 at the end of the run."""
    return (
        1.0 if state.last_round is None else min(1.0, (1 - rounds / state.last_round) / _WIND_DOWN)
    )
