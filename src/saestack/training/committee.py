"""Train members unlike the stack, weigh them all on the same held-out rows, and seat them.

They learn on the host, one to a thread: first without each fold, and then from all the rows.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Floats
from saestack.compute.rows import FEW_ROWS, Block, Rows
from saestack.compute.runner import Runner
from saestack.network.committee import Bounded, Committee
from saestack.network.distance import Distance
from saestack.network.layers import Dense, Layer, forward
from saestack.network.losses import Loss
from saestack.network.mending import Mending
from saestack.network.network import Network
from saestack.network.trees import Trees
from saestack.training.candidates import Evidence, candidates, filters
from saestack.training.data import Data
from saestack.training.members import Candidate, Trained
from saestack.training.supervised import SupervisedSettings, TrainedSupervised
from saestack.training.trainer import Trainer
from saestack.training.weighing import weigh

_MOST_MENDED_COLUMNS = 512  # it holds a number for each pair, and among more, one is little missed
_MEMBER_WIDTH = 256  # the numbers that a member holds for a row, however narrow: units, questions
_USUAL_FACTOR = 8.0  # from a ridge's indicators to logits


class TrainedCommittee(NamedTuple):
    committee: Committee
    held_output: Floats | None
    """What it would give for the rows of each fold, had it not seen them."""
    mending: Mending | None = None


class _Tried(NamedTuple):
    """A candidate after its folds."""

    candidate: Candidate
    rows: Rows
    setting: float
    held_output: Floats


def train_committee(
    trainer: Trainer,
    settings: SupervisedSettings,
    data: Data,
    stack: TrainedSupervised,
    earlier: Committee | None,
) -> TrainedCommittee | None:
    """None after Ctrl-C. A stack that has seen every label keeps its share of the `earlier` one."""
    evidence = Evidence.of(data, stack.labelled, stack.plan.masks, trainer.rng())
    shaped = filters(trainer, settings, data, evidence)
    members = {"stack": stack.network.layers} | {each.name: each.layers for each in shaped}
    if not evidence.folds:  # with no rows to judge by, the filters are the better bet
        factor = _USUAL_FACTOR if settings.has_classes else 1
        members |= {each.name: _times(factor, each.layers) for each in shaped}
        weights = dict.fromkeys(members, 1 / len(shaped)) | {"stack": 0.0}
        return TrainedCommittee(_seated(members, weights, evidence), None)

    entrants = candidates(trainer, settings, data, evidence, stack.plan.head)
    tried = _try_out(trainer, entrants, evidence)
    outputs = {each.name: each.held_output for each in shaped}
    outputs |= {each.candidate.name: each.held_output for each in tried}
    held = evidence.rows.take(np.concatenate(evidence.folds)).block()
    factors, weights, pooled = _weights(settings.loss, stack.held_output, outputs, held, earlier)
    if not settings.has_classes:
        weights["trend"] = max(_straightness(outputs["linear"], pooled, held), weights["linear"])

    is_needed = {"stack": True, "linear": "trend" in weights}
    wanted = {name for name in weights if weights[name] or is_needed.get(name)}
    members = {name: layers for name, layers in members.items() if name in wanted}
    members |= _finish(trainer, [each for each in tried if each.candidate.name in wanted])
    if trainer.interrupted:
        return None
    members = {name: _times(factors.get(name, 1), layers) for name, layers in members.items()}
    committee = _seated(members, weights, evidence)
    if trainer.verbose:
        print(f"committee: {committee}", file=sys.stderr)
    return TrainedCommittee(committee, pooled, _mending(evidence, trainer.rng()))


def _mending(evidence: Evidence, rng: np.random.Generator) -> Mending | None:
    rows = evidence.rows
    if rows.is_sparse or rows.n_columns > _MOST_MENDED_COLUMNS:
        return None
    x = evidence.filling.forward(rows.sample(FEW_ROWS, rng).block().x)
    return Mending(Distance.of(x), ~np.isnan(rows.x).any(axis=0))


def _try_out(trainer: Trainer, entrants: Sequence[Candidate], evidence: Evidence) -> list[_Tried]:
    folds, everyone = evidence.folds, np.arange(evidence.rows.n_rows)
    views = [evidence.rows.through(partial(forward, each.front)).held() for each in entrants]
    views = [replace(view, runner=Runner()) for view in views]
    jobs = [
        partial(each.learner, view.take(np.delete(everyone, fold)), view.take(fold), None)
        for each, view in zip(entrants, views, strict=True)
        for fold in folds
    ]
    done, tried = iter(_in_parallel(trainer, jobs, views)), []
    for each, view in zip(entrants, views, strict=True):
        trials = [(next(done), view.x[fold]) for fold in folds]
        setting = float(np.median([trial.setting for trial, _ in trials]))
        output = np.concatenate([trial.network.forward(x) for trial, x in trials])
        tried.append(_Tried(each, view, setting, output))
    return tried


def _finish(trainer: Trainer, tried: Sequence[_Tried]) -> dict[str, tuple[Layer, ...]]:
    jobs = [partial(each.candidate.learner, each.rows, None, each.setting) for each in tried]
    done = _in_parallel(trainer, jobs, [each.rows for each in tried])
    return {
        each.candidate.name: (*each.candidate.front, *trained.network.layers)
        for each, trained in zip(tried, done, strict=True)
    }


def _in_parallel(
    trainer: Trainer, jobs: Sequence[Callable[[np.random.Generator], Trained]], views: list[Rows]
) -> list[Trained]:
    """Each thread takes the next job. Each job has its own randomness, so the results repeat."""
    waiting, done = iter([(n, job, trainer.rng()) for n, job in enumerate(jobs)]), {}

    def work(thread: int) -> None:
        with np.errstate(all="ignore"):
            for number, job, rng in waiting:
                done[number] = job(rng)

    runner = trainer.runner.on_host()
    size = max((view.n_rows * max(view.n_columns, _MEMBER_WIDTH) for view in views), default=0)
    runner.map(work, range(runner.threads_for(size)))
    return [done[number] for number in range(len(jobs))]


def _weights(
    loss: Loss,
    of_stack: Floats | None,
    of_others: dict[str, Floats],
    held: Block,
    earlier: Committee | None,
) -> tuple[dict[str, float], dict[str, float], Floats]:
    """The others' factors, each member's weight, and the committee's held-out output."""
    outputs = of_others if of_stack is None else {"stack": of_stack} | of_others
    calibration, found = weigh(loss, list(outputs.values()), held)
    pooled = np.tensordot(calibration * found, list(outputs.values()), 1)
    share = 0.0 if of_stack is not None else min(earlier.weights[0], 1) if earlier else 0.5
    factors = dict(zip(outputs, calibration.tolist(), strict=True))
    weights = {"stack": share} | dict(zip(outputs, (found * (1 - share)).tolist(), strict=True))
    weights["stack"] *= factors.pop("stack", 1)  # its layers are the user's, and stay as they are
    return factors, weights, pooled


