"""Which rows `saestack.fit` holds out, so that its score is what new rows would give."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from saestack.compute.arrays import Mask
from saestack.compute.rows import Positions, Rows
from saestack.compute.runner import Runner
from saestack.data.clocks import find_clock
from saestack.data.columns import list_names
from saestack.data.roles import is_id_name
from saestack.errors import LeakWarning, UnseenLabelWarning
from saestack.training import logs
from saestack.training.copies import find_originals
from saestack.training.holdout import end_has_every_class, held_out_mask
from saestack.workflow.dataset import Dataset
from saestack.workflow.loading import features_of, few_enough
from saestack.workflow.messages import note, say
from saestack.workflow.request import Request

_FEWEST_TO_SPLIT = 10
_FEW_GROUPS = 20  # so few, such as shops, are more likely to come again than to be new


class Split(NamedTuple):
    train: Mask
    held: Positions
    rows: str
    """Which rows are held, in words."""


def choose_split(data: Dataset, request: Request) -> Split | None:
    """Return the rows to train on and those to score on, or None if there is to be no score."""
    if not request.holdout or (data.task == "outliers" and data.y is None):
        return None
    rows = np.flatnonzero(data.is_scorable & ~data.is_outlier)
    if len(rows) < _FEWEST_TO_SPLIT:
        say("Score", f"none, since there are too few rows to split: {len(rows)}")
        return None
    y = None if data.y is None or data.task == "outliers" else data.y[rows]
    classes = pd.factorize(y)[0] if data.task == "classify" else None
    how, groups, group = request.split, data.groups, data.record.read_with("group")
    is_stream, originals = data.table.stream is not None, None
    x = Rows(Runner(), features_of(data.columns, data.table, rows))
    if groups is None and not how and request.window == 1:
        group, groups = _repeating_id(data, rows, classes)
    if groups is None and not how:
        how = _natural_split(data, x, classes) if request.window == 1 else "runs"
    if groups is None and not is_stream:
        originals = find_originals(Rows(x.runner, x.x, y if classes is None else classes))
    if originals is not None:
        n_copies = np.count_nonzero(originals != np.arange(len(rows)))
        note(f"{n_copies:,} rows repeat others, so each is held out or kept with its twin.")
    held = np.zeros(data.table.n_rows, bool)
    held[rows] = held_out_mask(
        len(rows),
        request.holdout,
        how or "random",
        groups=None if groups is None else groups[rows],
        classes=classes,
        originals=originals,
        random_state=request.settings.get("random_state", 0),
    )
    # Unlabelled rows stay on the side of their group, or of their time, and no windows overlap.
    train, words = ~held, "held out at random"
    if groups is not None:
        train, words = ~np.isin(groups, groups[held]), f"held out as whole groups of {group}"
    elif how != "random":
        is_end = classes is None or how == "last" or end_has_every_class(classes, request.holdout)
        train = ~maximum_filter1d(held, 2 * request.window - 1)
        train[rows[~held[rows]][-1] + 1 :] = False
        words = "held out from the end" + " of each class" * (not is_end)
    # No outlier is trained on, so all can be scored. They are sampled apart, as they may be rare.
    kinds = [few_enough(data.table, np.flatnonzero(kind)) for kind in (held, data.is_outlier)]
    split = Split(train, np.sort(np.concatenate(kinds)), words)
    if problem := _why_no_score(data, train & data.is_scorable, split.held):
        say("Score", f"none, since {problem}")
        return None
    return split


def _natural_split(data: Dataset, x: Rows, classes: Positions | None) -> str:
    """Runs of a log, in which a row at random would have neighbours that were trained on."""
    if data.table.signal_shape:
        return "runs"
    if clock := find_clock(data.table.frame[data.columns.input_names], or_elapsed=False):
        note(
            f"Column {clock.name!r} puts the rows in order of time, so unbroken runs are held out."
        )
        return "runs"
    if (how := logs.split_of(x, classes)) == "runs":
        note("Rows resemble their neighbours, as in a log, so unbroken runs are held out.")
    return how


def _repeating_id(
    data: Dataset, rows: Positions, classes: Positions | None
) -> tuple[str, Positions] | tuple[None, None]:
    """The column, such as patient_id, that gives several rows to each of many groups."""
    spare = set(data.table.frame.columns.tolist()) - set(data.record.target_names_ or ())
    for name in sorted(filter(is_id_name, spare)):
        codes = pd.factorize(data.table.whole([name])[name])[0]
        codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)  # a gap joins none
        n_groups = len(np.unique(codes[rows]))
        if n_groups in (1, len(rows)):
            continue
        per_class = (
            n_groups if classes is None else pd.Series(codes[rows]).groupby(classes).nunique()
        )
        is_feature = name in data.columns.used_names
        if np.min(per_class) > 1 and (n_groups > _FEW_GROUPS or not is_feature):
            note(
                f"Column {name!r} repeats, so the score is for new values of it. If new rows "
                "will have these same ones, choose the random split."
            )
            return name, codes
        if is_feature:
            message = f"Rows of one {name!r} may be both trained on and scored. If new rows will "
            message += "have other values of it, the score flatters: hold out whole groups."
            LeakWarning(message, "group", [name]).give()
    return None, None


def _why_no_score(data: Dataset, train: Mask, held: Positions) -> str | None:
    if train.sum() < 2 or len(held) < 2:
        return "too few rows would be left on one side of the split"
    if data.y is None or data.task != "classify":
        return None
    seen, scored = set(pd.unique(data.y[train]).tolist()), set(data.y[held].tolist())
    if len(seen) < 2 or not seen & scored:
        return "the split leaves too few classes to learn from"
    if unseen := sorted(scored - seen):
        message = f"The classes {list_names(unseen)} are only in held-out rows"
        UnseenLabelWarning(f"{message}, which lowers the score.").give()
    return None
