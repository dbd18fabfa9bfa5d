"""What a committee asks of a candidate for membership, and the linear one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from saestack.compute.arrays import Floats, column_squares, column_sums, squared_norm
from saestack.compute.rows import Block, Rows
from saestack.network.layers import Dense, Layer
from saestack.network.network import Network

_DECAYS = 10.0 ** np.arange(-7, 3.1, 0.5)  # as shares of a column's mean variance
_STRONGEST, _TOLERANCE, _MOST_ITERATIONS = 7.0, 3e-3, 100  # for sparse rows; the first is a log


class Trained(NamedTuple):
    network: Network
    setting: float
    """What the held-out rows chose: a weight decay, or how long to train."""


class Learner(Protocol):
    def __call__(
        self, rows: Rows, held_out: Rows | None, setting: float | None, rng: np.random.Generator
    ) -> Trained:
        """Learn from rows on the host: with `held_out` rows to choose a setting, or with one."""


class Candidate(NamedTuple):
    name: str
    learner: Learner
    front: Sequence[Layer] = ()
    """Layers that know no labels, which lead from the scaled rows, with gaps, to the learner's."""


def as_table(block: Block, n_outputs: int) -> Floats:
    """A block's targets, with a column of 0 and 1 for each class."""
    if block.target.ndim == 2:
        return np.asarray(block.target)
    return np.asarray(block.target[:, None] == np.arange(n_outputs), block.x.dtype)


def weights_of(block: Block) -> Floats:
    """The rows' weights, as a column whose mean is 1."""
    weight = np.ones(len(block.target), block.x.dtype) if block.weight is None else block.weight
    return np.asarray(weight / weight.mean())[:, None]


@dataclass(frozen=True)
class Ridge:
    """Least squares on targets or on classes' indicators, for every decay from one decomposition.

    It finds a faint signal among columns that nearly all say the same, as a spectrum's do.
    """

    n_outputs: int

    def __call__(
        self, rows: Rows, held_out: Rows | None, setting: float | None, rng: np.random.Generator
    ) -> Trained:
        block = rows.block()
        share, y = weights_of(block).astype(float) / rows.n_rows, as_table(block, self.n_outputs)
        x_mean, y_mean = share[:, 0] @ block.x, share[:, 0] @ y
        x, y = block.x - x_mean, (y - y_mean) * share**0.5
        x *= share**0.5
        is_tall = len(x) >= x.shape[1]
        variances, directions = np.linalg.eigh(x.T @ x if is_tall else x @ x.T)
        pulls = directions.T @ (x.T @ y if is_tall else y)
        directions = directions if is_tall else x.T @ directions
        unit = variances.sum() / x.shape[1] or 1.0

        def solve(log_decay: float) -> Floats:
            return np.asarray(pulls / (abs(variances) + unit * np.exp(log_decay))[:, None])

        if held_out is not None:
            held = held_out.block()
            turned, wanted = (held.x - x_mean) @ directions, as_table(held, self.n_outputs) - y_mean
            setting = min(
                np.log(_DECAYS),
                key=lambda decay: np.sum(weights_of(held) * (turned @ solve(decay) - wanted) ** 2),
            )
        assert setting is not None
        weight = directions @ solve(setting)
        layer = Dense(weight, y_mean - x_mean @ weight, "linear").like(block.x)
        return Trained(Network((layer,), 0), float(setting))


@dataclass(frozen=True)
class SparseRidge:
    """As `Ridge`, by conjugate gradients, which need only products with the rows."""

    n_outputs: int

    def __call__(
        self, rows: Rows, held_out: Rows | None, setting: float | None, rng: np.random.Generator
    ) -> Trained:
        block = rows.block()
        share, y = weights_of(block) / rows.n_rows, as_table(block, self.n_outputs)
        x_mean, y_mean = share[:, 0] @ block.x, share[:, 0] @ y
        x = (block.x - x_mean) * share**0.5
        pulls, unit = x.T @ ((y - y_mean) * share**0.5), float(squared_norm(x)) / x.shape[1] or 1.0

        def fitted(log_decay: float, start: Floats) -> Dense:
            decay = unit * math.exp(log_decay)
            weight = _conjugate_gradients(lambda v: x.T @ (x @ v) + decay * v, pulls, start)
            return Dense(weight, y_mean - x_mean @ weight, "linear")

        best, least = fitted(setting or _STRONGEST, np.zeros_like(pulls)), np.inf
        if held_out is not None:  # weaker and weaker, each from the last, until the error rises
            held = held_out.block()
            for log_decay in np.arange(_STRONGEST, -_STRONGEST, -1.2).tolist():
                layer = fitted(log_decay, best.weight)
                errors = layer.forward(held.x) - as_table(held, self.n_outputs)
                if (error := np.sum(weights_of(held) * errors**2)) >= least:
                    break
                best, least, setting = layer, error, log_decay
        return Trained(Network((best,), 0), setting or _STRONGEST)


def _conjugate_gradients(times: Callable[[Floats], Floats], b: Floats, start: Floats) -> Floats:
    """Solve times(w) = b for all columns at once, which SciPy's takes one by one."""
    w, residual = start.copy(), b - times(start)
    direction, squares = residual.copy(), column_squares(residual)
    enough = _TOLERANCE**2 * column_squares(b)
    for _ in range(_MOST_ITERATIONS):
        if (squares <= enough).all():
            break
        product = times(direction)
        step = squares / (column_sums(direction * product) + 1e-30)
        w += step * direction
        residual -= step * product
        before, squares = squares, column_squares(residual)
        direction = residual + squares / (before + 1e-30) * direction
    return w
