"""What the estimators that reconstruct their input share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator

from saestack.compute.arrays import Floats
from saestack.data.inputs import Inputs, Prepare
from saestack.data.matrices import as_matrix
from saestack.data.scaling import Scaling
from saestack.estimators.inference import Inference
from saestack.network.layers import Dense
from saestack.training.diagnostics import SAMPLE_ROWS, share_explained, variance_explained


class DecoderMixin(BaseEstimator):  # type: ignore[misc]
    """For an `Estimator` whose encoders are followed by as many decoders."""

    def inverse_transform(self, X: object, layer: int = -1) -> Floats:
        """Decode the codes of a hidden layer, and return rows in the data's own units."""
        decoders = self._network.layers[-self._depth(layer) :]
        codes, width = as_matrix(X), decoders[0].n_inputs
        if codes.shape[1] != width:
            raise ValueError(f"X has {codes.shape[1]} columns, but these codes have {width}.")
        as_they_are = Prepare(Scaling.identity(width), self.inputs_.dtype)
        job = Inference(as_they_are, decoders, partial(_restored, self.inputs_, False), float)
        return job.run(codes, self.n_jobs, self.device)

    def reconstruct(self, X: object) -> Floats:
        """Encode and decode X, and return the result in the data's own units.

        For a table with text columns, ``columns_.decode`` turns the result back into a table.
        """
        return self._whole_job().run(self._matrix(X), self.n_jobs, self.device)

    def score(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the scaled data's variance that the reconstruction explains.

        A scaling that squashes can hide large errors. So if the reconstruction is worse than the
        column means in the data's own units, this is the share in those units, below 0.
        """
        layers = self._network.layers
        with self._scaled_rows(X, sample_weight) as rows:
            share = variance_explained(rows, layers)
            if not self.scaling_.is_curved or self.inputs_.reach is None:
                return share
            as_it_is = Prepare(Scaling.identity(self.inputs_.n_features), float, self.inputs_.fill)
            raw = replace(rows, runner=rows.runner.on_host(), prepare=as_it_is)
            raw = raw.sample(SAMPLE_ROWS, np.random.default_rng(0))
            reconstruct = partial(self._whole_job().run, n_jobs=1, device=None)
            own_share = share_explained(raw, reconstruct, raw.n_columns)
        return min(share, own_share) if own_share < 0 else share

    def _whole_job(self) -> Inference:
        layers, inputs = self._network.layers, self.inputs_
        has_totals = inputs.scaling.usual_total is not None
        finish = partial(_restored, inputs, has_totals)
        return Inference(inputs.prepare(), layers, finish, float, finishes_raw=has_totals)


def _restored(inputs: Inputs, has_totals: bool, rows: Floats, output: Floats) -> Floats:
    return inputs.restore(output, rows if has_totals else None)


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
