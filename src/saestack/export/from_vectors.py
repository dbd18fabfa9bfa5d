"""Models from the flat parameter vectors of the UFLDL tutorial's MATLAB exercises."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saestack.data.files.formats import kind_of
from saestack.data.files.reading import read_table
from saestack.data.files.variables import list_variables
from saestack.estimators.classifier import AutoencoderClassifier
from saestack.estimators.sparse import SparseAutoencoder
from saestack.estimators.stacked import StackedAutoencoder
from saestack.network.layers import Dense

Vector = str | os.PathLike[str] | ArrayLike
_DIGITS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 0)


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
    for source in autoencoders:
        theta, order = _read(source), slice(None) if layers else pixels
        units = max(1, round((len(theta) - width) / (2 * width + 1)))
        what = f"Autoencoder {len(layers) + 1}, with {width} inputs (see input_shape),"
        w1, w2, b1, b2 = _split(theta, [(width, units), (units, width), (units,), (width,)], what)
        coefs, intercepts = (w1[order], w2[:, order]), (b1, b2[order])
        layers.append(SparseAutoencoder.from_weights(coefs, intercepts, **settings))
        width, settings = units, settings | {"scaling": None}
    stack = StackedAutoencoder.from_layers(layers)
    head = (width, len(classes))
    model: Any = layers[0] if len(layers) == 1 else stack
    if softmax is not None:
        (weight,) = _split(_read(softmax), [head], f"A softmax for {len(classes)} classes")
        model = AutoencoderClassifier.from_stack(stack, weight, classes=classes)
    if fine_tuned is not None:
        before, model = model, _fine_tuned(_read(fine_tuned), layers, pixels, classes)
        model.layers_ = layers
        if softmax is not None:
            model.pretrained_ = before.pretrained_
    if len(shape) > 1:
        model.image_shape_ = shape
    return model  # type: ignore[no-any-return]


def _fine_tuned(
    theta: NDArray[np.float64],
    layers: list[SparseAutoencoder],
    pixels: NDArray[np.intp],
    classes: Sequence[Any],
) -> AutoencoderClassifier:
    pairs = [cast(tuple[Dense, ...], layer.network_.layers) for layer in layers]
    shapes = [part.shape for encoder, _ in pairs for part in (encoder.weight, encoder.bias)]
    what = f"A fine-tuned stack of these layers and {len(classes)} classes"
    head, *parts = _split(theta, [(*shapes[-1], len(classes)), *shapes], what)
    parts[0] = parts[0][pixels]
    tuned = [
        SparseAutoencoder.from_weights(
            (weight, decoder.weight), (bias, decoder.bias), **layer.get_params()
        )
        for layer, (_, decoder), weight, bias in zip(
            layers, pairs, parts[::2], parts[1::2], strict=True
        )
    ]
    stack = StackedAutoencoder.from_layers(tuned)
    return AutoencoderClassifier.from_stack(stack, head, classes=classes)


def finite(values: Any, what: str) -> NDArray[np.float64]:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{what} are not a full matrix of real numbers.")
    if not np.isfinite(array).all():
        raise ValueError(f"{what} contain NaN or infinity.")
    return array.astype(np.float64)


def _read(source: Vector) -> NDArray[np.float64]:
    values = _load(Path(source)) if isinstance(source, str | os.PathLike) else source
    return finite(values, "The weights").ravel(order="F")


def _load(path: Path) -> NDArray[Any]:
    path.open("rb").close()  # a missing or unreadable file gets the system's own error
    try:
        if kind_of(path) == "text":
            return np.asarray(read_table(path, header=False).frame)
        variables = list_variables(path)
        # A saved workspace holds many arrays; the tutorial names each file after its vector.
        names = [path.stem] if path.stem in variables else list(variables)
        if len(names) == 1:
            return variables[names[0]].load(())
    except ImportError:
        raise
    except Exception as error:  # SciPy raises a dozen kinds on a damaged file
        raise ValueError(f"{path} is damaged, or not what its name says ({error}).") from error
    raise ValueError(
        f"{path} holds {len(names)} arrays. Load it with scipy.io.loadmat, and pass the "
        "parameter vector itself."
    )


def _split(
    theta: NDArray[np.float64], shapes: Sequence[tuple[int, ...]], what: str
) -> list[NDArray[np.float64]]:
    """MATLAB's (outputs, inputs) by columns is NumPy's (inputs, outputs) by rows."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    if len(theta) != ends[-1]:
        raise ValueError(f"{what} can't have {len(theta):,} parameters; {ends[-1]:,} would fit.")
    parts = np.split(theta, ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
