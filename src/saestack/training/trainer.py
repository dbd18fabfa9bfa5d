"""Runs the stages of one fit, and keeps their record."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from saestack.compute.runner import Runner
from saestack.network.consistency import Consistent
from saestack.network.layers import Dense, Layout, blend, pack
from saestack.network.objective import Objective
from saestack.network.span import Span
from saestack.solvers.auto import auto
from saestack.solvers.lbfgs import lbfgs
from saestack.solvers.loop import run
from saestack.solvers.momentum import Pace
from saestack.solvers.problem import Iterations, State, StopReason, on_host
from saestack.training.checkpoint import Checkpoint
from saestack.training.progress import progress_bar

Coordinates = TypeVar("Coordinates")

_PATIENCE = 10  # iterations without a lower held-out loss, after which early stopping ends a stage
_BRIEF_ITERATIONS = 6  # for a stage that must run after Ctrl-C
_BATCH_ITERATIONS = 2  # for `partial_fit`: more would learn the batch by heart
_REMEMBERED_ROWS = 2048  # the most earlier rows that a batch of `partial_fit` is weighed against


@dataclass(frozen=True)
class Solver:
    """How a plan's stages are minimised."""

    name: str = "auto"
    most_iterations: int = sys.maxsize
    share: float = 1.0
    """How far the weights move, from where a stage starts to where it ends."""

    def for_one_more_batch(self, n_rows: int, n_before: int) -> "Solver":
        """A few iterations, whose result counts as the batch does beside the earlier rows."""
        return Solver(
            self.name, _BATCH_ITERATIONS, n_rows / (n_rows + min(n_before, _REMEMBERED_ROWS))
        )


_AUTO = Solver()


@dataclass(frozen=True, eq=False)
class Stage:
    """The record of one stage of training.

    Attributes
    ----------
    name : str
        Such as "layer 1", "head" or "fine-tuning".
    history : dict of str to ndarray of shape (n_iter,)
        Each term of J after each iteration. On large data these are estimates from a sample.
    stop_reason : str
        "converged", "max_iter", "no_progress", "early_stopping" or "interrupted".
    n_iter : int
        The iterations that were run.
    seconds : float
        The time that they took.
    """

    name: str
    history: dict[str, NDArray[np.float64]]
    stop_reason: str
    n_iter: int
    seconds: float

    def __str__(self) -> str:
        if not self.n_iter:
            return f"{self.name}: no iterations ({self.stop_reason})"
        value = sum(values[-1] for values in self.history.values())
        return (
            f"{self.name}: J = {value:.5g} after {self.n_iter} iterations, "
            f"{self.seconds:.1f} s ({self.stop_reason})"
        )


def _has_run_out(held_out: Objective, state: State) -> bool:
    """Remember the θ with the lowest held-out loss, and tell whether that is long past."""
    loss = float(held_out.terms(state.theta)["loss"])
    if loss < state.best_loss:
        state.best_theta, state.best_loss, state.best_iteration = state.theta, loss, state.iteration
    return state.iteration - state.best_iteration >= _PATIENCE


