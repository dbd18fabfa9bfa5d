"""The commands that make a model, judge it or export it."""

import json
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import saestack
from saestack.cli.options import literal, spell
from saestack.data import cells
from saestack.data.clocks import find_clock
from saestack.data.files.formats import files_of
from saestack.data.inputs import Encoded
from saestack.estimators.base import Estimator
from saestack.estimators.evaluation import as_text, name_of
from saestack.storage.atomic import check_writable
from saestack.workflow import cluster
from saestack.workflow.evaluating import Known, read_known
from saestack.workflow.fitting import Training
from saestack.workflow.loading import Source, features_of, few_enough
from saestack.workflow.matching import Record, columns_of, row_ids
from saestack.workflow.messages import note, say
from saestack.workflow.request import Request

_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet", ".npy", ".npz", ".mat")
_LANGUAGE_OF = {".npz": "python", ".mat": "matlab"}


def fit(data: Path, output: Path, report: Path | None = None, **given: Any) -> None:
    assigned = {name.replace("-", "_"): text for name, text in given.pop("assignments", ())}
    given["roles"] = dict(given.get("roles", ()))
    request = Request.of(data, **{"verbose": sys.stderr.isatty()} | given)
    for name, value in (request.settings | assigned).items():
        request.settings[name] = literal(value) if isinstance(value, str) else value
    outputs = [path for path in (output, report, *request.checkpoints) if path]
    for path in outputs:
        check_writable(path, inputs=files_of(*request.source.paths, given.get("unlabeled")))
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("The model, the report and the checkpoint need different names.")
    if output.suffix.lower() in _DATA_SUFFIXES:
        raise ValueError(f"-o names the model, not a table. Use {output.stem}.safetensors.")
    with cluster.connected(request.source.scheduler):
        training = Training(request, spell)
        try:
            model = training.run()
        except KeyboardInterrupt:
            _keep_unfinished([training.scored, training.final], output)
            raise
    dataset, rows, words = training.data, training.data.is_scorable, "the training rows"
    if dataset.task == "outliers":
        rate = f"{100 * model.contamination:g}%"
        say("Alarms", f"about {rate} of normal rows will be flagged; --contamination changes that")
    saestack.save(model, output)
    say("Saved", str(output))
    if report is not None:
        shown = np.flatnonzero(rows)
        if training.split:  # the saved model has seen every row, so its pictures would flatter it
            model, (_, shown, words) = training.scored, training.split
        known = Known(dataset.table, shown, None if dataset.y is None else dataset.y[shown])
        _write_report(model, known, path=report, title=data.resolve().name, rows=words)


def _keep_unfinished(models: list[Estimator], output: Path) -> None:
    """Save the best that Ctrl-C left, under a name that no earlier model has."""
    model = next((each for each in models if each.__sklearn_is_fitted__()), None)
    if model is None:
        note("Interrupted before there was a model to keep.")
        return
    path, number = output.with_stem(f"{output.stem}.interrupted"), 1
    while path.exists():
        number += 1
        path = output.with_stem(f"{output.stem}.interrupted-{number}")
    saestack.save(model, path)
    what = "The model that was scored" if Record.of(model).evaluation_ else "What was learnt so far"
    note(f"Interrupted. {what} is in {path}")


def evaluate(model: Path, data: Path, as_json: bool = False, **given: Any) -> None:
    found = saestack.evaluate(saestack.load(model), data, **given)
    if as_json:
        click.echo(json.dumps(found))
        return
    n_rows = found.pop("n_rows")
    for metric, score in found.items():
        click.echo(f"{name_of(metric)}: {as_text(metric, score, 2)}")
    click.echo(f"rows: {n_rows:,}")


def report(
    model: Path, data: Path, output: Path, title: str = "", names: str = "", **given: Any
) -> None:
    source, name = Source.take(data, given), data.resolve().name
    check_writable(output, inputs=files_of(model, *source.paths))
    known = read_known(fitted := saestack.load(model), source)
    names = names and source.pick(known.table.frame, [names])[0]
    page = {
        "path": output,
        "title": title or name,
        "image_shape": source.reading.get("image_shape"),
    }
    _write_report(fitted, known, rows=f"from {name}", names=names, **page)


def _write_report(model: Estimator, known: Known, rows: str, names: str = "", **page: Any) -> None:
    """Write the report on some rows of a table, naming them by a column or else the first ID."""
    table, shown = known.table, few_enough(known.table, known.rows)
    if len(shown) < len(known.rows):
        rows = f"drawn at random from {len(known.rows):,}, {rows}"
    frame, row_names = table.frame, pd.Series(np.arange(table.n_rows) + 1)
    clock = None if names else find_clock(frame, or_elapsed=False)
    ids = (name for name in row_ids(model, frame) if frame[name].is_unique)
    if name := names or (clock.name if clock else next(ids, "")):
        column = table.whole([name])
        row_names = column[name].astype(str)
        # The report reads ISO dates itself, and leaves them in their own time zone.
        if clock and clock.form != cells.ISO_DATES:
            row_names = cells.as_dates(pd.Series(clock.seconds(column)))
    X = Encoded(features_of(columns_of(model), table, shown)[:], None)
    y = None if known.y is None else known.y[np.searchsorted(known.rows, shown)]
    page["row_names"] = row_names.iloc[shown]
    saestack.plots.write_report(model, X, y, rows=rows, spell=spell, **page)
    say("Report", str(page["path"]))


def export(model: Path, output: Path, form: str = "", encoded: bool = False, **given: str) -> None:
    fitted, suffix = saestack.load(model), output.suffix.lower()
    if "dtype" in given and (form or suffix != ".onnx"):
        raise ValueError("--dtype is for ONNX files only.")
    if form == "saelens":
        for name in ("cfg.json", "sae_weights.safetensors") if output.is_dir() else ():
            check_writable(output / name, inputs=[model])
        saestack.export.to_saelens(fitted, output, **given)
    elif given.keys() - {"dtype"}:
        raise ValueError("--model-name and --hook-name are for --format saelens only.")
    else:
        check_writable(output, inputs=[model])
        if not suffix and hasattr(fitted, "k_"):
            raise ValueError("Add --format saelens, or end the name in .onnx, .pt2, .npz or .mat.")
        saestack.export.export(fitted, output, encoded=encoded, dtype=given.get("dtype", "float64"))
    say("Saved", str(output))
    if suffix in _LANGUAGE_OF and not form:
        code = saestack.export.to_code(fitted, _LANGUAGE_OF[suffix], encoded=encoded)
        click.echo(f"\nWith the file loaded as w, and rows in X, this runs the model:\n\n{code}")
