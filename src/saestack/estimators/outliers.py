"""Find rows that are unlike the normal ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from saestack.compute.arrays import Floats, Mask
from saestack.compute.pieces import in_pieces, map_rows
from saestack.compute.rows import FEW_ROWS, Block, Rows
from saestack.data.inputs import Inputs
from saestack.data.matrices import as_frame, as_rows, check_weights
from saestack.data.sources import Matrix
from saestack.errors import FaultyRowsWarning
from saestack.estimators.autoencoder import DecoderMixin
from saestack.estimators.base import Estimator
from saestack.estimators.judge import Cells, Judge
from saestack.estimators.layerwise import LayerwiseMixin, keep_stack, plan_stack
from saestack.network.distance import drawn_gaps
from saestack.network.patches import Shape
from saestack.network.views import Reconstruction
from saestack.training import defaults, detection, logs
from saestack.training.copies import find_originals
from saestack.training.holdout import held_out_mask
from saestack.training.settings import chosen
from saestack.training.stack import train_stack
from saestack.training.suspects import learn_screen
from saestack.training.trainer import Solver, Trainer

_SAMPLE_ELEMENTS, _SAMPLE_ROWS = 2**23, (1024, 2**14)
_THRESHOLD_ROWS = 2**16
_BLUR = 1 / 3  # of an indicator. Without it, every row of a rare category would be far out.


@dataclass(eq=False, repr=False)
class AutoencoderOutlierDetector(LayerwiseMixin, DecoderMixin, Estimator):
    """Learn what normal rows are like, then flag new rows that differ (novelty detection).

    A row is unusual if the atoms nearest to it can't rebuild it, if one cell doesn't fit the rest,
    or if the autoencoder's residual or codes are unusual. It is judged on the cells that it has.
    One with a new category, or under half of the usual cells, is always flagged. A date later than
    any in training is not held against it.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto", default="auto"
        "auto" is one layer.
    contamination : float, default=0.05
        The share of fresh normal rows that ``predict`` should flag: the rate of false alarms.
    max_faulty : float, default=0.08
        Up to this share of the training rows are left out as faulty, with a warning, if a clear
        gulf parts them from the rest. 0 keeps them, as it should for a rare but normal state.
    validation_fraction : float, default=0.25
        The share of rows kept out of training, to set the threshold on.
    validation_split : {"auto", "random", "last"}, default="auto"
        "auto" is "random" unless rows resemble their neighbours, as in a time series. It then
        holds out the end of each fifth, and allows for slow drifts by four trial fits that each
        leave out a quarter. With ``groups`` in ``fit``, whole groups are held out.
    image_shape, signal_shape : tuple of int, optional
        As in `PatchAutoencoder`. A row is then also unusual if its pooled filter responses are,
        or a signal's spectrum.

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
    faulty_rows_ : ndarray of int
        The positions of the training rows that were left out.
    residual_distance_, code_distance_ : Distance
        The autoencoder's two Mahalanobis distances. Each has a ``mean``, and ``squared(rows)``
        gives d².
    neighbourhood_, feature_views_, balance_, least_present_
        The other views, the scale of each, and the least share of its cells that a row needs.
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
    max_faulty: float = 0.08
    validation_fraction: float = 0.25
    validation_split: str = "auto"
    image_shape: Shape | None = None
    signal_shape: Shape | None = None

    novelty = True  # as in LocalOutlierFactor: it is for new rows, so there is no fit_predict
    _takes_nan = True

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
            self.inputs_ = vars(self).get("inputs_") or _learn_inputs(X)
            matrix = self._matrix(X)
            given = check_weights(sample_weight, matrix.shape[0])
            weight = self._without_faulty_rows(trainer, matrix, given)
            is_held, untrained = self._hold_out(trainer, matrix, groups), copy(self)
            near = self._learn(trainer, matrix, weight, ~is_held, is_held)
            is_log = self.validation_split_ == "runs"
            held = [near, *(untrained._drift_trials(trainer, matrix, weight) if is_log else [])]
            self.balance_, limit = detection.learn_threshold(
                held, self.contamination, is_log=is_log
            )
            self.offset_ = -limit
        return self

    def score_samples(self, X: object) -> Floats:
        """Return minus each row's distance: the lower, the more abnormal.

        Distances grow with the logarithm of a fault's size. A few normal rows in 100 pass 1.
        """
        encoders = self._network.encoders
        if self.neighbourhood_ is None:  # a file of format 1 or 2 has only the autoencoder's view
            squared = self._reconstruction.squared
            return self._apply(X, encoders, lambda x, _: -np.sqrt(squared(x)), float)
        judge = self._judge
        scores = partial(judge.scores, self.balance_, self._alarm)
        return map_rows(scores, self._matrix(X), judge.width, self.n_jobs)

    def decision_function(self, X: object) -> Floats:
        """Return scores that are negative for outliers and positive for normal rows."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: object) -> NDArray[np.int64]:
        """Return 1 for each normal row and −1 for each outlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def column_shares(self, X: object) -> Floats:
        """Return each column's share of the blame for each row's distance. Each row adds up to 1.

        For a DataFrame the columns are those in ``columns_.feature_names``.
        """
        encoders = self._network.encoders
        if self.neighbourhood_ is None:
            shares = self._reconstruction.shares
            return self._apply(X, encoders, lambda x, _: shares(x))
        return map_rows(self._judge.shares, self._matrix(X), self._judge.width, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        return tags

    @property
    def _reconstruction(self) -> Reconstruction:
        return Reconstruction(self.network_, self.residual_distance_, self.code_distance_)

    @property
    def _judge(self) -> Judge:
        views = self._reconstruction, self.neighbourhood_, self.feature_views_
        return Judge(Cells(self.inputs_), *views, self.least_present_)

    @property
    def _alarm(self) -> float:
        """The least distance of a row that is flagged whatever its values."""
        return -2 * self.offset_

    def _without_faulty_rows(
        self, trainer: Trainer, matrix: Matrix, weight: Floats | None
    ) -> Floats:
        """The rows' weights, with 0 for those that are plainly faulty."""
        weight = np.ones(matrix.shape[0]) if weight is None else weight
        counted = as_rows(trainer.runner.on_host(), matrix, index=np.flatnonzero(weight))
        screen = learn_screen(_sample(counted, trainer.rng(), FEW_ROWS), self.max_faulty)
        if screen is None:
            self.faulty_rows_ = np.empty(0, np.intp)
            return weight
        is_faulty = np.asarray(map_rows(screen, matrix, matrix.shape[1], self.n_jobs))
        self.faulty_rows_ = np.flatnonzero(is_faulty & (weight > 0))
        message = (
            f"{len(self.faulty_rows_):,} of the {counted.n_rows:,} training rows lie far from all "
            "the rest, and were left out as faulty. Rows like them will be flagged: if they are a "
            "rare but normal state, set max_faulty to 0."
        )
        FaultyRowsWarning(message, "max_faulty").give()
        return np.where(is_faulty, 0, weight)

    def _hold_out(self, trainer: Trainer, matrix: Matrix, groups: ArrayLike | None) -> Mask:
        n_rows, fraction, rng = matrix.shape[0], self.validation_fraction, trainer.rng()
        rows = Rows(trainer.runner.on_host(), matrix)
        usual = logs.split_of(rows) if groups is None else "random"
        split = self.validation_split_ = chosen(self.validation_split, usual)
        if split == "runs":
            return logs.ends_of_parts(n_rows, fraction)
        originals = find_originals(rows)
        return held_out_mask(
            n_rows, fraction, split, groups=groups, originals=originals, random_state=rng
        )

    def _learn(
        self, trainer: Trainer, matrix: Matrix, weight: Floats, seen: Mask, unseen: Mask
    ) -> Floats:
        """Learn every view from the `seen` rows, and return `Judge.logs` of the `unseen` ones."""
        if not (weight[seen].any() and weight[unseen].any()):
            raise ValueError("Too few rows have a weight above zero to hold some out.")
        is_fresh = not self.__sklearn_is_fitted__()
        data = self._scale(trainer, self.inputs_, matrix, weight * seen, learns=is_fresh)
        if np.ptp(weight[weight > 0]) == 0:
            data = replace(data, rows=replace(data.rows, weight=None))
        plan = plan_stack(self, [defaults.layer_width(data.rows.n_columns)], Solver(self.solver))
        keep_stack(self, train_stack(trainer, plan, data))

        cells, rng = Cells(self.inputs_), trainer.rng()
        rows = _sample(data.raw, rng)
        present = cells.present(rows)
        if present.max() < 1e-9:
            raise ValueError("Every cell of the training rows is empty.")
        self.least_present_ = 0.499 * float(np.median(present[present > 1e-9]))
        rows = rows[present >= self.least_present_]
        x = drawn_gaps(cells.scaled(rows).astype(self.inputs_.dtype), rng)
        blurred, shape = x + _blur(cells, len(x), rng), self._shape(x.shape[1])
        distances = detection.learn_distances(self.network_, x, blurred)
        self.residual_distance_, self.code_distance_ = distances
        is_time = cells.times(rows if self.validation_split_ == "runs" else rows[:1])
        near = detection.learn_neighbourhood(x, blurred, is_time, self.n_jobs, rng)
        features = detection.learn_features(trainer, shape, x) if shape else ()
        self.neighbourhood_, self.feature_views_ = near, features

        def held_logs(block: Block) -> Floats:
            rows = np.asarray(block.x)
            return in_pieces(judge.logs, rows, judge.width)[~judge.has_too_few(rows)]

        judge, positions = self._judge, np.flatnonzero(weight * unseen)
        held = as_rows(trainer.runner.on_host(), matrix, index=positions)
        blocks = held.sample(_THRESHOLD_ROWS, rng).map(held_logs, judge.width)
        if not sum(map(len, blocks)):
            raise ValueError("No held-out row has enough cells to set the threshold on.")
        return np.concatenate(blocks)

    def _drift_trials(self, trainer: Trainer, log: Matrix, weight: Floats) -> list[Floats]:
        """The logs of rows far in time from training rows and, if thinned, of ones that are near.

        Short runs share their slow drifts with the rows around them, and fresh rows won't. So
        trial models each leave out a whole quarter of the log, which is thinned if it is long.
        """
        counted = np.flatnonzero(weight)
        stride = -(-len(counted) // FEW_ROWS)
        x, weight = np.asarray(log[counted[::stride]]), weight[counted[::stride]]
        if not logs.is_log(x):  # thinned, its rows are as good as independent
            return []

        def trial(seen: Mask, unseen: Mask) -> Floats:
            with trainer.aside(trainer.seed) as aside:
                return copy(self)._learn(aside, x, weight, seen, unseen)

        far = [trial(*fold) for fold in logs.folds(x) if not trainer.interrupted]
        if trainer.interrupted:
            return []
        is_held = logs.ends_of_parts(len(x), self.validation_fraction)
        # Thinning changes the distances too, so like is compared with like.
        return [np.concatenate(far), *([trial(~is_held, is_held)] if stride > 1 else [])]


def _learn_inputs(X: object) -> Inputs:
    """With no clock, which later rows would outrun, and no bound on dates: a far one is news."""
    inputs, frame = Inputs.learn(X), as_frame(X)
    if (columns := inputs.columns) is None:
        return inputs
    if frame is not None:
        from saestack.data.clocks import direction

        # Numbers are a clock by their name, so in any order.
        tops = frame.head(FEW_ROWS).select_dtypes("number")
        clocks = {str(name) for name, each in frame.items() if direction(each)}
        clocks |= {str(name) for name, each in tops.items() if direction(each.sort_values())}
        if 0 < len(clocks & {*columns.used_names}) < len(columns.used_names):
            columns = columns.learn(frame, dict.fromkeys(clocks, "id"))
    return Inputs.of_columns(replace(columns, date_limits={}), has_names=inputs.has_names)


def _sample(raw: Rows, rng: np.random.Generator, most: int = _SAMPLE_ROWS[1]) -> Floats:
    size = int(np.clip(_SAMPLE_ELEMENTS // raw.n_columns, _SAMPLE_ROWS[0], most))
    return np.asarray(raw.sample(size, rng).block().x)


def _blur(cells: Cells, n_rows: int, rng: np.random.Generator) -> Floats | float:
    """Scaled noise for the indicators of so many rows."""
    if not cells.categories.size:
        return 0.0
    scaling, deviations = cells.inputs.scaling, _BLUR * cells.categories.any(axis=1)
    noise = rng.standard_normal((n_rows, len(scaling.offset))) * deviations
    return scaling.transform(scaling.offset + noise, cells.inputs.dtype)
