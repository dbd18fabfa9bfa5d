"""A sample's means and variances, and the weight decay that they can bear."""

from typing import NamedTuple

import numpy as np

from saestack.compute.arrays import Floats, column_squares, to_host, to_numpy
from saestack.compute.rows import Block

_POWER_ITERATIONS = 5


class Moments(NamedTuple):
    """Some rows on the host, each one's share of their weight, and the columns' moments."""

    x: Floats
    share: Floats
    mean: Floats
    variances: Floats

    @classmethod
    def of(cls, block: Block) -> "Moments":
        x = to_host(block.x)
        weight = np.ones(len(x), x.dtype) if block.weight is None else to_numpy(block.weight)
        share = weight / weight.sum()
        mean = share @ x
        return cls(x, share, mean, column_squares(x - mean, share))

    def collapsing_decay(self, encoder_slope: float, decoder_slopes: Floats) -> float:
        """About the λ above which J has a minimum with no weights at all.

        Near W = 0, weights lower the error by f′ tr(W1ᵀ C diag(g′) W2ᵀ), where C is the covariance,
        and cost λ/2 (‖W1‖² + ‖W2‖²). So they grow only while λ < f′ ‖C diag(g′)‖.
        """
        vector = np.random.default_rng(0).standard_normal(len(self.mean), self.x.dtype)
        for _ in range(_POWER_ITERATIONS):
            vector *= decoder_slopes / (np.linalg.norm(vector) or 1)
            by_row = self.share * (self.x @ vector - self.mean @ vector)
            vector = by_row @ self.x - by_row.sum() * self.mean
        return encoder_slope * float(np.linalg.norm(vector))
