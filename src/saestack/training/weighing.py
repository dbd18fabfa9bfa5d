"""What held-out rows say of a model's outputs: how sure to be, and whom to believe."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from saestack.compute.arrays import Floats
from saestack.compute.rows import Block
from saestack.network.losses import CrossEntropy, Loss
from saestack.training.members import as_table, weights_of

_FACTORS = 2 ** np.arange(-4, 4.6, 0.5)
_LEAST_SHARE = 0.03  # a member with less isn't worth its time
_FIRMNESS = 12.0  # nats: the prior's price for a squared departure from its shares
_POWER = 6.0  # a member's prior share falls as this power of its loss


def calibrated(loss: Loss, output: Floats, held: Block) -> tuple[float, float]:
    """The best factor for logits, 1 over their temperature (Guo et al., 2017), and the loss."""
    weight = weights_of(held)[:, 0]
    if not isinstance(loss, CrossEntropy):
        return 1.0, float(loss(output, held.y, weight)[0]) / len(output)
    logits = np.ascontiguousarray((output - output.max(axis=1, keepdims=True)).T)
    true = np.mean(weight * np.sum(_doubted(held, len(logits)).T * logits, axis=0))
    losses = [
        np.mean(weight * np.log(np.exp((factor * logits).clip(-60, 0)).sum(axis=0))) - factor * true
        for factor in _FACTORS.tolist()
    ]
    return float(_FACTORS[np.argmin(losses)]), float(min(losses))


def weigh(loss: Loss, outputs: Sequence[Floats], held: Block) -> tuple[Floats, Floats]:
    """The factor that calibrates each member, and the likeliest weights for the calibrated ones.

    The prior is that members which do alike are equal. For targets the weights add up to 1. For
    logits their sum is free, and so calibrates the whole.
    """
    has_classes, weight = isinstance(loss, CrossEntropy), weights_of(held)[:, 0]
    factors, losses = np.transpose([calibrated(loss, output, held) for output in outputs])
    stacked = np.array(outputs, float) * factors[:, None, None]
    target = _doubted(held, stacked.shape[2]) if has_classes else held.target
    # Between two members that are nearly always right, a row or two must not decide.
    losses += _FIRMNESS / len(target) if has_classes else 1e-30
    prior = (losses.min() / losses) ** _POWER
    prior /= prior.sum()
    n_judges = 0 if has_classes else _independent_rows(np.tensordot(prior, stacked, 1) - target)

    def surprise(given: Floats) -> tuple[float, Floats]:
        shares = given / given.sum()
        pooled = np.tensordot(given if has_classes else shares, stacked, 1)
        value, error = loss(pooled, target, weight)
        slope, departure = np.tensordot(stacked, error, 2), shares - prior
        pull = 2 * _FIRMNESS * departure
        if not has_classes:  # the Gaussian likelihood, at the variance that suits it best
            pull += slope * (n_judges / 2 / (value + 1e-30))
            value, slope = n_judges / 2 * np.log(value + 1e-30), 0 * slope
        slope += (pull - pull @ shares) / given.sum()
        return value + _FIRMNESS * departure @ departure, slope

    best: Floats = minimize(surprise, prior, jac=True, bounds=[(1e-9, 2)] * len(prior)).x
    best[best < _LEAST_SHARE * best.sum()] = 0
    return factors, best if has_classes else best / best.sum()


def _independent_rows(errors: Floats) -> float:
    """How many rows these are worth. Along a log, each error much repeats the one before."""
    steps = np.sum(np.diff(errors, axis=0) ** 2) / (2 * np.sum(errors**2) + 1e-30)  # 1 − ρ
    return len(errors) * min(float(steps / (2 - steps)), 1.0)


def _doubted(held: Block, n_classes: int) -> Floats:
    """Indicators as if one more row were wrong, so that a few rows all right prove no certainty."""
    doubt = 1 / (len(held.target) + 2)
    return (1 - doubt) * as_table(held, n_classes) + doubt / n_classes
