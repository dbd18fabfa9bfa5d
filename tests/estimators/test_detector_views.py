"""The detector on gaps, categories, faulty training rows and unequal noise."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist

import saestack
from saestack.data import Windows
from saestack.errors import FaultyRowsWarning
from saestack.network import atoms
from saestack.network.distance import Distance, drawn_gaps
from saestack.training.suspects import learn_screen

pytestmark = pytest.mark.filterwarnings("ignore::saestack.errors.DataWarning")
MIXING = np.random.default_rng(0).normal(size=(3, 12))


def plant(n_rows, seed, noise=0.2):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 3)) @ MIXING + noise * rng.normal(size=(n_rows, 12))


def fit(X, **settings):
    return saestack.AutoencoderOutlierDetector(random_state=0, max_iter=30, **settings).fit(X)


def flagged(model, X):
    return (model.predict(X) == -1).mean()


@pytest.fixture(scope="module")
def model():
    return fit(plant(1500, 1))


def test_a_dead_sensor_raises_no_alarm_hides_no_fault_and_gets_no_blame(model):
    X = plant(500, 2)
    X[:, 3] = np.nan
    assert 0.01 < flagged(model, X) < 0.08
    X[:, 7] += 1.5
    shares = model.column_shares(X)
    assert flagged(model, X) > 0.95
    assert (shares.argmax(axis=1) == 7).mean() > 0.95
    assert shares[:, 3].max() < 1e-9


@pytest.mark.parametrize("scaling", ["auto", "zca"])
def test_a_row_with_too_few_cells_is_never_normal(scaling):
    model, X = fit(plant(200, 1), scaling=scaling), plant(13, 2) / 10
    X[np.arange(12) < np.arange(13)[:, None]] = np.nan  # row i has i gaps
    assert model.predict(X)[[0, 7, 8, 9, 10, 11, 12]].tolist() == [1] + [-1] * 6
    assert np.isfinite(model.score_samples(X)).all()


def test_gaps_in_training_leave_the_false_alarms_near_the_rate_asked_for():
    rng, X, fresh = np.random.default_rng(0), plant(1500, 1), plant(1000, 2)
    X[rng.random(X.shape) < 0.2] = X[:30] = np.nan
    model = fit(X)
    assert 0.01 < flagged(model, fresh) < 0.1
    assert flagged(model, fresh + 1.5 * np.eye(12)[1]) > 0.9


@pytest.mark.parametrize("n_labels", [3, 150])
def test_a_new_label_is_flagged_and_blamed_but_a_rare_or_empty_one_is_not(n_labels):
    def table(n_rows, seed):
        labels = np.random.default_rng(seed).integers(n_labels, size=n_rows)
        return pd.DataFrame(plant(n_rows, seed)).assign(machine=[f"m{i}x" for i in labels])

    model, fresh = fit(table(1200, 1)), table(300, 2)
    assert flagged(model, fresh) < 0.12
    assert flagged(model, fresh.assign(machine=None)) < 0.12
    assert flagged(model, fresh.assign(machine="stranger")) == 1
    assert model.column_shares(fresh.assign(machine="stranger"))[:, 12:].sum(axis=1).min() > 0.99
    fresh[0] += 2
    assert flagged(model, fresh) > 0.9


@pytest.mark.parametrize("kind", ["one shift", "scattered spikes"])
def test_faulty_training_rows_are_left_out(kind):
    def faulty(X):
        rng = np.random.default_rng(len(X))
        return X + (
            MIXING[0, ::-1]
            if kind == "one shift"
            else 3 * rng.permutation(np.eye(12))[np.arange(len(X)) % 12]
        )

    X = plant(1000, 1)
    X[::20] = faulty(X[::20])
    with pytest.warns(FaultyRowsWarning, match=r"5\d of the 1,000"):
        model = fit(X, contamination=0.01)
    assert set(model.faulty_rows_) >= set(range(0, 1000, 20))
    assert flagged(model, faulty(plant(300, 2))) > 0.95
    assert flagged(model, plant(1000, 3)) < 0.04
    assert not len(fit(X, max_faulty=0).faulty_rows_)


@pytest.mark.parametrize(("n_idle", "n_left_out"), [(70, 70), (120, 0)])
def test_every_copy_of_an_idle_row_counts_towards_max_faulty(n_idle, n_left_out):
    X = np.random.default_rng(0).normal(size=(1000, 6))
    X[:n_idle] = -30
    screen = learn_screen(X, 0.08)
    assert (screen(X).sum() if screen else 0) == n_left_out


def test_a_long_tail_is_not_taken_for_faults():
    for seed in range(5):
        X = plant(1000, seed) / np.random.default_rng(seed).chisquare(3, (1000, 1)) ** 0.5
        assert not len(fit(X).faulty_rows_)


def test_rows_with_a_seldom_filled_column_are_not_taken_for_faults():
    X = plant(2000, 1)
    X[np.arange(2000) % 20 > 0, 5] = np.nan
    X[::20, 5] = np.random.default_rng(0).normal(size=100)
    assert not len(fit(X).faulty_rows_)


def test_a_noisy_mode_does_not_hide_a_fault_in_a_quiet_one():
    def mode(n_rows, seed, is_noisy):
        return (
            plant(n_rows, seed, 0.6) + 3 * MIXING[1, ::-1] if is_noisy else plant(n_rows, seed, 0.1)
        )

    X = np.random.default_rng(0).permutation(np.vstack([mode(800, 1, True), mode(800, 2, False)]))
    model = fit(X)
    assert flagged(model, mode(300, 3, False) + np.eye(12)[4]) > 0.9
    assert flagged(model, mode(500, 4, True)) < 0.15


def test_a_row_inside_a_ring_is_flagged():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 600)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) + 0.03 * rng.normal(size=(600, 2))
    assert flagged(fit(ring), 0.7 * ring) > 0.95


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("form", ["dates", "text", "seconds"])
def test_the_time_of_a_row_is_not_held_against_it(form, is_shuffled):
    seconds = 1.7e9 + np.random.default_rng(0).integers(3600, size=900).cumsum()
    dates = pd.to_datetime(seconds, unit="s")
    times = {"dates": dates, "text": dates.astype(str), "seconds": seconds}[form]
    frame = pd.DataFrame(plant(900, 1)).add_prefix("s").assign(time=times)
    model = fit(frame[:400].sample(frac=1, random_state=0) if is_shuffled else frame[:400])
    assert flagged(model, later := frame[700:]) < 0.15
    assert flagged(model, later.assign(s3=later["s3"] + 2)) > 0.9


def test_a_date_long_before_the_others_is_blamed_and_exports_alike(tmp_path):
    days = pd.to_timedelta(np.random.default_rng(0).integers(9000, size=300), "D")
    frame = pd.DataFrame(plant(300, 1)).add_prefix("s").assign(born=pd.Timestamp("1970") + days)
    model, odd = fit(frame), frame[:2].assign(born=pd.to_datetime(["1900", "2020"]))
    assert model.predict(odd).tolist() == [-1, 1]
    assert model.column_shares(odd)[:, 12].round().tolist() == [1, 0]
    saestack.export.export(model, tmp_path / "m.npz", encoded=True)
    with np.load(tmp_path / "m.npz") as w:
        exec(str(w["code"]), names := {"np": np, "w": w, "X": model.inputs_.matrix(odd)})
    np.testing.assert_allclose(names["score"], model.score_samples(odd), atol=1e-3)


@pytest.mark.parametrize("n_rows", [3, 6, 40, 300])
@pytest.mark.parametrize("copies", [1, 8])
def test_a_saved_detector_holds_no_training_row(n_rows, copies, tmp_path):
    X = plant(n_rows, 1)
    saestack.save(model := fit(np.tile(X, (copies, 1))), tmp_path / "m.safetensors")
    arrays = load_file(tmp_path / "m.safetensors").values()
    stored = np.vstack([each for each in arrays if each.shape[-1:] == (12,)])
    assert len(stored) > len(model.neighbourhood_.atoms)
    assert cdist(stored, np.vstack([X, model.scaling_.transform(X)])).min() > 0.05
    loaded = saestack.load(tmp_path / "m.safetensors")
    np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))


@pytest.mark.parametrize("window", [1, 5])
def test_the_plants_faults_are_found_and_a_biased_sensor_is_blamed(window, data_dir):
    normal, fresh, *faults = (
        np.loadtxt(data_dir / f"tennessee_eastman/{name}.dat")
        for name in ("d00", "d00_te", "d04_te", "d05_te")
    )
    windows = Windows(window).fit_transform
    model = fit(windows(normal.T), contamination=0.01)
    assert flagged(model, windows(fresh)) < 0.03
    assert min(flagged(model, windows(run)[165:]) for run in faults) > 0.99
    sensors = np.arange(52).repeat(18)
    X = windows(fresh)[:936] + np.tile(4 * normal.std(axis=1) * np.eye(52)[sensors], window)
    blamed = model.column_shares(X).reshape(-1, window, 52).sum(axis=1).argmax(axis=1)
    assert (blamed == sensors)[model.predict(X) == -1].mean() > 0.95


@pytest.mark.parametrize(("n_among", "count"), [(10, 17), (700, 5), (2047, 17), (5003, 5)])
def test_the_nearest_atoms_are_scipys(n_among, count):
    rng = np.random.default_rng(0)
    x, among = rng.normal(size=(30, 4)), rng.normal(size=(n_among, 4))
    expected = np.argsort(cdist(x, among), axis=1)[:, :count]
    np.testing.assert_array_equal(np.sort(atoms.nearest(x, among, count)), np.sort(expected))


def test_the_local_code_solves_its_ridge_problem(monkeypatch):
    monkeypatch.setattr(atoms, "STEPS", 12)
    points, row, known = plant(50, 1), plant(1, 2), np.arange(12) % 3 > 0
    code = atoms.LocalCode.of(row * known, points, known[None])
    near, weights = points[code.index[0]], code.weights[0]
    mean, covariance = weights @ near, np.cov(near.T, aweights=weights, bias=True)
    ridge = atoms.RIDGE * weights @ np.square(near - row)[:, known].sum(axis=1)
    seen = covariance[np.ix_(known, known)] + ridge * np.eye(8)
    expected = mean + covariance[:, known] @ np.linalg.solve(seen, (row[0] - mean)[known])
    np.testing.assert_allclose(code.rebuilt[0], expected, atol=1e-4)


@pytest.mark.parametrize("n_rows", [5, 500], ids=["low rank", "full rank"])
def test_gaps_take_their_conditional_mean(n_rows):
    distance = Distance.of(plant(n_rows, 1, 0.5))
    covariance = np.linalg.inv(distance.usual_precision(np.eye(12)))
    gaps, v = np.arange(12) < 4, plant(3, 2)
    expected = v[:, 4:] @ np.linalg.solve(covariance[4:, 4:], covariance[4:, :4])
    np.testing.assert_allclose(
        (v + distance.usual_precision.moves(v, gaps))[:, :4], expected, atol=1e-6
    )


def test_drawn_gaps_keep_the_noise_of_the_cells_they_replace():
    X, rng = plant(2000, 1), np.random.default_rng(0)
    filled = drawn_gaps(np.where(rng.random(X.shape) < 0.25, np.nan, X), rng)
    variances = (np.linalg.eigvalsh(np.cov(each.T)) for each in (filled, X))
    np.testing.assert_allclose(*variances, rtol=0.2)


def test_a_faint_direction_stays_faint_with_few_rows_for_each_column():
    rows = np.random.default_rng(0).normal(size=(800, 100))
    rows[:, 0] = rows[:, 1] + 0.02 * rows[:, 0]
    distance, fresh = Distance.cross_checked(rows[:160]), rows[160:]
    assert 70 < distance.squared(fresh).mean() < 130
    assert distance.squared(fresh + 0.5 * np.eye(100)[0]).mean() > 160
