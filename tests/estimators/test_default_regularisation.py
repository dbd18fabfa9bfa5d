"""Too much weight decay or dropout leaves a network straight, or the same for every row."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

from saestack import AutoencoderClassifier, AutoencoderRegressor
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.network.layers import Dense
from saestack.network.losses import CrossEntropy
from saestack.training.fine_tuning import HeadPlan
from saestack.training.trainer import Solver

SEEDS = pytest.mark.parametrize("seed", range(3))


@SEEDS
@pytest.mark.parametrize(("n_rows", "n_columns"), [(16, 4), (40, 2), (80, 4)])
def test_a_straight_boundary_is_found(seed, n_rows, n_columns):
    X = np.random.default_rng(seed).normal(size=(n_rows + 300, n_columns))
    y = X[:, 0] + X[:, 1] > 0
    model = AutoencoderClassifier(random_state=seed).fit(X[:n_rows], y[:n_rows])
    assert model.score(X[:n_rows], y[:n_rows]) >= 0.9
    assert model.score(X[n_rows:], y[n_rows:]) > 0.7


@SEEDS
def test_a_boundary_that_no_column_shows_alone_is_found(seed):
    X = np.random.default_rng(seed).normal(size=(500, 8))
    y = X[:, 0] * X[:, 1] > 0
    model = AutoencoderClassifier(random_state=seed).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.8


@pytest.mark.parametrize(("n_classes", "n_each"), [(2, 1), (10, 1), (10, 8), (30, 1), (200, 1)])
def test_well_parted_classes_are_learnt_from_a_few_examples(n_classes, n_each):
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(n_classes, 7)), np.tile(np.arange(n_classes), n_each)
    X, fresh = centres[y] + 0.05 * rng.normal(size=(2, len(y), 7))
    assert AutoencoderClassifier(random_state=0).fit(X, y).score(fresh, y) > 0.95


@SEEDS
def test_a_line_is_fitted_to_too_few_rows_to_validate(seed):
    X = np.random.default_rng(seed).normal(size=(300, 2))
    y = X[:, 0] - X[:, 1]
    assert AutoencoderRegressor(random_state=seed).fit(X[:10], y[:10]).score(X, y) > 0.85


def test_noise_is_met_with_the_mean():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 6)), rng.normal(size=600)
    assert (
        AutoencoderRegressor(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > -0.05
    )


def test_a_chessboard_is_learnt_though_the_first_trial_finds_nothing():
    X = np.random.default_rng(0).uniform(0, 4, (1500, 2))
    y = X.astype(int).sum(axis=1) % 2
    model = AutoencoderClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9


@pytest.mark.parametrize("pretraining", [None, "supervised"])
def test_a_boundary_bends_without_an_autoencoder(pretraining):
    X, y = make_moons(600, noise=0.15, random_state=0)
    model = AutoencoderClassifier(pretraining=pretraining, random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.94


def test_one_hot_columns_are_not_taken_for_pixels():
    rng = np.random.default_rng(0)
    X = np.eye(12)[rng.integers(12, size=(2000, 10))].reshape(2000, -1)
    y = X @ rng.normal(size=120) + rng.normal(size=2000) > 0
    model = AutoencoderClassifier(random_state=0).fit(X[:1200], y[:1200])
    peer = LogisticRegression().fit(X[:1200], y[:1200])
    assert model.fine_tune_dropout_ == 0
    assert model.score(X[1200:], y[1200:]) > peer.score(X[1200:], y[1200:]) - 0.02


@pytest.mark.parametrize("n_rows", [3000, 21_000])
def test_a_faint_signal_is_not_drowned_in_memorised_noise(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 10_000, 20))
    y = 0.2 * X[:, :5].sum(axis=1) + rng.normal(size=len(X))
    seen, fresh = slice(n_rows), slice(n_rows, None)
    regressor = AutoencoderRegressor(random_state=0).fit(X[seen], y[seen])
    classifier = AutoencoderClassifier(random_state=0).fit(X[seen], y[seen] > 0)
    # At best, R² is 1/6 and the accuracy 0.634.
    assert regressor.score(X[fresh], y[fresh]) > 0.14
    assert classifier.score(X[fresh], y[fresh] > 0) > 0.615


def test_unlabelled_rows_of_other_classes_only_pre_train(digits):
    X, y = digits
    model = AutoencoderClassifier((32,), fine_tune_max_iter=1, random_state=0)
    ours, foreign = X[y < 5], X[y >= 5]
    for unlabelled, consistency in (ours[100:], 1), (foreign, 0):
        model.fit(ours[:100], y[y < 5][:100], X_unlabeled=unlabelled)
        assert model.fine_tune_consistency_ == consistency


def test_unlabelled_rows_are_given_up_where_near_rows_differ_in_class(digits):
    X, is_marked = digits[0].copy(), np.random.default_rng(0).random(1797) < 0.5
    X[is_marked, 0] = 2  # far less than the distance to the next picture
    X[::50, 0] = 16  # so that the corner is a pixel like any other
    model = AutoencoderClassifier((32,), random_state=0)
    model.fit(X[:700], is_marked[:700], X_unlabeled=X[700:])
    assert [stage.name for stage in model.stages_].count("fine-tuning") == 2
    assert model.fine_tune_consistency_ == 0
    assert model.score(X[700:], is_marked[700:]) > 0.9


def test_a_weight_counts_as_copies_in_the_shares_that_unlabelled_rows_keep():
    x, y = np.random.default_rng(0).random((9, 3)), np.arange(9) % 2
    layers = [Dense(np.zeros((3, 2)), np.zeros(2), "linear")]
    plan = HeadPlan(CrossEntropy(), True, 0, 0, 0, 0, 1, True, 1, 1, Solver())
    labelled = plan.objective(layers, Rows(Runner(), x, y, np.where(y, 1.5, 1)))
    term = plan._with_consistency(labelled, layers, Rows(Runner(), x), np.random.default_rng(0))
    np.testing.assert_allclose(term.shares, [5 / 11, 6 / 11])
