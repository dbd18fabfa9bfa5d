"""Turn the state of an estimator that was saved in format 1 or 2 into today's."""

from dataclasses import replace
from typing import Any

import numpy as np

from saestack.data.familiar import Familiar
from saestack.data.inputs import Inputs
from saestack.network.layers import Dense
from saestack.network.network import Network
from saestack.network.topk import Decoder, Encoder

_MOST_LABELS = 100  # that those formats kept of a column
_NOW_DERIVED = ("feature_names_in_", "n_components_", "decoder_")


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """Those formats hold as attributes what is now in ``inputs_`` and ``network_``."""
    state = {name: value for name, value in saved.items() if name not in _NOW_DERIVED}
    parts = (state.pop(name) for name in ("coefs_", "intercepts_", "activations_"))
    layers: list[Any] = [Dense(*layer) for layer in zip(*parts, strict=True)]
    if "k_" in state:
        (weight, bias, _), (atoms, offset, _) = layers
        layers = [Encoder(weight, bias, state.pop("k_")), Decoder(atoms, offset)]
    state["network_"] = Network(tuple(layers), len(state.pop("hidden_layer_sizes_")))
    if "offset_" in state:  # a detector, with only the autoencoder's view
        state["neighbourhood_"] = None

    columns, scaling = state.pop("columns_"), state.pop("scaling_")
    inputs = Inputs(None, scaling) if columns is None else Inputs.of_columns(columns)
    has_names, dtype = "feature_names_in_" in saved, layers[0].weight.dtype.name
    is_indicator = np.zeros(inputs.n_features, bool) if columns is None else columns.indicator_mask
    familiar = Familiar.of_scaling(scaling, state.get("n_samples_seen_", 0), is_indicator)
    for name, labels in columns.categories.items() if columns else ():
        if len(labels) >= _MOST_LABELS:
            columns.rare_labels[name] = []
    inputs = replace(inputs, scaling=scaling, familiar=familiar)
    state["inputs_"] = replace(inputs, has_names=has_names, dtype=dtype)
    if state.pop("n_features_in_") != inputs.n_columns:
        raise ValueError("n_features_in_ doesn't fit the rest of the model")
    return state
