"""How a model's input is best shown: as pictures, as curves, or as named columns."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from saestack.compute.arrays import Floats
from saestack.estimators.base import Estimator
from saestack.workflow.matching import Record

Kind = Literal["auto", "tiles", "curves", "columns"]
Model: TypeAlias = Estimator | Pipeline

_FEWEST_BANDS = 20


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that a model sees, after text is encoded and before scaling."""

    kind: Kind
    names: list[str]
    image_shape: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        image_shape: Sequence[int] | None = None,
        kind: Kind = "auto",
        rows: Floats | None = None,
    ) -> "Features":
        """Where nobody has said, judge by how neighbours agree in `rows`, or in the weights."""
        if kind not in ("auto", "tiles", "curves", "columns"):
            raise ValueError(f"kind must be 'auto', 'tiles', 'curves' or 'columns'; got {kind!r}.")
        given, model = _feature_names(model), estimator_of(model)
        n, columns = len(given), model.columns_
        names = [f"column {name}" if name == str(i) else name for i, name in enumerate(given)]
        if kind in ("curves", "columns"):
            return cls(kind, names)
        if image_shape is None:
            image_shape = getattr(model, "image_shape", None) or Record.of(model).image_shape_
        if image_shape is None and kind == "auto" and getattr(model, "signal_shape", None):
            return cls("curves", names)
        if image_shape is not None:
            shape = tuple(map(int, image_shape))
            if len(shape) not in (2, 3) or min(shape) < 1 or math.prod(shape) != n:
                raise ValueError(
                    "image_shape must be (height, width) or (height, width, channels), with "
                    f"{n:,} values in all, as the model has columns; got {shape}."
                )
            return cls("tiles", names, (*shape, 1)[:3])
        # Pixels and bands are numbered. Columns with names of their own are shown by name.
        stems = {re.sub(r"[\d.]", "", name) for name in names}
        if n >= _FEWEST_BANDS and len(stems) <= 3 and not (columns and columns.categories):
            evidence = _learnt_rows(model) if rows is None or len(rows) < 20 else rows
            if shape := _square_shape(evidence[:500]):
                return cls("tiles", names, shape)
            if kind == "auto" and _agreement(evidence[:500], 1) > 0.8:
                return cls("curves", names)
        if kind == "tiles":
            raise ValueError("Tiles need image_shape, such as image_shape=(28, 28).")
        return cls("columns", names)

    def axis(self) -> tuple[Floats, str]:
        """Where each column lies along a curve: at its name, if the names are like wavelengths."""
        try:
            positions = np.array(self.names, dtype=float)
        except ValueError:
            positions = np.zeros(2)
        steps = np.diff(positions)
        is_scale = np.isfinite(positions).all() and ((steps > 0).all() or (steps < 0).all())
        return (positions, "") if is_scale else (np.arange(float(len(self.names))), "column")

    @cached_property
    def sources(self) -> list[str]:
        """Each name less its moment in a window: ``flow`` for ``flow[t-2]``."""
        return [re.sub(r"\[t(-\d+)?\]$", "", name) for name in self.names]

    def tiles(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows.reshape(len(rows), *self.image_shape)


def estimator_of(model: Model) -> Estimator:
    """The model itself, or a Pipeline's last step."""
    last = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(last, Estimator):
        raise TypeError(
            "Expected a fitted saestack estimator, or a Pipeline that ends in one; got "
            f"{type(last).__name__}."
        )
    check_is_fitted(last)
    if hasattr(last, "restorer_"):
        raise ValueError("An imputer has no pictures. Its errors_ say how well it fills cells.")
    return last


def weights_of(model: Estimator) -> list[Floats | None]:
    """Each layer's matrix from its inputs to its outputs, or None for a kind that has none."""
    return [getattr(layer, "weight", None) for layer in model.network_.layers]


def earlier_steps(model: Model) -> Pipeline | None:
    return model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None


def _feature_names(model: Model) -> list[str]:
    network, steps = estimator_of(model), earlier_steps(model)
    if network.columns_ is not None:
        return network.columns_.feature_names
    if steps is not None:
        with suppress(AttributeError):  # a step need not name its outputs
            return list(map(str, steps.get_feature_names_out()))
    return [str(i) for i in range(len(network.scaling_.offset))]


def _learnt_rows(model: Estimator) -> Floats:
    """Stand-ins for data: what the first layer's units decode to, or else what they look for."""
    first = (getattr(model, "layers_", None) or [model])[0]
    encoder, decoder = (weights_of(first)[end] for end in (0, -1))
    rows = decoder if hasattr(first, "reconstruct") else None if encoder is None else encoder.T
    if rows is None:
        return np.zeros((2, model.inputs_.n_features))
    rows = rows[:500]
    return rows if model.scaling_.unrotation is None else rows @ model.scaling_.unrotation


def _square_shape(rows: Floats) -> tuple[int, ...]:
    """In a picture, a pixel is more like the one below it than like one half a line away."""
    for channels in (1, 3):
        side = math.isqrt(rows.shape[1] // channels)
        if side >= 5 and side * side * channels == rows.shape[1]:
            below, apart = (_agreement(rows, lag * channels) for lag in (side, side // 2))
            if 1 - below < 0.85 * (1 - max(apart, 0)):
                return (side, side, channels)
    return ()


def _agreement(rows: Floats, lag: int) -> float:
    """The usual correlation of columns that are `lag` apart."""
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    lengths = np.linalg.norm(centred, axis=0)
    norms = lengths[lag:] * lengths[:-lag]
    products = np.einsum("ij,ij->j", centred[:, lag:], centred[:, :-lag])
    return float(np.median(products[norms > 0] / norms[norms > 0])) if norms.any() else 0.0
