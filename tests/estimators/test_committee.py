"""The default classifier and regressor, on the kinds of table that trip one network up."""

from signal import SIGINT, default_int_handler, raise_signal, signal

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.linear_model import Ridge as ScikitRidge

import saestack
from saestack import AutoencoderClassifier, AutoencoderRegressor
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.errors import EmptyColumnWarning, TargetWarning
from saestack.network.ramps import Ramps
from saestack.training.members import Ridge


def regressor(X, y, **settings):
    return AutoencoderRegressor(random_state=0, **settings).fit(X, y)


def later_score(X, y, n_rows):
    return regressor(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def plant():
    """A model, and fresh rows. The third column repeats the first, and the last is noise."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2600, 4))
    X[:, 2] = X[:, 0] + 0.1 * rng.normal(size=2600)
    y = 3 * X[:, 0] + np.cos(3 * X[:, 1]) + 0.2 * rng.normal(size=2600)
    return regressor(X[:600], y[:600]), X[600:], y[600:]


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_their_share(plant, coverage):
    model, X, y = plant
    low, high = model.predict_interval(X, coverage).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.05)


def test_intervals_that_no_rows_vouch_for_are_refused(plant):
    model, X, y = plant
    for coverage in 90, 0.9999:
        with pytest.raises(ValueError, match="coverage"):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match="held no rows out"):
        regressor(X[:8], y[:8]).predict_interval(X)


def test_live_rows_get_bounds_before_the_prediction(plant):
    model, X, _ = plant
    table = saestack.Live(model).predict(X[:5], interval=0.9)
    assert list(table) == ["lower", "upper", "prediction"]
    np.testing.assert_allclose(table[["lower", "upper"]], model.predict_interval(X[:5]))


def test_importances_find_the_columns_that_matter(plant):
    shares = plant[0].feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert shares[0] > shares[1] > 0.05 > 0.005 > shares[3]


def test_a_trend_goes_on_beyond_the_training_rows(plant):
    far = np.array([[3, 0, 3, 0], [-3, 0, -3, 0.0]])
    np.testing.assert_allclose(plant[0].predict(far), [10, -8], atol=1.8)


def test_a_lost_sensor_is_made_up_from_the_others(plant):
    model, X, y = plant
    with pytest.warns(EmptyColumnWarning):
        assert model.score(X * [np.nan, 1, 1, 1], y) > 0.93


def test_a_saved_committee_gives_the_same_answers(plant, tmp_path):
    model, X = plant[0], plant[1].copy()
    X[::2, 0] = np.nan
    saestack.save(model, tmp_path / "model")
    loaded = saestack.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_given_layers_mean_one_network_and_so_does_the_time_before_fine_tuning(plant):
    model, X, y = plant
    assert {"stack", "linear", "trend"} < set(model.committee_.names)
    assert model.before_fine_tuning().committee_ is None
    assert regressor(X[:60], y[:60], hidden_layer_sizes=(8,)).committee_ is None


def test_threads_change_nothing_in_the_members(table):
    one, two = (AutoencoderClassifier(random_state=0, n_jobs=n).fit(*table) for n in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(table[0]), two.predict_proba(table[0]))


def test_further_batches_outweigh_the_members_and_a_warm_start_renews_them(rng):
    X = rng.normal(size=(150, 2))
    model = regressor(X, X[:, 0])
    assert model.set_params(warm_start=True).fit(X, X[:, 1]).score(X, X[:, 1]) > 0.9
    for _ in range(25):
        model.partial_fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.9


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_whether_a_cell_is_empty_is_a_feature(rng, wrap):
    X, is_empty = rng.normal(size=(600, 3)), rng.random(600) < 0.3
    X[is_empty, 1] = np.nan
    assert later_score(wrap(X), X[:, 0] + 3 * is_empty, 300) > 0.95


def test_every_label_of_many_counts(rng):
    town = np.concatenate([rng.permutation(150) for _ in range(8)])
    X = pd.DataFrame({"town": [f"T{number}" for number in town]})
    assert later_score(X, rng.normal(size=150)[town], 900) > 0.9


def test_columns_that_carry_nothing_are_ignored():
    assert later_score(*make_friedman1(1200, 60, noise=0.5, random_state=0), 700) > 0.83


def test_markers_do_not_flatten_the_real_values(rng):
    X, y = make_classification(900, 6, n_informative=3, flip_y=0, random_state=1)
    X[rng.random(X.shape) < 0.1] = -999
    assert AutoencoderClassifier(random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.8


def test_a_faint_band_is_found_beside_other_columns(rng):
    bands, amount = np.linspace(0, 1, 60), rng.normal(size=(200, 1))
    spectra = 0.1 * rng.normal(size=(200, 1)) + 1e-3 * amount * np.exp(-100 * (bands - 0.5) ** 2)
    X = np.hstack([spectra + 1e-4 * rng.normal(size=(200, 60)), rng.normal(size=(200, 2))])
    assert later_score(X, amount[:, 0], 80) > 0.9


def test_one_wild_target_is_pulled_in_and_reported():
    X, y = make_friedman1(600, 5, noise=0.5, random_state=0)
    y[3] *= 100
    with pytest.warns(TargetWarning, match="slip"):
        assert later_score(X, y, 300) > 0.85


def test_unlabelled_rows_place_a_boundary_between_clusters(rng):
    y = np.arange(1500) % 2
    X = rng.normal(size=(1500, 40)) + 0.6 * y[:, None]
    alone, helped = (
        AutoencoderClassifier(random_state=0).fit(X[:30], y[:30], X_unlabeled=others).score(X, y)
        for others in (None, X[30:])
    )
    assert helped > alone


@pytest.mark.parametrize("shape", [(40, 5), (8, 20)])
def test_the_linear_member_is_scikit_learns_ridge(rng, shape):
    X, y, weight = rng.normal(size=shape), rng.normal(size=(shape[0], 2)), rng.random(shape[0])
    found = Ridge(2)(Rows(Runner(), X, y, weight), None, np.log(0.3), rng).network
    decay = 0.3 * np.diag(np.cov(X.T, aweights=weight, ddof=0)).mean() * weight.sum()
    np.testing.assert_allclose(found.forward(X), ScikitRidge(decay).fit(X, y, weight).predict(X))


def test_chunked_rows_and_a_checkpoint_give_a_committee_too(table, tmp_path):
    X, y = pytest.importorskip("dask.array").from_array(table[0], (100, -1)), table[1]
    model = AutoencoderClassifier(random_state=0, checkpoint=tmp_path / "run")
    first = model.fit(X, y).predict_proba(X).compute()
    assert len(model.committee_.names) > 1
    assert np.mean(first.argmax(axis=1) == y) > 0.9
    np.testing.assert_allclose(model.fit(X, y).predict_proba(table[0]), first, atol=1e-5)


def test_ctrl_c_among_the_members_leaves_the_stack(table, monkeypatch, request):
    before = signal(SIGINT, default_int_handler)  # a background job starts out ignoring it
    request.addfinalizer(lambda: signal(SIGINT, before))
    learn = Ramps.learn
    monkeypatch.setattr(Ramps, "learn", lambda *rows: raise_signal(SIGINT) or learn(*rows))
    model = AutoencoderClassifier(random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table)
    assert model.committee_ is None
    assert model.score(*table) > 0.9


def test_the_weights_of_a_classifiers_members_read_as_shares(rng):
    X = rng.normal(size=(300, 12))
    model = AutoencoderClassifier(random_state=0).fit(X, X.sum(axis=1) + rng.normal(size=300) > 0)
    assert 0.7 < sum(model.committee_.weights) < 1.5


@pytest.mark.parametrize("device", [None, "cpu"])
def test_unlabelled_pictures_help_in_their_leading_directions(device):
    if device:
        pytest.importorskip("torch")
    X, y = load_digits(return_X_y=True)
    X = np.kron(X.reshape(-1, 8, 8) / 16, np.ones((2, 2))).reshape(len(X), -1)
    alone, helped = (
        AutoencoderClassifier((64,), device=device, random_state=0)
        .fit(X[:50], y[:50], X_unlabeled=others)
        .score(X[50:], y[50:])
        for others in (None, X[50:])
    )
    assert helped > alone + 0.03


def test_intervals_on_a_log_allow_for_its_hardest_stretch(rng):
    X = np.cumsum(rng.normal(size=(1200, 3)), axis=0)
    noise = rng.normal(size=1200) * np.repeat([1, 1, 4, 1, 1, 4], 200)
    y = 0.5 * X[:, 0] + noise
    model = AutoencoderRegressor(random_state=0).fit(X[:1000], y[:1000])
    low, high = model.predict_interval(X[1000:]).T
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) > 0.8
