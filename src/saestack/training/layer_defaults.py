"""The rules behind a pre-trained layer's settings that are left at "auto", each with its reason."""

import math
from dataclasses import replace

import numpy as np

from saestack.compute.arrays import Floats
from saestack.compute.rows import Rows
from saestack.compute.sparse import SparseBlock
from saestack.network.noise import Noise
from saestack.solvers.momentum import Pace

USUAL_TARGET = 0.2
"""A lower ρ asks for sparse features rather than for faithful codes."""
NARROW_UNITS = 32
LIGHT = 0.003
"""The share of the usual λ that is left where noise or a narrow code restrains the weights."""
WIDE_MASKING = 0.6

_WIDE_COLUMNS = 1000


def decoder(low: float, high: float, sample: Floats, is_noisy: bool) -> str:
    """A sigmoid for values that fill its range, such as pixels and codes; else linear.

    Only under a linear decoder is a sparse row's error found without making it dense. And a
    denoiser loses by the bend unless most values lie at the ends, as those of ink and paper do.
    """
    if isinstance(sample, SparseBlock) or (is_noisy and np.median(abs(sample - 0.5)) < 0.4):
        return "linear"
    return "sigmoid" if low >= 0 and 0.5 <= high <= 1 else "linear"


def sparsity_weight(variances: Floats, n_units: int, target: float, noise: Noise) -> float:
    """β, in step with the variance that each unit has to explain.

    Noise needs little help, and against Gaussian noise the usual ρ would keep units too busy.
    """
    if noise.gaussian and target == USUAL_TARGET:
        return 0.0
    return (0.3 if noise else 10) * float(variances.sum()) / n_units


def weight_decay(variances: Floats, n_units: int) -> float:
    """λ, small beside the variance of a code, and beside what a unit gains by its weights."""
    return min(2e-3, 0.1 * float(variances.mean() * variances.sum()) / n_units)


def decay_share(n_units: int, n_columns: int, target: float) -> float:
    """Decay makes units saturate, and so wastes them. Up to 32 can't spare any, and 64 can."""
    if n_units >= n_columns or target < USUAL_TARGET:
        return 1.0
    return float(LIGHT ** np.clip(2 - n_units / NARROW_UNITS, 0, 1))


def suited(pace: Pace, target: float, is_decay_ours: bool) -> Pace:
    """A unit learns only from the rows that turn it on, so a low ρ needs more care in each step.

    Under our own λ, J only stands in for good codes, and its last per cent is of no use.
    """
    care = max(0.1 / target, 1) ** 0.5
    size = round(pace.batch_size * min(care, 4) ** 0.5)
    pace = replace(pace, batch_size=size, step_bound=pace.step_bound / care)
    return replace(pace, patient_rounds=4) if is_decay_ours else pace


def is_wide(rows: Rows) -> bool:
    """Whether rows are like words or genes: each column is too seldom seen to be relied on."""
    return rows.is_sparse and rows.n_columns > _WIDE_COLUMNS


def wide_pace(rows: Rows, stretch: int = 1) -> Pace:
    """A few short steps from the principal directions. Most of J is noise that no step removes.

    A step visits every weight, so its batch is to have some non-zeros for each column. However
    full the rows, a batch of few adds more noise than a faint signal bears.
    """
    a_row = max(rows.sample(256, np.random.default_rng(0)).block().x.stored.nnz, 1) / 256
    size = int(np.clip(6 * rows.n_columns / a_row, 1024, 4096))
    rounds = int(np.clip(math.sqrt(rows.n_rows) / 50, 2, 20))
    return Pace(size, step_bound=0.0003, rounds=stretch * rounds, warms_up=False)