def _times(factor: float, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    """The member with its output calibrated, so that its weight can be read as a share."""
    match layers:
        case (*front, Dense(weight, bias, "linear")):
            return *front, Dense(factor * weight, factor * bias, "linear")
        case (*front, Trees() as trees):
            return *front, replace(trees, values=factor * trees.values)
    return (Committee((Network(layers, 0),), (factor,)),)


def _straightness(of_line: Floats, of_all: Floats, held: Block) -> float:
    """How far to follow a line: by the share that it explains of what the committee does."""
    line, best = (max(1 - np.mean((each - held.target) ** 2), 0) for each in (of_line, of_all))
    return float(line / best) if best > line else 1.0


def _seated(
    members: dict[str, tuple[Layer, ...]], weights: dict[str, float], evidence: Evidence
) -> Committee:
    """Beyond the training rows' range, a regressor's members stay level, and its trend goes on."""
    within, networks = evidence.filling, {name: Network(members[name], 0) for name in members}
    if "trend" in weights:
        filled = within.forward(evidence.rows.x)
        within = Bounded(within.fill, filled.min(axis=0), filled.max(axis=0))
        line, level = networks["linear"], Network((within, *members["linear"][1:]), 0)
        trend = Network((Committee((line, level), (1.0, -1.0)),), 0)
        networks |= {"linear": level, "trend": trend}
    networks["stack"] = Network((within, *members["stack"]), 0)
    return Committee(
        tuple(networks.values()), tuple(map(weights.__getitem__, networks)), (*networks,)
    )


def with_stack(committee: Committee, stack: Network, share: float = 0.0) -> Committee:
    """The committee with another stack, to which the other members give `share` of their say."""
    (own, *others), (weight, *weights) = committee.members, committee.weights
    members = Network((own.layers[0], *stack.layers), 0), *others
    shifted = weight + share * (1 - weight), *(each * (1 - share) for each in weights)
    return Committee(members, shifted, committee.names)
