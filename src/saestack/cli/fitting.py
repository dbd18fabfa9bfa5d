"""The fit command: score a model on held-out rows, then train on all rows and save."""

import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from saestack.cli import cluster, memory, scoring, splitting
from saestack.cli.dataset import Dataset, load_dataset
from saestack.cli.features import attach, features_of, in_memory, model_input
from saestack.cli.judging import write_report
from saestack.cli.messages import note, say, say_model, warn
from saestack.cli.request import Request
from saestack.cli.splitting import Mask
from saestack.data.columns import ColumnEncoder
from saestack.data.sources import concatenate
from saestack.data.window_encoder import WindowEncoder
from saestack.estimators.evaluation import Evaluation
from saestack.estimators.saving import save
from saestack.training import defaults
from saestack.training.settings import as_list, chosen

# A solver holds the weights, their gradient, its memory of past steps and its trial points.
_COPIES_OF_WEIGHTS = 30
_STREAMED_ROW_BYTES = 40  # positions, masks and targets


def fit(**given: Any) -> None:
    request = Request(**given)
    with cluster.connected(request.scheduler):
        _fit(request)


def _fit(request: Request) -> None:
    data = load_dataset(request)
    request.split = request.split or splitting.default_split(data, request)
    estimator = request.estimator(data.task)
    _require_memory(data, request, estimator)
    trial, model = clone(estimator), clone(estimator)
    split = splitting.split(data, request)
    if request.checkpoint is not None:
        first, second = request.checkpoints
        trial.set_params(checkpoint=first)
        model.set_params(checkpoint=second if split else first)
        if request.checkpoint.exists():
            note(f"Carrying on from {request.checkpoint}.")
    try:
        if split is not None:
            _score(trial, data, request, *split)
        began = time.perf_counter()
        _train(model, data, request, np.ones(data.table.n_rows, bool))
    except KeyboardInterrupt:
        _keep_unfinished([trial, model], request.output)
        raise click.Abort from None
    if split is not None:
        model.evaluation_ = trial.evaluation_
    say_model(model, time.perf_counter() - began)
    if data.task == "outliers":
        rate = f"{100 * model.contamination:g}%"
        say("Alarms", f"about {rate} of normal rows will be flagged; --contamination changes that")
    save(model, request.output)
    say("Saved", str(request.output))
    if request.report is not None:
        # The saved model has seen every row, so its own pictures would flatter it.
        shown, rows = (trial, split[1]) if split else (model, data.is_scorable)
        write_report(
            shown,
            data.table,
            np.flatnonzero(rows),
            None if data.y is None else data.y[rows],
            path=request.report,
            title=request.data.resolve().name,
            rows_are=trial.evaluation_.rows if split else "the training rows",
        )


def _train(model: Any, data: Dataset, request: Request, usable: Mask) -> tuple[Any, Any]:
    """Fit to the usable rows, and return the features and targets that it learnt from."""
    frame = data.table.frame
    columns = data.columns if usable.all() else data.columns.relearn(frame[usable[frame.index]])
    if request.window > 1:
        columns = WindowEncoder.over(columns, request.window, data.about["reading_"]["group"])
    is_supervised = data.task in ("classify", "regress")
    main = usable & (~data.is_outlier if data.task == "outliers" else data.is_scorable)
    rows = np.flatnonzero(main)[:: request.window_step]
    X = features_of(columns, data.table, rows)
    y = data.y[rows] if is_supervised and data.y is not None else None
    more = _unlabelled(columns, data, np.flatnonzero(usable & ~main & ~data.is_labelled), request)
    extra: dict[str, Any] = {}
    if data.groups is not None and data.task != "features":
        extra["groups"] = data.groups[rows]
    if more is not None and is_supervised:
        extra["X_unlabeled"] = cluster.placed(more, request.scheduler)
    elif more is not None:
        X = _joined([X, more])
        if extra:
            extra["groups"] = np.pad(extra["groups"], (0, more.shape[0]), constant_values=-1)
    try:
        model.fit(cluster.placed(X, request.scheduler), y, **extra)
    finally:  # Ctrl-C leaves a fitted model too
        if model.__sklearn_is_fitted__():
            attach(model, columns)
            vars(model).update(data.about)
            for part in (model, *getattr(model, "layers_", ())):
                part.verbose = False
    return X, y


