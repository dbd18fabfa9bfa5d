"""One sparse autoencoder: from the user's settings to a plan, and from a plan to two layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from saestack.compute.arrays import to_host
from saestack.compute.rows import Rows
from saestack.errors import ParameterError
from saestack.network import start
from saestack.network.activations import ACTIVATIONS
from saestack.network.cost import Cost
from saestack.network.layers import Dense, Layout, pack
from saestack.network.losses import SquaredError
from saestack.network.moments import Moments
from saestack.network.noise import Noise
from saestack.network.objective import Objective
from saestack.network.sparsity import Sparsity
from saestack.solvers.momentum import Pace
from saestack.training import defaults, layer_defaults
from saestack.training.diagnostics import (
    SAMPLE_ROWS,
    Diagnostics,
    diagnose,
    has_collapsed,
    variance_explained,
)
from saestack.training.layer_defaults import LIGHT, WIDE_MASKING, is_wide
from saestack.training.settings import chosen, refuse_change
from saestack.training.trainer import Solver, Stage, Trainer

_START_ROWS = 512
_FEW_UNITS, _FEW_COLUMNS = 3, 128  # up to these, the start decides the result, and trials are cheap
_STARTS, _TRIAL_ITERATIONS = 6, 15
_SPARSE_START_ROWS = 2**15  # rare columns show only among many
_DENOISING_ACTIVITY = 0.03  # units that are nearly off pass what is strong, and stop what is weak
_SAFE_DECAY = 0.2  # as a share of the λ at which a layer collapses
_ITERATIONS_TO_LEARN = {"auto": 10, "lbfgs": 50}  # with fewer, a poor result is no collapse


@dataclass(frozen=True)
class LayerSettings:
    """What the user asked of one layer. `SparseAutoencoder` explains each field."""

    n_components: int | str
    activation: str
    decoder: str
    sparsity_target: float
    sparsity_weight: float | str
    weight_decay: float | str
    masking_noise: float | str
    gaussian_noise: float
    max_iter: int


@dataclass(frozen=True)
class LayerPlan:
    """One layer's settings, with nothing left at "auto"."""

    n_units: int
    activation: str
    decoder: str
    sparsity: Sparsity
    weight_decay: float
    noise: Noise
    max_iter: int

    def cost(self, layers: Sequence[Dense]) -> Cost:
        """The tutorial's J, without noise."""
        return Cost(Layout.of(layers), SquaredError(), (self.weight_decay,) * 2, self.sparsity)


@dataclass(frozen=True, eq=False)
class TrainedLayer:
    settings: LayerSettings
    plan: LayerPlan
    encoder: Dense
    decoder: Dense
    stages: Sequence[Stage] = ()
    diagnostics: Sequence[Diagnostics] = ()
    suspects: Sequence[str] = ()
    """If the layer collapsed, the settings that may be to blame."""


@dataclass(frozen=True, eq=False)
class LayerInput:
    """The rows that a layer is to reconstruct."""

    rows: Rows
    data_range: tuple[float, float]
    scaling_method: str | None
    """None for another layer's codes."""


def plan_layer(
    settings: LayerSettings, moments: Moments, source: LayerInput, solver: Solver
) -> LayerPlan:
    """Settle what is "auto" by a sample of the layer's input."""
    variances, target = moments.variances, settings.sparsity_target
    n_units = int(chosen(settings.n_components, defaults.code_width(len(variances))))
    is_free = solver.name == settings.weight_decay == settings.sparsity_weight == "auto"
    masking = WIDE_MASKING if is_free and is_wide(source.rows) else 0.0
    noise = Noise(chosen(settings.masking_noise, masking), settings.gaussian_noise)
    decoder = layer_defaults.decoder(*source.data_range, moments.x, bool(noise))
    usual = LayerPlan(
        n_units,
        chosen(settings.activation, "sigmoid"),
        chosen(settings.decoder, decoder),
        Sparsity(target, layer_defaults.sparsity_weight(variances, n_units, target, noise)),
        layer_defaults.weight_decay(variances, n_units),
        noise,
        settings.max_iter,
    )
    decay = usual.weight_decay
    if usual.decoder == "sigmoid":
        decay = min(decay, _safe_decay(usual, moments))
    decay *= LIGHT if noise else layer_defaults.decay_share(n_units, len(variances), target)
    return revised(replace(usual, weight_decay=decay), settings)


