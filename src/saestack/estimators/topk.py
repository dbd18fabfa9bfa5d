"""The top-k sparse autoencoder: a wide dictionary, of which each row uses k units."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array

from saestack.compute.arrays import Array, Floats
from saestack.compute.codes import Codes
from saestack.compute.rows import Rows
from saestack.data.matrices import by_last_axis, on_host
from saestack.data.scaling import Scaling
from saestack.data.scaling_rules import Bounds
from saestack.data.sources import Matrix
from saestack.errors import ParameterError
from saestack.estimators.autoencoder import DecoderMixin, float_type, given_inputs, given_layers
from saestack.estimators.base import Estimator
from saestack.network.network import Network
from saestack.network.topk import Decoder, Encoder
from saestack.network.topk_objective import Form
from saestack.training import topk_defaults
from saestack.training.settings import (
    AUTO,
    COUNT,
    RULES,
    Rule,
    as_list,
    check_settings,
    chosen,
    number,
    one_of,
)
from saestack.training.topk import (
    diagnose_dictionary,
    ordinary_variance_explained,
    train_dictionary,
)


def _rise(widths: object) -> bool:
    steps = as_list(widths)
    return bool(steps) and all(map(COUNT.allows, steps)) and all(a < b for a, b in pairwise(steps))


def _by_token(weights: ArrayLike | None) -> ArrayLike | None:
    """Weights may have shape (batch, sequence), as an attention mask has."""
    return np.ravel(on_host(weights)) if len(getattr(weights, "shape", ())) > 1 else weights


@dataclass(eq=False, repr=False)
class TopKAutoencoder(DecoderMixin, Estimator):
    """Learn a wide dictionary, with a = topk(relu(x W1 + b1)) and x̂ = a W2 + b2.

    Each row keeps its k largest activations, or k on average. On the scaled data it minimises

        J = 1/(2m) Σ‖x̂ − x‖²

    with the rows of W2, the atoms, held at length 1. Units that fall idle are started afresh.
    X may have shape (batch, sequence, width): each token is then a row.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Units in the dictionary. "auto" takes a power of two, up to eight for each column.
    k : int or "auto", default="auto"
        The units that are active in a row. "auto" takes an eighth of the columns, up to 32.
    selection : {"row", "batch"}, default="row"
        With "batch" (BatchTopK), k is the mean over a batch, so that a rich row may use more units
        than a plain one. The fitted model keeps the activations that pass ``thresholds_``.
    nested : sequence of int, optional
        Rising widths, such as (256, 1024, 4096). So many leading units must each rebuild the rows
        alone (Matryoshka), which puts general features first. "auto" units are the last width.
    n_epochs : float or "auto", default="auto"
        Passes over the data. "auto" takes many for a thousand rows, and one for a million. The
        batch size and the steps follow from it.
    mixed_precision : bool, default=False
        Whether training on a ``device`` takes the encoder's product in bfloat16. The weights and
        the fitted model keep their ``dtype``.
    scaling : str, Scaling or None, default="auto"
        "auto" centres the columns and divides them all by one number, which keeps the angles
        between rows. Columns in plainly different units are scaled as in `SparseAutoencoder`,
        whose other choices apply too.
    dtype, checkpoint, random_state, n_jobs, device, verbose
        As in `SparseAutoencoder`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms in the data's own units: unit i adds its code times row i to a reconstruction.
    thresholds_ : ndarray of shape (n_components,)
        With batch selection, the activation that each unit must pass.
    coefs_, intercepts_ : list of ndarray
        ``(W1, W2)``, each of shape (inputs, outputs), and ``(b1, b2)``, for scaled rows.
    n_components_, k_, n_epochs_
        The settings that were used.
    history_ : dict of str to ndarray
        "loss": J's mean over each round of batches.
    diagnostics_ : list of one Diagnostics
        Its ``mean_activation`` is the share of rows in which each unit is active. A dead unit is
        active in none of a sample, and a saturated one in nearly all.
    scaling_, columns_, stop_reason_, n_iter_, stages_
        As in `SparseAutoencoder`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> codes = TopKAutoencoder(128, k=4, random_state=0).fit(X).transform(X)
    >>> codes.shape, codes.format
    ((1797, 128), 'csr')
    """

    n_components: int | str = "auto"
    k: int | str = "auto"
    _: KW_ONLY
    selection: str = "row"
    nested: Sequence[int] | None = None
    n_epochs: float | str = "auto"
    mixed_precision: bool = False

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "k": COUNT | AUTO,
        "selection": one_of("row", "batch"),
        "nested": Rule(_rise, "rising whole numbers, such as (256, 1024, 4096)") | one_of(None),
        "mixed_precision": RULES["warm_start"],
        "n_epochs": number(lambda value: 0 < value < np.inf, "a number above 0") | AUTO,
    }

    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from X, of shape (n_rows, n_columns). ``y`` is ignored."""
        with self._training() as trainer:
            data = self._read(trainer, by_last_axis(X), _by_token(sample_weight))
            if not self.scaling_.is_curved:  # a reconstruction stays the plain sum of its atoms
                self.inputs_ = replace(self.inputs_, reach=None)
            form, self.n_epochs_ = self._choose_settings(data.rows.n_rows, data.rows.n_columns)
            self.network_ = train_dictionary(form, self.n_epochs_, data, trainer)
            self.diagnostics_ = [diagnose_dictionary(self.network_, data.rows, form.k, trainer)]
        return self

    @property
    def n_components_(self) -> int:
        """The units in the dictionary."""
        return self.hidden_layer_sizes_[0]

    @property
    def k_(self) -> int | None:
        """The units that are active in a row: at most, or with thresholds on average."""
        return self._encoder.k

    @property
    def thresholds_(self) -> Floats:
        """The activation that each unit must pass."""
        if self._encoder.threshold is None:
            raise AttributeError("Only a model with selection='batch' has thresholds_.")
        return np.asarray(self._encoder.threshold)

    @property
    def components_(self) -> Floats:
        """The atoms in the data's own units."""
        scaling, atoms = self.scaling_, self.coefs_[1]
        if scaling.is_curved:
            raise AttributeError(
                f"Under this model's {scaling.method!r} scaling, what a unit adds depends on the "
                "row, so there are no components_. Fit it with scaling='standard'."
            )
        turned = atoms if scaling.unrotation is None else atoms @ scaling.unrotation
        return np.asarray(turned * scaling.scale, atoms.dtype)

    def transform(self, X: object, layer: int = -1) -> Any:
        """Return the codes as a CSR array of shape (n_rows, n_components)."""
        self._depth(layer)
        slots = self._apply(X, [self._encoder, _Boxing(self.n_components_)], dtype=object)
        blocks = [block for block in np.asarray(slots) if block is not None]  # Dask's are lazy
        codes = sparse.vstack(blocks) if len(blocks) > 1 else blocks[0]
        codes.eliminate_zeros()
        codes.sort_indices()
        return codes.astype(self.inputs_.dtype, copy=False)

    def score(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the scaled data's variance that the reconstruction explains.

        The few rows that lie far beyond the rest, such as a language model's first tokens, are
        left out: they are easy to rebuild, and can hold most of the variance.
        """
        network, sample_weight = self._network, _by_token(sample_weight)
        if self.scaling_.is_curved:  # which has tamed them
            return super().score(X, y, sample_weight)
        with self._scaled_rows(X, sample_weight) as rows:
            return ordinary_variance_explained(rows, network)

    def inverse_transform(self, X: object, layer: int = -1) -> Floats:
        """Decode sparse or dense codes, and return rows in the data's own units."""
        self._depth(layer)
        codes = check_array(by_last_axis(X), accept_sparse="csr", dtype=self.coefs_[1].dtype)
        if codes.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but these codes have {self.n_components_}."
            )
        return self.inputs_.restore(codes @ self.coefs_[1] + self.intercepts_[1])

    @classmethod
    def from_weights(
        cls,
        coefs: Sequence[ArrayLike],
        intercepts: Sequence[ArrayLike],
        k: int | None = None,
        *,
        thresholds: ArrayLike | None = None,
        **settings: Any,
    ) -> Self:
        """Build a fitted model from ``(W1, W2)`` and ``(b1, b2)``, which are used as they are.

        Give ``k``, or ``thresholds`` for JumpReLU units: one for each, or one for all, and 0 for
        ReLU. ``settings`` are the constructor's. ``scaling`` is None unless a `Scaling` is given.
        """
        usual: dict[str, Any] = {"scaling": None, "dtype": float_type(coefs)}
        self = cls(**usual | settings)
        first, last = given_layers(coefs, intercepts, ("linear", "linear"), self.dtype)
        self.n_components = n_units = first.n_outputs
        if thresholds is None:
            check_settings({"k": k}, {"k": COUNT})
            self.k = k = int(cast(int, k))
            if k > n_units:
                raise ValueError(f"The weights need at least k={k} units; got {n_units}.")
        else:
            self.selection, levels = "batch", np.asarray(thresholds, float)
            if k is not None or levels.shape not in ((), (n_units,)) or not (levels >= 0).all():
                raise ValueError(f"Give 1 or {n_units} thresholds, each from 0 up, and no k.")
            thresholds = np.full_like(first.bias, levels)
        check_settings(self.get_params(), self._rules)
        self.inputs_ = given_inputs(self.scaling, first)
        layers = Encoder(first.weight, first.bias, k, thresholds), Decoder(last.weight, last.bias)
        self.network_ = Network(layers, 1).to_numpy()
        self.stages_, self.diagnostics_ = [], []
        return self

    @property
    def _encoder(self) -> Encoder:
        return cast(Encoder, self.network_.layers[0])

    def _matrix(self, X: object) -> Matrix:
        # A stack of pictures is still read whole by a model that was fitted to whole ones.
        return super()._matrix(by_last_axis(X, self.n_features_in_))

    def _learn_scaling(self, raw: Rows, bounds: Bounds) -> Scaling:
        if not isinstance(self.scaling, str) or self.scaling != "auto":
            return super()._learn_scaling(raw, bounds)
        return topk_defaults.scaling(raw, bounds)

    def _choose_settings(self, n_rows: int, n_columns: int) -> tuple[Form, float]:
        """The dictionary's form, and the epochs."""
        widths = [] if self.nested is None else list(map(int, as_list(self.nested)))
        usual = max(topk_defaults.n_components(n_rows, n_columns), 4 * chosen(self.k, 0))
        n_units = int(chosen(self.n_components, widths[-1] if widths else usual))
        k = int(chosen(self.k, topk_defaults.k(n_units, n_columns)))
        for name, count in ("k", k), ("nested", max(widths, default=0)):
            if count > n_units:
                message = f"{name}={getattr(self, name)} is more than the n_components={n_units}."
                raise ParameterError(message, name)
        if self.mixed_precision and self.device is None:
            message = "mixed_precision=True needs a device, since NumPy has no bfloat16."
            raise ParameterError(message, "mixed_precision")
        n_epochs = chosen(self.n_epochs, topk_defaults.n_epochs(n_rows, n_columns, n_units, k))
        levels = tuple(sorted({*widths, n_units}))
        return Form(levels, k, self.selection == "batch", self.mixed_precision), float(n_epochs)


@dataclass(frozen=True)
class _Boxing:
    """Gives a slot for each row, which `Inference` can gather. The first has the block's CSR."""

    n_inputs: int
    n_outputs, n_weights = 1, 0

    def forward(self, codes: Codes) -> NDArray[np.object_]:
        slots = np.empty(codes.n_rows, object)
        slots[:1].fill(codes.to_csr(self.n_inputs))
        return slots

    def like(self, model: Array) -> Self:
        return self

    def to_numpy(self) -> Self:
        return self
