"""Models from MATLAB's Deep Learning Toolbox, saved as plain arrays."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from saestack.data.files.mat import load_mat
from saestack.data.scaling import Scaling
from saestack.estimators.classifier import AutoencoderClassifier
from saestack.estimators.sparse import SparseAutoencoder
from saestack.estimators.stacked import StackedAutoencoder
from saestack.export.from_vectors import finite
from saestack.network.layers import Dense

SAVE_IN_MATLAB = """\
s = struct('input', {net.inputs{1}.processSettings}, 'output', {net.outputs{end}.processSettings});
for i = 1:net.numLayers
    if i == 1, s.weights{i} = net.IW{1, 1}; else, s.weights{i} = net.LW{i, i - 1}; end
    s.biases{i} = net.b{i};
    s.transfer{i} = net.layers{i}.transferFcn;
end
save('model.mat', '-struct', 's', '-v7');"""

_VARIABLES = ("weights", "biases", "transfer", "input", "output")
_ENCODERS = {"logsig": "sigmoid", "tansig": "tanh", "satlin": "satlin"}
_LAST = {"logsig": "sigmoid", "satlin": "satlin", "purelin": "linear", "softmax": "softmax"}


def from_matlab(
    path: str | os.PathLike[str], *, classes: Sequence[Any] | None = None, **settings: Any
) -> SparseAutoencoder | AutoencoderClassifier:
    """Build a fitted model from a toolbox autoencoder, or a stack that ends in a softmax.

    MATLAB's objects can't be read outside MATLAB, so save their arrays first: with
    ``net = network(autoenc)`` or the stacked network, run the lines that the page
    "Coming from MATLAB" gives.

    Parameters
    ----------
    path : path
        A .mat file with the cell arrays ``weights``, ``biases`` and ``transfer``, one entry for
        each layer, and ``input`` and ``output``, which hold mapminmax's settings or nothing.
    classes : sequence, optional
        The label of each row of the targets. The default is 1, 2, ….
    **settings
        For `SparseAutoencoder.from_weights`, such as ``sparsity_target``. They matter only to
        ``objective`` and to further training.
    """
    saved = _load(path)
    layers = _layers(saved)
    scaling = _scaling(saved["input"], len(layers[0].weight))
    last = layers[-1]
    output = _scaling(saved["output"], len(last.bias))
    if last.activation == "softmax" and output.is_identity:
        return _classifier(layers, scaling, classes, settings)
    if len(layers) != 2 or not _is_same(scaling, output) or last.activation == "softmax":
        raise ValueError(
            f"{path} is neither an autoencoder, whose output is scaled as its input is, nor a "
            "stack that ends in a softmax with an unscaled output."
        )
    weights, biases, (activation, decoder) = zip(*layers, strict=True)
    return SparseAutoencoder.from_weights(
        weights, biases, activation=activation, decoder=decoder, scaling=scaling, **settings
    )


def _load(path: str | os.PathLike[str]) -> dict[str, list[Any]]:
    Path(path).open("rb").close()  # a missing or unreadable file gets the system's own error
    try:
        found = load_mat(Path(path), _VARIABLES)
    except Exception as error:  # SciPy raises a dozen kinds on a damaged file
        raise ValueError(
            f"{path} is damaged, or not a .mat file saved with '-v7' ({error})."
        ) from error
    if missing := [name for name in _VARIABLES if name not in found]:
        raise ValueError(
            f"{path} lacks {', '.join(missing)}. In MATLAB, set net = network(autoenc), or to "
            f"your stacked network, and run:\n{SAVE_IN_MATLAB}"
        )
    return {name: list(found[name].ravel()) for name in _VARIABLES}


def _layers(saved: dict[str, list[Any]]) -> list[Dense]:
    names = ["".join(map(str, np.ravel(name))) for name in saved["transfer"]]
    if not 2 <= len(names) == len(saved["weights"]) == len(saved["biases"]):
        raise ValueError("weights, biases and transfer need one cell each for two layers or more.")
    layers: list[Dense] = []
    for depth, name in enumerate(names):
        known = _LAST if depth == len(names) - 1 else _ENCODERS
        if name not in known:
            raise ValueError(f"Layer {depth + 1} uses {name!r}; it may use {', '.join(known)}.")
        weight = finite(saved["weights"][depth], f"Layer {depth + 1}'s weights").T
        bias = finite(saved["biases"][depth], f"Layer {depth + 1}'s biases").ravel()
        if weight.shape[1:] != bias.shape or (layers and len(weight) != len(layers[-1].bias)):
            raise ValueError(
                f"Layer {depth + 1}'s weights, of shape {weight.T.shape}, don't fit its "
                f"{len(bias)} biases or the layer before. They must be (outputs, inputs)."
            )
        layers.append(Dense(weight, bias, known[name]))
    return layers


def _scaling(steps: list[Any], width: int) -> Scaling:
    """mapminmax is (x − xoffset)·gain + ymin."""
    if not steps:
        return Scaling.identity(width)
    fields = ("xoffset", "gain", "ymin")
    if len(steps) > 1 or not {*fields, "ymax"} <= set(steps[0].dtype.names or ()):
        raise ValueError("Of the toolbox's processing functions, only mapminmax can be imported.")
    xoffset, gain, ymin = (
        finite(steps[0][name].item(), "mapminmax's settings").ravel() for name in fields
    )
    if not len(xoffset) == len(gain) == width:
        raise ValueError(f"mapminmax's settings are for {len(gain)} values, not {width}.")
    if not gain.all():
        raise ValueError("mapminmax's settings have a gain of 0, which can't be undone.")
    return Scaling("minmax", xoffset - ymin / gain, 1 / gain)


def _is_same(a: Scaling, b: Scaling) -> bool:
    return np.array_equal(a.offset, b.offset) and np.array_equal(a.scale, b.scale)


def _classifier(
    layers: list[Dense], scaling: Scaling, classes: Sequence[Any] | None, settings: dict[str, Any]
) -> AutoencoderClassifier:
    *encoders, head = layers
    # The toolbox's stack drops the decoders, so blank ones hold their place.
    autoencoders = [
        SparseAutoencoder.from_weights(
            (layer.weight, np.zeros_like(layer.weight.T)),
            (layer.bias, np.zeros(len(layer.weight))),
            activation=layer.activation,
            scaling=None if depth else scaling,
            **settings,
        )
        for depth, layer in enumerate(encoders)
    ]
    labels = range(1, len(head.bias) + 1) if classes is None else classes
    stack = StackedAutoencoder.from_layers(autoencoders)
    model = AutoencoderClassifier.from_stack(stack, head.weight, head.bias, labels)
    model.layers_ = []
    return model
