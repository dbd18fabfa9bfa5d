"""Which of the user's columns a fitted model listens to."""

from collections.abc import Sequence

import numpy as np

from saestack.compute.arrays import Floats, column_squares
from saestack.data.inputs import Inputs
from saestack.network.committee import Bounded, Committee
from saestack.network.layers import Dense, Layer, forward
from saestack.network.losses import Loss
from saestack.network.ramps import Ramps
from saestack.network.trees import Trees

MOST_ROWS = 256
_FEWEST_ROWS = 16
_MOST_PRODUCTS = 2**31


def by_shuffling(
    layers: Sequence[Layer], inputs: Inputs, loss: Loss, raw: Floats, rng: np.random.Generator
) -> Floats | None:
    """The squared change in the prediction when each column is shuffled, if that is cheap."""
    groups, prepare = inputs.groups, inputs.prepare()
    cost = inputs.n_columns * (sum(layer.n_weights for layer in layers) + 32 * len(groups))
    if (n_rows := _MOST_PRODUCTS // cost) < _FEWEST_ROWS:
        return None

    def predict(rows: Floats) -> Floats:
        return np.asarray(loss.prediction(forward(layers, prepare(rows))), float)

    raw = np.asarray(raw[rng.permutation(len(raw))[:n_rows]])
    usual, donors, changes = predict(raw), np.roll(raw, 1, axis=0), np.zeros(inputs.n_columns)
    for column in np.unique(groups):
        changes[column] = np.sum((predict(np.where(groups == column, donors, raw)) - usual) ** 2)
    return changes


def by_weights(layers: Sequence[Layer], inputs: Inputs, raw: Floats) -> Floats:
    """For many columns: the variance that each gives the first units, or how often trees ask."""
    x, rotation = inputs.prepare()(raw), inputs.scaling.rotation
    shares = _shares(layers, column_squares(x - x.mean(axis=0)))
    shares = shares if rotation is None else rotation**2 @ shares
    return np.bincount(inputs.groups, shares, inputs.n_columns).astype(float)


def _shares(layers: Sequence[Layer], variances: Floats) -> Floats:
    found: Floats = np.zeros(len(variances))
    match layers:
        case [Bounded(), *rest]:
            return _shares(rest, variances)
        case [Committee(members, weights), *_]:
            for weight, member in zip(weights, members, strict=True):
                found += weight * _shares(member.layers, variances)
        case [Dense(matrix), *_]:
            found += np.vecdot(matrix, matrix) * variances
        case [Ramps(source), Dense(matrix), *_]:
            found += np.bincount(source, np.vecdot(matrix, matrix)) * (variances > 0)
        case [Trees(columns), *_]:
            found += np.bincount(columns.ravel(), minlength=len(found)) ** 2
        case _:  # filters slide, and so listen to every place alike
            found += variances
    return found / (found.sum() or 1)
