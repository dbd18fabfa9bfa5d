"""Virtual adversarial training (Miyato et al., 2018): how unlabelled rows help fine-tuning.

Each row is pushed a fixed distance in the direction that changes the prediction most, and the
network is asked to predict there what it predicted at the row. That needs no label, and it moves
the boundaries between classes out of the places where rows are dense.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from saestack.compute.arrays import Array, Random, namespace
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.network.activations import ACTIVATIONS
from saestack.network.backprop import backpropagate, forward_trace
from saestack.network.cost import BlockPass
from saestack.network.curvature import Preconditioner
from saestack.network.layers import forward
from saestack.network.noise import Noise
from saestack.network.objective import Objective, Terms

_PROBE = 0.1  # the length of the random move in z from which the worst direction is found
_SHARPENING = 1.7  # the power to which a target's probabilities are raised
_RAMP_STEPS = 50  # batches over which the weight rises from 0


def _to_length(directions: Array, length: float) -> Array:
    norms = namespace(directions).einsum("ij,ij->i", directions, directions) ** 0.5
    directions *= (length / (norms + 1e-20))[:, None]
    return directions


def balanced(target: Array, shares: Array) -> Array:
    """Probabilities that keep each class's share of the rows, and are a little surer.

    One class for every row would be consistent too, and so would doubt about them all.
    """
    target = (target * (shares / (target.mean(axis=0) + 1e-6))) ** _SHARPENING + 1e-20
    return target / target.sum(axis=1, keepdims=True)


def adversarial_pass(work: BlockPass, radius: float, shares: Array | None, block: Block) -> Sums:
    """The summed loss at each row's worst neighbour, against the prediction at the row."""
    loss, layers = work.cost.loss, work.cost.layout.unpack(work.theta)
    first = layers[0]
    z, activate = block.x @ first.weight + first.bias, ACTIVATIONS[first.activation].apply
    target = loss.prediction(forward(layers[1:], activate(namespace(z).asarray(z, copy=True))))
    # One step of power iteration finds the direction. It starts among the units, which are fewer.
    probe = _to_length(Random((work.seed, block.start), z).normal(z), _PROBE)
    trace = forward_trace(layers, [block.x, activate(z + probe)])
    delta = backpropagate(layers, trace, loss(trace[-1], target, None)[1])
    pushed = _to_length(first.input_gradient(_to_length(delta, 1.0)), radius)
    pushed += block.x
    if shares is not None:
        target = balanced(target, shares)
    sums = work(Block(pushed, target, block.weight, block.start))
    # What is left is the divergence, which is 0 where the two agree.
    if shares is not None:
        sums["loss"] -= loss(namespace(target).log(target), target, block.weight)[0]
    return sums


@dataclass(frozen=True, eq=False)
class Consistent:
    """A supervised objective, plus `weight` times the mean divergence over `rows`."""

    supervised: Objective
    rows: Rows
    weight: float
    radius: float
    shares: Array | None
    """For a classifier, the share of the rows that each class is to keep."""
    is_noisy, is_bounded = True, False

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def __call__(self, theta: Array) -> tuple[Terms, Array]:
        terms, gradient = self.supervised(theta)
        sums = self._sums(theta, with_gradient=True)
        share = self.weight / self.rows.total_weight
        sums["gradient"] *= share
        if not self.supervised.cost.output_bias:
            self.supervised.cost.layout.unpack(sums["gradient"])[-1].bias[:] = 0
        gradient += sums["gradient"]
        return terms | {"consistency": share * sums["loss"]}, gradient

    def gradient(self, theta: Array) -> Array:
        return self(theta)[1]

    def terms(self, theta: Array) -> Terms:
        divergence = self._sums(theta, with_gradient=False)["loss"] / self.rows.total_weight
        return self.supervised.terms(theta) | {"consistency": self.weight * divergence}

    def _sums(self, theta: Array, with_gradient: bool) -> Sums:
        cost = replace(self.supervised.cost, noise=Noise())
        work = BlockPass(cost, theta, self.supervised.seed, with_gradient)
        return self.rows.sum(
            partial(adversarial_pass, work, self.radius, self.shares), max(cost.layout.sizes)
        )

    def reduced(self) -> "Consistent":
        return self

    def sample(self, size: int, rng: np.random.Generator) -> "Consistent":
        labelled = self.supervised.sample(size, rng)
        return replace(self, supervised=labelled, rows=self.rows.sample(size, rng))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator["Consistent"]:
        pairs = zip(self.supervised.batches(size, rng), self.rows.batches(size, rng), strict=True)
        for step, (labelled, rows) in enumerate(pairs, start=1):
            weight = self.weight * min(1.0, step / _RAMP_STEPS)
            yield replace(self, supervised=labelled, rows=rows, weight=weight)

    def preconditioner(self, rng: np.random.Generator) -> Preconditioner:
        return replace(self.supervised, rows=self.rows).preconditioner(rng, targets=False)
