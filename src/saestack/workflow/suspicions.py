"""Signs that a training table isn't what its user takes it for."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data import cells
from saestack.data.columns import ColumnEncoder
from saestack.data.names import list_names
from saestack.data.targets import warn_of_markers
from saestack.errors import DataWarning, LeakWarning, TargetWarning

_SAMPLE_ROWS = 2000
_FEWEST_ROWS, _ROWS_A_LABEL = 10, 4


def warn_of_odd_classes(y: NDArray[Any]) -> None:
    """Warn of a class, such as "?", "NA" or −200, that may mean none."""
    if y.dtype.kind == "i":
        warn_of_markers(y[:, None].astype(float))
    classes = pd.Series(pd.unique(y)).astype(str)
    for name in classes[cells.is_empty(classes) & (classes.str.lower() != "none")]:
        message = f"{name!r} is one of {len(classes)} classes. It may mean that a row has no label."
        TargetWarning(message, "unlabeled_label").give()


def warn_if_transposed(columns: ColumnEncoder, frame: pd.DataFrame) -> None:
    """Warn if each row of a wide table keeps to a level of its own, as a sensor would."""
    if 5 <= len(frame) < len(columns.used_names) and not columns.categories:
        x = columns.encode(frame.iloc[:200]).astype(float)
        x = x / (abs(x).max() or 1)
        if np.median(x.std(axis=1)) < 0.02 * np.median(x.std(axis=0)):
            message = "Each row keeps to a level of its own, as if the columns were the samples."
            DataWarning(message, "transpose").give()


def warn_of_giveaways(
    columns: ColumnEncoder, frame: pd.DataFrame, rows: NDArray[np.intp], y: NDArray[Any]
) -> None:
    """Warn if one column, or the text columns together, all but fix ``y``.

    ``y`` holds the targets of the rows at the positions ``rows``: floats for quantities.
    """
    if len(rows) < _FEWEST_ROWS:
        return
    chosen = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE_ROWS]
    sample, y = frame.iloc[rows[chosen]], y[chosen]
    text = list(columns.categories)
    numbers = [name for name in columns.used_names if name not in columns.categories]
    codes = np.array([pd.factorize(sample[name])[0] for name in text]).reshape(-1, len(y)).T
    keys = np.hstack([columns.encode(sample)[:, ~columns.indicator_mask], _by_target(codes, y)])
    is_giveaway = _sorts_out(keys, y)
    names = [name for name, found in zip(numbers + text, is_giveaway, strict=True) if found]
    found = f"Columns {list_names(names)} each give"
    if len(names) == 1:
        found = f"Column {names[0]!r} gives"
    elif (
        not names
        and len(text) > 1
        and _sorts_out(np.unique(codes, axis=0, return_inverse=True)[1], y)[0]
    ):
        names, found = text, f"Columns {list_names(text)} together give"
    if names:
        message = f"{found} the target away. Drop what won't be known when predicting, or "
        message += "make it the group if it names a subject."
        LeakWarning(message, "drop", names).give()


def _by_target(codes: NDArray[np.intp], y: NDArray[Any]) -> NDArray[np.float64]:
    """Labels have no order, so give those that repeat the order of their mean target."""
    target = pd.Series(y.reshape(len(y), -1)[:, 0]).rank(method="dense")
    means = [
        target.groupby(own).transform("mean") if _ROWS_A_LABEL * own.max() < len(y) else own
        for own in codes.T
    ]
    return np.array(means, float).reshape(-1, len(y)).T


def _sorts_out(keys: NDArray[Any], y: NDArray[Any]) -> NDArray[np.bool_]:
    """Tell for each column whether sorting shuffled rows by it puts like targets side by side."""
    order = np.argsort(keys.reshape(len(y), -1).T, axis=1, kind="stable")
    if y.dtype.kind == "f":
        ranks = pd.DataFrame(y).rank().to_numpy().T
        steps = [
            np.square(np.diff(each[order])).mean(axis=1) < 0.004 * each.var() for each in ranks
        ]
        return np.asarray(np.any(steps, axis=0))
    labels = pd.factorize(y)[0]
    shares = np.bincount(labels) / len(labels)
    by_chance = len(labels) * (1 - shares @ shares) - (len(shares) - 1)
    changes = np.count_nonzero(np.diff(labels[order]), axis=1) - (len(shares) - 1)
    return np.asarray((changes <= 0.02 * by_chance) & (by_chance >= 15))
