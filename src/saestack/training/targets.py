"""The rows that have targets, and ways to hold some of them out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saestack.compute.rows import Rows
from saestack.data.scaling import Floats
from saestack.training.copies import find_originals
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
