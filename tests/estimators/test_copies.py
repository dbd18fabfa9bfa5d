import numpy as np
import pytest
from sklearn.datasets import load_diabetes

from saestack import AutoencoderOutlierDetector, AutoencoderRegressor
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.training.copies import find_originals
from saestack.training.holdout import held_out_mask

RNG = np.random.default_rng(0)
MEASURED = RNG.normal(size=(200, 4))


@pytest.mark.parametrize("split", ["random", "last"])
def test_copies_stay_on_one_side(split):
    which = RNG.integers(200, size=500)
    originals = find_originals(Rows(Runner(), MEASURED[which]))
    np.testing.assert_array_equal(originals, [which.tolist().index(each) for each in which])
    held = held_out_mask(500, 0.2, split, classes=which % 3, originals=originals, random_state=0)
    assert not {*which[held]} & {*which[~held]}
    assert held.sum() == pytest.approx(100, abs=5)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (MEASURED, None),
        (RNG.integers(2, size=(300, 7)), None),
        (np.eye(60)[RNG.integers(60, size=200)], None),
        (np.tile(MEASURED, (2, 1)), RNG.normal(size=400)),
    ],
    ids=["distinct", "few levels", "one-hot", "replicates"],
)
def test_rows_that_are_alike_by_nature_are_no_copies(X, y):
    assert find_originals(Rows(Runner(), X, y)) is None


@pytest.mark.parametrize("times", [[2] + [1] * 199, [50] * 20 + [1] * 180, [60] * 200])
def test_copies_are_found_however_few_or_many(times):
    which = np.repeat(np.arange(200), times)
    originals = find_originals(Rows(Runner(), MEASURED[which]))
    np.testing.assert_array_equal(originals, np.searchsorted(which, which))


def test_an_idle_state_is_always_trained_on():
    originals = find_originals(Rows(Runner(), np.vstack([MEASURED, np.zeros((30, 4))])))
    for seed in range(20):
        assert not held_out_mask(230, 0.3, originals=originals, random_state=seed)[200:].any()


def test_a_table_given_twice_is_not_learnt_by_heart():
    X, y = load_diabetes(return_X_y=True)
    twice = np.tile(np.arange(330), 2)
    once, doubled = (
        AutoencoderRegressor(random_state=0).fit(X[rows], y[rows]).score(X[330:], y[330:])
        for rows in (twice[:330], twice)
    )
    assert doubled > once - 0.07


def test_copies_dont_lower_the_threshold():
    X = np.random.default_rng(1).normal(size=(1200, 30))
    detector = AutoencoderOutlierDetector(random_state=0).fit(np.tile(X[:200], (3, 1)))
    assert (detector.predict(X[200:]) < 0).mean() < 0.15
