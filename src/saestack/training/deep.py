"""The committee's deep member: rectifiers on numbers coded by quantile, trained under noise.

Each of the user's columns has a learnt scale, by which the network comes to ignore it. Unlabelled
rows teach it twice: it restores them from a copy with some columns swapped, and gives that copy
the class that it gives the row (Bahri et al., 2022; Sohn et al., 2020).
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Array, Floats, Random
from saestack.compute.rows import Block, Rows
from saestack.network.backprop import backpropagate
from saestack.network.consistency import balanced
from saestack.network.layers import Dense, Layout, forward, pack
from saestack.network.losses import CrossEntropy, Loss
from saestack.network.network import Network
from saestack.solvers.adam import Schedule, adam
from saestack.solvers.problem import State
from saestack.training.members import Trained, as_table, weights_of
from saestack.training.trainer import Trainer
from saestack.training.weighing import calibrated

_BATCH = 256
_STEP, _SCALE_STEP, _SHRINKAGE = 0.113, 0.05, 0.004
_DROPOUT, _HIDDEN, _SWAPPED = 0.15, 0.03, 0.3
_MASKS = 1024  # rows of noise that are drawn once, and used in turn
_UNITS = 128
_LAYERS = 2
_ROUNDS = 0.35
_RESTORE = 1.0
_PSEUDO = 1.0
_ES = True
_RAW = 0.5


@dataclass(frozen=True, eq=False)
class Deep:
    """A `Learner` of rows that come through `Ramps`. Its setting is the length of the run."""

    loss: Loss
    n_outputs: int
    trainer: Trainer
    groups: NDArray[np.intp]
    """The user's column for each input."""
    units: Floats
    """What each input is multiplied by."""
    unlabelled: Floats | None

    def __call__(
        self, rows: Rows, held_out: Rows | None, setting: float | None, rng: np.random.Generator
    ) -> Trained:
        block = rows.block()
        mean = (block.x if self.unlabelled is None else self.unlabelled).mean(axis=0)
        x = (block.x - mean) * self.units
        others = None if self.unlabelled is None else (self.unlabelled - mean) * self.units
        y, weight = as_table(block, self.n_outputs), weights_of(block)
        n_taught = len(x) if others is None else round(math.sqrt(len(x) * len(others)))
        layers, steps = self._start(x, np.mean(weight * y, axis=0), n_taught, rng)
        layout, ones = Layout.of(layers), np.ones(self.groups.max() + 1, x.dtype)
        state = State(np.concatenate([pack(layers), ones]))
        rounds = max(round(_ROUNDS * math.sqrt(n_taught)), 3)
        schedule = Schedule(
            rounds if setting is None else min(rounds, round(1.5 * setting)),
            np.concatenate([pack(steps), _SCALE_STEP * ones]),
            _SHRINKAGE,
        )
        seed = (int(rng.integers(2**62)),)
        noise = Random(seed, x)
        kept = noise.mask(1 - _DROPOUT, np.empty((_MASKS + 2 * _BATCH, layout.sizes[1])))
        draws = rng.random((_MASKS + _BATCH, len(ones)), np.float32)
        shown = ((draws > _HIDDEN) / (1 - _HIDDEN)).astype(x.dtype)[:, self.groups].copy()
        swapped = (draws < _SWAPPED).astype(x.dtype)[:, self.groups].copy()
        batches = _Batches(
            self, layout, Block(x, y, weight), others, kept.astype(x.dtype), shown, swapped, rng
        )

        def network(theta: Floats) -> Network:
            first, *rest = batches.layers(theta)
            weight = first.weight * self.units[:, None]
            layers = [Dense(weight, first.bias - mean @ weight, first.activation)]
            layers += [each._replace(weight=each.weight * (1 - _DROPOUT)) for each in rest]
            head = layers.pop()
            head = Dense(head.weight[:, : self.n_outputs], head.bias[: self.n_outputs], "linear")
            return Network((*layers, head), len(layers)).to_numpy()

        held = None if held_out is None or not _ES else held_out.block()
        for _ in adam(batches, state, schedule):
            if held is not None:
                loss = calibrated(self.loss, network(state.theta).forward(held.x), held)[1]
                if loss < state.best_loss:
                    state.best_theta, state.best_loss = state.theta, loss
                    state.best_iteration = state.iteration
                if state.iteration > 2 * state.best_iteration + 3:
                    break
            if self.trainer.interrupted:
                break
        theta = state.theta if state.best_theta is None else state.best_theta
        return Trained(network(theta), state.best_iteration or rounds)

    def _start(
        self, x: Floats, mean: Floats, n_rows: int, rng: np.random.Generator
    ) -> tuple[list[Dense], list[Dense]]:
        """Random layers whose z has unit variance, and a step for each weight in step with them."""
        n_units = _UNITS if n_rows > 500 else _UNITS // 2
        n_restored = 0 if self.unlabelled is None or not _RESTORE else x.shape[1]
        sizes = x.shape[1], *[n_units] * _LAYERS, self.n_outputs + n_restored
        layers, steps = [], []
        for depth, shape in enumerate(pairwise(sizes)):
            spread = (n_units if depth else float(x.var(axis=0).sum()) or 1.0) ** -0.5
            is_head = depth == _LAYERS
            weight = rng.normal(0, 0 if is_head else spread, shape)
            name = "linear" if is_head else "relu"
            layers.append(Dense(weight, np.zeros(shape[1]), name).like(x))
            steps.append(
                Dense(np.full(shape, _STEP * spread), np.full(shape[1], 0.01), name).like(x)
            )
        has_classes = isinstance(self.loss, CrossEntropy)
        layers[-1].bias[: self.n_outputs] = np.log(mean + 1e-3) if has_classes else mean
        return layers, steps


