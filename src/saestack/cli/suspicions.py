"""Signs that a table isn't what its user takes it for."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.cli.messages import warn
from saestack.cli.tasks import task_of
from saestack.data import cells
from saestack.data.columns import MAX_CATEGORIES, ColumnEncoder, list_names, select_columns

_SAMPLE_ROWS = 2000
_FEWEST_ROWS = 10
_FAR = 30  # times the training rows' spread


def warn_if_out_of_range(model: Any, X: Any) -> None:
    """Warn of columns whose usual value is far from any in training, as in other units."""
    scaling, columns = model.scaling_, model.columns_
    if task_of(model) == "outliers" or scaling.method == "none":
        return
    rows = X[:100] if columns is None else columns.encode(X[:100])
    is_far = np.median(abs(rows - scaling.offset), axis=0) > _FAR * scaling.scale
    names = np.arange(len(is_far)) if columns is None else np.array(columns.feature_names)
    far = names[is_far if columns is None else is_far & ~columns.indicator_mask].tolist()
    # A few rows may just be odd, in a column or two.
    if len(far) >= (1 if len(rows) >= _FEWEST_ROWS else 5):
        warn(
            f"The values of {list_names(far)} are far outside those that the model was trained "
            "on. Check that they are in the same units."
        )


def warn_of_lost_columns(columns: ColumnEncoder, frame: pd.DataFrame) -> None:
    """Warn of columns that tell the model nothing: empty, or with categories that it never saw."""
    if len(frame) < _FEWEST_ROWS:
        return
    used = select_columns(frame.iloc[:_SAMPLE_ROWS], names := columns.used_names)
    is_empty = used.isna().all().to_numpy()
    if empty := [name for name, found in zip(names, is_empty, strict=True) if found]:
        where = "" if len(used) == len(frame) else f" in the first {len(used):,} rows"
        warn(f"There are no values of {list_names(empty)}{where}, so the model goes without.")
    for name, known in columns.categories.items():
        column = used.iloc[:, names.index(name)]
        new = column[(cells.category_codes(column, known) < 0) & column.notna()]
        if 2 * len(new) > len(column) and len(known) < MAX_CATEGORIES:
            warn(
                f"Most rows of {name!r} have values that the model never saw, such as "
                f"{list_names(new.unique().tolist(), 3)}. It knows {list_names(known)}."
            )


def warn_of_odd_targets(task: str, y: NDArray[Any], rows: NDArray[np.intp]) -> None:
    """Warn of classes and values that look like slips. `rows` are the positions of `y`'s rows."""
    if task == "regress" and len(y) >= 50:
        table = y.reshape(len(y), -1) / (abs(y).max(axis=0) + 1e-300)
        squares = np.square(table - np.median(table, axis=0))
        if (is_wild := squares > 0.8 * squares.sum(axis=0)).any():
            warn(
                f"The target of data row {rows[is_wild.any(axis=1).argmax()] + 1:,} is so far "
                "from the others that it will rule the fit. Check it."
            )
    if task == "classify" and y.dtype == object and "?" in (classes := pd.unique(y).tolist()):
        warn(f"'?' is one of {len(classes)} classes. If it means none, add --unlabeled-label '?'.")


def looks_transposed(columns: ColumnEncoder, frame: pd.DataFrame) -> bool:
    """Tell whether each row of a wide table keeps to a level of its own, as a sensor would."""
    if not 5 <= len(frame) < len(columns.used_names) or columns.categories:
        return False
    x = columns.encode(frame.iloc[:200]).astype(float)
    x = x / (abs(x).max() or 1)
    return bool(np.median(x.std(axis=1)) < 0.02 * np.median(x.std(axis=0)))


def follows_its_past(y: NDArray[Any]) -> bool:
    """Tell whether each target is close to the one before, in rows that aren't sorted by it."""
    ranks = pd.Series(y.reshape(len(y), -1)[:_SAMPLE_ROWS, 0]).rank()
    is_sorted = ranks.is_monotonic_increasing or ranks.is_monotonic_decreasing
    return bool(len(y) >= 50 and not is_sorted and ranks.diff().var() < 0.2 * ranks.var())


def find_giveaway(
    columns: ColumnEncoder, frame: pd.DataFrame, rows: NDArray[np.intp], y: NDArray[Any]
) -> str | None:
    """Return a warning if one column, or the text columns together, all but fix ``y``.

    ``y`` holds the targets of the rows at the positions ``rows``: floats for quantities.
    """
    if len(rows) < _FEWEST_ROWS:
        return None
    chosen = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE_ROWS]
    sample, y = frame.iloc[rows[chosen]], y[chosen]
    text = list(columns.categories)
    numbers = [name for name in columns.used_names if name not in columns.categories]
    codes = np.array([pd.factorize(sample[name])[0] for name in text]).reshape(-1, len(y)).T
    keys = np.hstack([columns.encode(sample)[:, ~columns.indicator_mask], codes])
    is_giveaway = _sorts_out(keys, y)
    names = [name for name, found in zip(numbers + text, is_giveaway, strict=True) if found]
    remedy = "If {} be known when predicting, leave {} out with --drop."
    if len(names) == 1:
        return f"Column {names[0]!r} gives the target away. " + remedy.format("it won't", "it")
    remedy = remedy.format("they won't", "them")
    if names:
        return f"Columns {list_names(names)} each give the target away. {remedy}"
    if len(text) > 1 and _sorts_out(np.unique(codes, axis=0, return_inverse=True)[1], y)[0]:
        return f"Columns {list_names(text)} together give the target away. {remedy}"
    return None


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
