"""Which rows to hold out: at random, the last ones, or whole groups."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saestack.compute.arrays import Mask

Positions = NDArray[np.intp]


def held_out_mask(
    n_rows: int,
    fraction: float,
    split: str = "random",
    *,
    groups: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    originals: Positions | None = None,
    random_state: int | np.random.Generator | None = None,
) -> Mask:
    """Mark about `fraction` of the rows, leaving at least one row on each side.

    "last" marks the last rows, or with `groups` the groups that start last. "random" takes the
    same share of each of the `classes`: some of each, and never all. "runs" is "last" unless that
    would slight a class, and then marks the last rows of each. Without groups, each row goes with
    the one that it is a copy of, as `originals` from `find_originals` say.
    """
    known = groups, classes, originals, random_state
    return held_out_masks(n_rows, fraction, 1, split, *known)[0]


def held_out_masks(
    n_rows: int,
    fraction: float,
    n_folds: int,
    split: str,
    groups: ArrayLike | None,
    classes: ArrayLike | None,
    originals: Positions | None,
    random_state: int | np.random.Generator | None,
) -> list[Mask]:
    """Up to `n_folds` such masks that don't overlap. Unless random, each is unbroken runs."""
    rng = np.random.default_rng(random_state)
    units = _units(n_rows, groups, originals)
    sizes = np.bincount(units)
    if len(sizes) < 2:
        what = "1 sample" if groups is None else "one group"
        raise ValueError(f"Rows can't be held out of {what}. At least two are needed.")
    order = rng.permutation(len(sizes)) if split == "random" else np.arange(len(sizes))[::-1]
    if groups is None and sizes.max() > 1:
        # The commonest row may be a machine's idle state, which no model should go without.
        order = np.append(order[order != sizes.argmax()], sizes.argmax())
    fewest = 1
    if classes is not None and split != "last":
        codes = np.unique(np.asarray(classes), return_inverse=True)[1]
        if split == "random" or groups is not None or not end_has_every_class(codes, fraction):
            order, fewest = _evenly_by_class(order, _rarest_classes(units, codes), rng)
    reached = np.cumsum(sizes[order])[:-1]
    ends = [np.abs(reached - (i + 1) * fraction * n_rows).argmin() + 1 for i in range(n_folds)]
    cuts = [0, *np.unique(np.maximum(ends, fewest))]
    return [np.isin(units, order[first:end]) for first, end in pairwise(cuts)]


def end_has_every_class(codes: Positions, fraction: float) -> bool:
    """Whether the last rows, and those before them, hold a quarter of each class's due or more."""
    counts, start = np.bincount(codes), round(len(codes) * (1 - fraction))
    shares = np.bincount(codes[start:], minlength=len(counts))[counts > 1] / counts[counts > 1]
    return bool((shares >= fraction / 4).all() and (1 - shares >= (1 - fraction) / 4).all())


def _units(n_rows: int, groups: ArrayLike | None, originals: Positions | None) -> Positions:
    """Number the sets of rows that must stay together, in the order in which they start."""
    if groups is None:
        return np.arange(n_rows) if originals is None else np.unique_inverse(originals)[1]
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but there are {n_rows} rows.")
    import pandas as pd

    return np.asarray(pd.factorize(np.asarray(groups), use_na_sentinel=False)[0])


def _rarest_classes(units: Positions, codes: Positions) -> Positions:
    """For each unit, the rarest class among its rows, as a rank from 0 for the rarest of all."""
    ranks = np.argsort(np.argsort(np.bincount(codes), kind="stable"))
    rarest = np.full(units.max() + 1, len(ranks))
    np.minimum.at(rarest, units, ranks[codes])
    return rarest


def _evenly_by_class(
    order: Positions, classes: Positions, rng: np.random.Generator
) -> tuple[Positions, int]:
    """Reorder so that any first part has its share of each class, with one of each at either end.

    Also returns how many come first so as to have one of each class that can spare one.
    """
    order = order[np.argsort(classes[order], kind="stable")]
    labels, counts = classes[order], np.bincount(classes)
    rank = np.arange(len(order)) - np.searchsorted(labels, labels)
    place = (rank + rng.random(len(counts))[labels]) / counts[labels]
    place += 2 * (rank == counts[labels] - 1) - (rank == 0)
    return order[np.argsort(place, kind="stable")], max(int((counts > 1).sum()), 1)
