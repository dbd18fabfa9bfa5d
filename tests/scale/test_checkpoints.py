import errno
import multiprocessing
import time

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits

from saestack import AutoencoderClassifier, SparseAutoencoder, TopKAutoencoder, load, save
from saestack.training import checkpoint

X, y = load_digits(return_X_y=True)
DECAY = 1e-3  # under which J has a minimum that every run reaches


class Killed(BaseException):
    pass


def fit_until_killed(model, n_writes, monkeypatch):
    update, left = checkpoint.Checkpoint.update, iter(range(n_writes))

    def update_or_die(*args, **kwargs):
        if next(left, None) is None:
            raise Killed
        update(*args, **kwargs | {"at_once": True})

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(checkpoint.Checkpoint, "update", update_or_die)
        model.fit(X, y)


@pytest.mark.parametrize("n_writes", [1, 9, 25])
@pytest.mark.parametrize("settings", [{}, {"masking_noise": 0.1}, {"solver": "lbfgs"}], ids=str)
def test_a_resumed_layer_ends_as_low(settings, n_writes, tmp_path, monkeypatch):
    model = SparseAutoencoder(20, weight_decay=DECAY, max_iter=150, random_state=0, **settings)
    whole = clone(model).fit(X)
    n_writes = min(n_writes, whole.n_iter_ - 2)
    fit_until_killed(model.set_params(checkpoint=tmp_path / "run"), n_writes, monkeypatch)
    model.fit(X)
    np.testing.assert_array_equal(
        model.history_["loss"][:n_writes], whole.history_["loss"][:n_writes]
    )
    assert model.objective(X).total < 1.01 * whole.objective(X).total


def test_a_large_fit_resumes_in_each_phase(tmp_path, monkeypatch):
    rows = np.tile(X, (14, 1))
    model = SparseAutoencoder(32, weight_decay=DECAY, random_state=0, checkpoint=tmp_path / "run")
    update, phases = checkpoint.Checkpoint.update, {}

    def keep_each_phase(self, number, state, **record):
        update(self, number, state, **record | {"at_once": True})
        phase = (state.warmed_up, state.last_round is not None, state.finishing)
        phases.setdefault(phase, self.path.read_bytes())

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "update", keep_each_phase)
        whole = model.fit(rows).objective(X).total
    assert len(phases) >= 3  # warming up, momentum, and winding down
    for saved in phases.values():
        model.checkpoint.write_bytes(saved)
        assert model.fit(rows).objective(X).total < 1.02 * whole


@pytest.mark.parametrize(
    ("model", "n_writes"),
    [(AutoencoderClassifier((20, 20)), 50), (TopKAutoencoder(64, 4), 5)],
    ids=["classifier", "top-k"],
)
def test_whole_models_resume_without_a_seed(model, n_writes, tmp_path, monkeypatch):
    expected = clone(model).fit(X, y).score(X, y)
    fit_until_killed(model.set_params(checkpoint=tmp_path / "run"), n_writes, monkeypatch)
    assert model.fit(X, y).score(X, y) > expected - 0.03
    np.testing.assert_array_equal(clone(model).fit(X, y).coefs_[0], model.coefs_[0])


def few_labels():
    """Too many pictures for a streamed fit to hold, so that its samples are other ones."""
    pictures = np.kron(np.tile(X, (10, 1)), np.ones(4)) / 16
    pictures += np.random.default_rng(0).uniform(0, 0.2, pictures.shape)
    return pictures, np.pad(y[:100], (0, len(pictures) - 100), constant_values=-1)


@pytest.mark.parametrize(
    "model",
    [
        AutoencoderClassifier((8,), max_iter=2, fine_tune_max_iter=2, unlabeled_label=-1),
        SparseAutoencoder(8, scaling="pca", max_iter=2),
        TopKAutoencoder(16, 2, n_epochs=1),
    ],
    ids=["leading directions", "whitening", "top-k"],
)
def test_weights_keep_their_meaning_in_other_storage(model, tmp_path):
    pictures, labels = few_labels()
    (tmp_path / "shards").mkdir()
    for number, shard in enumerate(np.array_split(pictures, 3)):
        np.save(tmp_path / "shards" / f"{number}.npy", shard)
    model.set_params(checkpoint=tmp_path / "run")
    expected = model.fit(pictures, labels).transform(pictures[:50])
    found = model.fit(tmp_path / "shards", labels).transform(pictures[:50])
    assert abs(found - expected).max() < 1e-4


def test_other_data_or_settings_are_refused(tmp_path):
    model = AutoencoderClassifier((4,), max_iter=2, fine_tune=False, checkpoint=tmp_path / "run")
    model.fit(X, y)
    before = (tmp_path / "run").read_bytes()
    changed = X.copy()
    changed[900, 30] += 1
    for data, cause in [((changed, y), "X"), ((X[::-1], y), "X"), ((X, y[::-1]), "y")]:
        with pytest.raises(ValueError, match=f"{cause} differs"):
            model.fit(*data)
    with pytest.raises(ValueError, match="sparsity_target differs"):
        clone(model).set_params(sparsity_target=0.2).fit(X, y)
    model.set_params(n_jobs=1).fit(X.astype(np.uint8), y)
    assert (tmp_path / "run").read_bytes() == before


def test_a_full_disk_does_not_end_the_fit(tmp_path, monkeypatch):
    def fill_up(file, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = SparseAutoencoder(8, max_iter=10, random_state=0)
    expected = clone(model).fit(X).transform(X)
    monkeypatch.setattr("pathlib.Path.write_bytes", fill_up)
    with pytest.warns(UserWarning, match="without a checkpoint.*Free some space") as caught:
        model.set_params(checkpoint=tmp_path / "run").fit(X)
    assert len(caught) == 1
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(model.transform(X), expected)


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    save(SparseAutoencoder(2, max_iter=1).fit(X), tmp_path / "model")
    with pytest.raises(ValueError, match="not a saestack checkpoint"):
        SparseAutoencoder(checkpoint=tmp_path / "model").fit(X)
    assert load(tmp_path / "model").n_components_ == 2


def keep_writing(folder):
    checkpoint._PAUSE_RATIO = 0
    for max_iter in range(5, 10**6):
        model = SparseAutoencoder(500, max_iter=max_iter, checkpoint=folder / f"run-{max_iter}")
        for _ in range(3):
            save(model.fit(X[:30]), folder / "model")


@pytest.mark.skipif("forkserver" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_kill_9_leaves_only_files_that_open(tmp_path):
    context, rng = multiprocessing.get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload([__name__])
    for attempt in range(20):
        folder = tmp_path / str(attempt)
        folder.mkdir()
        process = context.Process(target=keep_writing, args=(folder,))
        process.start()
        while process.is_alive() and not (folder / "model").exists():
            time.sleep(0.005)
        time.sleep(0.1 * rng.random())
        process.kill()
        process.join()
        assert load(folder / "model").n_components_ == 500
        for path in folder.glob("run-*"):
            max_iter = int(path.name.removeprefix("run-"))
            assert SparseAutoencoder(500, max_iter=max_iter, checkpoint=path).fit(X[:30]).n_iter_
