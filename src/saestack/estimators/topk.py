"""The top-k sparse autoencoder: a wide dictionary, of which each row uses k units."""

import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from saestack.compute.arrays import Array, namespace, to_numpy, widen
from saestack.compute.codes import Codes, totals
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.data.scaling import Floats, Scaling
from saestack.data.scaling_rules import Bounds
from saestack.estimators.autoencoder import DecoderMixin, float_type, given_inputs, given_layers
from saestack.estimators.base import Estimator
from saestack.network.cost import weighted
from saestack.network.layers import Dense
from saestack.network.network import Network
from saestack.network.topk import Decoder, Encoder
from saestack.network.topk_objective import Dictionary
from saestack.solvers.problem import State
from saestack.solvers.rowwise import rowwise
from saestack.training import topk_defaults
from saestack.training.diagnostics import SAMPLE_ROWS, Diagnostics, variance_explained
from saestack.training.settings import AUTO, COUNT, RULES, Rule, check_settings, chosen, number

_USES_TO_JUDGE = 64  # a unit is called dead if it is silent while the mean one fires this often


@dataclass(eq=False, repr=False)
class TopKAutoencoder(DecoderMixin, Estimator):
    """Learn a wide dictionary, with a = topk(relu(x W1 + b1)) and x̂ = a W2 + b2.

    Each row keeps its k largest activations. On the scaled data it minimises

        J = 1/(2m) Σ‖x̂ − x‖²

    with the rows of W2, the atoms, held at length 1. Units that fall idle are started afresh.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Units in the dictionary. "auto" takes a power of two, up to eight for each column.
    k : int or "auto", default="auto"
        The most units that are active in a row. "auto" takes an eighth of the columns, up to 32.
    n_epochs : float or "auto", default="auto"
        Passes over the data. "auto" takes many for a thousand rows, and one for a million. The
        batch size and the steps follow from it.
    scaling : str, Scaling or None, default="auto"
        "auto" centres the columns and divides them all by one number, which keeps the angles
        between rows. Columns in plainly different units are scaled as in `SparseAutoencoder`,
        whose other choices apply too.
    dtype, checkpoint, random_state, n_jobs, device, verbose
        As in `SparseAutoencoder`.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        ``(W1, W2)``, each of shape (inputs, outputs), and ``(b1, b2)``.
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
    n_epochs: float | str = "auto"

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "k": COUNT | AUTO,
        "n_epochs": number(lambda value: 0 < value < np.inf, "a number above 0") | AUTO,
    }

    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from X, of shape (n_rows, n_columns). ``y`` is ignored."""
        with self._training() as trainer:
            data = self._read(trainer, X, sample_weight)
            rows = data.rows
            n_units, k, self.n_epochs_ = self._choose_settings(rows.n_rows, rows.n_columns)
            began = time.perf_counter()
            # Differences below the rounding of the largest value are no measure of a row.
            largest = np.nan_to_num(np.abs(data.data_range), posinf=1).max()
            least_size = float(10 * np.finfo(self.dtype).eps * largest)
            objective, theta = Dictionary.start(rows, n_units, k, least_size, trainer.rng())
            state, schedule = State(theta), topk_defaults.schedule(rows.n_rows, self.n_epochs_)
            iterations = rowwise(objective, state, trainer.rng(), schedule)
            trainer.drive("layer 1", iterations, state, schedule.n_rounds, began=began)
            self.network_ = topk_network(objective.layers(state.theta), k)
            self.diagnostics_ = [self._diagnose(rows, trainer.rng())]
        return self

    @property
    def n_components_(self) -> int:
        """The units in the dictionary."""
        return self.hidden_layer_sizes_[0]

    @property
    def k_(self) -> int:
        """The most units that are active in a row."""
        return self._encoder.k

    def transform(self, X: object, layer: int = -1) -> Any:
        """Return the codes as a CSR array of shape (n_rows, n_components), k a row at most."""
        self._depth(layer)
        encoder = _RecordEncoder(self.coefs_[0], self.intercepts_[0], self.k_)
        records = self._apply(X, [encoder], dtype=_record(encoder.weight.dtype))
        records = np.asarray(records)  # for Dask input they are lazy
        codes = Codes(records["unit"], records["value"]).to_csr(self.n_components_)
        codes.eliminate_zeros()
        codes.sort_indices()
        return codes

    def inverse_transform(self, X: object, layer: int = -1) -> Floats:
        """Decode sparse or dense codes, and return rows in the data's own units."""
        self._depth(layer)
        codes = check_array(X, accept_sparse="csr", dtype=self.coefs_[1].dtype)
        if codes.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but these codes have {self.n_components_}."
            )
        return self.scaling_.inverse_transform(codes @ self.coefs_[1] + self.intercepts_[1])

    @classmethod
    def from_weights(
        cls, coefs: Sequence[ArrayLike], intercepts: Sequence[ArrayLike], k: int, **settings: Any
    ) -> Self:
        """Build a fitted model from ``(W1, W2)`` and ``(b1, b2)``, which are used as they are.

        ``settings`` are the constructor's. ``scaling`` is None unless a `Scaling` is given.
        """
        usual = {"scaling": None, "dtype": float_type(coefs)}
        self = cls(k=k, **usual | settings)  # type: ignore[arg-type]
        check_settings(self.get_params(), self._rules | {"k": COUNT})
        layers = given_layers(coefs, intercepts, ("topk", "linear"), self.dtype)
        self.inputs_, self.network_ = given_inputs(self.scaling, layers[0]), topk_network(layers, k)
        self.n_components, self.stages_, self.diagnostics_ = self.n_components_, [], []
        if k > self.n_components_:
            raise ValueError(f"The weights need at least k={k} units; got {self.n_components_}.")
        return self

    @property
    def _encoder(self) -> Encoder:
        return cast(Encoder, self.network_.layers[0])

    def _learn_scaling(self, raw: Rows, bounds: Bounds) -> Scaling:
        if not isinstance(self.scaling, str) or self.scaling != "auto":
            return super()._learn_scaling(raw, bounds)
        return topk_defaults.scaling(raw, bounds)

    def _choose_settings(self, n_rows: int, n_columns: int) -> tuple[int, int, float]:
        """The units, k and the epochs."""
        usual = max(topk_defaults.n_components(n_rows, n_columns), 4 * chosen(self.k, 0))
        n_units = int(chosen(self.n_components, usual))
        k = int(chosen(self.k, topk_defaults.k(n_units, n_columns)))
        if k > n_units:
            raise ValueError(f"k={k} is more than the n_components={n_units} to choose from.")
        n_epochs = chosen(self.n_epochs, topk_defaults.n_epochs(n_rows, n_columns, n_units, k))
        return n_units, k, float(n_epochs)

    def _diagnose(self, rows: Rows, rng: np.random.Generator) -> Diagnostics:
        n_units, encoder = self.n_components_, self._encoder.like(rows.first)

        def count(block: Block) -> Sums:
            units, values = encoder.forward(block.x)
            uses = weighted(namespace(values).sign(values), block)
            return {"uses": widen(totals(Codes(units, uses), n_units))}

        sample = rows.sample(max(SAMPLE_ROWS, _USES_TO_JUDGE * n_units // self.k_), rng)
        share = to_numpy(sample.sum(count, n_units)["uses"]) / sample.total_weight
        explained = variance_explained(sample.sample(SAMPLE_ROWS, rng), self.network_.layers)
        dead, saturated = np.flatnonzero(share == 0), np.flatnonzero(share > 0.95)
        return Diagnostics(share, None, dead, saturated, explained)


def topk_network(layers: Sequence[Dense], k: int) -> Network:
    encoder, decoder = layers
    kinds = Encoder(encoder.weight, encoder.bias, int(k)), Decoder(decoder.weight, decoder.bias)
    return Network(kinds, 1).to_numpy()


def _record(dtype: Any) -> np.dtype[Any]:
    return np.dtype([("unit", np.int32), ("value", dtype)])


class _RecordEncoder(Encoder):
    """Gives its codes as one array of (unit, value) records, for `Inference` to gather."""

    def forward(self, x: Array) -> NDArray[Any]:  # type: ignore[override]
        units, values = map(to_numpy, super().forward(x))
        records = np.empty(units.shape, _record(values.dtype))
        records["unit"], records["value"] = units, values
        return records
