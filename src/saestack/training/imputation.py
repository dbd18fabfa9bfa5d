"""Train the members of an imputer, and weigh them on cells that are hidden from held-out rows."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.optimize import nnls

from saestack.compute.arrays import Floats, Mask
from saestack.compute.pieces import in_pieces
from saestack.network.layers import Dense, Layout, pack
from saestack.network.mixture import Mixture
from saestack.network.restoring import Restorer
from saestack.network.start import uniform_layer
from saestack.solvers.adam import AdamPace, adam
from saestack.solvers.problem import State
from saestack.training.settings import chosen
from saestack.training.trainer import Trainer

_BATCH = 256
_STEP, _DECAY = 0.006, 0.1
_ROUNDS = 4, 300  # the fewest and the most
_MOST_WORK = 2e9  # rounds × multiplications for a row
_MIXTURES = np.array([8, 16, 32, 48])
_MIXTURE_ROWS = (1500, 6000)  # those that pay for such sizes, and the most that are used
_MIXTURE_ELEMENTS = 2**18
_FIRMNESS = 10  # the cells that the members' usual weights are worth


def train_network(
    trainer: Trainer,
    restorer: Restorer,
    x: Floats,
    sizes: Sequence[int],
    max_iter: int | str,
    noise: float,
) -> list[Dense]:
    """Layers that start from the linear guess, and from how common each category is."""
    rng, widths = trainer.rng(), [2 * x.shape[1], *sizes]
    layers = [uniform_layer(n_in, n_out, "relu", rng) for n_in, n_out in pairwise(widths)]
    priors = np.log(np.maximum(restorer.gaussian.mean, 1e-6)) * ~restorer.is_number
    layers.append(Dense(np.zeros((sizes[-1], x.shape[1])), priors, "linear"))
    layout, state = Layout.of(layers), State(pack(layers).astype(x.dtype))

    def batch_gradient(theta: Floats) -> tuple[float, Floats]:
        batch = x[rng.integers(len(x), size=min(_BATCH, 2 * len(x)))]
        return restorer.gradient(layout, theta, batch, restorer.hide(batch, noise, rng))

    affordable = _MOST_WORK / (4 * x.shape[1] * min(x.shape[1], 1024))
    rounds = chosen(max_iter, int(np.clip(min(len(x) ** 0.5, affordable), *_ROUNDS)))
    step = _STEP * min(128 / max(widths), 1) ** 0.5  # a unit's inputs all move it at once
    iterations = adam(batch_gradient, state, AdamPace(rounds, step, step * _DECAY))
    trainer.drive("denoising", iterations, state, rounds)
    return [layer.to_numpy() for layer in layout.unpack(state.theta)]


def train_mixtures(
    trainer: Trainer, restorer: Restorer, layers: Sequence[Dense], x: Floats
) -> tuple[Mixture, ...]:
    """On the numbers as the network fills them. The wider the rows, the fewer the Gaussians."""
    x, width = x[: _MIXTURE_ROWS[1]], restorer.is_number.sum()
    room = _MIXTURE_ELEMENTS / (_MIXTURES.sum() * max(width, 1) ** 2)
    sizes = (_MIXTURES * min(len(x) / _MIXTURE_ROWS[0], room, 1)).astype(int)
    if width < 2 or sizes.max() < 2:
        return ()
    filled = in_pieces(lambda rows: restorer.opinions(layers, (), rows)[1], x, 8 * x.shape[1])
    learn = partial(Mixture.learn, np.ascontiguousarray(filled[:, restorer.is_number]))
    jobs = [(size, trainer.rng()) for size in sizes[sizes > 1]]
    return tuple(trainer.runner.map(lambda job: learn(*job), jobs))


def weigh(errors: Floats) -> Floats:
    """The weights, adding up to 1, for members with these errors, of shape (n_cells, 3).

    With few cells they stay near a half each for the network and the mixtures.
    """
    scaled = errors / np.sqrt(np.vdot(errors, errors) / max(errors.size, 1) + 1e-30)
    departures = np.eye(3) - np.array([0, 0.5, 0.5])[:, None]
    misses = np.vstack([scaled, _FIRMNESS**0.5 * departures])
    # The least ‖Mw‖² with Σw = 1 is a multiple of the least ‖Mw‖² + (Σw − 1)².
    system = np.vstack([misses / np.linalg.norm(misses), np.ones(3)])
    weights = nnls(system, np.append(np.zeros(len(misses)), 1))[0]
    return np.asarray(weights / weights.sum())


def errors(
    restorer: Restorer, answers: Sequence[Floats], truth: Floats, is_asked: Mask
) -> dict[str, tuple[float, ...]]:
    """Each answer's RMSE, and its share of wrong categories."""
    found = {}
    if (cells := is_asked & restorer.is_number).any():
        misses = ((answer - truth)[cells] for answer in answers)
        found["numbers"] = tuple(float(np.sqrt(np.mean(miss**2))) for miss in misses)
    if (labels := is_asked & ~restorer.is_number & (truth > 0)).any():
        likeliest = (answer == restorer.by_column(np.maximum, answer) for answer in answers)
        chances = (best / restorer.by_column(np.add, 1.0 * best) for best in likeliest)  # with ties
        found["categories"] = tuple(1 - float(each[labels].mean()) for each in chances)
    return found
