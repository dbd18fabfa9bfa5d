import numpy as np
from scipy.optimize import approx_fprime

from saestack.compute.rows import Block
from saestack.network.layers import Layout
from saestack.network.losses import SquaredError
from saestack.training.deep import Deep, _Batches


def test_the_gradient_of_weights_and_column_scales_matches_finite_differences():
    rng = np.random.default_rng(0)
    rows = Block(rng.normal(size=(9, 4)), rng.normal(size=(9, 2)), rng.random(9))
    plan = Deep(SquaredError(), 2, None, np.array([0, 1, 1, 2]), 0, 1, None)
    layout, theta = Layout((4, 3, 3, 2), ("relu", "relu", "linear")), rng.normal(size=35 + 3)

    def evaluate(theta):  # under the same noise each time
        return _Batches(plan, layout, rows, np.random.default_rng(1))(theta)

    expected = approx_fprime(theta, lambda theta: evaluate(theta)[0], 1e-7)
    assert abs(expected[-3:]).min() > 1e-3
    np.testing.assert_allclose(evaluate(theta)[1], expected, atol=1e-5)
