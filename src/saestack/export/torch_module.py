"""A model as a PyTorch module that can be trained further."""

from typing import IO, Any

import numpy as np

from saestack.data.scaling import Scaling
from saestack.estimators.base import Estimator
from saestack.estimators.classifier import AutoencoderClassifier
from saestack.estimators.outliers import AutoencoderOutlierDetector
from saestack.estimators.regressor import AutoencoderRegressor
from saestack.export.columns import exported_input
from saestack.network.distance import Distance

try:
    import torch
    from torch import Tensor, nn
except ImportError as error:
    raise ImportError("Export to PyTorch needs torch: install the 'torch' extra.") from error


def to_torch(model: Estimator, *, encoded: bool = False) -> "TorchNetwork":
    """Return a copy of a fitted model as a ``torch.nn.Module``, on the CPU.

    It takes rows in the data's units, and gives logits, targets or the reconstruction.
    ``encoded`` is as in `export`.
    """
    return TorchNetwork(model, exported_input(model, encoded).fill_values)


def write_program(model: Estimator, stream: IO[bytes], encoded: bool) -> None:
    module = _AllOutputs(to_torch(model, encoded=encoded))
    rows = torch.zeros(2, len(model.scaling_.offset), dtype=torch.float64)
    shapes = ({0: torch.export.Dim("rows")},)
    torch.export.save(torch.export.export(module, (rows,), dynamic_shapes=shapes), stream)


def _keep_arrays(module: nn.Module, **arrays: Any) -> None:
    for name, array in arrays.items():
        module.register_buffer(name, None if array is None else torch.tensor(np.array(array)))


class TorchScaling(nn.Module):
    """A `Scaling` in float64 buffers, which training leaves alone."""

    offset: Tensor
    scale: Tensor
    fill: Tensor | None
    squash: Tensor | None
    rotation: Tensor | None
    unrotation: Tensor | None

    def __init__(self, scaling: Scaling, fill_values: Any = None) -> None:
        super().__init__()
        parts = ("offset", "scale", "squash", "rotation", "unrotation")
        _keep_arrays(self, fill=fill_values, **{name: getattr(scaling, name) for name in parts})

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.offset.dtype)
        if self.fill is not None:
            x = torch.where(x.isnan(), self.fill, x)
        x = (x - self.offset) / self.scale
        if self.squash is not None:
            x = torch.where(self.squash > 0, self.squash * x.asinh(), x)
        return x if self.rotation is None else x @ self.rotation

    def inverse(self, z: Tensor) -> Tensor:
        x = z.to(self.offset.dtype)
        if self.unrotation is not None:
            x = x @ self.unrotation
        if self.squash is not None:
            heavy = self.squash > 0
            # Dividing by infinity, not 0, keeps NaN out of the gradient of the other columns.
            inner = x / torch.where(heavy, self.squash, torch.inf)
            x = torch.where(heavy, inner.clamp(-300, 300).sinh(), x)
        return x * self.scale + self.offset


class TopK(nn.Module):
    """Keeps each row's k largest values, where they are positive."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def forward(self, z: Tensor) -> Tensor:
        values, positions = z.topk(self.k)
        return torch.zeros_like(z).scatter(-1, positions, values.relu())


class _SquaredDistance(nn.Module):
    mean: Tensor
    directions: Tensor
    gains: Tensor

    def __init__(self, distance: Distance) -> None:
        super().__init__()
        _keep_arrays(self, mean=distance.mean, directions=distance.directions, gains=distance.gains)
        self.rest = distance.rest

    def forward(self, rows: Tensor) -> Tensor:
        centred = rows - self.mean
        whitened = centred @ self.directions * self.gains
        if self.rest:
            whitened = whitened @ self.directions.T + self.rest * centred
        return whitened.square().sum(-1)


class TorchNetwork(nn.Module):
    """Takes rows in the data's units, and gives logits, targets or the reconstruction.

    Attributes
    ----------
    scaling : TorchScaling
    encoder : nn.Sequential
        From scaled rows to the deepest codes.
    head : nn.Sequential
        The decoders, or the last layer. Its output is in scaled units.
    output_scaling : TorchScaling or None
        Its ``inverse`` is applied to the head's output. A classifier has none.
    classes : list or None
        The label of each logit.
    """

    def __init__(self, model: Estimator, fill_values: Any) -> None:
        super().__init__()
        self.scaling = TorchScaling(model.scaling_, fill_values)
        layers = [
            part
            for weight, bias, name in zip(
                model.coefs_, model.intercepts_, model.activations_, strict=True
            )
            for part in (_linear(weight, bias), _activation(name, model))
        ]
        cut = 2 * len(model.hidden_layer_sizes_)
        self.encoder, self.head = nn.Sequential(*layers[:cut]), nn.Sequential(*layers[cut:])
        self.classes, self.output_scaling = None, None
        self._output, self._is_flat = "reconstruction", False
        if isinstance(model, AutoencoderClassifier):
            self._output, self.classes = "logits", model.classes_.tolist()
        elif isinstance(model, AutoencoderRegressor):
            self._output, self._is_flat = "prediction", model.is_single_target_
            self.output_scaling = TorchScaling(model.target_scaling_)
        else:
            self.output_scaling = TorchScaling(model.scaling_)
        if isinstance(model, AutoencoderOutlierDetector):
            self.residual_distance = _SquaredDistance(model.residual_distance_)
            self.code_distance = _SquaredDistance(model.code_distance_)

    def forward(self, x: Tensor) -> Tensor:
        return self._unscaled(self.head(self.encode(x)))

    def encode(self, x: Tensor) -> Tensor:
        """Return the deepest codes, as the estimator's ``transform`` does."""
        codes: Tensor = self.encoder(self._scaled(x))
        return codes

    def outputs(self, x: Tensor) -> dict[str, Tensor]:
        """Return "codes", what ``forward`` gives, and for an outlier detector its "score"."""
        scaled = self._scaled(x)
        codes = self.encoder(scaled)
        last = self.head(codes)
        found = {"codes": codes, self._output: self._unscaled(last)}
        if hasattr(self, "code_distance"):
            squared = self.residual_distance(scaled - last) + self.code_distance(codes)
            found["score"] = -squared.sqrt()
        return found

    def _scaled(self, x: Tensor) -> Tensor:
        scaled: Tensor = self.scaling(x).to(next(self.encoder.parameters()).dtype)
        return scaled

    def _unscaled(self, last: Tensor) -> Tensor:
        output = last if self.output_scaling is None else self.output_scaling.inverse(last)
        return output[..., 0] if self._is_flat else output


class _AllOutputs(nn.Module):
    """An exported program keeps only ``forward``, so this one gives everything."""

    def __init__(self, network: TorchNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return self.network.outputs(x)


def _linear(weight: Any, bias: Any) -> nn.Linear:
    layer = nn.Linear(len(weight), len(bias), device="meta")  # draws no random numbers
    layer.weight = nn.Parameter(torch.from_numpy(weight.T.copy()))
    layer.bias = nn.Parameter(torch.from_numpy(bias.copy()))
    return layer


def _activation(name: str, model: Any) -> nn.Module:
    if name == "topk":
        return TopK(model.k_)
    units = {"sigmoid": nn.Sigmoid(), "tanh": nn.Tanh(), "satlin": nn.Hardtanh(0.0, 1.0)}
    return nn.Identity() if name == "linear" else units[name]
