"""The stages that the classifier and the regressor share: pre-training, a head, fine-tuning."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from saestack.compute.arrays import to_numpy
from saestack.compute.rows import Rows
from saestack.data.scaling import Floats, Scaling
from saestack.data.scaling_rules import Bounds, whiten_if_collinear
from saestack.data.sources import Matrix, concatenate
from saestack.estimators import inputs
from saestack.estimators.sparse import SparseAutoencoder
from saestack.estimators.stacked import Stack, StackedAutoencoder
from saestack.network import start
from saestack.network.layers import Dense
from saestack.network.losses import CrossEntropy, Loss
from saestack.training import defaults
from saestack.training.fine_tuning import Recipe, codes_of
from saestack.training.settings import as_list, chosen
from saestack.training.targets import Labelled, Targets
from saestack.training.trainer import Trainer
from saestack.training.validation import Trial

_SAMPLE_ROWS = 512
_MOST_HELD_ROWS = 4000
_LEAST_STREAM_ROWS = 2000  # more batches will come, and a decay to suit a small one kills units


@dataclass(eq=False, repr=False)
class Supervised(Stack):
    """A stack with a head. `AutoencoderClassifier` explains each field."""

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

    _loss: ClassVar[Loss]

    def before_fine_tuning(self) -> Self:
        """Return a copy of this fitted model as it stood when fine-tuning began."""
        check_is_fitted(self)
        earlier = copy(self)
        earlier._keep(self.pretrained_, len(self.hidden_layer_sizes_))
        earlier.fine_tune, earlier.temperature_ = False, 1.0
        earlier.stages_ = [stage for stage in self.stages_ if stage.name != "fine-tuning"]
        earlier.__dict__.pop("evaluation_", None)
        return earlier

    def __sklearn_clone__(self) -> Self:
        # A fitted stack is a starting point, which cross-validation must not throw away.
        clone: Self = super().__sklearn_clone__()
        clone.stack = self.stack
        return clone

    def _fit(
        self,
        X: Any,
        y: Any,
        read_targets: Callable[[Any, Floats | None, bool], Targets],
        sample_weight: Any,
        X_unlabeled: Any,
        groups: Any,
        *,
        one_batch: bool,
    ) -> Self:
        with self._training(one_batch=one_batch) as trainer:
            stack = None if trainer.resumes else self._given_stack()
            if stack is not None:
                stack._share_input_with(self)
            elif not trainer.resumes:
                self._learn_columns(X, X_unlabeled)
            matrix = self._matrix(X)
            n_rows = matrix.shape[0]
            weight = inputs.check_weights(sample_weight, n_rows)
            self._check_one_target_a_row(y, n_rows)
            targets = read_targets(y, weight, trainer.resumes)
            trainer.depend_on(y=targets, groups=None if groups is None else np.asarray(groups))
            if X_unlabeled is not None and getattr(X_unlabeled, "shape", [1])[0]:
                matrix = concatenate([matrix, self._matrix(X_unlabeled)])
            if weight is not None:
                weight = np.pad(weight, (0, matrix.shape[0] - n_rows), constant_values=1)
            rescale = stack is None and not trainer.resumes
            rows, reach = self._training_rows(trainer, matrix, weight, rescale=rescale)
            labelled = self._labelled_rows(matrix, rows, weight, targets, groups)
            if (filled := self._filled_up(trainer, labelled.rows)) is not labelled.rows:
                rows, labelled = filled, labelled._replace(rows=filled)
            self._train(trainer, rows, reach, labelled, stack)
        return self

    def _check_one_target_a_row(self, y: Any, n_rows: int) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        if (n_targets := shape[0] if shape else 1) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows, but y has {n_targets}. Each row needs one "
                "target. If rows and columns are swapped, transpose X."
            )

    def _train(
        self,
        trainer: Trainer,
        rows: Rows,
        reach: tuple[float, float],
        labelled: Labelled,
        stack: StackedAutoencoder | None,
    ) -> None:
        self.validation_split_ = self._choose_split(labelled)
        held_out = None
        if self.early_stopping and self.fine_tune and trainer.share is None:
            labelled, held_out = labelled.split(
                self.validation_fraction, self.validation_split_, trainer.rng()
            )
        x = _sample(rows, trainer)
        self.activation_ = self._choose_activation(x, self if trainer.resumes else stack)
        recipe = self._recipe(trainer, x, rows.n_rows, labelled)

        if trainer.resumes:
            self._refuse_changes(hidden_layer_sizes=self.hidden_layer_sizes_)
            layers = [layer.like(rows.first) for layer in self._layers]
        else:
            encoders = self._start_encoders(trainer, rows, reach, labelled, recipe, stack)
            layers = [*encoders, _blank_head(encoders[-1], labelled.n_outputs)]

        trial = None
        if self._can_validate(trainer, labelled, recipe, stack):
            trial = self._validate(trainer, layers, labelled, recipe)
        if trial is not None:
            recipe = replace(recipe, decay=trial.decay)

        if not (trainer.resumes and self.fine_tune):
            layers = recipe.fit_head(trainer, layers, labelled.rows)
            self.pretrained_ = [layer.to_numpy() for layer in layers]
        if self.fine_tune:
            layers = recipe.fine_tune(trainer, layers, trial, labelled.rows, rows, held_out)

        is_calibrated = self.head_weight_decay == "auto" and not trainer.interrupted
        self._finish(layers, recipe, trial.temperature if trial and is_calibrated else 1.0)
        self._diagnose(trainer, rows)

    def _finish(self, layers: Sequence[Dense], recipe: Recipe, temperature: float) -> None:
        *encoders, head = layers
        head = Dense(head.weight / temperature, head.bias / temperature, "linear")
        self._keep([*encoders, head], len(encoders))
        self.temperature_ = temperature
        self.fine_tune_weight_decay_, self.head_weight_decay_ = recipe.decays
        self.fine_tune_dropout_, self.fine_tune_consistency_ = recipe.dropout, recipe.consistency

    def _choose_split(self, labelled: Labelled) -> str:
        if self.validation_split != "auto":
            return self.validation_split
        return "random" if self._has_classes else defaults.validation_split(labelled.rows)

    def _choose_activation(self, x: Floats, fitted: Stack | None) -> str:
        """The first layer's: that of the `fitted` weights to start from, if there are any."""
        if fitted is not None:
            return fitted.activations_[0]
        is_pixel_like = defaults.is_pixel_like(self.scaling_.method, x)
        usual = defaults.supervised_activation(is_pixel_like, self.solver)
        return str(chosen(as_list(self.activation)[0], usual))

    def _activation(self, setting: str) -> str:
        return str(chosen(setting, self.activation_))

    def _recipe(self, trainer: Trainer, x: Floats, n_rows: int, labelled: Labelled) -> Recipe:
        """The settings of the head and fine-tuning, given a sample `x` of the scaled rows."""
        takes_noise = self.solver == "auto" and self.fine_tune and trainer.share is None
        wants_noise = self._has_classes and defaults.is_pixel_like(self.scaling_.method, x)
        is_noisy = takes_noise and wants_noise
        gains_by_unlabelled = (
            is_noisy
            and n_rows > 1.5 * labelled.rows.n_rows
            and defaults.share_classes(_sample(labelled.rows, trainer), x)
        )
        dropout = float(chosen(self.fine_tune_dropout, defaults.dropout(is_noisy)))
        consistency = float(chosen(self.fine_tune_consistency, gains_by_unlabelled))

        evidence = self.n_samples_seen_ if consistency else labelled.rows.n_rows
        if trainer.is_stream:
            evidence = max(self.n_samples_seen_, _LEAST_STREAM_ROWS)
        decay = defaults.supervised_decay(
            x.var(axis=0), evidence, labelled.n_outputs, self.activation_, bool(consistency)
        )
        if trainer.resumes and not trainer.is_stream:  # keep what the first fit chose
            used = "head" if self.head_weight_decay == "auto" else "fine_tune"
            decay = getattr(self, f"{used}_weight_decay_", decay)
        return Recipe(
            loss=self._loss,
            head_intercept=self.head_intercept,
            head_decay=self.head_weight_decay,
            layer_decay=self.fine_tune_weight_decay,
            decay=decay,
            dropout=dropout,
            consistency=consistency,
            fine_tunes=self.fine_tune,
            head_max_iter=self.head_max_iter,
            max_iter=self.fine_tune_max_iter,
        )

    def _can_validate(
        self, trainer: Trainer, labelled: Labelled, recipe: Recipe, stack: StackedAutoencoder | None
    ) -> bool:
        """Whether there is a weight decay to search for, and there are rows to judge it by."""
        is_open = self.head_weight_decay == "auto" or (
            self.fine_tune and self.fine_tune_weight_decay == "auto"
        )
        # Weights that have learnt from every label leave no row to hold out.
        has_seen_labels = trainer.resumes or (stack is None and self.pretraining == "supervised")
        is_one_group = labelled.groups is not None and (labelled.groups == labelled.groups[0]).all()
        most_rows = defaults.most_validated_rows(bool(recipe.dropout or recipe.consistency))
        return (
            is_open
            and self.solver == "auto"
            and not (has_seen_labels or is_one_group or trainer.is_stream)
            and not labelled.rows.is_remote
            and 4 * labelled.n_outputs + 10 <= labelled.rows.n_rows <= most_rows
        )

    def _validate(
        self, trainer: Trainer, layers: Sequence[Dense], labelled: Labelled, recipe: Recipe
    ) -> Trial | None:
        """The trial that did best on held-out rows, unless there are none or Ctrl-C came first."""
        are_independent = self.validation_split_ == "random" and labelled.groups is None
        n_folds = defaults.n_folds(labelled.rows.n_rows, are_independent)
        fraction = min(0.2, _MOST_HELD_ROWS / labelled.rows.n_rows)
        masks = labelled.masks(fraction, n_folds, self.validation_split_, trainer.rng())
        if not masks or trainer.interrupted:
            return None
        best = recipe.validate(trainer, layers, labelled.rows, masks)
        return None if trainer.interrupted else best

    def _given_stack(self) -> StackedAutoencoder | None:
        stack = self.stack
        if stack is None:
            return None
        if not (
            isinstance(stack, StackedAutoencoder | SparseAutoencoder) and hasattr(stack, "coefs_")
        ):
            raise ValueError(
                f"stack must be a fitted StackedAutoencoder or SparseAutoencoder; got {stack!r}."
            )
        if isinstance(stack, SparseAutoencoder):
            stack = StackedAutoencoder.from_layers([stack])
        self._refuse_changes(hidden_layer_sizes=stack.hidden_layer_sizes_)
        return stack

    def _labelled_rows(
        self, matrix: Matrix, rows: Rows, weight: Floats | None, targets: Targets, groups: Any
    ) -> Labelled:
        """`rows` are those of `matrix` (X, then X_unlabeled) whose `weight` is above zero."""
        counted = np.arange(rows.n_rows) if weight is None else np.flatnonzero(weight)
        is_labelled = targets.is_labelled
        if targets.weight is not None:
            is_labelled = is_labelled & (targets.weight > 0)
        sources = np.flatnonzero(is_labelled)
        if not len(sources):
            raise ValueError("No row has both a target and a weight above zero.")
        if groups is not None and np.shape(groups) != is_labelled.shape:
            raise ValueError(f"groups has shape {np.shape(groups)}. Give one for each row of X.")
        y = targets.values[sources]
        weights = None if targets.weight is None else targets.weight[sources].astype(self.dtype)
        return Labelled(
            rows.labelled(np.searchsorted(counted, sources), y, weights),
            targets.n_outputs,
            y if self._has_classes else None,
            None if groups is None else np.asarray(groups)[sources],
            Rows(rows.runner.on_host(), matrix, targets.values, index=sources),
        )

    def _start_encoders(
        self,
        trainer: Trainer,
        rows: Rows,
        reach: tuple[float, float],
        labelled: Labelled,
        recipe: Recipe,
        stack: StackedAutoencoder | None,
    ) -> list[Dense]:
        n_rows = (rows if recipe.consistency else labelled.rows).n_rows
        sizes = defaults.supervised_sizes(n_rows, rows.n_columns, labelled.n_outputs)
        self.layers_ = [] if stack is None else list(stack.layers_)
        if stack is None and self.pretraining == "unsupervised":
            roughly = self.fine_tune and labelled.rows.n_rows > rows.n_rows / 2
            self.layers_ = self._pretrain(trainer, rows, reach, sizes, roughly=roughly)
        if self.layers_:
            return [layer._layers[0].like(rows.first) for layer in self.layers_]
        encoders, below = [], labelled.rows
        for number, settings in enumerate(self._layer_settings(sizes), start=1):
            shape = settings["n_components"], settings["activation"]
            if self.solver == "lbfgs":
                encoder = start.uniform_layer(below.n_columns, *shape, trainer.rng())
            else:
                x = _sample(below, trainer)
                # Half on, a satlin unit is straight over all the data, and would never bend.
                activity = 0.1 if settings["activation"] == "satlin" else 0.5
                encoder = start.fitted_encoder(x, *shape, activity, trainer.rng())
            if self.pretraining == "supervised":
                pair = [encoder, _blank_head(encoder, labelled.n_outputs)]
                decayed = replace(recipe, layer_decay=settings["weight_decay"])
                encoder, _ = trainer.minimise(
                    f"layer {number}", decayed.objective(pair, below), pair, settings["max_iter"]
                )
            encoders.append(encoder.like(rows.first))
            below = codes_of(below, encoders[-1:])
        return encoders

    def _learn_scaling(self, raw: Rows, bounds: Bounds) -> Scaling:
        scaling = super()._learn_scaling(raw, bounds)
        is_free = self.scaling == "auto" and scaling.method == "robust"
        return whiten_if_collinear(scaling, raw) if is_free else scaling

    @property
    def _has_classes(self) -> bool:
        return isinstance(self._loss, CrossEntropy)


def _sample(rows: Rows, trainer: Trainer) -> Floats:
    x: Floats = to_numpy(rows.sample(_SAMPLE_ROWS, trainer.rng()).block().x)
    return x


def _blank_head(encoder: Dense, n_outputs: int) -> Dense:
    return start.mean_decoder(np.zeros(n_outputs), len(encoder.bias), "linear")
