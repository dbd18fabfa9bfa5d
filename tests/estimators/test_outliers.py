import numpy as np
import pytest
from scipy.io import loadmat
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from saestack import AutoencoderOutlierDetector
from saestack.data import Windows
from saestack.network.distance import Distance
from saestack.training import logs


def plant(n_rows, seed=0, n_columns=10):
    """Sensors that move together, driven by two causes."""
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, np.pi, n_columns, endpoint=False)
    X = rng.normal(size=(n_rows, 2)) @ [np.cos(angles), np.sin(angles)]
    return X + 0.05 * rng.normal(size=X.shape)


def detector(**settings):
    return AutoencoderOutlierDetector(**{"random_state": 0} | settings)


@pytest.fixture(scope="module")
def fitted():
    return detector().fit(plant(1000))


def test_the_conventions_of_novelty_detection(fitted):
    X = plant(300, 1)
    np.testing.assert_allclose(
        fitted.decision_function(X), fitted.score_samples(X) - fitted.offset_
    )
    np.testing.assert_array_equal(fitted.predict(X), np.sign(fitted.decision_function(X)))
    assert not hasattr(fitted, "fit_predict")


def test_a_sensor_that_leaves_the_others_is_flagged_and_blamed(fitted):
    X = plant(200, 1)
    X[:, 6] += 0.6  # well within the sensor's own range
    shares = fitted.column_shares(X)
    assert (fitted.predict(X) == -1).mean() > 0.95
    assert (shares.argmax(axis=1) == 6).mean() > 0.9
    assert shares.min() >= 0
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)


def test_rows_that_keep_the_pattern_but_go_too_far_are_flagged(fitted):
    X = plant(50, 1)
    assert (fitted.predict(6 * X / X.std(axis=1, keepdims=True)) == -1).all()


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "rate"),
    [(1000, 10, 0.1), (1000, 10, 0.01), (60, 10, 0.01), (100, 150, 0.1)],
)
def test_false_alarms_on_fresh_rows_are_as_asked(n_rows, n_columns, rate):
    fresh = plant(2000, 99, n_columns)
    models = (
        detector(contamination=rate, max_iter=20).fit(plant(n_rows, s, n_columns)) for s in range(6)
    )
    assert rate / 4 < np.mean([model.predict(fresh) == -1 for model in models]) < 2 * rate + 0.01


@pytest.mark.parametrize("groups", [None, np.repeat([7, 3], [300, 100])], ids=["rows", "groups"])
def test_the_rows_that_set_the_threshold_are_not_trained_on(groups):
    X = plant(400)
    changed = np.vstack([X[:300], X[300:] + np.eye(10)[0]])
    first, second = (
        detector(validation_split="last").fit(rows, groups=groups) for rows in (X, changed)
    )
    np.testing.assert_array_equal(first.reconstruct(X), second.reconstruct(X))
    np.testing.assert_array_equal(first.neighbourhood_.atoms, second.neighbourhood_.atoms)
    assert (first.predict(changed[300:]) == -1).all()
    assert (second.predict(changed[300:]) == -1).mean() < 0.1


def test_a_column_that_never_moved_is_blamed_when_it_does():
    X = np.column_stack([plant(400), np.zeros(400)])
    model, moved = detector().fit(X), X[:20] + np.eye(11)[10]
    assert (model.predict(moved) == -1).all()
    assert (model.column_shares(moved).argmax(axis=1) == 10).all()


def test_with_many_rows_the_distance_is_mahalanobis():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 4)) @ (np.eye(4) + rng.random((4, 4)))
    distance = Distance.of(rows)
    expected = cdist(rows[:9], [rows.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))
    np.testing.assert_allclose(distance.squared(rows[:9]), expected[:, 0] ** 2, rtol=0.01)
    np.testing.assert_allclose(distance.by_column(rows).sum(axis=1), distance.squared(rows))


