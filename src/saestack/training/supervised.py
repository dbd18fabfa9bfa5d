"""The stages of a classifier or regressor: pre-training, a head, fine-tuning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from saestack.compute.arrays import Floats, Mask, to_host
from saestack.compute.rows import Rows
from saestack.data.scaling_rules import Bounds, learn_scaling
from saestack.network import start
from saestack.network.layers import Dense
from saestack.network.losses import CrossEntropy, Loss
from saestack.network.network import Network
from saestack.network.patches import Shape
from saestack.solvers.momentum import BOLD, ROUGH
from saestack.training import defaults, logs
from saestack.training.data import Data
from saestack.training.diagnostics import Diagnostics
from saestack.training.fine_tuning import HeadPlan, codes_of, has_strayed
from saestack.training.layer import LayerSettings, TrainedLayer
from saestack.training.layer_defaults import WIDE_MASKING, is_wide
from saestack.training.settings import as_list, chosen
from saestack.training.stack import diagnose_stack, layer_settings, pretrain
from saestack.training.targets import Labelled
from saestack.training.trainer import Solver, Trainer

_SAMPLE_ROWS = 512
_UNITS_BESIDE_FILTERS = 64
_MOST_HELD_ROWS = 4000
_SEARCH_JUDGES, _COMMITTEE_JUDGES, _LOG_JUDGES = 200, 800, 4000  # held-out rows that each needs
_PIXEL_DROPOUT = 0.2  # pixels repeat one another, so a model should do without some
_WIDE_SIZES, _WIDE_ROUNDS = (64,), 8
_LEAST_STREAM_ROWS = 2000  # more batches will come, and a decay to suit a small one kills units


@dataclass(frozen=True)
class SupervisedSettings:
    """What the user asked for. `AutoencoderClassifier` explains the fields of the same names."""

    loss: Loss
    stack_parameters: Mapping[str, object]
    solver: Solver
    pretraining: str | None
    head_weight_decay: float | str
    head_max_iter: int
    head_intercept: bool
    fine_tune: bool
    fine_tune_weight_decay: float | str
    fine_tune_dropout: float | str
    fine_tune_consistency: float | str
    fine_tune_max_iter: int | str
    early_stopping: bool
    validation_fraction: float
    validation_split: str
    start: Sequence[Dense] = ()
    """Fitted encoders to start from, and perhaps their head."""
    pretrained: Sequence[TrainedLayer] = ()
    """The autoencoders that those came from."""
    decay: float | None = None
    """For a decay that is "auto", if it is settled already."""
    evidence: int | None = None
    """The rows that such a decay is to suit, if more will come than are at hand."""
    shape: Shape | None = None
    """That of the picture or signal in each row. It asks for members beside any network."""

    @property
    def has_classes(self) -> bool:
        return isinstance(self.loss, CrossEntropy)

    @property
    def has_head(self) -> bool:
        """Whether `start` is a whole network, which has learnt from labels."""
        return bool(self.start) and self.start[-1].activation == "linear"

    @property
    def wants_committee(self) -> bool:
        """Whether the network is left to us. A user who shapes or limits it gets that one alone."""
        is_free = isinstance(self.stack_parameters["hidden_layer_sizes"], str)
        is_usual = (
            self.solver.name == "auto" and self.fine_tune and self.pretraining != "supervised"
        )
        is_open = is_free and is_usual and self.stack_parameters["stack"] is None
        return is_open or self.shape is not None

    def for_a_batch(self, n_rows: int, n_before: int) -> "SupervisedSettings":
        """For `partial_fit`. A later batch is too brief for noise, or to hold rows out."""
        evidence = max(n_rows + n_before, _LEAST_STREAM_ROWS)
        if not self.has_head:
            return replace(self, evidence=evidence)
        return replace(
            self,
            evidence=evidence,
            decay=None,
            solver=self.solver.for_one_more_batch(n_rows, n_before),
            early_stopping=False,
            validation_split=chosen(self.validation_split, "random"),
            fine_tune_dropout=chosen(self.fine_tune_dropout, 0.0),
            fine_tune_consistency=chosen(self.fine_tune_consistency, 0.0),
        )


@dataclass(frozen=True)
class SupervisedPlan:
    """Every stage's settings, once the rows have been seen."""

    layers: Sequence[LayerSettings]
    pretraining: str | None
    head: HeadPlan
    split: str
    masks: list[Mask]
    """The rows to hold out in turn, if there is anything to judge by them."""
    n_searched: int
    """On how many of those to try other decays than `head.decay`."""


