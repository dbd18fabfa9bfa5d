"""Greedy layer-wise pre-training, and the stacked autoencoder."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

from saestack.compute.rows import Rows
from saestack.data.scaling import Floats, Scaling
from saestack.estimators.autoencoder import Autoencoder
from saestack.estimators.base import Estimator
from saestack.estimators.diagnostics import SAMPLE_ROWS, diagnose
from saestack.estimators.sparse import SparseAutoencoder
from saestack.network.activations import ACTIVATIONS
from saestack.network.cost import Cost
from saestack.network.layers import Dense, Layout
from saestack.network.losses import SquaredError
from saestack.network.objective import Objective
from saestack.solvers.momentum import ROUGH, Pace
from saestack.training import defaults
from saestack.training.settings import PER_LAYER, as_list, chosen
from saestack.training.trainer import Trainer

_SHARED = ("solver", "dtype", "random_state", "n_jobs", "device", "verbose")


@dataclass(eq=False, repr=False)
class Stack(Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The settings of pre-training. Each is one value, or a sequence with one for each layer."""

    hidden_layer_sizes: Sequence[int] | int | str = "auto"
    _: KW_ONLY
    activation: str | Sequence[str] = "sigmoid"
    decoder: str | Sequence[str] = "auto"
    sparsity_target: float | Sequence[float] = 0.2
    sparsity_weight: float | str | Sequence[float | str] = "auto"
    weight_decay: float | str | Sequence[float | str] = "auto"
    masking_noise: float | Sequence[float] = 0.0
    gaussian_noise: float | Sequence[float] = 0.0
    solver: str = "auto"
    max_iter: int | Sequence[int] = 400
    warm_start: bool = False

    if TYPE_CHECKING:
        layers_: list[SparseAutoencoder] = field(init=False)

    def transform(self, X: Any, layer: int = -1) -> Floats:
        """Return the codes of a hidden layer, of shape (n_rows, n_units).

        ``layer`` counts as a list's index does: 0 is the first, and -1 the deepest.
        """
        stack = self
        if layer != -1:  # `set_output` names the deepest layer's units, so make this the deepest
            stack, depth = copy(self), self._depth(layer)
            stack.hidden_layer_sizes_ = self.hidden_layer_sizes_[:depth]
        return Estimator.transform(stack, X)

    def _activation(self, setting: str) -> str:
        return str(chosen(setting, "sigmoid"))

    def _layer_settings(self, default_sizes: Sequence[int]) -> list[dict[str, Any]]:
        """The parameters of each layer's `SparseAutoencoder`."""
        listed = {name: as_list(getattr(self, name)) for name in PER_LAYER}
        listed["activation"] = [self._activation(name) for name in listed["activation"]]
        n_listed = max(map(len, listed.values()))
        if n_listed > 1:  # settings for each layer say how many layers "auto" is to have
            default_sizes = [default_sizes[0]] * n_listed
        sizes = as_list(chosen(self.hidden_layer_sizes, default_sizes))
        for name, values in listed.items():
            if len(values) not in (1, len(sizes)):
                raise ValueError(
                    f"{name} has {len(values)} values for {len(sizes)} layers. "
                    "Give one value, or one for each layer."
                )
        return [
            {"n_components": int(size)}
            | {name: values[depth % len(values)] for name, values in listed.items()}
            | {name: getattr(self, name) for name in _SHARED}
            for depth, size in enumerate(sizes)
        ]

    def _pretrain(
        self,
        trainer: Trainer,
        rows: Rows,
        reach: tuple[float, float],
        sizes: Sequence[int],
        *,
        roughly: bool = False,
    ) -> list[SparseAutoencoder]:
        """Train one autoencoder, freeze it, train the next on its codes, and so on.

        `roughly` stops each sooner, for when fine-tuning on most rows will undo the finer points.
        """
        trained: list[SparseAutoencoder] = []
        for depth, settings in enumerate(self._layer_settings(sizes)):
            layer = SparseAutoencoder(**settings, scaling=None if depth else self.scaling)
            if trainer.resumes:
                layer.__dict__.update(vars(self.layers_[depth]) | settings)
            if trained:
                below = trained[-1]._layers[0]
                rows = rows.through(below.like(rows.first).forward).cached()
                reach = ACTIVATIONS[below.activation].bounds
                layer.columns_, layer.n_features_in_ = None, rows.n_columns
                layer.scaling_ = Scaling.identity(rows.n_columns)
            else:
                self._share_input_with(layer)
            layer._train(trainer, rows, reach, f"layer {depth + 1}", ROUGH if roughly else Pace())
            trained.append(layer)
        return trained

    def _diagnose(self, trainer: Trainer, rows: Rows) -> None:
        block = rows.sample(SAMPLE_ROWS, trainer.rng()).block()
        before = [found for layer in self.layers_ for found in layer.diagnostics_]
        self.diagnostics_ = diagnose(self._encoders, block.x, block.weight, before)


