"""Filters slid over a picture or a signal, with their responses pooled.

A row is an array of shape (*extent, channels), laid flat. Each patch p loses its mean, and is
divided by √(its variance + softness), so that faint patches stay faint. A filter answers

    a = relu(p w + b)

at every place. Its features are the root of a's mean in each region of a grid, the root of the
share of all places where it is active, and its peak.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Array, Floats, empty, like, namespace, to_numpy

Shape: TypeAlias = tuple[int, ...]

FULLY_ACTIVE = 0.05  # below this, a response counts in part, so that rounding flips no count
_REGION_WIDTH = 0.4  # the deviation of a region's bell, in steps of the grid
_CACHED_RESPONSES = 2**17  # what is worked on at once: on a CPU it stays in the cache
_DEVICE_RESPONSES = 2**26


def cells(shape: Shape, along: list[NDArray[np.intp]]) -> NDArray[np.intp]:
    """Positions in a flat row, of shape (places, taps × channels).

    `along` has the coordinates (places, taps) on each axis. Those off an edge move onto it.
    """
    index = np.zeros((1, 1), np.intp)
    for length, taps in zip(shape, [*along, np.arange(shape[-1])[None]], strict=True):
        index = length * index[:, None, :, None] + taps.clip(0, length - 1)[:, None, :]
        index = index.reshape(len(index) * len(taps), -1)
    return index


def gather(x: Array, index: Array) -> Array:
    """x[:, index], which NumPy's indexing would lay out with the rows innermost."""
    return x.take(index, axis=1) if namespace(x) is np else x[:, index]


def normalise(patches: Array, softness: float) -> Array:
    """Remove each patch's mean and most of its contrast, in place."""
    xp, width = namespace(patches), patches.shape[-1]
    patches -= patches @ xp.full_like(patches.reshape(-1, 1)[:width], 1 / width)
    patches *= (xp.linalg.vecdot(patches, patches)[..., None] / width + softness) ** -0.5
    return patches


