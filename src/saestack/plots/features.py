"""How a model's input is best shown: as pictures, as curves, or as named columns."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from saestack.compute.arrays import Floats
from saestack.estimators.base import Estimator

Kind = Literal["auto", "tiles", "curves", "columns"]
Model: TypeAlias = Estimator | Pipeline
ImageShape = Sequence[int] | None

_FEWEST_BANDS = 20


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that a model sees, after text is encoded and before scaling."""

    kind: Kind
    names: list[str]
    image_shape: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, given: Model, image_shape: ImageShape, kind: Kind, rows: Floats | None = None
    ) -> "Features":
        """Where nobody has said, judge by how neighbours agree in `rows`, or in the weights."""
        if kind not in get_args(Kind):
            raise ValueError(f"kind must be 'auto', 'tiles', 'curves' or 'columns'; got {kind!r}.")
        names, model = _feature_names(given), estimator_of(given)
        n, columns = len(names), model.columns_
        if image_shape is None:
            image_shape = vars(model).get("image_shape") or vars(model).get("image_shape_")
        if kind in ("curves", "columns"):
            return cls(kind, names)
        if image_shape is not None:
            shape = tuple(map(int, image_shape))
            if len(shape) not in (2, 3) or min(shape) < 1 or math.prod(shape) != n:
                raise ValueError(
                    "image_shape must be (height, width) or (height, width, channels), with "
                    f"{n:,} values in all, as the model has columns; got {shape}."
                )
            return cls("tiles", names, (*shape, 1)[:3])
        if kind == "auto" and (vars(model).get("signal_shape") or hasattr(model, "filters_")):
            return cls("curves", names)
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
        with suppress(ValueError):
            steps = np.diff(positions := np.array(self.names, dtype=float))
            if np.isfinite(positions).all() and ((steps > 0).all() or (steps < 0).all()):
                return positions, ""
        return np.arange(float(len(self.names))), "column"

    @property
    def sources(self) -> list[str]:
        """Each name less its moment in a window: ``flow`` for ``flow[t-2]``."""
        return [re.sub(r"\[t(-\d+)?\]$", "", name) for name in self.names]


def estimator_of(model: Model) -> Estimator:
    """The model itself, or a Pipeline's last step."""
    last = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(last, Estimator):
        wanted = "a fitted saestack estimator, or a Pipeline that ends in one"
        raise TypeError(f"Expected {wanted}; got {type(last).__name__}.")
    check_is_fitted(last)
    if hasattr(last, "restorer_"):
        raise ValueError("An imputer has no pictures. Its errors_ say how well it fills cells.")
    return last


def earlier_steps(model: Model) -> Pipeline | None:
    return model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None


def _feature_names(given: Model) -> list[str]:
    model, steps = estimator_of(given), earlier_steps(given)
    names = model.columns_.feature_names if model.columns_ else range(model.inputs_.n_features)
    if steps is not None and not model.columns_:
        with suppress(AttributeError):  # a step need not name its outputs
            names = steps.get_feature_names_out()
    return [f"column {i}" if str(name) == str(i) else str(name) for i, name in enumerate(names)]


def _learnt_rows(model: Estimator) -> Floats:
    """Stand-ins for data: what the first layer's units decode to, or else what they look for."""
    first = (getattr(model, "layers_", None) or [model])[0]
    rows: Floats = (first.coefs_[-1] if hasattr(first, "reconstruct") else first.coefs_[0].T)[:500]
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
