"""What a model does when it loses a column that it always had."""

from dataclasses import dataclass

import numpy as np

from saestack.compute.arrays import Array, Mask, like, to_numpy
from saestack.network.committee import EMPTY
from saestack.network.distance import Distance


@dataclass(frozen=True, eq=False)
class Mending:
    """Gives a gap its likeliest value beside the row's other cells, under a Gaussian.

    Only in the columns that `were_whole` in training. Other gaps may mean something, and are
    marked `EMPTY`. Few rows need it, so the work is done on the host.
    """

    distance: Distance
    were_whole: Mask

    @property
    def n_inputs(self) -> int:
        return len(self.were_whole)

    n_outputs = n_weights = n_inputs

    def forward(self, x: Array) -> Array:
        if not (gaps := to_numpy(x != x)).any():
            return x
        mended = self.distance.filled(to_numpy(x))
        return like(np.where(gaps & ~self.were_whole, EMPTY, mended), x)

    def like(self, model: Array) -> "Mending":
        return self

    def to_numpy(self) -> "Mending":
        return self
