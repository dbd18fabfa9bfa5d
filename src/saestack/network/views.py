"""The views from which a scaled row may look unusual. Each gives a squared distance."""

import math
from dataclasses import dataclass

import numpy as np

from saestack.compute.arrays import Floats, Mask
from saestack.network.atoms import LocalCode
from saestack.network.distance import FILL_STEPS, Distance, conjugate_gradients
from saestack.network.layers import Layer, forward
from saestack.network.network import Network

NEGLIGIBLE = 0.1  # a squared distance that rounding can't reach
CLOSE = 1e-3  # likewise, in scaled units
SHARPNESS = 5.0  # how far the most alarmed view outweighs the others


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The Mahalanobis distance of an autoencoder's residual, plus that of its codes."""

    network: Network
    residual: Distance
    code: Distance

    def squared(self, x: Floats) -> Floats:
        codes = forward(self.network.encoders, x)
        residual = x - forward(self.network.top, codes)
        return self.residual.squared(residual) + self.code.squared(codes)

    def shares(self, x: Floats) -> Floats:
        codes, decoders = forward(self.network.encoders, x), self.network.top
        decoded = forward(decoders, codes)
        # Unusual codes are blamed on the columns in which they decode to something unusual.
        unusual = np.square(decoded - forward(decoders, self.code.mean[None]), dtype=float)
        parts = self.residual.by_column(x - decoded)
        return as_shares(parts + as_shares(unusual) * self.code.squared(codes)[:, None])


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The local view, and that of the one cell which fits the rest least.

    The local one is what the nearest atoms can't rebuild, times how far off they are.

    Attributes
    ----------
    atoms : ndarray of shape (n_atoms, n_features)
        Each is a blend of several training rows.
    residual, whole : Distance
        Among what the atoms leave of normal rows, and among those rows themselves.
    variances : ndarray of shape (n_atoms, n_directions)
        How much rows near each atom vary in each direction of ``whole``; 1 is as all rows do.
    latest : ndarray of shape (n_features,), or None
        The last value that training showed of each date or counter. Time goes on, so a later one
        is passed over, as an empty cell is.
    """

    atoms: Floats
    residual: Distance
    whole: Distance
    variances: Floats
    latest: Floats | None = None

    def squared(self, x: Floats) -> list[Floats]:
        code = LocalCode.of(x, self.atoms)
        cells = self.whole.precision(code.mean(self.variances)).surprises(x - self.whole.mean)
        local = self.residual.squared(x - code.rebuilt) + NEGLIGIBLE
        return [local * (code.spread + CLOSE), cells.max(axis=1) + NEGLIGIBLE]

    def blame(self, x: Floats) -> Floats:
        """What each cell adds to the local distance, and its part of the distance from all rows."""
        left = x - LocalCode.of(x, self.atoms).rebuilt - self.residual.mean
        return self.residual.usual_precision.surprises(left) + self.whole.by_column(x)

    def filled(self, x: Floats, gaps: Mask) -> Floats:
        """x with the values in its `gaps` that make it least unusual, so they raise no alarm."""
        code = LocalCode.of(np.where(gaps, 0, x), self.atoms, ~gaps)
        x = np.where(gaps, code.rebuilt, x)
        local = self.residual.usual_precision
        whole = self.whole.precision(code.mean(self.variances))
        slope = local(x - code.rebuilt - self.residual.mean) + whole(x - self.whole.mean)
        free = gaps / (local.diagonal + whole.diagonal)
        return x - conjugate_gradients(lambda v: local(v) + whole(v), slope, free, FILL_STEPS)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class FeatureView:
    """The Mahalanobis distance of what some fixed layers make of a row."""

    front: tuple[Layer, ...]
    distance: Distance

    def squared(self, x: Floats) -> Floats:
        return self.distance.squared(forward(self.front, x))


@dataclass(frozen=True, eq=False)
class Balance:
    """Puts the views on one scale, as alarmᵥ = slopeᵥ · log d²ᵥ + levelᵥ, and adds them up."""

    slopes: Floats
    levels: Floats

    @classmethod
    def of(cls, logs: Floats) -> "Balance":
        """From normal rows. The farthest twentieth of them get a distance of about 1 in each view.

        The local view ranks ordinary rows best. The others fall twice as steeply below 1, and
        rise so above it: they count once they are sure.
        """
        n_far = max(len(logs) // 20, math.isqrt(len(logs)))
        far = np.sort(logs, axis=0)[-n_far:].mean(axis=0)
        steepness, height = np.ones((2, logs.shape[1]))
        steepness[[0, 2]], height[[0, 2]] = 2, (0.6, 0.8)
        slopes = SHARPNESS * steepness / (far - np.median(logs, axis=0) + NEGLIGIBLE)
        return cls(slopes, SHARPNESS * height - slopes * far)

    def distance(self, logs: Floats) -> Floats:
        """log(1 + Σᵥ exp(alarmᵥ)) / SHARPNESS"""
        alarms = logs * self.slopes + self.levels
        return np.asarray(np.logaddexp.reduce(alarms, axis=1, initial=0.0) / SHARPNESS)


def as_shares(parts: Floats) -> Floats:
    parts = parts + 1e-300
    return np.asarray(parts / parts.sum(axis=1, keepdims=True))
