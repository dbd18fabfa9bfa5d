"""What every estimator shares: its inputs, its network, and the frame of a fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import attrgetter
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from saestack.compute.arrays import Floats
from saestack.compute.cluster import DaskMatrix
from saestack.compute.rows import Rows
from saestack.compute.runner import running
from saestack.data.familiar import warn_of_short_past
from saestack.data.inputs import Encoded, Inputs
from saestack.data.matrices import as_rows, check_weights
from saestack.data.scaling import Scaling
from saestack.data.scaling_rules import Bounds, learn_scaling
from saestack.data.sources import Matrix
from saestack.errors import ParameterError
from saestack.estimators.attributes import LayerArrays
from saestack.estimators.inference import Finish, Inference
from saestack.network.layers import Layer
from saestack.network.network import Network
from saestack.network.patches import Shape
from saestack.training.checkpoint import Checkpoint
from saestack.training.data import Data, filled_up, first_solver, refuse_too_wide, scaled_data
from saestack.training.defaults import layer_width
from saestack.training.diagnostics import Diagnostics
from saestack.training.settings import RULES, Rule, as_list, check_settings, chosen
from saestack.training.shapes import scaling_by_channel, shape_of
from saestack.training.trainer import Solver, Stage, Trainer

if TYPE_CHECKING:
    from saestack.data.columns import ColumnEncoder

Seed = int | np.random.RandomState | np.random.Generator | None


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`Inputs`, then a `Network`. `SparseAutoencoder` explains each field."""

    scaling: str | Scaling | None = "auto"
    dtype: DTypeLike = "float32"
    checkpoint: str | PathLike[str] | None = None
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None
    verbose: bool | int = False

    _rules: ClassVar[Mapping[str, Rule]] = RULES
    _takes_nan: ClassVar[bool] = False
    """Whether NaN in an array is an empty cell, as it is in a table."""

    coefs_ = LayerArrays("weight")
    intercepts_ = LayerArrays("bias")

    if TYPE_CHECKING:
        inputs_: Inputs = field(init=False)
        network_: Network = field(init=False)
        stages_: list[Stage] = field(init=False)
        diagnostics_: list[Diagnostics] = field(init=False)

    def transform(self, X: object, layer: int = -1) -> Floats:
        """Return the hidden layer's codes, of shape (n_rows, n_units)."""
        return self._apply(X, self._network.layers[: self._depth(layer)])

    @property
    def columns_(self) -> "ColumnEncoder | None":
        """How a DataFrame's columns become numbers."""
        return self.inputs_.columns

    @property
    def scaling_(self) -> Scaling:
        """Applied before the first layer."""
        return self.inputs_.scaling

    @property
    def n_features_in_(self) -> int:
        """The columns of the training data."""
        return self.inputs_.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """Their names, if they all had one."""
        if self.inputs_.columns is None or not self.inputs_.has_names:
            raise AttributeError("This model was fitted to columns without names.")
        return np.asarray(self.inputs_.columns.input_names, dtype=object)

    @property
    def activations_(self) -> list[str]:
        """The name of each layer's activation."""
        return list(map(attrgetter("activation"), self.network_.layers))

    @property
    def hidden_layer_sizes_(self) -> tuple[int, ...]:
        """The units of each encoder."""
        return tuple(layer.n_outputs for layer in self.network_.encoders)

    @property
    def history_(self) -> dict[str, NDArray[np.float64]]:
        """Each term of J after each iteration of the last stage."""
        return self._last_stage.history

    @property
    def stop_reason_(self) -> str:
        """Why the last stage ended."""
        return self._last_stage.stop_reason

    @property
    def n_iter_(self) -> int:
        """The iterations of all stages together."""
        return sum(stage.n_iter for stage in self.stages_)

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # Reading the signature afresh would take a fifth of a small `partial_fit`.
        return list(super()._get_param_names())

    def __sklearn_is_fitted__(self) -> bool:
        return "network_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._takes_nan
        tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags

    @property
    def _last_stage(self) -> Stage:
        if not self.stages_:
            raise AttributeError("This model was given its weights, and has no record of training.")
        return self.stages_[-1]

    @property
    def _n_features_out(self) -> int:
        return self.hidden_layer_sizes_[-1]

    @property
    def _network(self) -> Network:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.network_

    def _depth(self, layer: int) -> int:
        """How many layers lead up to and include hidden layer number `layer`."""
        count = self._network.n_encoders
        if not -count <= layer < count:
            raise ParameterError(
                f"layer must be from 0 to {count - 1}, or -1 for the last; got {layer}.", "layer"
            )
        return layer % count + 1

    def _matrix(self, X: object) -> Matrix:
        matrix = self.inputs_.matrix(X, type(self).__name__)
        if not isinstance(X, Encoded):  # whoever encoded it has looked
            matrix = self._watched(matrix, X)
            warn_of_short_past(self.inputs_.columns, X)
        return matrix

    def _watched(self, matrix: Matrix, X: object) -> Matrix:
        # Values far out of range are what a detector is for.
        watch = partial(self.inputs_.watched, X=X, of_range=not hasattr(self, "novelty"))
        if isinstance(matrix, DaskMatrix):  # a warning from a lazy result would stay on a worker
            watch(matrix.glimpse())
        return watch(matrix)

    def _apply(
        self,
        X: object,
        layers: Sequence[Layer],
        finish: Finish | None = None,
        dtype: DTypeLike | None = None,
    ) -> NDArray[Any]:
        """Scale X, run it through `layers` and `finish`, and gather the result as `dtype`."""
        job = Inference(self.inputs_.prepare(), layers, finish, dtype or self.inputs_.dtype)
        return job.run(self._matrix(X), self.n_jobs, self.device)

    @contextmanager
    def _scaled_rows(
        self, X: object, sample_weight: ArrayLike | None = None, dtype: DTypeLike | None = None
    ) -> Iterator[Rows]:
        """Rows to measure a fitted model on."""
        prepare, matrix = self.inputs_.prepare(dtype), self._matrix(X)
        weight = check_weights(sample_weight, matrix.shape[0])
        with running(self.n_jobs, self.device) as runner:
            weights = None if weight is None else weight.astype(prepare.dtype)
            yield as_rows(runner, matrix, weight=weights, prepare=prepare)

    @contextmanager
    def _training(self, *, afresh: bool = True, resumable: bool = True) -> Iterator[Trainer]:
        """A fit that fails leaves the estimator as it was. Ctrl-C leaves a whole model.

        Within it, the estimator is fitted only if the fit is to carry on from what it holds.
        """
        check_settings(self.get_params(deep=False), self._rules)
        seed, before = _seed(self.random_state), dict(vars(self))
        learnt = [name for name in before if name.endswith("_") or name == "_recent"]
        try:
            for name in learnt if afresh else ["evaluation_"]:
                self.__dict__.pop(name, None)
            with running(self.n_jobs, self.device) as runner:
                trainer = Trainer(runner, seed, bool(self.verbose))
                if self.checkpoint is not None and resumable:
                    trainer.checkpoint = Checkpoint.open(self.checkpoint, self, seed)
                    trainer.seed = trainer.checkpoint.seed
                    trainer.depend_on(coefs_=vars(self).get("network_"))
                with trainer.catching_ctrl_c():
                    yield trainer
        except BaseException:
            self.__dict__ = before
            raise
        self.stages_ = trainer.stages
        if trainer.interrupted:
            raise KeyboardInterrupt

    def _read(self, trainer: Trainer, X: object, sample_weight: ArrayLike | None) -> Data:
        """The rows to train on, read as before if the fit carries on."""
        known = vars(self).get("inputs_")
        inputs = known or Inputs.learn(X)
        matrix = inputs.matrix(X, type(self).__name__)
        weight = check_weights(sample_weight, matrix.shape[0])
        return self._scale(trainer, inputs, matrix, weight, learns=known is None)

    def _scale(
        self,
        trainer: Trainer,
        inputs: Inputs,
        matrix: Matrix,
        weight: Floats | None,
        *,
        learns: bool,
    ) -> Data:
        """Scale `matrix`, after learning how if asked to, and keep the inputs."""
        inputs = replace(inputs, dtype=np.dtype(self.dtype).name)
        given = vars(self).get("n_components", vars(self).get("hidden_layer_sizes", "auto"))
        n_units = chosen(as_list(given)[0], layer_width(matrix.shape[1]))
        refuse_too_wide(matrix.shape[1], n_units, inputs.dtype)
        learn = self._learn_scaling if learns else None
        data = scaled_data(trainer, inputs, matrix, weight, learn, takes_nan=self._takes_nan)
        if (shape := self._shape(matrix.shape[1])) and (limits := data.inputs.familiar):
            data = replace(data, inputs=replace(data.inputs, familiar=limits.by_channel(shape[-1])))
        self.inputs_, self.n_samples_seen_ = data.inputs, data.rows.n_rows
        return data

    def _read_batch(
        self, trainer: Trainer, X: object, sample_weight: ArrayLike | None
    ) -> tuple[Data, Solver]:
        """The rows of one call of `partial_fit`, and the solver that suits them."""
        n_before, solver = getattr(self, "n_samples_seen_", 0), Solver(self.solver)
        data = self._read(trainer, X, sample_weight)
        if self.__sklearn_is_fitted__():
            solver = solver.for_one_more_batch(data.rows.n_rows, n_before)
        else:
            solver = first_solver(solver, data)
        self.n_samples_seen_ += n_before
        return replace(data, rows=self._with_recent(data.rows)), solver

    def _with_recent(self, batch: Rows) -> Rows:
        batch, recent = filled_up(batch, self.__dict__.pop("_recent", None))
        if recent is not None:
            self._recent = recent
        return batch

    def _shape(self, n_columns: int) -> Shape | None:
        """That of the picture or signal in each row, channels included, if the user gave one."""
        given = vars(self)
        return shape_of(
            given.get("image_shape"), given.get("signal_shape"), self.scaling, n_columns
        )

    def _learn_scaling(self, raw: Rows, bounds: Bounds) -> Scaling:
        if (shape := self._shape(raw.n_columns)) and self.scaling == "auto":
            return scaling_by_channel(raw, bounds, shape[-1])
        if not isinstance(self.scaling, Scaling):
            is_bounded = as_list(getattr(self, "decoder", "auto"))[0] in ("sigmoid", "satlin")
            return learn_scaling(raw, bounds, self.scaling, bounded=is_bounded)
        if len(self.scaling.offset) != raw.n_columns:
            raise ParameterError(
                f"scaling is for {len(self.scaling.offset)} columns, but X has {raw.n_columns}.",
                "scaling",
            )
        return self.scaling


def _seed(random_state: Seed) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))
