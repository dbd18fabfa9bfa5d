"""From what users pass as X to the numbers that a network sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from saestack.compute.arrays import Floats
from saestack.compute.chunked import Chunked
from saestack.compute.rows import Rows
from saestack.compute.sparse import SparseBlock
from saestack.data.columns import ColumnEncoder, medians
from saestack.data.familiar import Familiar, warn_of_left_out, warn_of_unseen_labels
from saestack.data.files.stream import Stream
from saestack.data.matrices import as_frame, as_matrix, opened, refuse_non_finite
from saestack.data.scaling import Scaling
from saestack.data.sources import Expansion, Matrix

_FARTHEST = 1e15  # scaled values are held to this, so that their squares fit in float32
_SAMPLE_ROWS = 1024
_DEVIATIONS = 6
_REACH = 0.25  # of a column's range: how far beyond it a reconstruction may lie
_CHECKED_CELLS, _CHECKED_TABLE_CELLS = 2**13, 2**20  # little beside the work on either


class Encoded(NamedTuple):
    """An X whose ``matrix`` holds the features that ``columns`` gave, such as some of its windows.

    The matrix is anything that X may be but a table. `fit` adopts the columns.
    """

    matrix: object
    columns: ColumnEncoder | None


@dataclass(frozen=True, eq=False)
class Inputs:
    """How a fitted model reads X: columns to features, empty cells, then scaling.

    Attributes
    ----------
    columns : ColumnEncoder or None
        None if the model was fitted to an array.
    scaling : Scaling
    fill : ndarray of shape (n_features,), or None
        What an empty cell stands for: the training median. None refuses empty cells.
    dtype : {"float32", "float64"}
        The type of the scaled rows.
    has_names : bool
        Whether every training column was named by text.
    keeps_gaps : bool
        Whether empty cells reach the network as NaN, and not as ``fill``.
    reach : ndarray of shape (2, n_features), or None
        The least and the greatest value that a reconstruction may have.
    familiar : Familiar or None
        The limits of the training rows, beyond which later ones get a warning.
    """

    columns: ColumnEncoder | None
    scaling: Scaling
    fill: Floats | None = None
    dtype: str = "float32"
    has_names: bool = False
    keeps_gaps: bool = False
    familiar: Familiar | None = None
    reach: Floats | None = None

    @classmethod
    def of_columns(cls, columns: ColumnEncoder, *, has_names: bool = True) -> Self:
        """The inputs of a table with this encoding, not yet scaled."""
        n_features = len(columns.feature_names)
        fill = np.resize(columns.fill_values, n_features)  # once for each moment of a window
        return cls(columns, Scaling.identity(n_features), fill, has_names=has_names)

    @classmethod
    def learn(cls, X: object, more: object = None) -> Self:
        """Learn X's columns, but no scaling. ``more`` rows may show values that X lacks."""
        if isinstance(X, Encoded):
            return cls.learn(X.matrix) if X.columns is None else cls.of_columns(X.columns)
        X = opened(X)
        frame, extra = X.sample() if isinstance(X, Stream) else as_frame(X), as_frame(more)
        if frame is None:
            return cls(None, Scaling.identity(as_matrix(X).shape[1]))
        if extra is not None and frame.columns.is_unique and {*frame} <= {*extra}:
            frame = pd.concat([frame, extra[frame.columns]], ignore_index=True)
        has_names = all(isinstance(name, str) for name in frame.columns)
        warn_of_left_out(columns := ColumnEncoder.learn(frame))
        return cls.of_columns(columns, has_names=has_names)

    def with_medians(self, raw: Rows) -> Self:
        """These inputs, with the medians of a sample of ``raw`` for an array's empty cells."""
        if raw.is_sparse:  # most of a column is zero
            return replace(self, fill=np.zeros(self.n_features))
        return replace(self, fill=medians(_sample(raw)))

    def reaching(self, low: Floats, high: Floats, raw: Rows) -> Self:
        """These inputs, with a reach that takes in each feature's ends, and any earlier reach.

        It has no margin below zero. Undoing a squash magnifies an error the more, the farther out
        it is made, so there the reach ends a few deviations from the mean.
        """
        margin, squash = _REACH * (high - low), self.scaling.squash
        limits = np.array([np.maximum(low - margin, np.where(low < 0, -np.inf, 0)), high + margin])
        if squash is not None:
            heavy = squash > 0
            unit = np.maximum(-low, high)[heavy] + 1e-300  # so that no square overflows
            x = _sample(raw)[:, heavy] / unit
            bounds = x.mean(axis=0) + np.outer([-1, 1], _DEVIATIONS * x.std(axis=0))
            limits[:, heavy] = (bounds * unit).clip(low[heavy], high[heavy])
        low, high = limits
        if self.reach is not None:
            low, high = np.minimum(low, self.reach[0]), np.maximum(high, self.reach[1])
        return replace(self, reach=np.array([low, high]))

    def restore(self, scaled: Floats, rows: Floats | None = None) -> Floats:
        """Return a reconstruction in the user's units. Counts get the totals of their `rows`."""
        totals_of = None if rows is None else self.filled(rows)
        restored = self.scaling.inverse_transform(scaled, totals_of)
        return restored if self.reach is None else restored.clip(*self.reach, out=restored)

    @property
    def n_features(self) -> int:
        """The width of `matrix`."""
        return len(self.scaling.offset)

    @property
    def n_columns(self) -> int:
        """The width of the user's X."""
        return self.n_features if self.columns is None else len(self.columns.input_names)

    @property
    def groups(self) -> NDArray[np.intp]:
        """For each feature, the position in X of the column that it comes from."""
        if self.columns is None:
            return np.arange(self.n_features)
        position = {name: place for place, name in enumerate(self.columns.input_names)}
        return np.array([position[name] for name in self.columns.sources], np.intp)

    def matrix(self, X: object, reader: str = "the model") -> Matrix:
        """Return X's features in the user's units, with NaN for empty cells."""
        if isinstance(X, Encoded):
            return replace(self, columns=None).matrix(X.matrix, reader)
        X = opened(X)
        columns, frame = self.columns, as_frame(X)
        if isinstance(X, Stream):
            X = X.features(columns)
            if columns is not None:
                return as_matrix(X)
        if columns is not None and frame is not None:
            return columns.matrix(frame)
        needs_encoding = columns is not None and not columns.is_passthrough
        matrix = np.asarray(X) if needs_encoding else as_matrix(X)
        if len(matrix.shape) != 2 or matrix.shape[1] != self.n_columns:
            swapped = " Are rows and columns swapped?" * (matrix.shape[0] == self.n_columns)
            raise ValueError(
                f"X has {matrix.shape[-1]} features, but {reader} is expecting "
                f"{self.n_columns} features as input. Pass the training columns.{swapped}"
            )
        if columns is not None and needs_encoding:
            return self.matrix(pd.DataFrame(X, columns=columns.input_names).infer_objects())
        return matrix

    def watched(self, matrix: Matrix, X: object, *, of_range: bool = True) -> Matrix:
        """Return X's `matrix`, and warn where it is plainly unlike the training rows.

        Rows that are made or read on demand are looked at then.
        """
        if isinstance(matrix, np.ndarray | SparseBlock):
            return self._with_warnings(cast(Floats, matrix), of_range, as_frame(X))
        warn = partial(self._with_warnings, of_range=of_range)
        if type(matrix) is Chunked:  # not a Dask array, of which the estimator takes a glimpse
            chunks = [partial(_then, chunk, warn) for chunk in matrix.chunks]
            return Chunked(chunks, matrix.sizes, matrix.shape[1])
        if isinstance(matrix, Expansion):
            return replace(matrix, expand=partial(_then, matrix.expand, warn))
        return matrix

    def _with_warnings(
        self, rows: Floats, of_range: bool, frame: pd.DataFrame | None = None
    ) -> Floats:
        if self.familiar and rows.size:
            n_cells = _CHECKED_CELLS if frame is None else _CHECKED_TABLE_CELLS
            self.familiar.warn(rows, self.columns, n_cells, of_range=of_range)
            if self.columns and self.columns.categories and isinstance(rows, np.ndarray):
                warn_of_unseen_labels(rows, self.columns, frame)
        return rows

    def filled(self, rows: Floats) -> Floats:
        """Return some rows of `matrix` with no empty cell."""
        return _filled(rows, self.fill)

    def with_gaps(self) -> Self:
        """Return inputs that keep empty cells as NaN, unless the scaling mixes the columns."""
        return replace(self, keeps_gaps=self.scaling.rotation is None)

    def prepare(self, dtype: DTypeLike | None = None) -> "Prepare":
        """Return the function that scales a block of `matrix` for the network."""
        return Prepare(self.scaling, np.dtype(dtype or self.dtype), self.fill, self.keeps_gaps)


