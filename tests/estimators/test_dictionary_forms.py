"""Batch selection, nesting, and activations as people have them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

from saestack import SparseAutoencoder, TopKAutoencoder, load, save
from saestack.data import open_matrix


def uneven(n_rows, seed=0):
    """Rows that mix from 1 to 7 of 48 atoms, and so 4 on average."""
    atoms = np.random.default_rng(9).standard_normal((48, 32))
    rng = np.random.default_rng(seed)
    is_on = rng.random((n_rows, 48)).argsort() < rng.integers(1, 8, (n_rows, 1))
    X = is_on * rng.uniform(0.5, 1.5, is_on.shape) @ atoms
    return (X + 0.02 * rng.standard_normal(X.shape)).astype(np.float32)


def quick(**settings):
    return TopKAutoencoder(64, 4, **{"n_epochs": 8, "random_state": 0} | settings)


X, NEW = uneven(4000), uneven(1000, seed=1)


@pytest.fixture(scope="module")
def model():
    return quick(selection="batch").fit(X)


def test_batch_selection_fits_uneven_rows_better_with_as_many_units(model):
    counts = np.diff(model.transform(NEW).indptr)
    assert counts.mean() == pytest.approx(4, rel=0.1)
    assert counts.min() < 3 < 6 < counts.max()
    assert model.score(NEW) > quick().fit(X).score(NEW)


def test_a_rows_codes_follow_the_thresholds_whatever_its_neighbours(model):
    z = model.scaling_.transform(NEW) @ model.coefs_[0] + model.intercepts_[0]
    expected = np.where(z > model.thresholds_, z, 0)
    assert_allclose(model.transform(NEW).toarray(), expected, atol=1e-5)
    assert_allclose(model.transform(NEW[:1]).toarray(), expected[:1], atol=1e-5)
    crowded = model.transform(np.vstack([NEW[:5], 10 * X]))
    assert_allclose(crowded[:5].toarray(), expected[:5], atol=1e-5)
    assert crowded.indices.dtype == np.int32


def test_rows_that_wake_no_unit_are_rebuilt_as_the_offset():
    weights, biases = (np.eye(3), np.eye(3)), (np.zeros(3), np.ones(3))
    model = TopKAutoencoder.from_weights(weights, biases, thresholds=5)
    assert model.transform(np.eye(3)).nnz == 0
    assert_array_equal(model.reconstruct(np.eye(3)), np.ones((3, 3)))


def test_thresholds_are_saved(model, tmp_path):
    save(model, tmp_path / "m.safetensors")
    loaded = load(tmp_path / "m.safetensors")
    assert (loaded.k_, loaded.selection) == (4, "batch")
    assert_array_equal(loaded.transform(NEW).toarray(), model.transform(NEW).toarray())


@pytest.mark.parametrize("selection", ["row", "batch"])
def test_each_leading_part_of_a_nested_dictionary_rebuilds_the_rows(selection):
    def error(model, width):
        codes = model.transform(NEW).toarray() * (np.arange(64) < width)
        return np.square(model.inverse_transform(codes) - NEW).mean()

    plain, nested = (quick(selection=selection, nested=n).fit(X) for n in (None, (8, 32)))
    assert error(nested, 64) < error(nested, 32) < error(nested, 8) < error(plain, 8)
    assert error(nested, 32) < 0.9 * error(plain, 32)


def test_a_nested_dictionary_finds_the_parents_that_children_absorb_in_a_plain_one():
    rng = np.random.default_rng(0)
    parents = rng.random((10_000, 16)) < 1 / 8
    children = (rng.integers(4, size=(10_000, 16, 1)) == np.arange(3)) & parents[..., None]
    is_on = np.hstack([parents, children.reshape(10_000, -1)])
    rows = is_on * rng.normal(1, 0.05, is_on.shape)

    def found(**form):
        fires = quick(n_epochs=15, **form).fit_transform(rows).toarray() > 0
        f1 = (2.0 * parents.T) @ fires / (parents.sum(axis=0)[:, None] + fires.sum(axis=0))
        return np.mean(f1.max(axis=1) > 0.9)

    assert found() < 0.3
    assert found(selection="batch", nested=(16,)) > 0.7


def test_the_last_width_is_the_default_size():
    assert TopKAutoencoder(nested=[4, 20], n_epochs=1).fit(X).n_components_ == 20


@pytest.mark.parametrize("scaling", ["auto", "standard", "zca"])
def test_subtracting_code_times_component_removes_a_unit(scaling):
    rows = 150 * X[:500].clip(0)  # as after a ReLU, where reconstructions stray below zero
    model = quick(scaling=scaling, n_epochs=1).fit(rows)
    codes = model.transform(rows).toarray()
    unit = codes.sum(axis=0).argmax()
    ablated = model.reconstruct(rows) - codes[:, [unit]] * model.components_[unit]
    codes[:, unit] = 0
    assert_allclose(ablated, model.inverse_transform(codes), atol=0.01)


def test_a_curved_scaling_has_no_components():
    model = quick(scaling="robust", n_epochs=1).fit(np.exp(X[:500]))
    with pytest.raises(AttributeError, match="depends on the row"):
        model.components_  # noqa: B018


@pytest.mark.parametrize("selection", ["row", "batch"])
def test_a_few_huge_rows_neither_flatter_the_fit_nor_spoil_it(selection):
    loud = X.copy()
    loud[::100] += 60 * np.random.default_rng(0).standard_normal(32)
    model, usual = quick(selection=selection).fit(loud), np.delete(loud, np.s_[::100], 0)
    errors = np.square(model.reconstruct(usual) - usual).mean()
    explained = 1 - errors / usual.var(axis=0).mean()
    assert model.score(loud) == pytest.approx(explained, abs=1e-4)
    assert model.diagnostics_[0].variance_explained == pytest.approx(explained, abs=0.02)
    assert explained > quick(selection=selection).fit(X).score(usual) - 0.05


def as_npy(sequences, folder):
    np.save(folder / "a.npy", sequences)
    return folder / "a.npy"


def as_safetensors(sequences, folder):
    save_file({"hidden": sequences, "positions": np.arange(3)}, folder / "a.safetensors")
    return str(folder / "a.safetensors")


def as_hdf5(sequences, folder):
    file = pytest.importorskip("h5py").File(folder / "a.h5", "w")
    return file.create_dataset("a", data=sequences, chunks=(3, 10, 32))


def as_dask(sequences, folder):
    return pytest.importorskip("dask.array").from_array(sequences, chunks=(7, -1, -1))


def as_tensor(sequences, folder):
    return pytest.importorskip("torch").tensor(sequences, requires_grad=True)


@pytest.mark.parametrize(
    "store", [lambda array, _: array, as_npy, as_safetensors, as_hdf5, as_dask, as_tensor]
)
def test_each_token_of_a_batch_of_sequences_is_a_row(store, model, tmp_path):
    sequences = store(NEW.reshape(20, 50, 32), tmp_path)
    assert_allclose(model.transform(sequences).toarray(), model.transform(NEW).toarray(), atol=1e-5)
    fitted = quick(n_epochs=1).fit(sequences)
    assert (fitted.n_samples_seen_, fitted.n_features_in_) == (1000, 32)


def test_an_attention_mask_leaves_padding_out():
    sequences, mask = NEW.reshape(20, 50, 32).copy(), np.tile(np.arange(50) < 30, (20, 1))
    sequences[~mask] = 9
    masked, cut = quick(n_epochs=1), quick(n_epochs=1).fit(sequences[:, :30])
    masked.fit(sequences, sample_weight=mask)
    assert masked.score(sequences, sample_weight=mask) == pytest.approx(
        cut.score(sequences[mask]), abs=0.02
    )
    assert masked.n_samples_seen_ == 600


def test_a_model_of_whole_pictures_still_reads_a_stack_of_them(tmp_path):
    path = as_npy(NEW.reshape(1000, 4, 8), tmp_path)
    model = quick(n_epochs=1).fit(open_matrix(path))
    assert_allclose(model.reconstruct(path), model.reconstruct(NEW), atol=1e-4)


def test_bfloat16_is_read_as_the_numbers_that_it_holds(model, tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    halves = torch.tensor(NEW).bfloat16()
    save_file({"hidden": halves}, tmp_path / "a.safetensors")
    for each in model, SparseAutoencoder(4, max_iter=2).fit(halves):
        expected = each.reconstruct(halves.float().numpy())
        assert_allclose(each.reconstruct(halves), expected, atol=1e-5)
        assert_allclose(each.reconstruct(tmp_path / "a.safetensors"), expected, atol=1e-5)


def test_a_saved_model_is_not_taken_for_data(model, tmp_path):
    save(model, tmp_path / "m.safetensors")
    with pytest.raises(ValueError, match="a saved model, not data"):
        model.transform(tmp_path / "m.safetensors")


def test_bfloat16_products_train_as_good_a_model():
    pytest.importorskip("torch")
    settings = {"selection": "batch", "nested": (16,), "n_epochs": 3}
    exact = quick(**settings).fit(X)
    mixed = quick(device="cpu", mixed_precision=True, **settings).fit(X)
    assert mixed.coefs_[0].dtype == np.float32
    assert mixed.score(NEW) == pytest.approx(exact.score(NEW), abs=0.03)
    assert mixed.transform(NEW).nnz == pytest.approx(4000, rel=0.1)
