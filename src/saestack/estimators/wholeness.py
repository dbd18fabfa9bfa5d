"""Refuse a loaded model whose parts don't fit, which would else fail later or answer wrongly."""

import warnings
from collections.abc import Iterator
from copy import copy
from dataclasses import is_dataclass
from itertools import pairwise

import numpy as np

from saestack.data.inputs import Encoded, Inputs
from saestack.data.scaling import Scaling
from saestack.estimators.base import Estimator
from saestack.network.distance import Distance
from saestack.network.layers import Dense
from saestack.network.topk import Decoder, Encoder

# A letter for each axis of a part's arrays. A trial would miss a length of 1, which broadcasts.
_AXES: dict[type, dict[str, str]] = {
    Dense: {"weight": "io", "bias": "o"},
    Decoder: {"weight": "io", "bias": "o"},
    Encoder: {"weight": "io", "bias": "o", "threshold": "o"},
    Scaling: {"offset": "i", "scale": "i", "squash": "i", "rotation": "io", "unrotation": "oi"},
    Distance: {"directions": "io", "mean": "i", "gains": "o", "rest": ""},
}


def check_whole(model: Estimator) -> None:
    """Raise a ValueError if a part is misshapen, or if the model can't answer for one row."""
    for name, value in vars(model).items():
        shadowed = getattr(type(model), name, None)
        _require(not callable(shadowed) and not isinstance(shadowed, property), name)
        for place, part in _parts(name, value):
            _check_arrays(place, part)
    inputs, network = model.inputs_, model.network_
    _check_inputs(inputs)
    _require(network.n_encoders in range(1, len(network.layers) + 1), "hidden_layer_sizes_")
    for depth, (below, above) in enumerate(pairwise(network.layers), 2):
        _require(above.n_inputs == below.n_outputs, f"layer {depth}")
    if isinstance(first := network.layers[0], Encoder) and first.threshold is None:
        _require(first.k in range(1, first.n_outputs + 1), "k_")
    if hasattr(model, "classes_"):
        _require(model.classes_.shape == network.sizes[-1:], "classes_")
    # A copy, since a model keeps some of what it works out.
    trial, row = copy(model), Encoded(np.zeros((1, inputs.n_features)), None)
    methods = [name for name in ("predict", "score_samples", "reconstruct") if hasattr(trial, name)]
    try:
        with np.errstate(all="ignore"):
            for name in methods or ["transform"]:
                getattr(trial, name)(row)
    except (LookupError, ValueError) as error:
        raise ValueError(f"its parts don't fit together ({error})") from error


def _parts(place: str, value: object) -> Iterator[tuple[str, object]]:
    """The value and all within it, but for estimators, which were checked as they were built."""
    yield place, value
    if isinstance(value, list | tuple):
        for number, item in enumerate(value):
            yield from _parts(f"{place}[{number}]", item)
    elif is_dataclass(value) and not isinstance(value, Estimator):
        for name, item in vars(value).items():
            yield from _parts(f"{place}.{name}", item)


def _check_arrays(place: str, part: object) -> None:
    lengths: dict[str, int] = {}
    for name, axes in _AXES.get(type(part), {}).items():
        if (array := getattr(part, name)) is not None:
            expected = tuple(map(lengths.setdefault, axes, np.shape(array)))
            _require(np.shape(array) == expected and len(axes) == len(expected), f"{place}.{name}")
            if not np.isfinite(array).all():  # training could leave it so, and it must open
                message = f"The model's {place}.{name} holds NaN or infinity. Fit it again."
                warnings.warn(message, stacklevel=2)


def _check_inputs(inputs: Inputs) -> None:
    n_features, columns = inputs.n_features, inputs.columns
    _require(inputs.dtype in ("float32", "float64"), "inputs_.dtype")
    _require(inputs.fill is None or inputs.fill.shape == (n_features,), "inputs_.fill")
    _require(inputs.reach is None or inputs.reach.shape == (2, n_features), "inputs_.reach")
    if columns is not None:
        n_cells = len(columns.fill_values) * getattr(columns, "window", 1)
        _require(n_cells == n_features == len(columns.feature_names), "columns_")


def _require(is_sound: bool, name: str) -> None:
    if not is_sound:
        raise ValueError(f"{name} doesn't fit the rest of the model")
