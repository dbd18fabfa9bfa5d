"""What the classifier and the regressor share: their parameters, and how they read their rows."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from saestack.compute.arrays import Floats
from saestack.data.inputs import Inputs
from saestack.data.matrices import check_weights
from saestack.data.sources import concatenate
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator
from saestack.estimators.inference import Finish, Inference
from saestack.estimators.layerwise import LayerwiseMixin, as_autoencoders
from saestack.estimators.sparse import SparseAutoencoder
from saestack.estimators.stacked import StackedAutoencoder
from saestack.network.committee import Committee
from saestack.network.layers import Layer
from saestack.network.losses import Loss
from saestack.network.mending import Mending
from saestack.network.network import Network
from saestack.network.patches import Shape
from saestack.training import importance
from saestack.training.committee import train_committee, with_stack
from saestack.training.data import Data, first_solver
from saestack.training.settings import refuse_change
from saestack.training.supervised import SupervisedSettings, TrainedSupervised, train_supervised
from saestack.training.targets import Labelled, Targets
from saestack.training.trainer import Solver, Trainer

ReadTargets = Callable[[ArrayLike, Floats | None], Targets]
"""Turns y and the rows' weights into what the loss takes."""


@dataclass(eq=False, repr=False)
class SupervisedMixin(LayerwiseMixin):
    """For an `Estimator` with a head. `AutoencoderClassifier` explains each field."""

    _: KW_ONLY
    activation: str | Sequence[str] = "auto"
    sparsity_target: float | Sequence[float] = 0.1
    pretraining: str | None = "unsupervised"
    stack: StackedAutoencoder | SparseAutoencoder | None = None
    head_weight_decay: float | str = "auto"
    head_max_iter: int = 100
    head_intercept: bool = True
    fine_tune: bool = True
    fine_tune_weight_decay: float | str = "auto"
    fine_tune_dropout: float | str = "auto"
    fine_tune_consistency: float | str = "auto"
    fine_tune_max_iter: int | str = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    validation_split: str = "auto"
    image_shape: Shape | None = None
    signal_shape: Shape | None = None

    committee_: Committee | None = field(init=False, default=None)
    mending_: Mending | None = field(init=False, default=None)
    held_out_errors_: Floats | None = field(init=False, default=None)

    _loss: ClassVar[Loss]
    _takes_nan = True

    def before_fine_tuning(self) -> Self:
        """Return a copy of this fitted model as it stood when fine-tuning began."""
        earlier, n_encoders = copy(self), self._network.n_encoders
        earlier.network_ = Network(tuple(self.pretrained_), n_encoders).to_numpy()
        earlier.fine_tune, earlier.temperature_ = False, 1.0
        earlier.committee_ = earlier.held_out_errors_ = None
        earlier.stages_ = [stage for stage in self.stages_ if stage.name != "fine-tuning"]
        earlier.__dict__.pop("evaluation_", None)
        return earlier

    def __sklearn_clone__(self) -> Self:
        # A fitted stack is a starting point, which cross-validation must not throw away.
        clone: Self = super().__sklearn_clone__()
        clone.stack = copy(self.stack)
        return clone

    @property
    def _predictor(self) -> tuple[Inputs, Sequence[Layer]]:
        """How to read X for a prediction, and the layers that make it."""
        network = self._network
        if self.committee_ is None:
            return self.inputs_, network.layers
        first: list[Layer] = [self.mending_] if self.mending_ else []
        return self.inputs_.with_gaps(), [*first, with_stack(self.committee_, network)]

    def _predict(self, X: object, finish: Finish, dtype: DTypeLike) -> NDArray[Any]:
        inputs, layers = self._predictor
        job = Inference(inputs.prepare(), layers, finish, dtype)
        return job.run(self._matrix(X), self.n_jobs, self.device)

    def _fit(
        self,
        X: object,
        y: ArrayLike,
        read_targets: ReadTargets,
        sample_weight: ArrayLike | None,
        X_unlabeled: object,
        groups: ArrayLike | None,
    ) -> Self:
        with self._training(afresh=not self.warm_start) as trainer:
            settings = self._settings()
            data, targets = self._read_rows(trainer, X, y, read_targets, sample_weight, X_unlabeled)
            trainer.depend_on(groups=None if groups is None else np.asarray(groups))
            self._train(trainer, settings, data, Labelled.among(data, targets, groups))
        return self

    def _partial_fit(
        self, X: object, y: ArrayLike, read_targets: ReadTargets, sample_weight: ArrayLike | None
    ) -> Self:
        with self._training(afresh=False, resumable=False) as trainer:
            if (self.image_shape or self.signal_shape) and not self.__sklearn_is_fitted__():
                name = "image_shape" if self.image_shape else "signal_shape"
                raise ParameterError(f"Only fit can learn the filters that {name} asks for.", name)
            settings, n_before = self._settings(), getattr(self, "n_samples_seen_", 0)
            data, targets = self._read_rows(trainer, X, y, read_targets, sample_weight, None)
            if not settings.start:
                settings = replace(settings, solver=first_solver(settings.solver, data))
            labelled = Labelled.among(data, targets, None)
            settings = settings.for_a_batch(labelled.rows.n_rows, n_before)
            self.n_samples_seen_ = n_before + labelled.rows.n_rows  # only these outweigh later ones
            if (rows := self._with_recent(labelled.rows)) is not labelled.rows:
                data, labelled = replace(data, rows=rows), labelled._replace(rows=rows)
            self._train(trainer, settings, data, labelled)
        return self

    def _settings(self) -> SupervisedSettings:
        """The parameters, and the fitted weights or the user's stack to start from."""
        parameters = self.get_params(deep=False)
        named = {each.name for each in fields(SupervisedSettings)} & parameters.keys()
        given: dict[str, Any] = {name: parameters[name] for name in named} | {
            "solver": Solver(self.solver)
        }
        settings = SupervisedSettings(self._loss, parameters, **given)
        source: Estimator | None = self if self.__sklearn_is_fitted__() else _as_stack(self.stack)
        if source is None:
            return settings
        refuse_change("hidden_layer_sizes", self.hidden_layer_sizes, source.hidden_layer_sizes_)
        self.inputs_: Inputs = source.inputs_
        self.layers_: list[SparseAutoencoder] = list(source.layers_)
        layers, pretrained = source.network_.dense_layers, [each._trained for each in self.layers_]
        if source is not self:
            return replace(settings, start=layers[: len(pretrained)], pretrained=pretrained)
        used = "head" if self.head_weight_decay == "auto" else "fine_tune"
        decay = getattr(self, f"{used}_weight_decay_", None)
        return replace(settings, start=layers, pretrained=pretrained, decay=decay)

    def _read_rows(
        self,
        trainer: Trainer,
        X: object,
        y: ArrayLike,
        read_targets: ReadTargets,
        sample_weight: ArrayLike | None,
        X_unlabeled: object,
    ) -> tuple[Data, Targets]:
        """The rows of X and then of X_unlabeled, and the targets of the first."""
        known, name = vars(self).get("inputs_"), type(self).__name__
        inputs = known or Inputs.learn(X, X_unlabeled)
        matrix = inputs.matrix(X, name)
        n_rows = matrix.shape[0]
        weight = check_weights(sample_weight, n_rows)
        _check_one_target_a_row(y, n_rows, name)
        targets = read_targets(y, weight)
        trainer.depend_on(y=targets)
        if X_unlabeled is not None and getattr(X_unlabeled, "shape", [1])[0]:
            matrix = concatenate([matrix, inputs.matrix(X_unlabeled, name)])
        if weight is not None:
            weight = np.pad(weight, (0, matrix.shape[0] - n_rows), constant_values=1)
        return self._scale(trainer, inputs, matrix, weight, learns=known is None), targets

    def _train(
        self, trainer: Trainer, settings: SupervisedSettings, data: Data, labelled: Labelled
    ) -> None:
        settings = replace(settings, shape=self._shape(data.rows.n_columns))
        trained = train_supervised(trainer, settings, data, labelled)
        self.network_, self.diagnostics_ = trained.network, trained.diagnostics
        if not settings.start:
            self.layers_ = as_autoencoders(self, trained.pretrained)
        if trained.before_fine_tuning is not None:
            self.pretrained_ = trained.before_fine_tuning
        head = trained.plan.head
        self.activation_, self.validation_split_ = self.activations_[0], trained.plan.split
        self.temperature_ = trained.temperature
        self.fine_tune_weight_decay_, self.head_weight_decay_ = head.decays
        self.fine_tune_dropout_, self.fine_tune_consistency_ = head.dropout, head.consistency
        self._seat_members(trainer, settings, data, trained)
        self._find_importances(trainer, data, is_quick=settings.evidence is not None)

    def _seat_members(
        self, trainer: Trainer, settings: SupervisedSettings, data: Data, stack: TrainedSupervised
    ) -> None:
        if settings.evidence is not None:  # the other members fade, as the rows they saw do
            if self.committee_ is not None:
                self.committee_ = with_stack(self.committee_, stack.network, settings.solver.share)
            return
        earlier, self.committee_ = self.committee_, None
        held_output = stack.held_output
        is_possible = (stack.plan.masks or settings.shape) and not trainer.interrupted
        is_wanted = settings.wants_committee and is_possible
        if is_wanted and (trained := train_committee(trainer, settings, data, stack, earlier)):
            self.committee_, held_output, self.mending_ = trained
        if held_output is not None and not settings.has_classes:
            self.held_out_errors_ = stack.errors(held_output)

    def _find_importances(self, trainer: Trainer, data: Data, *, is_quick: bool) -> None:
        (inputs, layers), rng, found = self._predictor, trainer.rng(), None
        raw = data.raw.sample(importance.MOST_ROWS, rng).block().x
        if not is_quick:
            found = importance.by_shuffling(layers, inputs, self._loss, raw, rng)
        if found is None:
            found = importance.by_weights(layers, self.inputs_, raw)
        self.feature_importances_ = found / (found.sum() or 1)


def _as_stack(stack: object) -> StackedAutoencoder | None:
    if stack is None:
        return None
    if not isinstance(stack, StackedAutoencoder | SparseAutoencoder) or not hasattr(
        stack, "network_"
    ):
        raise ParameterError(
            f"stack must be a fitted StackedAutoencoder or SparseAutoencoder; got {stack!r}.",
            "stack",
        )
    return (
        StackedAutoencoder.from_layers([stack]) if isinstance(stack, SparseAutoencoder) else stack
    )


def _check_one_target_a_row(y: ArrayLike | None, n_rows: int, name: str) -> None:
    if y is None:
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if (n_targets := shape[0] if shape else 1) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows, but y has {n_targets}. Each row needs one "
            "target. If rows and columns are swapped, transpose X."
        )
