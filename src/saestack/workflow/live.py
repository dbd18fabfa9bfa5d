"""Apply a model to rows as they come: a file's chunks, or a plant's newest readings."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from saestack.compute.arrays import Mask
from saestack.data.files.table import RECORDING_COLUMN, Table
from saestack.data.inputs import Encoded
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator
from saestack.training.settings import COUNT, check_settings
from saestack.workflow.loading import features_of, whole_rows
from saestack.workflow.matching import columns_of, reading_of
from saestack.workflow.outcome import Outcome, Threshold, binary_cut
from saestack.workflow.tasks import Targets, task_of

Job = Callable[[Estimator, Encoded], Any]
"""Turns a model and some of its input into a DataFrame or a matrix, with a row for each."""


class Live:
    """Do what ``saestack predict`` does, for rows that come a few at a time.

    A model with windows needs each row's recent past. This keeps it from one call to the next.
    A row that lacks its past, or whose features are all empty, gets an empty result.

    Parameters
    ----------
    model : fitted estimator
    past : DataFrame, optional
        The rows that came before the first call. By a clock, those that come again are passed over.
    persist : int, default=1
        For outliers: a row is marked only if it ends a run of so many flagged rows. Each group
        has its own run, and a row with an empty result neither ends a run nor adds to it.

    Attributes
    ----------
    past : DataFrame or None
        The rows that later windows reach back to.
    """

    def __init__(
        self, model: Estimator, past: pd.DataFrame | None = None, *, persist: int = 1
    ) -> None:
        check_settings({"persist": persist}, {"persist": COUNT})
        if persist > 1 and task_of(model) != "outliers":
            raise ParameterError("Only a model of outliers has alarms that persist.", "persist")
        self.model, self.past, self._columns = model, past, columns_of(model)
        self.persist, self._runs = persist, Counter[str]()

    def predict(
        self,
        rows: pd.DataFrame,
        *,
        probabilities: bool = False,
        blame: bool = False,
        threshold: Threshold = None,
        interval: float | None = None,
    ) -> pd.DataFrame:
        """Return a table with the index of ``rows``, and the columns of ``saestack predict``.

        ``probabilities`` adds each class's, or a detector's score, and ``blame`` the column most
        to blame for that. ``threshold`` is as in `evaluate`. ``interval`` adds a regressor's
        bounds, which hold this share of the targets.
        """
        names = self._columns.input_names if isinstance(rows, np.ndarray) else None
        table = pd.DataFrame([rows] if isinstance(rows, pd.Series) else rows, columns=names)
        asked = probabilities, blame, threshold, interval
        return self.apply(table, lambda model, X: predictions(model, X, *asked))

    def apply(self, rows: pd.DataFrame, job: Job) -> Any:
        """Return ``job(model, features)``, emptied for the rows that can't be answered for."""
        columns, table = self._columns, Table(rows)
        if not len(rows):  # a poll that found nothing new
            return job(self.model, Encoded(self.model.scaling_.offset[None], None))[:0]
        if self.past is not None and isinstance(columns, WindowEncoder):
            table = Table(columns.with_past(self.past, rows))
        start = table.n_rows - len(rows)
        matrix = features_of(columns, table, np.arange(start, table.n_rows))[:]
        is_whole = whole_rows(columns, table, start)
        self.past = columns.past(table.frame) if isinstance(columns, WindowEncoder) else None
        self.model._watched(matrix, rows)
        if not is_whole.all():
            matrix = np.where(is_whole[:, None], matrix, self.model.scaling_.offset)
        result = job(self.model, Encoded(matrix, None))
        if isinstance(result, pd.DataFrame):
            if self.persist > 1:
                is_flagged = result["outlier"].to_numpy(bool)[is_whole]
                result.loc[is_whole, "outlier"] = self._alarms(rows[is_whole], is_flagged)
            return _emptied(result, is_whole).set_axis(rows.index)
        if sparse.issparse(result) and not is_whole.all():
            return sparse.diags_array(is_whole.astype(result.dtype)) @ result
        return result

    def _alarms(self, rows: pd.DataFrame, is_flagged: Mask) -> Targets:
        group, runs = reading_of(self.model).get("group"), np.zeros(len(rows), np.int64)
        keys = rows[group].astype(str) if group in rows else np.full(len(rows), "")
        for key, own in rows.groupby(keys, dropna=False).indices.items():
            steps = np.arange(len(own))
            last_calm = np.where(is_flagged[own], -1 - self._runs[key], steps)
            runs[own] = steps - np.maximum.accumulate(last_calm)
            self._runs[key] = runs[own[-1]]
        return (runs >= self.persist).astype(np.int64)


