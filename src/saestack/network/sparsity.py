"""The sparsity penalty β Σⱼ KL(ρ ‖ ρ̂ⱼ)."""

from dataclasses import dataclass

from saestack.compute.arrays import Array, namespace, plus_product
from saestack.network.activations import ACTIVATIONS

_MARGIN = 1e-4  # KL is exact while ρ̂ > _MARGIN·ρ and 1 − ρ̂ > _MARGIN·(1 − ρ)


def activity(mean_code: Array, activation: str) -> Array:
    """ρ̂: a unit's mean output on a scale from silent (0) to fully on (1)."""
    low, high = ACTIVATIONS[activation].bounds
    return mean_code if (low, high) == (0, 1) else (mean_code - low) / (high - low)


@dataclass(frozen=True)
class Sparsity:
    target: float
    weight: float

    def __call__(self, mean_code: Array, activation: str) -> Array:
        """Each unit's penalty. Near 0 and 1, KL goes on as a parabola, smooth and finite."""
        rho, log = self.target, namespace(mean_code).log
        inside, beyond = self._split(mean_code, activation)
        kl = rho * log(rho / inside) + (1 - rho) * log((1 - rho) / (1 - inside))
        slope, curvature = self._tangent(inside)
        return self.weight * (kl + (slope + curvature * beyond / 2) * beyond)

    def derivatives(self, mean_code: Array, activation: str) -> tuple[Array, Array]:
        """The penalty's first and second, in each unit's mean output."""
        low, high = ACTIVATIONS[activation].bounds
        inside, beyond = self._split(mean_code, activation)
        slope, curvature = self._tangent(inside)
        scale = self.weight / (high - low)  # the chain rule halves the slope for tanh
        return scale * plus_product(slope, curvature, beyond), scale / (high - low) * curvature

    def _split(self, mean_code: Array, activation: str) -> tuple[Array, Array]:
        """ρ̂, as the part where KL is exact and the part beyond."""
        rho_hat = activity(mean_code, activation)
        inside = rho_hat.clip(_MARGIN * self.target, 1 - _MARGIN * (1 - self.target))
        return inside, rho_hat - inside

    def _tangent(self, rho_hat: Array) -> tuple[Array, Array]:
        """KL′ = (1 − ρ)/(1 − ρ̂) − ρ/ρ̂, and KL″ = ρ/ρ̂² + (1 − ρ)/(1 − ρ̂)²"""
        rest = 1 - rho_hat
        on, off = self.target / rho_hat, (1 - self.target) / rest
        return off - on, on / rho_hat + off / rest
