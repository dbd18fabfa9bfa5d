"""What a solver asks of an objective, and the state that it keeps."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, Self

import numpy as np

from saestack.compute.arrays import Array, namespace
from saestack.compute.device import is_tensor
from saestack.compute.rows import Rows


class StopReason(StrEnum):
    CONVERGED = "converged"
    """J had all but stopped falling."""
    MAX_ITER = "max_iter"
    NO_PROGRESS = "no_progress"
    """No step could lower J by more than its rounding error."""
    EARLY_STOPPING = "early_stopping"
    """The loss on held-out rows had stopped falling."""
    INTERRUPTED = "interrupted"


class Preconditioner(Protocol):
    def refresh(self, theta: Array) -> None:
        """Estimate the curvature at θ."""

    def __call__(self, gradient: Array) -> Array:
        """The inverse curvature times `gradient`, as a new array."""


class Problem(Protocol):
    """A function J(θ) ≥ 0, given as named terms, that can be estimated from some of its rows."""

    @property
    def rows(self) -> Rows: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def is_noisy(self) -> bool:
        """Whether J is a mean over random noise, which only batches can follow."""

    @property
    def is_bounded(self) -> bool:
        """Whether a row's loss has a ceiling, so that no rare row can rule J unseen."""

    def __call__(self, theta: Array) -> tuple[dict[str, Array], Array]:
        """The terms and the gradient."""

    def terms(self, theta: Array) -> dict[str, Array]: ...

    def gradient(self, theta: Array) -> Array: ...

    def reduced(self) -> Self:
        """The problem, free to overwrite parts of θ with their best values; else itself."""

    def sample(self, size: int, rng: np.random.Generator) -> Self: ...

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Self]: ...

    def preconditioner(self, rng: np.random.Generator) -> Preconditioner: ...


@dataclass
class State:
    """Where a solver stands: plain data, from which it can carry on. θ is always finite."""

    theta: Array
    terms: dict[str, float] = field(default_factory=dict)
    iteration: int = 0
    values: list[float] = field(default_factory=list)
    """J after each iteration of the present phase."""
    warmed_up: bool = False
    step_scale: float = 1.0
    """Halved each time that a round of momentum is undone."""
    rounds: int = 0
    """The rounds of momentum so far, of which a late iteration has several."""
    last_round: int | None = None
    """Set once momentum starts to wind down."""
    finishing: bool = False
    """Whether only exact iterations are left."""
    best_theta: Array | None = None
    """For early stopping: the θ with the lowest held-out loss, that loss, and when it was."""
    best_loss: float = math.inf
    best_iteration: int = 0

    @property
    def value(self) -> float:
        """J. Steps and tolerances are shares of it, so rounding must not take it below 0."""
        return max(sum(self.terms.values()), 0.0)

    def advance(self, theta: Array, terms: dict[str, float]) -> None:
        self.theta, self.terms = theta, terms
        self.iteration += 1
        self.values.append(self.value)


Iterations = Generator[None, None, StopReason]
"""A solver: it updates its `State`, yields after each iteration, and returns why it stopped."""


def mean(vectors: Sequence[Array]) -> Array:
    """Where workers that took steps of their own have got to, on average."""
    return sum(vectors[1:], vectors[0]) / len(vectors)  # new, since a worker's may be read-only


def on_host(terms: dict[str, Array]) -> dict[str, float]:
    """Plain numbers, fetched in one copy from a device."""
    remote = {name: value for name, value in terms.items() if is_tensor(value)}
    if len(remote) > 1:
        values = [value.reshape(()) for value in remote.values()]
        terms = terms | dict(zip(remote, namespace(values[0]).stack(values).tolist(), strict=True))
    return {name: float(value) for name, value in terms.items()}
