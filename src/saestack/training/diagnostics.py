"""How a fitted layer's units behave, and how much of their input they explain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Array, column_squares, column_sums, like, to_numpy, widen
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.network.backprop import forward_trace
from saestack.network.layers import Dense, Layer
from saestack.network.sparsity import activity
from saestack.network.topk_start import Crowd

SAMPLE_ROWS = 2048

_FLAT = 0.01  # a dead unit's activity varies by less than this
_FULLY_ON, _NEARLY_ALWAYS = 0.99, 0.95  # a saturated unit's activity, and its share of the rows
_MOSTLY_IDLE = 0.8  # the share of a collapsed layer's units that are dead or saturated
_NEXT_TO_NOTHING = 0.02  # or else the share of the variance that it explains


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


def variance_explained(rows: Rows, layers: Sequence[Layer], crowd: Crowd | None = None) -> float:
    """1 − Σ‖x̂ − x‖² / Σ‖x − x̄‖² over all rows or the crowd's, or 0 where they are all the same."""
    layers = [layer.like(rows.first) for layer in layers]
    width = max(layer.n_outputs for layer in layers)
    return share_explained(rows, partial(_output, layers), width, crowd)


def share_explained(
    rows: Rows, reconstruct: Callable[[Array], Array], width: int, crowd: Crowd | None = None
) -> float:
    """As `variance_explained`, for any function of a block whose widest array has `width`."""
    if crowd:
        crowd = crowd._replace(middle=like(crowd.middle, rows.first))
    origin = crowd.middle if crowd else like(to_numpy(_heaviest(rows))[0], rows.first)
    sums = rows.sum(partial(_errors, reconstruct, origin, crowd), width)
    variance = float((sums["xx"] - sums["x"] ** 2 / sums["weight"]).sum())
    return 1 - float(sums["error"].sum()) / variance if variance > 0 else 0.0


def _heaviest(rows: Rows) -> Array:
    """The row to measure the others from. One that counts for nothing may lie anywhere."""
    if rows.weight is None:
        return rows.first
    weight = rows.weight if rows.index is None else rows.weight[rows.index]
    position = int(to_numpy(weight).argmax())
    return rows.block(slice(position, position + 1)).x


def _output(layers: Sequence[Layer], x: Array) -> Array:
    return forward_trace(layers, [x], target=x)[-1]


def _errors(
    reconstruct: Callable[[Array], Array], origin: Array, crowd: Crowd | None, block: Block
) -> Sums:
    residual, x = reconstruct(block.x) - block.x, block.x - origin
    weight = like(np.ones(len(x)), x) if block.weight is None else block.weight
    weight = weight * crowd.holds(block.x) if crowd else weight
    return {
        "error": widen(column_squares(residual, weight)),
        "x": widen(column_sums(x, weight)),
        "xx": widen(column_squares(x, weight)),
        "weight": widen(weight).sum(),
    }
