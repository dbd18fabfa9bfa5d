"""The sparse autoencoder: one hidden layer."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from saestack.compute.arrays import Floats, to_numpy
from saestack.data.inputs import Inputs
from saestack.estimators.autoencoder import DecoderMixin, float_type, given_inputs, given_layers
from saestack.estimators.base import Estimator
from saestack.estimators.diagnostics import warn_of_collapse
from saestack.network.layers import pack
from saestack.network.network import Network
from saestack.network.noise import Noise
from saestack.network.objective import Objective
from saestack.network.sparsity import Sparsity
from saestack.solvers.gradient_check import gradient_error
from saestack.solvers.momentum import BOLD
from saestack.solvers.problem import on_host
from saestack.training.data import Data
from saestack.training.layer import LayerPlan, LayerSettings, TrainedLayer
from saestack.training.settings import check_settings, chosen
from saestack.training.stack import pretrain
from saestack.training.trainer import Solver, Trainer

_CHECKED_DIRECTIONS = 8  # each moves every weight, so a few show a fault in any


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
class SparseAutoencoder(DecoderMixin, Estimator):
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
        g. "auto" takes a sigmoid if the scaled data is dense and lies in [0, 1], else linear.
    sparsity_target : float, default=0.2
        ρ, between 0 and 1.
    sparsity_weight, weight_decay : float or "auto", default="auto"
        β and λ. "auto" derives them from the data's variance, and keeps them light under noise,
        and λ also for a narrow code. A number is used as given.
    masking_noise : float or "auto", default="auto"
        The share of inputs that are set to zero during training, for denoising. "auto" is 0,
        but 0.6 for a sparse matrix of over 1,000 columns if β, λ and the solver are "auto" too.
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
        "pca" and "zca" whiten, except directions so weak that they are noise. "counts" divides
        each row by its total and takes log1p; "sparse" divides the columns by about one number.
        Those two move no zero. "auto" picks one of them for a sparse matrix, and else "common"
        or "robust". None leaves the data as it is.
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
    inputs_, network_ : Inputs, Network
        The whole model: the two attributes above and what fills an empty cell, then the layers.
    n_components_, decoder_, sparsity_weight_, weight_decay_, masking_noise_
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
    masking_noise: float | str = "auto"
    gaussian_noise: float = 0.0
    solver: str = "auto"
    max_iter: int = 400
    warm_start: bool = False

    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from X, of shape (n_rows, n_columns). ``y`` is ignored."""
        with self._training(afresh=not self.warm_start) as trainer:
            self._train(trainer, self._read(trainer, X, sample_weight), Solver(self.solver))
        return self

    def partial_fit(
        self, X: object, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch, best of some hundred rows. The first fixes the scaling."""
        with self._training(afresh=False, resumable=False) as trainer:
            self._train(trainer, *self._read_batch(trainer, X, sample_weight))
        return self

    @property
    def n_components_(self) -> int:
        """The hidden units."""
        return self.hidden_layer_sizes_[0]

    @property
    def decoder_(self) -> str:
        """The decoder's activation."""
        return self.activations_[1]

    def objective(self, X: object, sample_weight: ArrayLike | None = None) -> ObjectiveValue:
        """Return J's terms and gradient at the fitted weights, exactly, on all rows of X."""
        layers = self._network.dense_layers
        cost = self._trained.plan.cost(layers)
        with self._scaled_rows(X, sample_weight) as rows:
            terms, gradient = Objective(cost, rows)(rows.runner.put(pack(layers)))
        values = on_host(terms)
        weights, biases, _ = map(list, zip(*cost.layout.unpack(to_numpy(gradient)), strict=True))
        return ObjectiveValue(
            values["loss"], values["weight_decay"], values["sparsity"], weights, biases
        )

    def check_gradient(self, X: object) -> float:
        """Return the relative error of J's gradient on X against finite differences.

        It is taken in float64, near the fitted weights. A wrong gradient gives 1e-3 or more.
        """
        layers = self._network.dense_layers
        cost, theta = self._trained.plan.cost(layers), pack(layers).astype(np.float64)
        # At a minimum there is nothing to compare.
        theta += 0.05 * np.random.default_rng(1).standard_normal(len(theta))
        with self._scaled_rows(X, dtype=np.float64) as rows:
            objective, put = Objective(cost, rows.cached()), rows.runner.put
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
            if getattr(self, name) == "auto":
                raise ValueError(f"{name}='auto' needs data. Give its value.")
        layers = given_layers(coefs, intercepts, (self.activation, self.decoder), self.dtype)
        self.inputs_, self.network_ = given_inputs(self.scaling, layers[0]), Network((*layers,), 1)
        self.n_components, self.stages_, self.diagnostics_ = self.n_components_, [], []
        self.sparsity_weight_ = float(self.sparsity_weight)
        self.weight_decay_ = float(self.weight_decay)
        return self

    @property
    def _settings(self) -> LayerSettings:
        return LayerSettings(*(getattr(self, each.name) for each in fields(LayerSettings)))

    @property
    def _trained(self) -> TrainedLayer:
        """The fitted layer, for training to carry on from."""
        encoder, decoder = self._network.dense_layers
        plan = LayerPlan(
            encoder.n_outputs,
            encoder.activation,
            decoder.activation,
            Sparsity(self.sparsity_target, self.sparsity_weight_),
            self.weight_decay_,
            Noise(
                chosen(self.masking_noise, getattr(self, "masking_noise_", 0.0)),
                self.gaussian_noise,
            ),
            self.max_iter,
        )
        return TrainedLayer(self._settings, plan, encoder, decoder, self.stages_, self.diagnostics_)

    def _train(self, trainer: Trainer, data: Data, solver: Solver) -> None:
        earlier = [self._trained] if self.__sklearn_is_fitted__() else []
        (layer,) = pretrain(trainer, [self._settings], data, solver, BOLD, earlier)
        self._keep(data.inputs, layer)

    def _keep(self, inputs: Inputs, layer: TrainedLayer) -> Self:
        self.inputs_, self.network_ = inputs, Network((layer.encoder, layer.decoder), 1)
        self.sparsity_weight_ = layer.plan.sparsity.weight
        self.weight_decay_, self.masking_noise_ = layer.plan.weight_decay, layer.plan.noise.masking
        self.stages_, self.diagnostics_ = list(layer.stages), list(layer.diagnostics)
        warn_of_collapse(layer)
        return self
