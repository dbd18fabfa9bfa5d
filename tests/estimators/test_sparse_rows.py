"""Sparse matrices give what their dense copies would, without ever being made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import saestack
from saestack import AutoencoderClassifier, SparseAutoencoder, StackedAutoencoder
from saestack.compute.sparse import SparseBlock
from saestack.network.noise import Noise
from saestack.network.spectrum import principal_directions


def topics(n_rows, n_words, length=30, seed=0):
    """Counts of words, a third of which come from each row's topic."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 4
    words = rng.integers(n_words, size=(n_rows, length))
    words[:, ::3] = words[:, ::3] % 40 + 40 * y[:, None]
    places = np.arange(n_rows).repeat(length), words.ravel()
    return sparse.csr_array((np.ones(words.size, int), places), (n_rows, n_words)), y


@pytest.mark.parametrize("seed", range(5))
def test_a_block_follows_numpy(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(2, 9, size=2)
    stored = sparse.random_array((m, n), density=0.3, rng=rng)
    row, column, a, w = (rng.normal(size=shape) for shape in (n, (m, 1), (m, 2), (2, n)))
    block = (SparseBlock.product(a, w) - (SparseBlock.of(stored) - row) / row) * column
    dense = (a @ w - (stored.toarray() - row) / row) * column
    assert isinstance(block, SparseBlock)
    for formula in (
        lambda x: x[[1, 0]] * 2,
        lambda x: x @ w.T,
        lambda x: a.T @ x,
        lambda x: x.T @ x,
        lambda x: np.tanh(x) + x,
        lambda x: x.max(axis=0) - x.min(axis=0) + x.mean(axis=0),
    ):
        np.testing.assert_allclose(formula(block), formula(dense), atol=1e-9)
    np.testing.assert_allclose(block.column_squares(column[:, 0]), column[:, 0] @ dense**2)


def test_masking_drops_its_share_of_the_non_zeros_and_keeps_the_mean():
    x = SparseBlock.of(topics(500, 300)[0].astype(float))
    noisy = Noise(masking=0.6)(x, (0,))
    assert noisy.stored.nnz / x.stored.nnz == pytest.approx(0.4, abs=0.02)
    kept = np.asarray(noisy) != 0
    np.testing.assert_allclose(np.asarray(noisy)[kept], np.asarray(x)[kept] / 0.4)


@pytest.mark.parametrize("scaling", [None, "counts", "sparse", "standard", "robust", "pca"])
def test_sparse_and_dense_rows_give_the_same_numbers(scaling):
    X, _ = topics(120, 200)
    weight = np.random.default_rng(0).random(120)
    settings = {"scaling": scaling, "decoder": "linear", "dtype": "float64", "random_state": 0}
    model, twin = (SparseAutoencoder(5, max_iter=3, **settings).fit(x) for x in (X, X.toarray()))
    np.testing.assert_allclose(model.scaling_.scale, twin.scaling_.scale)
    found, expected = model.objective(X, weight), model.objective(X.toarray(), weight)
    assert found.total == pytest.approx(expected.total, rel=1e-10)
    for gradient, dense in zip(found.coef_gradients, expected.coef_gradients, strict=True):
        np.testing.assert_allclose(gradient, dense, atol=1e-10)
    for method in (model.transform, model.reconstruct, model.score):
        np.testing.assert_allclose(method(X), method(X.toarray()), atol=1e-9)
    assert model.check_gradient(X) < 1e-6


def test_values_stored_in_parts_are_added_up_and_left_as_they_were():
    X = sparse.csr_array(([1.0, 2.0, 4.0, 1.0], [0, 0, 1, 1], [0, 3, 4]), (2, 3))
    model = SparseAutoencoder(2, max_iter=1, random_state=0).fit(X)
    np.testing.assert_allclose(model.transform(X), model.transform(X.toarray()), rtol=1e-6)
    assert X.nnz == 4


@pytest.mark.parametrize(
    "model",
    [SparseAutoencoder(8), StackedAutoencoder((12, 6)), AutoencoderClassifier((8,))],
    ids=lambda model: type(model).__name__,
)
def test_wide_rows_are_never_made_dense(model):
    X, y = topics(2000, 20_000)
    tracemalloc.start()
    codes = model.set_params(random_state=0, n_jobs=1).fit(X, y).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 20_000 * 4 / 2
    assert cross_val_score(KNeighborsClassifier(), codes, y).mean() > 0.95


def test_default_codes_of_counts_are_as_good_as_lsa():
    X, y = topics(800, 3000, length=12)
    model = SparseAutoencoder(8, random_state=0).fit(X)
    assert (model.scaling_.method, model.decoder_, model.masking_noise_) == (
        "counts",
        "linear",
        0.6,
    )
    lsa = TruncatedSVD(8, random_state=0).fit_transform(X)
    ours, theirs = (
        cross_val_score(KNeighborsClassifier(), z, y) for z in (model.transform(X), lsa)
    )
    assert ours.mean() > theirs.mean() - 0.01


def test_principal_directions_find_a_faint_signal_among_noisy_columns():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1000, 2000))
    x[:, :4] *= 2.2  # their eigenvalues end a quarter above the noise's largest
    exact = np.linalg.eigh(x @ x.T)[1][:, -4:].T @ x
    found = principal_directions(x, 8, rng)
    assert np.square(exact @ found).sum() > 0.7 * np.square(exact).sum()


