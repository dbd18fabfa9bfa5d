"""Signs that a training table isn't what its user takes it for."""

from itertools import compress

import numpy as np
import pandas as pd

from saestack.compute.arrays import Floats, Mask
from saestack.data import cells, clocks
from saestack.data.columns import ColumnEncoder
from saestack.data.names import list_names
from saestack.data.targets import warn_of_markers
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import DataWarning, LeakWarning, TargetWarning
from saestack.workflow.tasks import Targets

_SAMPLE_ROWS = 2000
_FEWEST_ROWS, _ROWS_A_LABEL = 10, 4


def warn_of_odd_classes(y: Targets) -> None:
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


def warn_of_mixed_windows(columns: WindowEncoder, frame: pd.DataFrame) -> None:
    """Warn if the rows before a row aren't its past: they are unsorted, or of other machines."""
    group, clock = columns.group_column, columns.clock_column
    signals = [frame] if group is None else [rows for _, rows in frame.groupby(group)]
    for name in () if clock else columns.date_columns:
        form = columns.date_columns[name]
        if any((np.diff(clocks.Clock(name, form).seconds(rows)) < 0).any() for rows in signals):
            message = f"Windows follow the order of the rows, and {name!r} is not in order. If it "
            DataWarning(f"{message}is their time, sort by it.", "window", [name]).give()
    if clock and group is None and (n_signals := frame[clock].value_counts().median()) > 1:
        sizes = frame[columns.input_names].nunique()
        for name in sizes.index[sizes == n_signals]:
            if frame.value_counts([clock, name]).mean() < 1.1:  # but for the end of summer time
                message = f"Windows run across the values of {name!r}. If each is a signal of its "
                DataWarning(f"{message}own, make it the group.", "group", [name]).give()


def warn_of_giveaways(columns: ColumnEncoder, frame: pd.DataFrame, y: Targets, rows: Mask) -> None:
    """Warn if in these `rows` one column, or the text columns together, all but fix `y`."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(rows))[:_SAMPLE_ROWS]
    if len(chosen) < _FEWEST_ROWS:
        return
    sample, y, text = frame.iloc[chosen], y[chosen], list(columns.categories)
    names = [name for name in columns.used_names if name not in text] + text
    keys = [*columns.encode(sample)[:, ~columns.indicator_mask].T]
    target = pd.Series(y.reshape(len(y), -1)[:, 0]).rank(method="dense")
    for codes in (pd.factorize(sample[name])[0] for name in text):
        # Labels have no order, so those that repeat take the order of their mean target.
        repeat = _ROWS_A_LABEL * codes.max() < len(y)
        keys.append(target.groupby(codes).transform("mean") if repeat else codes)
    found, how = list(compress(names, _sorts_out(np.array(keys), y))), "each"
    if not found and len(text) > 1:
        together = sample.groupby(text, dropna=False, sort=False, observed=True).ngroup()
        found, how = text if _sorts_out(np.array([together]), y)[0] else [], "together"
    if found:
        who = "Column {} gives" if len(found) == 1 else f"Columns {{}} {how} give"
        message = f"{who.format(list_names(found))} the target away. Drop what won't be known "
        message += "when predicting, or make it the group if it names a subject."
        LeakWarning(message, "drop", found).give()


def _sorts_out(keys: Floats, y: Targets) -> Mask:
    """Tell for each key whether sorting shuffled rows by it puts like targets side by side."""
    order = np.argsort(keys, axis=1, kind="stable")
    if y.dtype.kind == "f":
        ranks = pd.DataFrame(y).rank().to_numpy().T
        steps = np.array([np.square(np.diff(each[order])).mean(axis=1) for each in ranks])
        return np.asarray((0.004 * ranks.var(axis=1) > steps.T).any(axis=1))
    labels = pd.factorize(y)[0]
    shares = np.bincount(labels) / len(labels)
    by_chance = len(labels) * (1 - shares @ shares) - (len(shares) - 1)
    changes = np.count_nonzero(np.diff(labels[order]), axis=1) - (len(shares) - 1)
    return np.asarray((changes <= 0.02 * by_chance) & (by_chance >= 15))