@dataclass(frozen=True, eq=False)
class TrainedSupervised:
    plan: SupervisedPlan
    network: Network
    before_fine_tuning: list[Dense] | None
    """None if the fit carried on fine-tuning."""
    pretrained: Sequence[TrainedLayer]
    temperature: float
    diagnostics: list[Diagnostics]
    labelled: Labelled
    held_output: Floats | None
    """What it would give for the rows of each of `plan.masks`, had it not seen them."""

    def errors(self, held_output: Floats) -> Floats:
        """The sizes of the errors on the held-out rows, sorted for each target.

        In a log, some stretches are harder than others, and the next may be one. So there each
        quantile is that of the fold where it is highest.
        """
        folds = list(map(np.flatnonzero, self.plan.masks))
        errors = abs(held_output - self.labelled.raw.take(np.concatenate(folds)).block().target)
        if self.plan.split == "random":
            return np.sort(errors, axis=0)
        by_fold = np.split(errors, np.cumsum(list(map(len, folds)))[:-1])
        levels = np.linspace(0, 1, len(errors))
        return np.asarray(np.max([np.quantile(each, levels, axis=0) for each in by_fold], axis=0))


def train_supervised(
    trainer: Trainer, settings: SupervisedSettings, data: Data, labelled: Labelled
) -> TrainedSupervised:
    split = settings.validation_split
    if split == "auto":
        split = logs.split_of(labelled.rows, labelled.classes)
    held_out = None
    if settings.early_stopping and settings.fine_tune:
        labelled, held_out = labelled.split(settings.validation_fraction, split, trainer.rng())
    plan = _plan(trainer, settings, data, labelled, split)

    layers, pretrained = list(settings.start), settings.pretrained
    if not layers and plan.pretraining == "unsupervised":
        # Fine-tuning on most of the rows will undo the finer points.
        is_on_most = plan.head.consistency or labelled.rows.n_rows > data.rows.n_rows / 2
        is_rough = plan.head.fine_tunes and is_on_most
        pretrained = pretrain(
            trainer, plan.layers, data, plan.head.solver, ROUGH if is_rough else BOLD
        )
        layers = [layer.encoder for layer in pretrained]
    layers = layers or _encoders_without_decoders(trainer, plan, labelled)
    layers = [layer.like(data.rows.first) for layer in layers]
    if not settings.has_head:
        layers.append(_blank_head(layers[-1], labelled.n_outputs))

    trial = None
    if plan.masks and not settings.has_head:
        if plan.head.consistency and settings.wants_committee:
            trial = plan.head.rehearse(trainer, layers, labelled.rows, plan.masks, data.rows)
        else:
            rungs = 2 if settings.wants_committee else 6  # other members cover the extremes
            trial = plan.head.validate(
                trainer, layers, labelled.rows, plan.masks, plan.n_searched, rungs
            )
        trial = None if trainer.interrupted else trial
    if trial is not None:
        plan = replace(plan, head=replace(plan.head, decay=trial.decay))
    before = None
    if not (settings.has_head and settings.fine_tune):
        layers = plan.head.fit_head(trainer, layers, labelled.rows)
        before = [layer.to_numpy() for layer in layers]
    if settings.fine_tune:
        rows = labelled.rows, data.rows, held_out
        tuned = plan.head.fine_tune(trainer, layers, trial, *rows)
        # The term assumes that near rows share a class. In a committee, the weights judge that.
        is_on_trust = plan.head.consistency and settings.fine_tune_consistency == "auto"
        is_alone = is_on_trust and not (settings.wants_committee or trainer.interrupted)
        if trial and is_alone and has_strayed(tuned, trial, data.rows, trainer.rng()):
            plan = replace(plan, head=replace(plan.head, consistency=0.0, n_directions=None))
            tuned = plan.head.fine_tune(trainer, layers, trial, *rows)
        layers = tuned

    is_calibrated = settings.head_weight_decay == "auto" and not trainer.interrupted
    temperature = trial.temperature if trial and is_calibrated else 1.0
    *encoders, head = layers
    head = Dense(head.weight / temperature, head.bias / temperature, "linear")
    network = Network((*encoders, head), len(encoders)).to_numpy()
    diagnostics = diagnose_stack(trainer, encoders, pretrained, data.rows)
    held_output = None if trial is None else trial.output / temperature
    return TrainedSupervised(
        plan, network, before, pretrained, temperature, diagnostics, labelled, held_output
    )


