import errno
import json
import pickle
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from safetensors import safe_open
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import saestack
from saestack import AutoencoderClassifier, SparseAutoencoder, StackedAutoencoder, load, save
from saestack.data.scaling import Scaling
from saestack.estimators.evaluation import Evaluation
from saestack.network.layers import Dense
from saestack.storage.treefile import TreeFile, _checksum

QUICK = {"max_iter": 5, "random_state": 0}
rng = np.random.default_rng(0)
X = rng.normal(size=(90, 5))
CODES = np.arange(90) % 3
FRAME = pd.DataFrame(X).add_prefix("x").assign(site=np.array(["a", "b", None])[CODES])
FRAME.insert(0, "patient_id", [f"secret {n}" for n in range(90)])


def assert_same(left, right):
    assert type(left) is type(right)
    if isinstance(left, BaseEstimator):
        assert_same(dict(sorted(vars(left).items())), dict(sorted(vars(right).items())))
    elif is_dataclass(left):
        for field in fields(left):
            assert_same(getattr(left, field.name), getattr(right, field.name))
    elif isinstance(left, dict):
        assert_same(list(left.items()), list(right.items()))
    elif isinstance(left, list | tuple):
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(left, right, strict=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def round_trip(model, path):
    save(model, path)
    return load(path)


@pytest.mark.parametrize("data", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize("name", [name for name in saestack.__all__ if "encoder" in name])
def test_every_estimator_comes_back_whole(name, data, path):
    model = getattr(saestack, name)(random_state=0).fit(data, CODES)
    loaded = round_trip(model, path)
    assert_same(loaded, model)
    for method in ["transform", "predict", "predict_proba", "reconstruct", "score_samples"]:
        if hasattr(model, method):
            ours, theirs = (getattr(each, method)(data) for each in (loaded, model))
            is_frame = isinstance(ours, pd.DataFrame)
            assert ours.equals(theirs) if is_frame else (ours != theirs).sum() == 0
            assert sparse.issparse(ours) == sparse.issparse(theirs)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["é", "=1+1", "\ud83d"]),
        np.array(["a", "b", "c"], dtype=object),
        np.array([b"a", b"b", b"\xff"]),
        np.array([True, False, True]),
        np.array([-1, 2**62, 5]),
        np.array([1, 2, 3], dtype=np.uint8),
        np.array([1.0, 2.0, 3.0]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], dtype="datetime64[ns]"),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_labels_keep_their_type(labels, path):
    model = AutoencoderClassifier((3,), fine_tune=False, **QUICK).fit(X, labels[CODES])
    assert_same(round_trip(model, path).predict(X), model.predict(X))


def test_unusual_parameters_survive(path):
    stack = StackedAutoencoder(np.array([4, 3]), scaling="pca", **QUICK).fit(FRAME)
    model = AutoencoderClassifier(
        stack=stack,
        class_weight={np.int64(0): 2.0, 1: np.float32(1), 2: 1},
        unlabeled_label=float("nan"),
        dtype=np.float32,
        sparsity_target=[0.1, 0.2],
    )
    model.set_output(transform="pandas").fit(FRAME, CODES)
    model.image_shape_ = (2, 3)
    model.evaluation_ = Evaluation("accuracy", 0.9, None, "logistic regression", 0.8, 9, "held out")
    loaded = round_trip(model, path)
    assert_same(loaded, model)
    assert loaded.layers_[0] is loaded.stack.layers_[0]
    assert isinstance(loaded.transform(FRAME), pd.DataFrame)
    assert_same(*(each.before_fine_tuning().predict_proba(FRAME) for each in (loaded, model)))


@pytest.mark.parametrize("seed", [np.random.RandomState(1), np.random.default_rng(1)])
def test_a_loaded_model_trains_on_as_the_original_does(seed, path):
    model = SparseAutoencoder(3, random_state=seed).partial_fit(X)
    loaded = round_trip(model, path)
    assert_same(loaded.partial_fit(X[::-1]).coefs_, model.partial_fit(X[::-1]).coefs_)