def test_a_given_penalty_means_the_plain_objective():
    model = SparseAutoencoder(4, weight_decay=1e-3, max_iter=2).fit(topics(100, 1500)[0])
    assert (model.masking_noise_, model.weight_decay_) == (0, 1e-3)


def test_counts_are_shares_of_their_row(tmp_path):
    X = sparse.vstack([topics(200, 200)[0], sparse.csr_array((1, 200))], "csr")
    saestack.save(SparseAutoencoder(6, max_iter=20, random_state=0).fit(X), tmp_path / "m")
    model, dense = saestack.load(tmp_path / "m"), X.toarray()
    totals = dense.sum(axis=1, keepdims=True)
    expected = np.log1p(8 * np.median(totals) * dense / totals.clip(1))
    np.testing.assert_allclose(model.scaling_.transform(X), expected)
    np.testing.assert_allclose(model.scaling_.inverse_transform(expected, dense), dense, atol=1e-9)
    np.testing.assert_allclose(model.transform(3 * X), model.transform(X), atol=1e-6)
    assert not model.reconstruct(X)[-1].any()
    with pytest.raises(ValueError, match="negative"):
        model.transform(-X)


def test_one_column_in_other_units_does_not_drown_the_rest():
    X, y = topics(400, 200)
    income = np.random.default_rng(0).normal(5e4, 1e4, (400, 1))
    X = sparse.hstack([X > 0, income], "csr")
    model = SparseAutoencoder(6, max_iter=20, random_state=0).fit(X)
    assert model.scaling_.method == "sparse"
    assert cross_val_score(KNeighborsClassifier(), model.transform(X), y).mean() > 0.95


def test_weights_that_no_memory_holds_are_refused():
    X = sparse.csr_array((np.ones(3), ([0, 1, 2], [0, 1, 2])), (1000, 2 * 10**6))
    with pytest.raises(ValueError, match=r"2,000,000 columns needs about [\d,]+ GB"):
        SparseAutoencoder(10**6).fit(X)


def test_a_checkpoint_knows_other_sparse_rows(tmp_path):
    model = SparseAutoencoder(4, max_iter=2, checkpoint=tmp_path / "c", random_state=0)
    model.fit(topics(60, 200)[0])
    with pytest.raises(ValueError, match="X differs"):
        model.fit(topics(60, 200, seed=1)[0])


def test_rows_of_few_counts_are_rebuilt_and_their_unit_is_nothing_to_the_scaling():
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.1, 1.2, (4, 800))
    counts = sparse.csr_array(rng.poisson(rates[rng.integers(4, size=500)]))
    model, of_shares = (
        SparseAutoencoder(8, scaling="counts", random_state=0).fit(counts * unit)
        for unit in (1, 0.01)
    )
    rebuilt = model.reconstruct(counts)
    assert r2_score(counts.toarray(), rebuilt, multioutput="variance_weighted") > 0.4  # of 0.5
    assert of_shares.scaling_.common_total == pytest.approx(model.scaling_.common_total)


@pytest.mark.parametrize("masking_noise", [0.0, 0.3])
@pytest.mark.parametrize("seed", range(6))
def test_j_stays_above_zero_where_the_rows_and_their_reconstruction_cancel(seed, masking_noise):
    X = sparse.csr_array(np.c_[np.ones((60, 30)), np.zeros((60, 60)), np.linspace(1e-5, 1e-4, 60)])
    model = SparseAutoencoder(2, masking_noise=masking_noise, max_iter=5, random_state=seed).fit(X)
    found, exact = (model.objective(rows).reconstruction for rows in (X, X.toarray()))
    assert found >= 0
    assert found == pytest.approx(exact, abs=1e-4)  # float32's rounding, of ‖x‖² = 30
