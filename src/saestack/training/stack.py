"""Greedy layer-wise pre-training, and fine-tuning of the unrolled stack."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from saestack.compute.rows import Rows
from saestack.errors import ParameterError
from saestack.network.activations import ACTIVATIONS
from saestack.network.cost import Cost
from saestack.network.layers import Dense, Layout, pack
from saestack.network.losses import SquaredError
from saestack.network.network import Network
from saestack.network.noise import Noise
from saestack.network.objective import Objective
from saestack.solvers.momentum import BOLD, Pace
from saestack.training.data import Data
from saestack.training.diagnostics import SAMPLE_ROWS, Diagnostics, diagnose
from saestack.training.layer import LayerInput, LayerSettings, TrainedLayer, train_layer
from saestack.training.layer_defaults import is_wide, wide_pace
from saestack.training.settings import PER_LAYER, as_list, chosen
from saestack.training.trainer import Solver, Trainer

_FINE_TUNING_ITERATIONS = 400
_WIDE_STRETCH = 4  # a stack has farther to go than a layer that starts from PCA
_PRIOR = 0.13  # within a factor of three of the best, for codes of 2 to 32 units


def layer_settings(
    parameters: Mapping[str, object], usual_sizes: Sequence[int], usual_activation: str = "sigmoid"
) -> list[LayerSettings]:
    """Deal a stack's parameters out to its layers: each is one value, or one for each layer."""
    listed = {name: as_list(parameters[name]) for name in PER_LAYER}
    listed["activation"] = [chosen(name, usual_activation) for name in listed["activation"]]
    n_listed = max(map(len, listed.values()))
    if n_listed > 1:  # settings for each layer say how many layers "auto" is to have
        usual_sizes = [usual_sizes[0]] * n_listed
    sizes = as_list(chosen(parameters["hidden_layer_sizes"], usual_sizes))
    for name, values in listed.items():
        if len(values) not in (1, len(sizes)):
            raise ParameterError(
                f"{name} has {len(values)} values for {len(sizes)} layers. "
                "Give one value, or one for each layer.",
                name,
            )
    return [
        LayerSettings(int(size), **{name: each[depth % len(each)] for name, each in listed.items()})
        for depth, size in enumerate(sizes)
    ]


def pretrain(
    trainer: Trainer,
    settings: Sequence[LayerSettings],
    data: Data,
    solver: Solver,
    pace: Pace,
    earlier: Sequence[TrainedLayer] = (),
) -> list[TrainedLayer]:
    """Train one autoencoder, freeze it, train the next on its codes, and so on."""
    source = LayerInput(data.rows, data.data_range, data.inputs.scaling.method)
    trained: list[TrainedLayer] = []
    for depth, own in enumerate(settings):
        if trained:
            below = trained[-1].encoder.like(source.rows.first)
            codes = source.rows.through(below.forward).cached()
            source = LayerInput(codes, ACTIVATIONS[below.activation].bounds, None)
        start = earlier[depth] if earlier else None
        trained.append(train_layer(trainer, f"layer {depth + 1}", own, source, solver, pace, start))
    return trained


@dataclass(frozen=True)
class StackPlan:
    """An unrolled stack's stages. `StackedAutoencoder` explains the fields."""

    layers: Sequence[LayerSettings]
    solver: Solver
    fine_tune: bool
    fine_tune_weight_decay: float | str
    fine_tune_max_iter: int | str
    start: Sequence[TrainedLayer] = ()
    """Layers to carry on from."""


@dataclass(frozen=True, eq=False)
class TrainedStack:
    layers: Sequence[TrainedLayer]
    diagnostics: list[Diagnostics]
    fine_tune_weight_decay: float | None

    @property
    def network(self) -> Network:
        return Network(tuple(unrolled(self.layers)), len(self.layers))


def unrolled(layers: Sequence[TrainedLayer]) -> list[Dense]:
    """The encoders, then the decoders from the deepest out."""
    return [layer.encoder for layer in layers] + [layer.decoder for layer in reversed(layers)]


def train_stack(trainer: Trainer, plan: StackPlan, data: Data) -> TrainedStack:
    layers, decay = plan.start, None
    if not (plan.start and plan.fine_tune):  # pre-training again would undo the fine-tuning
        layers = pretrain(trainer, plan.layers, data, plan.solver, BOLD, plan.start)
    if plan.fine_tune:
        start, noise = unrolled(layers), Noise()
        pace = Pace(patience=math.inf)  # a deep network's slow descent is worth following
        if layers[0].plan.noise and is_wide(data.rows):
            noise, pace = layers[0].plan.noise, wide_pace(data.rows, _WIDE_STRETCH)
        decay = min(layer.plan.weight_decay for layer in layers)
        if layers[-1].settings.weight_decay == "auto" and not noise:
            decay = max(decay, _decay_against_memorising(trainer, start, data.rows))
        decay = float(chosen(plan.fine_tune_weight_decay, decay))
        cost = Cost(Layout.of(start), SquaredError(), (decay,) * len(start), noise=noise)
        tuned = trainer.minimise(
            "fine-tuning",
            Objective(cost, data.rows),
            start,
            chosen(plan.fine_tune_max_iter, _FINE_TUNING_ITERATIONS),
            solver=plan.solver,
            pace=pace,
        )
        layers = [
            replace(layer, encoder=tuned[depth].to_numpy(), decoder=tuned[-1 - depth].to_numpy())
            for depth, layer in enumerate(layers)
        ]
    encoders = [layer.encoder for layer in layers]
    return TrainedStack(layers, diagnose_stack(trainer, encoders, layers, data.rows), decay)


def _decay_against_memorising(trainer: Trainer, layers: Sequence[Dense], rows: Rows) -> float:
    """A Gaussian prior on the weights: λ grows with the error, and falls with the rows."""
    cost = Cost(Layout.of(layers), SquaredError(), (0.0,) * len(layers))
    theta = pack([layer.like(rows.first) for layer in layers])
    loss = Objective(cost, rows.sample(SAMPLE_ROWS, trainer.rng())).terms(theta)["loss"]
    return _PRIOR * float(loss) / rows.n_rows


def diagnose_stack(
    trainer: Trainer, encoders: Sequence[Dense], pretrained: Sequence[TrainedLayer], rows: Rows
) -> list[Diagnostics]:
    block = rows.sample(SAMPLE_ROWS, trainer.rng()).block()
    before = [found for layer in pretrained for found in layer.diagnostics]
    return diagnose(encoders, block.x, block.weight, before)
