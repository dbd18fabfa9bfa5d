"""What an exported model takes as its input, and which models can't be exported whole."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from saestack.data.names import list_names
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator


class Input(NamedTuple):
    """The columns' names and what an empty cell becomes. A model fitted to an array has neither."""

    names: list[str] | None
    fill_values: NDArray[np.float64] | None


def exported_input(model: Any, encoded: bool) -> Input:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"Only saestack's own estimators can be exported, and this is a {type(model).__name__}."
            " The other steps of a Pipeline would be lost."
        )
    check_is_fitted(model)
    if hasattr(model, "restorer_"):
        raise ValueError("An imputer can't be exported. Save it, and fill rows with transform.")
    columns = model.columns_
    steps = []
    if isinstance(columns, WindowEncoder):
        steps.append(f"cuts its rows into windows of {columns.window}")
    if columns is not None and columns.categories:
        steps.append(f"encodes the text in {list_names(list(columns.categories))}")
    if columns is not None and columns.date_columns:
        steps.append(f"reads the dates in {list_names(list(columns.date_columns))}")
    if columns is not None and columns.missing:
        steps.append(f"takes {list_names(columns.missing)} for an empty cell")
    if steps and not encoded:
        raise ParameterError(
            f"This model {' and '.join(steps)}, but an exported one takes only a matrix of "
            "numbers. Fit it without that, or export it with encoded=True and give it the encoded "
            "columns, which the file lists as its features.",
            "encoded",
        )
    if columns is None:
        return Input(None, None)
    names = columns.feature_names
    return Input(names, np.resize(columns.fill_values, len(names)))  # once for each moment
