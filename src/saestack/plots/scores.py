"""A model's score on the rows of a report, beside a plain baseline on the same rows."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.utils.extmath import randomized_svd

from saestack.estimators.evaluation import Evaluation
from saestack.plots.drawing import count
from saestack.plots.trial import Trial


def measure(trial: Trial, rows: str) -> Evaluation | None:
    """None where the rows lack the labels, or the variance, that a score needs."""
    if trial.task == "features":
        if not any((block != trial.sample[0]).any() for _, block in trial.blocks()):
            return None
        score = trial.network.score(trial.as_input)
        return Evaluation(
            "variance_explained", score, None, *_linear_code(trial), trial.n_rows, rows
        )
    n_rows = int(trial.is_labelled.sum())
    if trial.task == "outliers":
        if trial.is_outlier is None:
            return None
        score = float(roc_auc_score(trial.is_outlier, trial.predictions[trial.is_labelled]))
        return Evaluation("roc_auc", score, None, "guessing at random", 0.5, n_rows, rows)
    if not n_rows or (trial.task == "regress" and not np.ptp(trial.targets[1], axis=0).any()):
        return None
    before = None
    if any(stage.name == "fine-tuning" for stage in trial.model.stages_):
        before = _supervised_score(trial.before_fine_tuning())
    score = _supervised_score(trial)
    if trial.task == "regress":
        return Evaluation("r2", score, before, "always guessing the mean", 0.0, n_rows, rows)
    commonest = float(np.bincount(trial.classes[1]).max() / n_rows)
    baseline = "always guessing the commonest class"
    return Evaluation("accuracy", score, before, baseline, commonest, n_rows, rows)


def as_text(metric: str, score: float) -> str:
    """A score that falls short of perfect is never rounded up to it."""
    score = 0.999 if 0.999 < score < 1 else score
    return format(score, "z.3f" if metric in ("r2", "roc_auc") else "z.1%").replace("-", "−")


def _supervised_score(trial: Trial) -> float:
    if trial.task == "regress":
        return float(r2_score(*trial.targets[1:]))
    _, true, predicted = trial.classes
    return float((true == predicted).mean())


def _linear_code(trial: Trial) -> tuple[str, float]:
    """PCA that keeps as many numbers a row as the model does, unless that is all there are."""
    model = trial.model
    size = getattr(model, "k_", min(model.hidden_layer_sizes_))
    sample = model.scaling_.transform(trial.sample, np.float32)
    if size >= min(sample.shape[1], len(sample) // 2):
        return "always guessing the average row", 0.0
    mean = sample.mean(axis=0)
    directions = randomized_svd(sample - mean, size, n_iter=3, random_state=0)[2].T
    lost, squares, sums = 0.0, 0.0, np.zeros(len(mean))
    for _, block in trial.blocks():
        x = model.scaling_.transform(block, np.float32) - mean
        length = _squared_length(x)
        lost, squares = lost + length - _squared_length(x @ directions), squares + length
        sums += x.sum(axis=0)
    variance = squares - float(sums @ sums) / trial.n_rows
    return f"PCA with {count(size, 'component')}", 1 - lost / variance if variance > 0 else 0.0


def _squared_length(x: Any) -> float:
    return float(np.einsum("ij,ij->i", x, x).sum(dtype=np.float64))
