"""Which of the user's columns a fitted model listens to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from saestack.compute.arrays import Floats
from saestack.data.inputs import Inputs
from saestack.network.layers import Dense, Layer, forward
from saestack.network.losses import Loss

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


def by_weights(first: Dense, inputs: Inputs, raw: Floats) -> Floats:
    """The variance that each column gives the first layer's units."""
    rotation, weight = inputs.scaling.rotation, first.weight
    x = replace(inputs, scaling=replace(inputs.scaling, rotation=None)).prepare()(raw)
    weight = weight if rotation is None else rotation @ weight
    return np.bincount(inputs.groups, np.vecdot(weight, weight) * x.var(axis=0), inputs.n_columns)
