import numpy as np
import pytest
from scipy.special import expit, rel_entr

from saestack.network.activations import ACTIVATIONS
from saestack.network.losses import CrossEntropy
from saestack.network.sparsity import Sparsity
from saestack.network.trees import Trees

TARGETS = [0.001, 0.05, 0.5, 0.99]


@pytest.mark.parametrize("rho", TARGETS)
def test_kl_is_exact_away_from_the_ends(rho):
    mean = np.append(np.linspace(1e-3, 1 - 1e-3, 99), rho)
    exact = rel_entr(rho, mean) + rel_entr(1 - rho, 1 - mean)
    np.testing.assert_allclose(Sparsity(rho, 1)(mean, "sigmoid"), exact, atol=1e-12)


@pytest.mark.parametrize("rho", TARGETS)
@pytest.mark.parametrize("end", [0, 1])
def test_kl_goes_on_smoothly_to_either_end(rho, end):
    mean = abs(end - np.linspace(0, 1e-3 * abs(end - rho), 20_001))
    kl = Sparsity(rho, 1)
    value, (slope, curvature) = kl(mean, "sigmoid"), kl.derivatives(mean, "sigmoid")
    assert np.isfinite([value, slope, curvature]).all()
    assert (np.diff(value) < 0).all()
    np.testing.assert_allclose(np.gradient(value, mean)[1:-1], slope[1:-1], rtol=1e-5)
    np.testing.assert_allclose(np.gradient(slope, mean)[1:-1], curvature[1:-1], rtol=2e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sigmoid_never_overflows(dtype):
    z = np.array([-1e30, -1000, -20, -1, 0, 3, 1000, 1e30], dtype)
    with np.errstate(all="raise"):
        a = ACTIVATIONS["sigmoid"].apply(z.copy())
    assert a.dtype == dtype
    np.testing.assert_allclose(a, expit(z), atol=np.finfo(dtype).eps)


@pytest.mark.parametrize("unit", ACTIVATIONS.values(), ids=ACTIVATIONS)
def test_each_inverse_undoes_its_activation(unit):
    a = np.linspace(0.01, 0.99, 9)
    np.testing.assert_allclose(unit.apply(unit.inverse(a.copy())), a)


def test_cross_entropy_survives_huge_logits():
    logits = np.array([[1e30, 0, -1e30], [1e4, 0, 0]], np.float32)
    loss, error = CrossEntropy()(logits, np.array([0, 1]), None)
    assert 10 < loss < np.inf
    np.testing.assert_allclose(error, [[0, 0, 0], [1, -1, 0]], atol=1e-20)


@pytest.mark.parametrize(("depth", "n_outputs"), [(1, 1), (3, 2), (9, 5)])
def test_trees_add_up_the_leaves_that_a_row_reaches(depth, n_outputs):
    rng = np.random.default_rng(depth)
    columns, cuts = rng.integers(6, size=(depth, 4)), rng.normal(size=(depth, 4))
    x, leaves = rng.normal(size=(20, 6)), rng.normal(size=(4, 2**depth, n_outputs))

    def leaf(row, tree):
        return sum(2**i for i in range(depth) if row[columns[i, tree]] > cuts[i, tree])

    expected = [sum(leaves[tree, leaf(row, tree)] for tree in range(4)) for row in x]
    found = Trees(columns, cuts, leaves.reshape(-1, n_outputs), 6).forward(x)
    np.testing.assert_allclose(found, expected)
