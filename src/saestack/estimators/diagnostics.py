"""How a fitted layer's units behave."""

import sys
import traceback
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Array, to_numpy
from saestack.network.layers import Dense
from saestack.network.sparsity import activity

SAMPLE_ROWS = 2048

_FLAT = 0.01  # a dead unit's activity varies by less than this
_FULLY_ON, _NEARLY_ALWAYS = 0.99, 0.95  # a saturated unit's activity, and its share of the rows
_MOSTLY_IDLE = 0.8  # the share of a collapsed layer's units that are dead or saturated
_NEXT_TO_NOTHING = 0.02  # or else the share of the variance that it explains


class CollapseWarning(UserWarning):
    """A layer learnt next to nothing, because of a setting that the message names.

    To filter it, import it from ``saestack.estimators.diagnostics``.
    """


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """One hidden layer's health, measured on a sample of the training rows.

    Attributes
    ----------
    mean_activation : ndarray of shape (n_units,)
        ρ̂: each unit's mean activity, from 0 (silent) to 1.
    sparsity_target : float or None
        ρ, where the layer was pre-trained towards one.
    dead_units : ndarray of int
        Units whose output is all but the same for every row.
    saturated_units : ndarray of int
        Units that are fully on for nearly every row.
    variance_explained : float or None
        The share of its input's variance that the layer reconstructs, as it stood after
        pre-training. None if it had no decoder.
    """

    mean_activation: NDArray[np.float64]
    sparsity_target: float | None
    dead_units: NDArray[np.intp]
    saturated_units: NDArray[np.intp]
    variance_explained: float | None

    def __str__(self) -> str:
        parts = [
            f"{len(self.mean_activation)} units",
            f"mean activation {self.mean_activation.mean():.3f}"
            + (f" (target {self.sparsity_target:g})" if self.sparsity_target else ""),
            f"{len(self.dead_units)} dead",
            f"{len(self.saturated_units)} saturated",
        ]
        if self.variance_explained is not None:
            parts.append(f"{self.variance_explained:.1%} of variance explained")
        return ", ".join(parts)


def diagnose(
    encoders: Sequence[Dense], x: Array, weight: Array, pretrained: Sequence[Diagnostics] = ()
) -> list[Diagnostics]:
    """Measure each layer on rows `x`. `pretrained` are the diagnostics from pre-training."""
    found = []
    weight = None if weight is None else to_numpy(weight)
    for depth, layer in enumerate(encoders):
        x = layer.like(x).forward(x)
        levels = activity(to_numpy(x), layer.activation)
        before = pretrained[depth] if depth < len(pretrained) else None
        saturated = (levels > _FULLY_ON).mean(axis=0) > _NEARLY_ALWAYS
        found.append(
            Diagnostics(
                np.average(levels, axis=0, weights=weight).astype(np.float64),
                before.sparsity_target if before else None,
                np.flatnonzero((np.ptp(levels, axis=0) < _FLAT) & ~saturated),
                np.flatnonzero(saturated),
                before.variance_explained if before else None,
            )
        )
    return found


def has_collapsed(found: Diagnostics) -> bool:
    n_idle = len(found.dead_units) + len(found.saturated_units)
    is_mostly_idle = n_idle >= _MOSTLY_IDLE * len(found.mean_activation)
    return is_mostly_idle or (found.variance_explained or 0) <= _NEXT_TO_NOTHING


def warn_of_collapse(name: str, found: Diagnostics, causes: Sequence[str]) -> None:
    """Warn at the user's own line. If no setting is to blame, the data has nothing to learn."""
    if causes:
        message = f"{name.capitalize()} collapsed: {found}. Likely cause: {'; '.join(causes)}."
        inside = (
            frame.f_globals.get("__name__", "").startswith(("saestack.", "sklearn."))
            for frame, _ in traceback.walk_stack(sys._getframe())
        )
        warnings.warn(message, CollapseWarning, stacklevel=[*inside, False].index(False) + 1)
