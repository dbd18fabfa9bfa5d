import numpy as np

from saestack.solvers.adam import AdamPace, adam
from saestack.solvers.loop import run
from saestack.solvers.problem import State


def test_noisy_batches_lead_to_the_least_squares_solution():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    y = X @ [1, -2, 0, 0.5] + rng.normal(size=500)

    def batch_gradient(theta):
        rows = rng.integers(500, size=100)
        error = X[rows] @ theta - y[rows]
        return np.mean(error**2) / 2, error @ X[rows] / 100

    state = State(np.zeros(4))
    assert run(adam(batch_gradient, state, AdamPace(40, 0.03)), state, 99) == "converged"
    np.testing.assert_allclose(state.theta, np.linalg.lstsq(X, y)[0], atol=0.03)


def test_a_run_that_overflows_keeps_its_last_finite_weights():
    state = State(np.ones(2))
    reason = run(adam(lambda theta: (0.0, theta * np.inf), state, AdamPace(5)), state, 99)
    assert (reason, state.theta.tolist()) == ("no_progress", [1, 1])
