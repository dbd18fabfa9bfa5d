"""What the estimators that reconstruct their input share."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator

from saestack.compute.arrays import Floats
from saestack.data.inputs import Inputs, Prepare
from saestack.data.matrices import as_matrix
from saestack.data.scaling import Scaling
from saestack.estimators.inference import Inference, unscale
from saestack.network.layers import Dense
from saestack.training.diagnostics import variance_explained


class DecoderMixin(BaseEstimator):  # type: ignore[misc]
    """For an `Estimator` whose encoders are followed by as many decoders."""

    def inverse_transform(self, X: object, layer: int = -1) -> Floats:
        """Decode the codes of a hidden layer, and return rows in the data's own units."""
        decoders = self._network.layers[-self._depth(layer) :]
        codes, width = as_matrix(X), decoders[0].n_inputs
        if codes.shape[1] != width:
            raise ValueError(f"X has {codes.shape[1]} columns, but these codes have {width}.")
        as_they_are = Prepare(Scaling.identity(width), self.inputs_.dtype)
        job = Inference(as_they_are, decoders, partial(unscale, self.scaling_), float)
        return job.run(codes, self.n_jobs, self.device)

    def reconstruct(self, X: object) -> Floats:
        """Encode and decode X, and return the result in the data's own units.

        For a table with text columns, ``columns_.decode`` turns the result back into a table.
        """
        rows: Floats = self._apply(X, self._network.layers, partial(unscale, self.scaling_), float)
        return rows

    def score(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the scaled data's variance that the reconstruction explains."""
        layers = self._network.layers
        with self._scaled_rows(X, sample_weight) as rows:
            return variance_explained(rows, layers)


def float_type(coefs: Sequence[ArrayLike]) -> str:
    """The `dtype` that holds these weights without loss."""
    is_single = all(np.asarray(weight).dtype == np.float32 for weight in coefs)
    return "float32" if is_single else "float64"


def given_layers(
    coefs: Sequence[ArrayLike],
    intercepts: Sequence[ArrayLike],
    activations: Sequence[str],
    dtype: DTypeLike,
) -> list[Dense]:
    """An encoder and a decoder, from a user's (W1, W2) and (b1, b2)."""
    weights = [np.array(weight, dtype) for weight in coefs]
    biases = [np.array(bias, dtype).ravel() for bias in intercepts]
    shapes = [part.shape for part in weights + biases]
    d, h = shapes[0] if shapes and len(shapes[0]) == 2 else (0, 0)
    if shapes != [(d, h), (h, d), (h,), (d,)]:
        raise ValueError(
            "W1, W2, b1 and b2 must have shapes (columns, units), (units, columns), (units,) "
            f"and (columns,); got {shapes}. MATLAB's and torch's weights need transposing."
        )
    refuse_broken_weights(*weights, *biases)
    return list(map(Dense, weights, biases, activations))


def refuse_broken_weights(*arrays: Floats) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("The weights contain NaN or infinity.")


def given_inputs(scaling: Scaling | str | None, first: Dense) -> Inputs:
    """The inputs of a model that starts with the user's own layer."""
    if isinstance(scaling, str):
        raise ValueError(f"scaling={scaling!r} needs data. Give a Scaling, or None.")
    scaling = scaling or Scaling.identity(first.n_inputs)
    n_scaled = scaling.transform(scaling.offset[None]).shape[1]
    if n_scaled != first.n_inputs:
        raise ValueError(
            f"scaling gives {n_scaled} columns, but the weights take {first.n_inputs}."
        )
    return Inputs(None, scaling, dtype=first.weight.dtype.name)
