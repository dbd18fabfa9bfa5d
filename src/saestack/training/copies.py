"""Find rows that were given twice. One that is held out while its copy trains tests nothing."""

import numpy as np
from numpy.typing import NDArray

from saestack.compute.rows import Block, Rows
from saestack.compute.sparse import SparseBlock

_HASH_BYTES = 8
_SAMPLE_ROWS, _SAMPLE_CELLS = 1024, 2**22


def find_originals(rows: Rows) -> NDArray[np.intp] | None:
    """For each row, the position of the first like it, target and all; None without copies."""
    if not rows.has_room(_HASH_BYTES):
        return None
    hashes = np.concatenate(rows.map(_hashes, 1))
    _, firsts, kinds, times = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    if len(times) in (1, len(hashes)):
        return None
    # Columns of a few levels repeat rows by chance, as new rows will too.
    alike = (times * (times - 1.0)).sum() / (len(hashes) * (len(hashes) - 1))
    size = np.clip(_SAMPLE_CELLS // rows.n_columns, 16, _SAMPLE_ROWS)
    sample = np.nan_to_num(np.asarray(rows.sample(size, np.random.default_rng(0)).block().x))
    return firsts[kinds] if _alike_by_chance(sample) < alike / 20 else None


def _hashes(block: Block) -> NDArray[np.uint64]:
    x = block.x
    if isinstance(x, SparseBlock):  # a random mixture of its values stands for a row
        x = x @ np.random.default_rng(0).random((x.shape[1], 1))
    rows = x if block.y is None else np.column_stack([x, block.y])
    bits = np.array(rows, np.float64).view(np.uint64)
    bits ^= bits >> 32  # round numbers differ only in their high bits, which a product would lose
    return bits @ np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)


def _alike_by_chance(x: NDArray[np.generic]) -> float:
    """The chance that two rows are equal, if columns are independent."""
    places = np.arange(len(x))[:, None]
    ordered = np.sort(x, axis=0)
    is_new = np.vstack([np.ones((1, x.shape[1]), bool), ordered[1:] != ordered[:-1]])
    equal_before = places - np.maximum.accumulate(places * is_new)
    return float(np.prod(equal_before.sum(axis=0) / places.sum()))
