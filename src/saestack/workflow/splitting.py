"""Which rows `saestack.fit` holds out, so that its score is what new rows would give."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from saestack.compute.arrays import Mask
from saestack.compute.rows import Positions, Rows
from saestack.compute.runner import Runner
from saestack.data.names import list_names
from saestack.data.roles import is_id_name
from saestack.errors import DataWarning, LeakWarning, UnseenLabelWarning
from saestack.training import defaults, logs
from saestack.training.copies import find_originals
from saestack.training.holdout import end_has_every_class, held_out_masks
from saestack.workflow.dataset import Dataset
from saestack.workflow.loading import features_of, few_enough
from saestack.workflow.messages import note, say

_SUBJECT = re.compile(
    r"(?i)(patient|subject|participant|person|donor|animal|customer|user|speaker|specimen)"
    r"[\W_]?(no\.?|nr|num|number|code|name|#)?"
)
_FEWEST_TO_SPLIT = 10
_JUDGES = 300  # held-out rows, which give a share to within a few points
_FEW_GROUPS = 20  # so few, such as shops, are more likely to come again than to be new


class Split(NamedTuple):
    """For each fold, the rows to `train` on; the `held` rows of all, and the fold of each."""

    train: list[Mask]
    held: Positions
    owner: Positions
    rows: str
    """Which rows are held, in words."""


def choose_split(data: Dataset) -> Split | None:
    """Return the rows to train on and those to score on, or None if there is to be no score."""
    request, rows, groups = data.request, data.normal_rows, data.groups
    if request.holdout == 0 or (data.task == "outliers" and not data.target_names):
        return None
    if len(rows) < _FEWEST_TO_SPLIT:
        say("Score", f"none, since there are too few rows to split: {len(rows)}")
        return None
    masks, is_in_order, words = _masks(data)
    trains: list[Mask] = []
    owner = np.full(data.table.n_rows, -1, np.int8)
    unseen = np.zeros(data.table.n_rows, bool)
    for mask in masks:
        held = few_enough(data.table, rows[mask])
        # A log's models never see its future, so they also go without the rows of earlier folds.
        unseen &= is_in_order
        unseen[rows[mask]] = True
        # Unlabelled rows stay on the side of their group, or of their time, and no windows overlap.
        if groups is not None:
            train = ~np.isin(groups, groups[unseen])
        else:
            train = ~maximum_filter1d(unseen, 2 * request.window - 1)
            train[rows[~unseen[rows]].max(initial=0) + 1 :] &= not is_in_order
        if trains and data.task == "classify":  # the final model will know every class
            held = held[pd.Series(data.y[held]).isin(data.y[train & data.is_scorable]).to_numpy()]
        problem = _why_no_score(data, train & data.is_scorable, held)
        if problem and not trains:
            say("Score", f"none, since {problem}")
            return None
        # With under half of the rows, a model says little about the one that will have them all.
        if not trains or (not problem and train[rows].mean() >= 0.5):
            owner[held] = len(trains)
            trains.append(train)
    # No outlier is trained on, so all can be scored. They are sampled apart, as they may be rare.
    outliers = few_enough(data.table, np.flatnonzero(data.is_outlier))
    owner[outliers] = np.arange(len(outliers)) % len(trains)
    return Split(trains, np.flatnonzero(owner >= 0), owner[owner >= 0].astype(np.intp), words)


def _masks(data: Dataset) -> tuple[list[Mask], bool, str]:
    """The labelled rows to hold out in turn, whether those go back from the end, and words."""
    request, rows, share = data.request, data.normal_rows, data.request.holdout or 0.2
    classes = pd.factorize(data.y[rows])[0] if data.task == "classify" else None
    how, groups = request.split, None if data.groups is None else data.groups[rows]
    x, originals = Rows(Runner(), features_of(data.columns, data.table, rows)), None
    if request.group is None and not how:
        how = "runs" if request.window > 1 else _natural_split(data, x, classes)
    if groups is None and data.table.stream is None:
        # Replicates differ in their targets. Whoever names the split keeps only true copies whole.
        y = data.y[rows] if classes is None else classes
        originals = find_originals(Rows(x.runner, x.x, y) if request.split else x)
    if originals is not None:
        n_copies = np.count_nonzero(originals != np.arange(len(rows)))
        note(f"{n_copies:,} rows repeat others, so each is held out or kept with its twin.")
    n_folds = 1 if request.holdout else defaults.n_folds(len(rows), _JUDGES)
    how, seed = how or "random", request.settings.get("random_state", 0)
    masks = held_out_masks(len(rows), share, min(n_folds, 4), how, groups, classes, originals, seed)
    if n_folds == 5:  # the rest, but for the commonest row: no model can go without an idle state
        is_spare = True if originals is None else originals != np.bincount(originals).argmax()
        masks.append(~np.any(masks, axis=0) & is_spare)
    words = "held out at random"
    if groups is not None:
        words = f"held out as whole groups of {data.group}"
    elif how != "random":
        is_end = classes is None or how == "last" or end_has_every_class(classes, share)
        words = "held out from the end" + " of each class" * (not is_end)
        if not (is_end or data.table.signal_shape):
            message = "The end lacks a class, so each class is scored on its own last rows. If the "
            LeakWarning(f"{message}readings drift with time, that may flatter.", "group").give()
    return masks, how != "random", words


def _natural_split(data: Dataset, x: Rows, classes: Positions | None) -> str:
    """Runs of a log, in which a row at random would have neighbours that were trained on."""
    if data.table.signal_shape:
        return "runs"
    if clock := data.reading["clock"]:
        note(f"Column {clock!r} is a clock, so the last rows are held out.")
        return "runs"
    if (how := logs.split_of(x, classes)) == "runs":
        note("Rows resemble their neighbours, as in a log, so the last ones are held out.")
    return how


def group_by_repeating_id(data: Dataset) -> None:
    """Set the groups by a column, such as patient_id, that gives several rows to each of many."""
    if data.request.group is not None or data.request.split:
        return
    frame, rows, has_windows = data.table.frame, data.normal_rows, data.request.window > 1
    others = (name for name in frame.columns.tolist() if name not in data.target_names)
    names = [name for name in others if is_id_name(name) or _SUBJECT.fullmatch(name)]
    for name in sorted(names, key=lambda name: frame[name].nunique()):  # patients, then visits
        codes = pd.factorize(data.table.whole([name])[name])[0]
        codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)  # a gap joins none
        scored = pd.Series(codes[rows])
        if (n_groups := scored.nunique()) in (1, len(rows)):
            continue
        if has_windows and n_groups < len(rows) / 2:
            message = f"Windows run across the values of {name!r}. If each is a signal of its own, "
            DataWarning(f"{message}make it the group.", "group", [name]).give()
        can_spare = data.task != "classify" or scored.groupby(data.y[rows]).nunique().min() > 1
        is_feature = name in data.columns.used_names
        if can_spare and not has_windows and (n_groups > _FEW_GROUPS or not is_feature):
            message = f"Column {name!r} repeats, so whole groups of it are held out. If new rows "
            note(f"{message}will have these same ones, choose the random split.")
            data.group, data.groups = name, codes
            return
        if is_feature and not has_windows:
            message = f"Rows of one {name!r} may be both trained on and scored. If new rows will "
            message += "have other values of it, the score flatters: hold out whole groups."
            LeakWarning(message, "group", [name]).give()


def _why_no_score(data: Dataset, train: Mask, held: Positions) -> str | None:
    if train.sum() < 2 or len(held) < 2:
        return "too few rows would be left on one side of the split"
    if data.task != "classify":
        return None
    seen, scored = set(pd.unique(data.y[train]).tolist()), set(data.y[held].tolist())
    if len(seen) < 2 or not seen & scored:
        return "the split leaves too few classes to learn from"
    if unseen := sorted(scored - seen):
        message = f"The classes {list_names(unseen)} are only in held-out rows"
        UnseenLabelWarning(f"{message}, which lowers the score.").give()
    return None
