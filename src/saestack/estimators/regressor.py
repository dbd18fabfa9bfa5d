"""A pre-trained stack with a linear output."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from saestack.compute.arrays import Floats
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.data.scaling_rules import Bounds, learn_scaling
from saestack.data.targets import warn_of_markers, without_slips
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator
from saestack.estimators.inference import unscale
from saestack.estimators.supervised import SupervisedMixin
from saestack.network.losses import SquaredError
from saestack.training.targets import Targets


@dataclass(eq=False, repr=False)
class AutoencoderRegressor(RegressorMixin, SupervisedMixin, Estimator):  # type: ignore[misc]
    """Pre-train a stack layer by layer, fit a linear output on its codes, then fine-tune all of it.

    It takes one target or several, on any scale, and minimises half the squared error of the
    standardised targets. Its parameters and attributes are those of `AutoencoderClassifier`,
    without the ones about classes.

    Attributes
    ----------
    target_scaling_ : Scaling
        Its inverse turns the head's output into the targets' units.
    held_out_errors_ : ndarray of shape (n_held_out, n_targets), or None
        The sizes of the errors on held-out rows, scaled and sorted, for `predict_interval`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = AutoencoderRegressor(random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.9
    True
    """

    _loss = SquaredError()

    def fit(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: object = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from X and its targets, and from any further rows in ``X_unlabeled``.

        ``y`` has shape (n_rows,) or (n_rows, n_targets). ``groups`` names each row's group, so that
        none is split when rows are held out.
        """
        return self._fit(X, y, self._targets, sample_weight, X_unlabeled, groups)

    def partial_fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from one more batch, best of some hundred rows. The first fixes the scaling."""
        return self._partial_fit(X, y, self._targets, sample_weight)

    def predict(self, X: object) -> NDArray[np.float64]:
        """Return the targets, in the shape and units that ``fit`` was given."""
        check_is_fitted(self)
        targets = self._predict(X, partial(unscale, self.target_scaling_), float)
        return targets[:, 0] if self.is_single_target_ else targets

    def predict_interval(self, X: object, coverage: float = 0.9) -> NDArray[np.float64]:
        """Return bounds that hold the targets of about this share of rows like the training rows.

        Their width comes from the errors on held-out rows (split conformal prediction), and is
        the same for every row. The shape is (n_rows, 2), or (n_rows, n_targets, 2).
        """
        margin = self._margin(coverage)
        predicted = self.predict(X)
        return np.stack([predicted - margin, predicted + margin], axis=-1)

    def _margin(self, coverage: float) -> NDArray[np.float64]:
        check_is_fitted(self)
        if not 0 < coverage < 1:
            raise ParameterError(f"coverage must be between 0 and 1; got {coverage!r}.", "coverage")
        if self.held_out_errors_ is None:
            raise ValueError(
                "This model held no rows out, so the size of its errors is unknown. Fit it with "
                "fit, to 14 rows or more, with the solver and the weight decays left at 'auto'."
            )
        errors = self.held_out_errors_
        if (rank := math.ceil(coverage * (len(errors) + 1))) > len(errors):
            raise ParameterError(
                f"The {len(errors)} held-out rows can vouch for a coverage of at most "
                f"{1 - 1 / (len(errors) + 1):.4g}; got {coverage!r}.",
                "coverage",
            )
        return np.asarray(errors[rank - 1] * self.target_scaling_.scale)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: ArrayLike, weight: Floats | None) -> Targets:
        given = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y"
        )
        table = given.reshape(len(given), -1)
        if not (is_finite := np.isfinite(table).all(axis=1)).all():
            raise ValueError(
                f"y contains NaN or infinity, first in row {is_finite.argmin()}."
                " Pass rows that have no target as X_unlabeled."
            )
        counted = np.ones(len(table), bool) if weight is None else weight > 0
        if not self.__sklearn_is_fitted__():
            warn_of_markers(table[counted])
        if self.solver == "auto":
            table = without_slips(table, counted)
        if not self.__sklearn_is_fitted__():
            rows = Rows(
                Runner(), table[counted], weight=None if weight is None else weight[counted]
            )
            self.target_scaling_ = learn_scaling(rows, Bounds.of(rows), "standard")
            self.is_single_target_ = given.ndim == 1
        if table.shape[1] != len(self.target_scaling_.offset):
            raise ValueError(
                f"y has {table.shape[1]} targets, but the model has {self.network_.sizes[-1]}."
            )
        table = np.where(counted[:, None], table, self.target_scaling_.offset)
        values = self.target_scaling_.transform(table, self.dtype)
        return Targets(values, counted, table.shape[1], weight)
