"""A classifier's labels: which rows have one, and what each class weighs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from saestack.compute.arrays import Floats
from saestack.errors import TargetWarning


def read(y: Any, mark: Any) -> tuple[NDArray[Any], NDArray[np.intp], NDArray[np.bool_]]:
    """The labels that occur, each labelled row's place among them, and which rows have a label.

    `mark` is the value that means "no label".
    """
    import pandas as pd

    from saestack.data.targets import has_target

    y = column_or_1d(y.to_numpy() if hasattr(y, "to_numpy") else y, warn=True)
    is_labelled = ~pd.isna(y) if mark is None else has_target(pd.DataFrame(y), mark)
    if mark is None and not is_labelled.all():
        raise ValueError(
            f"y contains NaN or None, first in row {is_labelled.argmin()}. To use such rows as "
            "unlabelled ones, set unlabeled_label=float('nan')."
        )
    labels = y[is_labelled]
    if labels.dtype == object:
        labels = pd.Series(labels, dtype=object).infer_objects().to_numpy()
    if labels.dtype == object and not all(isinstance(each, str) for each in pd.unique(labels)):
        raise ValueError("Unknown label type: y must be all text or all numbers.")
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError(
            "Unknown label type: y holds continuous values or infinity, and not classes. To "
            "predict a quantity, use AutoencoderRegressor."
        )
    codes, present = pd.factorize(labels, sort=True)
    if len(present) > 2 and present[0] == -1 and 2 * np.count_nonzero(codes == 0) > len(codes):
        message = "Most of y is -1, which is taken for a class. If it marks the unlabelled rows, "
        TargetWarning(f"{message}set unlabeled_label=-1.", "unlabeled_label").give()
    return present.astype(labels.dtype), codes, is_labelled


def class_weights(setting: Any, classes: NDArray[Any], totals: NDArray[Any]) -> Floats:
    """Each class's weight under `class_weight`. `totals` are the weights of its rows, added up."""
    if isinstance(setting, str) and setting == "balanced":
        even = totals.sum() / max(np.count_nonzero(totals), 1)
        return np.asarray(even / np.where(totals > 0, totals, np.inf))
    if not isinstance(setting, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {setting!r}.")
    unknown = setting.keys() - set(classes)
    if unknown and set(classes) - setting.keys():  # a fold may lack a class; this is a slip
        raise ValueError(f"class_weight names {list(unknown)[:5]}, which are not labels in y.")
    weights = np.array([setting.get(label, 1) for label in classes], float)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("class_weight must be finite, not negative, and not all zero.")
    return weights
