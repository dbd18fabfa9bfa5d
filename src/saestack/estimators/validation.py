"""Choose the weight decay of the supervised stages on held-out rows, and measure overconfidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from saestack.compute.arrays import namespace, to_numpy
from saestack.compute.rows import Rows
from saestack.data.scaling import Floats
from saestack.network.layers import Dense, forward
from saestack.network.losses import CrossEntropy, Loss

_RUNG = 4.0
_CLEAR_GAIN = 0.02  # as a share of the loss
_LEAST_NATS = 0.01  # a row: a smaller gain in cross-entropy is not worth another trial
_FLAT, _VAGUE, _WHOLE = 0.01, 0.15, 0.98  # of `Trial.learnt`


class Trial(NamedTuple):
    """How one weight decay did on the held-out rows."""

    rung: int
    decay: float
    temperature: float
    """What the logits are to be divided by, so that they are as sure as they are right."""
    loss: float
    errors: int
    learnt: float
    """The share of a constant's training loss that the network saves, on its worst fold."""
    layers: list[Dense]
    """As trained on the fold where it learnt most."""


@dataclass(frozen=True)
class Ladder:
    """Tries weight decays a rung apart, each on every fold. Rung 0 is `decay`."""

    rows: Rows
    held_out: Sequence[NDArray[np.bool_]]
    loss: Loss
    decay: float
    train: Callable[[Rows, float], list[Dense]]
    """Starts afresh each time: units that a higher decay has silenced don't come back."""

    def climb(self, most_rungs: int) -> Trial:
        """Raise the decay while that clearly helps; if it doesn't at all, lower it likewise."""
        at = cache(self._try)
        best = at(0)
        # Until a network starts to learn, its loss says nothing of the next rung's.
        for rung in range(0, -most_rungs // 2, -1):
            if at(rung).learnt > _VAGUE:
                break
            if self._is_better(at(rung - 1), best):
                best = at(rung - 1)
        first, steps = best, [1, -1]
        if self._has_classes and first.temperature > 1.25:  # overconfident
            steps = [1]
        elif self._has_classes:
            steps = [-1] if first.learnt < _WHOLE else []
        for step in steps:
            for _ in range(most_rungs):
                if not self._is_better(trial := at(best.rung + step), best):
                    break
                best, last = trial, best
                if self._has_settled(best, last):
                    break
            if best is not first:
                break
        return best

    @property
    def _has_classes(self) -> bool:
        return isinstance(self.loss, CrossEntropy)

    def _is_better(self, trial: Trial, best: Trial) -> bool:
        # A constant is the best guess at noise, but a classifier gets that from its temperature.
        if self._has_classes and min(trial.learnt, best.learnt) < _FLAT:
            return trial.learnt > best.learnt
        return trial.errors <= best.errors and trial.loss < (1 - _CLEAR_GAIN) * best.loss

    def _has_settled(self, best: Trial, last: Trial) -> bool:
        is_slight = last.loss - best.loss < _LEAST_NATS
        return self._has_classes and (is_slight or 0 < last.errors == best.errors)

    def _try(self, rung: int) -> Trial:
        decay, networks, learnt, outputs = self.decay * _RUNG**rung, [], [], []
        for mask in self.held_out:
            kept = self.rows.take(np.flatnonzero(~mask)).cached()
            networks.append(layers := self.train(kept, decay))
            learnt.append(self._learnt(layers, kept))
            held = self.rows.take(np.flatnonzero(mask))
            outputs.append(to_numpy(forward(layers, held.block().x)))
        held = self.rows.take(np.concatenate(list(map(np.flatnonzero, self.held_out))))
        output, (_, target, weight, _) = np.concatenate(outputs), held.block()
        target, weight = to_numpy(target), None if weight is None else to_numpy(weight)
        temperature, errors = 1.0, 0
        if self._has_classes:
            temperature = _temperature(output, target, weight)
            errors = int(np.count_nonzero(output.argmax(axis=1) != target))
        loss = float(self.loss(output / temperature, target, weight)[0]) / held.total_weight
        layers = networks[np.argmax(learnt)]
        return Trial(rung, decay, temperature, loss, errors, min(learnt), layers)

    def _learnt(self, layers: Sequence[Dense], rows: Rows) -> float:
        x, target, weight, _ = rows.sample(2048, np.random.default_rng(0)).block()
        output = forward(layers, x)
        constant = namespace(output).zeros_like(output) + output.mean(axis=0)
        ours, plain = (float(self.loss(each, target, weight)[0]) for each in (output, constant))
        return 1 - ours / plain if plain else 1.0


def _temperature(logits: Floats, classes: NDArray[np.int64], weight: Floats | None) -> float:
    """The T at which logits/T have the least cross-entropy (Guo et al., 2017)."""

    def loss(log_t: float) -> float:
        return float(CrossEntropy()(logits / float(np.exp(log_t)), classes, weight)[0])

    best = minimize_scalar(loss, bounds=(-0.5, 3), options={"xatol": 0.02})
    return float(np.exp(best.x)) if best.fun < loss(0) else 1.0