def revised(plan: LayerPlan, settings: LayerSettings) -> LayerPlan:
    """The plan for layers of the same shape, with every number that the user gave."""
    refuse_change("n_components", settings.n_components, plan.n_units)
    refuse_change("decoder", settings.decoder, plan.decoder)
    refuse_change("activation", settings.activation, plan.activation)
    sparsity_weight = float(chosen(settings.sparsity_weight, plan.sparsity.weight))
    return replace(
        plan,
        sparsity=Sparsity(settings.sparsity_target, sparsity_weight),
        weight_decay=float(chosen(settings.weight_decay, plan.weight_decay)),
        noise=Noise(chosen(settings.masking_noise, plan.noise.masking), settings.gaussian_noise),
        max_iter=settings.max_iter,
    )


def train_layer(
    trainer: Trainer,
    name: str,
    settings: LayerSettings,
    source: LayerInput,
    solver: Solver,
    pace: Pace,
    earlier: TrainedLayer | None = None,
) -> TrainedLayer:
    """Train an autoencoder afresh, or carry on from an `earlier` one."""
    rng = trainer.rng()
    sample = source.rows.sample(SAMPLE_ROWS, rng)
    block = sample.block()
    moments = Moments.of(block)
    if earlier is None:
        plan = plan_layer(settings, moments, source, solver)
        _refuse_unreachable(settings.decoder, source.data_range)
        # A light λ leaves the units nearly linear, and so the best of them are known.
        share = layer_defaults.decay_share(plan.n_units, len(moments.mean), plan.sparsity.target)
        is_linear = is_wide(source.rows) or (settings.weight_decay == "auto" and share < 1)
        if is_linear and solver.name == "auto" and plan.n_units < min(moments.x.shape):
            layers = _principal_layers(plan, source.rows, moments, rng)
        else:
            layers = _first_layers(trainer, plan, solver, sample, moments, rng)
    else:
        plan, layers = revised(earlier.plan, settings), [earlier.encoder, earlier.decoder]
        # Later rows are bound to stray a little beyond the range that a scaling was learnt on.
        if source.scaling_method == "none":
            _refuse_unreachable(settings.decoder, source.data_range)

    if pace.rounds is None:
        pace = layer_defaults.suited(pace, plan.sparsity.target, settings.weight_decay == "auto")
    if plan.noise and is_wide(source.rows):
        pace = layer_defaults.wide_pace(source.rows)
    objective = Objective(replace(plan.cost(layers), noise=plan.noise), source.rows)
    layers = trainer.minimise(name, objective, layers, plan.max_iter, solver=solver, pace=pace)
    found = replace(
        diagnose(layers[:1], block.x, block.weight)[0],
        sparsity_target=plan.sparsity.target,
        variance_explained=variance_explained(sample, layers),
    )
    had_time = min(plan.max_iter, solver.most_iterations) >= _ITERATIONS_TO_LEARN[solver.name]
    suspects = []
    if had_time and not trainer.interrupted and moments.variances.any() and has_collapsed(found):
        suspects = _suspects(settings, moments, source)
    encoder, decoder = (layer.to_numpy() for layer in layers)
    return TrainedLayer(settings, plan, encoder, decoder, trainer.stages[-1:], [found], suspects)


