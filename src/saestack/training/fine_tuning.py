"""The head and fine-tuning: their objectives, and the settings that they end up with."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from saestack.compute.arrays import like, to_numpy
from saestack.compute.rows import Rows
from saestack.network.consistency import Consistent
from saestack.network.cost import Cost
from saestack.network.layers import Dense, Layout, forward
from saestack.network.losses import CrossEntropy, Loss
from saestack.network.noise import Noise
from saestack.network.objective import Objective
from saestack.network.span import Span
from saestack.solvers.momentum import ROUGH, Pace
from saestack.training import defaults
from saestack.training.settings import chosen
from saestack.training.trainer import Solver, Trainer
from saestack.training.validation import Ladder, Trial

_NEIGHBOUR_ROWS = 1024
_SHARE_ROWS = 4096
_SHARE_DOUBT = 1.25  # the factor by which a head on few labels may misjudge a class's share
_CONFIDENCE = 0.95
_REHEARSED_ROUNDS = 6
_TRIAL_ITERATIONS = 60  # enough to rank decays, if not to converge


@dataclass(frozen=True)
class HeadPlan:
    """The settings of the head and fine-tuning. A decay that is "auto" takes `decay`."""

    loss: Loss
    head_intercept: bool
    head_decay: float | str
    layer_decay: float | str
    decay: float
    dropout: float
    consistency: float
    fine_tunes: bool
    head_max_iter: int
    max_iter: int | str
    solver: Solver
    n_directions: int | None = None
    """If given, fine-tuning sees only so many of the input's leading directions."""

    @property
    def has_classes(self) -> bool:
        return isinstance(self.loss, CrossEntropy)

    @property
    def decays(self) -> tuple[float, float]:
        """λ_fine and λ_head."""
        layer, head = (chosen(each, self.decay) for each in (self.layer_decay, self.head_decay))
        return float(layer), float(head)

    def objective(self, layers: Sequence[Dense], rows: Rows, *, noisy: bool = False) -> Objective:
        layer_decay, head_decay = self.decays
        decays = (*[layer_decay] * (len(layers) - 1), head_decay)
        noise = Noise(self.dropout if noisy and len(layers) > 1 else 0.0)
        return Objective(
            Cost(Layout.of(layers), self.loss, decays, None, noise, self.head_intercept), rows
        )

    def validate(
        self,
        trainer: Trainer,
        start: Sequence[Dense],
        rows: Rows,
        masks: list[NDArray[np.bool_]],
        n_searched: int,
        most_rungs: int,
    ) -> Trial:
        """Train `start` without each of `masks`. The first `n_searched` choose the decay."""
        if not self.fine_tunes:
            start, rows = start[-1:], codes_of(rows, start[:-1])
        start = [layer.like(rows.first) for layer in start]
        whole = self.objective(start, rows, noisy=True)
        if span := Span.exact(whole, start):
            start = span.reduce(start)
            rows = span.rows(rows)
        pace = defaults.batch_pace(rows.n_rows, whole.is_noisy)
        pace = _shortened(pace, 1 / 2) if whole.is_noisy else pace
        pace = replace(pace, exact_tol=0.005)
        n_iter = _TRIAL_ITERATIONS if n_searched else min(_TRIAL_ITERATIONS, 15 + rows.n_rows // 8)

        def train(fold: Rows, decay: float) -> list[Dense]:
            objective = replace(self, decay=decay).objective(start, fold, noisy=True)
            return trainer.try_out(objective, start, n_iter, pace)

        ladder = Ladder(rows, masks[: n_searched or None], self.loss, self.decay, train)
        best = ladder.climb(most_rungs if n_searched else 0)
        if others := masks[len(ladder.held_out) :]:
            more = replace(ladder, held_out=others, decay=best.decay).climb(0)
            output = np.concatenate([best.output, more.output])
            best = best._replace(errors=best.errors + more.errors, output=output)
        return best._replace(layers=span.restore(best.layers)) if span else best

    def rehearse(
        self,
        trainer: Trainer,
        start: Sequence[Dense],
        rows: Rows,
        masks: list[NDArray[np.bool_]],
        everything: Rows,
    ) -> Trial:
        """As `validate`, but with the consistency term, to see whether the unlabelled rows help."""
        rounds = min(int(chosen(self.max_iter, sys.maxsize)), _REHEARSED_ROUNDS)

        def train(fold: Rows, decay: float) -> list[Dense]:
            with trainer.aside(int(trainer.rng().integers(2**31))) as aside:
                layers, brief = self.fit_head(aside, start, fold), replace(self, max_iter=rounds)
                return brief.fine_tune(aside, layers, None, fold, everything, None)

        return Ladder(rows, masks, self.loss, self.decay, train).climb(0)

    def fit_head(self, trainer: Trainer, layers: Sequence[Dense], rows: Rows) -> list[Dense]:
        """Train the last layer on the codes of the others: roughly, if fine-tuning follows."""
        *encoders, head = layers
        objective = self.objective([head], codes_of(rows, encoders))
        pace = replace(ROUGH, exact_tol=0.005) if self.fine_tunes else None
        return encoders + trainer.minimise(
            "head",
            objective,
            [head],
            self.head_max_iter,
            solver=self.solver,
            pace=pace,
            essential=True,
        )

    def fine_tune(
        self,
        trainer: Trainer,
        layers: Sequence[Dense],
        trial: Trial | None,
        labelled: Rows,
        everything: Rows,
        held_out: Rows | None,
    ) -> list[Dense]:
        """Train every layer. `everything` is the labelled and the unlabelled rows."""
        limit = chosen(self.max_iter, defaults.fine_tune_max_iter(self.has_classes))
        if self.n_directions and limit and not trainer.interrupted:
            span = Span.leading(everything, self.n_directions, trainer.rng())
            span = trainer.as_before(Span, span).like(labelled.first)
            layers = span.reduce([layer.like(labelled.first) for layer in layers])
            narrow = span.rows(labelled), span.rows(everything), held_out and span.rows(held_out)
            inside = replace(self, n_directions=None)
            return span.restore(inside.fine_tune(trainer, layers, None, *narrow))
        supervised = self.objective(layers, labelled, noisy=True)
        objective: Objective | Consistent = supervised
        pace = defaults.batch_pace(labelled.n_rows, supervised.is_noisy)
        if trial is not None and self.max_iter == "auto" and not self.consistency:
            layers, limit = trial.layers, limit // 2  # carrying on from it saves much of the work
            pace = _shortened(pace, 2 / 3) if supervised.is_noisy else pace
        if self.consistency:
            pace = defaults.consistent_pace(everything.n_rows)
            objective = self._with_consistency(supervised, layers, everything, trainer.rng())
        if objective.is_noisy:
            pace = replace(pace, rounds=chosen(self.max_iter, pace.rounds))
            limit = sys.maxsize if pace.rounds else 0
        watched = None if held_out is None else self.objective(layers, held_out.cached())
        return trainer.minimise(
            "fine-tuning", objective, layers, limit, solver=self.solver, pace=pace, held_out=watched
        )

    def _with_consistency(
        self, supervised: Objective, layers: Sequence[Dense], rows: Rows, rng: np.random.Generator
    ) -> Consistent:
        x = rows.sample(_SHARE_ROWS, rng).block().x
        radius = defaults.adversarial_radius(rng.permutation(to_numpy(x))[:_NEIGHBOUR_ROWS])
        shares = None
        if self.has_classes:  # those of the labels, which may be out of proportion with the rest
            found = self.loss.prediction(forward([layer.like(x) for layer in layers], x)).mean(0)
            _, y, weight, _ = supervised.rows.sample(_SHARE_ROWS, rng).block()
            given = np.bincount(
                to_numpy(y), weight if weight is None else to_numpy(weight), len(found)
            )
            shares = like(given / given.sum(), x).clip(found / _SHARE_DOUBT, found * _SHARE_DOUBT)
        return Consistent(supervised, rows, self.consistency, radius, shares)


def has_strayed(
    layers: Sequence[Dense], plain: Trial, rows: Rows, rng: np.random.Generator
) -> bool:
    """Whether `layers` must be a worse classifier than the trial's, with no label to show it.

    Where two differ, one is wrong. So the better one differs from the trial's on less than
    twice the share of rows that the trial's gets wrong.
    """
    x = rows.sample(_SHARE_ROWS, rng).block().x
    ours, theirs = (
        to_numpy(forward([layer.like(x) for layer in each], x)).argmax(axis=1)
        for each in (layers, plain.layers)
    )
    # Clopper and Pearson's upper bound, since the held-out rows are few.
    most_wrong = betaincinv(plain.errors + 1, len(plain.output) - plain.errors, _CONFIDENCE)
    return bool(np.mean(ours != theirs) > 2 * most_wrong)


def _shortened(pace: Pace, share: float) -> Pace:
    return replace(pace, rounds=pace.rounds and int(share * pace.rounds))


def codes_of(rows: Rows, encoders: Sequence[Dense]) -> Rows:
    return rows.through(partial(forward, [layer.like(rows.first) for layer in encoders])).cached()
