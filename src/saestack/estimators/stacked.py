"""The stacked autoencoder."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Self

from numpy.typing import ArrayLike

from saestack.estimators.autoencoder import DecoderMixin
from saestack.estimators.base import Estimator
from saestack.estimators.layerwise import LayerwiseMixin, keep_stack, plan_stack
from saestack.estimators.sparse import SparseAutoencoder
from saestack.network.network import Network
from saestack.training import defaults
from saestack.training.data import Data
from saestack.training.settings import AUTO, PER_LAYER, RULES
from saestack.training.stack import train_stack, unrolled
from saestack.training.trainer import Solver, Trainer


@dataclass(eq=False, repr=False)
class StackedAutoencoder(LayerwiseMixin, DecoderMixin, Estimator):
    """Sparse autoencoders, each trained on the codes of the one before.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto", default="auto"
        The units of each layer. "auto" is two layers, sized by the number of columns.
    activation, decoder, sparsity_target, sparsity_weight, weight_decay
        As in `SparseAutoencoder`: one value, or a sequence with one for each layer.
    masking_noise, gaussian_noise, max_iter
        Likewise.
    fine_tune : bool or "auto", default="auto"
        Whether to then train all encoders and decoders together, on the reconstruction error.
        "auto" does so for a stack that narrows to 32 units or fewer, unless a penalty is given.
    fine_tune_weight_decay : float or "auto", default="auto"
        "auto" takes the least of the layers' λ, or more where rows are few.
    fine_tune_max_iter : int or "auto", default="auto"
        "auto" is 400, or with ``fine_tune="auto"`` the last layer's ``max_iter``.
    solver, warm_start, scaling, dtype, checkpoint, random_state, n_jobs, device, verbose
        As in `SparseAutoencoder`.

    Attributes
    ----------
    layers_ : list of SparseAutoencoder
        The first takes the data, and each other the codes of the one before.
    coefs_, intercepts_, activations_ : list
        The unrolled stack: the encoders, then the decoders from the deepest out.
    hidden_layer_sizes_ : tuple of int
        The sizes that were used.
    scaling_, columns_, stages_, diagnostics_
        As in `SparseAutoencoder`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> stack = StackedAutoencoder((48, 16), random_state=0).fit(X)
    >>> stack.transform(X).shape, stack.transform(X, layer=0).shape
    ((1797, 16), (1797, 48))
    """

    _: KW_ONLY
    fine_tune: bool | str = "auto"
    fine_tune_weight_decay: float | str = "auto"
    fine_tune_max_iter: int | str = "auto"

    _rules = RULES | {"fine_tune": RULES["fine_tune"] | AUTO}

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

    @classmethod
    def from_layers(cls, layers: Sequence[SparseAutoencoder]) -> Self:
        """Stack fitted autoencoders, each of which takes the codes of the one before, unscaled."""
        if not layers:
            raise ValueError("A stack needs at least one fitted SparseAutoencoder.")
        parts = unrolled([layer._trained for layer in layers])
        for below, above in pairwise(layers):
            if above.n_features_in_ != below.n_components_ or not above.scaling_.is_identity:
                raise ValueError(
                    f"A layer above one of {below.n_components_} units must take that many "
                    f"columns, with scaling=None; this one takes {above.n_features_in_}, with "
                    f"scaling={above.scaling_.method!r}."
                )
        sizes = tuple(layer.n_components_ for layer in layers)
        settings = {name: [getattr(layer, name) for layer in layers] for name in PER_LAYER}
        self = cls(sizes, **settings, scaling=layers[0].scaling, dtype=layers[0].dtype)  # type: ignore[arg-type]
        self.inputs_, self.layers_ = layers[0].inputs_, list(layers)
        self.network_ = Network(tuple(parts), len(layers)).like(parts[0].weight).to_numpy()
        self.stages_ = [stage for layer in layers for stage in layer.stages_]
        self.diagnostics_ = [found for layer in layers for found in layer.diagnostics_]
        return self

    def _train(self, trainer: Trainer, data: Data, solver: Solver) -> None:
        plan = plan_stack(self, defaults.stack_sizes(data.rows.n_columns), solver)
        keep_stack(self, train_stack(trainer, plan, data))
