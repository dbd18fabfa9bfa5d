"""The committee's deep member: rectifiers on numbers coded by quantile, trained with dropout.

Each of the user's columns has a learnt scale, by which the network comes to ignore it. Unlabelled
rows teach it twice: from a copy with some columns swapped in from other rows, it must restore the
row's code, and give the class that it gives the row (Bahri et al., 2022; Sohn et al., 2020). The
squared error of that code is the ranked probability score for a number, and Brier's for a label.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Array, Floats
from saestack.compute.rows import Block, Rows
from saestack.network.backprop import backpropagate
from saestack.network.committee import Bounded
from saestack.network.consistency import balanced
from saestack.network.layers import Dense, Layout, forward, pack
from saestack.network.losses import CrossEntropy, Loss
from saestack.network.network import Network
from saestack.network.ramps import Ramps
from saestack.solvers.adam import AdamPace, adam
from saestack.solvers.problem import State
from saestack.training.members import Candidate, Trained, as_table, weights_of
from saestack.training.trainer import Trainer
from saestack.training.weighing import calibrated

_QUANTILE_ROWS, _BATCH = 4096, 256
_PLAIN_SHARE = 0.4  # the size of a scaled number, beside its ramps
_STEP = 0.16  # as a share of the spread of a layer's first weights
_BIAS_STEP, _SCALE_STEP, _SHRINKAGE = 0.015, 0.05, 0.007
_DROPOUT, _SWAPPED = 0.15, 0.3
_RAMP_STEPS = 100  # over which the weight of guessed classes rises from 0
_MOST_WORK = 4e6  # rounds × weights


def deep_candidate(
    trainer: Trainer,
    loss: Loss,
    n_outputs: int,
    labelled: Floats,
    unlabelled: Floats | None,
    marking: Bounded,
    fill: Floats,
    groups: NDArray[np.intp],
) -> Candidate:
    """The rows are scaled, with gaps, which `marking` marks. `groups` are the features' columns."""
    seen = labelled if unlabelled is None else unlabelled
    seen = marking.forward(seen[trainer.rng().permutation(len(seen))[:_QUANTILE_ROWS]])
    ramps = Ramps.learn(seen, fill)
    coded = ramps.forward(seen)
    # A column's first ramp spans its range: times its width, it is the scaled number again.
    is_plain = ((coded > 0) & (coded < 1)).any(axis=0) & (np.arange(ramps.n_outputs) < len(fill))
    units = np.where(is_plain, _PLAIN_SHARE * ramps.width, 1)
    mean = coded.mean(axis=0)
    if unlabelled is not None:
        unlabelled = (forward([marking, ramps], unlabelled) - mean) * units
    learner = Deep(loss, n_outputs, trainer, groups[ramps.source], mean, units, unlabelled)
    return Candidate("deep", learner, [marking, ramps])


@dataclass(frozen=True, eq=False)
class Deep:
    """A `Learner` of (x − `mean`) · `units`. Its setting is the length of the run, in rounds."""

    loss: Loss
    n_outputs: int
    trainer: Trainer
    groups: NDArray[np.intp]
    """The user's column for each input."""
    mean: Floats
    units: Floats
    unlabelled: Floats | None

    def __call__(
        self, rows: Rows, held_out: Rows | None, setting: float | None, rng: np.random.Generator
    ) -> Trained:
        block = rows.block()
        x = (block.x - self.mean) * self.units
        labelled = Block(x, as_table(block, self.n_outputs), weights_of(block)[:, 0])
        n_rows = len(x) if self.unlabelled is None else math.sqrt(len(x) * len(self.unlabelled))
        layers, steps = self._start(labelled, 128 if n_rows > 500 else 64, rng)
        scales = np.ones(self.groups.max() + 1, x.dtype)
        state = State(np.concatenate([pack(layers), scales]))
        rounds = max(round(min(0.35 * math.sqrt(n_rows), _MOST_WORK / len(state.theta))), 3)
        if setting is not None:
            # A run that winds down gets as far as two thirds of one that doesn't.
            rounds = min(rounds, round(1.5 * setting))
        schedule = AdamPace(rounds, np.concatenate([pack(steps), _SCALE_STEP * scales]), _SHRINKAGE)
        batches = _Batches(self, Layout.of(layers), labelled, rng)

        held = None if held_out is None else held_out.block()
        for _ in adam(batches, state, schedule):
            if held is not None:
                output = self._network(batches.layers(state.theta)).forward(held.x)
                if (loss := calibrated(self.loss, output, held)[1]) < state.best_loss:
                    state.best_theta, state.best_loss = state.theta, loss
                    state.best_iteration = state.iteration
            has_run_out = held is not None and state.iteration > 2 * state.best_iteration + 3
            if has_run_out or self.trainer.interrupted:
                break
        theta = state.theta if state.best_theta is None else state.best_theta
        return Trained(self._network(batches.layers(theta)), state.best_iteration or rounds)

    def _start(
        self, labelled: Block, n_units: int, rng: np.random.Generator
    ) -> tuple[list[Dense], list[Dense]]:
        """Random layers whose z has unit variance, and a step for each weight in step with them."""
        x, mean = labelled.x, np.average(labelled.target, axis=0, weights=labelled.weight)
        n_restored = 0 if self.unlabelled is None else x.shape[1]
        sizes = x.shape[1], n_units, n_units, self.n_outputs + n_restored
        variances = float(x[:_QUANTILE_ROWS].var(axis=0).sum()) or 1.0, n_units, n_units
        layers, steps = [], []
        for shape, variance, name in zip(
            pairwise(sizes), variances, ("relu", "relu", "linear"), strict=True
        ):
            spread, ones = variance**-0.5, np.ones(shape[1])
            layers.append(Dense(rng.normal(0, spread * (name == "relu"), shape), 0 * ones, name))
            steps.append(Dense(np.full(shape, _STEP * spread), _BIAS_STEP * ones, name))
        has_classes = isinstance(self.loss, CrossEntropy)
        layers[-1].bias[: self.n_outputs] = np.log(mean + 1e-3) if has_classes else mean
        return [layer.like(x) for layer in layers], [step.like(x) for step in steps]

    def _network(self, layers: list[Dense]) -> Network:
        """For the ramps as they are, without dropout and without the restoring outputs."""
        first, second, head = layers
        weight, kept, k = first.weight * self.units[:, None], 1 - _DROPOUT, self.n_outputs
        first = Dense(weight, first.bias - self.mean @ weight, "relu")
        second = second._replace(weight=kept * second.weight)
        head = Dense(kept * head.weight[:, :k], head.bias[:k], "linear")
        return Network((first, second, head), 2).to_numpy()


