"""A model's answers for some rows beside the true ones, and the scores that follow."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score

from saestack.compute.arrays import Floats, Mask
from saestack.compute.rows import Positions
from saestack.data import cells
from saestack.data.names import list_names
from saestack.data.targets import has_target
from saestack.errors import ParameterError
from saestack.estimators.evaluation import Evaluation, Scores
from saestack.workflow.loading import as_frame, is_numbered
from saestack.workflow.matching import reading_of
from saestack.workflow.tasks import Targets, as_classes, task_of

Threshold = float | tuple[object, float] | None
Fold = tuple[BaseEstimator, object]
"""A fitted model, and the rows that it answers for."""


class Outcome:
    """Any scikit-learn estimator, tried on X. Each result is computed once, and when it is needed.

    `y` may have gaps. For a detector it is 1 for an outlier among 0, or −1 among 1.
    """

    def __init__(
        self, model: BaseEstimator, X: object, y: object = None, threshold: Threshold = None
    ) -> None:
        self.model, self.X, self.task, self._threshold = model, X, task_of(model), threshold
        self.is_top_k, self.committee = hasattr(model, "k_"), getattr(model, "committee_", None)
        self._y = [] if y is None else y
        self.folds: Sequence[Fold] = [(model, X)]
        self.owner: Positions = np.zeros(1, np.intp)

    def pool(self, folds: Sequence[Fold], owner: Positions) -> Self:
        """Take each row's answer from the fold that `owner` gives for it."""
        self.folds, self.owner = folds, owner
        return self

    @cached_property
    def known(self) -> Targets:
        """The classes that any fold's model has."""
        return np.asarray(pd.unique(np.concatenate([model.classes_ for model, _ in self.folds])))

    @cached_property
    def y(self) -> pd.DataFrame:
        return as_frame(self._y)

    @cached_property
    def is_labelled(self) -> Mask:
        return has_target(self.y, getattr(self.model, "unlabeled_label", None))

    @cached_property
    def probabilities(self) -> Floats:
        def of(model: BaseEstimator, X: object) -> Floats:
            own = np.asarray(model.predict_proba(X))
            found = np.zeros((len(own), len(self.known)), own.dtype)
            found[:, pd.Index(self.known).get_indexer(model.classes_)] = own
            return found

        return self._joined([of(*fold) for fold in self.folds])

    @cached_property
    def predictions(self) -> Targets:
        """Labels, targets, or for a detector each row's distance from normal."""
        if self.task == "classify":
            return np.asarray(self.known[self._decisions])
        if self.task == "outliers":  # each fold's, on the scale of the first one's threshold
            cuts = [float(getattr(model, "offset_", 0) or 1) for model, _ in self.folds]
            own = zip(self.folds, cuts, strict=True)
            return -self._joined([m.score_samples(X) * (cuts[0] / cut) for (m, X), cut in own])
        return self._joined([model.predict(X) for model, X in self.folds])

    @property
    def is_flagged(self) -> Mask:
        return np.asarray(self.predictions > -self.model.offset_)

    @cached_property
    def classes(self) -> tuple[list[str], Positions, Positions]:
        """The model's classes and any others in y, then labelled rows' true and predicted one."""
        known, labels = class_names(self.known), pd.Series(as_classes(self._labels))
        true = cells.category_codes(labels, known)
        others, unseen = pd.factorize(labels[true < 0])
        true[true < 0] = len(known) + others
        return [*known, *map(str, unseen)], true, self._decisions[self.is_labelled]

    @cached_property
    def targets(self) -> tuple[list[str], Floats, Floats]:
        """The targets' names, then labelled rows' true and predicted values, a column each."""
        true, given = self.y[self.is_labelled], self.y.columns.tolist()
        predicted = self.predictions.reshape(len(self.y), -1)[self.is_labelled]
        if len(given) != (n := predicted.shape[1]):
            raise ValueError(f"y has {len(given)} targets, but the model predicts {n}.")
        numbered = [f"target {name}" for name in given] if n > 1 else ["target"]
        names = getattr(self.model, "target_names_", numbered if is_numbered(given) else given)
        true = true[names] if given != names and {*given} == {*names} else true
        return names, true.to_numpy(float), predicted

    @cached_property
    def is_outlier(self) -> Mask:
        """Which of the labelled rows y calls outliers."""
        if not ((values := set(self._labels)) <= {0, 1} or values <= {-1, 1}):
            raise ValueError(
                "For outliers, y must be True or 1 for an outlier and False or 0 for a normal "
                "row, or else −1 and 1 as predict gives them."
            )
        return np.asarray(self._labels == (-1 if -1 in values else 1))

    @cached_property
    def scores(self) -> Scores:
        """The scores that suit the task. There are none without the targets that it needs."""
        if self.task == "features" and hasattr(self.model, "score"):
            shares = np.array([model.score(X) for model, X in self.folds])
            return {"variance_explained": float(shares[self.owner].mean())}
        if self.task == "features" or not self.is_labelled.any():
            return {}
        if self.task == "regress":
            return regression_scores(*self.targets[1:])
        if self.task == "classify":
            return _class_scores(*self.classes[1:], self.probabilities[self.is_labelled])
        found: Scores = {"roc_auc": _roc_auc(self.is_outlier, self.predictions[self.is_labelled])}
        if hasattr(self.model, "offset_"):
            for name, kind in ("detection_rate", True), ("false_alarm_rate", False):
                flags = self.is_flagged[self.is_labelled][self.is_outlier == kind]
                found[name] = float(flags.mean()) if len(flags) else None
        return found

    @property
    def main_score(self) -> float | None:
        score = next(iter(self.scores.values()), None)
        return score if isinstance(score, float) else None

    @property
    def guess(self) -> tuple[str, float]:
        """A way to answer without the features, and its main score."""
        if self.task == "classify":
            true = self.classes[1]
            return "always guessing the commonest class", float(np.bincount(true).max() / len(true))
        is_ranking = self.task == "outliers"
        return ("guessing at random", 0.5) if is_ranking else ("always guessing the mean", 0.0)

    def rival(self, folds: Sequence[Fold]) -> "Outcome":
        """That of other models on the same rows."""
        return Outcome(*folds[0], self.y).pool(folds, self.owner)

    def evaluation(self, baselines: dict[str, Scores], n_rows: int, rows: str) -> Evaluation:
        """The main score, which must be defined, beside the baselines or else a guess."""
        assert self.main_score is not None
        metric, before, (guess, chance) = next(iter(self.scores)), None, self.guess
        is_tuned = any(stage.name == "fine-tuning" for stage in self.model.stages_)
        if is_tuned and hasattr(self.model, "before_fine_tuning"):
            before = self.rival(
                [(model.before_fine_tuning(), X) for model, X in self.folds]
            ).main_score
        baselines = baselines or {guess: {metric: chance}}
        name, linear = next(iter(baselines.items()))
        first = (name, score if isinstance(score := linear[metric], float) else None)
        return Evaluation(
            metric, self.main_score, before, *first, n_rows, rows, self.scores, baselines
        )

    def _joined(self, answers: list[Floats]) -> Floats:
        if len(answers) == 1:
            return np.asarray(answers[0])
        return np.concatenate(answers)[np.argsort(np.argsort(self.owner, kind="stable"))]

    @property
    def _labels(self) -> pd.Series:
        if self.y.shape[1] != 1:
            raise ValueError(f"y must have one label a row; it has shape {self.y.shape}.")
        return self.y.iloc[self.is_labelled, 0]

    @cached_property
    def _decisions(self) -> Positions:
        if self._threshold is None:
            return np.asarray(self.probabilities.argmax(axis=1))
        positive, cut = binary_cut(self.model, self._threshold)
        return np.where(self.probabilities[:, positive] >= cut, positive, 1 - positive)


