"""What the training rows were like, and warnings for later rows that are plainly otherwise.

Nothing here can fire on the training rows as a whole, since every limit lies outside them.
"""

from collections.abc import Container
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from saestack.compute.arrays import Floats, Mask
from saestack.compute.rows import Positions
from saestack.compute.sparse import SparseBlock
from saestack.data.columns import ColumnEncoder
from saestack.data.matrices import as_frame
from saestack.data.names import list_names, select_columns
from saestack.data.roles import is_id_name
from saestack.data.scaling import Scaling
from saestack.data.sources import Matrix
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import (
    EmptyColumnWarning,
    LeftOutWarning,
    RangeWarning,
    ShortPastWarning,
    UnseenLabelWarning,
)

_SAMPLE_ROWS = 200
_GOLDEN = (5**0.5 - 1) / 2
_FAR = 10  # times the training range
_FEWEST_ROWS = 10  # fewer may all be empty, or small, by chance


@dataclass(frozen=True, eq=False)
class Familiar:
    """Limits for each feature, of shape (n_features,).

    Attributes
    ----------
    lower, upper : ndarray
        No value is expected beyond these.
    tiny : ndarray
        Nearly all values, zeros aside, are expected to be larger in size.
    is_filled : ndarray of bool
        Whether most training rows had a value.
    past_zero : ndarray
        Where those limits keep clear of zero, values that are zero, or this far across it, are
        expected too: no change of units makes one.
    """

    lower: Floats
    upper: Floats
    tiny: Floats
    is_filled: Mask
    past_zero: Floats | float = -1.0

    @classmethod
    @np.errstate(all="ignore")
    def learn(cls, ends: Floats, scale: Floats, rows: Matrix | None, is_sparse: bool) -> Self:
        """From each feature's least and greatest value, its `scale`, and the rows if in memory."""
        low, high = ends.astype(float)
        if is_sparse:  # a column of mostly zeros shows too little of its own range
            low, high = np.full(len(low), low.min()), np.full(len(low), high.max())
        margin = _FAR * np.maximum(high - low, np.where(high > low, scale, np.inf))
        # Values of one sign that keep clear of zero are as far out when they come near it.
        lower = np.where((low > 0) & (high > low), low / high * low / _FAR, -np.inf)
        upper = np.where((high < 0) & (high > low), high / low * high / _FAR, np.inf)
        lower, upper = np.nan_to_num([np.fmax(lower, low - margin), np.fmin(upper, high + margin)])
        past_zero = np.nan_to_num(margin - np.minimum(abs(low), abs(high)))
        tiny, is_filled = np.zeros(len(low)), np.ones(len(low), bool)
        if isinstance(rows, SparseBlock) and rows.stored.nnz:
            tiny += np.fmin.reduce(abs(rows.stored.data)) / _FAR
        elif isinstance(rows, np.ndarray):
            sample = _spread(rows, _SAMPLE_ROWS)
            sizes = np.sort(np.where(sample == 0, np.nan, abs(sample.astype(float))), axis=0)
            counts = np.isfinite(sizes).sum(axis=0)
            small = sizes[counts // 10, np.arange(len(low))]
            tiny = np.where(counts >= 2 * _FEWEST_ROWS, small / _FAR, 0)
            is_filled = np.isnan(sample).mean(axis=0) < 0.5
        return cls(lower, upper, tiny, is_filled, past_zero)

    @classmethod
    def of_scaling(cls, scaling: Scaling, n_rows: int, is_free: Mask) -> Self:
        """For a model file that holds no limits. No row lies over √n deviations from the mean."""
        is_squashed = scaling.squash is not None and scaling.squash > 0
        is_free = is_free | is_squashed | (scaling.method == "none")
        margin = np.where(is_free, np.inf, max(3 * _FAR, n_rows**0.5) * scaling.scale)
        limits = np.nan_to_num([scaling.offset - margin, scaling.offset + margin])
        return cls(limits[0], limits[1], np.zeros(len(margin)), np.ones(len(margin), bool))

    def widened(self, other: "Familiar") -> "Familiar":
        """The limits of both sets of rows."""
        lower, upper = np.minimum(self.lower, other.lower), np.maximum(self.upper, other.upper)
        tiny, past = np.minimum(self.tiny, other.tiny), np.maximum(self.past_zero, other.past_zero)
        return Familiar(lower, upper, tiny, self.is_filled & other.is_filled, past)

    def by_channel(self, channels: int) -> "Familiar":
        """For pictures and signals, where what one place has shown may come at any other."""

        def pooled(limits: Floats, widest: np.ufunc) -> Floats:
            return np.resize(widest.reduce(limits.reshape(-1, channels)), len(limits))

        lower, upper = pooled(self.lower, np.minimum), pooled(self.upper, np.maximum)
        tiny, past = pooled(self.tiny, np.minimum), pooled(np.asarray(self.past_zero), np.maximum)
        return Familiar(lower, upper, tiny, self.is_filled, past)

    def warn(
        self, rows: Floats, columns: ColumnEncoder | None, n_cells: int, *, of_range: bool
    ) -> None:
        """Warn of features that are empty, or in other units, in some `n_cells` of the rows."""
        rows = _spread(rows, max(n_cells // rows.shape[1], _FEWEST_ROWS))
        limits, places = self, None
        if isinstance(rows, SparseBlock):  # only the columns in use are made dense
            stored, (places, at) = rows.stored, np.unique(rows.stored.indices, return_inverse=True)
            limits = Familiar(*(x[places] if np.ndim(x) else x for x in vars(self).values()))
            rows = np.zeros((len(rows), len(places)))
            rows[np.arange(len(rows)).repeat(np.diff(stored.indptr)), at] = stored.data
        is_far, is_empty = limits._odd_features(rows)
        if is_empty is not None and is_empty.any():
            names, listed = _names(is_empty, places, columns)
            message = f"There are no values of {listed}, so the model goes without."
            EmptyColumnWarning(message, None, names).give()
        if of_range and np.count_nonzero(is_far):
            names, listed = _names(is_far, places, columns)
            message = f"Some values of {listed} are far outside those that the model was trained "
            message += "on. Check that they are in the same units."
            RangeWarning(message, None, names).give()

    def _odd_features(self, rows: Floats) -> tuple[Mask, Mask | None]:
        """Those that are far off, and if the rows are enough to tell, those that are empty."""
        is_odd = (rows < self.lower) | (rows > self.upper)
        if np.count_nonzero(is_odd):
            is_across = (rows <= 0) & (self.lower > 0) | (rows >= 0) & (self.upper < 0)
            is_odd &= ~is_across | (abs(rows) > self.past_zero)
        is_far = np.logical_or.reduce(is_odd)
        if len(rows) < _FEWEST_ROWS:
            return is_far, None
        # What holds for most rows shows in a few, and most features need no closer look.
        probes = _spread(rows, _FEWEST_ROWS)
        odd = np.flatnonzero((~(abs(probes) >= self.tiny) & (probes != 0)).any(axis=0))
        sizes, is_empty = abs(rows[:, odd].astype(float)), np.zeros(len(is_far), bool)
        n_tiny = ((sizes > 0) & (sizes < self.tiny[odd])).sum(axis=0)
        is_far[odd] |= (n_tiny >= _FEWEST_ROWS) & (3 * n_tiny > (sizes > 0).sum(axis=0))
        is_empty[odd] = np.isnan(sizes).all(axis=0) & self.is_filled[odd]
        return is_far, is_empty


def warn_of_unseen_labels(rows: Floats, columns: ColumnEncoder, frame: pd.DataFrame | None) -> None:
    """Warn of categories that set no indicator in `rows`, the features of `frame` if given."""
    newest = rows[:, -len(columns.fill_values) :]  # the last moment of a window
    is_blank = np.add.reduceat(newest, columns.starts[:-1], axis=1) == 0
    blank = {columns.used_names[i]: is_blank[:, i] for i in np.flatnonzero(is_blank.any(axis=0))}
    names = [n for n in blank if columns.categories.get(n) and columns.rare_labels.get(n) != []]
    if not names:
        return
    name, *others = names
    message = f"Column {name!r} has labels that the model never saw"
    if frame is not None:
        new = select_columns(frame, [name]).iloc[blank[name], 0].unique()
        message += f", such as {list_names(list(new), 3)}"
    message += f". It knows {list_names(columns.categories[name])}."
    message += f" There are new labels in {list_names(others)} too." * bool(others)
    UnseenLabelWarning(message, None, names).give()


def warn_of_left_out(columns: ColumnEncoder, asked_for: Container[str] = ()) -> None:
    """Warn of columns that are no features, unless their names show that the user knows."""
    unasked = (name for name in columns.id_columns if name not in asked_for)
    if names := [name for name in unasked if not is_id_name(name)]:
        message = f"Left out as IDs, since later rows won't have their values: {list_names(names)}."
        LeftOutWarning(message, "roles", names).give()
    if names := columns.empty_columns:
        LeftOutWarning(f"Left out as empty: {list_names(names)}.", None, names).give()


def warn_of_short_past(columns: ColumnEncoder | None, X: object) -> None:
    """Warn if more than the first few rows of a long table lack the past that windows need."""
    if not isinstance(columns, WindowEncoder):
        return
    frame = as_frame(X)
    frame = pd.DataFrame(X, columns=columns.input_names) if frame is None else frame
    has_past = columns.has_past(frame)
    if has_past.mean() < 0.9:
        message = f"{(~has_past).sum():,} of the {len(has_past):,} rows lack the earlier rows of "
        message += "their window, so their results are poor. saestack.Live carries the past."
        ShortPastWarning(message).give()


def _spread(rows: Floats, n_rows: int) -> Floats:
    """So many rows from all over. Steps of the golden ratio fall in with no cycle of theirs."""
    if len(rows) < 2 * n_rows:
        return rows
    return rows[(np.arange(n_rows) * _GOLDEN % 1 * len(rows)).astype(np.intp)]


def _names(
    is_odd: Mask, among: Positions | None, columns: ColumnEncoder | None
) -> tuple[list[str], str]:
    """The user's columns behind these features, and the first few in words."""
    places = np.flatnonzero(is_odd) if among is None else among[is_odd]
    sources = places if columns is None else np.array(columns.sources)[places]
    names = list(map(str, dict.fromkeys(sources.tolist())))
    return names, "column " * (columns is None) + list_names(names)