def test_with_few_rows_the_distance_uses_their_covariance_plus_a_floor():
    rows, fresh = np.random.default_rng(0).normal(size=(2, 10, 40))
    covariance = np.cov(rows.T, bias=True)
    covariance += (40 / 10) ** 2 * covariance.diagonal().mean() * np.eye(40)
    expected = cdist(fresh, [rows.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(covariance))
    np.testing.assert_allclose(Distance.of(rows).squared(fresh), expected[:, 0] ** 2)


@pytest.mark.parametrize("n_distinct", [1, 3])
def test_rounding_does_not_flag_a_row_that_repeats_a_normal_one(n_distinct):
    X = plant(n_distinct)[np.arange(80) % n_distinct]
    model = detector().fit(X)
    assert (model.predict(X * (1 + 1e-7)) == 1).all()
    assert all(model.predict(row[None]) == 1 for row in X[:3])


def test_cardio_is_ranked_well_with_few_false_alarms(data_dir):
    data = loadmat(data_dir / "tables/cardio.mat")
    normal = np.random.default_rng(0).permutation(data["X"][data["y"][:, 0] == 0])
    model = detector(contamination=0.01).fit(normal[:800])
    fresh, outliers = normal[800:], data["X"][data["y"][:, 0] == 1]
    assert (model.predict(fresh) == -1).mean() < 0.03
    is_normal = np.repeat([1, 0], [len(fresh), len(outliers)])
    assert roc_auc_score(is_normal, model.score_samples(np.vstack([fresh, outliers]))) > 0.9


def test_every_mode_of_an_ordered_log_is_trained_on():
    rng = np.random.default_rng(0)
    modes = 3 * rng.normal(size=(4, 8)).repeat(200, axis=0)
    log, fresh = (modes + drifting(800, [2] * 8, rng) for _ in range(2))
    detector = AutoencoderOutlierDetector(random_state=0).fit(log)
    assert detector.validation_split_ == "runs"
    assert (detector.predict(fresh) == -1).mean() < 0.1
    assert (detector.predict(fresh + 8 * np.eye(8)[rng.integers(8, size=800)]) == -1).mean() > 0.95


def drifting(n_rows, memories, rng):
    """Stationary columns of variance 1, each of which forgets in so many rows."""
    columns = []
    for keep in np.exp(-1 / np.asarray(memories)):
        shocks = rng.normal(size=n_rows)
        shocks[1:] *= np.sqrt(1 - keep**2)
        columns.append(lfilter([1], [1, -keep], shocks))
    return np.column_stack(columns)


def mixed_log(n_rows, rng):
    mixing = np.random.default_rng(0).normal(size=(10, 14))
    causes = drifting(n_rows, np.geomspace(2, 40, 10), rng)
    return causes @ mixing + 0.5 * rng.normal(size=(n_rows, 14))


def few_slow_sensors(n_rows, rng):
    return drifting(n_rows, [25] * 4 + [0.01] * 12, rng)


@pytest.mark.parametrize(("log", "window"), [(mixed_log, 1), (mixed_log, 3), (few_slow_sensors, 1)])
def test_false_alarms_on_fresh_runs_of_a_drifting_process_are_as_asked(log, window):
    rng, windows = np.random.default_rng(0), Windows(window).fit_transform
    fresh = np.vstack([windows(log(100, rng))[window:] for _ in range(20)])
    n_logs = 12 if log is few_slow_sensors else 6  # its rate scatters most from log to log
    models = [detector(max_iter=20).fit(windows(log(500, rng))) for _ in range(n_logs)]
    assert 0.02 < np.mean([model.predict(fresh) == -1 for model in models]) < 0.09
    assert [stage.name for stage in models[0].stages_] == ["layer 1"]


def test_a_counter_in_a_log_is_not_held_against_later_rows():
    rng = np.random.default_rng(0)
    log = np.column_stack([mixed_log(1500, rng), rng.random(1500).cumsum()])
    model, later = detector(max_iter=10).fit(log[:500]), log[1000:]
    assert (model.predict(later) == -1).mean() < 0.2
    assert (model.predict(later + 8 * np.eye(15)[0]) == -1).mean() > 0.9


def test_a_long_log_is_thinned_for_the_trials():
    rng = np.random.default_rng(0)
    fresh = np.vstack([drifting(2, [600] * 8, rng) for _ in range(500)])
    models = [detector(max_iter=10).fit(drifting(9000, [600] * 8, rng)) for _ in range(3)]
    assert 0.005 < np.mean([model.predict(fresh) == -1 for model in models]) < 0.12


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_log_is_told_from_shuffled_rows_even_by_a_faint_drift(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.01 * drifting(600, [50, 0.01, 0.01], rng)
    assert logs.is_log(unit * X)
    assert not any(logs.is_log(unit * rng.permutation(X)) for _ in range(20))
    X[300] = 1e30
    assert logs.is_log(unit * X)
    assert not logs.is_log(np.full((600, 3), unit))


def test_each_fold_keeps_every_mode_and_is_judged_far_from_what_it_keeps():
    rng = np.random.default_rng(0)
    mode = np.repeat([0, 1, 2], [400, 120, 480])
    X = rng.normal(size=(1000, 5))
    X[:, 0] += 6 * mode
    X[700:710, 1] += 20  # a burst is no mode
    for seen, unseen in logs.folds(X):
        np.testing.assert_allclose(np.bincount(mode, seen) / np.bincount(mode), 0.75, atol=0.12)
        assert abs(np.flatnonzero(seen) - np.flatnonzero(unseen)[-1]).min() > 20
