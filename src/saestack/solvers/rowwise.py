"""RMSProp with one mean square for each row of parameters, on a schedule that is fixed beforehand.

A row's step has a set length whatever the size of its gradient, so rarely used rows learn as fast
as busy ones. There is no momentum, and nothing the size of θ is kept beside it.

An iteration is a round of steps. Each round starts its mean squares afresh, so θ and the
iteration's number are all that is needed to carry on, to the bit. On a cluster each worker takes a
round's steps on its own part of the batches, and then their moves are joined.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from saestack.compute.arrays import Array, namespace, plus_product
from saestack.compute.codes import row_products
from saestack.compute.rows import Rows
from saestack.compute.runner import Sums
from saestack.solvers.problem import Iterations, State, StopReason, mean, on_host

_MEMORY = 10  # steps
_WIND_DOWN = 0.7  # the share of the run over which the step falls to zero
_LAST_RESTART = 0.75  # of the run

Move = Callable[[str, int, Array, Array], None]
"""Steps some rows of parameters, in place. It takes their kind, which picks a `Rate`, the number
of the first, the rows, and their gradient, which it overwrites."""


class Rate(NamedTuple):
    """How one kind of parameter moves."""

    length: float
    """The usual length of a row's step."""
    decay: float = 0.0
    """The share by which a step shrinks the row."""
    on_sphere: bool = False
    """Whether rows keep a length of 1."""


class PiecewiseProblem(Protocol):
    """A mean over rows, whose gradient comes in pieces so that each is used while in cache."""

    def descend(self, theta: Array, batches: Iterable[Rows], moves: Iterable[Move]) -> Sums:
        """For each batch, call its move on all of θ, and return a tally of what was seen."""

    def settle(self, theta: Array, tallies: Sequence[Sums], leeway: float) -> dict[str, Array]:
        """End a round, given each worker's tally and their joint θ. Return J's mean terms.

        `leeway` says how freely parts of θ may then be set afresh. It falls from 1 at the start of
        the run to 0 once too little is left for them to be trained.
        """


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    batch_size: int
    rates: dict[str, Rate]

    @property
    def n_rounds(self) -> int:
        """Rounds grow in both length and number with the run."""
        return math.isqrt(self.n_steps)

    def steps(self, iteration: int) -> range:
        first, stop = (self.n_steps * i // self.n_rounds for i in (iteration, iteration + 1))
        return range(first, stop)

    def scale(self, step: int) -> float:
        return min(1.0, (1 - step / self.n_steps) / _WIND_DOWN)


def _round(
    problem: PiecewiseProblem,
    schedule: Schedule,
    origin: Array,
    steps: range,
    batches: Iterable[Rows],
) -> tuple[Array, Sums]:
    xp, mean_squares = namespace(origin), dict[tuple[str, int], Array]()

    def move(step: int, kind: str, first: int, values: Array, gradient: Array) -> None:
        rate, scale = schedule.rates[kind], schedule.scale(step)
        newest = 1 / min(step - steps.start + 1, _MEMORY)  # this gradient's share of the mean
        if rate.on_sphere:
            plus_product(gradient, values, -row_products(gradient, values), gradient)
        square = newest * row_products(gradient, gradient)
        square += (1 - newest) * mean_squares.get((kind, first), 0)
        mean_squares[kind, first] = square
        gradient *= scale * rate.length / xp.sqrt(square + 1e-20)
        if rate.decay:
            values *= 1 - scale * rate.decay
        values -= gradient
        if rate.on_sphere:
            values *= row_products(values, values) ** -0.5

    theta = xp.asarray(origin, copy=True)
    return theta, problem.descend(theta, batches, (partial(move, step) for step in steps))


def _joined(origin: Array, ends: Sequence[Array]) -> Array:
    """Go a little beyond the mean of where the workers have got to.

    A step has a set length, of which more is noise in a smaller batch. The mean cancels the noise,
    and so falls short of where one worker would have got with whole batches.
    """
    if len(ends) == 1:
        return namespace(origin).asarray(ends[0], copy=True)  # a worker's may be read-only
    return origin + (2 - 1 / len(ends)) * (mean(ends) - origin)


def rowwise(
    problem: PiecewiseProblem,
    rows: Rows,
    state: State,
    rng: np.random.Generator,
    schedule: Schedule,
) -> Iterations:
    xp = namespace(state.theta)
    done = schedule.steps(state.iteration).start
    batches = islice(rows.batches(schedule.batch_size, rng), done, None)
    while state.iteration < schedule.n_rounds:
        steps = schedule.steps(state.iteration)
        work = partial(_round, problem, schedule, state.theta, steps)
        ends = rows.on_each_worker(work, islice(batches, len(steps)))
        thetas, tallies = zip(*ends, strict=True)
        theta = _joined(state.theta, thetas)
        leeway = max(0.0, 1 - steps.stop / (_LAST_RESTART * schedule.n_steps))
        terms = problem.settle(theta, tallies, leeway)
        if not bool(xp.isfinite(theta).all()):
            return StopReason.NO_PROGRESS
        state.advance(theta, on_host(terms))
        yield
    return StopReason.MAX_ITER
