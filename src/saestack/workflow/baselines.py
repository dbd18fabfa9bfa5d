"""What plainer models score on the same rows: a linear one, boosted trees, or a mere guess."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from saestack.compute.arrays import Floats
from saestack.data.inputs import Inputs
from saestack.data.sources import Matrix
from saestack.estimators.evaluation import Scores
from saestack.network.distance import Distance
from saestack.network.topk_start import Crowd
from saestack.workflow.messages import count
from saestack.workflow.outcome import Outcome, roc_auc, unit_of

# Beyond these a baseline gains little, and would take more time and memory than the network.
_MOST_ROWS, _MOST_VALUES, _MOST_STREAMED_VALUES = 100_000, 40_000_000, 4_000_000
_MOST_TREE_COLUMNS = 1000  # features times outputs, since each output has trees of its own
_BLOCK_CELLS = 2**22


def trained(outcome: Outcome, held: Matrix, train: Matrix, y: Any) -> dict[str, Scores]:
    """Train on the model's own training rows, and score on the `held` rows of its outcome."""
    n_values = _MOST_VALUES // (4 if outcome.task == "regress" else 1)  # ridge takes an SVD
    n_values = n_values if isinstance(train, np.ndarray) else _MOST_STREAMED_VALUES
    limit, sampled = min(max(n_values // train.shape[1], 5000), _MOST_ROWS), ""
    if train.shape[0] > limit:
        rows = np.sort(np.random.default_rng(0).choice(train.shape[0], limit, replace=False))
        train, y, sampled = (
            train[rows],
            None if y is None else y[rows],
            f" on {limit:,} of the rows",
        )
    if outcome.task == "features":
        found = _principal_components(outcome, held, train[:])
    elif outcome.task == "outliers":
        x, x_held = _standardised(outcome.model.inputs_, train[:], held[:])
        area = roc_auc(outcome.labels == 1, Distance.of(x).squared(x_held))
        found = {"Mahalanobis distance": {"roc_auc": area}}
    else:
        # Their many small steps are slower on threads, and far slower when the cores are busy.
        with warnings.catch_warnings(), threadpool_limits(1):
            warnings.simplefilter("ignore", UserWarning)  # such as of a slow last few digits
            found = _supervised(outcome, held[:], train[:], y)
    return {name + sampled: scores for name, scores in found.items()}


def guessed(outcome: Outcome, rows: Matrix, sample: Floats) -> dict[str, Scores]:
    """What can be had without the training rows, from those of the outcome or a `sample`."""
    if outcome.task == "features":
        return _principal_components(outcome, rows, sample)
    if outcome.task == "outliers":
        return {"guessing at random": {"roc_auc": 0.5}}
    if outcome.task == "regress":
        return {"always guessing the mean": {"r2": 0.0}}
    counts = np.bincount(outcome.classes[1])
    return {"always guessing the commonest class": {"accuracy": float(counts.max() / counts.sum())}}


def _supervised(outcome: Outcome, held: Floats, train: Floats, y: Any) -> dict[str, Scores]:
    model, weight = outcome.model, None
    if outcome.task == "classify":
        name, n_outputs = "logistic regression", len(model.classes_)
        linear = LogisticRegression(max_iter=300, tol=1e-4 if train.size < 5e6 else 1e-3)
        trees = HistGradientBoostingClassifier(random_state=0, early_stopping=False)
        weight = compute_sample_weight(model.class_weight, y)
    else:
        name, n_outputs, unit = "ridge regression", y[0].size, unit_of(y)
        ridge = RidgeCV(np.logspace(-4, 4, 17), alpha_per_target=y.ndim > 1)
        boosted = HistGradientBoostingRegressor(random_state=0)
        linear, trees = (
            TransformedTargetRegressor(
                each, func=lambda v: v / unit, inverse_func=lambda v: v * unit, check_inverse=False
            )
            for each in (ridge, MultiOutputRegressor(boosted) if y.ndim > 1 else boosted)
        )
    x, x_held = _standardised(model.inputs_, train, held)
    x = x.astype(float, copy=False) if outcome.task == "regress" else x
    found = {name: Outcome(linear.fit(x, y, sample_weight=weight), x_held, outcome.y).scores}
    if train.shape[1] * n_outputs <= _MOST_TREE_COLUMNS:
        has_values = ~np.isnan(train).all(axis=0)  # trees read the gaps themselves
        trees.fit(train[:, has_values], y, sample_weight=weight)
        found["boosted trees"] = Outcome(trees, held[:, has_values], outcome.y).scores
    return found


def _standardised(inputs: Inputs, train: Floats, held: Floats) -> list[NDArray[Any]]:
    """Both centred, in each column's deviation; or for pixels, in the model's common scale."""
    is_common, filled = inputs.scaling.method == "common", [*map(inputs.filled, (train, held))]
    unit = unit_of(filled[0])
    parts = [inputs.scaling.transform(x, np.float32) if is_common else x / unit for x in filled]
    return list(map(StandardScaler(with_std=not is_common).fit(parts[0]).transform, parts))


def _principal_components(outcome: Outcome, held: Matrix, train: Floats) -> dict[str, Scores]:
    """PCA that keeps as many numbers a row as the model does, unless that is all there are."""
    model, inputs = outcome.model, outcome.model.inputs_
    size, crowd = min(model.hidden_layer_sizes_), None
    x = inputs.scaling.transform(inputs.filled(train), np.float32)
    if outcome.is_top_k:  # on the rows that its own score counts
        size, crowd = model.k_ or max(1, round(model.transform(train).nnz / len(x))), Crowd.of(x)
        x = x[crowd.holds(x)]
    if size >= min(x.shape[1], len(x) // 2):
        return {"always guessing the average row": {"variance_explained": 0.0}}
    mean, n_rows, step = x.mean(axis=0), 0, max(_BLOCK_CELLS // x.shape[1], 1)
    directions = randomized_svd(x - mean, size, n_iter=3, random_state=0)[2].T
    kept, squares, sums = 0.0, 0.0, np.zeros(len(mean))
    for start in range(0, held.shape[0], step):
        x = inputs.scaling.transform(inputs.filled(held[start : start + step]), np.float32)
        x = (x[crowd.holds(x)] if crowd else x) - mean
        n_rows += len(x)
        kept += float(np.square(x @ directions).sum(dtype=float))
        squares, sums = squares + float(np.square(x).sum(dtype=float)), sums + x.sum(axis=0)
    variance = squares - float(sums @ sums) / max(n_rows, 1)
    explained = 1 - (squares - kept) / variance if variance > 0 else 0.0
    return {f"PCA with {count(size, 'component')}": {"variance_explained": explained}}
