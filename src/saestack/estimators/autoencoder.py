"""What the estimators that reconstruct their input share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from saestack.compute.arrays import Array, column_sums, to_numpy, widen
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.data.scaling import Floats, Scaling
from saestack.estimators import inputs
from saestack.estimators.base import Estimator
from saestack.estimators.inference import Inference, unscale
from saestack.network.layers import Dense, forward


@dataclass(eq=False, repr=False, kw_only=True)
class Autoencoder(Estimator):
    """A network whose encoders are followed by as many decoders."""

    def inverse_transform(self, X: Any, layer: int = -1) -> Floats:
        """Decode the codes of a hidden layer, and return rows in the data's own units."""
        decoders = self._layers[-self._depth(layer) :]
        codes, width = inputs.as_matrix(X), len(decoders[0].weight)
        if codes.shape[1] != width:
            raise ValueError(f"X has {codes.shape[1]} columns, but these codes have {width}.")
        job = Inference(Scaling.identity(width), decoders, partial(unscale, self.scaling_), float)
        return job.run(codes, self.n_jobs, self.device)

    def reconstruct(self, X: Any) -> Floats:
        """Encode and decode X, and return the result in the data's own units.

        For a table with text columns, ``columns_.decode`` turns the result back into a table.
        """
        return self._apply(X, self._layers, partial(unscale, self.scaling_), float)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of the scaled data's variance that the reconstruction explains."""
        with self._scaled_rows(X, sample_weight) as rows:
            return variance_explained(rows, self._layers)

    def _adopt_weights(
        self, coefs: Sequence[ArrayLike], intercepts: Sequence[ArrayLike], names: Sequence[str]
    ) -> None:
        """Become a fitted model from a user's (W1, W2), (b1, b2) and activations' `names`."""
        weights = [np.array(weight, self.dtype) for weight in coefs]
        biases = [np.array(bias, self.dtype).ravel() for bias in intercepts]
        shapes = [part.shape for part in weights + biases]
        d, h = shapes[0] if shapes and len(shapes[0]) == 2 else (0, 0)
        if shapes != [(d, h), (h, d), (h,), (d,)]:
            raise ValueError(
                "W1, W2, b1 and b2 must have shapes (columns, units), (units, columns), (units,) "
                f"and (columns,); got {shapes}. MATLAB's and torch's weights need transposing."
            )
        self._adopt(list(map(Dense, weights, biases, names)), 1)


def float_type(coefs: Sequence[ArrayLike]) -> str:
    """The `dtype` that holds these weights without loss."""
    is_single = all(np.asarray(weight).dtype == np.float32 for weight in coefs)
    return "float32" if is_single else "float64"


def variance_explained(rows: Rows, layers: Sequence[Dense]) -> float:
    """1 − Σ‖x̂ − x‖² / Σ‖x − x̄‖², or 0 where the rows are all the same."""
    layers = [layer.like(rows.first) for layer in layers]
    width = max(len(layer.bias) for layer in layers)
    sums = rows.sum(partial(_errors, layers, _heaviest(rows)), width)
    variance = float((sums["xx"] - sums["x"] ** 2 / rows.total_weight).sum())
    return 1 - float(sums["error"].sum()) / variance if variance > 0 else 0.0


def _heaviest(rows: Rows) -> Array:
    """The row to measure the others from. One that counts for nothing may lie anywhere."""
    if rows.weight is None:
        return rows.first
    weight = rows.weight if rows.index is None else rows.weight[rows.index]
    position = int(to_numpy(weight).argmax())
    return rows.block(slice(position, position + 1)).x


def _errors(layers: Sequence[Dense], origin: Array, block: Block) -> Sums:
    residual, x = forward(layers, block.x) - block.x, block.x - origin
    parts = {"error": residual * residual, "x": x, "xx": x * x}
    return {name: widen(column_sums(part, block.weight)) for name, part in parts.items()}
