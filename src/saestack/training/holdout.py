"""Which rows to hold out: at random, the last ones, or whole groups."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


def held_out_mask(
    n_rows: int,
    fraction: float,
    split: str = "random",
    *,
    groups: Any = None,
    classes: Any = None,
    originals: NDArray[np.intp] | None = None,
    random_state: Any = None,
) -> NDArray[np.bool_]:
    """Mark about `fraction` of the rows, leaving at least one row on each side.

    `split="last"` marks the last rows, or with `groups` the groups that start last. A random split
    takes the same share of each of the `classes`, and never all of one. Without groups, each row
    goes with the one that it is a copy of, as `originals` from `find_originals` say.
    """
    known = {"groups": groups, "classes": classes, "originals": originals}
    return held_out_masks(n_rows, fraction, 1, split, **known, random_state=random_state)[0]


def held_out_masks(
    n_rows: int,
    fraction: float,
    n_folds: int,
    split: str,
    *,
    groups: Any,
    classes: Any,
    originals: Any,
    random_state: Any,
) -> list[NDArray[np.bool_]]:
    """Up to `n_folds` such masks that don't overlap. Under "last", each is a run of rows."""
    rng = np.random.default_rng(random_state)
    units = np.arange(n_rows)
    if groups is None and originals is not None:
        firsts, units = np.unique(originals, return_inverse=True)
        classes = None if classes is None else classes[firsts]
    if groups is not None:
        if np.shape(groups) != (n_rows,):
            raise ValueError(f"groups has shape {np.shape(groups)}, but there are {n_rows} rows.")
        import pandas as pd

        units = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
    sizes = np.bincount(units)
    if len(sizes) < 2:
        what = "1 sample" if groups is None else "one group"
        raise ValueError(f"Rows can't be held out of {what}. At least two are needed.")
    order = np.arange(len(sizes))[::-1] if split == "last" else rng.permutation(len(sizes))
    if classes is not None and groups is None and split == "random":
        order = _evenly_by_class(order, np.unique(classes, return_inverse=True)[1], rng)
    reached = np.cumsum(sizes[order])[:-1]
    ends = {np.abs(reached - (i + 1) * fraction * n_rows).argmin() + 1 for i in range(n_folds)}
    return [np.isin(units, order[first:end]) for first, end in pairwise([0, *sorted(ends)])]


def _evenly_by_class(
    order: NDArray[np.intp], classes: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.intp]:
    """Reorder so that any first part has its share of each class, with one of each at the end."""
    order = order[np.argsort(classes[order], kind="stable")]
    labels, counts = classes[order], np.bincount(classes)
    rank = np.arange(len(order)) - np.searchsorted(labels, labels)
    place = (rank + rng.random(len(counts))[labels]) / counts[labels]
    return order[np.argsort(place + (rank == counts[labels] - 1), kind="stable")]
