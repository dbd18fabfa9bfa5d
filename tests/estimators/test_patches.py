"""Filters that slide over pictures and signals."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.utils.estimator_checks import parametrize_with_checks

import saestack
from saestack import PatchAutoencoder, export, plots
from saestack.data import load_photos, sample_patches
from saestack.errors import ParameterError
from saestack.network.patches import Bank, Patches, Window

SHAPES = [{"image_shape": (26, 27, 2)}, {"image_shape": (3, 9)}, {"signal_shape": (70, 3)}]


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def fitted(request):
    (shape,) = request.param.values()
    X = np.random.default_rng(0).normal(5, 3, (30, np.prod(shape))).cumsum(axis=1) % 20
    return PatchAutoencoder(12, **request.param, dtype="float64", random_state=0).fit(X), X


@pytest.fixture(scope="module")
def photo_model():
    X = sample_patches(load_photos()[3:], 300, 32, random_state=0)
    return PatchAutoencoder(image_shape=(32, 32), random_state=0).fit(X)


@parametrize_with_checks([PatchAutoencoder(4)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(12, 10, 2), (40, 3)])
@pytest.mark.parametrize(("dilation", "shrink", "stride"), [(1, 1, 1), (2, 1, 3), (1, 2, 1)])
def test_the_layer_is_scipys_correlation_pooled(shape, dilation, shrink, stride):
    rng, window = np.random.default_rng(0), Window(shape, 3, 1, dilation, shrink, stride)
    x, kernel = rng.normal(size=shape), rng.normal(size=window.patch_shape)
    bank = Bank(window, kernel.reshape(-1, 1), np.array([-0.3]), kernel.reshape(1, -1), 0.2, 1)
    found = Patches((bank,), 0, 1).forward(x.reshape(1, -1))[0]

    axes = range(len(shape) - 1)
    split = [n for length in shape[:-1] for n in (length // shrink, shrink)]
    small = x.reshape(*split, -1).mean(axis=tuple(2 * axis + 1 for axis in axes))

    def slide(array, taps):
        spread = np.zeros((*[2 * dilation + 1] * len(axes), shape[-1]))
        spread[(slice(None, None, dilation),) * len(axes)] = taps
        pairs = zip(np.moveaxis(array, -1, 0), np.moveaxis(spread, -1, 0), strict=True)
        total = sum(ndimage.correlate(*pair, mode="nearest") for pair in pairs)
        return total[(slice(None, None, stride),) * len(axes)].ravel()

    mean, squares = slide(small, 1 / kernel.size), slide(small**2, 1 / kernel.size)
    z = (slide(small, kernel) - mean * kernel.sum()) / np.sqrt(squares - mean**2 + 0.2)
    a = np.maximum(z - 0.3, 0)
    share = np.minimum(a / 0.05, 1).mean()
    assert found == pytest.approx([np.sqrt(window.regions(1)[0] @ a), np.sqrt(share), a.max()])


def test_a_rows_features_do_not_depend_on_the_block_or_the_device(fitted):
    model, X = fitted
    features = model.transform(X)
    assert features.std() > 0.5
    assert np.allclose(model.transform(X[7:8]), features[7:8])
    torch = pytest.importorskip("torch")
    x = torch.tensor(model.scaling_.transform(X))
    assert np.allclose(model.network_.like(x).forward(x), features)


def test_features_do_not_depend_on_a_channels_unit():
    X = np.random.default_rng(0).normal(size=(20, 50, 2))
    model = PatchAutoencoder(8, signal_shape=(50, 2), dtype="float64", random_state=0)
    first, second = (model.fit_transform(each.reshape(20, -1)) for each in (X, X * [1e6, 1] + 7))
    assert np.allclose(first, second, atol=1e-5)


def test_one_spike_in_training_leaves_the_contrast_of_other_rows():
    X = np.random.default_rng(0).normal(size=(40, 60))
    spiked = X.copy()
    spiked[0, 7] = 1e4
    models = (PatchAutoencoder(8, random_state=0).fit(each) for each in (X, spiked))
    usual, found = (
        m.network_.layers[0].banks[0].softness * m.scaling_.scale[0] ** 2 for m in models
    )
    assert found == pytest.approx(usual, rel=0.1)


def test_it_saves_and_exports_whole(fitted, tmp_path):
    model, X = fitted
    features = model.transform(X)
    saestack.save(model, tmp_path / "m.safetensors")
    loaded = saestack.load(tmp_path / "m.safetensors")
    assert np.array_equal(loaded.transform(X), features)
    assert np.array_equal(loaded.reconstruct(X[:2]), model.reconstruct(X[:2]))
    export.export(model, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as w:
        exec(str(w["code"]), names := {"np": np, "w": w, "X": X})
    assert np.allclose(names["codes"], features)
    with pytest.raises(ValueError, match="MATLAB"):
        export.export(model, tmp_path / "m.mat")
    pytest.importorskip("onnx")
    runtime, torch = pytest.importorskip("onnxruntime"), pytest.importorskip("torch")
    session = runtime.InferenceSession(export.to_onnx(model).SerializeToString())
    assert np.allclose(session.run(["codes"], {"X": X})[0], features)
    assert np.allclose(export.to_torch(model)(torch.tensor(X)).detach(), features)


def test_learning_explains_more_of_the_patches_with_every_pass(photo_model):
    assert (np.diff(photo_model.history_["loss"]) < 0).all()


@pytest.mark.parametrize("noise", ["auto", 0.1])
def test_it_denoises_another_photograph_better_than_any_blur(photo_model, noise):
    clean = load_photos()[0][:150, 100:301]
    noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    blurs = [np.std(ndimage.gaussian_filter(noisy, width) - clean) for width in (0.7, 1, 1.4)]
    assert np.std(photo_model.reconstruct(noisy, noise) - clean) < 0.85 * min(blurs)


def test_it_denoises_a_signal_of_another_length():
    rng = np.random.default_rng(0)
    waves = np.sin(rng.uniform(0.1, 0.3, (41, 1)) * np.arange(3000))
    model = PatchAutoencoder(random_state=0).fit(waves[:40, :200])
    rebuilt = model.reconstruct(waves[40] + rng.normal(0, 0.2, 3000))
    assert np.var(rebuilt - waves[40]) < 0.2**2 / 2


def test_without_noise_rows_and_stacks_come_back(fitted):
    model, X = fitted
    stack = X[:2].reshape(2, *(model.image_shape or model.signal_shape))
    rebuilt = model.reconstruct(X[:2], noise=0)
    assert np.std(rebuilt - X[:2]) < 0.9 * X.std()
    assert np.array_equal(model.reconstruct(stack, noise=0), rebuilt.reshape(stack.shape))
    with pytest.raises(ValueError, match="Give rows as in training"):
        model.reconstruct(np.ones((2, 2, 2, 2, 5)))


def test_the_gallery_draws_each_scale(fitted):
    model, _ = fitted
    drawing = plots.filters(model, layer=-1, units=[1, 0])
    assert np.array_equal(drawing.values, model.filters_[-1][[1, 0]].reshape(2, -1))


@pytest.mark.parametrize(
    "settings",
    [
        {"image_shape": (5, 5)},
        {"image_shape": (24,)},
        {"signal_shape": 24},
        {"signal_shape": (12, 2), "image_shape": (4, 6)},
        {"scaling": "standard"},
    ],
    ids=str,
)
def test_a_shape_that_does_not_fit_is_refused_by_name(settings):
    with pytest.raises(ParameterError) as error:
        PatchAutoencoder(**settings).fit(np.eye(24))
    assert error.value.parameter == next(iter(settings))