def _first_layers(
    trainer: Trainer,
    plan: LayerPlan,
    solver: Solver,
    sample: Rows,
    moments: Moments,
    rng: np.random.Generator,
) -> list[Dense]:
    """The tutorial's start for its solver, or else one that is fitted to the sample."""
    x, mean, n_units = moments.x, moments.mean, plan.n_units
    if solver.name == "lbfgs":
        return [
            start.uniform_layer(len(mean), n_units, plan.activation, rng),
            start.uniform_layer(n_units, len(mean), plan.decoder, rng),
        ]
    decoder, target = start.mean_decoder(mean, n_units, plan.decoder), plan.sparsity.target

    def fitted() -> list[Dense]:
        few = x[rng.permutation(len(x))[:_START_ROWS]]
        has_no_target = plan.noise.gaussian and not plan.sparsity.weight
        units = n_units, plan.activation, _DENOISING_ACTIVITY if has_no_target else target
        return [start.fitted_encoder(few, *units, rng, plan.noise.gaussian), decoder]

    if n_units > _FEW_UNITS or len(mean) > _FEW_COLUMNS:
        return fitted()
    # A unit can't turn round in training, and among few no other makes up for one that faces away.
    starts = [fitted() for _ in range(_STARTS)]
    objective = Objective(plan.cost(starts[0]), sample)

    def reached(layers: list[Dense]) -> float:
        trained = trainer.try_out(objective, layers, _TRIAL_ITERATIONS, None)
        return float(sum(objective.terms(pack(trained)).values()))

    return min(starts, key=reached)


def _principal_layers(
    plan: LayerPlan, rows: Rows, moments: Moments, rng: np.random.Generator
) -> list[Dense]:
    units = plan.n_units, plan.activation, plan.sparsity.target
    sample = rows.sample(_SPARSE_START_ROWS if rows.is_sparse else SAMPLE_ROWS, rng)
    encoder = start.principal_encoder(to_host(sample.block().x), *units, plan.noise.masking, rng)
    decoder = start.mean_decoder(moments.mean, plan.n_units, plan.decoder)
    layers = [layer.like(rows.first) for layer in (encoder, decoder)]
    theta = pack(layers)
    Objective(replace(plan.cost(layers), noise=plan.noise), sample).reduced().terms(theta)
    return Layout.of(layers).unpack(theta)  # with a linear decoder solved for


def _safe_decay(plan: LayerPlan, moments: Moments) -> float:
    """A sigmoid decoder is nearly flat at a rare flag's mean, so it bears little λ."""
    encoder = ACTIVATIONS[plan.activation]
    low, high = encoder.bounds
    slope = encoder.slope(np.array([low + plan.sparsity.target * (high - low)])).item()
    decoder_slopes = ACTIVATIONS[plan.decoder].slope(moments.mean)
    return _SAFE_DECAY * moments.collapsing_decay(slope, decoder_slopes)


def _refuse_unreachable(decoder: str, data_range: tuple[float, float]) -> None:
    low, high = ACTIVATIONS[chosen(decoder, "linear")].bounds
    least, greatest = data_range
    if least < low - 1e-6 or greatest > high + 1e-6:
        raise ParameterError(
            f"decoder={decoder!r} gives values from {low:g} to {high:g}, but the input of this "
            f"layer runs from {least:.3g} to {greatest:.3g}. Use decoder='linear', or for a first "
            "layer scaling='minmax'.",
            "decoder",
        )


def _suspects(settings: LayerSettings, moments: Moments, source: LayerInput) -> list[str]:
    """The settings that are far enough from the usual to explain a collapse."""
    left_open = replace(settings, weight_decay="auto", sparsity_weight="auto")
    usual, variances = plan_layer(left_open, moments, source, Solver()), moments.variances
    causes = [
        f"{name}={given!r} (try 'auto', about {value:.1g})"
        for name, given, value in [
            ("weight_decay", settings.weight_decay, usual.weight_decay),
            ("sparsity_weight", settings.sparsity_weight, usual.sparsity.weight),
        ]
        if chosen(given, value) > 3 * value
    ]
    if source.scaling_method == "none" and not 1e-3 < variances.max() < 50:
        causes.insert(0, "scaling=None (try 'auto')")
    if settings.sparsity_target < 0.01:
        causes.append(f"sparsity_target={settings.sparsity_target!r} (try 0.1)")
    if settings.gaussian_noise**2 > variances.mean():
        causes.append(f"gaussian_noise={settings.gaussian_noise!r} (more than the data's spread)")
    return causes
