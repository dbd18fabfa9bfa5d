"""Choose the weight decay of the supervised stages on held-out rows, and measure overconfidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from saestack.compute.arrays import to_numpy
from saestack.compute.rows import Rows
from saestack.data.scaling import Floats
from saestack.network.layers import Dense, forward
from saestack.network.losses import CrossEntropy, Loss

_RUNG = 4.0
_CLEAR_GAIN = 0.02  # as a share of the loss
_FLAT = 0.05  # the range of a logit, or of a standardised target
_LEAST_NATS = 0.01  # a row: a smaller gain in cross-entropy is not worth another trial


class Trial(NamedTuple):
    """How one weight decay did on the held-out rows."""

    decay: float
    temperature: float
    """What the logits are to be divided by, so that they are as sure as they are right."""
    loss: float
    errors: int
    is_flat: bool
    """Whether the decay left some fold with the same output for every row."""
    layers: list[Dense]
    """As trained on the fold whose outputs vary most."""


@dataclass(frozen=True)
class Ladder:
    """Tries weight decays a rung apart, each on every fold."""

    rows: Rows
    held_out: Sequence[NDArray[np.bool_]]
    loss: Loss
    train: Callable[[Rows, float], list[Dense]]
    """Starts afresh each time: units that a higher decay has silenced don't come back."""

    def climb(self, decay: float, most_rungs: int) -> Trial:
        """Lower the decay while that clearly helps; if it doesn't at all, raise it likewise."""
        first = self._try(decay)
        for _ in range(most_rungs):
            if first.is_flat:  # its loss says nothing of how far down the learning starts
                first = self._try(first.decay / _RUNG)
        best, factors = first, [1 / _RUNG, _RUNG]
        if self._has_classes:  # an overconfident model may need more decay, and a timid one less
            factors = [_RUNG] * (first.temperature > 1.25) + [1 / _RUNG] * (first.temperature < 1)
        for factor in factors:
            for _ in range(most_rungs):
                trial = self._try(factor * best.decay)
                if not self._is_better(trial, best):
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
        # The mean is the best guess at noise. A classifier gets that from its temperature.
        if self._has_classes and (trial.is_flat or trial.errors > best.errors):
            return False
        return trial.loss < (1 - _CLEAR_GAIN) * best.loss

    def _has_settled(self, best: Trial, last: Trial) -> bool:
        is_slight = last.loss - best.loss < _LEAST_NATS
        return self._has_classes and (is_slight or 0 < last.errors == best.errors)

    def _try(self, decay: float) -> Trial:
        networks, outputs = [], []
        for mask in self.held_out:
            kept, held = (self.rows.take(np.flatnonzero(each)) for each in (~mask, mask))
            networks.append(self.train(kept.cached(), decay))
            outputs.append(to_numpy(forward(networks[-1], held.block().x)))
        held = self.rows.take(np.concatenate(list(map(np.flatnonzero, self.held_out))))
        output, (_, target, weight, _) = np.concatenate(outputs), held.block()
        target, weight = to_numpy(target), None if weight is None else to_numpy(weight)
        temperature, errors = 1.0, 0
        if self._has_classes:
            temperature = _temperature(output, target, weight)
            errors = int(np.count_nonzero(output.argmax(axis=1) != target))
        loss = float(self.loss(output / temperature, target, weight)[0]) / held.total_weight
        x = self.rows.sample(256, np.random.default_rng(0)).block().x
        spreads = [np.ptp(to_numpy(forward(layers, x)), axis=0).max() for layers in networks]
        liveliest = networks[np.argmax(spreads)]
        return Trial(decay, temperature, loss, errors, min(spreads) < _FLAT, liveliest)


def _temperature(logits: Floats, classes: NDArray[np.int64], weight: Floats | None) -> float:
    """The T at which logits/T have the least cross-entropy (Guo et al., 2017)."""

    def loss(log_t: float) -> float:
        return float(CrossEntropy()(logits / float(np.exp(log_t)), classes, weight)[0])

    best = minimize_scalar(loss, bounds=(-0.5, 3), options={"xatol": 0.02})
    return float(np.exp(best.x)) if best.fun < loss(0) else 1.0
