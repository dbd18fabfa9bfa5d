"""The members that a committee gains when rows are pictures or signals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from saestack.compute.arrays import Floats
from saestack.compute.codes import largest
from saestack.compute.rows import Block, Positions, Rows
from saestack.network.committee import Committee
from saestack.network.layers import Dense, Layer, forward
from saestack.network.losses import CrossEntropy, Loss
from saestack.network.network import Network
from saestack.network.patches import Patches, Shape
from saestack.network.topk_start import unit_rows
from saestack.training.members import as_table, weights_of
from saestack.training.patches import usual_filters
from saestack.training.spreading import spread
from saestack.training.trainer import Trainer
from saestack.training.weighing import calibrated
from saestack.training.wide_ridge import moments, ridge, solve

_AXES, _BENDS, _BLENDED = 256, 3072, 3
_QUIET = 0.9  # the share of rows on which a bend is silent
_BEND_SHARE = 0.25  # the bends' variance, beside the features'
_GRAPH_ROWS, _GRAPH_AXES, _MOST_SPREAD_LABELS = 60_000, 96, 10_000
_SPREAD_DECAY = 0.1


class Judged(NamedTuple):
    """A member that has learnt from all rows, and what it gives for each fold without that fold."""

    name: str
    layers: tuple[Layer, ...]
    held_output: Floats


@dataclass(frozen=True, eq=False)
class FoldedRows:
    """Labelled `rows` on the host, scaled and with no gaps, and the positions of each fold."""

    rows: Rows
    folds: Sequence[Positions]
    loss: Loss
    n_outputs: int

    @property
    def targets(self) -> Block:
        """Every row's target and weight."""
        return Block(self.rows.first, self.rows.y, self.rows.weight)


def shaped_members(
    trainer: Trainer, shape: Shape, known: FoldedRows, everything: Rows
) -> list[Judged]:
    """Filters are learnt from `everything`, which takes in the unlabelled rows."""
    rng, n_labelled = trainer.rng(), known.rows.n_rows
    patches, *tones = usual_filters(trainer, shape, everything)
    bends = _bends(_through([patches], everything.sample(_BENDS, rng)), rng)
    members = [_ridge_member("patches", known, patches, bends)]
    members += [_ridge_member("spectrum", known, each, ()) for each in tones]
    has_few_labels = 1.5 * n_labelled < everything.n_rows and n_labelled <= _MOST_SPREAD_LABELS
    if has_few_labels and isinstance(known.loss, CrossEntropy) and not trainer.interrupted:
        members.append(_spread_member(known, everything.sample(_GRAPH_ROWS, rng), patches, bends))
    return members


def _through(layers: Sequence[Layer], rows: Rows) -> Floats:
    return np.asarray(rows.through(partial(forward, layers)).held().x)


def _bends(features: Floats, rng: np.random.Generator) -> tuple[Dense, Dense]:
    """The main axes, half whitened, and relu units that each answer to one kind of row.

    Under a ridge they do what a kernel does. A unit is a blend of neighbours whose shares are
    random and thrown away, so the model holds no row.
    """
    seed, n_axes = int(rng.integers(2**31)), min(_AXES, *features.shape)
    _, sizes, axes = randomized_svd(features, n_axes, n_iter=1, random_state=seed)
    axes = axes.T / (sizes + 1e-3 * sizes[0] + 1e-6) ** 0.5
    directions = unit_rows(points := features @ axes)
    near = largest(directions @ directions.T, min(_BLENDED, len(points))).units
    units = unit_rows(np.einsum("uk,ukd->ud", rng.uniform(1, 2, near.shape), directions[near]))
    responses = points @ units.T.astype(points.dtype)
    bars = np.quantile(responses[:: -(-len(points) // 512)], _QUIET, axis=0)
    variance = np.maximum(responses - bars, 0).var(axis=0).sum()
    gain = np.sqrt(_BEND_SHARE * features.var(axis=0).sum() / (variance + 1e-6))
    layers = Dense(axes, np.zeros(n_axes), "linear"), Dense(gain * units.T, -gain * bars, "relu")
    return layers[0].like(features), layers[1].like(features)


def _ridge_member(name: str, known: FoldedRows, patches: Patches, bends: Sequence[Dense]) -> Judged:
    """A ridge on the features, their bends, and a constant that stands for the bias."""
    targets, n_features = known.targets, patches.n_outputs
    weight, y = weights_of(targets), as_table(targets, known.n_outputs)
    root, mean, constant = weight**0.5, (weight * y).mean(axis=0), n_features**0.5

    def widened(block: Block) -> Floats:
        features = patches.forward(block.x)
        parts = [features, *[forward(bends, features)] * bool(bends)]
        return np.hstack([*parts, np.full_like(features[:, :1], constant)])

    def design(at: Positions) -> Floats:
        z = known.rows.take(at).fill(np.empty((len(at), width), y.dtype), widened, width)
        return np.asarray(np.multiply(z, root[at], out=z))

    def surprise(output: Floats) -> float:
        if not len(at := held[: len(output)]):
            return 0.0
        loss = calibrated(known.loss, output / root[at] + mean, known.rows.take(at).block())[1]
        is_likelihood = isinstance(known.loss, CrossEntropy)
        return len(at) * (loss if is_likelihood else float(np.log(loss + 1e-30)) / 2)

    held, width = np.concatenate(known.folds), n_features + (bends[1].n_outputs if bends else 0) + 1
    runner = known.rows.runner
    found, output = ridge(design, width, (y - mean) * root, known.folds, surprise, runner)
    head: Layer = Dense(found[:n_features], mean + constant * found[-1], "linear")
    if bends:
        bent = Network((*bends, Dense(found[n_features:-1], 0 * mean, "linear")), 0)
        head = Committee((Network((head,), 0), bent), (1.0, 1.0))
    return Judged(name, (patches, head), output / root[held] + mean)


def _spread_member(
    known: FoldedRows, others: Rows, patches: Patches, bends: Sequence[Dense]
) -> Judged:
    """A ridge that learns the classes which spread to every row from the labelled ones."""
    (axes, bend), runner = bends, known.rows.runner
    points = np.vstack([_through([patches, axes], rows) for rows in (known.rows, others)])
    labels = as_table(known.targets, known.n_outputs)
    labellings = [labels * ~np.isin(range(len(labels)), fold)[:, None] for fold in known.folds]
    y = np.hstack(spread(points[:, :_GRAPH_AXES], [*labellings, labels], runner))

    centre = bend.forward(points[:: -(-len(points) // _BENDS)]).mean(axis=0)
    mean, width = y.mean(axis=0), len(centre)
    gram, pulls = moments(lambda at: bend.forward(points[at]) - centre, y - mean, width, runner)
    weight = solve(gram, pulls, _SPREAD_DECAY * float(np.trace(gram)) / len(y) or 1)
    parts = (np.split(part, len(labellings) + 1, -1) for part in (weight, mean - centre @ weight))
    *trials, head = (Dense(w.copy(), b, "linear") for w, b in zip(*parts, strict=True))
    outputs = [
        forward([bend, trial], points[fold])
        for trial, fold in zip(trials, known.folds, strict=True)
    ]
    return Judged("spread", (patches, *bends, head), np.concatenate(outputs))
