"""Learn filters from patches: a tied autoencoder with one active unit, on whitened patches."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, to_numpy
from saestack.compute.codes import Codes
from saestack.compute.rows import Rows
from saestack.network.patches import Bank, Patches, Shape, Window, gather, normalise
from saestack.network.topk_start import unit_rows
from saestack.solvers.problem import Iterations, State
from saestack.training.settings import chosen
from saestack.training.trainer import Trainer

_SAMPLE_ROWS, _SAMPLE_CELLS = 512, 2**24
_PATCHES_A_WEIGHT = 4
_FEWEST_PATCHES, _MOST_PATCHES = 2**11, 2**16
_WIDEST_PATCH = 1024  # values: with many channels, a patch has fewer taps
_WHITENING_FLOOR = 0.1  # of the mean variance
_SILENCE = 0.01  # keeps blank patches, which may tie at a threshold, below it after rounding
_LONGEST_TONE, _TONE_SOFTNESS = 512, 0.1
_PLACES_A_SIDE, _PLACES_A_SIGNAL = 32, 2048  # larger rows are covered in longer strides
PASSES = 6


def usual_filters(
    trainer: Trainer, shape: Shape, rows: Rows, n_filters: int | str = "auto"
) -> list[Patches]:
    """Those of a model that is given a shape: learnt filters, and for signals tones too."""
    with trainer.aside(trainer.seed) as aside:
        patches = learn_patches(aside, shape, rows, n_filters, "auto", PASSES)
    return [patches, _tones(shape, rows, trainer.rng())] if len(shape) == 2 else [patches]


def learn_patches(
    trainer: Trainer, shape: Shape, rows: Rows, n_filters: int | str, size: int | str, max_iter: int
) -> Patches:
    """Learn a bank for each octave of scale from a sample of the scaled rows.

    "auto" gives about 5,000 features. Each filter is silent on a share of the patches, which is
    drawn from the range `quiet`.
    """
    *extent, channels = shape
    x, most = _some(rows, rng := trainer.rng()), (_WIDEST_PATCH / channels) ** (1 / len(extent))
    if len(extent) == 1:
        windows = _dilated(shape, chosen(size, int(np.clip(most, 2, 9))))
        counts = _shared(chosen(n_filters, 1024), [1] * len(windows))
        grid, softness, quiet = 3, 0.5 * _usual_variance(x), (0.3, 1.0)
    else:
        windows = _shrunk(shape, chosen(size, int(np.clip(most, 2, 5))))
        shares = [min(*window.extent, _PLACES_A_SIDE) for window in windows]
        counts = _shared(chosen(n_filters, 288), shares)
        grid, softness, quiet = 4, 0.1 * _usual_variance(x), (0.5, 0.9)

    width = math.prod(windows[0].patch_shape)
    n_patches = (_PATCHES_A_WEIGHT * width * counts).clip(_FEWEST_PATCHES, _MOST_PATCHES)
    samples = [
        _Sample.of(_cut(x, window, count, softness, rng))
        for window, count in zip(windows, n_patches, strict=False)
    ]
    start = rng.standard_normal((counts.sum(), width)).astype(x.dtype)
    state, cuts = State(unit_rows(start)), counts.cumsum()[:-1].tolist()
    trainer.drive("filters", _alternate(samples, cuts, state), state, max_iter)

    banks = []
    for window, sample, atoms in zip(windows, samples, np.split(state.theta, cuts), strict=False):
        weight, bias = sample.filters(atoms, rng.uniform(*quiet, len(atoms)))
        fitted = sample.pulls(atoms) if max_iter else atoms  # with no trace of the start
        patterns = unit_rows(np.linalg.solve(sample.mixer, fitted.T).T)
        banks.append(Bank(window, weight, bias, patterns, softness, grid))
    return _standardised(tuple(banks), x)


def _dilated(shape: Shape, size: int) -> tuple[Window, ...]:
    """Taps are spread, not averaged, since a vibration's rhythm lies in its fastest part."""
    widest = max(1, (shape[0] - 1) // max(1, size - 1))
    dilations = np.unique(np.geomspace(1, widest, widest.bit_length()).round().astype(int))
    stride = min(size, math.ceil(shape[0] / _PLACES_A_SIGNAL))
    return tuple(Window(shape, size, size // 2, each, 1, stride) for each in dilations.tolist())


def _shrunk(shape: Shape, size: int) -> tuple[Window, ...]:
    side, n_scales = math.sqrt(shape[0] * shape[1]), (2 * min(shape[:2]) // (5 * size)).bit_length()
    return tuple(
        Window(shape, size, size // 4, 1, 2**i, max(1, round(side / 2**i / _PLACES_A_SIDE)))
        for i in range(max(1, n_scales))
    )


def _shared(total: int, shares: list[int]) -> NDArray[np.intp]:
    """Whole numbers in step with `shares`. Where that would leave one with none, the last go."""
    counts = np.diff(np.ceil(total * np.cumsum([0, *shares]) / sum(shares)).astype(int))
    return np.asarray(counts[counts > 0])


class _Sample(NamedTuple):
    """Normalised patches, and the ZCA that whitens them: white = (patches − mean) mixer."""

    white: Floats
    mean: Floats
    mixer: Floats

    @classmethod
    def of(cls, patches: Floats) -> "_Sample":
        patches -= (mean := patches.mean(axis=0))
        variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
        floor = max(_WHITENING_FLOOR * variances.mean(), 1e-10)
        mixer = axes / np.sqrt(variances + floor) @ axes.T
        return cls(patches @ mixer, mean, mixer)

    def pulls(self, atoms: Floats) -> Floats:
        """For each atom w, Σ (x·w) x over the patches x that it fits best."""
        responses = self.white @ atoms.T
        best = responses.argmax(axis=1)
        codes = Codes.at(best + len(atoms) * np.arange(len(best)), responses)
        return np.asarray(codes.to_csr(len(atoms)).T @ self.white)

    def filters(self, atoms: Floats, quiet: Floats) -> tuple[Floats, Floats]:
        """W and b, for responses of deviation 1 that are below 0 in the `quiet` share."""
        responses = np.sort(atoms @ self.white[:_FEWEST_PATCHES].T)
        gains = 1 / (responses.std(axis=1) + 1e-3)
        thresholds = responses[np.arange(len(atoms)), (quiet * _FEWEST_PATCHES).astype(int)]
        weight = self.mixer @ atoms.T * gains
        return weight, -gains * thresholds - self.mean @ weight - _SILENCE


def _tones(shape: Shape, rows: Rows, rng: np.random.Generator) -> Patches:
    """Long tapered cosines: the principal axes of any steady signal, which need no learning.

    They part tones that short filters can't, and are little changed by a machine's load.
    """
    x, (length, channels) = _some(rows, rng), shape
    size = max(2, min(length // 2, _LONGEST_TONE, 2 * _WIDEST_PATCH // channels))
    phases = np.pi * np.arange(0.5, size)[:, None] / size
    waves = np.cos(phases * np.arange(0.5, size)) * np.sin(phases) ** 2
    atoms = unit_rows(np.kron(waves.T, np.eye(channels))).astype(x.dtype)
    # An odd stride meets every phase of more of the tones.
    window = Window(shape, size, stride=size // 32 | 1)
    softness = _TONE_SOFTNESS * _usual_variance(x)
    cut = _cut(x, window, _FEWEST_PATCHES, softness, rng)
    weight = atoms.T / ((cut @ atoms.T).std(axis=0) + 1e-3)
    bank = Bank(window, weight, np.full_like(atoms[:, 0], -_SILENCE), atoms, softness, 1)
    return _standardised((bank,), x)


def _some(rows: Rows, rng: np.random.Generator) -> Floats:
    size = min(_SAMPLE_ROWS, max(8, _SAMPLE_CELLS // rows.n_columns))
    return np.asarray(to_numpy(rows.sample(size, rng).block().x))


def _usual_variance(x: Floats) -> float:
    """By medians over rows: with means, one spike would make all other patches faint."""
    return float(np.median(np.square(x - np.median(x.mean(axis=1))).mean(axis=1))) or 1.0


def _cut(
    x: Floats, window: Window, count: int, softness: float, rng: np.random.Generator
) -> Floats:
    """Normalised patches from random rows and places."""
    if window.shrink > 1:
        x = gather(x, window.blocks()).mean(axis=-1)
    rows = rng.integers(len(x), size=(count, 1))
    return np.asarray(normalise(x[rows, rng.choice(window.patches(), count)], softness))


def _standardised(banks: tuple[Bank, ...], x: Floats) -> Patches:
    features = Patches(banks, 0, 1).forward(x)
    deviations = features.std(axis=0)
    deviations += 0.1 * deviations.mean() or 1  # a filter that is seldom active isn't blown up
    return Patches(banks, features.mean(axis=0), 1 / deviations)


def _alternate(samples: list[_Sample], cuts: list[int], state: State) -> Iterations:
    """Minimise Σ‖x − (x·w) w‖², w being each patch's best atom, by turns (Coates and Ng, 2012)."""
    total = sum(float(np.vdot(sample.white, sample.white)) for sample in samples) or 1.0
    while True:
        pulls = np.concatenate(list(map(_Sample.pulls, samples, np.split(state.theta, cuts))))
        explained = float(np.vdot(pulls, state.theta))
        state.advance(unit_rows(state.theta + pulls), {"loss": 1 - explained / total})
        yield