def class_names(classes: Targets) -> list[str]:
    """The classes as a file's labels would spell them: 3, 3.0 and "3" are one label."""
    is_float = classes.dtype.kind == "f"
    return [cells.clean_text(str(int(each) if is_float else each)) for each in classes]


def binary_cut(model: BaseEstimator, threshold: float | tuple[object, float]) -> tuple[int, float]:
    """Which of two classes is predicted from what probability. By default it is the rarer."""
    if len(getattr(model, "classes_", ())) != 2:
        raise ParameterError("A threshold is for a classifier of two classes.", "threshold")
    names = class_names(model.classes_)
    usual = reading_of(model).get("rarest_class", names[1])
    label, cut = threshold if isinstance(threshold, tuple) else (usual, threshold)
    positive = int(cells.category_codes(pd.Series([label]), names)[0])
    if positive < 0 or not 0 <= cut <= 1:
        message = f"A threshold is a probability, from 0 to 1, of one of {list_names(names)}."
        raise ParameterError(message, "threshold")
    return positive, cut


def _roc_auc(is_positive: Mask, values: Floats) -> float | None:
    """The chance that a positive row has a higher value than a negative one (Mann and Whitney)."""
    n_positive, n_negative = int(is_positive.sum()), int((~is_positive).sum())
    wins = rankdata(values)[is_positive].sum() - n_positive * (n_positive + 1) / 2
    return float(wins / (n_positive * n_negative)) if n_positive and n_negative else None


def _class_scores(true: Positions, predicted: Positions, probabilities: Floats) -> Scores:
    present, counts = np.unique(true, return_counts=True)
    recalls = np.bincount(true, true == predicted)[present] / counts
    known = present[present < probabilities.shape[1]] if len(present) > 1 else ()
    areas = np.array([_roc_auc(true == each, probabilities[:, each]) for each in known])
    return {
        "accuracy": float((true == predicted).mean()),
        "balanced_accuracy": float(recalls.mean()),
        "roc_auc": float(areas.mean()) if len(areas) else None,
        "rarest_recall": float(recalls[counts == counts.min()].min()),
    }


def regression_scores(true: Floats, predicted: Floats) -> Scores:
    unit = unit_of(true)
    true, predicted = true / unit, predicted / unit
    errors = (unit * np.sqrt(np.square(true - predicted).mean(axis=0))).tolist()
    r2 = float(r2_score(true, predicted)) if np.ptp(true, axis=0).any() else None
    return {"r2": r2, "rmse": errors if len(errors) > 1 else errors[0]}


def unit_of(y: Floats) -> Floats:
    """A power of two near each column's size, in which its squares neither overflow nor vanish."""
    return np.asarray(np.ldexp(1.0, np.frexp(abs(y).max(axis=0))[1] - 1))