@dataclass(frozen=True)
class Prepare:
    """Turns a block in users' units into scaled floats, all finite but for any gaps it keeps."""

    scaling: Scaling
    dtype: DTypeLike
    fill: Floats | None = None
    keeps_gaps: bool = False

    @np.errstate(all="ignore")
    def __call__(self, rows: Floats) -> Floats:
        scaled = self.scaling.transform(rows, self.dtype)
        if _is_moderate(scaled):
            return scaled
        whole = _filled(rows, self.fill)
        scaled = self.scaling.transform(whole, self.dtype)
        if not _is_moderate(scaled):
            refuse_non_finite(whole)
            scaled = np.asarray(self.scaling.transform(whole)).clip(-_FARTHEST, _FARTHEST)
        if self.keeps_gaps and not isinstance(scaled, SparseBlock):
            scaled = np.where(np.isnan(rows), np.nan, scaled)
        return scaled.astype(self.dtype, copy=False)


def _sample(rows: Rows) -> Floats:
    return np.asarray(rows.sample(_SAMPLE_ROWS, np.random.default_rng(0)).block().x)


def _then(make: Callable[..., Floats], use: Callable[[Floats], Floats], *args: object) -> Floats:
    return use(make(*args))


def _is_moderate(scaled: Floats) -> bool:
    flat = scaled.stored.data if isinstance(scaled, SparseBlock) else scaled.ravel("K")
    return bool(flat @ flat < _FARTHEST**2)  # one quick product stands in for a test of each value


def _filled(rows: Floats, fill: Floats | None) -> Floats:
    if fill is not None and isinstance(rows, SparseBlock):
        return rows.with_values(_filled(rows.stored.data, fill[rows.stored.indices]))
    if fill is None or not (gaps := np.isnan(rows)).any():
        return rows
    return np.where(gaps, fill.astype(rows.dtype), rows)
