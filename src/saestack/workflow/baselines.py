"""What plainer models score on the same rows: a linear one, boosted trees, or PCA."""

import warnings
from collections.abc import Iterator
from copy import copy

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits

from saestack.compute.arrays import Floats
from saestack.compute.sparse import SparseBlock
from saestack.data.inputs import Encoded, Inputs
from saestack.data.sources import Matrix
from saestack.data.targets import without_slips
from saestack.estimators.base import Estimator
from saestack.estimators.evaluation import Scores
from saestack.network.distance import Distance
from saestack.network.layers import Dense
from saestack.network.network import Network
from saestack.network.spectrum import principal_directions
from saestack.network.topk_start import Crowd
from saestack.workflow.messages import count
from saestack.workflow.outcome import Fold, Outcome, unit_of
from saestack.workflow.tasks import Targets, task_of

# Beyond these a baseline gains little, and would take more time and memory than the network.
_MOST_ROWS, _MOST_VALUES, _MOST_STREAMED_VALUES = 100_000, 40_000_000, 4_000_000
_MOST_TREE_COLUMNS = 1000  # features times outputs, since each output has trees of its own
_MOST_TREE_VALUES = 10_000_000


class _Mahalanobis(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, distance: Distance) -> None:
        self.distance = distance

    def score_samples(self, X: Floats) -> Floats:
        return -self.distance.squared(X)


def trained(model: Estimator, train: Matrix, y: Targets | None, held: Floats) -> dict[str, Fold]:
    """Each baseline, trained on the model's own rows, with the `held` rows as it takes them."""
    task, is_sparse = task_of(model), isinstance(train, SparseBlock)
    n_values = _MOST_VALUES // (4 if task == "regress" else 1)  # ridge takes an SVD
    n_values = n_values if isinstance(train, np.ndarray) else _MOST_STREAMED_VALUES
    limit = min(max(n_values // train.shape[1], 5000), _MOST_ROWS)
    x, known, which = _at_most(_MOST_ROWS if is_sparse else limit, train, y)
    if task == "features":
        return {name + which: (pca, Encoded(held, None)) for name, pca in with_pca(model, x)}
    if task == "outliers" and is_sparse:
        return {}
    scaled, scaled_held = _standardised(model.inputs_, x, held)
    if y is None:
        return {f"Mahalanobis distance{which}": (_Mahalanobis(Distance.of(scaled)), scaled_held)}
    if task == "classify":
        name, n_classes = "logistic regression", len(model.classes_)
        linear = LogisticRegression(max_iter=300, tol=1e-4 if x.size < 5e6 else 1e-3)
        trees = HistGradientBoostingClassifier(random_state=0, early_stopping=False)
        width = x.shape[1] * (n_classes if n_classes > 2 else 1)
    else:
        name, width, penalties = "ridge regression", x.shape[1] * y[0].size, np.logspace(-4, 4, 17)
        linear = Ridge() if is_sparse else RidgeCV(penalties, alpha_per_target=y.ndim > 1)
        trees = HistGradientBoostingRegressor(random_state=0)
        trees = MultiOutputRegressor(trees) if y.ndim > 1 else trees
    found: dict[str, Fold] = {name + which: (_fitted(linear, model, scaled, known), scaled_held)}
    if width <= _MOST_TREE_COLUMNS:
        x, known, which = _at_most(min(limit, _MOST_TREE_VALUES // width), train, y)
        used = ~np.isnan(x).all(axis=0)  # trees read the gaps themselves
        found[f"boosted trees{which}"] = _fitted(trees, model, x[:, used], known), held[:, used]
    return found


def scores(outcome: Outcome, rivals: list[dict[str, Fold]]) -> dict[str, Scores]:
    """Those of the baselines that every fold of the outcome has."""
    names = [name for name in rivals[0] if all(name in fold for fold in rivals)]
    with threadpool_limits(1, "openmp"):
        return {name: outcome.rival([fold[name] for fold in rivals]).scores for name in names}


def with_pca(model: Estimator, train: Floats) -> Iterator[tuple[str, Estimator]]:
    """The model with PCA in place of its layers, so that both are scored in the very same way.

    It keeps as many numbers a row as the model does. There is none if that is all there are.
    """
    pca, size = copy(model), min(model.hidden_layer_sizes_)
    x = model.inputs_.prepare(np.float32)(train)
    if hasattr(model, "k_"):  # on the rows that its own score counts
        size = model.k_ or max(1, round((model.transform(train) != 0).sum() / len(x)))
        x = x[Crowd.of(x).holds(x)]
    if size < min(x.shape[1], len(x) // 2):
        mean = x.mean(axis=0)
        axes = principal_directions(x - mean, size, np.random.default_rng(0))
        layers = Dense(axes, -mean @ axes, "linear"), Dense(axes.T, mean, "linear")
        pca.network_ = Network(layers, 1)
        yield f"PCA with {count(size, 'component')}", pca


def _at_most(limit: int, x: Matrix, y: Targets | None) -> tuple[Floats, Targets, str]:
    """The rows in memory, or a sample with every class; and words that say which."""
    y = np.zeros(x.shape[0]) if y is None else y
    if x.shape[0] <= limit:
        return x[:], y, ""
    rows = np.sort(np.random.default_rng(0).choice(x.shape[0], limit, replace=False))
    if y.dtype.kind != "f":
        rows = np.union1d(rows, np.unique(y, return_index=True)[1])
    return x[rows], y[rows], f" on {limit:,} of the rows"


def _fitted(model: BaseEstimator, ours: Estimator, x: Floats, y: Targets) -> BaseEstimator:
    weight = None
    # Their many small steps are slower on threads, and far slower when the cores are busy.
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", UserWarning)  # such as of a slow last few digits
        if task_of(ours) == "classify":
            weight = compute_sample_weight(ours.class_weight, y)
        else:  # ours is spared the slips too, and has warned of them
            y = without_slips(y.reshape(len(y), -1), np.ones(len(y), bool)).reshape(y.shape)
            x, unit = x.astype(float, copy=False), unit_of(y)
            model = TransformedTargetRegressor(
                model, func=lambda v: v / unit, inverse_func=lambda v: v * unit
            )
        return model.fit(x, y, sample_weight=weight)


def _standardised(inputs: Inputs, train: Floats, held: Floats) -> list[Floats]:
    """Both centred, in each column's deviation; or for pixels, in the model's common scale."""
    is_common, filled = inputs.scaling.method == "common", [*map(inputs.filled, (train, held))]
    if isinstance(train, SparseBlock):  # likewise for sparse rows, which centring would fill
        blocks = [inputs.scaling.transform(x) for x in filled]
        return [x.stored if isinstance(x, SparseBlock) else x for x in blocks]
    unit = unit_of(filled[0])
    parts = [inputs.scaling.transform(x, np.float32) if is_common else x / unit for x in filled]
    return list(map(StandardScaler(with_std=not is_common).fit(parts[0]).transform, parts))
