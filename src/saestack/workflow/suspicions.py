"""Signs that a training table isn't what its user takes it for."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data import cells
from saestack.data.columns import ColumnEncoder, list_names
from saestack.errors import LeakWarning, TargetWarning

_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 10


def warn_of_odd_classes(y: NDArray[Any]) -> None:
    """Warn of a class, such as "?" or "NA", that may mean none."""
    classes = pd.Series(pd.unique(y)).astype(str)
    for name in classes[cells.is_empty(classes) & (classes.str.lower() != "none")]:
        message = f"{name!r} is one of {len(classes)} classes. It may mean that a row has no label."
        TargetWarning(message, "unlabeled_label").give()


def warn_of_slips(y: NDArray[np.float64], rows: NDArray[np.intp]) -> None:
    """Warn of a target that holds most of the variance. `rows` are the positions of `y`'s."""
    table = y.reshape(len(y), -1) / (abs(y).max(axis=0) + 1e-300)
    squares = np.square(table - np.median(table, axis=0))
    if len(y) >= 50 and (is_wild := (squares > 0.8 * squares.sum(axis=0)).any(axis=1)).any():
        message = f"The target of data row {rows[is_wild.argmax()] + 1:,} is so far from the others"
        TargetWarning(f"{message} that it may be a slip.").give()


def looks_transposed(columns: ColumnEncoder, frame: pd.DataFrame) -> bool:
    """Tell whether each row of a wide table keeps to a level of its own, as a sensor would."""
    if not 5 <= len(frame) < len(columns.used_names) or columns.categories:
        return False
    x = columns.encode(frame.iloc[:200]).astype(float)
    x = x / (abs(x).max() or 1)
    return bool(np.median(x.std(axis=1)) < 0.02 * np.median(x.std(axis=0)))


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
    keys = np.hstack([columns.encode(sample)[:, ~columns.indicator_mask], codes])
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
        message = f"{found} the target away. Drop what won't be known when predicting."
        LeakWarning(message, "drop", names).give()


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