def _plan(
    trainer: Trainer, settings: SupervisedSettings, data: Data, labelled: Labelled, split: str
) -> SupervisedPlan:
    x, n_rows, n_labelled = _sample(data.rows, trainer), data.rows.n_rows, labelled.rows.n_rows
    solver, parameters = settings.solver, settings.stack_parameters
    is_pixel_like = _are_pixels(data, x)
    usual = "sigmoid" if is_pixel_like or solver.name == "lbfgs" else "satlin"
    activation = chosen(as_list(parameters["activation"])[0], usual)
    if settings.start:
        activation = settings.start[0].activation

    takes_noise = solver.name == "auto" and settings.fine_tune
    is_noisy = takes_noise and settings.has_classes and is_pixel_like
    gains_by_unlabelled = (
        is_noisy
        and not data.rows.is_sparse
        and n_rows > 1.5 * n_labelled
        and defaults.share_classes(_sample(labelled.rows, trainer), x)
    )
    consistency = float(chosen(settings.fine_tune_consistency, gains_by_unlabelled))
    n_taught = n_rows if consistency else n_labelled
    decay = defaults.supervised_decay(
        x.var(axis=0),
        settings.evidence or n_taught,
        labelled.n_outputs,
        activation,
        bool(consistency),
    )
    head = HeadPlan(
        loss=settings.loss,
        head_intercept=settings.head_intercept,
        head_decay=settings.head_weight_decay,
        layer_decay=settings.fine_tune_weight_decay,
        decay=decay if settings.decay is None else settings.decay,
        dropout=float(chosen(settings.fine_tune_dropout, _PIXEL_DROPOUT * is_noisy)),
        consistency=consistency,
        fine_tunes=settings.fine_tune,
        head_max_iter=settings.head_max_iter,
        max_iter=settings.fine_tune_max_iter,
        solver=solver,
    )
    if consistency and settings.fine_tune_consistency == settings.fine_tune_dropout == "auto":
        head = replace(head, n_directions=defaults.n_directions(n_labelled, x.shape[1]))
    if is_wide(data.rows) and takes_noise:  # a step visits every weight, so there can be few
        dropout = float(chosen(settings.fine_tune_dropout, WIDE_MASKING))
        rounds = chosen(head.max_iter, _WIDE_ROUNDS) if dropout else head.max_iter
        head = replace(head, dropout=dropout, max_iter=rounds)
    sizes = [layer.n_outputs for layer in settings.start if layer.activation != "linear"]
    can_hold_out = _can_hold_out(settings, labelled)
    if settings.shape and not consistency:  # filters will do most of the work
        sizes = sizes or [_UNITS_BESIDE_FILTERS]
    usual_sizes = sizes or defaults.supervised_sizes(n_taught, x.shape[1], can_hold_out)
    usual_sizes = _WIDE_SIZES if is_wide(data.rows) and not sizes else usual_sizes
    layers = layer_settings(parameters, usual_sizes, activation)
    rng = trainer.rng()
    folds = _folds(settings, head, labelled, split, rng) if can_hold_out else ([], 0)
    return SupervisedPlan(layers, settings.pretraining, head, split, *folds)


