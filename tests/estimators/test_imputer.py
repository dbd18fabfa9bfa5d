import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import saestack
from saestack import AutoencoderImputer
from saestack.errors import EmptyColumnWarning, ParameterError
from saestack.network.distance import Distance
from saestack.network.layers import Layout
from saestack.network.mixture import Mixture
from saestack.network.restoring import Restorer


def curved(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n_rows))
    X = np.column_stack([a, b, a + b, a - b, a * b, a**2, np.sin(2 * b)])
    return X + 0.05 * rng.normal(size=X.shape)


def with_gaps(X, share=0.15):
    gaps = np.random.default_rng(1).random(X.shape) < share
    return X.mask(gaps) if isinstance(X, pd.DataFrame) else np.where(gaps, np.nan, X)


def imputer(**settings):
    return AutoencoderImputer(**{"random_state": 0, "max_iter": 8} | settings)


@pytest.fixture(scope="module")
def people():
    a, b, *_ = curved(600).T
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(50 * a), "D")
    return pd.DataFrame(
        {
            "name": [f"person {i}x" for i in range(600)],
            "a": a.astype(np.float32),
            "b": b,
            "count": pd.array(np.round(5 * abs(a)), "Int64"),
            "sign": np.sign(b),
            "colour": np.where(a > 0.5, "red", np.where(b > 0, "green", "blue")),
            "grade": pd.Categorical(np.digitize(a + b, [-1, 1]) * 10, ordered=True),
            "is_high": pd.array(a > 0, "boolean"),
            "day": days.tz_localize("UTC"),
            "typed_day": days.strftime("%d/%m/%Y"),
            "mass": [f"{value:.1f} kg" for value in 70 + 10 * b],
        }
    ).set_axis(np.arange(600)[::-1] // 2)


@parametrize_with_checks([AutoencoderImputer((8,))])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_curved_relations_are_filled_far_better_than_by_the_median():
    model, fresh = imputer().fit(with_gaps(curved(1500))), curved(500, 2)
    gaps = np.isnan(with_gaps(fresh))
    misses = (model.transform(with_gaps(fresh)) - fresh) / fresh.std(axis=0)
    rmse = np.sqrt(np.mean(misses[gaps] ** 2))
    assert rmse < 0.3  # a linear guess gives about 0.65
    assert not misses[~gaps].any()
    assert model.errors_["numbers"] == pytest.approx((rmse, 1), abs=0.15)


def test_the_error_is_sound_when_the_held_out_rows_are_alike_in_a_column():
    X = curved(200)
    X[:, :5] = np.append([7.7, -5], [0.3] * 198)[:, None] + np.arange(5) / 7
    assert all(imputer(random_state=s, max_iter=1).fit(X).errors_["numbers"][0] < 2 for s in (0, 1))


def test_far_more_columns_than_rows_are_filled():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 600))
    misses = (imputer(max_iter=2).fit_transform(with_gaps(X)) - X)[np.isnan(with_gaps(X))]
    assert np.sqrt(np.mean(misses**2)) < 0.4 * X.std()


def test_one_wild_cell_spoils_no_other_row():
    X = curved(400)
    holed = with_gaps(X)
    holed[0, 2] = 3e38
    misses = (imputer().fit_transform(holed) - X)[1:][np.isnan(holed[1:])]
    assert np.sqrt(np.mean(misses**2)) < 0.6


def test_unrelated_columns_get_about_their_mean():
    X = np.random.default_rng(0).normal(size=(200, 6))
    gaps = np.isnan(with_gaps(X))
    assert np.sqrt(np.mean(imputer().fit_transform(with_gaps(X))[gaps] ** 2)) < 0.35


def test_a_table_keeps_its_types_and_cells_and_gets_values_that_its_columns_can_hold(people):
    holed = with_gaps(people)
    before, model = holed.copy(), imputer()
    filled = model.fit_transform(holed)
    pd.testing.assert_frame_equal(holed, before)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert filled.isna().any().tolist() == [True] + [False] * 10  # names can't be guessed
    assert filled["count"].between(0, people["count"].max()).all()
    assert set(filled["sign"]) == {-1, 1}
    assert (filled["day"] == filled["day"].dt.floor("D")).all()
    assert filled["typed_day"].str.fullmatch(r"\d\d/\d\d/202\d").all()
    assert filled["mass"].str.fullmatch(r"[\d.]+ kg").all()
    for name in "colour", "grade", "is_high":
        assert (filled[name] == people[name])[holed[name].isna().array].mean() > 0.8
    wrong, with_commonest = model.errors_["categories"]
    assert wrong < with_commonest / 2


@pytest.mark.filterwarnings("ignore::saestack.errors.DataWarning")
def test_a_later_row_may_be_empty_reordered_or_have_a_new_label(people):
    model = imputer().fit(people)
    row = people[:1].assign(colour=np.nan, grade=None, b=None).iloc[:, ::-1]
    filled = model.transform(row)
    assert filled.columns.equals(people.columns)
    assert filled["colour"].item() == people["colour"].iloc[0]
    assert filled["b"].item() == pytest.approx(people["b"].iloc[0], abs=0.2)
    assert model.transform(row.assign(colour="pink"))["colour"].item() == "pink"
    assert model.transform(pd.DataFrame(np.nan, [0], people.columns[1:])).notna().all(axis=None)


