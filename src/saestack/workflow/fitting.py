"""Score a model on held-out rows, then train it on all rows."""

import time
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone

from saestack.compute.arrays import Mask
from saestack.data.familiar import warn_of_left_out
from saestack.data.inputs import Encoded
from saestack.data.sources import Matrix, concatenate
from saestack.estimators.base import Estimator
from saestack.training import defaults
from saestack.training.settings import as_list, chosen
from saestack.workflow import baselines, cluster, memory
from saestack.workflow.advice import Spell, advise, in_python
from saestack.workflow.dataset import load_dataset
from saestack.workflow.loading import Names, TableOrPath, features_of
from saestack.workflow.messages import note, say, say_model
from saestack.workflow.outcome import Outcome
from saestack.workflow.request import Request
from saestack.workflow.splitting import Split, choose_split, group_by_repeating_id

# A solver holds the weights, their gradient, its memory of past steps and its trial points.
_COPIES_OF_WEIGHTS = 30
_STREAMED_ROW_BYTES = 40  # positions, masks and targets


def fit(data: TableOrPath, target: Names = (), **options: Any) -> Any:
    """Do what ``saestack fit`` does: choose an estimator, score it, and train it on all rows.

    The model is the one that the estimator's own ``fit`` gives on the same rows, with
    ``random_state=0``. What was read and chosen goes to the "saestack" logger, at level INFO.

    Parameters
    ----------
    data : path or DataFrame
        A DataFrame's index of times is its clock.
    target : str, list of str or array-like, optional
        The columns, or the variables of a file of arrays, to predict; or the targets themselves.
    labels : path or array-like, optional
        Each row's target. A column of ``data`` that has the same name is no feature.
    task : {"features", "classify", "regress", "outliers"}, optional
        By default it follows from the target.
    drop : str or list of str, optional
        Columns to leave out.
    roles : dict, optional
        For any columns, "number", "category", "date", "id", or a form such as "%d/%m/%Y".
    missing : list, optional
        Values that stand for an empty cell, such as -200, in any column and in later tables.
    unlabeled : path or DataFrame, optional
        More rows, which need no target.
    unlabeled_label, normal_label : optional
        The target that means "no label"; and for outliers, the label of normal rows.
    holdout : float, default=0.2
        The share of rows to score on. 0 trains once, with no score.
    split : {"random", "last"}, optional
        By default copies and the rows of a repeating ID stay together, and a log is cut in runs.
    group : str, optional
        The column whose groups are held out whole. It is no feature.
    window, window_step : int, default=1
        Give each row the ``window - 1`` rows before it, and train on every so many windows.
    checkpoint : path, optional
        Where to save progress, so that the same call carries on after a kill.
    scheduler : str, optional
        The address of a Dask cluster.
    **options
        Any option of `saestack.data.read_table`, or parameter of the estimator. ``layers`` gives
        the hidden layers' sizes, whichever estimator it is.

    Returns
    -------
    fitted estimator
        Its ``evaluation_`` holds the held-out scores and the baselines.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = fit(load_iris(as_frame=True).frame, "target")
    >>> model.evaluation_.rows, list(model.evaluation_.baselines)
    ('held out at random', ['logistic regression', 'boosted trees'])
    """
    request = Request.of(data, target=target, **options)
    with cluster.connected(request.source.scheduler):
        training = Training(request)
        warn_of_left_out(training.data.columns, request.roles)  # the command prints them
        return training.run()


