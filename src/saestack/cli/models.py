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
from saestack.compute.rows import Positions
from saestack.data.files.formats import files_of
from saestack.data.files.table import Table
from saestack.data.inputs import Encoded
from saestack.estimators.base import Estimator
from saestack.estimators.evaluation import as_text, name_of
from saestack.storage.atomic import check_writable
from saestack.workflow import cluster
from saestack.workflow.evaluating import read_known
from saestack.workflow.fitting import Training
from saestack.workflow.loading import Source, features_of, few_enough
from saestack.workflow.matching import columns_of, row_names
from saestack.workflow.messages import note, say
from saestack.workflow.outcome import Outcome
from saestack.workflow.request import Request
from saestack.workflow.tasks import Targets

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
        check_writable(path, inputs=files_of(*request.paths, given.get("unlabeled")))
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("The model, the report and the checkpoint need different names.")
    if output.suffix.lower() in _DATA_SUFFIXES:
        raise ValueError(f"-o names the model, not a table. Use {output.stem}.safetensors.")
    with cluster.connected(request.scheduler):
        training = Training(request)
        try:
            model = training.run(spell)
        except KeyboardInterrupt:
            _keep_unfinished([*training.scored, training.final], output)
            raise
    if training.data.task == "outliers":
        rate = f"{100 * model.contamination:g}%"
        say("Alarms", f"about {rate} of normal rows will be flagged; --contamination changes that")
    saestack.save(model, output)
    say("Saved", str(output))
    if report is not None:
        known, shown, rows = training.data, np.flatnonzero(training.data.is_scorable), "trained on"
        if split := training.split:  # the saved model has seen every row, which would flatter it
            model, shown, rows = training.scored[0], split.held, split.rows
        y, title = known.y[shown] if known.target_names else None, data.resolve().name
        _write_page(model, known.table, shown, y, rows, report, title, held=training.outcome)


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
    what = (
        "The model that was scored" if hasattr(model, "evaluation_") else "What was learnt so far"
    )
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
    table, rows, y = read_known(fitted := saestack.load(model), source)
    given_names = table.whole(source.pick(table.frame, [names])).iloc[:, 0] if names else None
    shape = source.reading.get("image_shape")
    _write_page(fitted, table, rows, y, f"from {name}", output, title or name, given_names, shape)


def _write_page(
    model: Estimator,
    table: Table,
    known: Positions,
    y: Targets | None,
    rows: str,
    path: Path,
    title: str,
    names: "pd.Series | None" = None,
    image_shape: tuple[int, ...] | None = None,
    held: Outcome | None = None,
) -> None:
    """Write the report on the `known` rows of a table: as they were `held` out, or a sample."""
    from saestack.plots.scene import Scene

    if len(shown := known if held else few_enough(table, known)) < len(known):
        rows = f"drawn at random from {len(known):,}, {rows}"
    X = Encoded(features_of(columns_of(model), table, shown)[:], None)
    y = None if y is None else y[np.searchsorted(known, shown)]
    names = row_names(model, table) if names is None else names.astype(str)
    scene = Scene(
        model, X, y, image_shape, "auto", shown + 1 if names is None else names.iloc[shown]
    )
    if held:
        scene.pool(held.folds, held.owner)
    saestack.plots.write_report(model, scene, path=path, title=title, rows=rows, spell=spell)
    say("Report", str(path))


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
