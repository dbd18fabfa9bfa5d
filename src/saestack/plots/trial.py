"""A fitted model tried on some rows. Each result is computed once, however many pictures use it."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from saestack.data import matrices
from saestack.data.scaling import Floats
from saestack.data.sources import SparseMatrix
from saestack.estimators.base import Estimator
from saestack.plots.features import Features, Kind, Model, earlier_steps, estimator_of
from saestack.plots.row_names import RowNames, own_row_names

_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 2**22
_BLOCK_ROWS, _BLOCK_CELLS = 16_384, 2**23


class Trial:
    """`model` is the user's estimator. `network` is the same for `matrix`, already encoded."""

    def __init__(
        self,
        model: Model,
        X: Any,
        y: Any = None,
        image_shape: Sequence[int] | None = None,
        row_names: Any = None,
        kind: Kind = "auto",
    ) -> None:
        self.given, self._image_shape, self._kind = model, image_shape, kind
        self.model: Any = estimator_of(model)
        self.network, steps = for_encoded_rows(self.model), earlier_steps(model)
        self.matrix = self.model._matrix(X if steps is None else steps.transform(X))
        self.n_rows, self.n_columns = self.matrix.shape
        if not self.n_rows:
            raise ValueError("X has no rows, so there is nothing to show.")
        self.y, self._y_names = self._one_a_row(y), _column_names(y)
        frame = matrices.as_frame(X)
        if row_names is None and frame is not None and len(frame) == self.n_rows:
            row_names = own_row_names(self.model, frame)
        self.row_names = RowNames(row_names, self.n_rows)

    @classmethod
    def of(cls, model: Model, X: Any, y: Any = None, **options: Any) -> "Trial":
        """The report passes its one trial as X to every plot function."""
        return X if isinstance(X, Trial) else cls(model, X, y, **options)

    def before_fine_tuning(self) -> "Trial":
        earlier = Trial(self.network.before_fine_tuning(), self.as_input, self.y)
        earlier._y_names = self._y_names
        return earlier

    @cached_property
    def task(self) -> str:
        tests = {
            "classify": is_classifier,
            "regress": is_regressor,
            "outliers": is_outlier_detector,
        }
        return next((task for task, test in tests.items() if test(self.model)), "features")

    def require(self, task: str, estimator: str, *, labelled: bool = False) -> None:
        if self.task != task:
            raise TypeError(f"This picture is for an {estimator}, not {type(self.model).__name__}.")
        if labelled and not self.is_labelled.any():
            raise ValueError("This picture needs y, with a label or target for at least one row.")

    @cached_property
    def sample_index(self) -> NDArray[np.intp]:
        """Some rows in random order, the same at every call."""
        size = min(self.n_rows, _SAMPLE_ROWS, max(_SAMPLE_CELLS // self.n_columns, 100))
        return np.random.default_rng(0).choice(self.n_rows, size, replace=False)

    @cached_property
    def sample(self) -> Floats:
        return self.rows(self.sample_index)

    @cached_property
    def features(self) -> Features:
        return Features.of(self.given, self._image_shape, self._kind, self.sample)

    @property
    def as_input(self) -> Any:
        """All rows, as `network` takes them."""
        return self.matrix.csr if isinstance(self.matrix, SparseMatrix) else self.matrix

    def rows(self, index: NDArray[np.intp]) -> Floats:
        distinct, places = np.unique(index, return_inverse=True)  # files are read in rising order
        rows = self.model.inputs_.filled(np.asarray(self.matrix[distinct], dtype=np.float64))
        matrices.refuse_non_finite(rows)
        return rows[places]

    def blocks(self, width: int = 0) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each block's first row, and its rows. `width` is that of what will be made from them."""
        size = min(_BLOCK_ROWS, max(_BLOCK_CELLS // max(self.n_columns, width), 1))
        for start in range(0, self.n_rows, size):
            yield start, self.model.inputs_.filled(self.matrix[start : start + size])

    def as_pictures(self, rows: Floats) -> Floats:
        """Rows as tiles from 0 to 1, on the scale of the data."""
        low, high = self.sample.min(), self.sample.max()
        return self.features.tiles((rows - low) / ((high - low) or 1))

    @cached_property
    def is_log(self) -> bool:
        """Whether the rows follow one another in time, by their names or else by the training's."""
        times = self.row_names.times(np.arange(min(self.n_rows, 100)))
        if times is not None:
            return bool((times[1:] >= times[:-1]).all())
        is_in_order = bool((np.diff(self.row_names.numbers) > 0).all())
        return is_in_order and getattr(self.model, "validation_split_", "") in ("runs", "last")

    @cached_property
    def predictions(self) -> NDArray[Any]:
        """Labels, targets, or for a detector each row's distance from normal."""
        if self.task == "outliers":
            return -np.concatenate([self.network.score_samples(x) for _, x in self.blocks()])
        return np.concatenate([self.network.predict(x) for _, x in self.blocks()])

    @cached_property
    def is_flagged(self) -> NDArray[np.bool_]:
        return np.asarray(self.predictions > -self.model.offset_)

    @cached_property
    def is_labelled(self) -> NDArray[np.bool_]:
        if self.y is None:
            return np.zeros(self.n_rows, bool)
        table, mark = self.y.reshape(self.n_rows, -1), getattr(self.model, "unlabeled_label", None)
        known: NDArray[np.bool_] = ~pd.isna(table).any(axis=1)
        if mark is not None and not pd.isna(mark):
            known &= ~pd.Series(table[:, 0], dtype=object).isin([mark, str(mark)]).to_numpy()
        return known

    @cached_property
    def labels(self) -> NDArray[Any]:
        """y for the rows that have it."""
        assert self.y is not None
        if self.y.size != self.n_rows:
            raise ValueError(f"y must have one label a row; it has shape {self.y.shape}.")
        return self.y.ravel()[self.is_labelled]

    @cached_property
    def classes(self) -> tuple[list[str], NDArray[np.intp], NDArray[np.intp]]:
        """The model's classes and any others in y, then labelled rows' true and predicted one."""
        known = self.model.classes_.tolist()
        # A label read as 3, 3.0 or "3" is one label.
        place = {_spelling(label): i for i, label in enumerate(known)}
        place |= {label: i for i, label in enumerate(known)}
        codes, present = pd.factorize(self.labels)
        places = [place.get(label, place.get(_spelling(label), -1)) for label in present.tolist()]
        unseen = np.flatnonzero(np.less(places, 0))
        true = np.array(places, dtype=np.intp)
        true[unseen] = len(known) + np.arange(len(unseen))
        predicted = pd.Index(known).get_indexer(self.predictions[self.is_labelled])
        return [*map(_spelling, [*known, *present[unseen]])], true[codes], predicted

    @cached_property
    def targets(self) -> tuple[list[str], Floats, Floats]:
        """The targets' names, then labelled rows' true and predicted values, a column each."""
        assert self.y is not None
        true = self.y.reshape(self.n_rows, -1)[self.is_labelled].astype(np.float64)
        predicted = self.predictions.reshape(self.n_rows, -1)[self.is_labelled]
        n = predicted.shape[1]
        if true.shape[1] != n:
            raise ValueError(f"y has {true.shape[1]} targets, but the model predicts {n}.")
        numbered = [f"target {i}" for i in range(n)] if n > 1 else ["target"]
        names = getattr(self.model, "target_names_", None) or self._y_names or numbered
        if sorted(names) == sorted(self._y_names) and len(set(names)) == n:
            true = true[:, [self._y_names.index(name) for name in names]]
        return list(names), true, predicted

    @cached_property
    def is_outlier(self) -> NDArray[np.bool_] | None:
        """Which labelled rows y calls outliers; None unless it has rows of both kinds."""
        if self.y is None or len(values := set(self.labels.tolist())) < 2:
            return None
        if values not in ({0, 1}, {-1, 1}):
            raise ValueError(
                "For outliers, y must be True or 1 for an outlier and False or 0 for a normal "
                "row, or else −1 and 1 as predict gives them."
            )
        return np.asarray(self.labels == (-1 if -1 in values else 1))

    def _one_a_row(self, y: Any) -> NDArray[Any] | None:
        if y is None:
            return None
        is_array = hasattr(y, "__array__")  # NumPy would turn a list's gaps and numbers into text
        array = np.asarray(y, dtype=None if is_array else object)
        if array.shape[:1] != (self.n_rows,):
            raise ValueError(f"X has {self.n_rows:,} rows, but y has shape {array.shape}.")
        return array


def for_encoded_rows(model: Estimator) -> Any:
    """A copy that takes and gives plain arrays, so that a table is encoded only once."""
    plain: Any = copy(model)
    plain.inputs_ = replace(model.inputs_, columns=None)
    vars(plain).pop("_sklearn_output_config", None)
    return plain.set_output(transform="default")


def _spelling(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _column_names(y: Any) -> list[str]:
    names: list[Any] = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) and name for name in names) else []
