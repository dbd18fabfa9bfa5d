"""Scores, the linear baselines to read them against, and how both are printed."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import metrics
from threadpoolctl import threadpool_limits

from saestack.cli.messages import count, say
from saestack.cli.tasks import task_of
from saestack.estimators.evaluation import Evaluation
from saestack.network.distance import Distance

_NAMES = {"r2": "R²", "roc_auc": "ROC AUC", "rmse": "RMSE"}
# Beyond these a linear model gains little, and would take more time and memory than the network.
_BASELINE_ROWS, _BASELINE_VALUES = 100_000, 40_000_000
_STREAMED_BASELINE_VALUES = 4_000_000


def scores(model: Any, X: Any, y: Any) -> dict[str, Any]:
    """Return the scores that suit the model's task, the main one first."""
    task = task_of(model)
    if task == "features":
        score = float(model.score(X))
        return {"variance_explained": None if np.isnan(score) else score}
    if task == "regress":
        predicted = np.asarray(model.predict(X))
        unit = _unit(y)
        y, predicted = y / unit, predicted / unit
        errors = unit * metrics.root_mean_squared_error(y, predicted, multioutput="raw_values")
        rmse = errors.tolist() if len(errors) > 1 else float(errors[0])
        return {"r2": float(metrics.r2_score(y, predicted)) if len(y) > 1 else None, "rmse": rmse}
    if task == "classify":
        is_right = np.asarray(model.predict(X)).astype(object) == y.astype(object)
        classes = pd.factorize(y)[0]
        recalls = np.bincount(classes, is_right) / np.bincount(classes)
        return {"accuracy": float(is_right.mean()), "balanced_accuracy": float(recalls.mean())}
    margin, is_outlier = -np.asarray(model.decision_function(X)), y == 1
    found, false = margin[is_outlier] > 0, margin[~is_outlier] > 0
    return {
        "roc_auc": float(metrics.roc_auc_score(y, margin)) if len(found) and len(false) else None,
        "detection_rate": float(found.mean()) if len(found) else None,
        "false_alarm_rate": float(false.mean()) if len(false) else None,
    }


def baseline(
    model: Any, X: Any, y: Any, X_held: NDArray[Any], y_held: Any
) -> tuple[str, float | None]:
    """Train a plain linear model on the same features. Return its name and its held-out score."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MaxAbsScaler, StandardScaler

    task, sampled = task_of(model), ""
    n_values = _BASELINE_VALUES // (4 if task == "regress" else 1)  # ridge takes an SVD in float64
    if not isinstance(X, np.ndarray):
        n_values = _STREAMED_BASELINE_VALUES
    limit = min(max(n_values // X.shape[1], 5000), _BASELINE_ROWS)
    if X.shape[0] > limit:
        rows = np.sort(np.random.default_rng(0).choice(X.shape[0], limit, replace=False))
        X, y, sampled = X[rows], None if y is None else y[rows], f" on {limit:,} of the rows"
    X = X[:]  # reads rows that are still on disk
    if task == "features" or model.scaling_.method == "common":
        X, X_held = (model.scaling_.transform(part, np.float32) for part in (X, X_held))
        mean = X.mean(axis=0, dtype=float).astype(np.float32)
        X, X_held = X - mean, X_held - mean
    else:
        scaler = make_pipeline(MaxAbsScaler(), StandardScaler()).fit(X)  # 1e200² would overflow
        X, X_held = scaler.transform(X), scaler.transform(X_held)
    if task == "classify":
        if len(np.unique(y)) < 2:
            return "logistic regression", None
        # Its many small steps are slower on threads, and far slower when the cores are busy.
        with warnings.catch_warnings(), threadpool_limits(1):
            warnings.simplefilter("ignore", UserWarning)  # such as of a slow last few digits
            linear = LogisticRegression(max_iter=300, tol=1e-4 if X.size < 5e6 else 1e-3).fit(X, y)
        return f"logistic regression{sampled}", float((linear.predict(X_held) == y_held).mean())
    if task == "regress":
        y, y_held = y / _unit(y), y_held / _unit(y)
        ridge = RidgeCV(np.logspace(-4, 4, 17), alpha_per_target=y.ndim > 1).fit(X.astype(float), y)
        return f"ridge regression{sampled}", float(ridge.score(X_held, y_held))
    if task == "outliers":
        area = metrics.roc_auc_score(y_held, Distance.of(X).squared(X_held))
        return f"Mahalanobis distance{sampled}", float(area)
    size = getattr(model, "k_", min(model.hidden_layer_sizes_))
    if size >= min(X.shape) or not X_held.var(axis=0).any():
        return "PCA", None  # as many components as columns would reconstruct anything
    pca = PCA(size, random_state=0).fit(X)
    error = np.square(pca.inverse_transform(pca.transform(X_held)) - X_held).mean(dtype=float)
    explained = 1 - error / X_held.var(axis=0, dtype=float).mean()
    return f"PCA with {count(size, 'component')}{sampled}", float(explained)


def _unit(y: NDArray[Any]) -> Any:
    """A power of two near each target's size, in which its squares neither overflow nor vanish."""
    return np.ldexp(1.0, np.frexp(abs(y).max(axis=0))[1] - 1)


def name_of(metric: str) -> str:
    return _NAMES.get(metric, metric.replace("_", " "))


def formatted(metric: str, score: Any) -> str:
    if score is None:
        return "not defined on these rows"
    if metric == "rmse":
        return ", ".join(f"{each:.4g}" for each in np.ravel(score))
    return f"{score:.3f}" if metric in _NAMES else f"{score:.2%}"


def print_evaluation(found: Evaluation) -> None:
    say("Score", f"{name_of(found.metric)} on {found.n_rows:,} rows {found.rows}")
    is_tuned = found.before_fine_tuning is not None
    for name, score in [
        ("before fine-tuning", found.before_fine_tuning),
        ("after fine-tuning" if is_tuned else "this model", found.score),
        (f"baseline: {found.baseline_name}", found.baseline_score),
    ]:
        if score is not None:
            say("", f"{formatted(found.metric, score):>7}  {name}")
