import numpy as np
import pytest
from sklearn.datasets import load_iris

from saestack.training.holdout import held_out_mask, held_out_masks
from saestack.training.logs import is_log


def test_sorted_rows_are_no_log():
    X, y = load_iris(return_X_y=True)
    assert not is_log(X)
    assert not is_log(X, classes=y)
    rng = np.random.default_rng(0)
    for n_rows in (100, 2000):
        X = np.exp(rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, 8)) / 2)
        assert not any(is_log(X[np.argsort(column)]) for column in X.T)
    classes = np.repeat(np.arange(40), 25)
    assert not is_log(rng.normal(size=(40, 6))[classes] + X[:1000, :6] / 9, classes=classes)


@pytest.mark.parametrize("n_kinds", [2, 3, 5])
@pytest.mark.parametrize("n_columns", [2, 10])
def test_a_few_sorted_kinds_are_no_log_even_without_their_labels(n_kinds, n_columns):
    rng, kinds = np.random.default_rng(0), np.arange(2000) * n_kinds // 2000
    centres = (2 * rng.normal(size=(n_kinds, n_columns)) for _ in range(20))
    assert sum(is_log(each[kinds] + rng.normal(size=(2000, n_columns))) for each in centres) <= 1


@pytest.mark.parametrize("n_columns", [1, 6])
def test_a_walk_is_a_log_despite_gaps_classes_and_a_clock(n_columns):
    rng = np.random.default_rng(n_columns)
    X = rng.normal(size=(800, n_columns)).cumsum(axis=0)
    assert is_log(X, classes=X[:, 0] > np.median(X[:, 0]))
    X[rng.random(X.shape) < 0.01] = np.nan
    assert is_log(np.column_stack([np.arange(800), X, np.full(800, np.nan)]))


def test_runs_are_the_end_unless_that_lacks_a_class():
    mixed, end_to_end = np.arange(200) // 7 % 4, np.repeat([3, 0, 1, 2], 50)
    assert np.flatnonzero(held_out_mask(200, 0.2, "runs", classes=mixed))[0] == 160
    known = {"groups": None, "classes": end_to_end, "originals": None, "random_state": 0}
    for number, mask in enumerate(held_out_masks(200, 0.2, 3, "runs", **known)):
        expected = np.arange(50) // 10 == 4 - number
        np.testing.assert_array_equal(mask.reshape(4, 50), np.tile(expected, (4, 1)))


@pytest.mark.parametrize("seed", range(10))
def test_every_class_is_on_both_sides(seed):
    classes = np.repeat([0, 1, 2, 3], [160, 20, 16, 4])
    for groups in (None, np.arange(200) // 2, np.repeat(range(8), [80, 80, 10, 10, 8, 8, 2, 2])):
        held = held_out_mask(200, 0.2, classes=classes, groups=groups, random_state=seed)
        assert {*classes[held]} == {*classes[~held]} == {0, 1, 2, 3}