@dataclass
class Trainer:
    """One fit's runner, randomness and stages. After Ctrl-C, later stages are cut short."""

    runner: Runner
    seed: int
    verbose: bool = False
    stages: list[Stage] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
    interrupted: bool = False
    _draws: int = 0

    def rng(self) -> np.random.Generator:
        """A fresh generator, which doesn't depend on how much the earlier ones were used."""
        self._draws += 1
        return np.random.default_rng([self.seed, self._draws])

    def depend_on(self, **data: object) -> None:
        """Refuse a checkpoint that was made from other data."""
        if self.checkpoint is not None:
            for name, value in data.items():
                self.checkpoint.match(name, value)

    def as_before(self, kind: Callable[..., Coordinates], found: Coordinates) -> Coordinates:
        """The coordinates of the next stage's weights: the checkpoint's, on the host, or `found`.

        Other storage gives another sample to learn them from, and rounding can turn an axis round.
        """
        if self.checkpoint is None:
            return found
        saved = self.checkpoint.frame(f"{kind.__name__} {len(self.stages)}", found)
        return cast(Coordinates, saved and kind(**saved))

    def minimise(
        self,
        name: str,
        objective: Objective | Consistent,
        start: Sequence[Dense],
        max_iter: int,
        *,
        solver: Solver = _AUTO,
        pace: Pace | None = None,
        held_out: Objective | None = None,
        essential: bool = False,
    ) -> list[Dense]:
        """Train layers from `start`, and return them on the objective's device.

        An `essential` stage runs briefly even after Ctrl-C, since the model is no use without it.
        """
        began, rng = time.perf_counter(), self.rng()
        start = layers = [layer.like(objective.rows.first) for layer in start]
        max_iter = min(max_iter, solver.most_iterations)
        if self.interrupted:
            max_iter = min(max_iter, _BRIEF_ITERATIONS if essential else 0)
        span = None
        if solver.name == "auto" and held_out is None and isinstance(objective, Objective):
            span = self.as_before(Span, Span.exact(objective, start))  # held rows lie outside it
            if span is not None:
                span = span.like(objective.rows.first)
                layers = span.reduce(start)
                objective = span.objective(objective, layers)

        state = State(pack(layers))
        if solver.name == "auto":
            iterations = auto(objective, state, rng, max_iter, pace or Pace())
        else:
            iterations = lbfgs(objective, state)
        should_stop = None
        if held_out is not None:
            should_stop = partial(_has_run_out, held_out)
            should_stop(state)  # the start may prove the best
        self.drive(name, iterations, state, max_iter, should_stop=should_stop, began=began)

        theta = state.theta if state.best_theta is None else state.best_theta
        layers = Layout.of(layers).unpack(theta)
        if span is not None:
            layers = span.restore(layers)
        return layers if solver.share == 1 else blend(start, layers, solver.share)

    def try_out(
        self, objective: Objective, start: Sequence[Dense], max_iter: int, pace: Pace | None
    ) -> list[Dense]:
        """As `minimise`, but as an experiment that leaves no record."""
        with self.aside(int(self.rng().integers(2**31))) as aside:
            return aside.minimise("trial", objective, start, max_iter, pace=pace)

    @contextmanager
    def aside(self, seed: int) -> Iterator["Trainer"]:
        """A trainer for experiments, which shares only the runner and Ctrl-C with this one."""
        aside = Trainer(self.runner, seed, interrupted=self.interrupted)
        yield aside
        self.interrupted |= aside.interrupted

    @contextmanager
    def catching_ctrl_c(self) -> Iterator[None]:
        """Once a stage is done, the first Ctrl-C only asks to finish, wherever it strikes."""

        def handle(number: int, frame: object) -> None:
            if self.interrupted or not self.stages:
                raise KeyboardInterrupt
            self.interrupted = True

        is_main = threading.current_thread() is threading.main_thread()
        is_ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if is_ours:
            signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            if is_ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def drive(
        self,
        name: str,
        iterations: Iterations,
        state: State,
        max_iter: int,
        *,
        should_stop: Callable[[State], bool] | None = None,
        began: float | None = None,
    ) -> None:
        """Run any solver as a stage: with a progress bar, a record, checkpoints and Ctrl-C."""
        began, number = began or time.perf_counter(), len(self.stages)
        # A stage that begins after Ctrl-C runs to its brief end, and stays out of the checkpoint.
        is_afterthought = self.interrupted
        checkpoint = None if is_afterthought else self.checkpoint
        earlier = checkpoint.restore(number, state) if checkpoint else {}
        seen: list[dict[str, float]] = earlier.get("seen", [])  # J's terms after each iteration
        reason: str | None = earlier.get("reason")  # None until the stage has run to its end

        def observe(show: Callable[[State], None], state: State) -> StopReason | None:
            seen.append(state.terms)
            show(state)
            if self.interrupted and not is_afterthought:
                raise KeyboardInterrupt  # the one that `catching_ctrl_c` put off
            has_run_out = should_stop is not None and should_stop(state)
            if checkpoint:
                checkpoint.update(number, state, seen=seen)
            return StopReason.EARLY_STOPPING if has_run_out else None

        if reason is None:
            with progress_bar(name, max_iter, self.verbose) as show:
                try:
                    reason = run(iterations, state, max_iter, partial(observe, show)).value
                except KeyboardInterrupt:
                    self.interrupted = True
            if checkpoint:
                checkpoint.update(number, state, at_once=True, seen=seen, reason=reason)
        if self.interrupted or reason is None:
            reason = StopReason.INTERRUPTED.value
        history = _history(seen, on_host(state.terms))
        self.stages.append(Stage(name, history, reason, len(seen), time.perf_counter() - began))
        if self.verbose:
            print(self.stages[-1], file=sys.stderr)


def _history(
    seen: list[dict[str, float]], final: dict[str, float]
) -> dict[str, NDArray[np.float64]]:
    """Each term's values. `final` replaces the last, since a solver may end with an exact J."""
    by_iteration = [*seen[:-1], final] if seen else []
    return {term: np.array([terms.get(term, 0.0) for terms in by_iteration]) for term in final}
