"""The rows of one fit: checked, scaled, and on the device."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import psutil

from saestack.compute.arrays import Floats, to_host, to_numpy
from saestack.compute.rows import FEW_ROWS, Rows
from saestack.data.familiar import Familiar
from saestack.data.inputs import Inputs
from saestack.data.matrices import as_rows, refuse_non_finite
from saestack.data.scaling import Scaling
from saestack.data.scaling_rules import Bounds
from saestack.data.sources import Matrix
from saestack.errors import DataWarning, ParameterError
from saestack.network.start import are_alike
from saestack.training.trainer import Solver, Trainer

LearnScaling = Callable[[Rows, Bounds], Scaling]
Recent = dict[str, Floats]
"""The x, y and weight of the last few rows that `partial_fit` was given."""

_LARGEST = np.finfo(np.float64).max / 4  # beyond this, a column's range may overflow
_LARGEST_SCALED = 1e12  # beyond this, sums of squares may overflow in float32
_LEAST_BATCH = 64
_WEIGHT_COPIES = 12  # an encoder and a decoder, each with its gradient, steps and earlier values


@dataclass(frozen=True, eq=False)
class Data:
    inputs: Inputs
    rows: Rows
    """Those that have any weight, scaled."""
    raw: Rows
    """The same in users' units, on the host."""
    data_range: tuple[float, float]
    """The least and the greatest scaled value."""


def scaled_data(
    trainer: Trainer,
    inputs: Inputs,
    matrix: Matrix,
    weight: Floats | None,
    learn_scaling: LearnScaling | None,
    *,
    takes_nan: bool = False,
) -> Data:
    """Check and scale the rows of `inputs.matrix`.

    Without `learn_scaling`, the scaling stays as it is. `takes_nan` lets an array have gaps.
    """
    counted = None if weight is None or weight.all() else np.flatnonzero(weight)
    raw = whole = as_rows(trainer.runner.on_host(), matrix, weight=weight, index=counted)
    trainer.depend_on(X=raw, sample_weight=weight)
    if takes_nan and inputs.fill is None:
        inputs = inputs.with_medians(raw)
    bounds = Bounds.of(raw)
    has_gaps = bool(np.isnan(bounds.low).any())
    if has_gaps:
        whole = replace(raw, prepare=inputs.filled)
        bounds = Bounds.of(whole)
    ends = np.array([bounds.low, bounds.high])
    _refuse_unscalable(ends)
    if learn_scaling is not None:
        inputs = replace(inputs, scaling=trainer.as_before(Scaling, learn_scaling(whole, bounds)))
    if inputs.scaling.method != "none":
        inputs = inputs.reaching(bounds.low, bounds.high, whole)
    data_range = _scaled_range(inputs.scaling, ends)
    known = inputs.familiar
    familiar = Familiar.learn(ends, inputs.scaling.scale, None if known else matrix, raw.is_sparse)
    inputs = replace(inputs, familiar=familiar.widened(known) if known else familiar)

    is_ready = isinstance(matrix, np.ndarray) and matrix.dtype == inputs.dtype and not has_gaps
    rows = replace(
        raw,
        runner=trainer.runner,
        weight=None if weight is None else weight.astype(inputs.dtype),
        prepare=None if is_ready and inputs.scaling.is_identity else inputs.prepare(),
    )
    return Data(inputs, rows.cached(), raw, data_range)


def refuse_too_wide(n_columns: int, n_units: int, dtype: str) -> None:
    """A sparse matrix can be tiny, and yet ask for more weights than any memory holds."""
    needed = _WEIGHT_COPIES * n_columns * n_units * np.dtype(dtype).itemsize
    if needed > (memory := psutil.virtual_memory().total):
        raise ValueError(
            f"Training {n_units:,} units on {n_columns:,} columns needs about "
            f"{needed / 1e9:,.0f} GB, and this machine has {memory / 1e9:,.0f} GB. Leave out the "
            "rarest columns, or ask for fewer units."
        )


def _refuse_unscalable(ends: Floats) -> None:
    """`ends` are each column's least and greatest value."""
    refuse_non_finite(ends)
    if abs(ends).max() > _LARGEST:
        raise ValueError(
            f"X reaches {abs(ends).max():.3g} in column {abs(ends).max(axis=0).argmax()}, too "
            "near the end of float64 to scale. If that marks missing data, fill or drop it."
        )


def _scaled_range(scaling: Scaling, ends: Floats) -> tuple[float, float]:
    scaled = scaling.transform(ends)
    if abs(scaled).max() > _LARGEST_SCALED:
        method = None if scaling.method == "none" else scaling.method
        raise ParameterError(
            f"X reaches {abs(scaled).max():.3g} with scaling={method!r}, which is too large to "
            "train on. Fit afresh with scaling='auto'.",
            "scaling",
        )
    if scaling.rotation is not None or scaling.usual_total is not None:  # they mix the columns
        return -np.inf, np.inf
    return float(scaled.min()), float(scaled.max())


def first_solver(solver: Solver, batch: Data) -> Solver:
    """For the first `partial_fit`. On rows that are all alike, decay would wipe the weights out."""
    if not are_alike(to_host(batch.rows.sample(FEW_ROWS, np.random.default_rng(0)).block().x)):
        return solver
    if batch.inputs.scaling.method != "none":
        DataWarning(
            "The first batch of partial_fit fixes the scaling, and its rows are all alike, so the "
            "columns keep their units. Start with some hundreds of rows, or scale them yourself.",
            "scaling",
        ).give()
    return replace(solver, most_iterations=0)


def filled_up(rows: Rows, earlier: Recent | None) -> tuple[Rows, Recent | None]:
    """A small batch of `partial_fit` below the small batches just before it, and what to keep.

    Alone, a few rows are fitted by the biases, and weight decay wipes out the rest.
    """
    if rows.n_rows >= _LEAST_BATCH:
        return rows, None
    block = rows.block()
    parts = {"x": block.x, "y": block.y, "weight": block.weight}
    recent = {name: to_numpy(part).copy() for name, part in parts.items() if part is not None}
    recent.setdefault("weight", np.ones(rows.n_rows, recent["x"].dtype))
    if earlier is None:
        return rows, recent
    recent = {
        name: np.concatenate([earlier[name], recent[name]])[-_LEAST_BATCH:] for name in recent
    }
    return Rows(rows.runner, recent["x"], recent.get("y"), recent["weight"]).cached(), recent
