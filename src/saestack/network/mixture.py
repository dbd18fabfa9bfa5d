"""A mixture of local Gaussians, whose conditional mean fills a row's gaps."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from saestack.compute.arrays import Floats
from saestack.network.atoms import nearest

_ROUNDS = 4
_FLOOR = 1e-3  # of the usual variance
_FEWEST_ROWS = 5


@dataclass(frozen=True, eq=False)
class Mixture:
    """log p(x, k) = levelₖ − ½ (x − meanₖ)ᵀ precisionₖ (x − meanₖ)"""

    means: Floats
    precisions: Floats
    levels: Floats

    @classmethod
    def learn(cls, x: Floats, size: int, rng: np.random.Generator) -> "Mixture":
        """A few rounds of EM from random centres. A mean of unlike mixtures does the rest."""
        n_rows, n_columns = x.shape
        floor = (_FLOOR * x.var(axis=0).mean() + 1e-12) * np.eye(n_columns)
        cluster = nearest(x, x[rng.choice(n_rows, size, replace=False)], 1)
        shares = (np.arange(size)[:, None] == cluster.T).astype(x.dtype)
        for _ in range(_ROUNDS):
            counts = shares.sum(axis=1)
            is_kept = counts >= min(_FEWEST_ROWS, counts.max())
            shares, counts = shares[is_kept], counts[is_kept]
            # Each is drawn a little towards the whole, so that no mean is a repeated row.
            means = (shares @ x + 0.1 * x.mean(axis=0)) / (counts[:, None] + 0.1)
            centred = x - means[:, None]
            sums = (centred.mT * shares[:, None]) @ centred
            sums += n_columns / 2 * sums.sum(axis=0) / n_rows
            covariances = sums / (counts + n_columns / 2)[:, None, None] + floor
            precisions = np.linalg.inv(covariances).astype(x.dtype)
            levels = (np.log(counts) - np.linalg.slogdet(covariances)[1] / 2).astype(x.dtype)
            logs = levels[:, None] - np.vecdot(centred @ precisions, centred) / 2
            shares = softmax(np.maximum(logs - logs.max(axis=0), -30), axis=0)
        return cls(means, precisions, levels)

    def filled(self, x: Floats) -> Floats:
        """x with the expected value in each NaN. Rows with as many gaps are solved together."""
        gaps, x = np.isnan(x), x.copy()
        counts = gaps.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            cells = np.nonzero(gaps[rows])[1].reshape(-1, count)
            centred = np.where(gaps[rows], 0, x[rows] - self.means[:, None])
            slopes = centred @ self.precisions
            in_gaps = np.take_along_axis(slopes, cells[None], axis=2)
            blocks = self.precisions[:, cells[:, :, None], cells[:, None]]
            moves = np.linalg.solve(blocks, in_gaps[..., None])[..., 0]
            squared = np.vecdot(slopes, centred) - np.vecdot(moves, in_gaps)
            logs = self.levels[:, None] - (squared + np.linalg.slogdet(blocks)[1]) / 2
            guesses = softmax(logs, axis=0)[..., None] * (self.means[:, cells] - moves)
            x[rows[:, None], cells] = guesses.sum(axis=0)
        return x
