import copy
from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import LbfgsInvHessProduct, minimize, rosen, rosen_der

from saestack import check_gradient
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.solvers.direction import CurvatureMemory
from saestack.solvers.lbfgs import lbfgs
from saestack.solvers.loop import run
from saestack.solvers.momentum import Pace, momentum
from saestack.solvers.problem import State


class Function:
    """A `Problem` that is its own sample, batch and preconditioner's source."""

    is_noisy, n_rows, rows = False, 1, Rows(Runner(), np.ones((1, 1)))

    def __init__(self, value, gradient):
        self.value, self.slope, self.n_calls = value, gradient, 0

    def __call__(self, theta):
        return self.terms(theta), self.gradient(theta)

    def gradient(self, theta):
        self.n_calls += 1
        return self.slope(theta).astype(theta.dtype)

    def terms(self, theta):
        return {"loss": self.value(theta)}

    def sample(self, size, rng):
        return self

    def batches(self, size, rng):
        return iter(lambda: self, None)

    def preconditioner(self, rng):
        return Diagonal(1.0)


class Diagonal:
    def __init__(self, curvature):
        self.curvature = curvature

    def refresh(self, theta):
        pass

    def __call__(self, gradient):
        return gradient / self.curvature


def bowl(curvature):
    return Function(lambda x: 1 + np.sum(curvature * x * x) / 2, lambda x: curvature * x)


def solve(problem, start, max_iter=500, **options):
    state = State(np.array(start))
    return state, run(lbfgs(problem, state, **options), state, max_iter)


@pytest.mark.parametrize("n_pairs", [1, 4, 11])
def test_the_direction_is_scipys_two_loop_recursion(n_pairs):
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(n_pairs, 12))
    changes, gradient = steps * np.arange(1, 13), rng.normal(size=12)
    memory = CurvatureMemory(gradient, 4)
    for step, change in zip(steps, changes, strict=True):
        memory.remember(step, change)
        memory.remember(step, -change)  # negative curvature, which it must ignore
    scale = steps[-1] @ changes[-1] / (changes[-1] @ changes[-1])
    expected = -scale * LbfgsInvHessProduct(steps[-4:], scale * changes[-4:]).matvec(gradient)
    np.testing.assert_allclose(memory.direction(gradient, np.copy), expected, rtol=1e-8)


@pytest.mark.parametrize("size", [2, 30])
def test_lbfgs_keeps_up_with_scipy_on_rosenbrocks_valley(size):
    start, problem = np.resize([-1.2, 1.0], size), Function(rosen, rosen_der)
    theirs = minimize(rosen, start, jac=rosen_der, method="L-BFGS-B", tol=1e-12)
    state = State(start)
    run(lbfgs(problem, state), state, 1000, lambda state: state.value < 1e-12 and "converged")
    np.testing.assert_allclose(state.theta, theirs.x, atol=1e-4)
    assert problem.n_calls < 1.3 * theirs.nfev
    assert all(later <= earlier for earlier, later in pairwise(state.values))


def test_float32_gets_as_far_as_rounding_allows():
    state, reason = solve(bowl(np.geomspace(1, 1e3, 20).astype("f")), np.ones(20, "f"), 5000)
    assert reason == "no_progress"
    assert state.theta.dtype == np.float32
    assert state.value == pytest.approx(1, abs=1e-6)


def test_lbfgs_finds_a_minimum_beside_a_cliff_of_nan():
    barrier = Function(lambda x: np.sum(100 * x - np.log(x)), lambda x: 100 - 1 / x)
    np.testing.assert_allclose(solve(barrier, [5.0, 0.3])[0].theta, 0.01, rtol=1e-6)


def test_a_start_that_is_not_finite_is_refused():
    with pytest.raises(FloatingPointError, match="starting point"):
        solve(bowl(1.0), [np.inf])


def test_each_way_to_stop_has_its_name():
    valley = Function(rosen, rosen_der)
    state, reason = solve(valley, [-1.2, 1], 3)
    assert (state.iteration, reason) == (3, "max_iter")
    assert solve(valley, [1.0, 1.0])[1] == "no_progress"
    assert solve(bowl(np.arange(1.0, 30)), np.ones(29), tol=1e-3)[1] == "converged"


def test_a_good_preconditioner_undoes_bad_conditioning():
    curvature = np.geomspace(1, 1e8, 50)
    assert solve(bowl(curvature), np.ones(50), 30)[0].value > 10
    state = solve(bowl(curvature), np.ones(50), 3, preconditioner=Diagonal(curvature))[0]
    assert state.value == pytest.approx(1)


def run_momentum(problem, state, max_iter=200, **pace):
    return run(
        momentum(problem, state, np.random.default_rng(0), Pace(**pace), 200), state, max_iter
    )


def test_momentum_reaches_the_minimum_and_stops_by_itself():
    state = State(np.ones(5))
    assert run_momentum(bowl(np.linspace(0.2, 1, 5)), state) == "converged"
    assert state.value == pytest.approx(1, abs=1e-3)
    assert state.iteration < 50


def test_a_step_that_diverges_is_undone_and_shortened():
    state = State(np.ones(3))
    run_momentum(bowl(50.0), state, max_iter=1, step_bound=1e9)
    assert (state.theta.tolist(), state.step_scale) == ([1, 1, 1], 0.5)
    run_momentum(bowl(50.0), state, step_bound=1e9)
    assert state.value == pytest.approx(1, abs=1e-3)
    assert max(state.values) == state.values[0]


@pytest.mark.parametrize(
    ("bad_calls", "reason"), [(range(15, 16), "converged"), (range(9999), "no_progress")]
)
def test_a_batch_that_gives_nan_never_reaches_the_weights(bad_calls, reason):
    problem, state = bowl(1.0), State(np.ones(3))
    problem.slope = lambda x: x * (np.nan if problem.n_calls in bad_calls else 1)
    assert run_momentum(problem, state) == reason
    assert np.isfinite(state.theta).all()
    assert state.value <= (1.001 if reason == "converged" else 2.5)


def test_a_solver_carries_on_from_a_copy_of_its_state():
    state = State(np.ones(3))
    run_momentum(bowl(0.01), state, max_iter=2)
    resumed = copy.deepcopy(state)
    assert run_momentum(bowl(0.01), resumed) == "converged"
    assert resumed.values[:3] == state.values
    assert resumed.value < state.value


def test_the_gradient_check_tells_right_from_slightly_wrong():
    point, one_entry = np.linspace(-1, 2, 20), 1 + 0.05 * np.eye(20)[3]
    assert check_gradient(lambda x: (rosen(x), rosen_der(x)), point) < 1e-7
    assert check_gradient(lambda x: (rosen(x), rosen_der(x) * one_entry), point) > 1e-4
    assert check_gradient(lambda x: (rosen(x), 2 * rosen_der(x)), point) > 0.3


@pytest.mark.parametrize("floor", [-1e-6, 0.0])
def test_a_j_that_rounding_has_taken_to_zero_ends_both_solvers(floor):
    problem = Function(lambda x: floor, lambda x: 1e-4 * x)
    for solver in lbfgs, lambda *both: momentum(*both, np.random.default_rng(0), Pace(), 20):
        state = State(np.ones(3, np.float32))
        run(solver(problem, state), state, 20)
        assert state.value == 0
        np.testing.assert_allclose(state.theta, 1, atol=1e-3)
