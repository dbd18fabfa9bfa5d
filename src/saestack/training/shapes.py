"""Rows that are pictures or signals: their shape, and a scaling that is the same at every place."""

import math

import numpy as np

from saestack.compute.rows import Rows
from saestack.data.scaling import Scaling
from saestack.data.scaling_rules import Bounds, learn_scaling
from saestack.errors import ParameterError
from saestack.network.patches import Shape


def shape_of(
    image_shape: Shape | None, signal_shape: Shape | None, scaling: object, n_columns: int
) -> Shape | None:
    """(height, width, channels), (length, channels), or None if neither setting is given."""
    if image_shape is not None and signal_shape is not None:
        raise ParameterError("Give image_shape or signal_shape, not both.", "signal_shape")
    for name, given, n_axes in ("image_shape", image_shape, 3), ("signal_shape", signal_shape, 2):
        if given is not None:
            shape = (*map(int, given), 1)[:n_axes]
            if math.prod(shape) != n_columns:
                raise ParameterError(
                    f"{name}={tuple(given)} has {math.prod(shape):,} values, but a row has "
                    f"{n_columns:,}. Leave out any column that isn't part of it.",
                    name,
                )
            if scaling == "pca":
                message = f"scaling='pca' leaves no {name} for filters to slide over. Use 'auto'."
                raise ParameterError(message, "scaling")
            return shape
    return None


def scaling_by_channel(raw: Rows, bounds: Bounds, channels: int) -> Scaling:
    """Keep pixels in their common range. Else standardise each channel as a whole."""
    if (usual := learn_scaling(raw, bounds, "auto")).method == "common":
        return usual
    columns = learn_scaling(raw, bounds, "standard")
    means = columns.offset.reshape(-1, channels)
    deviations = (columns.scale * bounds.varies).reshape(-1, channels)
    offset = means.mean(axis=0)
    scale = np.hypot.reduce(np.hypot(deviations, means - offset)) / math.sqrt(len(means))
    scale += scale == 0
    return Scaling("channel", np.tile(offset, len(means)), np.tile(scale, len(means)))
