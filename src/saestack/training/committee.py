"""Train members unlike the stack, and weigh them all on the same held-out rows.

They learn on the host, one to a thread, from as many of the rows as fit in memory.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Floats, Mask
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.network.committee import EMPTY, Bounded, Committee
from saestack.network.layers import forward
from saestack.network.network import Network
from saestack.network.ramps import Ramps
from saestack.training import deep
from saestack.training.boosting import Boosting
from saestack.training.data import Data
from saestack.training.deep import Deep
from saestack.training.layer_defaults import is_wide
from saestack.training.members import Candidate, Ridge, SparseRidge, Trained
from saestack.training.shaped_members import Judged, Task, shaped_members
from saestack.training.supervised import SupervisedSettings, TrainedSupervised
from saestack.training.targets import Labelled
from saestack.training.trainer import Trainer
from saestack.training.weighing import weigh

_MOST_ROWS, _UNLABELLED_ROWS, _QUANTILE_ROWS = 100_000, 16_384, 4096
_COPIES = 6  # of a row, that members hold at one time
_USUAL_FACTOR = 8.0  # from a ridge's indicators to logits


class TrainedCommittee(NamedTuple):
    committee: Committee
    errors: Floats | None
    """For targets, the sizes of its errors on the held-out rows."""


@dataclass(frozen=True, eq=False)
class _Sample:
    """Labelled rows on the host, with their gaps, and the folds among them."""

    rows: Rows
    masks: list[Mask]
    fill: Floats
    """What an empty cell stands for, scaled."""

    @classmethod
    def of(
        cls, data: Data, labelled: Labelled, masks: Sequence[Mask], rng: np.random.Generator
    ) -> "_Sample":
        raw, is_held = labelled.raw, np.any(masks, axis=0)
        size = min(raw.room // (_COPIES * data.rows.first.nbytes), _MOST_ROWS)
        size = raw.n_rows if (stays_sparse := is_wide(data.rows)) else size
        order = np.argsort(rng.random(raw.n_rows) - is_held)
        chosen = np.sort(order[: max(size, 2 * is_held.sum())])
        rows = with_gaps(data, raw.take(chosen))
        rows = (rows.through(np.asarray) if rows.is_sparse and not stays_sparse else rows).held()
        assert data.inputs.fill is not None
        fill = np.asarray(data.inputs.prepare()(data.inputs.fill[None]))[0]
        return cls(rows, [mask[chosen] for mask in masks], fill)


def with_gaps(data: Data, raw: Rows) -> Rows:
    """Rows in users' units, scaled as a committee takes them."""
    return replace(raw, prepare=data.inputs.with_gaps().prepare())


def train_committee(
    trainer: Trainer,
    settings: SupervisedSettings,
    data: Data,
    stack: TrainedSupervised,
    earlier: Committee | None,
) -> TrainedCommittee | None:
    """None after Ctrl-C. A stack that has seen every label keeps its share of the `earlier` one."""
    masks = stack.plan.masks or [np.zeros(stack.labelled.rows.n_rows, bool)]
    sample = _Sample.of(data, stack.labelled, masks, trainer.rng())
    shaped = _shaped(trainer, settings, data, sample, stack.labelled.n_outputs)
    members = {"stack": stack.network} | {each.name: Network(each.layers, 0) for each in shaped}
    if not stack.plan.masks:  # with no rows to judge by, the filters are the better bet
        share = (_USUAL_FACTOR if settings.has_classes else 1) / len(shaped)
        return TrainedCommittee(_seated(members, [0, *[share] * len(shaped)], sample, None), None)
    candidates = _candidates(trainer, settings, data, sample, stack.labelled.n_outputs)
    views = [sample.rows.through(partial(forward, each.front)).held() for each in candidates]
    views = [replace(view, runner=Runner()) for view in views]
    folds = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in sample.masks]

    def try_out(member: int, fold: int, rng: np.random.Generator) -> Trained:
        kept, held = map(views[member].take, folds[fold])
        return candidates[member].learner(kept, held, None, rng)

    numbers = range(len(candidates))
    jobs = [partial(try_out, member, fold) for member in numbers for fold in range(len(folds))]
    done = _in_parallel(trainer, jobs)
    trials = [done[member * len(folds) :][: len(folds)] for member in numbers]
    outputs = [each.held_output for each in shaped] + [
        np.concatenate(
            [trials[n][i].network.forward(view.x[held]) for i, (_, held) in enumerate(folds)]
        )
        for n, view in enumerate(views)
    ]
    held = sample.rows.take(np.concatenate([fold[1] for fold in folds])).block()
    if stack.held_output is not None:
        weights = weigh(settings.loss, [stack.held_output, *outputs], held)
        pooled = np.tensordot(weights, [stack.held_output, *outputs], 1)
    else:
        share, weights = earlier.weights[0] if earlier else 0.5, weigh(settings.loss, outputs, held)
        pooled = np.tensordot(weights, outputs, 1)
        weights = np.append(share, max(1 - share, 0) * weights)

    def finish(member: int, rng: np.random.Generator) -> Trained:
        setting = float(np.median([each.setting for each in trials[member]]))
        return candidates[member].learner(views[member], None, setting, rng)

    # A regressor's linear member is wanted for its trend, whatever its weight.
    first = len(members)
    kept = [n for n in numbers if weights[first + n] or candidates[n].name == "linear"]
    finished = _in_parallel(trainer, [partial(finish, number) for number in kept])
    if trainer.interrupted:
        return None
    seated = [n for n in range(first) if not n or weights[n]]
    members = {name: members[name] for name in np.array([*members])[seated].tolist()} | {
        candidates[n].name: Network((*candidates[n].front, *each.network.layers), 0)
        for n, each in zip(kept, finished, strict=True)
    }
    shares = weights[[*seated, *(first + number for number in kept)]]
    trend = None
    if not settings.has_classes:  # a line is followed as far as it explains the rows at hand
        straight, best = (
            max(1 - np.mean((each - held.y) ** 2), 0) for each in (outputs[-1], pooled)
        )
        trend = float(straight / best) ** 2 if best > straight else 1.0
    committee = _seated(members, shares.tolist(), sample, trend)
    if trainer.verbose:
        print(f"committee: {committee}", file=sys.stderr)
    return TrainedCommittee(committee, None if settings.has_classes else abs(pooled - held.y))


