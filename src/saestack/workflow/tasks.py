"""What a target means: classes, quantities, or which rows are outliers."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from saestack.data import cells, units
from saestack.data.targets import is_label
from saestack.errors import ParameterError

Task = Literal["features", "classify", "regress", "outliers"]
Targets = NDArray[Any]
"""Classes of any type, or quantities, or 1 for an outlier and 0 for a normal row."""

_FEW_CLASSES, _MANY_CLASSES = 20, 200
_USUAL_NORMAL_LABELS = ("normal", "ok", "inlier", "benign", "0", "1")


def task_of(model: object) -> Task:
    if is_outlier_detector(model):
        return "outliers"
    return "classify" if is_classifier(model) else "regress" if is_regressor(model) else "features"


def with_gaps(targets: pd.DataFrame, missing: Sequence[str]) -> pd.DataFrame:
    """Empty blanks, markers, and "NA" or "?" among numbers, as the reader of a text file does."""
    targets = cells.without_markers(targets, missing)
    for name in targets.columns[[dtype.kind == "O" for dtype in targets.dtypes]]:
        codes, texts = cells.distinct_texts(targets[name])
        is_empty = cells.is_empty(texts)
        if not texts[~is_empty].map(units.is_number).all():
            is_empty = (texts == "").to_numpy()
        targets = targets.assign(**{name: targets[name].mask(is_empty[codes])})
    return targets


def choose_task(targets: pd.DataFrame, n_spellings: int = 0) -> tuple[Task, str]:
    """Return the task that labelled rows' targets suggest, and why."""
    if _is_one_hot(targets):
        return "classify", "each row has a 1 in just one of them"
    if targets.shape[1] > 1:
        return "regress", "there are several targets"
    codes, texts = cells.distinct_texts(targets.iloc[:, 0])
    numbers, counts = cells.parse_numbers(texts), np.bincount(codes)
    is_word = np.isnan(numbers)
    if len(texts) < n_spellings <= _FEW_CLASSES:
        return "classify", "the target has labels such as 1.1 and 1.10"
    if 2 * counts[is_word].sum() > len(codes):
        if len(texts) > _FEW_CLASSES and (unit := units.unit_of(targets.iloc[:, 0])):
            return "regress", f"the target is numbers in {unit}"
        if len(texts) > max(_FEW_CLASSES, 0.9 * len(codes)):
            raise ValueError(
                f"The target {targets.columns[0]!r} is text that differs in nearly every row, such "
                f"as {texts[0]!r}, so it is neither classes nor numbers. Choose another column."
            )
        return "classify", "the target is text"
    numbers, counts = numbers[~is_word], counts[~is_word]
    if (numbers != np.round(numbers)).any():
        return "regress", "the target has fractions"
    is_numbering = numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1
    is_few = len(numbers) <= _FEW_CLASSES and (is_numbering or 2 * len(numbers) <= len(codes))
    if is_few or (is_numbering and len(numbers) <= _MANY_CLASSES and counts.min() >= 5):
        return "classify", "the target is a few whole numbers (the task may be set to regress)"
    return "regress", "the target is many whole numbers (the task may be set to classify)"


def _is_one_hot(targets: pd.DataFrame) -> bool:
    """Tell whether there is a column for each class, as MATLAB's networks take them."""
    is_binary = targets.shape[1] > 1 and targets.isin([0, 1]).all(axis=None)
    return bool(is_binary and (targets.sum(axis=1) == 1).all())


def as_classes(column: pd.Series) -> Targets:
    """Labels as booleans, whole numbers or text. A gap elsewhere doesn't turn 3 into 3.0."""
    column = column.infer_objects()
    values: Targets = column.to_numpy()
    if values.dtype.kind in "biu":
        return values
    if values.dtype.kind == "f" and (values == values.round()).all() and abs(values).max() < 2**63:
        return values.astype(np.int64)
    codes, labels = cells.distinct_labels(column)
    return np.asarray(labels.to_numpy(dtype=object)[codes])


def _as_quantities(targets: pd.DataFrame) -> NDArray[np.float64]:
    """Targets as floats, of shape (n_rows,) if there is one. A stray word is refused by row."""
    columns = [units.to_numbers(column, units.form_of(column)) for _, column in targets.items()]
    for values, (_, column) in zip(columns, targets.items(), strict=True):
        if not (is_finite := np.isfinite(values)).all():
            cells.refuse_cell(column, int(is_finite.argmin()), "a finite number")
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def normal_label(column: pd.Series) -> str:
    """A usual label for normal rows, such as 0 beside 1 or 1 beside -1, or else the commonest."""
    labels = pd.Series(as_classes(column))
    for label in _USUAL_NORMAL_LABELS:
        if is_label(labels, label).any() and (label != "1" or is_label(labels, -1).any()):
            return label
    return str(labels.mode()[0])


def target_values(task: Task, targets: pd.DataFrame, normal: object) -> Targets:
    """The ``y`` of labelled rows."""
    if task == "regress":
        return _as_quantities(targets)
    if task == "classify" and _is_one_hot(targets):
        return np.asarray(targets.astype(bool).idxmax(axis=1), dtype=object)
    if targets.shape[1] > 1:
        message = f"There are {targets.shape[1]} targets, and only regression takes more than one."
        raise ParameterError(message, "target")
    if task == "outliers":
        return (~is_label(targets.iloc[:, 0], normal)).astype(np.int64)
    return as_classes(targets.iloc[:, 0])
