"""Refuse a loaded model whose parts don't fit, which would else fail later or answer wrongly."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from saestack.data.inputs import Inputs
from saestack.data.scaling import Scaling
from saestack.estimators.autoencoder import DecoderMixin
from saestack.estimators.base import Estimator
from saestack.network.activations import ACTIVATIONS
from saestack.network.distance import Distance
from saestack.network.layers import Dense, forward
from saestack.network.network import Network
from saestack.network.topk import Decoder, Encoder, ThresholdEncoder


def check_whole(model: Estimator) -> None:
    """Raise a ValueError that names the first part that is wrong."""
    for name in vars(model):
        shadowed = getattr(type(model), name, None)
        _require(not callable(shadowed) and not isinstance(shadowed, property), name)
    network, n_scaled = model.network_, _check_inputs(model.inputs_)
    if hasattr(model, "restorer_"):  # its network reads each row's gaps too
        _require(_check_network(network, 2 * n_scaled) == n_scaled, "coefs_")
        _check_imputer(model, n_scaled)
        return
    n_outputs = _check_network(network, n_scaled)
    if hasattr(model, "predict_proba"):
        _require(model.classes_.shape == (n_outputs,), "classes_")
    elif hasattr(model, "decision_function"):
        _check_distance("residual_distance_", model.residual_distance_, n_scaled)
        _check_distance("code_distance_", model.code_distance_, network.encoders[-1].n_outputs)
        _check_floats("offset_", model.offset_)
        if model.neighbourhood_ is not None:
            _check_views(model, n_scaled)
    elif hasattr(model, "predict"):
        _check_scaling("target_scaling_", model.target_scaling_, n_outputs)
        _require(model.is_single_target_ in (False, n_outputs == 1), "is_single_target_")
    if getattr(model, "committee_", None) is not None:
        # Its layers are of many kinds, and each fails on a row unless its own parts fit.
        row = np.full((1, n_scaled), np.nan, model.inputs_.dtype)
        _require(forward(model._predictor[1], row).shape == (1, n_outputs), "committee_")
    if isinstance(model, DecoderMixin):
        _require(n_outputs == n_scaled and len(network.top) == network.n_encoders, "coefs_")


def _check_network(network: Network, width: int) -> int:
    """Return the width of its output, given that of its input."""
    _require(_is_count(network.n_encoders, 1, len(network.layers)), "hidden_layer_sizes_")
    for depth, layer in enumerate(network.layers):
        _require(layer.n_inputs == width, f"layer {depth + 1}")
        if isinstance(layer, Dense | Encoder | ThresholdEncoder | Decoder):
            _check_floats(f"coefs_[{depth}]", layer.weight, width, layer.n_outputs)
            _check_floats(f"intercepts_[{depth}]", layer.bias, layer.n_outputs)
            _require(layer.weight.dtype in (np.float32, np.float64), f"coefs_[{depth}]")
        if isinstance(layer, Dense):
            _require(layer.activation in ACTIVATIONS, "activations_")
        if isinstance(layer, ThresholdEncoder):
            _check_floats("thresholds_", layer.threshold, layer.n_outputs)
        if isinstance(layer, Encoder):
            _require(_is_count(layer.k, 1, layer.n_outputs), "k_")
        width = layer.n_outputs
    return width


def _check_inputs(inputs: Inputs) -> int:
    """Return the width of the scaled rows."""
    n_features = inputs.n_features if inputs.columns is None else _n_features(inputs)
    _require(inputs.dtype in ("float32", "float64"), "inputs_.dtype")
    _require(inputs.fill is None or inputs.fill.shape == (n_features,), "inputs_.fill")
    _require(inputs.reach is None or inputs.reach.shape == (2, n_features), "inputs_.reach")
    return _check_scaling("scaling_", inputs.scaling, n_features)


def _n_features(inputs: Inputs) -> int:
    columns: Any = inputs.columns
    window = getattr(columns, "window", 1)
    _require(_is_count(window, 1, inputs.n_features), "columns_.window")
    _require(getattr(columns, "group_column", None) in (None, *columns.input_names), "columns_")
    texts = [columns.input_names, *columns.categories.values(), [*columns.date_columns.values()]]
    _require(all(map(_is_text, texts)), "columns_")
    n_features, fill = len(columns.feature_names), columns.fill_values
    _require(fill.shape == (n_features // window,), "columns_.fill_values")
    return n_features


def _check_scaling(name: str, scaling: Scaling, n_columns: int) -> int:
    """Return how many columns it gives."""
    for part in ("offset", "scale", *["squash"] * (scaling.squash is not None)):
        _check_floats(f"{name}.{part}", getattr(scaling, part), n_columns)
    _require(bool(scaling.scale.all()), f"{name}.scale")
    _check_floats(f"{name}.usual_total", scaling.usual_total or 0)
    if scaling.rotation is None:
        _require(scaling.unrotation is None, f"{name}.unrotation")
        return n_columns
    n_scaled: int = scaling.rotation.shape[-1]
    _check_floats(f"{name}.rotation", scaling.rotation, n_columns, n_scaled)
    _check_floats(f"{name}.unrotation", scaling.unrotation, n_scaled, n_columns)
    return n_scaled


def _check_imputer(model: Estimator, width: int) -> None:
    restorer = model.restorer_
    _check_distance("restorer_", restorer.gaussian, width)
    _check_floats("weights_", model.weights_, 3)
    by_feature = restorer.columns, restorer.is_number, *vars(model.domain_).values()
    _require(all(part.shape == (width,) for part in by_feature), "domain_")
    for mixture in model.mixtures_:
        size, n_numbers = len(mixture.levels), restorer.is_number.sum()
        _check_floats("mixtures_", mixture.means, size, n_numbers)
        _check_floats("mixtures_", mixture.precisions, size, n_numbers, n_numbers)


def _check_views(model: Estimator, width: int) -> None:
    near, n_views = model.neighbourhood_, 3 + len(model.feature_views_)
    _check_floats("neighbourhood_.atoms", near.atoms, len(near.atoms), width)
    _check_floats(
        "neighbourhood_.variances", near.variances, len(near.atoms), len(near.whole.gains)
    )
    _check_distance("neighbourhood_.residual", near.residual, width)
    _check_distance("neighbourhood_.whole", near.whole, width)
    _check_floats("balance_", np.array([model.balance_.slopes, model.balance_.levels]), 2, n_views)
    _check_floats("least_present_", model.least_present_)


def _check_distance(name: str, distance: Distance, width: int) -> None:
    _check_floats(f"{name}.mean", distance.mean, width)
    _check_floats(f"{name}.gains", distance.gains, len(distance.gains))
    _check_floats(f"{name}.directions", distance.directions, width, len(distance.gains))
    _check_floats(f"{name}.rest", distance.rest)


def _check_floats(name: str, value: Any, *shape: int) -> None:
    _require(isinstance(value, np.ndarray | np.number | float | int), name)
    if np.shape(value) != shape:
        raise ValueError(f"{name} has shape {np.shape(value)} where {shape} is expected")
    if not np.isfinite(value).all():
        # Training could leave it so, and whatever was saved must open.
        warnings.warn(f"The model's {name} holds NaN or infinity. Fit it again.", stacklevel=2)


def _is_count(value: object, least: int, most: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def _is_text(items: Iterable[object]) -> bool:
    return isinstance(items, list) and all(isinstance(item, str) for item in items)


def _require(is_sound: bool, name: str) -> None:
    if not is_sound:
        raise ValueError(f"{name} doesn't fit the rest of the model")
