import numpy as np
import pytest

from saestack import SparseAutoencoder
from saestack.compute.rows import Block
from saestack.network.moments import Moments

RNG = np.random.default_rng(0)
X = 0.5 + 0.1 * RNG.normal(size=(200, 1)) * RNG.random(6) + 0.02 * RNG.normal(size=(200, 6))


def test_the_collapsing_decay_follows_the_weighted_covariance():
    weight, slopes = np.linspace(0, 2, 200), np.linspace(0.1, 0.25, 6)
    covariance = np.cov(X.T, aweights=weight, bias=True)
    expected = 0.16 * np.linalg.eigvals(covariance * slopes).real.max()
    found = Moments.of(Block(X, weight=weight)).collapsing_decay(0.16, slopes)
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.filterwarnings("ignore::saestack.estimators.diagnostics.CollapseWarning")
def test_a_layer_learns_below_the_collapsing_decay_and_not_above():
    moments = Moments.of(Block(X))
    decay = moments.collapsing_decay(0.2 * 0.8, moments.mean * (1 - moments.mean))
    below, above = (
        SparseAutoencoder(4, weight_decay=factor * decay, scaling=None, random_state=0).fit(X)
        for factor in (0.7, 1.4)
    )
    assert below.score(X) > 0.2
    assert above.score(X) < 0.01
