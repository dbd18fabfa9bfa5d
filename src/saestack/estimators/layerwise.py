"""What the estimators that pre-train layer by layer share."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, asdict, dataclass, replace

from sklearn.base import BaseEstimator

from saestack.compute.arrays import Floats
from saestack.data.inputs import Inputs
from saestack.data.scaling import Scaling
from saestack.estimators.base import Estimator
from saestack.estimators.sparse import SparseAutoencoder
from saestack.network.network import Network
from saestack.training.layer import TrainedLayer
from saestack.training.layer_defaults import NARROW_UNITS
from saestack.training.settings import chosen, refuse_change
from saestack.training.stack import StackPlan, TrainedStack, layer_settings
from saestack.training.trainer import Solver

_SHARED = ("solver", "dtype", "random_state", "n_jobs", "device", "verbose")


@dataclass(eq=False, repr=False)
class LayerwiseMixin(BaseEstimator):  # type: ignore[misc]
    """The settings of pre-training. Each is one value, or a sequence with one for each layer."""

    hidden_layer_sizes: Sequence[int] | int | str = "auto"
    _: KW_ONLY
    activation: str | Sequence[str] = "sigmoid"
    decoder: str | Sequence[str] = "auto"
    sparsity_target: float | Sequence[float] = 0.2
    sparsity_weight: float | str | Sequence[float | str] = "auto"
    weight_decay: float | str | Sequence[float | str] = "auto"
    masking_noise: float | str | Sequence[float | str] = "auto"
    gaussian_noise: float | Sequence[float] = 0.0
    solver: str = "auto"
    max_iter: int | Sequence[int] = 400
    warm_start: bool = False

    def transform(self, X: object, layer: int = -1) -> Floats:
        """Return the codes of a hidden layer, of shape (n_rows, n_units).

        ``layer`` counts as a list's index does: 0 is the first, and -1 the deepest.
        """
        stack = self
        if layer != -1:  # `set_output` names the deepest layer's units, so make this the deepest
            stack, depth = copy(self), self._depth(layer)
            stack.network_ = Network(self._network.layers[:depth], depth)
        return Estimator.transform(stack, X)


def as_autoencoders(model: Estimator, layers: Sequence[TrainedLayer]) -> list[SparseAutoencoder]:
    """A model's `layers_`. The first reads X as the model does, and each other takes codes."""
    shared = {name: getattr(model, name) for name in _SHARED}
    inputs, scaling = replace(model.inputs_, keeps_gaps=False), model.scaling
    autoencoders = []
    for layer in layers:
        unfitted = SparseAutoencoder(**asdict(layer.settings), **shared, scaling=scaling)
        autoencoders.append(unfitted._keep(inputs, layer))
        inputs = Inputs(None, Scaling.identity(layer.encoder.n_outputs), dtype=inputs.dtype)
        scaling = None
    return autoencoders


def plan_stack(model: Estimator, usual_sizes: Sequence[int], solver: Solver) -> StackPlan:
    """The plan for an unrolled stack, which carries on from the model's layers if it has any."""
    start = [layer._trained for layer in getattr(model, "layers_", [])]
    if start:
        usual_sizes = model.hidden_layer_sizes_
        refuse_change("hidden_layer_sizes", model.hidden_layer_sizes, usual_sizes)
    layers = layer_settings(model.get_params(deep=False), usual_sizes)
    fine_tune, max_iter = model.fine_tune, model.fine_tune_max_iter
    if fine_tune == "auto":  # a layer by itself can hardly bend a narrow code
        is_narrow = int(layers[-1].n_components) < min(NARROW_UNITS + 1, model.inputs_.n_features)
        is_free = all(each.weight_decay == each.sparsity_weight == "auto" for each in layers)
        fine_tune = is_narrow and is_free and len(layers) > 1
        max_iter = chosen(max_iter, layers[-1].max_iter)
    fine_tuning = fine_tune, model.fine_tune_weight_decay, max_iter
    return StackPlan(layers, solver, *fine_tuning, start)


def keep_stack(model: Estimator, stack: TrainedStack) -> None:
    model.network_, model.diagnostics_ = stack.network, stack.diagnostics
    model.layers_ = as_autoencoders(model, stack.layers)
    if stack.fine_tune_weight_decay is not None:
        model.fine_tune_weight_decay_ = stack.fine_tune_weight_decay
