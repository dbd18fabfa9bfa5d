"""The rules behind every setting that is left at "auto", each with its reason."""

import math

import numpy as np

from saestack.compute.arrays import to_numpy
from saestack.compute.rows import Rows
from saestack.data.scaling import Floats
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


def supervised_sizes(n_rows: int, n_columns: int, n_outputs: int) -> tuple[int, ...]:
    """Units needn't outnumber rows, and a second layer needs many for each column and class."""
    depth = 2 if n_rows >= 20 * max(n_columns, n_outputs) else 1
    return (max(min(layer_width(n_columns), n_rows), 96),) * depth


def supervised_activation(is_pixel_like: bool, solver: str) -> str:
    """Straight pieces fit measurements a little better than the tutorial's sigmoid does."""
    return "sigmoid" if is_pixel_like or solver == "lbfgs" else "satlin"


def decoder(low: float, high: float) -> str:
    """A sigmoid for values that fill its range, such as pixels and codes; else linear."""
    return "sigmoid" if low >= 0 and 0.5 <= high <= 1 else "linear"


def sparsity_weight(variances: Floats, n_units: int) -> float:
    """β, in step with the variance that each unit has to explain."""
    return 10 * float(variances.sum()) / n_units


def weight_decay(variances: Floats, n_units: int) -> float:
    """λ, small beside the variance of a code, and beside what a unit gains by its weights."""
    return min(2e-3, 0.1 * float(variances.mean() * variances.sum()) / n_units)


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


def fine_tune_max_iter(has_classes: bool) -> int:
    """A boundary settles sooner than a curve."""
    return 120 if has_classes else 180


def validation_split(rows: Rows) -> str:
    """Rows that resemble their neighbours are a time series, which a random split would flatter."""
    x = to_numpy(rows.block(slice(0, min(rows.n_rows, 2048))).x)
    if len(x) < 50:
        return "random"
    with np.errstate(all="ignore"):
        correlation = 1 - np.diff(x, axis=0).var(axis=0) / (2 * x.var(axis=0, dtype=float))
    known = correlation[np.isfinite(correlation)]
    return "last" if len(known) and known.mean() > 0.3 else "random"


def n_folds(n_rows: int, are_independent: bool) -> int:
    """How many fifths to hold out in turn, so as to judge by 200 rows, or 4,000 that are alike."""
    return min(math.ceil(5 * (200 if are_independent else 4000) / n_rows), 4)


def is_pixel_like(scaling: str, sample: Floats) -> bool:
    """Many columns from 0 to 1 that repeat one another, as one-hot columns and flags don't."""
    is_in_range = sample.shape[1] >= 32 and sample.min() >= 0 and 0.5 <= sample.max() <= 1
    return scaling in ("common", "none") and bool(is_in_range) and _likeness(sample) > 0.4


def _likeness(sample: Floats) -> float:
    """How well the liveliest columns usually correlate with their closest other one."""
    centred = sample - sample.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    centred /= lengths + 1e-12
    liveliest = np.argsort(lengths)[-32:]
    correlations = centred[:, liveliest].T @ centred
    correlations[np.arange(32), liveliest] = 0
    return float(np.median(correlations.max(axis=1)))


def dropout(is_pixel_like: bool) -> float:
    """Pixels repeat one another, so a model should do without some. Measurements don't."""
    return 0.2 if is_pixel_like else 0.0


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
    rounds = int(np.clip(math.sqrt(n_rows) / 2, 20, 1000))
    return Pace(512, step_bound=0.0005, setback=1, rounds=rounds)
