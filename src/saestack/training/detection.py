"""Learn a detector's views of normal rows, and its threshold."""

import numpy as np

from saestack.compute.arrays import Floats, Mask
from saestack.compute.pieces import map_rows
from saestack.compute.rows import Positions, Rows
from saestack.network.atoms import NEIGHBOURS, LocalCode, nearest
from saestack.network.distance import Distance
from saestack.network.layers import forward
from saestack.network.network import Network
from saestack.network.patches import Shape
from saestack.network.views import Balance, FeatureView, Neighbourhood
from saestack.training.patches import usual_filters
from saestack.training.trainer import Trainer

_FILTERS = {2: 200, 3: 56}  # for signals and for pictures: about a thousand features
_MOST_ATOMS, _FEWEST_ATOMS, _ATOM_ELEMENTS = 2048, 64, 2**22
_ATOMS_A_COLUMN, _ROWS_IN_ATOM = 128, 5
_ROWS_IN_VARIANCE = 64
_LEAST_VARIANCE = 0.03  # of the usual one


def learn_distances(network: Network, x: Floats, blurred: Floats) -> tuple[Distance, Distance]:
    """Those of the autoencoder's residual, and of its codes."""
    codes = forward(network.encoders, x)
    return Distance.cross_checked(blurred - forward(network.top, codes)), Distance.of(codes)


def learn_neighbourhood(
    x: Floats, blurred: Floats, is_time: Mask, n_jobs: int | None, rng: np.random.Generator
) -> Neighbourhood:
    """From scaled normal rows with no gaps, and the same with noise on their indicators."""
    atoms = _learn_atoms(x, n_jobs, rng)
    width = max(len(atoms), NEIGHBOURS * x.shape[1])
    rebuilt = map_rows(lambda rows: LocalCode.of(rows, atoms).rebuilt, x, width, n_jobs)
    local = Distance.cross_checked(blurred - rebuilt, _LEAST_VARIANCE)
    whole = Distance.cross_checked(blurred)
    squares = np.square((blurred - whole.mean) @ whole.directions * (whole.gains + whole.rest))
    near = _nearest_rows(atoms, x, _ROWS_IN_VARIANCE, n_jobs)
    variances = sum(squares[rows] for rows in near.T) / near.shape[1] + _LEAST_VARIANCE
    latest = np.where(is_time, x.max(axis=0), np.finfo(np.float32).max) if is_time.any() else None
    return Neighbourhood(atoms, local, whole, np.asarray(variances), latest)


def learn_features(trainer: Trainer, shape: Shape, x: Floats) -> tuple[FeatureView, ...]:
    """Of pictures or signals: pooled filters, so few that their covariance can be known."""
    fronts = usual_filters(trainer, shape, Rows(trainer.runner.on_host(), x), _FILTERS[len(shape)])
    return tuple(FeatureView((each,), Distance.cross_checked(each.forward(x))) for each in fronts)


def _nearest_rows(points: Floats, x: Floats, count: int, n_jobs: int | None) -> Positions:
    return map_rows(lambda some: nearest(some, x, count), points, len(x), n_jobs)


def _learn_atoms(x: Floats, n_jobs: int | None, rng: np.random.Generator) -> Floats:
    """Blends of neighbouring rows that differ.

    There are fewer atoms than rows, and the blends' weights are random and thrown away, so the
    rows can't be solved for.
    """
    distinct = x[np.unique(x @ rng.standard_normal(x.shape[1]), return_index=True)[1]]
    room = min(_ATOMS_A_COLUMN * x.shape[1], _ATOM_ELEMENTS // x.shape[1], _MOST_ATOMS)
    count = np.clip(2 * len(distinct) // 3, 1, max(room, _FEWEST_ATOMS))
    seeds = rng.permutation(len(distinct))[:count]
    members = _nearest_rows(distinct[seeds], distinct, _ROWS_IN_ATOM, n_jobs)
    weights = rng.uniform(2, 3, members.shape).astype(x.dtype)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("ak,akd->ad", weights, distinct[members]))


def learn_threshold(parts: list[Floats], rate: float, *, is_log: bool) -> tuple[Balance, float]:
    """From the views' logarithms for held-out rows, and then for the trials of a log, if any.

    A trial's rows lie far in time from its training rows. A second trial's are as near as the
    held-out ones, in a log thinned like the first's. The threshold rises by the difference.
    """
    balance = Balance.of(np.concatenate(parts))
    limit, *trials = (_limit(each, rate, is_log) for each in _fair_distances(parts, balance))
    if trials:
        far, near, *_ = *trials, limit
        limit += max(far - near, 0)
    # A hair more, so that rounding doesn't decide on rows that repeat one at the threshold.
    return balance, 1.0001 * limit + 0.01


def _fair_distances(parts: list[Floats], balance: Balance) -> list[Floats]:
    """Each part's distances, as fresh rows would get them.

    A balance flatters the rows that it was learnt from, and one learnt without them is too harsh.
    """
    logs = np.concatenate(parts)
    fifths = np.array_split(np.arange(len(logs)), 5)
    others = [np.delete(logs, own, axis=0) if len(logs) > 1 else logs for own in fifths]
    found = [Balance.of(rest).distance(logs[own]) for rest, own in zip(others, fifths, strict=True)]
    distances = (np.concatenate(found) + balance.distance(logs)) / 2
    return np.split(distances, np.cumsum(list(map(len, parts)))[:-1])


def _limit(distances: Floats, rate: float, is_log: bool) -> float:
    """The distance that a fresh normal row exceeds at this rate."""
    n_rows = float(len(distances))
    if is_log and np.ptp(distances):  # rows that resemble their neighbours count for fewer
        centred = distances - distances.mean()
        likeness = max(centred[1:] @ centred[:-1] / (centred @ centred), 0)
        n_rows = max(n_rows * (1 - likeness), 2)
    # A fresh row beats the kth largest of n with probability k/(n + 1): Weibull's quantile.
    rank = rate * (n_rows + 1)
    found = np.quantile(distances, np.clip(1 - (rank - 1) / max(n_rows - 1, 1), 0, 1))
    if rank < 1:  # too few rows to see that far, so take the tail to be exponential
        start = np.quantile(distances, 0.75)
        excess = distances[distances >= start] - start
        found += excess.sum() * (rank ** (-1 / len(excess)) - 1)  # allowing for doubt of its scale
    return float(found)
