"""Choose the weight decay of the supervised stages on held-out rows, and measure overconfidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, namespace, to_numpy
from saestack.compute.rows import FEW_ROWS, Block, Rows
from saestack.network.layers import Dense, forward
from saestack.network.losses import CrossEntropy, Loss
from saestack.training.weighing import calibrated

_RUNG = 4.0
_CLEAR_GAIN = 0.02  # as a share of the loss
_LEAST_NATS = 0.01  # a row: a smaller gain in cross-entropy is not worth another trial
_OVERCONFIDENT, _WILD = 1.25, 2.0  # temperatures
_FLAT, _VAGUE, _WHOLE = 0.01, 0.15, 0.98  # of `Trial.learnt`


class Trial(NamedTuple):
    """How one weight decay did on the held-out rows."""

    decay: float
    temperature: float
    """What the logits are to be divided by, so that they are as sure as they are right."""
    loss: float
    errors: int
    learnt: float
    """The share of a constant's training loss that the network saves, on its worst fold."""
    layers: list[Dense]
    """As trained on the fold where it learnt most."""
    output: Floats
    """For the held-out rows, fold after fold."""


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
        """The best trial in the first direction, up or down, in which there is a better one."""
        best = first = self._try(0)
        for step in self._directions(first):
            if best is first:
                best = self._walk(first, step, most_rungs)
        return best

    @property
    def _has_classes(self) -> bool:
        return isinstance(self.loss, CrossEntropy)

    def _directions(self, first: Trial) -> list[int]:
        if not self._has_classes:
            return [-1, 1] if first.learnt < _VAGUE else [1, -1]
        if first.temperature > _OVERCONFIDENT and first.learnt > _FLAT:
            return [1]
        return [-1] if first.learnt < _WHOLE else []

    def _walk(self, best: Trial, step: int, most_rungs: int) -> Trial:
        for rung in range(step, step * (most_rungs + 1), step):
            trial = self._try(rung)
            if overshot := step > 0 and trial.learnt < _FLAT and self._has_classes:
                trial = self._try(rung - 0.5)
            is_promising = False
            if self._is_better(trial, best):
                best, is_promising = trial, not self._has_settled(trial, best)
            # A network that has learnt nothing, or all by heart, says nothing of the next rung.
            is_on_plateau = trial.temperature > _WILD if step > 0 else trial.learnt < _VAGUE
            if overshot or not (is_promising or is_on_plateau):
                break
        return best

    def _is_better(self, trial: Trial, best: Trial) -> bool:
        # A constant is the best guess at noise, but a classifier gets that from its temperature.
        if self._has_classes and min(trial.learnt, best.learnt) < _FLAT:
            return trial.learnt > best.learnt
        if best.temperature > _WILD:
            return trial.loss < best.loss
        return trial.errors <= best.errors and trial.loss < (1 - _CLEAR_GAIN) * best.loss

    def _has_settled(self, best: Trial, last: Trial) -> bool:
        is_slight = last.loss - best.loss < _LEAST_NATS and best.temperature < _OVERCONFIDENT
        return self._has_classes and (is_slight or 0 < last.errors == best.errors)

    def _try(self, rung: float) -> Trial:
        decay, networks, learnt, outputs = self.decay * _RUNG**rung, [], [], []
        for mask in self.held_out:
            kept = self.rows.take(np.flatnonzero(~mask))
            kept = kept.cached() if kept.n_rows <= FEW_ROWS else kept  # batches need no copy
            networks.append(layers := self.train(kept, decay))
            learnt.append(self._learnt(layers, kept))
            held = self.rows.take(np.flatnonzero(mask))
            outputs.append(to_numpy(forward(layers, held.block().x)))
        held = self.rows.take(np.concatenate(list(map(np.flatnonzero, self.held_out))))
        output, (_, target, weight, _) = np.concatenate(outputs), held.block()
        target, weight = to_numpy(target), None if weight is None else to_numpy(weight)
        factor, loss = calibrated(self.loss, output, Block(output, target, weight))
        errors = int(np.count_nonzero(output.argmax(axis=1) != target)) if self._has_classes else 0
        layers = networks[np.argmax(learnt)]
        return Trial(decay, 1 / factor, loss, errors, min(learnt), layers, output)

    def _learnt(self, layers: Sequence[Dense], rows: Rows) -> float:
        x, target, weight, _ = rows.sample(2048, np.random.default_rng(0)).block()
        output = forward(layers, x)
        constant = namespace(output).zeros_like(output) + output.mean(axis=0)
        ours, plain = (float(self.loss(each, target, weight)[0]) for each in (output, constant))
        return 1 - ours / plain if plain else 1.0
