"""Models from MATLAB: the Deep Learning Toolbox's networks, and the UFLDL tutorial's vectors."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saestack.compute.arrays import Floats
from saestack.data.files.formats import kind_of
from saestack.data.files.mat import load_mat
from saestack.data.files.reading import read_table
from saestack.data.files.variables import list_variables
from saestack.data.scaling import Scaling
from saestack.estimators.classifier import AutoencoderClassifier
from saestack.estimators.sparse import SparseAutoencoder
from saestack.estimators.stacked import StackedAutoencoder
from saestack.network.layers import Dense

Vector = str | os.PathLike[str] | ArrayLike
Contents = TypeVar("Contents")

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
_DIGITS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 0)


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
    saved = _opened(partial(load_mat, names=_VARIABLES), Path(path))
    if missing := [name for name in _VARIABLES if name not in saved]:
        raise ValueError(
            f"{path} lacks {', '.join(missing)}. In MATLAB, set net = network(autoenc), or to "
            f"your stacked network, and run:\n{SAVE_IN_MATLAB}"
        )
    *cells, first_steps, last_steps = (saved[name].ravel() for name in _VARIABLES)
    *encoders, last = layers = _toolbox_layers(*cells)
    scaling = _mapminmax(first_steps, layers[0].n_inputs)
    output = _mapminmax(last_steps, last.n_outputs)
    if last.activation == "softmax" and output.is_identity:
        labels = range(1, last.n_outputs + 1) if classes is None else classes
        stack = _stack_of_encoders(encoders, settings | {"scaling": scaling})
        model = AutoencoderClassifier.from_stack(stack, last.weight, last.bias, labels)
        model.layers_ = []
        return model
    is_undone = np.array_equal([scaling.offset, scaling.scale], [output.offset, output.scale])
    if len(layers) != 2 or not is_undone or last.activation == "softmax":
        raise ValueError(
            f"{path} is neither an autoencoder, whose output is scaled as its input is, nor a "
            "stack that ends in a softmax with an unscaled output."
        )
    weights, biases, (activation, decoder) = zip(*layers, strict=True)
    return SparseAutoencoder.from_weights(
        weights, biases, activation=activation, decoder=decoder, scaling=scaling, **settings
    )


def _toolbox_layers(
    weights: NDArray[np.object_], biases: NDArray[np.object_], transfer: NDArray[np.object_]
) -> list[Dense]:
    if not 2 <= len(transfer) == len(weights) == len(biases):
        raise ValueError("weights, biases and transfer need one cell each for two layers or more.")
    layers: list[Dense] = []
    for number, (weight, bias, name) in enumerate(zip(weights, biases, transfer, strict=True), 1):
        known = _LAST if number == len(transfer) else _ENCODERS
        if (name := "".join(map(str, np.ravel(name)))) not in known:
            raise ValueError(f"Layer {number} uses {name!r}; it may use {', '.join(known)}.")
        weight = _finite(weight, f"Layer {number}'s weights").T
        bias = _finite(bias, f"Layer {number}'s biases").ravel()
        if weight.shape[1:] != bias.shape or (layers and len(weight) != layers[-1].n_outputs):
            raise ValueError(
                f"Layer {number}'s weights, of shape {weight.T.shape}, don't fit its "
                f"{len(bias)} biases or the layer before. They must be (outputs, inputs)."
            )
        layers.append(Dense(weight, bias, known[name]))
    return layers


def _mapminmax(steps: NDArray[np.object_], width: int) -> Scaling:
    """mapminmax is (x − xoffset)·gain + ymin."""
    if not len(steps):
        return Scaling.identity(width)
    fields = ("xoffset", "gain", "ymin")
    if len(steps) > 1 or not {*fields, "ymax"} <= set(steps[0].dtype.names or ()):
        raise ValueError("Of the toolbox's processing functions, only mapminmax can be imported.")
    xoffset, gain, ymin = (
        _finite(steps[0][name].item(), "mapminmax's settings").ravel() for name in fields
    )
    if not len(xoffset) == len(gain) == width:
        raise ValueError(f"mapminmax's settings are for {len(gain)} values, not {width}.")
    if not gain.all():
        raise ValueError("mapminmax's settings have a gain of 0, which can't be undone.")
    return Scaling("minmax", xoffset - ymin / gain, 1 / gain)


def from_tutorial(
    *autoencoders: Vector,
    softmax: Vector | None = None,
    fine_tuned: Vector | None = None,
    input_shape: int | Sequence[int] = (28, 28),
    classes: Sequence[Any] = _DIGITS,
    **settings: Any,
) -> SparseAutoencoder | StackedAutoencoder | AutoencoderClassifier:
    """Build a fitted model from the tutorial's vectors, each an array, a .mat file or a text file.

    Parameters
    ----------
    *autoencoders : vectors
        ``sae1OptTheta``, ``sae2OptTheta`` and so on, each laid out as W1, W2, b1, b2.
    softmax : vector, optional
        ``saeSoftmaxOptTheta``, which has no bias.
    fine_tuned : vector, optional
        ``stackedAEOptTheta``: the softmax, then each encoder's W and b.
    input_shape : int or tuple of int, default=(28, 28)
        A number of columns, or the shape of an image. MATLAB lists an image's pixels column by
        column; the model that is returned takes them row by row, as NumPy lists them.
    classes : sequence, default=(1, 2, 3, 4, 5, 6, 7, 8, 9, 0)
        What MATLAB's labels 1, 2, … stand for. The tutorial calls the digit 0 "10".
    **settings
        For `SparseAutoencoder.from_weights`, such as ``sparsity_target`` or ``decoder``.

    Returns
    -------
    SparseAutoencoder, StackedAutoencoder or AutoencoderClassifier
        A classifier if ``softmax`` or ``fine_tuned`` is given. With both, its
        ``before_fine_tuning()`` is the model with ``softmax``.
    """
    if not autoencoders:
        raise ValueError("Give each autoencoder's vector first: they tell the layers' sizes.")
    shape = tuple(np.atleast_1d(input_shape).tolist())
    width = math.prod(shape)
    pixels = np.arange(width).reshape(shape, order="F").ravel()
    layers: list[SparseAutoencoder] = []
    shapes: list[tuple[int, ...]] = []
    for theta in map(_vector, autoencoders):
        units = max(1, round((len(theta) - width) / (2 * width + 1)))
        what = f"Autoencoder {len(layers) + 1}, with {width} inputs (see input_shape),"
        w1, w2, b1, b2 = _split(theta, [(width, units), (units, width), (units,), (width,)], what)
        order, own = (slice(None), {"scaling": None}) if layers else (pixels, {})
        coefs, intercepts = (w1[order], w2[:, order]), (b1, b2[order])
        layers.append(SparseAutoencoder.from_weights(coefs, intercepts, **settings | own))
        width, shapes = units, [*shapes, w1.shape, b1.shape]
    stack, head = StackedAutoencoder.from_layers(layers), (width, len(classes))
    model: SparseAutoencoder | StackedAutoencoder | AutoencoderClassifier
    model = layers[0] if len(layers) == 1 else stack
    if softmax is not None:
        (weight,) = _split(_vector(softmax), [head], f"A softmax for {len(classes)} classes")
        model = AutoencoderClassifier.from_stack(stack, weight, classes=classes)
    if fine_tuned is not None:
        what = f"A fine-tuned stack of these layers and {len(classes)} classes"
        weight, first, *parts = _split(_vector(fine_tuned), [head, *shapes], what)
        encoders = map(Dense, [first[pixels], *parts[1::2]], parts[::2], stack.activations_)
        tuned = _stack_of_encoders(list(encoders), settings)
        before, model = model, AutoencoderClassifier.from_stack(tuned, weight, classes=classes)
        model.layers_, model.pretrained_ = layers, getattr(before, "pretrained_", model.pretrained_)
    if len(shape) > 1:
        model.image_shape_ = shape
    return model


def _vector(source: Vector) -> Floats:
    if not isinstance(source, str | os.PathLike):
        return _finite(source, "The weights").ravel(order="F")
    arrays = _opened(_arrays_in, Path(source))
    if len(arrays) != 1:
        raise ValueError(
            f"{source} holds {len(arrays)} arrays. Load it with scipy.io.loadmat, and pass the "
            "parameter vector itself."
        )
    return _vector(arrays[0])


def _arrays_in(path: Path) -> list[NDArray[Any]]:
    if kind_of(path) == "text":
        return [np.asarray(read_table(path, header=False).frame)]
    variables = list_variables(path)
    # A saved workspace holds many arrays; the tutorial names each file after its vector.
    names = [path.stem] if path.stem in variables else list(variables)
    return [variables[name].load() for name in names]


def _split(theta: Floats, shapes: Sequence[tuple[int, ...]], what: str) -> list[Floats]:
    """MATLAB's (outputs, inputs) by columns is NumPy's (inputs, outputs) by rows."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    if len(theta) != ends[-1]:
        raise ValueError(f"{what} can't have {len(theta):,} parameters; {ends[-1]:,} would fit.")
    parts = np.split(theta, ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _stack_of_encoders(encoders: Sequence[Dense], settings: dict[str, Any]) -> StackedAutoencoder:
    """A fine-tuned network has no decoders, so blank ones hold their place."""
    layers = []
    for weight, bias, activation in encoders:
        coefs, intercepts = (weight, np.zeros_like(weight.T)), (bias, np.zeros(len(weight)))
        settings = settings | {"activation": activation}
        layers.append(SparseAutoencoder.from_weights(coefs, intercepts, **settings))
        settings["scaling"] = None
    return StackedAutoencoder.from_layers(layers)


def _opened(read: Callable[[Path], Contents], path: Path) -> Contents:
    path.open("rb").close()  # a missing or unreadable file gets the system's own error
    try:
        return read(path)
    except ImportError:
        raise
    except Exception as error:  # SciPy raises a dozen kinds on a damaged file
        raise ValueError(
            f"{path} is damaged, or not a .mat file saved with '-v7' ({error})."
        ) from error


def _finite(values: ArrayLike, what: str) -> NDArray[np.float64]:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{what} are not a full matrix of real numbers.")
    if not np.isfinite(array).all():
        raise ValueError(f"{what} contain NaN or infinity.")
    return array.astype(np.float64)
