"""One J for everyone to minimise, and the clock that times them."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from saestack import SparseAutoencoder

# What 400 iterations of plain L-BFGS reach on the tutorial's first layer.
LAYER_1_GOALS = {"mnist": 12.227, "fashion_mnist": 11.250}


@dataclass(frozen=True, eq=False)
class Problem:
    """Float32 rows and J's settings, by default the tutorial's for MNIST.

    Weights are passed around as a list of NumPy arrays: W1, b1, W2, b2.
    """

    X: np.ndarray
    n_units: int = 200
    rho: float = 0.1
    decay: float = 3e-3
    beta: float = 3.0
    decoder: str = "sigmoid"

    @property
    def settings(self):
        return {
            "sparsity_target": self.rho,
            "weight_decay": self.decay,
            "sparsity_weight": self.beta,
            "decoder": self.decoder,
            "scaling": None,
        }

    @property
    def operations(self):
        """Those of one loss and gradient: two matrix products forward and three back."""
        return 5 * 2 * self.X.size * self.n_units

    def start(self, seed):
        """The tutorial's starting weights."""
        d, h, rng = self.X.shape[1], self.n_units, np.random.default_rng(seed)
        W1, W2 = rng.uniform(-1, 1, (2, d, h)) * np.sqrt(6 / (d + h + 1))
        return [np.asarray(part, np.float32, "C") for part in (W1, np.zeros(h), W2.T, np.zeros(d))]

    def fit(self, seed, **settings):
        model = SparseAutoencoder(self.n_units, random_state=seed, **self.settings, **settings)
        return model.fit(self.X)

    def autoencoder(self, weights):
        return SparseAutoencoder.from_weights(weights[::2], weights[1::2], **self.settings)

    def value(self, model):
        """J, exactly, on all rows."""
        return model.objective(self.X).total


class _Finished(Exception):
    pass


@dataclass
class Race:
    """A rival's J against time. It ends the run at `goal`, or after `limit` seconds."""

    limit: float
    goal: float = -np.inf
    times: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)

    def run(self, rival, problem, seed):
        with suppress(_Finished):
            rival.minimise(problem, problem.start(seed), self)
        return self

    def begin(self):
        """Start the clock. A rival calls this once it has compiled and warmed up."""
        self._began = time.perf_counter()

    @property
    def elapsed(self):
        return time.perf_counter() - self._began

    def note(self, value):
        self.times.append(self.elapsed)
        self.values.append(float(value))
        if self.values[-1] <= self.goal or self.times[-1] >= self.limit:
            raise _Finished

    def note_off_the_clock(self, evaluate):
        """For a rival that sees only batches, and shouldn't pay for our look at the exact J."""
        paused = time.perf_counter()
        value = evaluate()
        self._began += time.perf_counter() - paused
        self.note(value)

    @property
    def seconds_to_goal(self):
        return self.times[-1] if self.values[-1] <= self.goal else np.inf


def shortest_schedule(adam, problem, goal, first, most):
    """Adam must know its length in advance: lengthen it from `first` seconds until it arrives."""
    while (race := Race(first, goal).run(adam, problem, 0)).values[-1] > goal and first < most:
        print(f"Adam ended at J = {race.values[-1]:.3f} with a schedule of {first:.1f} s.\n")
        first = min(1.2 * first, most)
    return race
