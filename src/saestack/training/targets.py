"""The rows that have targets, and ways to hold some of them out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saestack.compute.arrays import Floats
from saestack.compute.rows import Rows
from saestack.training.copies import find_originals
from saestack.training.data import Data
from saestack.training.holdout import held_out_masks


class Targets(NamedTuple):
    """What the loss compares with, for each row of X. Unlabelled rows hold any finite value."""

    values: NDArray[Any]
    is_labelled: NDArray[np.bool_]
    n_outputs: int
    weight: Floats | None


class Labelled(NamedTuple):
    rows: Rows
    n_outputs: int
    classes: NDArray[np.int64] | None
    groups: NDArray[Any] | None
    raw: Rows
    """The same rows before any scaling, whose rounding could set a copy apart."""

    @classmethod
    def among(cls, data: Data, targets: Targets, groups: ArrayLike | None) -> "Labelled":
        """Those of `data` that have a target and a weight. Its first rows are the targets'."""
        is_labelled, rows, raw = targets.is_labelled, data.rows, data.raw
        if targets.weight is not None:
            is_labelled = is_labelled & (targets.weight > 0)
        sources = np.flatnonzero(is_labelled)
        if not len(sources):
            raise ValueError("No row has both a target and a weight above zero.")
        if groups is not None and np.shape(groups) != is_labelled.shape:
            raise ValueError(f"groups has shape {np.shape(groups)}. Give one for each row of X.")
        y, dtype = targets.values[sources], data.inputs.dtype
        all_weights = None if targets.weight is None else targets.weight.astype(dtype)
        weights = None if all_weights is None else all_weights[sources]
        places = sources if raw.index is None else np.searchsorted(raw.index, sources)
        return cls(
            rows.labelled(places, y, weights),
            targets.n_outputs,
            y if y.ndim == 1 else None,
            None if groups is None else np.asarray(groups)[sources],
            replace(raw, y=targets.values, weight=all_weights, index=sources),
        )

    def masks(
        self, fraction: float, n_folds: int, split: str, rng: np.random.Generator
    ) -> list[NDArray[np.bool_]]:
        """Up to `n_folds` sets of rows to hold out. None takes all the rows of a class."""
        known = {"groups": self.groups, "classes": self.classes}
        known["originals"] = None if self.groups is not None else find_originals(self.raw)
        n_rows = self.rows.n_rows
        masks = held_out_masks(n_rows, fraction, n_folds, split, **known, random_state=rng)
        if self.classes is not None:
            masks = [mask & np.isin(self.classes, self.classes[~mask]) for mask in masks]
        return [mask for mask in masks if mask.any()]

    def split(
        self, fraction: float, split: str, rng: np.random.Generator
    ) -> tuple["Labelled", Rows]:
        """The rows to train on, and those held out."""
        masks = self.masks(fraction, 1, split, rng)
        if not masks:
            raise ValueError(
                "early_stopping can't hold rows out without losing a whole class. It needs classes "
                "with rows on both sides of the split; or set early_stopping=False."
            )
        kept, held = np.flatnonzero(~masks[0]), np.flatnonzero(masks[0])
        classes, groups = (v if v is None else v[kept] for v in (self.classes, self.groups))
        rows, raw = self.rows.take(kept).cached(), self.raw.take(kept)
        return Labelled(rows, self.n_outputs, classes, groups, raw), self.rows.take(held)
