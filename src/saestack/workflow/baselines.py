"""What plainer models score on the same rows: a linear one, boosted trees, or a mere guess."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits

from saestack.compute.arrays import Floats, column_sums, squared_norm
from saestack.compute.sparse import SparseBlock
from saestack.data.inputs import Inputs
from saestack.data.sources import Matrix
from saestack.data.targets import without_slips
from saestack.estimators.evaluation import Scores
from saestack.network.distance import Distance
from saestack.network.spectrum import principal_directions
from saestack.network.topk_start import Crowd
from saestack.workflow.messages import count
from saestack.workflow.outcome import Outcome, roc_auc, unit_of

# Beyond these a baseline gains little, and would take more time and memory than the network.
_MOST_ROWS, _MOST_VALUES, _MOST_STREAMED_VALUES = 100_000, 40_000_000, 4_000_000
_MOST_TREE_COLUMNS = 1000  # features times outputs, since each output has trees of its own
_MOST_TREE_VALUES = 10_000_000
_BLOCK_CELLS = 2**22


def trained(outcome: Outcome, held: Matrix, train: Matrix, y: Any) -> dict[str, Scores]:
    """Train on the model's own training rows, and score on the `held` rows of its outcome."""
    n_values = _MOST_VALUES // (4 if outcome.task == "regress" else 1)  # ridge takes an SVD
    n_values = n_values if isinstance(train, np.ndarray) else _MOST_STREAMED_VALUES
    limit = min(max(n_values // train.shape[1], 5000), _MOST_ROWS)
    is_sparse = isinstance(train, SparseBlock)
    x, sampled_y, which = _at_most(_MOST_ROWS if is_sparse else limit, train, y)
    if is_sparse and outcome.task == "outliers":
        return guessed(outcome, held, x)
    if outcome.task == "features":
        return {name + which: s for name, s in _principal_components(outcome, held, x).items()}
    scaled, scaled_held = _standardised(outcome.model.inputs_, x, held[:])
    if outcome.task == "outliers":
        area = roc_auc(outcome.labels == 1, Distance.of(scaled).squared(scaled_held))
        return {f"Mahalanobis distance{which}": {"roc_auc": area}}
    name, linear, trees, n_trees = _supervised(outcome, x, sampled_y)
    found = {name + which: _scores(outcome, linear, scaled, sampled_y, scaled_held)}
    if (width := x.shape[1] * n_trees) <= _MOST_TREE_COLUMNS:
        x, sampled_y, which = _at_most(min(limit, _MOST_TREE_VALUES // width), train, y)
        used = ~np.isnan(x).all(axis=0)  # trees read the gaps themselves
        scores = _scores(outcome, trees, x[:, used], sampled_y, held[:][:, used])
        found[f"boosted trees{which}"] = scores
    return found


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


def _at_most(limit: int, x: Matrix, y: Any) -> tuple[Floats, Any, str]:
    """The rows in memory, or a sample with every class; and words that say which."""
    if x.shape[0] <= limit:
        return x[:], y, ""
    rows = np.sort(np.random.default_rng(0).choice(x.shape[0], limit, replace=False))
    if y is not None and y.dtype.kind != "f":
        rows = np.union1d(rows, np.unique(y, return_index=True)[1])
    return x[rows], None if y is None else y[rows], f" on {limit:,} of the rows"


def _supervised(
    outcome: Outcome, x: Floats, y: Any
) -> tuple[str, BaseEstimator, BaseEstimator, int]:
    """The linear model's name, that model, the boosted trees, and their number in each round."""
    if outcome.task == "classify":
        linear = LogisticRegression(max_iter=300, tol=1e-4 if x.size < 5e6 else 1e-3)
        trees = HistGradientBoostingClassifier(random_state=0, early_stopping=False)
        n_classes = len(outcome.model.classes_)
        return "logistic regression", linear, trees, n_classes if n_classes > 2 else 1
    ridge = RidgeCV(np.logspace(-4, 4, 17), alpha_per_target=y.ndim > 1)
    ridge = Ridge() if isinstance(x, SparseBlock) else ridge
    boosted, unit = HistGradientBoostingRegressor(random_state=0), unit_of(y)
    linear, trees = (
        TransformedTargetRegressor(
            each, func=lambda v: v / unit, inverse_func=lambda v: v * unit, check_inverse=False
        )
        for each in (ridge, MultiOutputRegressor(boosted) if y.ndim > 1 else boosted)
    )
    return "ridge regression", linear, trees, y[0].size


def _scores(outcome: Outcome, baseline: BaseEstimator, x: Floats, y: Any, held: Floats) -> Scores:
    weight = None
    # Their many small steps are slower on threads, and far slower when the cores are busy.
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", UserWarning)  # such as of a slow last few digits
        if outcome.task == "classify":
            weight = compute_sample_weight(outcome.model.class_weight, y)
        else:  # the model is spared the slips too, and has warned of them
            x = x.astype(float, copy=False)
            y = without_slips(y.reshape(len(y), -1), np.ones(len(y), bool)).reshape(y.shape)
        return Outcome(baseline.fit(x, y, sample_weight=weight), held, outcome.y).scores


def _standardised(inputs: Inputs, train: Floats, held: Floats) -> list[NDArray[Any]]:
    """Both centred, in each column's deviation; or for pixels, in the model's common scale."""
    is_common, filled = inputs.scaling.method == "common", [*map(inputs.filled, (train, held))]
    if isinstance(train, SparseBlock):  # likewise for sparse rows, which centring would fill
        blocks = [inputs.scaling.transform(x) for x in filled]
        return [x.stored if isinstance(x, SparseBlock) else x for x in blocks]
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
    directions = principal_directions(x - mean, size, np.random.default_rng(0))
    kept, squares, sums = 0.0, 0.0, np.zeros(len(mean))
    for start in range(0, held.shape[0], step):
        x = inputs.scaling.transform(inputs.filled(held[start : start + step]), np.float32)
        x = (x[crowd.holds(x)] if crowd else x) - mean
        n_rows += len(x)
        kept += float(np.square(x @ directions).sum(dtype=float))
        squares, sums = squares + float(squared_norm(x)), sums + column_sums(x)
    variance = squares - float(sums @ sums) / max(n_rows, 1)
    explained = 1 - (squares - kept) / variance if variance > 0 else 0.0
    return {f"PCA with {count(size, 'component')}": {"variance_explained": explained}}
