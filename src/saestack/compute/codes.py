"""Sparse codes: choosing them, and the products that touch only them.

On a device, no size here depends on a value but in `above`, so the host never waits for one.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import sparse

from saestack.compute.arrays import Array, namespace, to_numpy

_GROUPS_A_UNIT = 8
_GATHERED_ELEMENTS = 2**19  # gathered at once: more spill from the cache, fewer fight for the GIL


class Codes(NamedTuple):
    """Row `rows[i]`, of `n_rows`, has `values[i]` in the columns `units[i]`. `rows` never falls.

    `units` and `values` have shape (n_rows, k) where all rows have k entries, and else one column.
    """

    units: Array
    values: Array
    rows: Array
    n_rows: int

    @classmethod
    def at(cls, places: Array, z: Array) -> "Codes":
        """The entries of z at these flat places, which rise."""
        rows, column = places // z.shape[1], places[:, None]
        return cls(column % z.shape[1], z.take(column), rows, len(z))

    @classmethod
    def stack(cls, parts: Sequence["Codes"]) -> "Codes":
        *firsts, n_rows = accumulate((part.n_rows for part in parts), initial=0)
        rows = [part.rows + first for part, first in zip(parts, firsts, strict=True)]
        fields = [part.units for part in parts], [part.values for part in parts], rows
        units, values, joined = map(namespace(parts[0].units).concatenate, fields)
        return cls(units, values, joined, n_rows)

    def positive(self) -> "Codes":
        return self._replace(values=self.values * (self.values > 0))

    def starts(self) -> Array:
        """Where each row's entries start, and last where they all end."""
        return _starts(self.rows, self.n_rows) * self.units.shape[1]

    def to_csr(self, n_units: int) -> sparse.csr_array:
        """A SciPy array on the host."""
        units, starts = to_numpy(self.units), to_numpy(self.starts())
        index = np.int32 if units.size < 2**31 else np.int64  # much of scikit-learn needs 32 bits
        parts = to_numpy(self.values).ravel(), units.astype(index).ravel(), starts.astype(index)
        return sparse.csr_array(parts, (self.n_rows, n_units))


def above(z: Array, bar: Array) -> Codes:
    """The entries that pass the bar of their column."""
    return Codes.at(namespace(z).where((z > bar).reshape(-1))[0], z)


def largest_overall(z: Array, k: int) -> Codes:
    """The largest entries wherever they lie, as many as make k a row."""
    places = largest(z.reshape(1, -1), k * len(z)).units[0]
    return Codes.at(places if namespace(z) is np else places.sort().values, z)


def largest(z: Array, k: int) -> Codes:
    """The k largest entries of each row. NumPy's are in the order of their columns."""
    rows = namespace(z).arange(len(z), device=z.device)
    if namespace(z) is not np:
        values, units = z.topk(k, sorted=False)
        return Codes(units, values, rows, len(z))
    n_rows, n_units = z.shape
    # Selecting values is several times faster than selecting their places, and a maximum faster
    # still. The kth largest of some groups' maxima is a bar that k entries pass, and few more.
    n_groups, peaks = _GROUPS_A_UNIT * k, z
    if n_units >= 4 * n_groups and n_rows * k > 256:
        peaks = z[:, : n_units - n_units % n_groups].reshape(n_rows, -1, n_groups).max(axis=1)
    bar = np.partition(peaks, -k)[:, -k, None]
    places = np.flatnonzero(~(z < bar))  # so written that a row of NaN has k entries too
    if len(places) > n_rows * k:
        counts = np.bincount(places // n_units)[:, None]
        passed = np.full((n_rows, counts.max()), -np.inf, z.dtype)
        passed[np.arange(counts.max()) < counts] = z.take(places)
        # Stable, so that a tie is broken alike whatever rows share the block.
        best = np.sort(np.argsort(passed, stable=True)[:, -k:])
        places = places[best + counts.cumsum(axis=0) - counts]
    chosen = places.reshape(n_rows, k)
    return Codes(chosen - np.arange(0, z.size, n_units)[:, None], z.take(chosen), rows, n_rows)


def combine(codes: Codes, atoms: Array) -> Array:
    """codes @ atoms."""
    if namespace(atoms) is np:
        return codes.to_csr(len(atoms)) @ atoms
    return _sums(codes.values.reshape(-1), codes.units.reshape(-1), codes.starts(), atoms)


def project(rows: Array, atoms: Array, codes: Codes) -> Array:
    """The entries of rows @ atomsᵀ in the places of `codes`."""
    xp, (n_lines, k) = namespace(rows), codes.units.shape
    step = max(1, (_GATHERED_ELEMENTS if xp is np else 2**26) // ((k + 1) * rows.shape[1]))

    def products(span: slice) -> Array:
        chosen, own = atoms[codes.units[span]], rows[codes.rows[span], None]
        return (chosen @ own.mT)[..., 0] if k > 1 else xp.linalg.vecdot(chosen, own)

    return xp.concatenate([products(slice(at, at + step)) for at in range(0, n_lines, step)])


class ByUnit:
    """The entries of some codes sorted by unit, for products with their transpose."""

    def __init__(self, codes: Codes, n_units: int) -> None:
        units = codes.units
        if namespace(units) is np:  # SciPy's transpose is a counting sort
            columns = codes._replace(values=np.arange(units.size)).to_csr(n_units).tocsc()
            self._order, self._rows, self._starts = columns.data, columns.indices, columns.indptr
        else:
            ordered, self._order = units.reshape(-1).sort(stable=True)
            self._rows = codes.rows[self._order // units.shape[1]]
            self._starts = _starts(ordered, n_units)

    def combine(self, values: Array, rows: Array, span: slice, repeats: int = 1) -> Array:
        """codesᵀ @ rows for the units in `span`, where the codes have these `values`.

        Each of `rows` stands for `repeats` rows in a row. On a device, `span` is all the units.
        """
        starts = self._starts[span.start : span.stop + 1]
        entries = slice(starts[0], starts[-1]) if namespace(rows) is np else slice(None)
        values, owners = values.reshape(-1)[self._order[entries]], self._rows[entries]
        return _sums(values, owners // repeats, starts - starts[0], rows)


def _sums(weights: Array, places: Array, starts: Array, rows: Array) -> Array:
    """Σ weight × rows[place], from each start to the next."""
    if namespace(rows) is np:
        return sparse.csr_array((weights, places, starts), (len(starts) - 1, len(rows))) @ rows
    return namespace(rows).nn.functional.embedding_bag(
        places, rows, starts[:-1], per_sample_weights=weights, mode="sum"
    )


def _starts(ordered: Array, count: int) -> Array:
    xp = namespace(ordered)
    return xp.searchsorted(ordered, xp.arange(count + 1, device=ordered.device))


def totals(codes: Codes, n_units: int) -> Array:
    """Each unit's sum of values."""
    xp, units, values = namespace(codes.values), codes.units.reshape(-1), codes.values.reshape(-1)
    if xp is np:
        return np.bincount(units, values, n_units).astype(values.dtype)
    return values.new_zeros(n_units).index_put_((units,), values, accumulate=True)


def row_products(a: Array, b: Array) -> Array:
    """Σⱼ aᵢⱼbᵢⱼ, as a column."""
    return (np.vecdot(a, b) if namespace(a) is np else (a * b).sum(1))[:, None]
