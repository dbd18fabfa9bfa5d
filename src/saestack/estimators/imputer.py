"""Fill empty cells from the rest of their row."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from saestack.compute.arrays import Floats, Mask
from saestack.compute.pieces import exact_type, in_pieces, map_rows
from saestack.compute.rows import Rows
from saestack.data.filling import Domain, filled_frame
from saestack.data.inputs import Encoded, Inputs
from saestack.data.matrices import as_frame
from saestack.data.scaling import Scaling
from saestack.data.scaling_rules import Bounds
from saestack.errors import EmptyColumnWarning
from saestack.estimators.base import Estimator
from saestack.network.distance import Distance, drawn_gaps
from saestack.network.network import Network
from saestack.network.restoring import Restorer
from saestack.training import imputation
from saestack.training.settings import AUTO, RULES, Rule, as_list, chosen, one_of

_SAMPLE_ELEMENTS, _FEWEST_SAMPLE_ROWS = 2**22, 2048
_WILD = 20  # scaled values are held to this, or one slip would rule the squared error
_HELD_OUT, _TESTED_ROWS = 0.1, 2048
_TESTED_CELLS = 0.1  # of a row: with more hidden, it is harder to fill than the user's rows


@dataclass(eq=False, repr=False)
class AutoencoderImputer(Estimator):
    """Fill the empty cells of numbers, dates and categories, and leave all others as they are.

    A denoising autoencoder learns to restore cells that are hidden from it. For numbers, its
    answer is blended with a linear one and with that of some local Gaussians, by weights that are
    learnt on held-out rows. A number stays within its column's range, and is whole if the column's
    are. Large data is learnt from a random sample of four million cells.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto", default="auto"
        "auto" is (128, 128, 128).
    masking_noise : float, default=0.2
        The share of cells that are hidden in training, besides those that are empty.
    max_iter : int or "auto", default="auto"
        Rounds of 20 batches. "auto" grows with the rows, from 4 to 300.
    scaling, dtype, checkpoint, random_state, n_jobs, verbose
        As in `SparseAutoencoder`, but with no whitening.

    Attributes
    ----------
    errors_ : dict of str to (float, float)
        On cells hidden from held-out rows. "numbers" has the RMSE in standard deviations, then the
        median's. "categories" has the share that were wrong, then the commonest label's.
    weights_ : ndarray of shape (3,)
        Those of the linear guess, the network and the local Gaussians.
    network_, restorer_, mixtures_, domain_
        The layers, their linear guess, the local Gaussians, and the values that a column can hold.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.arange(200.0)[:, None] * [1, 10]
    >>> AutoencoderImputer(random_state=0).fit(X).transform([[50, np.nan]]).tolist()
    [[50.0, 500.0]]
    """

    hidden_layer_sizes: Sequence[int] | int | str = "auto"
    _: KW_ONLY
    masking_noise: float = 0.2
    max_iter: int | str = "auto"
    device: None = field(init=False, default=None)  # its batches are too small to gain by one

    _takes_nan = True
    _rules: ClassVar[Mapping[str, Rule]] = RULES | {
        "masking_noise": RULES["validation_fraction"],
        "max_iter": RULES["max_iter"] | AUTO,
        "scaling": one_of("auto", "common", "minmax", "standard", "robust"),
    }

    def fit(self, X: object, y: object = None) -> Self:
        """Learn from rows that may themselves have empty cells. ``y`` is ignored."""
        with self._training() as trainer:
            X, rng = _checked(X), trainer.rng()
            self.inputs_ = Inputs.learn(X)  # first, since the scaling asks for its indicators
            raw = self._scale(trainer, self.inputs_, self._matrix(X), None, learns=True).raw
            size = max(_SAMPLE_ELEMENTS // raw.n_columns, _FEWEST_SAMPLE_ROWS)
            rows = rng.permutation(np.asarray(raw.sample(size, rng).block().x, np.float64))
            self.domain_ = Domain.of(rows)
            n_held = min(int(_HELD_OUT * len(rows)), _TESTED_ROWS // 2)
            x = self._scaled(rows[n_held:], self.dtype)
            columns = np.unique(self.inputs_.groups, return_inverse=True)[1]
            gaussian = Distance.cross_checked(drawn_gaps(x, rng))
            restorer = self.restorer_ = Restorer(gaussian, columns, self._is_number)
            sizes, noise = as_list(chosen(self.hidden_layer_sizes, [128] * 3)), self.masking_noise
            layers = imputation.train_network(trainer, restorer, x, sizes, self.max_iter, noise)
            self.network_, self.diagnostics_ = Network(tuple(layers), len(sizes)), []
            self.mixtures_ = imputation.train_mixtures(trainer, restorer, layers, x)
            self._weigh(rows[:n_held], rows, rng)
        unused = [] if self.columns_ is None else self.columns_.empty_columns
        if n_empty := np.isnan(self.domain_.low).sum() + len(unused):
            message = f"{n_empty:,} of the columns have no value, so they stay empty."
            EmptyColumnWarning(message).give()
        return self

    def transform(self, X: object) -> Any:  # type: ignore[override]
        """Return X with its empty cells filled: a DataFrame for one, and else an array.

        A DataFrame keeps its index and types, and has its columns in the order of training. Those
        that name rows stay as they are. The result for a Dask array is lazy.
        """
        width, table = self._width, _checked(X)
        matrix, columns, frame = self._matrix(table), self.columns_, as_frame(table)
        if frame is None and columns and not columns.is_passthrough and not isinstance(X, Encoded):
            raise TypeError("This imputer was fitted to a table with text, and needs a DataFrame.")
        if frame is None or columns is None:
            filled = map_rows(self._filled, matrix, width, self.n_jobs)
            return filled if frame is None else frame.where(frame.notna(), filled)
        import pandas as pd

        size, parts = max(_SAMPLE_ELEMENTS // matrix.shape[1], 1), []
        for start in range(0, len(frame), size):
            before = matrix[start : start + size]
            after = map_rows(self._filled, before.astype(np.float64), width, self.n_jobs)
            parts.append(filled_frame(frame.iloc[start : start + size], columns, before, after))
        place = {name: position for position, name in enumerate(columns.input_names)}
        order = np.argsort([place.get(str(name), len(place)) for name in frame], kind="stable")
        filled = pd.concat(parts).iloc[:, order]
        return filled if table is X else filled.to_numpy(object)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the training columns."""
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _width(self) -> int:
        """About the most numbers that are held for one row."""
        sizes = max(self._network.sizes)
        return max([sizes, *(mixture.precisions.size // 8 for mixture in self.mixtures_)])

    @property
    def _is_number(self) -> Mask:
        columns = self.columns_
        return ~columns.indicator_mask if columns else np.ones(self.inputs_.n_features, bool)

    def _learn_scaling(self, raw: Rows, bounds: Bounds) -> Scaling:
        """Indicators stay 0 or 1."""
        scaling, is_number = super()._learn_scaling(raw, bounds), self._is_number
        scale = np.where(is_number, scaling.scale, 1)
        return replace(scaling, offset=scaling.offset * is_number, scale=scale)

    def _scaled(self, rows: Floats, dtype: DTypeLike | None) -> Floats:
        return self.inputs_.with_gaps().prepare(dtype)(rows).clip(-_WILD, _WILD)

    def _opinions(self, rows: Floats) -> Floats:
        x = self._scaled(rows, exact_type(rows))
        return np.moveaxis(self.restorer_.opinions(self.network_.layers, self.mixtures_, x), 0, -1)

    def _filled(self, rows: Floats) -> Floats:
        self._scaled(rows, None)  # refuses infinity
        gaps, rows = np.isnan(rows), rows.copy()
        if (some := gaps.any(axis=1)).any():
            values = self._values(self._opinions(rows[some]))
            rows[some] = np.where(gaps[some], values, rows[some])
        return rows

    def _values(self, opinions: Floats) -> Floats:
        """In users' units. An indicator is a probability, but 0 if it stands for no one label."""
        values = self.scaling_.inverse_transform(opinions @ self.weights_)
        values = np.where(self.restorer_.is_number, self.domain_.nearest(values), values)
        if self.columns_ is not None and self.columns_.rare_labels:
            values[:, np.char.endswith(self.columns_.feature_names, "=(other)")] = 0
        return values

    def _weigh(self, held: Floats, rows: Floats, rng: np.random.Generator) -> None:
        """Set `weights_` and `errors_` by hiding cells in copies of the `held` ones of `rows`."""
        held = np.tile(held, (min(_TESTED_ROWS // max(len(held), 1), 16), 1))
        shown = self.restorer_.hide(held, _TESTED_CELLS, rng)
        self.weights_, self.errors_ = imputation.weigh(np.zeros((0, 3))), {}
        is_asked, is_number = np.isnan(shown) & ~np.isnan(held), self.restorer_.is_number
        if not is_asked.any():
            return
        opinions = in_pieces(self._opinions, shown, self._width)
        errors = opinions - self._scaled(held, np.float64)[..., None]
        self.weights_ = imputation.weigh(errors[is_asked & is_number])
        usual = np.where(is_number, np.asarray(self.inputs_.fill), self.restorer_.gaussian.mean)
        # In standard deviations, found from scaled values, whose squares don't overflow.
        scale = self.scaling_.scale
        deviations = np.ma.masked_invalid(rows / scale).std(axis=0).filled(0)
        unit = scale * np.where(is_number & (deviations > 0), deviations, 1)
        answers = self._values(opinions) / unit, usual / unit + np.zeros_like(held)
        self.errors_ = imputation.errors(self.restorer_, answers, held / unit, is_asked)


def _checked(X: object) -> object:
    """X, as a DataFrame if it is an array with text in it."""
    if sparse.issparse(X):
        raise TypeError("A sparse matrix has zeros, not empty cells. Pass a dense array.")
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X * 1.0, np.nan)
    if isinstance(X, list) or (isinstance(X, np.ndarray) and X.dtype.kind in "OU"):
        cells = np.array(X, object)
        if cells.ndim == 2 and any(isinstance(cell, str) for cell in cells.flat):
            import pandas as pd

            return pd.DataFrame(cells).infer_objects()
    return X
