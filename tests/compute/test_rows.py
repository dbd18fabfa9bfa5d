from itertools import islice

import numpy as np
import pytest

from saestack.compute.rows import Rows
from saestack.compute.runner import Runner

NUMBERS = np.arange(1009.0)


@pytest.fixture
def rows():
    return Rows(Runner(), NUMBERS[:, None], y=-NUMBERS, weight=NUMBERS + 1)


@pytest.mark.parametrize("cached", [False, True])
def test_targets_and_weights_follow_their_rows_through_every_view(rows, cached):
    view = rows.take(np.arange(0, 1000, 2)).through(lambda x: 10 * x).take(np.array([1, 4, 7]))
    view = view.cached() if cached else view
    block = view.block()
    assert [part.ravel().tolist() for part in block[:3]] == [
        [20, 80, 140],
        [-2, -8, -14],
        [3, 9, 15],
    ]
    assert (view.n_rows, view.total_weight) == (3, 27)


def test_labels_are_attached_to_rows_of_a_subset(rows):
    block = (
        rows.take(np.array([5, 6, 9])).labelled(np.array([0, 2]), np.array([1, 2]), None).block()
    )
    assert (block.x.ravel().tolist(), block.y.tolist(), block.weight) == ([5, 9], [1, 2], None)


def test_batches_show_each_row_once_an_epoch_whatever_the_count(rows):
    batches = [
        each.block().x.ravel() for each in islice(rows.batches(100, np.random.default_rng(0)), 20)
    ]
    first, second = np.concatenate(batches[:10]), np.concatenate(batches[10:])
    assert sorted(first) == sorted(second) == NUMBERS.tolist()
    assert (first != second).any()


def test_a_sample_draws_different_rows_from_everywhere(rows):
    x = rows.sample(200, np.random.default_rng(0)).block().x
    assert len(np.unique(x)) == 200
    assert x.mean() == pytest.approx(504, abs=50)


def test_every_batch_and_sample_gives_rare_heavy_rows_their_share():
    x, rng = (np.arange(20_000)[:, None] % 2000 == 0) * 1.0, np.random.default_rng(0)
    rows = Rows(Runner(), x, weight=np.where(x[:, 0], 1999.0, 1)).take(np.arange(10_000))
    parts = [*islice(rows.batches(500, rng), 30), rows.balanced_sample(500, rng, by_length=False)]
    shares = [np.average(each.block().x[:, 0], weights=each.block().weight) for each in parts]
    np.testing.assert_allclose(shares, 0.5, atol=0.08)


def test_a_balanced_sample_keeps_rare_large_rows_at_their_true_weight():
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    x[[7, 19_000]] = 300
    block = (
        Rows(Runner(), x).balanced_sample(1000, np.random.default_rng(0), by_length=True).block()
    )
    estimate = np.average(np.square(block.x), axis=0, weights=block.weight)
    np.testing.assert_allclose(estimate, np.square(x).mean(axis=0), rtol=0.1)
