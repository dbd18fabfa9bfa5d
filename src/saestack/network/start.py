"""Starting weights."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saestack.network.activations import ACTIVATIONS
from saestack.network.layers import Dense

Floats = NDArray[np.floating[Any]]

_SPREAD = 0.5  # the usual deviation of a sigmoid unit's z over the rows
_SCATTER = 0.3  # the deviation of its logarithm: unequal units break symmetry sooner
_MARGIN = 0.01  # how far inside its bounds a decoder starts


def uniform_layer(n_in: int, n_out: int, activation: str, rng: np.random.Generator) -> Dense:
    """The tutorial's start: W from U(±√(6/(inputs + outputs + 1))), and b = 0."""
    limit = math.sqrt(6 / (n_in + n_out + 1))
    return Dense(rng.uniform(-limit, limit, (n_in, n_out)), np.zeros(n_out), activation)


def fitted_encoder(
    sample: Floats, n_units: int, activation: str, activity: float, rng: np.random.Generator
) -> Dense:
    """Random mixtures of the rows in `sample`, with biases that make ρ̂ about `activity`.

    So a column that never varies gets no weight, and no unit starts out saturated.
    """
    mean = sample.mean(axis=0)
    centred = sample - mean
    weight = centred.T @ rng.standard_normal((len(sample), n_units), dtype=sample.dtype)
    weight /= np.abs(weight).max() or 1
    low, high = ACTIVATIONS[activation].bounds
    inverse = ACTIVATIONS[activation].inverse
    # Spreads are stated for a sigmoid, which rises from 0.5 to 0.6 of its range in a z of log 1.5.
    unit = (inverse(low + 0.6 * (high - low)) - inverse((low + high) / 2)) / math.log(1.5)
    spread = _SPREAD * np.exp(_SCATTER * rng.standard_normal(n_units))
    found = (centred @ weight).std(axis=0)
    weight *= np.divide(unit * spread, found, out=np.zeros(n_units), where=found > 1e-20)
    # The last term allows for the bend of f, by which a spread in z moves the mean of f(z).
    level = inverse(low + activity * (high - low)) - unit * spread**2 * (0.5 - activity)
    return Dense(weight, level - mean @ weight, activation)


def mean_decoder(mean: Floats, n_units: int, activation: str) -> Dense:
    """A last layer that gives `mean` whatever its input."""
    low, high = ACTIVATIONS[activation].bounds
    bias = ACTIVATIONS[activation].inverse(np.clip(mean, low + _MARGIN, high - _MARGIN))
    return Dense(np.zeros((n_units, len(mean))), bias, activation)
