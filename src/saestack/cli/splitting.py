"""Which rows ``fit`` holds out to score on."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.cli.dataset import Dataset
from saestack.cli.features import few_enough
from saestack.cli.messages import note, say, warn
from saestack.cli.request import Request
from saestack.cli.suspicions import follows_its_past
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.data import clocks
from saestack.data.columns import list_names
from saestack.training.copies import find_originals
from saestack.training.holdout import held_out_mask

Mask = NDArray[np.bool_]

_FEWEST_TO_SPLIT = 10


def default_split(data: Dataset, request: Request) -> str:
    """Hold out the end of a log, in which a row at random would have trained neighbours."""
    if request.group or (data.task == "outliers" and data.y is None):
        return "random"
    if request.window > 1:
        return "last"
    frame, y = data.table.frame, None if data.y is None else data.y[data.is_labelled]
    in_order = (name for name in data.columns.id_columns if clocks.direction(frame[name]))
    if (clock := next(in_order, None)) is None:
        is_log = data.task == "regress" and y is not None and follows_its_past(y)
    elif y is None or data.task == "regress" or _end_can_be_scored(y, request.holdout or 0.2):
        note(f"Column {clock!r} puts the rows in order of time, so this is --split last.")
        return "last"
    else:
        is_log = True
    if is_log and request.holdout:
        warn(
            "The rows follow each other in time, so those held out at random flatter the model. "
            "Use --split last, or --group."
        )
    return "random"


def _end_can_be_scored(y: NDArray[np.generic], share: float) -> bool:
    """Tell whether the end has several classes, and only ones that occur before it."""
    start = round(len(y) * (1 - share))
    before, after = set(pd.unique(y[:start])), set(pd.unique(y[start:]))
    return len(after) > 1 and after <= before


def split(data: Dataset, request: Request) -> tuple[Mask, Mask] | None:
    """Return the rows to train on and those to score on, or None if there is to be no score."""
    candidates = np.flatnonzero(data.is_scorable)
    if not request.holdout or (data.task == "outliers" and data.y is None):
        return None
    if len(candidates) < _FEWEST_TO_SPLIT:
        say("Score", f"none, since there are too few rows to split: {len(candidates)}")
        return None
    held = np.zeros(data.table.n_rows, bool)
    held[candidates] = held_out_mask(
        len(candidates),
        request.holdout,
        str(request.split),
        groups=None if data.groups is None else data.groups[candidates],
        classes=None if data.y is None or data.task == "regress" else data.y[candidates],
        originals=_originals(data, request, candidates),
        random_state=request.settings.get("random_state", 0),
    )
    # Unlabelled rows stay on the side of their group, or of their time.
    train = ~held
    if data.groups is not None:
        train = ~np.isin(data.groups, data.groups[held])
    elif request.split == "last":
        train[max(held.argmax() - (request.window - 1), 0) :] = False
    if request.split == "random":
        held |= data.is_outlier  # none is trained on, so all can be scored
    # Outliers are sampled apart, since they may be rare.
    kinds = np.flatnonzero(held & ~data.is_outlier), np.flatnonzero(held & data.is_outlier)
    held[:] = False
    for rows in kinds:
        held[rows[few_enough(data.table, len(rows))]] = True
    if problem := _why_no_score(data, train & data.is_scorable, held):
        say("Score", f"none, since {problem}")
        return None
    return train, held


def _originals(data: Dataset, request: Request, rows: NDArray[np.intp]) -> NDArray[np.intp] | None:
    if request.split != "random" or request.window > 1 or request.group or data.table.stream:
        return None
    y = data.y if data.y is None or data.task == "regress" else pd.factorize(data.y)[0]
    originals = find_originals(Rows(Runner(), data.columns.encode(data.table.frame), y, index=rows))
    if originals is not None:
        n_copies = np.count_nonzero(originals != np.arange(len(rows)))
        note(f"{n_copies:,} rows repeat others, so each is held out or kept with its twin.")
    return originals


def _why_no_score(data: Dataset, train: Mask, held: Mask) -> str | None:
    if train.sum() < 2 or held.sum() < 2:
        return "too few rows would be left on one side of the split"
    if data.y is None or data.task == "regress":
        return None
    seen, scored = set(pd.unique(data.y[train]).tolist()), set(data.y[held].tolist())
    if data.task == "outliers":
        has_both = len(scored) == 2 and 0 in seen
        return None if has_both else "the split leaves no outliers to find, or no normal rows"
    if len(seen) < 2 or not seen & scored:
        return "the split leaves too few classes to learn from"
    if unseen := sorted(scored - seen):
        warn(f"The classes {list_names(unseen)} are only in held-out rows, which lowers the score.")
    return None