@dataclass(eq=False)
class _Batches:
    """The loss and its gradient on fresh batches. θ is the layers, then the columns' scales."""

    plan: Deep
    layout: Layout
    labelled: Block
    others: Floats | None
    kept: Floats
    shown: Floats
    swapped: Floats
    rng: np.random.Generator
    step: int = 0

    def layers(self, theta: Floats) -> list[Dense]:
        first, *rest = self.layout.unpack(theta)
        return [first._replace(weight=first.weight * self._scales(theta)), *rest]

    def _scales(self, theta: Floats) -> Floats:
        groups = self.plan.groups
        return theta[-1 - groups, None]

    def __call__(self, theta: Floats) -> tuple[Array, Floats]:
        loss, k, rng = self.plan.loss, self.plan.n_outputs, self.rng
        x, y, weight, _ = self.labelled
        self.step += 1
        if len(x) > _BATCH:
            rows = rng.integers(len(x), size=_BATCH)
            x, y, weight = x[rows], y[rows], weight[rows]
        n, at, layers = len(x), rng.integers(_MASKS), self.layers(theta)
        x = x * self.shown[at : at + n]
        if self.others is not None:
            clean, donors = self.others[rng.integers(len(self.others), size=(2, _BATCH))]
            x = np.vstack([x, clean + (donors - clean) * self.swapped[at : at + _BATCH]])
        trace = [x]
        for layer in layers[:-1]:
            at = rng.integers(_MASKS)
            trace.append(layer.forward(trace[-1]))
            trace[-1] *= self.kept[at : at + len(x)]
        trace.append(layers[-1].forward(trace[-1]))
        error = np.zeros_like(trace[-1])
        value, error[:n, :k] = loss(trace[-1][:n, :k], y, weight[:, 0] / n)
        if self.others is not None:
            if _RESTORE:
                error[n:, k:] = (trace[-1][n:, k:] - clean) * (
                    _RESTORE / _BATCH / np.mean(np.sum(clean**2, axis=1))
                )
            if _PSEUDO and isinstance(loss, CrossEntropy):
                head = Dense(layers[-1].weight[:, :k], layers[-1].bias[:k], "linear")
                guess = loss.prediction(forward([*layers[:-1], head], clean))
                target = balanced(guess, self.labelled.y.mean(axis=0) + 1e-6)
                error[n:, :k] = loss(trace[-1][n:, :k], target, None)[1] * (
                    _PSEUDO * min(1, self.step / 100) / _BATCH
                )
        gradient = np.zeros_like(theta)
        outs = self.layout.unpack(gradient)
        backpropagate(layers, trace, error, outs)
        by_input = np.vecdot(outs[0].weight, self.layout.unpack(theta)[0].weight)
        by_column = np.bincount(self.plan.groups, by_input)
        gradient[-len(by_column) :] = by_column[::-1]
        outs[0].weight[:] *= self._scales(theta)
        return value, gradient
