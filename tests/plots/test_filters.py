import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from saestack import SparseAutoencoder, plots
from saestack.data import sample_patches


def with_filters(weights):
    n, h = weights.shape
    return SparseAutoencoder.from_weights([weights, weights.T], [np.zeros(h), np.zeros(n)])


@pytest.mark.parametrize("shape", [(3, 5), (3, 5, 3)])
def test_a_tile_is_its_units_weights_with_zero_at_mid_grey(ax, shape):
    weights = np.random.default_rng(0).normal(size=(np.prod(shape), 4))
    drawing = plots.filters(with_filters(weights), image_shape=shape, units=[2, 0], ax=ax)
    expected = 127.5 * (1 + weights[:, 2] / abs(weights[:, 2]).max()).reshape(3, 5, -1)
    assert abs(ax.images[0].get_array()[:3, :5] - expected).max() <= 0.51
    assert drawing.index.tolist() == [2, 0]
    assert drawing.figure is ax.figure


def test_a_deeper_filter_mixes_those_below(ax, digits):
    model = digits[0]
    drawing = plots.filters(model, layer=-1, ax=ax)
    expected = (model.coefs_[0] @ model.coefs_[1]).T * model.scaling_.scale
    np.testing.assert_allclose(drawing.values, expected[drawing.index], atol=1e-3)
    assert "linear approximation" in drawing.caption


def test_pca_and_zca_models_that_compute_the_same_look_the_same(ax):
    X = sample_patches(load_sample_images().images, 600, size=5, random_state=0)
    pca, zca = (SparseAutoencoder(4, scaling=name, max_iter=2).fit(X) for name in ("pca", "zca"))
    pca.coefs_[0] = np.linalg.solve(pca.scaling_.rotation, zca.scaling_.rotation @ zca.coefs_[0])
    first, second = (
        plots.filters(model, image_shape=(5, 5, 3), units=[0, 3], ax=ax) for model in (pca, zca)
    )
    np.testing.assert_allclose(first.values, second.values, atol=1e-3)


def test_a_table_shows_each_units_heaviest_columns_with_their_signs(ax):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 6)), columns=list("abcdef"))
    model = SparseAutoencoder(2, max_iter=2).fit(frame * [1, 1e6, 1, 1, 1e-6, 1])
    model.coefs_[0][:, 1] = [0, 0.1, -3, 1, 2, 0.5]
    plots.filters(model, units=[1], ax=ax)
    assert [text.get_text() for text in ax.texts] == ["unit 1", "− c", "+ e", "+ d", "+ f"]


def test_the_kind_of_data_is_recognised(ax, digits, spectra):
    assert "tile" in plots.filters(digits[0], ax=ax).caption
    assert "curve" in plots.filters(spectra[0], ax=ax).caption
    assert ax.lines[0].get_xdata()[[0, -1]].tolist() == [400, 697]
    noise = SparseAutoencoder(30, max_iter=5, random_state=0)
    noise.fit(np.random.default_rng(0).normal(size=(200, 64)))
    assert "columns" in plots.filters(noise, ax=ax).caption
    assert "columns" in plots.filters(digits[0], kind="columns", ax=ax).caption


def test_colour_patches_are_recognised(ax):
    X = sample_patches(load_sample_images().images, 500, random_state=0)
    plots.reconstructions(SparseAutoencoder(4, max_iter=2).fit(X), X, ax=ax)
    assert np.ptp(ax.images[0].get_array(), axis=2).any()


def test_save_filters_writes_a_picture_or_nothing(tmp_path, digits):
    plots.save_filters(digits[0], tmp_path / "filters.PNG", layer=1)
    assert np.asarray(Image.open(tmp_path / "filters.PNG").convert("L")).std() > 20
    for name in ("filters", "filters.doc"):
        with pytest.raises(ValueError, match=r"\.png"):
            plots.save_filters(digits[0], tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["filters.PNG"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_shape": (7, 9)}, "64 values"),
        ({"layer": 2}, "layer must be"),
        ({"units": [25]}, "from 0 to 24"),
        ({"units": 0}, "above 0"),
        ({"kind": "image"}, "kind must be"),
    ],
)
def test_bad_options_are_named(ax, digits, options, message):
    with pytest.raises(ValueError, match=message):
        plots.filters(digits[0], ax=ax, **options)


def test_other_things_than_fitted_estimators_are_refused(ax, digits):
    with pytest.raises(NotFittedError):
        plots.filters(SparseAutoencoder(), ax=ax)
    with pytest.raises(TypeError, match="Pipeline that ends in one; got PCA"):
        plots.filters(make_pipeline(digits[0], PCA()), ax=ax)


def test_filters_of_whitened_photographs_are_not_speckled_with_colour(ax):
    patches = sample_patches(load_sample_images().images, 3000, random_state=0)
    model = SparseAutoencoder(25, sparsity_target=0.01, scaling="zca", random_state=0).fit(patches)
    pixels = plots.filters(model, image_shape=(8, 8, 3), ax=ax).values.reshape(25, 64, 3)
    detail = pixels - pixels.mean(axis=1, keepdims=True)
    grey_share = detail.mean(axis=2).var(axis=1) / detail.var(axis=(1, 2))
    assert np.median(grey_share) > 0.85
