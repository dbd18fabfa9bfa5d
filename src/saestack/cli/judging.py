"""The evaluate and report commands: a saved model beside a file's own targets."""

import json
import math
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.cli import cluster, scoring, tasks
from saestack.cli.features import columns_of, features_of, few_enough, in_memory, model_input
from saestack.cli.loading import describe, pick, pick_whole, read_whole
from saestack.cli.matching import Matcher
from saestack.cli.messages import count, note, say, warn
from saestack.cli.options import spell
from saestack.cli.suspicions import warn_if_out_of_range, warn_of_lost_columns
from saestack.data import cells
from saestack.data.clocks import clock_times
from saestack.data.columns import list_names
from saestack.data.files.reading import variable_names
from saestack.data.files.stores import files_of
from saestack.data.files.table import Table
from saestack.data.window_encoder import WindowEncoder
from saestack.estimators.saving import load
from saestack.storage.atomic import check_writable


class _Known(NamedTuple):
    """A file's matched rows, the positions of those to judge by, and their targets if any."""

    table: Table
    rows: NDArray[np.intp]
    y: NDArray[Any] | None


def evaluate(
    model: Path,
    data: Path,
    as_json: bool,
    scheduler: str | None,
    targets: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    fitted = load(model)
    table, rows, y = _read_known(fitted, data, targets, reading, scheduler is not None)
    if y is None and tasks.task_of(fitted) != "features":
        trained = Matcher.of(fitted).training.get("target")
        lacks = f"has no column {list_names(trained)}" if trained else "gives no targets"
        raise ValueError(f"{data} {lacks} to score against. Add --target COLUMN or --labels FILE.")
    warn_of_lost_columns(columns_of(fitted), table.frame)
    top = table.frame[:100]
    warn_if_out_of_range(*model_input(fitted, top, np.arange(len(top))))
    if table.stream is None:
        found = scoring.scores(*model_input(fitted, table.frame, rows), y)
    else:
        X, plain = features_of(Matcher.of(fitted).columns, table, rows), copy(fitted)
        plain.inputs_ = replace(plain.inputs_, columns=None)
        with cluster.connected(scheduler):
            found = scoring.scores(plain, cluster.placed(X, scheduler), y)
    if as_json:
        click.echo(json.dumps(found | {"n_rows": len(rows)}))
        return
    for metric, score in found.items():
        click.echo(f"{scoring.name_of(metric)}: {scoring.formatted(metric, score)}")
    click.echo(f"rows: {len(rows):,}")


def report(
    model: Path,
    data: Path,
    output: Path,
    title: str | None,
    names: str | None,
    targets: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    check_writable(output, inputs=files_of(model, data, targets.get("labels")))
    fitted, name = load(model), data.resolve().name
    table, rows, y = _read_known(fitted, data, targets, reading)
    if shape := reading.get("image_shape"):
        fitted.image_shape_ = shape
    names = pick(table.frame, [names], data).columns[0] if names else None
    write_report(
        fitted,
        table,
        rows,
        y,
        path=output,
        title=title or name,
        rows_are=f"from {name}",
        names=names,
    )


def write_report(
    model: Any,
    table: Table,
    rows: NDArray[np.intp],
    y: NDArray[Any] | None,
    *,
    path: Path,
    title: str,
    rows_are: str,
    names: str | None = None,
) -> None:
    """Write the report on some rows of a table, naming them by a column or else the first ID."""
    from saestack import plots

    if len(shown := few_enough(table, len(rows))) < len(rows):
        rows_are = f"drawn at random from {len(rows):,}, {rows_are}"
    numbers, y = rows[shown] + 1, None if y is None else y[shown]
    frame, rows = in_memory(table, rows[shown])
    matcher = Matcher.of(model)
    names = names or next((name for name in matcher.ids(frame) if name != matcher.group), None)
    row_names = _row_names(frame[names].iloc[rows]) if names else numbers
    columns = model.columns_
    model, X = model_input(model, frame, rows)
    if isinstance(columns, WindowEncoder):  # its dates have become seconds
        dates = X.columns[np.isin(columns.sources, list(columns.date_columns))]
        model.columns_.date_columns = dict.fromkeys(dates, cells.ISO_DATES)
        X = X.assign(**{name: cells.as_dates(X[name]) for name in dates})
    plots.write_report(
        model, X, y, path=path, title=title, row_names=row_names, rows=rows_are, spell=spell
    )
    say("Report", str(path))


def _row_names(column: pd.Series) -> Any:
    seconds = clock_times(column)
    # The report reads ISO dates itself, and leaves them in their own time zone.
    is_iso = cells.date_forms(column.iloc[:1000]) == [cells.ISO_DATES]
    if seconds is None or is_iso or np.isnan(seconds).any():
        return column.astype(str).tolist()
    return cells.as_dates(pd.Series(seconds))


def _read_known(
    model: Any, path: Path, given: dict[str, Any], reading: dict[str, Any], on_cluster: bool = False
) -> _Known:
    matcher, task, labels = Matcher.of(model), tasks.task_of(model), given.get("labels")
    asked, trained = given.get("target", ()), matcher.training.get("target", ())
    variables = set(variable_names(labels or path))
    wanted = asked or (trained if labels is None or variables >= set(trained) else ())
    if labels is None and not wanted and task != "features" and variables & {"y", "Y"}:
        labels = path
    has_windows = isinstance(matcher.columns, WindowEncoder)
    options = matcher.options(path, reading)
    table = read_whole(
        path, options, wanted, labels, has_windows=has_windows, on_cluster=on_cluster
    )
    if table.notes:
        note(describe(path, table))
    in_frame = table.labels is None
    # A target that the user names is known by this file's names; the model's own, by the model's.
    targets = pick_whole(table, asked, path) if asked and in_frame else table.labels
    own = targets.columns.tolist() if asked and in_frame and targets is not None else ()
    unmatched, table = table, matcher.match_table(table, path, reading.get("drop", ()), own)
    present = table.frame.columns
    has_wanted = wanted and {*map(str.casefold, wanted)} <= {*map(str.casefold, present)}
    if targets is None and has_wanted:
        # Under the file's own names, its other columns need not be read.
        is_renamed = not present.equals(unmatched.frame.columns)
        targets = pick_whole(table if is_renamed else unmatched, wanted, path)
    if targets is None or task == "features":
        return _Known(table, np.arange(table.n_rows), None)
    if (names := getattr(model, "target_names_", [])) and {*names} <= {*targets}:
        targets = targets[names]
    given = matcher.training | given
    rows = np.flatnonzero(tasks.has_target(targets, given.get("unlabeled_label")))
    if not len(rows):
        return _Known(table, np.arange(table.n_rows), None)
    if len(rows) < table.n_rows:
        note(f"Left out {count(table.n_rows - len(rows), 'row')} without a target.")
    return _Known(table, rows, _values(model, targets.iloc[rows], given.get("normal_label")))


def _values(model: Any, targets: pd.DataFrame, normal: str | None) -> NDArray[Any]:
    """Targets in the model's own terms."""
    task = tasks.task_of(model)
    if task == "outliers" and normal is None:
        normal = tasks.normal_label(targets.iloc[:, 0])
        note(f"Rows labelled {normal!r} count as normal. --normal-label changes that.")
    y = tasks.target_values(task, targets, normal)
    if task == "outliers" and y.all():
        warn(f"No row is labelled {normal!r}, so all count as outliers. See --normal-label.")
    if task == "regress" and math.prod(y.shape[1:]) != len(model.intercepts_[-1]):
        n_targets = count(len(model.intercepts_[-1]), "target")
        raise ValueError(f"The model has {n_targets}, but the file gives {targets.shape[1]}.")
    if task != "classify":
        return y
    codes = cells.category_codes(pd.Series(y), [str(label) for label in model.classes_])
    if (codes >= 0).all():
        return np.asarray(model.classes_[codes])
    unknown = list_names(pd.unique(y[codes < 0]).tolist())
    if (codes < 0).all():
        known = list_names(model.classes_.tolist())
        raise ValueError(f"The labels {unknown} are none of the model's classes, {known}.")
    warn(f"The model never saw {unknown}, so it is wrong on {count((codes < 0).sum(), 'row')}.")
    merged = np.where(codes >= 0, model.classes_[codes].astype(object), y.astype(object))
    return np.asarray(pd.Series(merged).infer_objects())
