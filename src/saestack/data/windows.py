"""Sliding windows over a signal."""

from collections.abc import Iterable
from itertools import product
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from saestack.compute.arrays import Floats
from saestack.compute.rows import Positions
from saestack.data import cells


class Windows(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Cut a signal, one row for each moment, into sliding windows.

    A window holds a row and the ``length - 1`` rows before it, oldest first, and never a later
    one. By default there is one window for each row, so ``y`` still lines up in a Pipeline.
    If a DataFrame is indexed by time, no window crosses a gap in it.

    Parameters
    ----------
    length : int, default=10
        Rows in a window.
    step : int, default=1
        Rows from one window to the next. Above 1, pick the targets with `end_rows`.
    pad : bool, default=True
        Whether the first rows get windows too, with the first row repeated in place of the
        past. If not, pick the targets with `end_rows`.
    group_column : str or int, optional
        The name of a DataFrame's column, or the position of an array's, that tells separate
        signals (runs, machines) apart. No window mixes them, and the column is no feature.

    Attributes
    ----------
    longest_step_ : float
        The seconds beyond which a step of the index is a gap; 0 without times.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> Windows(length=2).fit_transform([[1.0], [2.0], [3.0]]).tolist()
    [[1.0, 1.0], [1.0, 2.0], [2.0, 3.0]]
    """

    def __init__(
        self,
        length: int = 10,
        *,
        step: int = 1,
        pad: bool = True,
        group_column: str | int | None = None,
    ) -> None:
        self.length = length
        self.step = step
        self.pad = pad
        self.group_column = group_column

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Record the channels of ``X``, of shape (n_moments, n_channels)."""
        for name, value in [("length", self.length), ("step", self.step)]:
            if not isinstance(value, Integral) or value < 1:
                raise ValueError(f"{name} must be a whole number of rows from 1 up, got {value!r}.")
        groups = self._split(X, None, reset=True)[1]
        self.longest_step_ = longest_step(_seconds(X), groups, self.length)
        return self

    def transform(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Return the windows, of shape (n_windows, length * n_channels).

        ``groups``, one label for each row, does the work of ``group_column``.
        """
        check_is_fitted(self)
        signal, codes = self._split(X, groups, reset=False)
        rows = self._window_rows(X, codes)
        windows = signal[rows].reshape(len(rows), -1)
        if len(rows) != len(signal) and isinstance(X, pd.DataFrame):
            # Given an array, set_output would put the whole input's index on fewer rows.
            return pd.DataFrame(  # type: ignore[no-any-return]
                windows, X.index[rows[:, -1]], self.get_feature_names_out(), copy=False
            )
        return windows

    def fit_transform(
        self, X: ArrayLike, y: object = None, groups: ArrayLike | None = None
    ) -> Floats:
        """Fit, then return the windows as `transform` does."""
        return self.fit(X).transform(X, groups)

    def end_rows(self, X: ArrayLike, groups: ArrayLike | None = None) -> Positions:
        """Return the position in ``X`` of each window's last row: ``y[end_rows]`` lines up."""
        check_is_fitted(self)
        return self._window_rows(X, self._split(X, groups, reset=False)[1])[:, -1]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return names such as ``flow[t-2]``, ``flow[t-1]`` and ``flow[t]``."""
        channels = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self.group_column is not None:
            channels = np.delete(channels, self._group_position())
        return np.array(window_names(channels, self.length), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _group_position(self) -> int:
        names = list(getattr(self, "feature_names_in_", []))
        if self.group_column in names:
            return names.index(self.group_column)
        if isinstance(self.group_column, Integral) and abs(self.group_column) < self.n_features_in_:
            return int(self.group_column % self.n_features_in_)
        raise ValueError(f"group_column={self.group_column!r} is not a column of X.")

    def _split(
        self, X: ArrayLike, groups: ArrayLike | None, *, reset: bool
    ) -> tuple[Floats, Positions]:
        """Return the channels as floats, and a number for each row's group."""
        checks = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
        if self.group_column is None:
            signal = validate_data(self, X, reset=reset, **checks)
        elif groups is not None:
            raise ValueError("Give groups or group_column, not both.")
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame, position = pd.DataFrame(X), self._group_position()
            signal = check_array(frame.iloc[:, np.arange(frame.shape[1]) != position], **checks)
            groups = frame.iloc[:, position]
        labels = np.zeros(len(signal)) if groups is None else np.asarray(groups)
        if labels.shape != (len(signal),):
            raise ValueError(f"groups has shape {labels.shape}, but X has {len(signal)} rows.")
        return signal, pd.factorize(labels, use_na_sentinel=False)[0]

    def _window_rows(self, X: ArrayLike, groups: Positions) -> Positions:
        runs = unbroken_runs(_seconds(X), groups, self.longest_step_)
        return window_rows(runs, self.length, step=self.step, pad=self.pad)


def _seconds(X: ArrayLike) -> Floats | None:
    index = getattr(X, "index", None)
    return cells.to_seconds(pd.Series(index)) if isinstance(index, pd.DatetimeIndex) else None


def window_names(channels: Iterable[str], length: int) -> list[str]:
    """Return a name for each value of a window, oldest first."""
    moments = [f"t-{lag}" for lag in range(length - 1, 0, -1)] + ["t"]
    return [f"{name}[{t}]" for t, name in product(moments, channels)]


def window_rows(codes: Positions, length: int, *, step: int = 1, pad: bool = True) -> Positions:
    """Return each window's rows, of shape (n_windows, length), ordered by their last.

    `codes` number each row's signal.
    """
    order = np.argsort(codes, kind="stable")  # a log may interleave its machines
    group_start = np.searchsorted(codes[order], codes[order])
    since_first = np.arange(len(codes)) - group_start - (0 if pad else length - 1)
    ends = np.flatnonzero((since_first >= 0) & (since_first % step == 0))
    if not len(ends):
        raise ValueError(
            f"No signal has the {length} rows of a window. Lower length or set pad=True."
        )
    ends = ends[np.argsort(order[ends])]
    places = np.maximum(ends[:, None] + np.arange(1 - length, 1), group_start[ends, None])
    return np.asarray(order[places])


def longest_step(times: Floats | None, groups: Positions, length: int) -> float:
    """The longest step of a clock that is no gap; or 0 if the clock shows none.

    A step that many windows of this `length` would hold, such as a weekend, is no gap.
    """
    steps = np.zeros(0) if times is None else _steps(times, groups)
    steps = steps[steps > 0]
    return 1.5 * float(np.quantile(steps, 1 - 0.5 / length, method="lower")) if len(steps) else 0.0


def unbroken_runs(times: Floats | None, groups: Positions, longest: float) -> Positions:
    """Return a number for each row, which changes with its group and at each gap in time."""
    if times is None or not longest:
        return groups
    n_gaps = pd.Series(_steps(times, groups) > longest).groupby(groups).cumsum()
    return np.asarray(groups * len(groups) + n_gaps, np.intp)


def _steps(times: Floats, groups: Positions) -> Floats:
    return np.asarray(pd.Series(times).groupby(groups).diff().abs(), float)