class _Batches:
    """The loss and its gradient on fresh batches. θ is the layers, then the columns' scales."""

    def __init__(self, plan: Deep, layout: Layout, rows: Block, rng: np.random.Generator) -> None:
        self._plan, self._layout, self._rows, self._rng, self._step = plan, layout, rows, rng, 0
        self._n_scales = plan.groups.max() + 1
        # Noise is drawn once, and a batch takes a run of its rows.
        draws = rng.random((6 * _BATCH, layout.sizes[1]), np.float32)
        self._kept = (draws > _DROPOUT).astype(rows.x.dtype)
        if plan.unlabelled is not None:
            draws = rng.random((6 * _BATCH, self._n_scales), np.float32).take(plan.groups, axis=1)
            self._swapped = (draws < _SWAPPED).astype(rows.x.dtype)

    def layers(self, theta: Floats) -> list[Dense]:
        first, *rest = self._layout.unpack(theta)
        return [first._replace(weight=first.weight * self._scales(theta)), *rest]

    def __call__(self, theta: Floats) -> tuple[Array, Floats]:
        plan, layers, n_rows = self._plan, self.layers(theta), len(self._rows.x)
        rows = self._rng.integers(n_rows, size=_BATCH) if n_rows > _BATCH else slice(None)
        x, y, weight = (np.asarray(part)[rows] for part in self._rows[:3])
        n, k = len(x), plan.n_outputs
        if plan.unlabelled is not None:
            clean, donors = plan.unlabelled[
                self._rng.integers(len(plan.unlabelled), size=(2, _BATCH))
            ]
            x = np.vstack([x, clean + (donors - clean) * self._some(self._swapped, _BATCH)])
        trace = [x]
        for layer in layers[:-1]:
            trace.append(layer.forward(trace[-1]))
            trace[-1] *= self._some(self._kept, len(x))
        trace.append(output := layers[-1].forward(trace[-1]))

        error = np.empty_like(output)
        value, error[:n, :k] = plan.loss(output[:n, :k], y, weight / n)
        if plan.unlabelled is not None:
            error[:n, k:], error[n:] = 0, self._unlabelled_error(layers, clean, output[n:])
        gradient = np.empty_like(theta)
        outs = self._layout.unpack(gradient)
        backpropagate(layers, trace, error, outs)
        # The first layer's weights are W · scale, so its gradient is shared between the two.
        by_input = np.vecdot(outs[0].weight, self._layout.unpack(theta)[0].weight)
        gradient[-self._n_scales :] = np.bincount(plan.groups, by_input)
        outs[0].weight[:] *= self._scales(theta)
        return value, gradient

    def _unlabelled_error(self, layers: list[Dense], clean: Floats, output: Floats) -> Floats:
        loss, k, self._step = self._plan.loss, self._plan.n_outputs, self._step + 1
        head = Dense(layers[-1].weight[:, :k], layers[-1].bias[:k], "linear")
        guess = loss.prediction(forward([*layers[:-1], head], clean))
        target = balanced(guess, self._rows.target.mean(axis=0) + 1e-6)
        guessing = loss(output[:, :k], target, None)[1] * min(1, self._step / _RAMP_STEPS) / _BATCH
        return np.hstack([guessing, (output[:, k:] - clean) / (np.vdot(clean, clean) + 1e-6)])

    def _scales(self, theta: Floats) -> Floats:
        return theta[-self._n_scales :][self._plan.groups, None]

    def _some(self, noise: Floats, n_rows: int) -> Floats:
        return noise[self._rng.integers(len(noise) - n_rows) :][:n_rows]
