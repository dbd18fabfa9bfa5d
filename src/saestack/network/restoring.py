"""A denoising autoencoder that is told which cells are hidden, with a loss for each one's type."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, Mask
from saestack.network.backprop import backpropagate, forward_trace
from saestack.network.distance import Distance
from saestack.network.layers import Layer, Layout, forward
from saestack.network.mixture import Mixture

_GUESS_STEPS = 4


@dataclass(frozen=True, eq=False)
class Restorer:
    """The network reads a linear guess at the row, and its gaps, and corrects that guess.

    Attributes
    ----------
    gaussian : Distance
        Its conditional mean is the guess.
    columns : ndarray of shape (n_features,)
        The column of each feature, counted from 0.
    is_number : ndarray of shape (n_features,)
        False for indicators, which are 0 or 1, and for which the network gives logits.
    """

    gaussian: Distance
    columns: NDArray[np.intp]
    is_number: Mask

    def hide(self, x: Floats, share: float, rng: np.random.Generator) -> Floats:
        """x with NaN in a random share of its columns."""
        is_hidden = rng.random((len(x), self.columns[-1] + 1), np.float32) < share
        return np.where(is_hidden[:, self.columns], np.nan, x)

    def gradient(
        self, layout: Layout, theta: Floats, x: Floats, shown: Floats
    ) -> tuple[float, Floats]:
        """The mean loss in the cells of x that aren't `shown`, and its gradient.

        It is half the squared error for a number, and the cross-entropy for a category.
        """
        layers, (guess, inputs) = layout.unpack(theta), self._inputs(shown)
        trace, is_asked = forward_trace(layers, [inputs]), np.isnan(shown) & ~np.isnan(x)
        restored = self._restored(guess, trace[-1])
        error = np.where(is_asked, restored - x, 0)
        surprise = -np.log(restored[is_asked & ~self.is_number & (x > 0)]).sum()
        loss = np.square(error[:, self.is_number]).sum() / 2 + surprise
        gradient = np.empty_like(theta)
        backpropagate(layers, trace, error / len(x), layout.unpack(gradient))
        return float(loss) / len(x), gradient

    def opinions(self, layers: Sequence[Layer], mixtures: Sequence[Mixture], x: Floats) -> Floats:
        """The rows with their gaps filled by the guess, by the network, and by the mixtures.

        All three have the network's probabilities for a category.
        """
        guess, inputs = self._inputs(x)
        restored = np.where(np.isnan(x), self._restored(guess, forward(layers, inputs)), x)
        opinions = np.stack([np.where(self.is_number, guess, restored), restored, restored])
        if mixtures:
            local = [mixture.filled(x[:, self.is_number]) for mixture in mixtures]
            opinions[2][:, self.is_number] = np.mean(local, axis=0)
        return opinions

    def by_column(self, operation: np.ufunc, values: Floats) -> Floats:
        """For each feature, the sum or the maximum of all that come from its column."""
        starts = np.flatnonzero(np.diff(self.columns, prepend=-1))
        return operation.reduceat(values, starts, axis=1)[:, self.columns]

    def _inputs(self, x: Floats) -> tuple[Floats, Floats]:
        gaps, mean = np.isnan(x), self.gaussian.mean
        centred = np.where(gaps, 0, x - mean)
        centred += self.gaussian.usual_precision.moves(centred, gaps, _GUESS_STEPS)
        return centred + mean, np.hstack([centred, gaps], dtype=centred.dtype)

    def _restored(self, guess: Floats, output: Floats) -> Floats:
        if self.is_number.all():
            return guess + output
        odds = np.exp(np.maximum(output - self.by_column(np.maximum, output), -30))
        probabilities = odds / self.by_column(np.add, odds)
        return np.where(self.is_number, guess + output, probabilities)
