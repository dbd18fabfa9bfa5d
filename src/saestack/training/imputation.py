"""Train the members of an imputer, and weigh them on cells that are hidden from held-out rows."""

import math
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
from saestack.training.trainer import Trainer

_BATCH = 256
_STEP, _DECAY = 0.006, 0.1
_MOST_ROUNDS, _FEWEST_ROUNDS = 300, 4
_MOST_WORK = 2e9  # rounds × multiplications for a row
_MIXTURES = np.array([8, 16, 32, 48])
_MIXTURE_ROWS = (1500, 6000)  # those that pay for such sizes, and the most that are used
_MIXTURE_ELEMENTS = 2**18


def usual_rounds(n_rows: int, n_features: int) -> int:
    rounds = min(math.sqrt(n_rows), _MOST_WORK / (4 * n_features * min(n_features, 1024)))
    return int(np.clip(rounds, _FEWEST_ROUNDS, _MOST_ROUNDS))


def train_network(
    trainer: Trainer, restorer: Restorer, x: Floats, sizes: Sequence[int], rounds: int, noise: float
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
    products = errors.T @ errors
    products *= errors.size / (np.trace(products) + 1e-30)
    pull = np.eye(3) - np.array([0, 0.5, 0.5])[:, None]
    root = np.linalg.cholesky(products + 10 * pull.T @ pull + 1e-6 * np.eye(3)).T
    # The least wᵀPw with Σw = 1 is a multiple of the least ‖Rw‖² + (Σw − 1)².
    weights = nnls(np.vstack([root / abs(root).max(), np.ones(3)]), [0, 0, 0, 1])[0]
    return np.asarray(weights / weights.sum())


def errors(
    restorer: Restorer, answers: Sequence[Floats], truth: Floats, is_asked: Mask
) -> dict[str, tuple[float, ...]]:
    """Each answer's RMSE in standard deviations, and its share of wrong categories."""
    found = {}
    if (cells := is_asked & restorer.is_number).any():
        deviations = np.ma.masked_invalid(truth).std(axis=0)
        misses = (((answer - truth) / deviations).filled(0)[cells] for answer in answers)
        found["numbers"] = tuple(float(np.sqrt(np.mean(miss**2))) for miss in misses)
    if (labels := is_asked & ~restorer.is_number & (truth > 0)).any():
        wrong = ((answer < restorer.by_column(np.maximum, answer))[labels] for answer in answers)
        found["categories"] = tuple(float(each.mean()) for each in wrong)
    return found