def test_the_file_holds_no_rows_or_paths_and_no_array_twice(path, tmp_path):
    model = AutoencoderClassifier((4, 3), fine_tune=False, **QUICK).fit(FRAME, CODES)
    model.set_params(checkpoint=tmp_path / "secret", device="cuda")
    loaded = round_trip(model, path)
    assert (loaded.checkpoint, loaded.device) == (None, None)
    assert b"secret" not in path.read_bytes()
    assert not any(row.tobytes() in path.read_bytes() for row in [*X, *X.astype("f4")])
    assert path.read_bytes().count(model.coefs_[0].tobytes()) == 1
    assert_same(safetensors.numpy.load_file(path)["coefs_.0"], model.coefs_[0])


def test_a_parameter_that_the_file_lacks_takes_its_default(path):
    model = SparseAutoencoder(3, **QUICK).fit(X)
    del model.gaussian_noise
    assert vars(round_trip(model, path))["gaussian_noise"] == 0


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_bytes(b"earlier")
    model = SparseAutoencoder(3, **QUICK)
    with pytest.raises(NotFittedError):
        save(model, path)
    with pytest.raises(TypeError, match="got a Pipeline"):
        save(make_pipeline(model).fit(X), path)
    model.hook = print
    with pytest.raises(TypeError, match=r"model\.hook"):
        save(model, path)
    assert path.read_bytes() == b"earlier"


