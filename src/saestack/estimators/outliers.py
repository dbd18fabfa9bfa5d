"""Find rows that are unlike the normal ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from saestack.compute.arrays import to_numpy
from saestack.compute.chunked import FEW_ROWS
from saestack.compute.rows import Block, Rows
from saestack.data.inputs import Inputs
from saestack.data.matrices import as_rows, check_weights, refuse_non_finite
from saestack.data.scaling import Floats
from saestack.data.sources import Matrix
from saestack.estimators.autoencoder import DecoderMixin
from saestack.estimators.base import Estimator
from saestack.estimators.layerwise import LayerwiseMixin, keep_stack, plan_stack
from saestack.network.distance import Distance
from saestack.network.layers import Layer, forward
from saestack.training import defaults, logs
from saestack.training.copies import find_originals
from saestack.training.holdout import held_out_mask
from saestack.training.settings import chosen
from saestack.training.stack import train_stack
from saestack.training.trainer import Solver, Trainer

Mask = NDArray[np.bool_]

_SAMPLE_ELEMENTS = 2**23
_THRESHOLD_ROWS = 2**18
_ORDER_ROWS = 2048


class _Scorer(NamedTuple):
    """Scores a block from its scaled rows and their codes."""

    decoders: Sequence[Layer]
    residual: Distance
    code: Distance

    def scores(self, x: Floats, codes: Floats) -> Floats:
        residual = x - forward(self.decoders, codes)
        return -np.sqrt(self.residual.squared(residual) + self.code.squared(codes))

    def shares(self, x: Floats, codes: Floats) -> Floats:
        decoded = forward(self.decoders, codes)
        # Unusual codes are blamed on the columns in which they decode to something unusual.
        unusual = np.square(decoded - forward(self.decoders, self.code.mean[None]), dtype=float)
        parts = self.residual.by_column(x - decoded)
        parts += _as_shares(unusual) * self.code.squared(codes)[:, None]
        return _as_shares(parts)


def _as_shares(parts: Floats) -> Floats:
    parts = parts + 1e-300
    return np.asarray(parts / parts.sum(axis=1, keepdims=True))


@dataclass(eq=False, repr=False)
class AutoencoderOutlierDetector(LayerwiseMixin, DecoderMixin, Estimator):
    """Learn what normal rows are like, then flag new rows that differ (novelty detection).

    A row is unusual if the autoencoder can't reconstruct it, or if its codes are unusual. Its
    distance is √(d²(residual) + d²(codes)), where d is the Mahalanobis distance among normal rows.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto", default="auto"
        "auto" is one layer.
    contamination : float, default=0.05
        The share of fresh normal rows that ``predict`` should flag: the rate of false alarms.
    validation_fraction : float, default=0.25
        The share of rows kept out of training, to set the threshold on.
    validation_split : {"auto", "random", "last"}, default="auto"
        "auto" is "random" unless rows resemble their neighbours, as in a time series. It then
        holds out the end of each fifth, and allows for slow drifts by four trial fits that each
        leave out a quarter. With ``groups`` in ``fit``, whole groups are held out.

    Other Parameters
    ----------------
    **others
        As in `StackedAutoencoder`, but ``sparsity_target`` is 0.1.

    Attributes
    ----------
    offset_ : float
        The threshold: ``decision_function`` is ``score_samples`` less this.
    validation_split_ : str
        "random", "last", or "runs" for a time series.
    residual_distance_, code_distance_ : Distance
        The two Mahalanobis distances. Each has a ``mean``, and ``squared(rows)`` gives d².
    layers_, coefs_, intercepts_, scaling_, columns_, stages_, diagnostics_
        As in `StackedAutoencoder`.

    Examples
    --------
    >>> import numpy as np
    >>> normal = np.random.default_rng(0).normal(size=(500, 3))
    >>> detector = AutoencoderOutlierDetector(random_state=0).fit(normal)
    >>> detector.predict([[0, 0, 0], [0, 9, 0]]).tolist()
    [1, -1]
    """

    _: KW_ONLY
    sparsity_target: float | Sequence[float] = 0.1
    fine_tune: bool = False
    fine_tune_weight_decay: float | str = "auto"
    fine_tune_max_iter: int | str = "auto"
    contamination: float = 0.05
    validation_fraction: float = 0.25
    validation_split: str = "auto"

    novelty = True  # as in LocalOutlierFactor: it is for new rows, so there is no fit_predict

    def fit(
        self,
        X: object,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from rows that are all, or nearly all, normal. ``y`` is ignored."""
        with self._training(afresh=not self.warm_start) as trainer:
            self.inputs_ = vars(self).get("inputs_") or Inputs.learn(X)
            matrix, untrained = self._matrix(X), copy(self)
            weight = check_weights(sample_weight, matrix.shape[0])
            is_held = self._hold_out(trainer, matrix, groups)
            threshold = self._threshold(self._learn(trainer, matrix, weight, ~is_held, is_held))
            if self.validation_split_ == "runs":
                threshold = untrained._allow_for_drift(threshold, trainer, matrix, weight)
            # A hair more, so that rounding doesn't decide on rows that repeat one at the threshold.
            self.offset_ = -(1.0001 * threshold + 0.01)
        return self

    def score_samples(self, X: object) -> Floats:
        """Return minus each row's distance: the lower, the more abnormal."""
        return self._apply(X, self._network.encoders, self._scorer.scores, float)

    def decision_function(self, X: object) -> Floats:
        """Return scores that are negative for outliers and positive for normal rows."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: object) -> NDArray[np.int64]:
        """Return 1 for each normal row and −1 for each outlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def column_shares(self, X: object) -> Floats:
        """Return each column's share of each row's squared distance. Each row adds up to 1.

        For a DataFrame the columns are those in ``columns_.feature_names``.
        """
        return self._apply(X, self._network.encoders, self._scorer.shares)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        return tags

    @property
    def _scorer(self) -> _Scorer:
        return _Scorer(self.network_.top, self.residual_distance_, self.code_distance_)

    def _hold_out(self, trainer: Trainer, matrix: Matrix, groups: ArrayLike | None) -> Mask:
        n_rows, fraction, rng = matrix.shape[0], self.validation_fraction, trainer.rng()
        split = self.validation_split_ = chosen(self.validation_split, "random")
        if self.validation_split == "auto" and groups is None:
            first = self.inputs_.filled(matrix[:_ORDER_ROWS])
            if logs.is_log(first[np.isfinite(first).all(axis=1)]):  # the others are refused later
                self.validation_split_ = "runs"
                return logs.ends_of_parts(n_rows, fraction)
        originals = find_originals(Rows(trainer.runner.on_host(), matrix))
        return held_out_mask(
            n_rows, fraction, split, groups=groups, originals=originals, random_state=rng
        )

    def _learn(
        self, trainer: Trainer, matrix: Matrix, weight: Floats | None, seen: Mask, unseen: Mask
    ) -> Floats:
        """Train on the `seen` rows, measure what is normal, and return the `unseen` distances."""
        counts = np.ones(len(seen)) if weight is None else weight
        if not (counts[seen].any() and counts[unseen].any()):
            raise ValueError("Too few rows have a weight above zero to hold some out.")
        is_fresh = not self.__sklearn_is_fitted__()
        data = self._scale(trainer, self.inputs_, matrix, counts * seen, learns=is_fresh)
        rows = replace(data.rows, weight=None) if weight is None else data.rows
        plan = plan_stack(self, [defaults.layer_width(rows.n_columns)], Solver(self.solver))
        keep_stack(self, train_stack(trainer, plan, replace(data, rows=rows)))
        size = max(_SAMPLE_ELEMENTS // max(rows.n_columns, 256), 1024)
        x = to_numpy(rows.sample(size, trainer.rng()).block().x)
        self.code_distance_ = Distance.of(forward(self._network.encoders, x))
        self.residual_distance_ = Distance.of(x - self.network_.forward(x))
        prepare, index = self.inputs_.prepare(), np.flatnonzero(counts * unseen)
        held = as_rows(trainer.runner.on_host(), matrix, prepare=prepare, index=index)
        held = held.sample(_THRESHOLD_ROWS, trainer.rng())
        return -np.concatenate(held.map(self._score_block, self.hidden_layer_sizes_[0]))

    def _allow_for_drift(
        self, threshold: float, trainer: Trainer, log: Matrix, weight: Floats | None
    ) -> float:
        """Raise the threshold to that of rows which are far in time from any training row.

        Short runs share their slow drifts with the rows around them, and fresh rows won't. So
        trial models each leave out a whole quarter of the log, which is thinned if it is long.
        """
        counted = np.arange(log.shape[0]) if weight is None else np.flatnonzero(weight)
        stride = -(-len(counted) // FEW_ROWS)
        x, weight = log[counted[::stride]], None if weight is None else weight[counted[::stride]]
        x = self.inputs_.filled(x)
        refuse_non_finite(x)
        if not logs.is_log(x, lag=-(-len(x) // 100)):  # it forgets well within a run
            return threshold

        def distances(seen: Mask, unseen: Mask) -> Floats:
            with trainer.aside(trainer.seed) as aside:
                return copy(self)._learn(aside, x, weight, seen, unseen)

        far = [distances(*fold) for fold in logs.folds(x) if not trainer.interrupted]
        if trainer.interrupted:
            return threshold
        near = threshold
        if stride > 1:  # thinning changes the distances too, so compare like with like
            is_held = logs.ends_of_parts(len(x), self.validation_fraction)
            near = self._threshold(distances(~is_held, is_held))
        return threshold * max(1, self._threshold(np.concatenate(far)) / max(near, 1e-9))

    def _score_block(self, block: Block) -> Floats:
        return self._scorer.scores(block.x, forward(self._network.encoders, block.x))

    def _threshold(self, distances: Floats) -> float:
        """The distance that a fresh normal row exceeds with probability `contamination`."""
        # A fresh row beats the kth largest of n with probability k/(n + 1): Weibull's quantile.
        threshold = np.quantile(distances, 1 - self.contamination, method="weibull")
        shortfall = 1 / (self.contamination * (len(distances) + 1))
        if shortfall > 1:  # too few rows to see that far, so take the tail to be exponential
            start = np.quantile(distances, 0.75)
            threshold += (distances[distances >= start] - start).mean() * np.log(shortfall)
        return float(threshold)