@dataclass(eq=False, repr=False)
class Unrolled(Stack, Autoencoder):
    """A stack whose encoders are followed by its decoders, the deepest first."""

    _: KW_ONLY
    fine_tune: bool = False
    fine_tune_weight_decay: float | str = "auto"
    fine_tune_max_iter: int | str = "auto"

    def _train(
        self, trainer: Trainer, rows: Rows, reach: tuple[float, float], sizes: Sequence[int]
    ) -> None:
        if trainer.resumes:
            self._refuse_changes(hidden_layer_sizes=self.hidden_layer_sizes_)
            sizes = self.hidden_layer_sizes_
        if not (trainer.resumes and self.fine_tune):
            self.layers_ = self._pretrain(trainer, rows, reach, sizes)
        layers = unroll(self.layers_)
        if self.fine_tune:
            least = min(layer.weight_decay_ for layer in self.layers_)
            self.fine_tune_weight_decay_ = float(chosen(self.fine_tune_weight_decay, least))
            decays = (self.fine_tune_weight_decay_,) * len(layers)
            objective = Objective(Cost(Layout.of(layers), SquaredError(), decays), rows)
            max_iter = chosen(self.fine_tune_max_iter, 400)
            pace = Pace(patience=math.inf)  # a deep network's slow descent is worth following
            layers = trainer.minimise("fine-tuning", objective, layers, max_iter, pace=pace)
            self.layers_ = [replace_weights(each, layers, i) for i, each in enumerate(self.layers_)]
        self._keep(layers, len(self.layers_))
        self._diagnose(trainer, rows)


def unroll(autoencoders: Sequence[SparseAutoencoder]) -> list[Dense]:
    encoders, decoders = zip(*(each._layers for each in autoencoders), strict=True)
    return [*encoders, *reversed(decoders)]


def replace_weights(
    autoencoder: SparseAutoencoder, unrolled: Sequence[Dense], depth: int
) -> SparseAutoencoder:
    changed = copy(autoencoder)
    changed._keep([unrolled[depth], unrolled[-1 - depth]], 1)
    return changed


@dataclass(eq=False, repr=False)
class StackedAutoencoder(Unrolled):
    """Sparse autoencoders, each trained on the codes of the one before.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto", default="auto"
        The units of each layer. "auto" is two layers, sized by the number of columns.
    activation, decoder, sparsity_target, sparsity_weight, weight_decay
        As in `SparseAutoencoder`: one value, or a sequence with one for each layer.
    masking_noise, gaussian_noise, max_iter
        Likewise.
    fine_tune : bool, default=False
        Whether to then train all encoders and decoders together, on the reconstruction error.
    fine_tune_weight_decay : float or "auto", default="auto"
        "auto" takes the least of the layers' λ.
    fine_tune_max_iter : int or "auto", default="auto"
        "auto" is 400.
    solver, warm_start, scaling, dtype, checkpoint, random_state, n_jobs, device, verbose
        As in `SparseAutoencoder`.

    Attributes
    ----------
    layers_ : list of SparseAutoencoder
        The first takes the data, and each other the codes of the one before.
    coefs_, intercepts_, activations_ : list
        The unrolled stack: the encoders, then the decoders from the deepest out.
    hidden_layer_sizes_ : tuple of int
        The sizes that were used.
    scaling_, columns_, stages_, diagnostics_
        As in `SparseAutoencoder`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> stack = StackedAutoencoder((48, 16), random_state=0).fit(X)
    >>> stack.transform(X).shape, stack.transform(X, layer=0).shape
    ((1797, 16), (1797, 48))
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from X, of shape (n_rows, n_columns). ``y`` is ignored."""
        return self._fit(X, sample_weight, one_batch=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, best of some hundred rows. The first fixes the scaling."""
        return self._fit(X, sample_weight, one_batch=True)

    @classmethod
    def from_layers(cls, layers: Sequence[SparseAutoencoder]) -> Self:
        """Stack fitted autoencoders, each of which takes the codes of the one before, unscaled."""
        if not layers:
            raise ValueError("A stack needs at least one fitted SparseAutoencoder.")
        unrolled = unroll(layers)
        for below, above in pairwise(layers):
            if above.n_features_in_ != below.n_components_ or not above.scaling_.is_identity:
                raise ValueError(
                    f"A layer above one of {below.n_components_} units must take that many "
                    f"columns, with scaling=None; this one takes {above.n_features_in_}, with "
                    f"scaling={above.scaling_.method!r}."
                )
        sizes = tuple(layer.n_components_ for layer in layers)
        settings = {name: [getattr(layer, name) for layer in layers] for name in PER_LAYER}
        self = cls(sizes, **settings, scaling=layers[0].scaling, dtype=layers[0].dtype)  # type: ignore[arg-type]
        self._adopt([layer.like(unrolled[0].weight) for layer in unrolled], len(layers), layers[0])
        self.layers_ = list(layers)
        self.stages_ = [stage for layer in layers for stage in layer.stages_]
        self.diagnostics_ = [found for layer in layers for found in layer.diagnostics_]
        return self

    def _fit(self, X: Any, sample_weight: Any, *, one_batch: bool) -> Self:
        with self._training(one_batch=one_batch) as trainer:
            rows, reach = self._unlabelled_rows(trainer, X, sample_weight)
            self._train(trainer, rows, reach, defaults.stack_sizes(rows.n_columns))
        return self
