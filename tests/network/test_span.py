import numpy as np
from numpy.testing import assert_allclose

from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.network.layers import forward
from saestack.network.span import Span
from saestack.network.start import uniform_layer


def test_a_network_is_the_same_in_the_directions_that_hold_its_rows():
    rng = np.random.default_rng(0)
    rows = Rows(Runner(), 7 + rng.normal(size=(300, 4)) @ rng.normal(size=(4, 30)))
    layers = [uniform_layer(30, 6, "tanh", rng), uniform_layer(6, 2, "linear", rng)]
    span, expected = Span.leading(rows, 4, rng), forward(layers, rows.x)
    reduced = span.reduce(layers)
    assert reduced[0].weight.shape == (4, 6)
    assert_allclose(forward(reduced, span.rows(rows).x), expected, atol=1e-8)
    assert_allclose(forward(span.restore(reduced), rows.x), expected, atol=1e-8)