def _are_pixels(data: Data, x: Floats) -> bool:
    """Whether the columns are shades of one range, as "auto" scaling finds. Flags have none."""
    method, (low, high) = data.inputs.scaling.method, data.data_range
    if method == "none" and low >= 0 and high <= 1 and not data.rows.is_sparse:
        sample = Rows(data.raw.runner, x)
        method = learn_scaling(sample, Bounds.of(sample), "auto").method
    return method == "common" and bool(np.any(np.asarray(x) % 1))


def _can_hold_out(settings: SupervisedSettings, labelled: Labelled) -> bool:
    is_one_group = labelled.groups is not None and (labelled.groups == labelled.groups[0]).all()
    has_enough = labelled.rows.n_rows >= min(4 * labelled.n_outputs + 10, _SEARCH_JUDGES * 5)
    is_usual = settings.solver.name == "auto" and settings.evidence is None
    return is_usual and has_enough and not is_one_group


def _folds(
    settings: SupervisedSettings,
    head: HeadPlan,
    labelled: Labelled,
    split: str,
    rng: np.random.Generator,
) -> tuple[list[Mask], int]:
    """The rows to hold out in turn, and on how many of those folds to search for a decay."""
    n_rows, is_noisy = labelled.rows.n_rows, bool(head.dropout or head.consistency)
    # Weights that have learnt from every label leave no row to hold out.
    has_seen_labels = settings.has_head if settings.start else settings.pretraining == "supervised"
    is_open = head.head_decay == "auto" or (head.fine_tunes and head.layer_decay == "auto")
    is_small = n_rows <= defaults.most_validated_rows(is_noisy) and labelled.rows.has_room(0)
    is_tried = is_open and is_small and not has_seen_labels
    if not (is_tried or settings.wants_committee):
        return [], 0
    are_alike = split != "random" or labelled.groups is not None
    n_folds = n_searched = defaults.n_folds(n_rows, _LOG_JUDGES if are_alike else _SEARCH_JUDGES)
    if settings.wants_committee:
        n_searched = 0 if settings.shape else min(n_searched, 2)  # filters cover for a poor decay
        if not head.consistency:  # with it, each fold costs a quarter of a fit
            n_folds = max(n_folds, defaults.n_folds(n_rows, _COMMITTEE_JUDGES))
    masks = labelled.masks(min(0.2, _MOST_HELD_ROWS / n_rows), n_folds, split, rng)
    # Noise does the regularising where there is any, and only the temperature is wanted.
    return masks, min(n_searched, 4) if is_tried and not is_noisy else 0


def _encoders_without_decoders(
    trainer: Trainer, plan: SupervisedPlan, labelled: Labelled
) -> list[Dense]:
    """Random layers, which "supervised" pre-training trains in turn under a head of their own."""
    encoders, below, solver = [], labelled.rows, plan.head.solver
    for number, own in enumerate(plan.layers, start=1):
        shape = int(own.n_components), own.activation
        if solver.name == "lbfgs":
            encoder = start.uniform_layer(below.n_columns, *shape, trainer.rng())
        else:
            # Half on, a satlin unit is straight over all the data, and would never bend.
            activity = 0.1 if own.activation == "satlin" else 0.5
            encoder = start.fitted_encoder(_sample(below, trainer), *shape, activity, trainer.rng())
        if plan.pretraining == "supervised":
            pair = [encoder, _blank_head(encoder, labelled.n_outputs)]
            objective = replace(plan.head, layer_decay=own.weight_decay).objective(pair, below)
            encoder, _ = trainer.minimise(
                f"layer {number}", objective, pair, own.max_iter, solver=solver
            )
        encoders.append(encoder)
        below = codes_of(below, [encoder])
    return encoders


def _sample(rows: Rows, trainer: Trainer) -> Floats:
    x: Floats = to_host(rows.sample(_SAMPLE_ROWS, trainer.rng()).block().x)
    return x


def _blank_head(encoder: Dense, n_outputs: int) -> Dense:
    return start.mean_decoder(np.zeros(n_outputs), encoder.n_outputs, "linear")