def test_an_array_may_hold_text(people):
    cells = with_gaps(people[["a", "b", "colour"]]).to_numpy(object)
    filled = imputer().fit_transform(cells)
    assert filled.dtype == object
    assert set(filled[:, 2]) == {"red", "green", "blue"}


def test_rare_labels_are_never_the_answer():
    labels = [f"rare {i}x" for i in range(150)] + ["usual"] * 100 + ["other"] * 50 + [None] * 30
    frame = pd.DataFrame({"x": curved(330)[:, 0], "label": labels})
    assert set(imputer().fit_transform(frame)["label"][300:]) <= {"usual", "other"}


def test_a_column_with_no_value_stays_empty():
    X = with_gaps(curved(100))
    X[:, 2] = np.nan
    with pytest.warns(EmptyColumnWarning, match="stay empty"):
        filled = imputer().fit_transform(X)
    assert np.isnan(filled).any(axis=0).tolist() == (np.arange(7) == 2).tolist()


@pytest.mark.parametrize("n_rows", [1, 2, 12])
def test_tiny_tables_are_filled(n_rows):
    model = imputer().fit(curved(n_rows))
    assert np.isfinite(model.transform(with_gaps(curved(40, 1), 0.5))).all()


def test_it_feeds_a_pipeline():
    X = curved(400)
    pipeline = make_pipeline(imputer(), LinearRegression()).fit(with_gaps(X), X[:, 2])
    assert pipeline.score(with_gaps(X), X[:, 2]) > 0.97


@pytest.mark.parametrize("kind", ["file", "dask"])
def test_rows_on_disk_or_in_shards_are_filled_as_in_memory(kind, tmp_path):
    X = with_gaps(curved(600))
    np.save(source := tmp_path / "X.npy", X)
    if kind == "dask":
        source = pytest.importorskip("dask.array").from_array(X, chunks=(200, 7))
    model = imputer().fit(source)
    np.testing.assert_allclose(np.asarray(model.transform(source)), model.transform(X), atol=1e-3)


def test_a_saved_imputer_fills_alike_and_holds_no_training_row(tmp_path):
    X = np.tile(curved(40), (10, 1))
    saestack.save(model := imputer().fit(X), tmp_path / "m.safetensors")
    loaded = saestack.load(tmp_path / "m.safetensors")
    np.testing.assert_array_equal(loaded.transform(with_gaps(X)), model.transform(with_gaps(X)))
    arrays = load_file(tmp_path / "m.safetensors").values()
    stored = np.vstack([each.reshape(-1, 7) for each in arrays if each.shape[-1:] == (7,)])
    assert model.mixtures_
    assert cdist(stored, np.vstack([X, model.scaling_.transform(X)])).min() > 1e-3


def test_what_an_imputer_cannot_do_is_refused_by_name(tmp_path):
    model = imputer().fit(X := curved(50))
    with pytest.raises(ValueError, match="imputer"):
        saestack.export.export(model, tmp_path / "m.npz")
    with pytest.raises(ValueError, match="imputer"):
        saestack.plots.write_report(model, X, path=tmp_path / "report.html")
    with pytest.raises(ValueError, match="infinity in column 0"):
        model.transform([[np.inf, *X[0, 1:]]])
    with pytest.raises(ParameterError, match="scaling must be"):
        imputer(scaling="pca").fit(X)


def test_the_gradient_of_the_typed_loss_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    x = np.hstack([curved(30)[:, :2], np.eye(3)[rng.integers(3, size=30)]])
    restorer = Restorer(Distance.of(x), np.array([0, 1, 2, 2, 2]), np.arange(5) < 2)
    x = restorer.hide(x, 0.1, rng)
    shown, layout = restorer.hide(x, 0.4, rng), Layout((10, 4, 5), ("tanh", "linear"))
    theta, step = rng.normal(size=(2, 69)) * [[0.5], [1e-6]]
    up, down = (restorer.gradient(layout, theta + move, x, shown)[0] for move in (step, -step))
    assert restorer.gradient(layout, theta, x, shown)[1] @ step == pytest.approx(
        (up - down) / 2, 1e-5, 0
    )


def test_a_mixture_fills_gaps_with_its_conditional_mean():
    mixture, row = Mixture.learn(curved(300), 4, np.random.default_rng(0)), curved(1, 1)[0]
    weights, guesses = [], []
    for mean, precision, level in zip(*vars(mixture).values(), strict=True):
        covariance = np.linalg.inv(precision)
        seen = multivariate_normal(mean[2:], covariance[2:, 2:])
        weights.append(np.exp(level) * np.linalg.det(covariance) ** 0.5 * seen.pdf(row[2:]))
        guesses.append(mean[:2] + covariance[:2, 2:] @ np.linalg.solve(seen.cov, (row - mean)[2:]))
    filled = mixture.filled(np.array([[np.nan, np.nan, *row[2:]]]))
    np.testing.assert_allclose(filled[0, :2], np.average(guesses, 0, weights))
