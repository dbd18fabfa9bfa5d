"""Refuse a loaded model whose parts don't fit, which would else fail later or answer wrongly."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from saestack.network.activations import ACTIVATIONS


def check_whole(model: Any) -> None:
    """Raise a ValueError that names the first part that is wrong."""
    for name in vars(model):
        _require(not callable(getattr(type(model), name, None)), name)
    n_scaled = _check_scaling("scaling_", model.scaling_, _n_features(model))
    widths = [n_scaled, *map(len, model.intercepts_)]
    n_hidden, n_layers = len(model.hidden_layer_sizes_), len(widths) - 1
    _require(len(model.coefs_) == len(model.activations_) == n_layers > n_hidden > 0, "coefs_")
    _require(list(model.hidden_layer_sizes_) == widths[1 : n_hidden + 1], "hidden_layer_sizes_")
    for depth, weight in enumerate(model.coefs_):
        _check_floats(f"coefs_[{depth}]", weight, *widths[depth : depth + 2])
        _check_floats(f"intercepts_[{depth}]", model.intercepts_[depth], widths[depth + 1])
        _require(weight.dtype in (np.float32, np.float64), f"coefs_[{depth}]")

    if hasattr(type(model), "k"):
        _require(model.activations_ == ["topk", "linear"], "activations_")
        _require(_is_count(model.n_components_, widths[1], widths[1]), "n_components_")
        _require(_is_count(model.k_, 1, widths[1]), "k_")
    else:
        _require(set(model.activations_) <= set(ACTIVATIONS), "activations_")
    if hasattr(model, "predict_proba"):
        _require(model.classes_.shape == (widths[-1],), "classes_")
    elif hasattr(model, "decision_function"):
        _check_distance("residual_distance_", model.residual_distance_, n_scaled)
        _check_distance("code_distance_", model.code_distance_, widths[n_hidden])
        _check_floats("offset_", model.offset_)
    elif hasattr(model, "predict"):
        _check_scaling("target_scaling_", model.target_scaling_, widths[-1])
        _require(model.is_single_target_ in (False, widths[-1] == 1), "is_single_target_")
    if hasattr(model, "reconstruct"):
        _require(widths[-1] == n_scaled and n_layers == 2 * n_hidden, "coefs_")


def _n_features(model: Any) -> int:
    columns = model.columns_
    if columns is None:
        return int(model.n_features_in_)
    window = getattr(columns, "window", 1)
    _require(_is_count(window, 1, len(model.scaling_.offset)), "columns_.window")
    _require(getattr(columns, "group_column", None) in (None, *columns.input_names), "columns_")
    texts = [columns.input_names, *columns.categories.values(), [*columns.date_columns.values()]]
    _require(all(map(_is_text, texts)), "columns_")
    n_features, fill = len(columns.feature_names), columns.fill_values
    _require(fill.shape == (n_features // window,), "columns_.fill_values")
    return n_features


def _check_scaling(name: str, scaling: Any, n_columns: int) -> int:
    """Return how many columns it gives."""
    for part in ("offset", "scale", *["squash"] * (scaling.squash is not None)):
        _check_floats(f"{name}.{part}", getattr(scaling, part), n_columns)
    _require(scaling.scale.all(), f"{name}.scale")
    if scaling.rotation is None:
        _require(scaling.unrotation is None, f"{name}.unrotation")
        return n_columns
    n_scaled: int = scaling.rotation.shape[-1]
    _check_floats(f"{name}.rotation", scaling.rotation, n_columns, n_scaled)
    _check_floats(f"{name}.unrotation", scaling.unrotation, n_scaled, n_columns)
    return n_scaled


def _check_distance(name: str, distance: Any, width: int) -> None:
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


def _is_count(value: Any, least: int, most: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def _is_text(items: Iterable[Any]) -> bool:
    return isinstance(items, list) and all(isinstance(item, str) for item in items)


def _require(is_sound: bool, name: str) -> None:
    if not is_sound:
        raise ValueError(f"{name} doesn't fit the rest of the model")
