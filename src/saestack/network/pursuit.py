"""Rebuild a picture or signal from the atoms that stand out of its noise (Elad and Aharon, 2006).

Every patch is rebuilt by matching pursuit, and each cell is the mean of the patches that cover it.
Arrays here have shape (*extent, channels).
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from saestack.compute.arrays import Floats

_STANDS_OUT = 3.5  # deviations of the noise: a few hundred atoms' best seldom gets so far by chance
_PATCHES_AT_ONCE = 2**13
_PATCHES_TO_MEASURE = 2**15


def noise_level(arrays: Floats, size: int) -> float:
    """The deviation of the patches in their quietest direction, where there is only noise."""
    if min(arrays.shape[1:-1]) < size:
        return 0.0
    views = [_patches(array, size) for array in arrays[:_PATCHES_TO_MEASURE]]
    places = views[0].shape[: arrays.ndim - 2]
    count = min(math.prod(places), -(-_PATCHES_TO_MEASURE // len(views)))
    chosen = np.unravel_index(np.linspace(0, math.prod(places) - 1, count).astype(int), places)
    patches = np.concatenate([view[chosen].reshape(count, -1) for view in views])
    n_patches, width = patches.shape
    if n_patches < 2 * width:
        return 0.0
    least = np.linalg.eigvalsh(np.atleast_2d(np.cov(patches.T)))[0]
    # The least of many sample variances falls short, to the edge of Marchenko and Pastur's law.
    return math.sqrt(max(least, 0)) / (1 - math.sqrt(width / n_patches))


def rebuild(array: Floats, atoms: Floats, size: int, noise: float) -> Floats:
    """`atoms` are flat patches of side `size`, each of length 1."""
    extent, axes = array.shape[:-1], range(array.ndim - 1)
    padded = np.pad(array, [(size - 1, size - 1) for _ in axes] + [(0, 0)], "reflect")
    views, total, cover = _patches(padded, size), np.zeros_like(padded), np.zeros_like(padded)
    step = max(1, _PATCHES_AT_ONCE // math.prod(views.shape[1 : len(axes)]))
    for start in range(0, len(views), step):
        strip = views[start : start + step]
        places = strip.shape[: len(axes)]
        rebuilt, n_atoms = _pursue(strip.reshape(math.prod(places), -1), atoms, _STANDS_OUT * noise)
        # Each atom lets some noise through, so a patch that needs few is trusted more.
        rebuilt, trust = rebuilt.reshape(strip.shape), 1 / (1 + n_atoms.reshape(*places, 1))
        for tap in np.ndindex((size,) * len(axes)):
            corner = (tap[0] + start, *tap[1:])
            cells = tuple(slice(first, first + n) for first, n in zip(corner, places, strict=True))
            total[cells] += trust * rebuilt[..., *tap, :]
            cover[cells] += trust
    return (total / cover)[tuple(slice(size - 1, size - 1 + length) for length in extent)]


def _patches(array: Floats, size: int) -> Floats:
    """A view of shape (*places, *taps, channels)."""
    shape = (*[size] * (array.ndim - 1), array.shape[-1])
    return sliding_window_view(array, shape).squeeze(array.ndim - 1)


def _pursue(patches: Floats, atoms: Floats, least: float) -> tuple[Floats, Floats]:
    """Add to each patch's mean the atom that best fits what is left, while it exceeds `least`."""
    residual = patches - patches.mean(axis=1, keepdims=True)
    n_atoms, going = np.zeros(len(patches), patches.dtype), np.arange(len(patches))
    for _ in range(patches.shape[1]):
        left = residual[going]
        responses = left @ atoms.T
        best = atoms[np.abs(responses, out=responses).argmax(axis=1)]
        amounts = np.vecdot(left, best)
        stands_out = abs(amounts) > least
        if not len(going := going[stands_out]):
            break
        residual[going] = (left - amounts[:, None] * best)[stands_out]
        n_atoms[going] += 1
    return patches - residual, n_atoms
