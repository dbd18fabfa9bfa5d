"""What every estimator shares: its input, its scaling, and running its layers over rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from saestack.compute.arrays import to_numpy
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner, running
from saestack.data.scaling import Floats, Scaling
from saestack.data.scaling_rules import Bounds, learn_scaling
from saestack.data.sources import Matrix
from saestack.data.stored import ParquetShards
from saestack.estimators import inputs
from saestack.estimators.diagnostics import Diagnostics
from saestack.estimators.inference import Finish, Inference
from saestack.network.layers import Dense
from saestack.network.network import Network
from saestack.training.checkpoint import Checkpoint
from saestack.training.settings import RULES, Rule, as_list, check_settings, chosen
from saestack.training.trainer import Stage, Trainer

if TYPE_CHECKING:
    from saestack.data.columns import ColumnEncoder

_LARGEST = np.finfo(np.float64).max / 4  # beyond this, a column's range may overflow
_LARGEST_SCALED = 1e12  # beyond this, sums of squares may overflow in float32
_LEAST_BATCH = 64


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scaling, then encoders, then decoders or a head. `SparseAutoencoder` explains each field."""

    scaling: str | Scaling | None = "auto"
    dtype: DTypeLike = "float32"
    checkpoint: Any = None
    random_state: Any = None
    n_jobs: int | None = None
    device: Any = None
    verbose: bool | int = False

    _rules: ClassVar[Mapping[str, Rule]] = RULES

    if TYPE_CHECKING:
        columns_: ColumnEncoder | None = field(init=False)
        scaling_: Scaling = field(init=False)
        coefs_: list[Floats] = field(init=False)
        intercepts_: list[Floats] = field(init=False)
        activations_: list[str] = field(init=False)
        hidden_layer_sizes_: tuple[int, ...] = field(init=False)
        stages_: list[Stage] = field(init=False)
        diagnostics_: list[Diagnostics] = field(init=False)

    def transform(self, X: Any, layer: int = -1) -> Floats:
        """Return the hidden layer's codes, of shape (n_rows, n_units)."""
        return self._apply(X, self._layers[: self._depth(layer)])

    @property
    def network_(self) -> Network:
        """The fitted layers."""
        return Network(tuple(self._layers), len(self.hidden_layer_sizes_))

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

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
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
    def _layers(self) -> list[Dense]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return list(map(Dense, self.coefs_, self.intercepts_, self.activations_))

    @property
    def _encoders(self) -> list[Dense]:
        return self._layers[: len(self.hidden_layer_sizes_)]

    def _keep(self, layers: Sequence[Dense], n_hidden: int) -> None:
        """Make copies of these layers the fitted ones. The first `n_hidden` are the encoders."""
        layers = [layer.to_numpy() for layer in layers]
        self.coefs_, self.intercepts_, self.activations_ = map(list, zip(*layers, strict=True))
        self.hidden_layer_sizes_ = tuple(len(layer.bias) for layer in layers[:n_hidden])

    def _depth(self, layer: int) -> int:
        """How many layers lead up to and include hidden layer number `layer`."""
        count = len(self._encoders)
        if not -count <= layer < count:
            raise ValueError(
                f"layer must be from 0 to {count - 1}, or -1 for the last; got {layer}."
            )
        return layer % count + 1

    def _share_input_with(self, other: "Estimator") -> None:
        """Make `other` read and scale its input as this estimator does."""
        other.__dict__.pop("feature_names_in_", None)
        for name in ("columns_", "scaling_", "n_features_in_", "feature_names_in_"):
            if name in vars(self):
                setattr(other, name, getattr(self, name))

    def _adopt(
        self, layers: Sequence[Dense], n_hidden: int, source: "Estimator | None" = None
    ) -> None:
        """Become a fitted model with these layers, which takes its input as `source` does."""
        if not all(np.isfinite(part).all() for layer in layers for part in layer[:2]):
            raise ValueError("The weights contain NaN or infinity.")
        self._keep(layers, n_hidden)
        self.stages_, self.diagnostics_ = [], []
        if source is not None:
            source._share_input_with(self)
            return
        identity = Scaling.identity(len(layers[0].weight))
        self.scaling_ = self.scaling if isinstance(self.scaling, Scaling) else identity
        self.columns_, self.n_features_in_ = None, len(self.scaling_.offset)
        n_scaled = self.scaling_.transform(self.scaling_.offset[None]).shape[1]
        if n_scaled != len(identity.offset):
            raise ValueError(
                f"scaling gives {n_scaled} columns, but the weights take {len(identity.offset)}."
            )

    def _refuse_changes(self, **fitted: Any) -> None:
        """When a fit carries on, these settings must be "auto" or as they were fitted."""
        for name, value in fitted.items():
            if as_list(chosen(getattr(self, name), value)) != as_list(value):
                raise ValueError(
                    f"{name}={getattr(self, name)!r}, but the fitted weights have {value!r}. "
                    "Leave it as it was, or fit afresh."
                )

    def _learn_columns(self, X: Any, more: Any = None) -> None:
        """`more` are further training rows, which may show categories and values that X lacks."""
        X = inputs.opened(X)
        frame = X.sample() if isinstance(X, ParquetShards) else inputs.as_frame(X)
        extra = inputs.as_frame(more)
        self.columns_ = None
        if frame is None:
            self.n_features_in_ = inputs.as_matrix(X).shape[1]
            return
        import pandas as pd

        from saestack.data.columns import ColumnEncoder

        if extra is not None and frame.columns.is_unique and {*frame} <= {*extra}:
            frame = pd.concat([frame, extra[frame.columns]], ignore_index=True)
        self.columns_, self.n_features_in_ = ColumnEncoder.learn(frame), frame.shape[1]
        if all(isinstance(name, str) for name in frame.columns):
            self.feature_names_in_ = np.asarray(frame.columns, dtype=object)

    def _matrix(self, X: Any) -> Matrix:
        """X's features, in users' units."""
        X = inputs.opened(X)
        columns, frame = self.columns_, inputs.as_frame(X)
        if isinstance(X, ParquetShards):
            X = X.matrix(columns)
            if columns is not None:
                return inputs.as_matrix(X)
        if columns is not None and frame is not None:
            return columns.encode(frame)
        is_encoded = columns is not None and not columns.is_passthrough
        matrix = np.asarray(X) if is_encoded else inputs.as_matrix(X)
        if len(matrix.shape) != 2 or matrix.shape[1] != self.n_features_in_:
            fits_transposed = matrix.shape[0] == self.n_features_in_
            swapped = " Are rows and columns swapped?" if fits_transposed else ""
            raise ValueError(
                f"X has {matrix.shape[-1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the training columns.{swapped}"
            )
        if columns is not None and is_encoded:
            import pandas as pd

            return columns.encode(pd.DataFrame(X, columns=columns.input_names).infer_objects())
        return matrix

    @contextmanager
    def _training(self, *, one_batch: bool = False) -> Iterator[Trainer]:
        """A fit that fails leaves the estimator as it was. Ctrl-C leaves a whole model."""
        check_settings(self.get_params(deep=False), self._rules)
        seed = _seed(self.random_state)
        before, solver = dict(vars(self)), getattr(self, "solver", "auto")
        resumes = self.__sklearn_is_fitted__() and (one_batch or getattr(self, "warm_start", False))
        try:
            self._forget(everything=not resumes)
            with running(self.n_jobs, self.device) as runner:
                trainer = Trainer(runner, solver, seed, bool(self.verbose), resumes, one_batch)
                if self.checkpoint is not None and not one_batch:
                    trainer.checkpoint = Checkpoint.open(self.checkpoint, self, seed)
                    trainer.seed = trainer.checkpoint.seed
                    trainer.depend_on(coefs_=self.coefs_ if resumes else None)
                if one_batch and resumes:
                    trainer.rows_before = getattr(self, "n_samples_seen_", 0)
                with trainer.catching_ctrl_c():
                    yield trainer
        except BaseException:
            self.__dict__ = before
            raise
        self.stages_ = trainer.stages
        if trainer.interrupted:
            raise KeyboardInterrupt

    def _forget(self, *, everything: bool) -> None:
        """Drop what a new fit makes untrue: the saved score, or all that was learnt."""
        fitted = [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]
        for name in fitted if everything else ["evaluation_"]:
            self.__dict__.pop(name, None)

    def _unlabelled_rows(
        self, trainer: Trainer, X: Any, sample_weight: Any
    ) -> tuple[Rows, tuple[float, float]]:
        if not trainer.resumes:
            self._learn_columns(X)
        matrix = self._matrix(X)
        weight = inputs.check_weights(sample_weight, matrix.shape[0])
        rows, reach = self._training_rows(trainer, matrix, weight, rescale=not trainer.resumes)
        return self._filled_up(trainer, rows), reach

    def _training_rows(
        self, trainer: Trainer, matrix: Matrix, weight: Floats | None, *, rescale: bool
    ) -> tuple[Rows, tuple[float, float]]:
        """The scaled rows that have any weight, and the least and greatest value in them."""
        host = trainer.runner.on_host()
        raw = inputs.as_rows(host, matrix, weight=weight, index=_counted(weight))
        if raw.is_remote and self.device is not None:
            raise ValueError("A Dask cluster trains on its workers' CPUs. Use device=None.")
        trainer.depend_on(X=raw, sample_weight=weight)
        self.n_samples_seen_ = trainer.count_rows(raw.n_rows)
        bounds = Bounds.of(raw)
        ends = np.array([bounds.low, bounds.high])
        _refuse_unscalable(ends)
        if rescale:
            self.scaling_ = self._learn_scaling(raw, bounds)
        reach = self._scaled_reach(ends)
        return self._scaled(raw, trainer.runner).cached(), reach

    def _filled_up(self, trainer: Trainer, rows: Rows) -> Rows:
        """A small batch of `partial_fit`, below the rows of the small batches just before it.

        Alone, a few rows are fitted by the biases, and weight decay wipes out the rest.
        """
        earlier = self.__dict__.pop("_recent", None)
        if not trainer.is_stream or rows.n_rows >= _LEAST_BATCH:
            return rows
        block = rows.block()
        parts = {"x": block.x, "y": block.y, "weight": block.weight}
        recent = {name: to_numpy(part).copy() for name, part in parts.items() if part is not None}
        recent.setdefault("weight", np.ones(rows.n_rows, recent["x"].dtype))
        if earlier is not None:
            recent = {n: np.concatenate([earlier[n], recent[n]])[-_LEAST_BATCH:] for n in recent}
        self._recent = recent
        return rows if earlier is None else Rows(rows.runner, **recent).cached()

    def _scaled_reach(self, ends: Floats) -> tuple[float, float]:
        """The range of the scaled data, given each column's least and greatest value."""
        scaled = self.scaling_.transform(ends)
        if abs(scaled).max() > _LARGEST_SCALED:
            raise ValueError(
                f"X reaches {abs(scaled).max():.3g} with scaling={self.scaling!r}, which is too "
                "large to train on. Fit afresh with scaling='auto'."
            )
        if self.scaling_.rotation is not None:  # it mixes the columns, so their ends say nothing
            return -np.inf, np.inf
        return scaled.min(), scaled.max()

    def _scaled(self, raw: Rows, runner: Runner) -> Rows:
        """Checked rows in users' units, as the layers take them, on `runner`'s device."""
        dtype = np.dtype(self.dtype)
        is_ready = isinstance(raw.x, np.ndarray) and raw.x.dtype == dtype
        needs_no_copy = is_ready and self.scaling_.is_identity
        return replace(
            raw,
            runner=runner,
            weight=None if raw.weight is None else raw.weight.astype(dtype),
            prepare=None if needs_no_copy else inputs.Prepare(self.scaling_, dtype),
        )

    def _learn_scaling(self, raw: Rows, bounds: Bounds) -> Scaling:
        if not isinstance(self.scaling, Scaling):
            is_bounded = as_list(getattr(self, "decoder", "auto"))[0] in ("sigmoid", "satlin")
            return learn_scaling(raw, bounds, self.scaling, bounded=is_bounded)
        if len(self.scaling.offset) != raw.n_columns:
            raise ValueError(
                f"scaling is for {len(self.scaling.offset)} columns, but X has {raw.n_columns}."
            )
        return self.scaling

    @contextmanager
    def _scaled_rows(
        self, X: Any, sample_weight: Any = None, dtype: DTypeLike | None = None
    ) -> Iterator[Rows]:
        """Rows to measure a fitted model on."""
        float_type = np.dtype(dtype or self._layers[0].weight.dtype)
        matrix = self._matrix(X)
        weight = inputs.check_weights(sample_weight, matrix.shape[0])
        with running(self.n_jobs, self.device) as runner:
            weights = None if weight is None else weight.astype(float_type)
            prepare = inputs.Prepare(self.scaling_, float_type)
            yield inputs.as_rows(runner, matrix, weight=weights, prepare=prepare)

    def _apply(
        self, X: Any, layers: Sequence[Dense], finish: Finish | None = None, dtype: Any = None
    ) -> NDArray[Any]:
        """Scale X, run it through `layers` and `finish`, and gather the result as `dtype`."""
        job = Inference(self.scaling_, layers, finish, dtype or layers[0].weight.dtype)
        return job.run(self._matrix(X), self.n_jobs, self.device)


def _counted(weight: Floats | None) -> NDArray[np.intp] | None:
    """The positions of the rows that have any weight, or None if all do."""
    return None if weight is None or weight.all() else np.flatnonzero(weight)


def _refuse_unscalable(ends: Floats) -> None:
    """`ends` are each column's least and greatest value."""
    inputs.refuse_non_finite(ends)
    if abs(ends).max() > _LARGEST:
        raise ValueError(
            f"X reaches {abs(ends).max():.3g} in column {abs(ends).max(axis=0).argmax()}, too "
            "near the end of float64 to scale. If that marks missing data, fill or drop it."
        )


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))
