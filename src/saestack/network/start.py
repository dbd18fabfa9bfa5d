"""Starting weights."""

import math

import numpy as np

from saestack.compute.arrays import Array, Floats, column_squares
from saestack.compute.sparse import SparseBlock
from saestack.network.activations import ACTIVATIONS
from saestack.network.layers import Dense
from saestack.network.spectrum import principal_directions

_SPREAD = 0.5  # the usual deviation of a sigmoid unit's z over the rows
_LINEAR_SPREAD = 0.25  # one at which the sigmoid hardly bends
_SCATTER = 0.3  # the deviation of its logarithm: unequal units break symmetry sooner
_MARGIN = 0.01  # how far inside its bounds a decoder starts


def uniform_layer(n_in: int, n_out: int, activation: str, rng: np.random.Generator) -> Dense:
    """The tutorial's start: W from U(±√(6/(inputs + outputs + 1))), and b = 0."""
    limit = math.sqrt(6 / (n_in + n_out + 1))
    return Dense(rng.uniform(-limit, limit, (n_in, n_out)), np.zeros(n_out), activation)


def are_alike(rows: Array) -> bool:
    if isinstance(rows, SparseBlock):  # the rest is an offset for all, which would make them dense
        rows = rows.with_values(rows.stored.data)
    return bool((rows.min(axis=0) == rows.max(axis=0)).all())


def fitted_encoder(
    sample: Floats,
    n_units: int,
    activation: str,
    activity: float,
    rng: np.random.Generator,
    noise: float = 0.0,
) -> Dense:
    """Random mixtures of the rows in `sample`, with biases that make ρ̂ about `activity`.

    So a column that never varies gets no weight, and no unit starts out saturated. Against
    Gaussian `noise` the mixtures go through Wiener's filter, and the units start more bent:
    otherwise they see only the strongest directions, and stay a linear filter.
    """
    if are_alike(sample):  # the units would start alike and stay so, whatever rows came later
        return uniform_layer(sample.shape[1], n_units, activation, rng)
    mean = sample.mean(axis=0)
    centred = sample - mean
    mixtures = rng.standard_normal((len(sample), n_units), dtype=sample.dtype)
    if noise:
        products = centred @ centred.T / len(sample)
        floor = noise**2 + 1e-4 * np.trace(products)
        mixtures = np.linalg.solve(products + floor * np.eye(len(sample)), mixtures)
    weight = centred.T @ mixtures
    weight /= np.abs(weight).max() or 1
    spread = (2 if noise else 1) * _SPREAD * np.exp(_SCATTER * rng.standard_normal(n_units))
    return _encoder(weight, mean, (centred @ weight).std(axis=0), spread, activation, activity)


def principal_encoder(
    sample: Floats,
    n_units: int,
    activation: str,
    activity: float,
    masking: float,
    rng: np.random.Generator,
) -> Dense:
    """Nearly linear units, which share the leading principal directions of `sample` evenly.

    Each direction is shrunk by the share of its variance that masking would add (Wiener's filter).
    """
    mean = sample.mean(axis=0)
    weight = principal_directions(sample - mean, n_units, rng)
    scores = (sample - mean) @ weight
    signal = scores.var(axis=0)
    noise = masking / (1 - masking) * column_squares(sample) / len(sample) @ weight**2
    gain = signal / (signal + noise + 1e-30)
    # A random rotation, drawn through the rows so that no direction's arbitrary sign matters.
    mixtures = scores.T @ rng.standard_normal(scores.shape, dtype=scores.dtype)
    left, _, right = np.linalg.svd(mixtures / np.sqrt(signal + 1e-30)[:, None])
    found = np.full(n_units, np.sqrt(np.mean(gain**2 * signal)))
    return _encoder(weight * gain @ left @ right, mean, found, _LINEAR_SPREAD, activation, activity)


def _encoder(
    weight: Floats, mean: Floats, found: Floats, spread: Array, activation: str, activity: float
) -> Dense:
    """Stretch each unit's z from the deviation that was `found` to `spread`, and set its bias."""
    low, high = ACTIVATIONS[activation].bounds
    inverse = ACTIVATIONS[activation].inverse
    # Spreads are stated for a sigmoid, which rises from 0.5 to 0.6 of its range in a z of log 1.5.
    unit = (inverse(low + 0.6 * (high - low)) - inverse((low + high) / 2)) / math.log(1.5)
    weight *= np.divide(unit * spread, found, out=np.zeros(len(found)), where=found > 1e-20)
    # The last term allows for the bend of f, by which a spread in z moves the mean of f(z).
    level = inverse(low + activity * (high - low)) - unit * spread**2 * (0.5 - activity)
    return Dense(weight, level - mean @ weight, activation)


def mean_decoder(mean: Floats, n_units: int, activation: str) -> Dense:
    """A last layer that gives `mean` whatever its input."""
    low, high = ACTIVATIONS[activation].bounds
    bias = ACTIVATIONS[activation].inverse(np.clip(mean, low + _MARGIN, high - _MARGIN))
    return Dense(np.zeros((n_units, len(mean))), bias, activation)
