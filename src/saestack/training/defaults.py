"""The rules behind every setting that is left at "auto", each with its reason."""

import math

import numpy as np

from saestack.compute.arrays import Floats
from saestack.solvers.momentum import Pace


def most_validated_rows(is_noisy: bool) -> int:
    """With more labelled rows than this, a run is too short to overfit, or dropout prevents it."""
    return 20_000 if is_noisy else 300_000


def layer_width(n_columns: int) -> int:
    """A few columns need more units than inputs, to bend; many need fewer, to compress."""
    return 8 * round(min(max(8 * math.sqrt(n_columns), 48), 256) / 8)


def code_width(n_columns: int) -> int:
    """Codes that are the product get more room than those that fine-tuning will bend to a task."""
    return max(layer_width(n_columns), min(n_columns, 256))


def stack_sizes(n_columns: int) -> tuple[int, ...]:
    return code_width(n_columns), layer_width(n_columns)


def supervised_sizes(n_rows: int, n_columns: int, can_hold_out: bool) -> tuple[int, ...]:
    """Units needn't outnumber rows. A second layer is a risk that only held-out rows can judge."""
    return (max(min(layer_width(n_columns), n_rows), 96),) * (1 + can_hold_out)


def supervised_decay(
    variances: Floats, n_rows: int, n_outputs: int, activation: str, is_consistent: bool
) -> float:
    """λ before validation: a Gaussian prior under which each weight moves its unit by about 1.

    However few the rows, it stays well below the λ at which J is least with no weights at all,
    which falls with more classes and with fewer columns. Under a consistency term it has a floor,
    which keeps the network soft enough to change its mind.
    """
    steepness = {"sigmoid": 1, "tanh": 4, "satlin": 8}[activation]
    columns_an_output = max(len(variances) / n_outputs, 1)
    least_rows = 400 * math.sqrt(n_outputs) / columns_an_output
    evidence = max(min(n_rows, 3000) if is_consistent else n_rows, least_rows)
    return steepness * float(np.clip(variances.mean(), 0.01, 1)) / evidence


def n_directions(n_labelled: int, n_columns: int) -> int | None:
    """Few labels can't tell what the input's faint directions mean, so those aren't paid for.

    None where leaving them out would save little.
    """
    count = round(25 * math.pow(n_labelled, 0.2))
    return count if 3 * count < n_columns else None


def fine_tune_max_iter(has_classes: bool) -> int:
    """A boundary settles sooner than a curve."""
    return 120 if has_classes else 180


def n_folds(n_rows: int, n_judges: int) -> int:
    """How many fifths to hold out in turn, so as to judge by about this many rows."""
    return min(max(round(5 * n_judges / n_rows), 1), 5)


def share_classes(labelled: Floats, others: Floats) -> bool:
    """Whether two samples mingle. Consistency would force rows of other classes into ours."""
    n = min(len(labelled), len(others))
    both = np.concatenate([each[np.arange(n) * len(each) // n] for each in (labelled, others)])
    nearest = _squared_distances(both).argmin(axis=1)
    # The share of rows whose nearest is of their own sample: ½ if they mingle fully.
    return bool(np.mean((nearest < n) == (np.arange(2 * n) < n)) < 0.88)


def adversarial_radius(sample: Floats) -> float:
    """A share of the usual distance from a row to the nearest other one in a sample."""
    nearest = float(np.median(_squared_distances(sample).min(axis=1)))
    return 0.25 * math.sqrt(nearest) if math.isfinite(nearest) else 0.0


def _squared_distances(sample: Floats) -> Floats:
    """Between each two rows; but infinite from a row to itself and to its duplicates."""
    centred = sample - sample.mean(axis=0)
    squares = np.einsum("ij,ij->i", centred, centred)
    distances: Floats = squares[:, None] + squares - 2 * centred @ centred.T
    distances[distances <= 1e-4 * squares.mean()] = np.inf
    return distances


def batch_pace(n_rows: int, is_noisy: bool) -> Pace:
    """A supervised J creeps down long after the model is good, so the rows set a run's length."""
    rounds = int(np.clip(math.sqrt(n_rows) / 4, 20, 1000))
    if is_noisy:
        size = int(np.clip(n_rows // 16, 256, 1024))
        return Pace(size, step_bound=0.001, setback=1, rounds=rounds)
    return Pace(1024, step_bound=0.006, setback=1, rounds=rounds)


def consistent_pace(n_rows: int) -> Pace:
    """Short steps, and batches in which each class's share shows, so that no class is lost."""
    rounds = int(np.clip(math.sqrt(n_rows) / 3, 20, 1000))
    return Pace(512, step_bound=0.0005, setback=1, rounds=rounds)
