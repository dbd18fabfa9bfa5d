"""Features of pictures and signals, from filters that are learnt on their patches."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self, cast

import numpy as np

from saestack.compute.arrays import Floats
from saestack.estimators.base import Estimator
from saestack.network.network import Network
from saestack.network.patches import Patches, Shape
from saestack.network.pursuit import noise_level, rebuild
from saestack.training.patches import PASSES, learn_patches
from saestack.training.settings import AUTO, COUNT, RULES, Rule, check_settings, one_of


@dataclass(eq=False, repr=False)
class PatchAutoencoder(Estimator):
    """Learn filters from small patches, slide them over each row, and pool their responses.

    Patches are centred, normalised and whitened. A tied autoencoder in which one unit is active
    for each patch then learns a bank of filters at each scale. `transform` gives, for each filter,
    its mean response in each region of a grid, how often it is active, and its peak.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Filters, shared among the scales.
    image_shape : (height, width) or (height, width, channels), optional
        Of the picture that each row holds, in C order.
    signal_shape : (length,) or (length, channels), optional
        Of the signal. With neither shape, a row is a signal of one channel.
    patch_size : int or "auto", default="auto"
        The side of a patch, or its taps in a signal.
    max_iter : int, default=6
        Passes over a sample of patches. 0 leaves the filters random.
    scaling : {"auto", "common", None}, default="auto"
        "auto" is "common" for pixels. Otherwise it standardises each channel as a whole.
    dtype, checkpoint, random_state, n_jobs, device, verbose
        As in `SparseAutoencoder`.

    Attributes
    ----------
    filters_ : list of ndarray
        The patch that each filter stands for. Each scale, finest first, has an array of shape
        (n_filters, size, size, channels), or for signals (n_filters, size, channels).
    history_ : dict of str to ndarray
        "loss": the share of the whitened patches' variance that one filter each leaves unexplained.
    scaling_, columns_, stop_reason_, n_iter_, stages_
        As in `SparseAutoencoder`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> model = PatchAutoencoder(16, image_shape=(8, 8), random_state=0).fit(X)
    >>> model.transform(X).shape, model.reconstruct(np.ones((30, 50))).shape
    ((1797, 288), (30, 50))
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    image_shape: Shape | None = None
    signal_shape: Shape | None = None
    patch_size: int | str = "auto"
    max_iter: int = PASSES

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "patch_size": COUNT | AUTO,
        "scaling": one_of("auto", "common", None),
    }

    def fit(self, X: object, y: object = None) -> Self:
        """Learn from X, of shape (n_rows, n_columns). ``y`` is ignored."""
        with self._training() as trainer:
            rows = self._read(trainer, X, None).rows
            shape = cast(Shape, self._shape(rows.n_columns))
            sizes = self.n_components, self.patch_size
            patches = learn_patches(trainer, shape, rows, *sizes, self.max_iter)
            self.network_, self.diagnostics_ = Network((patches,), 1), []
        return self

    @property
    def filters_(self) -> list[Floats]:
        """The patch that each filter of each scale stands for."""
        return [bank.atoms.reshape(-1, *bank.window.patch_shape) for bank in self._patches.banks]

    def reconstruct(self, X: object, noise: float | str = "auto") -> Floats:
        """Rebuild pictures or signals from the filters that stand out of the noise.

        Parameters
        ----------
        X : array
            Rows as `fit` took them; or one picture or signal of any size, with its channels last;
            or a stack of such. Give a grey picture that is just as wide as a row a last axis of 1.
        noise : float or "auto", default="auto"
            The deviation of the noise to remove, in the data's units. "auto" measures it in X.

        Returns
        -------
        ndarray of X's shape
        """
        bank, scaling = self._patches.banks[0], self.scaling_
        check_settings({"noise": noise}, {"noise": RULES["gaussian_noise"] | AUTO})
        *extent, channels = bank.window.shape
        # A path, a sparse matrix and an `Encoded` are no arrays, and hold rows as a table does.
        is_array = type(X) in (list, tuple) or (
            hasattr(X, "__array__") and not hasattr(X, "columns")
        )
        if not is_array or np.shape(cast(Floats, X))[1:] == (self.n_features_in_,):
            given = self.inputs_.filled(np.asarray(self._matrix(X)[:]))
            stack = given.reshape(-1, *extent, channels)
        else:
            stack = _stacked(given := np.asarray(X), len(extent), channels)
        offset, scale = scaling.offset[:channels], scaling.scale[:channels]
        stack = ((stack - offset) / scale).astype(bank.atoms.dtype)
        if not np.isfinite(stack).all():
            raise ValueError("X contains NaN or infinity.")
        size = bank.window.size
        level = noise_level(stack, size) if noise == "auto" else float(noise) / scale.mean()
        rebuilt = np.array([rebuild(array, bank.atoms, size, level) for array in stack])
        return np.asarray(rebuilt * scale + offset).reshape(given.shape)

    @property
    def _patches(self) -> Patches:
        return cast(Patches, self._network.layers[0])

    def _shape(self, n_columns: int) -> Shape | None:
        return super()._shape(n_columns) or (n_columns, 1)


def _stacked(array: Floats, n_axes: int, channels: int) -> Floats:
    """The array with the shape (n, *extent, channels)."""
    has_channels = channels > 1 or (array.ndim > n_axes and array.shape[-1] == 1)
    whole = array if has_channels else array[..., None]
    if whole.ndim - n_axes not in (1, 2) or whole.shape[-1] != channels or not whole.size:
        axes = ["height", "width"] if n_axes == 2 else ["length"]
        raise ValueError(
            f"X has shape {array.shape}. Give rows as in training, or an array of shape "
            f"({', '.join(axes + [str(channels)] * (channels > 1))}), or a stack of those."
        )
    return whole.reshape(-1, *whole.shape[-1 - n_axes :])
