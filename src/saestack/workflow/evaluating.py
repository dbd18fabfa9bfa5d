"""A fitted model beside a later table's own targets."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.compute.rows import Positions
from saestack.data import cells
from saestack.data.files.table import Table
from saestack.data.inputs import Encoded
from saestack.data.names import list_names
from saestack.data.targets import has_target
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError, TargetWarning, UnseenLabelWarning
from saestack.estimators.base import Estimator
from saestack.estimators.evaluation import Scores
from saestack.workflow import cluster, tasks
from saestack.workflow.loading import (
    Names,
    Source,
    TableOrPath,
    features_of,
    whole_rows,
    with_typed_classes,
)
from saestack.workflow.matching import Matcher, Record, columns_of
from saestack.workflow.messages import count, note
from saestack.workflow.outcome import Outcome, Threshold, class_names


class Known(NamedTuple):
    """A table's matched rows, the positions of those to judge by, and a target for each, if any."""

    table: Table
    rows: Positions
    y: NDArray[Any] | None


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
    table, rows, y = read_known(model, source)
    if y is None and tasks.task_of(model) != "features":
        trained = Record.of(model).read_with("target")
        lacks = f"has no column {list_names(trained)}" if trained else "gives no targets"
        raise ParameterError(f"{source} {lacks} to score against.", "target")
    address = source.scheduler if table.stream else None
    with cluster.connected(address):
        X = cluster.placed(features_of(columns_of(model), table, rows), address)
        X = X if isinstance(X, np.ndarray) else model._watched(X, None)  # or it was looked at
        return Outcome(model, Encoded(X, None), y, threshold).scores | {"n_rows": len(rows)}


def read_known(model: Estimator, source: Source) -> Known:
    """Read a table as the model needs it, with the targets that are named or were trained on."""
    matcher, task = Matcher.of(model, source), tasks.task_of(model)
    record, columns, labels = matcher.record, matcher.columns, source.labels
    asked, trained, variables = source.target, record.read_with("target", ()), {*source.variables}
    wanted = asked or (trained if labels is None or variables >= set(trained) else ())
    if labels is None and not wanted and task != "features" and variables & {"y", "Y"}:
        labels = source.data
    has_windows = isinstance(columns, WindowEncoder)
    unmatched = replace(matcher.source, target=wanted, labels=labels).read(has_windows=has_windows)
    if unmatched.notes:
        note(source.describe(unmatched))
    # A target that the user names is known by this file's names; the model's own, by the model's.
    own = source.pick(unmatched.frame, asked) if unmatched.labels is None else []
    table = matcher.match_table(unmatched, own)
    targets, present = unmatched.whole(own) if own else table.labels, table.frame.columns
    if targets is None and wanted and {*map(str.casefold, wanted)} <= {*map(str.casefold, present)}:
        # Under the file's own names, its other columns need not be read.
        holder = unmatched if present.equals(unmatched.frame.columns) else table
        targets = holder.whole(source.pick(holder.frame, wanted))
    model._watched(columns.matrix(table.frame), table.frame)
    rows = np.flatnonzero(is_whole := whole_rows(columns, table))
    if not len(rows):
        raise ValueError(f"{source} has no row that the model can answer for.")
    if targets is None or task == "features":
        return Known(table, rows, None)
    if record.target_names_ and {*record.target_names_} <= {*targets}:
        targets = targets[record.target_names_]
    unlabelled, normal = (
        record.read_with(name) if getattr(source, name) is None else getattr(source, name)
        for name in ("unlabeled_label", "normal_label")
    )
    targets = tasks.with_gaps(targets, [*columns.missing, *source.missing])
    labelled = np.flatnonzero(is_whole & has_target(targets, unlabelled))
    if not len(labelled):
        return Known(table, rows, None)
    if len(labelled) < len(rows):
        note(f"Left out {count(len(rows) - len(labelled), 'row')} without a target.")
    targets = with_typed_classes(task, unmatched, targets)
    return Known(table, labelled, _values(model, targets.iloc[labelled], normal))


def _values(model: Estimator, targets: pd.DataFrame, normal: object) -> NDArray[Any]:
    """Targets as `Outcome` takes them, with a word on any that the model can't have meant."""
    task = tasks.task_of(model)
    if task == "outliers" and normal is None:
        normal = tasks.normal_label(targets.iloc[:, 0])
        note(f"Rows labelled {normal!r} count as normal.")
    y = tasks.target_values(task, targets, normal)
    if task == "outliers" and y.all():
        message = f"No row is labelled {normal!r}, so all count as outliers."
        TargetWarning(message, "normal_label").give()
    if task == "classify":
        is_new = cells.category_codes(pd.Series(y), known := class_names(model)) < 0
        new = list_names(pd.unique(y[is_new]).tolist())
        if is_new.all():
            raise ValueError(
                f"The labels {new} are none of the model's classes, {list_names(known)}."
            )
        if is_new.any():
            message = f"The model never saw {new}, so it is wrong on {count(is_new.sum(), 'row')}."
            UnseenLabelWarning(message).give()
    return y