@dataclass(frozen=True)
class Window:
    """Where patches are cut from rows of `shape`.

    The row is first shrunk, by taking the means of blocks of side `shrink`. A patch then has `size`
    taps along each axis, `dilation` apart, and patches lie `stride` apart. They overhang the edge
    by up to `margin` taps.
    """

    shape: Shape
    size: int
    margin: int = 0
    dilation: int = 1
    shrink: int = 1
    stride: int = 1

    @property
    def extent(self) -> list[int]:
        """The length of each axis once it is shrunk."""
        return [-(-length // self.shrink) for length in self.shape[:-1]]

    @property
    def patch_shape(self) -> Shape:
        return (*[self.size] * len(self.extent), self.shape[-1])

    @property
    def starts(self) -> list[NDArray[np.intp]]:
        """Of the patches, along each axis."""
        overhang, span = self.margin * self.dilation, (self.size - 1) * self.dilation
        ends = [max(length - span + overhang, 1 - overhang) for length in self.extent]
        return [np.arange(-overhang, end, self.stride) for end in ends]

    def blocks(self) -> NDArray[np.intp]:
        """For each cell of the shrunk row, the cells that it is the mean of."""
        along = [np.arange(n * self.shrink).reshape(n, -1) for n in self.extent]
        index = cells(self.shape, along)
        by_channel = index.reshape(len(index), -1, self.shape[-1]).swapaxes(1, 2)
        return by_channel.reshape(-1, by_channel.shape[2])

    def patches(self) -> NDArray[np.intp]:
        """For each patch, its cells in the shrunk row."""
        along = [starts[:, None] + self.dilation * np.arange(self.size) for starts in self.starts]
        return cells((*self.extent, self.shape[-1]), along)

    def regions(self, grid: int) -> Floats:
        """The weights of each region's mean, of shape (regions, places). Bells, so they overlap."""
        bells = []
        for starts in self.starts:
            places = (np.arange(len(starts)) + 0.5) * grid / len(starts)
            distances = places - np.arange(0.5, grid)[:, None]
            bell = np.exp(-0.5 * (distances / _REGION_WIDTH) ** 2)
            bells.append(bell / bell.sum(axis=1, keepdims=True))
        return reduce(np.kron, bells)


@dataclass(frozen=True, eq=False)
class Bank:
    """The filters of one scale. `atoms` has the patch that each one stands for, at length 1."""

    window: Window
    weight: Array
    bias: Array
    atoms: Floats
    softness: float
    grid: int

    def __post_init__(self) -> None:
        shape = math.prod(self.window.patch_shape), len(self.bias)
        if not tuple(self.weight.shape) == self.atoms.shape[::-1] == shape:
            raise ValueError("a bank's filters don't fit its patches")

    @property
    def n_outputs(self) -> int:
        return (int(self.grid ** len(self.window.extent)) + 2) * len(self.bias)

    @cached_property
    def _geometry(self) -> tuple[Array, Array, Array]:
        window = self.window
        there = partial(namespace(self.weight).asarray, device=self.weight.device)
        regions = like(window.regions(self.grid), self.weight)
        return there(window.blocks()), there(window.patches()), regions

    def pool(self, x: Array, out: Array) -> None:
        """Write the features of the rows x into `out`, of shape (rows, regions + 2, filters)."""
        xp, (blocks, patches, regions) = namespace(x), self._geometry
        on_cpu = str(x.device) == "cpu"
        room = _CACHED_RESPONSES if on_cpu else _DEVICE_RESPONSES
        step = max(1, room // (len(patches) * max(self.weight.shape)))
        evenly = xp.full_like(regions[0], 1 / (len(patches) * FULLY_ACTIVE))
        for start in range(0, len(x), step):
            rows, pooled = x[start : start + step], out[start : start + step]
            if self.window.shrink > 1:
                rows = gather(rows, blocks).mean(-1)
            cut = normalise(gather(rows, patches), self.softness)
            a = (cut.reshape(-1, cut.shape[2]) @ self.weight).reshape(*cut.shape[:2], -1)
            a += self.bias
            xp.clip(a, 0.0, math.inf, out=a)  # NumPy is quicker with both bounds
            pooled[:, :-2] = regions @ a
            pooled[:, -1] = xp.amax(a, 1)
            pooled[:, -2] = evenly @ xp.clip(a, 0.0, FULLY_ACTIVE, out=a)
        out[:, :-1] = xp.sqrt(out[:, :-1])


@dataclass(frozen=True, eq=False)
class Patches:
    """The features of several banks side by side, less `offset` and times `gain`."""

    banks: tuple[Bank, ...]
    offset: Array
    gain: Array

    @property
    def shape(self) -> Shape:
        return self.banks[0].window.shape

    @property
    def n_inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def n_outputs(self) -> int:
        return sum(bank.n_outputs for bank in self.banks)

    @property
    def n_weights(self) -> int:
        return sum(
            math.prod([*map(len, bank.window.starts), *bank.weight.shape]) for bank in self.banks
        )

    def forward(self, x: Array) -> Array:
        x = np.asarray(x) if namespace(x) is np else x  # a sparse block becomes dense
        features, start = empty((len(x), self.n_outputs), x), 0
        for bank in self.banks:
            part = features[:, start : (start := start + bank.n_outputs)]
            n_filters = len(bank.bias)
            bank.pool(x, part.reshape(len(x), bank.n_outputs // n_filters, n_filters))
        features -= self.offset
        features *= self.gain
        return features

    def like(self, model: Array) -> "Patches":
        """This layer with the type of `model`, on its device."""
        return self._converted(lambda part: like(part, model))

    def to_numpy(self) -> "Patches":
        return self._converted(to_numpy)

    def _converted(self, convert: Callable[[Array], Array]) -> "Patches":
        banks = (replace(b, weight=convert(b.weight), bias=convert(b.bias)) for b in self.banks)
        return Patches(tuple(banks), convert(self.offset), convert(self.gain))
