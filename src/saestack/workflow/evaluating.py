"""A fitted model beside a later table's own targets."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from saestack.compute.rows import Positions
from saestack.data.files.table import Table
from saestack.data.inputs import Encoded
from saestack.data.names import list_names
from saestack.data.targets import has_target
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError, TargetWarning, UnseenLabelWarning
from saestack.estimators.base import Estimator
from saestack.estimators.evaluation import Scores
from saestack.workflow import cluster, loading, tasks
from saestack.workflow.loading import Names, Source, TableOrPath
from saestack.workflow.matching import Matcher, columns_of, reading_of
from saestack.workflow.messages import count, note
from saestack.workflow.outcome import Outcome, Threshold


def evaluate(
    model: Estimator,
    data: TableOrPath,
    target: Names = (),
    *,
    threshold: Threshold = None,
    **options: Any,
) -> Scores:
    """Do what ``saestack evaluate`` does: score a model on rows whose targets are known.

    Parameters
    ----------
    model : fitted estimator
    data : path or DataFrame
    target : str or list of str, optional
        By default the one that `fit` was given.
    threshold : float or (label, float), optional
        For two classes, the probability from which the rarer is predicted, or the one named.
    **options
        Those of `fit` that say how to read the data and its targets, and ``scheduler``.

    Returns
    -------
    dict
        The scores that suit the model, the main one first, and ``n_rows``. One that the rows
        don't define is None.
    """
    options["target"] = target
    source = Source.take(data, options)
    for unknown in options:
        raise ParameterError(f"evaluate has no option {unknown!r}.", unknown)
    columns, task = columns_of(model), tasks.task_of(model)
    if task == "features" and not hasattr(model, "score"):
        raise ValueError(f"A {type(model).__name__} has no score. Encode or reconstruct with it.")
    table, rows, y = read_known(model, source)
    if y is None and task != "features":
        trained = reading_of(model).get("target")
        lacks = f"has no column {list_names(trained)}" if trained else "gives no targets"
        raise ParameterError(f"{source} {lacks} to score against.", "target")
    address = source.scheduler if table.stream else None
    with cluster.connected(address):
        X = cluster.placed(loading.features_of(columns, table, rows), address)
        X = X if isinstance(X, np.ndarray) else model._watched(X, None)  # or it was looked at
        outcome = Outcome(model, Encoded(X, None), y, threshold)
        if task == "classify":
            _check_classes(outcome)
        return outcome.scores | {"n_rows": len(rows)}


def read_known(model: Estimator, source: Source) -> tuple[Table, Positions, tasks.Targets | None]:
    """A table as the model needs it, the rows to judge by, and their targets if it has any."""
    matcher, task = Matcher.of(model, source), tasks.task_of(model)
    columns, labels, variables = matcher.columns, source.labels, {*source.variables}
    trained = matcher.reading.get("target", ())
    wanted = source.target or (trained if labels is None or variables >= set(trained) else ())
    if labels is None and not wanted and task != "features" and variables & {"y", "Y"}:
        labels = source.data
    has_windows = isinstance(columns, WindowEncoder)
    unmatched = replace(matcher.source, target=wanted, labels=labels).read(has_windows=has_windows)
    if unmatched.notes:
        note(source.describe(unmatched))
    # A target that the user names is known by this file's names; the model's own, by the model's.
    own = source.pick(unmatched.frame, source.target) if unmatched.labels is None else []
    table = matcher.match_table(unmatched, own)
    targets, present = unmatched.whole(own) if own else table.labels, table.frame.columns
    if targets is None and wanted and {*map(str.casefold, wanted)} <= {*map(str.casefold, present)}:
        # Under the file's own names, its other columns need not be read.
        holder = unmatched if present.equals(unmatched.frame.columns) else table
        targets = holder.whole(source.pick(holder.frame, wanted))
    model._watched(columns.matrix(table.frame), table.frame)
    rows = np.flatnonzero(is_whole := loading.whole_rows(columns, table))
    if not len(rows):
        raise ValueError(f"{source} has no row that the model can answer for.")
    if targets is None or task == "features":
        return table, rows, None
    if (names := getattr(model, "target_names_", None)) and {*names} <= {*targets}:
        targets = targets[names]
    given = matcher.reading | {name: v for name, v in vars(source).items() if v is not None}
    targets = tasks.with_gaps(targets, [*columns.missing, *source.missing])
    labelled = np.flatnonzero(is_whole & has_target(targets, given.get("unlabeled_label")))
    if not len(labelled):
        return table, rows, None
    if len(labelled) < len(rows):
        note(f"Left out {count(len(rows) - len(labelled), 'row')} without a target.")
    targets = loading.with_typed_classes(task, unmatched, targets).iloc[labelled]
    return table, labelled, _values(task, targets, given.get("normal_label"))


def _values(task: tasks.Task, targets: pd.DataFrame, normal: object) -> tasks.Targets:
    if task == "outliers" and normal is None:
        normal = tasks.normal_label(targets.iloc[:, 0])
        note(f"Rows labelled {normal!r} count as normal.")
    y = tasks.target_values(task, targets, normal)
    if task == "outliers" and y.all():
        message = f"No row is labelled {normal!r}, so all count as outliers."
        TargetWarning(message, "normal_label").give()
    return y


def _check_classes(outcome: Outcome) -> None:
    (names, true, _), n_known = outcome.classes, len(outcome.known)
    known, new, is_new = list_names(names[:n_known]), list_names(names[n_known:]), true >= n_known
    if is_new.all():
        raise ValueError(f"The labels {new} are none of the model's classes, {known}.")
    if is_new.any():
        message = f"The model never saw {new}, so it is wrong on {count(is_new.sum(), 'row')}."
        UnseenLabelWarning(message).give()
