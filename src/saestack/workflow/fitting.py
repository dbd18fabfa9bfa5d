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
from saestack.estimators.evaluation import Evaluation
from saestack.training import defaults
from saestack.training.settings import as_list, chosen
from saestack.workflow import baselines, cluster, memory
from saestack.workflow.advice import Spell, advise, in_python
from saestack.workflow.dataset import Dataset
from saestack.workflow.loading import Names, TableOrPath, features_of
from saestack.workflow.messages import note, say
from saestack.workflow.outcome import Fold, Outcome
from saestack.workflow.request import Request
from saestack.workflow.splitting import choose_split, group_by_repeating_id
from saestack.workflow.tasks import Targets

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
        Each row's target, matched by IDs that both have, in a column or a pandas index, or else in
        order. A column of ``data`` that has the same name is no feature.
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
    holdout : float, optional
        The share of rows to score on. 0 trains once, with no score. By default it is a fifth, and
        of a small table several fifths in turn, with a training for each.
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
    with cluster.connected(request.scheduler):
        training = Training(request)
        warn_of_left_out(training.data.columns, training.data.roles)  # the command prints them
        return training.run()


class Training:
    """A request's data and its models: one `scored` for each fold, and a `final` of all rows."""

    def __init__(self, request: Request) -> None:
        self.request, self.data = request, Dataset(request)
        self.final = request.estimator(self.data.task, self.data.shape)
        self._require_memory()
        group_by_repeating_id(self.data)
        has_score = self.data.task != "features" or hasattr(self.final, "score")
        self.split = choose_split(self.data) if has_score else None
        self.scored = [clone(self.final) for _ in self.split.train] if self.split else []
        if paths := request.checkpoints:
            self.final.set_params(checkpoint=paths[-1 if self.split else 0])
            for model, path in zip(self.scored, paths, strict=False):
                model.set_params(checkpoint=path)
            if paths[0].exists():
                note(f"Carrying on from {paths[0]}.")
        self.outcome: Outcome | None = None

    def run(self, spell: Spell = in_python) -> Estimator:
        """Train all, and return the final one. Ctrl-C leaves in each what it had learnt."""
        data, folds, rivals = self.data, [], []
        if split := self.split:
            for fold, model in enumerate(self.scored):
                train = self._train(model, split.train[fold])
                X = features_of(model.columns_, data.table, split.held[split.owner == fold])[:]
                folds.append((model, Encoded(X, None)))
                rivals.append(baselines.trained(model, *train, X))
            self.outcome = Outcome(*folds[0], data.y[split.held]).pool(folds, split.owner)
            if found := score(self.outcome, rivals, split.rows, spell):
                data.record["evaluation_"] = found
        began = time.perf_counter()
        self._train(self.final, np.ones(data.table.n_rows, bool))
        say("Model", f"{describe(self.final)}, trained in {time.perf_counter() - began:.1f} s")
        return self.final

    def _train(self, model: Estimator, usable: Mask) -> tuple[Matrix, Targets | None]:
        """Fit to the usable rows, and return those that it learnt from."""
        data, step, address = self.data, self.request.window_step, self.request.scheduler
        frame, usable = data.table.frame, usable & ~data.is_outlier
        columns = data.columns if usable.all() else data.columns.relearn(frame[usable[frame.index]])
        is_supervised = data.task in ("classify", "regress")
        is_main = usable & (data.is_scorable if is_supervised else data.is_whole)
        rows = np.flatnonzero(is_main)[::step]
        if not len(rows):
            raise ValueError("No row is left to train on.")
        X, y = features_of(columns, data.table, rows), data.y[rows] if is_supervised else None
        others = [(data.table, np.flatnonzero(usable & data.is_whole & ~is_main)[::step])]
        others += [(table, np.arange(0, table.n_rows, step)) for table in data.unlabelled]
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
            model.__dict__.update(data.record)
            for part in (model, *getattr(model, "layers_", ())):
                part.set_params(verbose=False)
        return X, y

    def _require_memory(self) -> None:
        data, step, settings = self.data, self.request.window_step, self.final.get_params()
        width, tables = len(data.columns.feature_names), [data.table, *data.unlabelled]
        asked = settings.get("hidden_layer_sizes") or settings["n_components"]
        sizes = [width, *as_list(chosen(asked, defaults.layer_width(width)))]
        n_weights = 2 * sum(a * b for a, b in pairwise(sizes))
        loaded = width * (2 * data.columns.encode(data.table.frame[:1]).itemsize + 4)
        n_bytes = sum(
            t.n_rows // step * (_STREAMED_ROW_BYTES if t.stream else loaded) for t in tables
        )
        fewer = "a longer step between windows" if self.request.window > 1 else "fewer rows"
        memory.require(
            n_bytes + 4 * n_weights * _COPIES_OF_WEIGHTS,
            f"Training {n_weights:,} weights on rows of {width:,} features",
            f"Use smaller layers, or {fewer}.",
        )


def score(
    outcome: Outcome, rivals: list[dict[str, Fold]], rows: str, spell: Spell
) -> Evaluation | None:
    """Say how a model does on new rows, beside each fold's baselines, and keep that in it."""
    if outcome.main_score is None:
        say("Score", "none, since the held-out rows don't vary")
        return None
    found = outcome.evaluation(baselines.scores(outcome, rivals), len(outcome.y), rows)
    outcome.model.evaluation_ = found
    say("Score", str(found))
    for finding, remedy in advise(outcome, found, found, spell):
        say("Check", f"{finding} {remedy}")
    return found


def describe(model: Estimator) -> str:
    """Its kind, the widths of its layers, and any committee."""
    n_features, sizes = model.inputs_.n_features, model.network_.sizes
    text = f"{type(model).__name__} {'-'.join(map(str, sizes))}"
    if sizes[0] < n_features:
        text += f" on the principal components of {n_features:,} features"
    if k := getattr(model, "k_", None):
        text += f" with {k:,} active a row"
    committee = getattr(model, "committee_", None)
    return f"{text}, in a committee of {committee}" if committee else text


def _joined(parts: list[Matrix]) -> Matrix:
    is_loaded = all(isinstance(part, np.ndarray) for part in parts)
    return np.concatenate([part[:] for part in parts]) if is_loaded else concatenate(parts)