def _shaped(
    trainer: Trainer, settings: SupervisedSettings, data: Data, sample: _Sample, n_outputs: int
) -> list[Judged]:
    if settings.shape is None:
        return []
    filling, folds = Bounded.filling(sample.fill), list(map(np.flatnonzero, sample.masks))
    labelled, everything = (
        rows.through(filling.forward) for rows in (sample.rows, with_gaps(data, data.raw))
    )
    task = Task(labelled, folds, settings.loss, n_outputs)
    found = shaped_members(trainer, settings.shape, task, everything)
    return [each._replace(layers=(filling, *each.layers)) for each in found]


def _candidates(
    trainer: Trainer, settings: SupervisedSettings, data: Data, sample: _Sample, n_outputs: int
) -> list[Candidate]:
    """Who may join the stack. The slowest come first, so that the threads end together."""
    x, rng, loss = sample.rows.x, trainer.rng(), settings.loss
    linear = Candidate("linear", Ridge(n_outputs), (Bounded.filling(sample.fill),))
    if sample.rows.is_sparse:  # the others would make the rows dense
        return [linear._replace(learner=SparseRidge(n_outputs))]
    if settings.shape is not None:  # a line suits spectra, and a regressor follows its trend
        return [linear] if len(settings.shape) == 2 or not settings.has_classes else []
    # A column that had no gaps in training is filled: nobody has learnt what its gaps mean.
    gapped = Bounded.filling(np.where(np.isnan(x).any(axis=0), EMPTY, sample.fill))
    others = None
    if data.rows.n_rows > 1.5 * len(x) and len(x) < _UNLABELLED_ROWS and settings.has_classes:
        others = with_gaps(data, data.raw).sample(_UNLABELLED_ROWS, rng).block().x
        others = gapped.forward(np.asarray(others))
    seen = x if others is None else np.vstack([x, others])
    seen = gapped.forward(seen[rng.permutation(len(seen))[:_QUANTILE_ROWS]])
    ramps = Ramps.learn(seen, sample.fill)
    # The first ramps give back the scaled columns themselves, about their least values.
    coded = ramps.forward(seen)
    is_number = ((coded > 0) & (coded < 1)).any(axis=0) & (np.arange(ramps.n_outputs) < x.shape[1])
    units = np.where(is_number, ramps.width * deep._RAW, 1)
    groups = np.resize(data.inputs.groups, x.shape[1])[ramps.source]
    unlabelled = None if others is None else ramps.forward(others)
    return [
        Candidate(
            "deep", Deep(loss, n_outputs, trainer, groups, units, unlabelled), (gapped, ramps)
        ),
        Candidate("trees", Boosting(loss, n_outputs, trainer), (gapped,)),
        linear,
    ]


def _seated(
    members: dict[str, Network], weights: list[float], sample: _Sample, trend: float | None
) -> Committee:
    """Beyond the training rows' range, a regressor's members stay level, and its line goes on."""
    within = Bounded.filling(sample.fill)
    if trend is not None:
        filled = within.forward(sample.rows.x)
        within = Bounded(sample.fill, filled.min(axis=0), filled.max(axis=0))
        line = members["linear"]
        members["linear"] = level = Network((within, *line.layers[1:]), 0)
        members["trend"] = Network((Committee((line, level), (1.0, -1.0)),), 0)
        weights = [*weights, max(trend, weights[-1])]
    members["stack"] = Network((within, *members["stack"].layers), 0)
    return Committee(tuple(members.values()), tuple(weights), tuple(members))


def _in_parallel(
    trainer: Trainer, jobs: Sequence[Callable[[np.random.Generator], Trained]]
) -> list[Trained]:
    """Each thread takes the next job. Each job has its own randomness, so the results repeat."""
    waiting, done = iter([(n, job, trainer.rng()) for n, job in enumerate(jobs)]), {}

    def work(thread: int) -> None:
        with np.errstate(all="ignore"):
            for number, job, rng in waiting:
                done[number] = job(rng)

    runner = trainer.runner.on_host()
    runner.map(work, range(runner.n_threads))
    return [done[number] for number in range(len(jobs))]


def with_stack(committee: Committee, stack: Network, share: float = 0.0) -> Committee:
    """The committee with another stack, to which the other members give `share` of their say."""
    (own, *others), (weight, *weights) = committee.members, committee.weights
    members = Network((*own.layers[: -len(stack.layers)], *stack.layers), 0), *others
    shifted = weight + share * (1 - weight), *(each * (1 - share) for each in weights)
    return Committee(members, shifted, committee.names)