def _unlabelled(
    columns: ColumnEncoder, data: Dataset, rows: NDArray[np.intp], request: Request
) -> Any:
    parts = [features_of(columns, data.table, rows[:: request.window_step])] if len(rows) else []
    if data.unlabelled is not None:
        every = np.arange(0, data.unlabelled.n_rows, request.window_step)
        parts.append(features_of(columns, data.unlabelled, every))
    return _joined(parts) if len(parts) > 1 else next(iter(parts), None)


def _joined(parts: list[Any]) -> Any:
    is_loaded = all(isinstance(part, np.ndarray) for part in parts)
    return np.concatenate(parts) if is_loaded else concatenate(parts)


def _score(trial: Any, data: Dataset, request: Request, train: Mask, held: Mask) -> None:
    X_train, y_train = _train(trial, data, request, train)
    model, frame = model_input(trial, *in_memory(data.table, np.flatnonzero(held)))
    y = None if data.y is None else data.y[held]
    metric, score = next(iter(scoring.scores(model, frame, y).items()))
    before = None
    if hasattr(model, "before_fine_tuning") and model.fine_tune:
        before = scoring.scores(model.before_fine_tuning(), frame, y)[metric]
    baseline = scoring.baseline(model, X_train, y_train, model.columns_.encode(frame), y)
    rows = "held out at random" if request.split == "random" else "held out from the end"
    if request.group:
        rows = f"held out as whole groups of {data.about['reading_']['group']}"
    trial.evaluation_ = Evaluation(metric, score, before, *baseline, len(frame), rows)
    scoring.print_evaluation(trial.evaluation_)
    if metric == "r2" and score < 0:
        warn("On the held-out rows, the model does worse than their mean would.")


def _require_memory(data: Dataset, request: Request, estimator: Any) -> None:
    tables = [table for table in (data.table, data.unlabelled) if table is not None]
    n_rows = -(-sum(table.n_rows for table in tables) // request.window_step)
    n_loaded = sum(table.n_rows for table in tables if not table.stream) // request.window_step
    width = len(data.columns.feature_names) * request.window
    asked = getattr(estimator, "hidden_layer_sizes", None) or estimator.n_components
    sizes = [width, *as_list(chosen(asked, defaults.layer_width(width)))]
    n_weights = 2 * sum(a * b for a, b in pairwise(sizes))
    itemsize = data.columns.encode(data.table.frame[:1]).itemsize
    memory.require(
        n_loaded * width * (2 * itemsize + 4)
        + (n_rows - n_loaded) * _STREAMED_ROW_BYTES
        + 4 * n_weights * _COPIES_OF_WEIGHTS,
        f"Training {n_weights:,} weights on {n_rows:,} rows of {width:,} features",
        f"Use smaller --layers, or {'--window-step' if request.window > 1 else 'fewer rows'}.",
    )


def _keep_unfinished(models: list[Any], output: Path) -> None:
    """Save the best that Ctrl-C left, under a name that no earlier model has."""
    model = next((each for each in models if each.__sklearn_is_fitted__()), None)
    if model is None:
        note("Interrupted before there was a model to keep.")
        return
    path, number = output.with_stem(f"{output.stem}.interrupted"), 1
    while path.exists():
        number += 1
        path = output.with_stem(f"{output.stem}.interrupted-{number}")
    save(model, path)
    what = (
        "The model that was scored" if hasattr(model, "evaluation_") else "What was learnt so far"
    )
    note(f"Interrupted. {what} is in {path}")
