"""Sparse codes with k entries a row: choosing them, and the products that touch only them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from saestack.compute.arrays import Array, namespace, to_numpy

_GROUPS_A_UNIT = 8
_GATHERED_ELEMENTS = 2**19  # gathered at once: more spill from the cache, fewer fight for the GIL


class Codes(NamedTuple):
    """Row i has `values[i]` in the columns `units[i]`. Both have shape (n_rows, k)."""

    units: Array
    values: Array

    def to_csr(self, n_units: int) -> Any:
        """A SciPy array on the host."""
        n_rows, k = self.units.shape
        index = np.int32 if n_rows * k < 2**31 else np.int64  # much of scikit-learn needs 32 bits
        units = to_numpy(self.units).astype(index, order="C").ravel()
        starts = np.arange(0, n_rows * k + 1, k, dtype=index)
        return sparse.csr_array((to_numpy(self.values).ravel(), units, starts), (n_rows, n_units))


def largest(z: Array, k: int) -> Codes:
    """The k largest entries of each row, in no order."""
    if namespace(z) is not np:
        values, units = z.topk(k, sorted=False)
        return Codes(units, values)
    n_rows, n_units = z.shape
    # Selecting values is several times faster than selecting their places, and a maximum faster
    # still. The kth largest of some groups' maxima is a bar that k entries pass, and few more.
    n_groups, peaks = _GROUPS_A_UNIT * k, z
    if n_units >= 4 * n_groups and n_rows > 8:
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
    return Codes(chosen - np.arange(0, z.size, n_units)[:, None], z.take(chosen))


def combine(codes: Codes, atoms: Array) -> Array:
    """codes @ atoms."""
    if namespace(atoms) is np:
        return codes.to_csr(len(atoms)) @ atoms
    return namespace(atoms).nn.functional.embedding_bag(
        codes.units, atoms, per_sample_weights=codes.values, mode="sum"
    )


def project(rows: Array, atoms: Array, units: Array) -> Array:
    """The entries of rows @ atomsᵀ that `units` names."""
    xp = namespace(rows)
    elements = _GATHERED_ELEMENTS if xp is np else 2**26
    step = max(1, elements // (units.shape[1] * rows.shape[1]))
    spans = (slice(start, start + step) for start in range(0, len(rows), step))
    return xp.concatenate([atoms[units[span]] @ rows[span, :, None] for span in spans])[..., 0]


class ByUnit:
    """The entries of some codes sorted by unit, for products with their transpose."""

    def __init__(self, units: Array, n_units: int) -> None:
        xp = namespace(units)
        if xp is np:  # SciPy's transpose is a counting sort
            columns = Codes(units, np.arange(units.size)).to_csr(n_units).tocsc()
            self._order, self._rows, self._starts = columns.data, columns.indices, columns.indptr
        else:
            ordered, self._order = units.reshape(-1).sort(stable=True)
            self._rows = self._order // units.shape[1]
            self._starts = xp.searchsorted(ordered, xp.arange(n_units + 1, device=units.device))

    def combine(self, values: Array, rows: Array, span: slice) -> Array:
        """codesᵀ @ rows for the units in `span`, where the codes have these `values`."""
        starts = self._starts[span.start : span.stop + 1]
        entries = slice(int(starts[0]), int(starts[-1]))
        values, owners = values.reshape(-1)[self._order[entries]], self._rows[entries]
        starts = starts - starts[0]
        if namespace(rows) is np:
            return sparse.csr_array((values, owners, starts), (len(starts) - 1, len(rows))) @ rows
        return namespace(rows).nn.functional.embedding_bag(
            owners, rows, starts[:-1], per_sample_weights=values, mode="sum"
        )


def totals(codes: Codes, n_units: int) -> Array:
    """Each unit's sum of values."""
    xp, units, values = namespace(codes.values), codes.units.reshape(-1), codes.values.reshape(-1)
    if xp is np:
        return np.bincount(units, values, n_units).astype(values.dtype)
    return values.new_zeros(n_units).index_put_((units,), values, accumulate=True)


def row_products(a: Array, b: Array) -> Array:
    """Σⱼ aᵢⱼbᵢⱼ, as a column."""
    return (np.vecdot(a, b) if namespace(a) is np else (a * b).sum(1))[:, None]
