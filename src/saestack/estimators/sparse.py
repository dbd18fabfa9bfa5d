"""The sparse autoencoder: one hidden layer."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from saestack.compute.arrays import to_numpy
from saestack.compute.rows import Rows
from saestack.data.scaling import Floats
from saestack.estimators.autoencoder import Autoencoder, float_type, variance_explained
from saestack.estimators.diagnostics import SAMPLE_ROWS, diagnose, has_collapsed, warn_of_collapse
from saestack.network import start
from saestack.network.activations import ACTIVATIONS
from saestack.network.cost import Cost
from saestack.network.layers import Dense, Layout, pack
from saestack.network.losses import SquaredError
from saestack.network.moments import Moments
from saestack.network.noise import Noise
from saestack.network.objective import Objective
from saestack.network.sparsity import Sparsity
from saestack.solvers.gradient_check import gradient_error
from saestack.solvers.momentum import Pace
from saestack.solvers.problem import on_host
from saestack.training import defaults
from saestack.training.settings import check_settings, chosen
from saestack.training.trainer import Trainer

_START_ROWS = 512
_FEW_UNITS, _FEW_COLUMNS = 3, 128  # up to these, the start decides the result, and trials are cheap
_STARTS, _TRIAL_ITERATIONS = 6, 15
_SAFE_DECAY = 0.2  # as a share of the λ at which a layer collapses
_CHECKED_DIRECTIONS = 8  # each moves every weight, so a few show a fault in any
_ITERATIONS_TO_LEARN = {"auto": 10, "lbfgs": 50}  # with fewer, a poor result is no collapse


@dataclass(frozen=True, eq=False)
class ObjectiveValue:
    """What `SparseAutoencoder.objective` returns: J's three terms, and its gradient.

    Attributes
    ----------
    reconstruction, weight_decay, sparsity : float
        The terms, each with its factor.
    total : float
        J, their sum. ``float()`` gives it too.
    coef_gradients, intercept_gradients : list of ndarray
        In the shapes of ``coefs_`` and ``intercepts_``.
    """

    reconstruction: float
    weight_decay: float
    sparsity: float
    coef_gradients: list[Floats]
    intercept_gradients: list[Floats]

    @property
    def total(self) -> float:
        """J."""
        return self.reconstruction + self.weight_decay + self.sparsity

    def __float__(self) -> float:
        return self.total

    def __repr__(self) -> str:
        return (
            f"J = {self.total:.6g} (reconstruction {self.reconstruction:.6g}, "
            f"weight_decay {self.weight_decay:.6g}, sparsity {self.sparsity:.6g})"
        )


@dataclass(eq=False, repr=False)
class SparseAutoencoder(Autoencoder):
    """Learn features of unlabelled rows, with a = f(x W1 + b1) and x̂ = g(a W2 + b2).

    On the scaled data it minimises

        J = 1/(2m) Σ‖x̂ − x‖²  +  λ/2 (‖W1‖² + ‖W2‖²)  +  β Σⱼ KL(ρ ‖ ρ̂ⱼ)

    where ρ̂ⱼ is unit j's mean activity over all m rows.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Hidden units, fewer or more than the columns.
    activation : {"sigmoid", "tanh", "satlin"}, default="sigmoid"
        f. "satlin" is z clipped to [0, 1].
    decoder : {"auto", "sigmoid", "satlin", "linear"}, default="auto"
        g. "auto" takes a sigmoid if the scaled data lies in [0, 1], and linear if not.
    sparsity_target : float, default=0.2
        ρ, between 0 and 1.
    sparsity_weight, weight_decay : float or "auto", default="auto"
        β and λ. "auto" derives them from the data's variance; a number is used as given.
    masking_noise : float, default=0
        The share of inputs that are set to zero during training, for denoising.
    gaussian_noise : float, default=0
        The deviation of noise added to the scaled inputs during training.
    solver : {"auto", "lbfgs"}, default="auto"
        "lbfgs" is plain full-batch L-BFGS from the tutorial's start, for ``max_iter`` iterations.
        "auto" minimises the same J far sooner, and stops by itself.
    max_iter : int, default=400
        The most iterations: passes of L-BFGS, or rounds of ten batches.
    warm_start : bool, default=False
        Whether another ``fit`` carries on from the weights and scaling of the last.
    scaling : str, Scaling or None, default="auto"
        "common" maps all columns together to [0, 1], as suits pixels, and "minmax" each by
        itself. "standard" gives each mean 0 and variance 1; "robust" also tames heavy tails.
        "pca" and "zca" whiten, except directions so weak that they are noise. "auto" picks
        "common" or "robust". None leaves the data as it is.
    dtype : {"float32", "float64"}, default="float32"
        The type of the arithmetic, the weights and the codes.
    checkpoint : path, optional
        A file that lets the same fit resume after it was killed.
    random_state : int, RandomState, Generator or None
        The same seed and ``n_jobs`` give the same bits.
    n_jobs : int, optional
        Threads. The default is as many as BLAS is allowed at that moment.
    device : str, optional
        A torch device, such as "cuda". Results come back as NumPy arrays.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        ``(W1, W2)``, each of shape (inputs, outputs), and ``(b1, b2)``.
    scaling_ : Scaling
        Applied before the first layer, and undone after the last.
    columns_ : ColumnEncoder or None
        How a DataFrame's columns become numbers.
    n_components_, decoder_, sparsity_weight_, weight_decay_
        The settings that were used.
    history_ : dict of str to ndarray
        "loss", "weight_decay" and "sparsity" after each iteration.
    stop_reason_ : str
        Why training ended, such as "converged" or "max_iter".
    n_iter_ : int
        The iterations that were run.
    stages_ : list of Stage
        The record of training, with one entry for each stage.
    diagnostics_ : list of Diagnostics
        One for each hidden layer.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> SparseAutoencoder(32, random_state=0).fit(X).transform(X).shape
    (1797, 32)
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    activation: str = "sigmoid"
    decoder: str = "auto"
    sparsity_target: float = 0.2
    sparsity_weight: float | str = "auto"
    weight_decay: float | str = "auto"
    masking_noise: float = 0.0
    gaussian_noise: float = 0.0
    solver: str = "auto"
    max_iter: int = 400
    warm_start: bool = False

    if TYPE_CHECKING:
        n_components_: int = field(init=False)
        decoder_: str = field(init=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from X, of shape (n_rows, n_columns). ``y`` is ignored."""
        return self._fit(X, sample_weight, one_batch=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch, best of some hundred rows. The first fixes the scaling."""
        return self._fit(X, sample_weight, one_batch=True)

    def objective(self, X: Any, sample_weight: Any = None) -> ObjectiveValue:
        """Return J's terms and gradient at the fitted weights, exactly, on all rows of X."""
        with self._scaled_rows(X, sample_weight) as rows:
            model = self._model(self._layers)
            terms, gradient = Objective(model, rows)(rows.runner.put(pack(self._layers)))
        values = on_host(terms)
        weights, biases, _ = map(list, zip(*model.layout.unpack(to_numpy(gradient)), strict=True))
        return ObjectiveValue(
            values["loss"], values["weight_decay"], values["sparsity"], weights, biases
        )

    def check_gradient(self, X: Any) -> float:
        """Return the relative error of J's gradient on X against finite differences.

        It is taken in float64, near the fitted weights. A wrong gradient gives 1e-3 or more.
        """
        theta = pack(self._layers).astype(np.float64)
        # At a minimum there is nothing to compare.
        theta += 0.05 * np.random.default_rng(1).standard_normal(len(theta))
        with self._scaled_rows(X, dtype=np.float64) as rows:
            objective, put = Objective(self._model(self._layers), rows.cached()), rows.runner.put
            return gradient_error(
                lambda point: sum(objective.terms(put(point)).values()),
                to_numpy(objective(put(theta))[1]),
                theta,
                _CHECKED_DIRECTIONS,
            )

    @classmethod
    def from_weights(
        cls, coefs: Sequence[ArrayLike], intercepts: Sequence[ArrayLike], **settings: Any
    ) -> Self:
        """Build a fitted autoencoder from ``(W1, W2)`` and ``(b1, b2)``.

        ``settings`` are the constructor's. They default to the tutorial's: no scaling, a sigmoid
        decoder, ρ = 0.1, β = 3 and λ = 0.003. ``scaling`` may be a `Scaling`.
        """
        tutorial = {
            "scaling": None,
            "decoder": "sigmoid",
            "sparsity_target": 0.1,
            "sparsity_weight": 3.0,
            "weight_decay": 3e-3,
            "dtype": float_type(coefs),
        }
        self = cls(**tutorial | settings)  # type: ignore[arg-type]
        check_settings(self.get_params(), self._rules)
        for name in (*tutorial, "activation"):
            if getattr(self, name) == "auto" or (name == "scaling" and type(self.scaling) is str):
                raise ValueError(f"{name}={getattr(self, name)!r} needs data. Give its value.")
        self._adopt_weights(coefs, intercepts, (self.activation, self.decoder))
        self.n_components = self.n_components_ = self.hidden_layer_sizes_[0]
        self.decoder_ = self.decoder
        self.sparsity_weight_ = float(self.sparsity_weight)
        self.weight_decay_ = float(self.weight_decay)
        return self

    def _fit(self, X: Any, sample_weight: Any, *, one_batch: bool) -> Self:
        with self._training(one_batch=one_batch) as trainer:
            rows, reach = self._unlabelled_rows(trainer, X, sample_weight)
            self._train(trainer, rows, reach, "layer 1", Pace())
        return self

    def _train(
        self, trainer: Trainer, rows: Rows, reach: tuple[float, float], name: str, pace: Pace
    ) -> None:
        """Fit to scaled rows, whose values lie within `reach`. Stacks call this for each layer."""
        rng = trainer.rng()
        sample = rows.sample(SAMPLE_ROWS, rng)
        block = sample.block()
        moments = Moments.of(block)
        self._choose_settings(moments, reach, trainer.resumes)
        self._refuse_unreachable(reach, trainer.resumes)
        is_chancy = self.n_components_ <= _FEW_UNITS and rows.n_columns <= _FEW_COLUMNS
        if trainer.resumes:
            layers = self._layers
        elif is_chancy and self.solver == "auto":
            layers = self._best_start(trainer, sample, moments, rng)
        else:
            layers = self._start(moments, rng)
        model = replace(self._model(layers), noise=Noise(self.masking_noise, self.gaussian_noise))
        layers = trainer.minimise(name, Objective(model, rows), layers, self.max_iter, pace=pace)
        self._keep(layers, 1)
        self.stages_ = trainer.stages[-1:]
        explained = variance_explained(sample, layers)
        found = diagnose(layers[:1], block.x, block.weight)[0]
        self.diagnostics_ = [
            replace(found, sparsity_target=self.sparsity_target, variance_explained=explained)
        ]
        is_brief = trainer.interrupted or trainer.share is not None
        had_time = not is_brief and self.max_iter >= _ITERATIONS_TO_LEARN[self.solver]
        if had_time and moments.variances.any() and has_collapsed(self.diagnostics_[0]):
            warn_of_collapse(name, self.diagnostics_[0], self._suspects(name, moments))

    def _start(self, moments: Moments, rng: np.random.Generator) -> list[Dense]:
        """The tutorial's start for its solver, or else one fitted to the sample."""
        x, mean = moments.x, moments.mean
        n_units, activation = self.n_components_, chosen(self.activation, "sigmoid")
        if self.solver == "lbfgs":
            return [
                start.uniform_layer(len(mean), n_units, activation, rng),
                start.uniform_layer(n_units, len(mean), self.decoder_, rng),
            ]
        few = x[rng.permutation(len(x))[:_START_ROWS]]
        return [
            start.fitted_encoder(few, n_units, activation, self.sparsity_target, rng),
            start.mean_decoder(mean, n_units, self.decoder_),
        ]

    def _best_start(
        self, trainer: Trainer, sample: Rows, moments: Moments, rng: np.random.Generator
    ) -> list[Dense]:
        """The start that does best in a short trial.

        A unit can't turn round in training, and with few units no other makes up for one that
        faces the wrong way.
        """
        starts = [self._start(moments, rng) for _ in range(_STARTS)]
        objective = Objective(self._model(starts[0]), sample)

        def reached(layers: list[Dense]) -> float:
            trained = trainer.try_out(objective, layers, _TRIAL_ITERATIONS, None)
            return float(sum(objective.terms(pack(trained)).values()))

        return min(starts, key=reached)

    def _choose_settings(self, moments: Moments, reach: tuple[float, float], resumes: bool) -> None:
        if resumes:
            self._refuse_changes(
                n_components=self.n_components_,
                decoder=self.decoder_,
                activation=self.activations_[0],
            )
        else:
            width = defaults.code_width(len(moments.mean))
            self.n_components_ = int(chosen(self.n_components, width))
            self.decoder_ = chosen(self.decoder, defaults.decoder(*reach))
            self.sparsity_weight_ = defaults.sparsity_weight(moments.variances, self.n_components_)
            self.weight_decay_ = self._usual_decay(moments)
        self.sparsity_weight_ = float(chosen(self.sparsity_weight, self.sparsity_weight_))
        self.weight_decay_ = float(chosen(self.weight_decay, self.weight_decay_))

    def _usual_decay(self, moments: Moments) -> float:
        """The default λ. A sigmoid decoder is nearly flat at a rare flag's mean, so bears less."""
        decay = defaults.weight_decay(moments.variances, self.n_components_)
        if self.decoder_ != "sigmoid":
            return decay
        encoder = ACTIVATIONS[chosen(self.activation, "sigmoid")]
        low, high = encoder.bounds
        slope = encoder.slope(np.array([low + self.sparsity_target * (high - low)])).item()
        most = moments.collapsing_decay(slope, ACTIVATIONS[self.decoder_].slope(moments.mean))
        return min(decay, _SAFE_DECAY * most)

    def _refuse_unreachable(self, reach: tuple[float, float], resumes: bool) -> None:
        low, high = ACTIVATIONS[self.decoder_].bounds
        # Later rows are bound to stray a little beyond the range that the scaling was learnt on.
        slack = np.inf if resumes and not self.scaling_.is_identity else 1e-6
        if self.decoder != "auto" and (reach[0] < low - slack or reach[1] > high + slack):
            raise ValueError(
                f"decoder={self.decoder!r} gives values from {low:g} to {high:g}, but the input of "
                f"this layer runs from {reach[0]:.3g} to {reach[1]:.3g}. Use decoder='linear', or "
                "for a first layer scaling='minmax'."
            )

    def _model(self, layers: Sequence[Dense]) -> Cost:
        sparsity = Sparsity(self.sparsity_target, self.sparsity_weight_)
        return Cost(Layout.of(layers), SquaredError(), (self.weight_decay_,) * 2, sparsity)

    def _suspects(self, name: str, moments: Moments) -> list[str]:
        """The settings that are far enough from the usual to explain a collapse."""
        variances = moments.variances
        usual = {
            "weight_decay": self._usual_decay(moments),
            "sparsity_weight": defaults.sparsity_weight(variances, self.n_components_),
        }
        causes = [
            f"{setting}={getattr(self, setting)!r} (try 'auto', about {value:.1g})"
            for setting, value in usual.items()
            if chosen(getattr(self, setting), value) > 3 * value
        ]
        if self.scaling_.method == "none" and name == "layer 1" and not 1e-3 < variances.max() < 50:
            causes.insert(0, "scaling=None (try 'auto')")
        if self.sparsity_target < 0.01:
            causes.append(f"sparsity_target={self.sparsity_target!r} (try 0.1)")
        if self.gaussian_noise**2 > variances.mean():
            causes.append(f"gaussian_noise={self.gaussian_noise!r} (more than the data's spread)")
        return causes
