"""The best linear output layer for given codes: a ridge regression, in closed form."""

import numpy as np

from saestack.compute.arrays import Array, column_sums, like, to_numpy, widen
from saestack.compute.rows import Block
from saestack.compute.runner import Sums
from saestack.network.cost import weighted
from saestack.network.layers import Dense

_LEAST_DECAY = 1e-7  # as a share of the codes' total variance: float32's error in their covariance


def moments(block: Block, codes: Array, shift: Array) -> Sums:
    """Sums of a, t, aᵀa and aᵀt. A `shift` near the codes' mean saves their precision."""
    codes, target = codes - shift, block.target
    scaled = weighted(codes, block)
    return {
        "a": widen(column_sums(scaled)),
        "t": widen(column_sums(target, block.weight)),
        "aa": widen(scaled.T @ codes),
        "at": widen(scaled.T @ target),
    }


def solve_into(out: Dense, sums: Sums, shift: Array, total_weight: float, decay: float) -> None:
    """W = (cov(a, a) + λI)⁻¹ cov(a, t) and b = t̄ − āW."""
    a, t, aa, at = (to_numpy(sums[name]) / total_weight for name in ("a", "t", "aa", "at"))
    covariance = aa - np.outer(a, a)
    covariance.flat[:: len(a) + 1] += max(decay, _LEAST_DECAY * np.trace(aa), 1e-30)
    cross = at - np.outer(a, t)
    # LAPACK solves for each column several times slower than a product with the inverse does.
    is_narrow = len(t) < len(a)
    weight = np.linalg.solve(covariance, cross) if is_narrow else np.linalg.inv(covariance) @ cross
    out.weight[:] = like(weight, shift)
    out.bias[:] = like(t - (a + to_numpy(shift)) @ weight, shift)
