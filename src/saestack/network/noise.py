"""Corruption of a block's input, for denoising and for dropout."""

from dataclasses import dataclass

from saestack.compute.arrays import Array, Random
from saestack.compute.sparse import SparseBlock


@dataclass(frozen=True)
class Noise:
    """Zero a share `masking` of the inputs and rescale the rest; then add Gaussian noise.

    Both leave the expected input as it was, so the trained layers are used on clean rows as is.
    """

    masking: float = 0.0
    gaussian: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.masking or self.gaussian)

    def __call__(self, x: Array, seed: tuple[int, ...]) -> Array:
        if not self:
            return x
        random = Random(seed, x)
        if self.masking:
            if isinstance(x, SparseBlock) and x.is_plain:  # only non-zeros can be lost
                x = x.only(random.mask(1 - self.masking, x.stored.data))
            else:
                x = x * random.mask(1 - self.masking, x)
            x *= 1 / (1 - self.masking)
        if self.gaussian:
            x = x + self.gaussian * random.normal(x)
        return x