def test_a_cut_or_changed_file_is_refused(path):
    save(SparseAutoencoder(3, **QUICK).fit(X), path)
    whole = path.read_bytes()
    changed = [whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], whole.replace(b"sigm", b"sIgm")]
    for content in [whole[:20], whole[: len(whole) // 2], whole[:-1], *changed]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.safetensors is .*damaged"):
            load(path)


@pytest.mark.parametrize(
    "content",
    [b"", b"a,b\n1,2\n3,4\n", pickle.dumps([1] * 9), safetensors.numpy.save({"w": X})],
    ids=["empty", "csv", "pickle", "safetensors"],
)
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a saestack model"):
        load(path)


def test_a_newer_format_is_refused(path):
    TreeFile("model", 4).write({}, path)
    with pytest.raises(ValueError, match=r"newer saestack.*version 4"):
        load(path)


def test_only_listed_classes_are_built(path):
    class Anything:
        def take_apart(self, value):
            return "pathlib.Path", {}

    TreeFile("model", 1, Anything()).write(object(), path)
    with pytest.raises(ValueError, match="no part of a model"):
        load(path)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("coefs_", lambda coefs: [coefs[0].T, *coefs[1:]]),
        ("network_", lambda network: replace(network, layers=network.layers[1:])),
        ("classes_", lambda classes: classes[:-1]),
        ("network_", lambda net: replace(net, layers=(net.layers[0]._replace(activation="?"),))),
        ("inputs_", lambda inputs: replace(inputs, scaling=Scaling.identity(6))),
        ("network_", lambda network: replace(network, n_encoders=9)),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(name, spoil, path):
    model = AutoencoderClassifier((3,), fine_tune=False, **QUICK).fit(X, CODES)
    setattr(model, name, spoil(getattr(model, name)))
    with pytest.raises(ValueError, match="is damaged"):
        round_trip(model, path)


def test_a_model_that_was_saved_with_nan_opens_with_a_warning(path):
    model = SparseAutoencoder(2, **QUICK).fit(X)
    model.intercepts_[0][0] = np.nan
    with pytest.warns(UserWarning, match="holds NaN"):
        assert np.isnan(round_trip(model, path).intercepts_[0][0])


@pytest.mark.filterwarnings("error", "ignore::saestack.errors.ShortPastWarning")
@pytest.mark.parametrize("name", ["sparse", "regressor", "detector", "topk", "cli"])
def test_a_misshapen_or_nan_tensor_is_named_or_changes_no_answer(name, path):
    folder = Path(__file__).with_name("format_1")
    rows, source = pd.read_csv(folder / "table.csv").dropna()[:4], folder / f"{name}.safetensors"
    method = "predict" if hasattr(load(source), "predict") else "reconstruct"
    expected = getattr(load(source), method)(rows)
    tensors = safetensors.numpy.load_file(source)
    with safe_open(source, "np") as file:
        metadata = file.metadata()
    for key, array in tensors.items():
        if key.startswith(("layers_", "stages_", "pretrained_")):
            continue
        for spoilt in (array[:1], array[None], array * np.nan):
            changed = tensors | {key: spoilt}
            checksum = {"crc32": _checksum(metadata["tree"], changed)}
            safetensors.numpy.save_file(changed, path, metadata | checksum)
            try:
                model = load(path)
            except (ValueError, UserWarning):
                continue
            np.testing.assert_array_equal(getattr(model, method)(rows), expected, key)


@pytest.mark.parametrize(("name", "value"), [("k_", 99), ("k_", 1.5), ("transform", 1)])
def test_settings_that_do_not_fit_the_weights_are_refused(name, value, path):
    model = saestack.TopKAutoencoder(8, 2, n_epochs=1).fit(X)
    encoder, decoder = model.network_.layers
    if name == "k_":
        model.network_ = replace(model.network_, layers=(replace(encoder, k=value), decoder))
    else:
        setattr(model, name, value)
    with pytest.raises(ValueError, match=f"is damaged: {name} doesn't fit"):
        round_trip(model, path)


@pytest.mark.parametrize(
    "tree",
    [
        [{"tensor": "big"}] * 10**4,
        {"array": [""] * 10**4, "dtype": "U10000", "shape": [10**4]},
        [
            {
                "object": "Dense",
                "id": i,
                "state": dict.fromkeys(Dense._fields, i and {"same": i - 1}),
            }
            for i in range(40)
        ],
    ],
    ids=["one tensor many times", "wide text", "objects within objects"],
)
def test_a_small_file_cannot_take_much_memory(tree, path):
    tree, tensors = json.dumps(tree), {"big": np.zeros(10**4)}
    metadata = {"format": "saestack model", "format_version": "1", "tree": tree}
    safetensors.numpy.save_file(tensors, path, metadata | {"crc32": _checksum(tree, tensors)})
    with pytest.raises(ValueError, match="far more memory"):
        load(path)


def test_a_full_disk_is_named_and_leaves_the_old_file(path, monkeypatch):
    def fill_up(file, content):
        file.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    model = round_trip(SparseAutoencoder(2, **QUICK).fit(X), path)
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match=r"Can't write .*model\.safetensors: .*Free some space"):
        save(SparseAutoencoder(3, **QUICK).fit(X), path)
    assert list(path.parent.iterdir()) == [path]
    assert_same(load(path), model)


def random_tree(rng, depth):
    def children():
        return [random_tree(rng, depth - 1) for _ in range(rng.integers(4))]

    shape = rng.integers(3, size=rng.integers(3))
    array = rng.integers(9, size=shape).astype(rng.choice(["?", "i2", "f4", "f8", "U3", "m8[s]"]))
    leaves = [None, True, 2**70, -np.inf, "ρ", b"\0", array, np.asarray(array).T, np.dtype("f4")]
    if depth and rng.random() < 0.7:
        return [children(), tuple(children()), dict(enumerate(children()))][rng.integers(3)]
    return leaves[rng.integers(len(leaves))]


def test_any_tree_of_plain_data_comes_back_from_strict_json(path):
    tree = [random_tree(np.random.default_rng(seed), 4) for seed in range(200)]
    tree.append({1: X, "1": np.asfortranarray(X + 1)})
    TreeFile("test", 1).write(tree, path)
    loaded = TreeFile("test", 1).read(path)
    assert_same(loaded, tree)
    assert loaded[-1]["1"].flags.f_contiguous
    with safe_open(path, "np") as file:
        json.loads(file.metadata()["tree"], parse_constant=pytest.fail)