class Training:
    """A request's data and its two models: `scored` learns from part of the rows, `final` all."""

    def __init__(self, request: Request, spell: Spell = in_python) -> None:
        self.request, self.data, self._spell = request, load_dataset(request), spell
        self.final = request.estimator(self.data.task, self.data.shape)
        self._require_memory()
        group_by_repeating_id(self.data, request)
        has_score = self.data.task != "features" or hasattr(self.final, "score")
        self.split = choose_split(self.data, request) if has_score else None
        self.scored = clone(self.final)
        first, second = request.checkpoints
        if first is not None:
            self.scored.set_params(checkpoint=first)
            self.final.set_params(checkpoint=second if self.split else first)
            if first.exists():
                note(f"Carrying on from {first}.")

    def run(self) -> Estimator:
        """Train both, and return the final one. Ctrl-C leaves in each what it had learnt."""
        if self.split is not None:
            self._score(self.split)
        began = time.perf_counter()
        self._train(self.final, np.ones(self.data.table.n_rows, bool))
        say_model(self.final, time.perf_counter() - began)
        return self.final

    def _score(self, split: Split) -> None:
        data, model = self.data, self.scored
        X, y = self._train(model, split.train)
        held = features_of(model.columns_, data.table, split.held)[:]
        outcome = Outcome(
            model, Encoded(held, None), None if data.y is None else data.y[split.held]
        )
        if outcome.main_score is None:
            say("Score", "none, since the held-out rows don't vary")
            return
        found = outcome.evaluation(baselines.trained(outcome, held, X, y), len(held), split.rows)
        data.record = data.record._replace(evaluation_=found)
        data.record.keep_in(model)
        say("Score", str(found))
        for finding, remedy in advise(outcome, found, found, self._spell):
            say("Check", f"{finding} {remedy}")

    def _train(self, model: Estimator, usable: Mask) -> tuple[Matrix, Any]:
        """Fit to the usable rows, and return the features and targets that it learnt from."""
        data, step, address = self.data, self.request.window_step, self.request.source.scheduler
        frame, usable = data.table.frame, usable & ~data.is_outlier
        columns = data.columns if usable.all() else data.columns.relearn(frame[usable[frame.index]])
        is_supervised = data.task in ("classify", "regress")
        is_main = usable & (data.is_scorable if is_supervised else data.is_whole)
        rows = np.flatnonzero(is_main)[::step]
        if not len(rows):
            raise ValueError("No row is left to train on.")
        X = features_of(columns, data.table, rows)
        y = data.y[rows] if is_supervised and data.y is not None else None
        others = [(data.table, np.flatnonzero(usable & data.is_whole & ~is_main)[::step])]
        if data.unlabelled is not None:
            others.append((data.unlabelled, np.arange(0, data.unlabelled.n_rows, step)))
        more = [features_of(columns, *part) for part in others if len(part[1])]
        extra: dict[str, object] = {}
        if more and is_supervised:
            extra["X_unlabeled"] = Encoded(cluster.placed(_joined(more), address), columns)
        elif more:
            X = _joined([X, *more])
        if data.groups is not None and data.task != "features":
            padding = (0, X.shape[0] - len(rows))
            extra["groups"] = np.pad(data.groups[rows], padding, constant_values=-1)
        try:
            model.fit(Encoded(cluster.placed(X, address), columns), y, **extra)
        finally:  # Ctrl-C leaves a fitted model too
            if model.__sklearn_is_fitted__():
                data.record.keep_in(model)
                for part in (model, *getattr(model, "layers_", ())):
                    part.set_params(verbose=False)
        return X, y

    def _require_memory(self) -> None:
        data, step = self.data, self.request.window_step
        tables = [table for table in (data.table, data.unlabelled) if table is not None]
        n_rows = -(-sum(table.n_rows for table in tables) // step)
        n_loaded = sum(table.n_rows for table in tables if not table.stream) // step
        width, settings = len(data.columns.feature_names), self.final.get_params()
        asked = settings.get("hidden_layer_sizes") or settings["n_components"]
        sizes = [width, *as_list(chosen(asked, defaults.layer_width(width)))]
        n_weights = 2 * sum(a * b for a, b in pairwise(sizes))
        itemsize = data.columns.encode(data.table.frame[:1]).itemsize
        fewer = "a longer step between windows" if self.request.window > 1 else "fewer rows"
        memory.require(
            n_loaded * width * (2 * itemsize + 4)
            + (n_rows - n_loaded) * _STREAMED_ROW_BYTES
            + 4 * n_weights * _COPIES_OF_WEIGHTS,
            f"Training {n_weights:,} weights on {n_rows:,} rows of {width:,} features",
            f"Use smaller layers, or {fewer}.",
        )


def _joined(parts: list[Matrix]) -> Matrix:
    is_loaded = all(isinstance(part, np.ndarray) for part in parts)
    return np.concatenate([part[:] for part in parts]) if is_loaded else concatenate(parts)
