"""The torch path, on a CUDA device where there is one. Some of it also runs on torch's CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from saestack import AutoencoderClassifier, SparseAutoencoder, TopKAutoencoder
from saestack.compute import device as devices
from saestack.compute.rows import Rows
from saestack.compute.runner import running
from saestack.data.sources import in_chunks
from saestack.errors import ParameterError

torch = pytest.importorskip("torch")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


@pytest.fixture(scope="module")
def many():
    """Enough rows for batches, and three classes."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(12_000, 3))
    return causes @ rng.normal(size=(3, 20)) + 0.1 * rng.normal(size=(12_000, 20)), causes.argmax(1)


@pytest.fixture
def uploaded(monkeypatch):
    """The bytes of each array that is copied to a device."""
    upload, sizes = devices.upload, []

    def counted(array, device):
        sizes.append(array.nbytes)
        return upload(array, device)

    monkeypatch.setattr(devices, "upload", counted)
    return sizes


@on_each_device
def test_loss_and_gradient_are_numpys(many, device):
    X, weight = many[0], np.random.default_rng(1).random(12_000)
    model = SparseAutoencoder(9, max_iter=2, dtype="float64", random_state=0).fit(X)
    expected, found = (
        model.objective(X, weight),
        model.set_params(device=device).objective(X, weight),
    )
    assert found.total == pytest.approx(expected.total, rel=1e-12)
    for ours, numpys in zip(found.coef_gradients, expected.coef_gradients, strict=True):
        assert_allclose(ours, numpys, atol=1e-12)


@on_each_device
def test_an_epoch_of_batches_has_each_row_once_for_one_upload(device, uploaded):
    numbers = np.arange(1000.0)
    with running(device=device) as runner:
        rows = Rows(runner, numbers[:, None], -numbers).cached().take(np.arange(0, 1000, 2))
        uploaded.clear()
        batches = rows.batches(50, np.random.default_rng(0))
        blocks = [next(batches).block() for _ in range(10)]
    assert len(uploaded) == 1
    assert all((block.x[:, 0] == -block.y).all() for block in blocks)
    assert sorted(torch.cat([block.x[:, 0] for block in blocks]).tolist()) == [*range(0, 1000, 2)]


@on_each_device
@pytest.mark.parametrize("fits", [True, False])
def test_a_file_is_uploaded_once_if_it_fits(device, fits, uploaded, monkeypatch):
    X = np.random.default_rng(0).random((20_000, 8))
    if not fits or device == "cpu":
        monkeypatch.setattr(devices, "room", lambda device: fits * X.nbytes)
    with running(device=device) as runner:
        rows = Rows(runner, in_chunks(X), prepare=np.sqrt, room=0).cached()
        for _ in range(3):
            total = rows.sum(lambda block: {"x": block.x.sum()}, 1)["x"]
            assert float(total) == pytest.approx(np.sqrt(X).sum())
    assert round(sum(uploaded) / X.nbytes) == (1 if fits else 3)


def test_what_a_device_cannot_do_is_said_plainly():
    with pytest.raises(ParameterError, match="no float64"):
        devices.upload(np.ones(3), torch.device("mps"))
    with pytest.raises(ParameterError, match="Upgrade it"), running(device="cpu"):
        raise NotImplementedError("The operator 'aten::_embedding_bag' is not implemented")


@needs_cuda
def test_each_estimator_learns_what_it_does_on_the_cpu(make, table):
    host, device = (make(device=name).fit(*table) for name in (None, "cuda"))
    X, y = np.tile(table[0], (200, 1)), np.tile(table[1], 200)
    if hasattr(host, "score"):
        assert device.score(X, y) == pytest.approx(host.score(X, y), abs=0.05)
    assert_allclose(device.transform(X), device.set_params(device=None).transform(X), atol=1e-4)


@needs_cuda
def test_noisy_batches_repeat_and_are_as_accurate(many):
    X, y = many

    def fit(device):
        noise = {"masking_noise": 0.1, "fine_tune_dropout": 0.1, "fine_tune_consistency": 1}
        model = AutoencoderClassifier((24,), device=device, random_state=0, **noise)
        return model.fit(X[:2000], y[:2000], 1 + y[:2000], X_unlabeled=X[2000:])

    first, again, host = map(fit, ("cuda", "cuda", None))
    assert first.coefs_[0].tobytes() == again.coefs_[0].tobytes()
    assert first.score(X, y) > host.score(X, y) - 0.02


@needs_cuda
def test_a_dictionary_from_a_file_is_as_good(many, tmp_path):
    np.save(path := tmp_path / "rows.npy", many[0])
    host, device = (
        TopKAutoencoder(64, 4, device=d, random_state=0).fit(path) for d in (None, "cuda")
    )
    assert device.score(path) == pytest.approx(host.score(path), abs=0.01)
    assert device.transform(path).shape == (12_000, 64)
