import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from saestack import SparseAutoencoder

METHODS = ("auto", "common", "minmax", "standard", "robust", "pca", "zca")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return rng.normal(size=(500, 4)) @ (np.eye(4) + 0.4 * rng.random((4, 4)))


def learn(X, method="auto", sample_weight=None, **settings):
    model = SparseAutoencoder(2, scaling=method, max_iter=1, random_state=0, **settings)
    return model.fit(X, sample_weight=sample_weight).scaling_


@pytest.mark.parametrize(
    ("method", "peer"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_the_plain_methods_are_scikit_learns(X, method, peer):
    np.testing.assert_allclose(learn(X, method).transform(X), peer().fit_transform(X), atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_undone_on_output(X, method):
    X[:, 1], X[:, 2] = np.exp(3 * X[:, 1]), 7
    scaling = learn(X, method)
    np.testing.assert_allclose(scaling.inverse_transform(scaling.transform(X)), X, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("factor", "offset"), [(1e30, 0), (1e-30, 0), (1e200, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing_even_in_float32(X, method, factor, offset):
    moved = X * factor + offset
    found = learn(moved, method).transform(moved, np.float32)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, learn(X, method).transform(X), atol=1e-4)


def test_mixed_units_give_the_same_model(X):
    mixed = X * [1e30, 1e-30, 1e-3, 1] + [0, 0, 1e6, -40]
    plain, other = (SparseAutoencoder(6, random_state=0).fit(rows) for rows in (X, mixed))
    assert other.score(mixed) == pytest.approx(plain.score(X), abs=0.01)
    assert (np.std(other.reconstruct(mixed) - mixed, axis=0) < 0.5 * mixed.std(axis=0)).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.float16, np.float32, bool])
def test_any_type_of_number_scales_as_float64_does(X, dtype):
    narrow = X > 0 if dtype is bool else (40 * X).clip(-127, 127).astype(int).astype(dtype)
    wide = narrow.astype(np.float64)
    np.testing.assert_allclose(
        learn(narrow).transform(narrow, np.float32), learn(wide).transform(wide), atol=1e-5
    )


@pytest.mark.parametrize("method", ["auto", "standard", "minmax"])
@pytest.mark.parametrize("value", [0, 0.3, -1e12])
def test_a_constant_column_is_silent_even_with_rounding_error(X, method, value):
    X[:, 0] = value
    X[::2, 0] = np.nextafter(value, 2 * value)
    assert abs(learn(X, method).transform(X)[:, 0]).max() < 1e-6


def test_heavy_tails_and_one_wild_value_do_not_drown_the_other_rows(X):
    X[:, 0], X[3, 1] = np.exp(4 * X[:, 0]), 1e9
    scaled = learn(X).transform(X)
    low, high = np.quantile(scaled, [0.1, 0.9], axis=0)
    assert (high - low > 0.5).all()
    assert abs(scaled).max() < 50
    np.testing.assert_array_equal(scaled.argsort(axis=0), X.argsort(axis=0))


def test_a_rare_flag_is_not_blown_up():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    X[:, 1] = np.arange(20_000) == 77
    assert 0.9 < np.ptp(learn(X).transform(X)[:, 1]) < 10


def test_pixels_keep_one_scale_unless_a_column_is_in_other_units():
    pixels = load_digits().data
    np.testing.assert_allclose(learn(pixels).transform(pixels), pixels / 16)
    table = np.column_stack([pixels, np.linspace(0, 1e-3, len(pixels))])
    assert learn(table).transform(table)[:, -1].std() > 0.2


@pytest.mark.parametrize("method", ["standard", "zca"])
def test_weights_count_as_repeats(X, method):
    counts = np.arange(len(X)) % 3
    X[counts == 0] = 1e6
    weighted, repeated = learn(X, method, counts), learn(X.repeat(counts, axis=0), method)
    np.testing.assert_allclose(weighted.transform(X), repeated.transform(X), rtol=1e-7, atol=1e-9)


def test_whitening_decorrelates_and_zca_stays_with_the_columns(X):
    pca, zca = learn(X, "pca"), learn(X, "zca")
    for scaling in (pca, zca):
        np.testing.assert_allclose(np.cov(scaling.transform(X).T), np.eye(4), atol=0.06)
    np.testing.assert_allclose(zca.rotation, zca.rotation.T, atol=1e-12)
    leading = (X - X.mean(axis=0)) @ np.linalg.svd(X - X.mean(axis=0), False)[2][0]
    assert abs(np.corrcoef(pca.transform(X)[:, 0], leading)[0, 1]) == pytest.approx(1)


def test_whitening_does_not_blow_up_a_direction_with_no_variance(X):
    X[:, 3] = X[:, 0]
    assert abs(learn(X, "zca").transform(X + np.array([0, 0, 0, 0.01]))).max() < 6


def test_whitening_refuses_a_matrix_too_large_to_hold():
    with pytest.raises(ValueError, match="scaling='standard'"):
        learn(np.random.default_rng(0).random((5, 20_000)), "zca")


def test_a_bounded_decoder_gets_data_that_it_can_reach(X):
    scaled = learn(X, decoder="sigmoid").transform(X)
    assert (scaled.min(), scaled.max()) == pytest.approx((0, 1))


def test_a_no_data_marker_leaves_the_real_values_their_spread(X):
    marked = np.vstack([X, np.full(4, -3.4e38)])
    assert learn(marked).transform(X).std(axis=0).min() > 0.6


def test_values_at_the_end_of_float64_are_refused(X):
    X[0, 2], X[1, 2] = 1.7e308, -1.7e308
    with pytest.raises(ValueError, match=r"column 2.*missing data"):
        learn(X)


def test_whitening_leaves_the_noise_of_pixels_quiet():
    rng = np.random.default_rng(0)
    noise = 0.01 * rng.normal(size=(2000, 64))
    pixels = np.clip(rng.uniform(-0.1, 1.1, (2000, 1)) + noise, 0, 1)
    variances = learn(pixels, "pca").transform(pixels).var(axis=0)
    assert variances[0] > 0.9
    assert variances[1:].sum() < 0.1
