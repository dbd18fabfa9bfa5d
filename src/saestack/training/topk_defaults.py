"""The rules behind a top-k autoencoder's "auto" settings, each with its reason."""

import math

import numpy as np

from saestack.compute.rows import Rows
from saestack.data.scaling import Scaling
from saestack.data.scaling_rules import Bounds, learn_scaling
from saestack.network.topk_start import Crowd
from saestack.solvers.rowwise import Rate, Schedule

_WIDE = 64  # columns
_SAMPLE_ROWS = 256


def n_components(n_rows: int, n_columns: int) -> int:
    """Up to eight units a column, as long as each has eight rows to learn from."""
    return int(2 ** math.floor(math.log2(min(8 * n_columns, max(n_rows / 8, 16), 2**14))))


def k(n_units: int, n_columns: int) -> int:
    """Far fewer than the columns: with as many, any dictionary would fit."""
    return max(1, min(32, n_units // 4, max(n_columns // 8, min(2, n_columns - 1))))


def n_epochs(n_rows: int, n_columns: int, n_units: int, k: int) -> float:
    """Small data is read many times and large data once, but each unit gets 500 turns."""
    # A small model is given more, up to about a second's worth. 30 is a sparse product's price.
    cheap = 3e10 / (n_columns * (n_columns + n_units + 30 * k))
    rows_to_see = max(np.clip(cheap, 450 * n_rows**0.5, 1200 * n_rows**0.5), 500 * n_units / k)
    return float(np.clip(rows_to_see / n_rows, 1, 60))


def schedule(n_rows: int, epochs: float, n_units: int, k: int) -> Schedule:
    """A long run gains more from many steps than from large batches, so these grow slowly.

    But a unit that fires less than a few times in a batch steps towards single rows.
    """
    rows_to_see = epochs * n_rows
    usual = np.clip(max(6 * rows_to_see ** (1 / 3), 4 * n_units / k), 640, 4096)
    size = int(max(32, min(usual, rows_to_see / 128, n_rows / 8)))
    per_epoch = max(1, round(n_rows / size))
    rates = {
        "atoms": Rate(0.2, on_sphere=True),
        # Slow steps, and fading in about an epoch, hold it back where rows could be memorised.
        "free": Rate(float(np.clip(n_rows / 800_000, 0.05, 0.15)), decay=min(0.1, 1 / per_epoch)),
        "log_gain": Rate(0.03),
        "bias": Rate(0.02),
        "offset": Rate(0.1),
    }
    return Schedule(math.ceil(epochs * per_epoch), size, rates)


def scaling(raw: Rows, bounds: Bounds) -> Scaling:
    """Centre, and divide all columns by one number, unless they seem to be in different units.

    That keeps the angles between embeddings, and gives rows a mean squared length of 1. Wide data
    is allowed a few loud or quiet columns, as a network's activations have them.
    """
    standard = learn_scaling(raw, bounds, "standard")
    deviations = standard.scale[bounds.varies]
    if not len(deviations):
        return standard
    loudest = deviations.max()
    scale = loudest * np.linalg.norm(deviations / loudest)
    # A few huge rows say nothing about the columns' units.
    x = np.asarray(raw.sample(_SAMPLE_ROWS, np.random.default_rng(0)).block().x, float) / scale
    crowd = Crowd.of(x)
    usual = np.std(x - crowd.middle, axis=0, where=crowd.holds(x)[:, None])[bounds.varies]
    usual = np.where(usual > 0, usual, deviations / scale)
    spared = 10 if len(usual) >= _WIDE else 0
    low, high = np.percentile(usual, [spared, 100 - spared])
    is_ruled_by_wild_values = 0 < crowd.usual < 1e-3
    if high > 10 * low or usual.max() > 1000 * high or is_ruled_by_wild_values:
        return learn_scaling(raw, bounds, "auto")
    return Scaling("common", standard.offset, np.full(len(standard.scale), scale))
