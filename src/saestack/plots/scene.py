"""A model's outcome on some rows, with what it takes to draw them."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats
from saestack.data import matrices
from saestack.data.inputs import Encoded
from saestack.estimators.evaluation import Evaluation
from saestack.plots.features import Features, Kind, Model, earlier_steps, estimator_of
from saestack.plots.row_names import RowNames, own_row_names
from saestack.training import logs
from saestack.workflow import baselines
from saestack.workflow.outcome import Outcome

_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 2**22
_BLOCK_ROWS, _BLOCK_CELLS = 16_384, 2**23


class Scene(Outcome):
    """`given` is the user's estimator or Pipeline, and `matrix` the features of X."""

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
        plain, steps = copy(estimator_of(model)), earlier_steps(model)
        plain.__dict__.pop("_sklearn_output_config", None)  # the copy shares it, and gives arrays
        self.matrix = plain._matrix(X if steps is None else steps.transform(X))
        super().__init__(plain.set_output(transform="default"), Encoded(self.matrix, None), y)
        self.n_rows, self.n_columns = self.matrix.shape
        if not self.n_rows:
            raise ValueError("X has no rows, so there is nothing to show.")
        if self.y is not None and self.y.shape[:1] != (self.n_rows,):
            raise ValueError(f"X has {self.n_rows:,} rows, but y has shape {self.y.shape}.")
        frame = matrices.as_frame(X)
        if row_names is None and frame is not None and len(frame) == self.n_rows:
            row_names = own_row_names(self.model, frame)
        self.row_names = RowNames(row_names, self.n_rows)

    @classmethod
    def of(cls, model: Model, X: Any, y: Any = None, **options: Any) -> "Scene":
        """The report passes its one scene as X to every plot function."""
        return X if isinstance(X, Scene) else cls(model, X, y, **options)

    def require(self, task: str, estimator: str, *, labelled: bool = False) -> None:
        if self.task != task:
            raise TypeError(f"This picture is for an {estimator}, not {type(self.model).__name__}.")
        if labelled and not self.is_labelled.any():
            raise ValueError("This picture needs y, with a label or target for at least one row.")

    def measure(self, rows: str) -> Evaluation | None:
        """None where the rows lack the labels, or the variance, that a score needs."""
        is_constant = self.task == "features" and not np.ptp(self.sample, axis=0).any()
        if is_constant or self.main_score is None:
            return None
        n_rows = self.n_rows if self.task == "features" else int(self.is_labelled.sum())
        return self.evaluation(baselines.guessed(self, self.matrix, self.sample), n_rows, rows)

    def codes(self, rows: Floats, layer: int) -> Any:
        return self.model.transform(Encoded(rows, None), layer=layer)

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

    def rows(self, index: NDArray[np.intp]) -> Floats:
        distinct, places = np.unique(index, return_inverse=True)  # files are read in rising order
        rows: Floats = self.model.inputs_.filled(
            np.asarray(self.matrix[distinct], dtype=np.float64)
        )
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
        """Whether the rows follow one another in time, by their names or else by their values."""
        times = self.row_names.times(np.arange(min(self.n_rows, 100)))
        if times is not None:
            return bool((times[1:] >= times[:-1]).all())
        head = self.rows(np.arange(min(len(self.sample), logs.HEAD_ROWS)))
        return bool((np.diff(self.row_names.numbers) > 0).all()) and logs.is_log(head)
