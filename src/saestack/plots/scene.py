"""A model's outcome on some rows, with what it takes to draw them."""

import re
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.compute.arrays import Floats
from saestack.compute.rows import Positions
from saestack.data import matrices
from saestack.data.files.table import Table
from saestack.data.inputs import Encoded
from saestack.plots.features import Features, ImageShape, Kind, Model, earlier_steps, estimator_of
from saestack.training import logs
from saestack.workflow import matching
from saestack.workflow.outcome import Outcome

_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 2**22


class Scene(Outcome):
    """`given` is the user's estimator or Pipeline, and `matrix` the features of X.

    Whole numbers among the `row_names` are row numbers. Anything else is a name or a time.
    """

    def __init__(
        self,
        model: Model,
        X: object,
        y: Any = None,
        image_shape: ImageShape = None,
        kind: Kind = "auto",
        row_names: Any = None,
    ) -> None:
        self.given, self._image_shape, self._kind = model, image_shape, kind
        plain, steps = copy(estimator_of(model)), earlier_steps(model)
        plain.__dict__.pop("_sklearn_output_config", None)  # the copy shares it, and gives arrays
        self.matrix = plain._matrix(X if steps is None else steps.transform(X))
        super().__init__(plain.set_output(transform="default"), Encoded(self.matrix, None), y)
        self.n_rows, self.n_columns = self.matrix.shape
        if not self.n_rows:
            raise ValueError("X has no rows, so there is nothing to show.")
        frame = matrices.as_frame(X)
        if row_names is None and frame is not None and len(frame) == self.n_rows:
            own = matching.row_names(plain, Table(frame.rename(columns=str)))
            row_names = frame.index if own is None else own
        row_names = row_names.ravel() if isinstance(row_names, np.ndarray) else row_names
        names = range(self.n_rows) if row_names is None else row_names
        for name, given in ("y", y), ("row_names", names):
            length = len(given) if pd.api.types.is_list_like(given) else repr(given)
            if given is not None and length != self.n_rows:
                raise ValueError(f"X has {self.n_rows:,} rows, but {name} has {length}.")
        self.row_names = pd.Index(names, tupleize_cols=False)
        self.is_named = self.row_names.inferred_type != "integer" or self.row_names.hasnans
        size = min(self.n_rows, _SAMPLE_ROWS, max(_SAMPLE_CELLS // self.n_columns, 100))
        self.sample_index = np.random.default_rng(0).choice(self.n_rows, size, replace=False)

    @classmethod
    def of(cls, model: Model, X: object, *details: Any) -> Self:
        """The report passes its one scene as X to every plot function."""
        return X if isinstance(X, cls) else cls(model, X, *details)

    def require(self, task: str, estimator: str) -> None:
        if self.task != task:
            raise TypeError(f"This picture is for an {estimator}, not {type(self.model).__name__}.")
        if task != "outliers" and not self.is_labelled.any():
            raise ValueError("This picture needs y, with a label or target for at least one row.")

    @cached_property
    def sample(self) -> Floats:
        """Some rows in random order."""
        return self.rows(self.sample_index)

    @cached_property
    def features(self) -> Features:
        return Features.of(self.given, self._image_shape, self._kind, self.sample)

    def rows(self, index: Positions) -> Floats:
        distinct, places = np.unique(index, return_inverse=True)  # files are read in rising order
        rows: Floats = self.model.inputs_.filled(np.asarray(self.matrix[distinct], dtype=float))
        matrices.refuse_non_finite(rows)
        return rows[places]

    def farthest(self, n_rows: int) -> Positions:
        return np.argsort(-self.predictions, kind="stable")[:n_rows]

    def as_tiles(self, rows: Floats) -> Floats:
        """Rows as pictures from 0 to 1, on the scale of the data."""
        low, high = self.sample.min(), self.sample.max()
        return np.reshape((rows - low) / ((high - low) or 1), (-1, *self.features.image_shape))

    def name(self, row: int) -> str:
        midnight = " 00:00:00" * getattr(self.row_names, "is_normalized", False)
        return "row " * (not self.is_named) + str(self.row_names[row]).removesuffix(midnight)

    def along(self, rows: Positions) -> NDArray[Any]:
        """Where rows lie on an axis: at their times, if all have one, or else at their numbers."""
        names = self.row_names[rows]
        if isinstance(names[0], str) and re.match(r"\d{4}-\d\d-\d\d", names[0]):
            local = names.astype(str).str.replace(r"(Z|[+-]\d\d:\d\d)$", "", regex=True)
            names = pd.to_datetime(local, format="ISO8601", errors="coerce", utc=True)
        # A gap has no year, and 9999-12-31 stands for one.
        if isinstance(names, pd.DatetimeIndex) and (abs(names.year - 2000) < 1000).all():
            return np.asarray(names.tz_localize(None))
        return rows if self.is_named else np.asarray(names, np.int64)

    @cached_property
    def is_log(self) -> bool:
        """Whether the rows follow one another in time, by their names or else by their values."""
        places = self.along(head := np.arange(min(len(self.sample), logs.HEAD_ROWS)))
        is_rising = bool((places[1:] >= places[:-1]).all())
        return is_rising and (places.dtype.kind == "M" or logs.is_log(self.rows(head)))
