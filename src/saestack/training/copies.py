"""Find rows that were given twice. One that is held out while its copy trains tests nothing."""

import numpy as np
from numpy.typing import NDArray

from saestack.compute.rows import Block, Rows

_FEWEST_COPIES = 0.02  # as a share of the rows: fewer mislead no one
_MOST_TIMES, _USUAL_SHARE = 10, 0.01  # a row that comes more often than both is a usual state
_MOST_ROWS = 300_000  # more are not learnt by heart
_SAMPLE_ROWS = 1024


def find_originals(rows: Rows) -> NDArray[np.intp] | None:
    """For each row, the position of the first like it, target and all; None if few are copies."""
    if rows.is_remote or rows.n_rows > _MOST_ROWS:
        return None
    hashes = np.concatenate(rows.map(_hashes, 1))
    _, firsts, kinds, times = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    positions = np.arange(len(hashes))
    is_usual = times > max(_MOST_TIMES, _USUAL_SHARE * len(hashes))
    originals = np.where(is_usual[kinds], positions, firsts[kinds])
    if (originals != positions).mean() < _FEWEST_COPIES:
        return None
    # Columns of a few levels repeat rows by chance, as new rows will too.
    alike = (times * (times - 1.0)).sum() / (len(hashes) * (len(hashes) - 1))
    sample = rows.sample(_SAMPLE_ROWS, np.random.default_rng(0)).block().x
    return originals if _alike_by_chance(sample) < alike / 20 else None


def _hashes(block: Block) -> NDArray[np.int64]:
    rows = block.x if block.y is None else np.column_stack([block.x, block.y])
    return np.array([hash(row.tobytes()) for row in np.ascontiguousarray(rows)], np.int64)


def _alike_by_chance(x: NDArray[np.generic]) -> float:
    """The chance that two rows are equal, if columns are independent."""
    places = np.arange(len(x))[:, None]
    ordered = np.sort(x, axis=0)
    is_new = np.vstack([np.ones((1, x.shape[1]), bool), ordered[1:] != ordered[:-1]])
    equal_before = places - np.maximum.accumulate(places * is_new)
    return float(np.prod(equal_before.sum(axis=0) / places.sum()))