def predictions(
    model: Estimator,
    X: Encoded,
    probabilities: bool = False,
    blame: bool = False,
    threshold: Threshold = None,
    interval: float | None = None,
) -> pd.DataFrame:
    """The `Job` of ``predict``. The prediction is the last column."""
    outcome = Outcome(model, X, threshold=threshold)
    if outcome.task == "features":
        raise ValueError(
            "The model was trained without a target, so it predicts nothing. Encode or "
            "reconstruct with it, or fit one with a target or for outliers."
        )
    if threshold is not None:
        binary_cut(model, threshold)
    if blame and outcome.task != "outliers":
        raise ParameterError("Only a model of outliers has columns to blame.", "task")
    if interval is not None and outcome.task != "regress":
        raise ParameterError("Only a regression has intervals.", "interval")
    if outcome.task == "outliers":
        found: dict[str, object] = {"outlier_score": outcome.predictions} if probabilities else {}
        if blame:
            shares = pd.DataFrame(model.column_shares(X).T).groupby(columns_of(model).sources).sum()
            found |= {"blame": shares.idxmax(), "blame_share": shares.max()}
        return pd.DataFrame(found | {"outlier": outcome.is_flagged.astype(np.int64)})
    if outcome.task == "classify":
        shown = zip(model.classes_, outcome.probabilities.T, strict=True) if probabilities else ()
        found = {f"probability_{label}": column for label, column in shown}
        return pd.DataFrame(found | {"prediction": outcome.predictions})
    if probabilities:
        raise ParameterError("A regression has no probabilities or scores.", "probabilities")
    values = outcome.predictions.reshape(len(outcome.predictions), -1)
    names = getattr(model, "target_names_", range(values.shape[1]))
    suffixes = [f"_{name}" for name in names] if outcome.predictions.ndim > 1 else [""]
    parts = {"prediction": values}
    if interval is not None:
        margin = model._margin(interval)
        parts = {"lower": values - margin, "upper": values + margin} | parts
    return pd.DataFrame(
        {kind + end: part[:, i] for kind, part in parts.items() for i, end in enumerate(suffixes)}
    )


def verdicts(
    model: Estimator, segments: Iterable[pd.DataFrame], *, probabilities: bool = False
) -> pd.DataFrame:
    """One row a recording: its segments' mean probabilities or predictions, or majority flag."""
    live, has_classes = Live(model), task_of(model) == "classify"
    job = partial(predictions, probabilities=probabilities or has_classes)
    found = pd.concat(live.apply(part, job).set_axis(part[RECORDING_COLUMN]) for part in segments)
    found = found.drop(columns="prediction") if has_classes else found
    means = found.astype(float).groupby(level=0, sort=False).mean()
    if has_classes:
        best = model.classes_[means.to_numpy().argmax(axis=1)]
        means = (means if probabilities else means[[]]).assign(prediction=best)
    elif task_of(model) == "outliers":
        share = means.pop("outlier")
        means = means.assign(outlier_share=share, outlier=(share > 0.5).astype(np.int64))
    return means.reset_index()


def _emptied(result: pd.DataFrame, is_whole: Mask) -> pd.DataFrame:
    if is_whole.all():
        return result
    # Types that can be empty, so that class 3 doesn't become 3.0.
    exact = [name for name, dtype in result.dtypes.items() if dtype.kind in "biuO"]
    result[exact] = result[exact].convert_dtypes()
    return result[is_whole].reindex(result.index)
