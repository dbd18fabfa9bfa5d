"""Numbers coded by quantile (Gorishniy et al., 2022), so that no scale has to be guessed."""

from dataclasses import dataclass

import numpy as np

from saestack.compute.arrays import Array, Floats, like, namespace, to_numpy
from saestack.network.committee import EMPTY

_MOST_BINS, _MOST_RAMPS = 16, 512  # for one column, and for all together
_FEWEST_ROWS = 8  # in a bin


@dataclass(frozen=True, eq=False)
class Ramps:
    """Each output rises from 0 to 1 as its `source` column goes from `low` to `low + width`.

    Where that column is `EMPTY`, the output is `empty`.
    """

    source: Array
    low: Array
    width: Array
    empty: Array
    n_inputs: int

    @classmethod
    def learn(cls, x: Floats, fill: Floats) -> "Ramps":
        """One ramp over each column's range, one for each of its bins, and one flag for its gaps.

        `x` is a sample of the rows, and `fill` what an empty cell stands for.
        """
        gaps = x == EMPTY
        ordered = np.sort(np.where(gaps, fill, x), axis=0)
        least, span = ordered[0], ordered[-1] - ordered[0]
        ramps = [(np.arange(x.shape[1]), least, np.where(span > 0, span, 1))]
        numbers = np.flatnonzero(((ordered > least) & (ordered < ordered[-1])).any(axis=0))
        n_bins = min(_MOST_BINS, _MOST_RAMPS // max(len(numbers), 1), len(x) // _FEWEST_ROWS)
        for column in numbers if n_bins > 1 else ():
            edges = np.unique(ordered[:, column])
            if len(edges) > n_bins + 1:
                edges = np.unique(
                    ordered[np.linspace(0, len(x) - 1, n_bins + 1, dtype=int), column]
                )
            ramps.append((np.full(len(edges) - 1, column), edges[:-1], np.diff(edges)))
        source, low, width = map(np.concatenate, zip(*ramps, strict=True))
        empty = ((fill[source] - low) / width).clip(0, 1)
        # A flag is a ramp that no number reaches.
        flagged = np.flatnonzero(gaps.any(axis=0))
        ones = np.ones(len(flagged), x.dtype)
        parts = zip((source, low, width, empty), (flagged, 1e30 * ones, ones, ones), strict=True)
        source, low, width, empty = map(np.concatenate, parts)
        return cls(source, low, width, empty, x.shape[1])

    @property
    def n_outputs(self) -> int:
        return len(self.source)

    n_weights = n_outputs

    def forward(self, x: Array) -> Array:
        xp = namespace(x)
        risen = x[:, self.source] - self.low
        xp.minimum(xp.clip(risen, 0.0, np.inf, out=risen), self.width, out=risen)
        risen /= self.width
        is_filled = x > EMPTY / 2
        return risen if is_filled.all() else xp.where(is_filled[:, self.source], risen, self.empty)

    def like(self, model: Array) -> "Ramps":
        source = namespace(model).asarray(self.source, device=model.device)
        low, width, empty = (like(part, model) for part in (self.low, self.width, self.empty))
        return Ramps(source, low, width, empty, self.n_inputs)

    def to_numpy(self) -> "Ramps":
        source, low, width, empty = map(to_numpy, (self.source, self.low, self.width, self.empty))
        return Ramps(source, low, width, empty, self.n_inputs)
