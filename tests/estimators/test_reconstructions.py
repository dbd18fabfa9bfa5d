"""Default codes keep what their width allows, and reconstructions are possible rows."""

from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d

from saestack import SparseAutoencoder, StackedAutoencoder, TopKAutoencoder

DIGITS = load_digits().data


def own_share(X, back):
    return 1 - np.square(back - X).sum() / np.square(X - X.mean(axis=0)).sum()


def heavy_counts(seed):
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=(900, 3)) @ rng.normal(size=(3, 40))
    return rng.poisson(np.exp(0.6 * levels)).astype(float)


@pytest.mark.parametrize("n_units", [2, 8, 32])
def test_one_narrow_layer_equals_pca(n_units):
    pca = PCA(n_units).fit(DIGITS).explained_variance_ratio_.sum()
    assert SparseAutoencoder(n_units, random_state=0).fit(DIGITS).score(DIGITS) > pca - 0.01


def test_a_narrowing_stack_beats_pca_on_new_rows():
    train, test = DIGITS[::2], DIGITS[1::2]
    pca = PCA(2).fit(train)
    stack = StackedAutoencoder((32, 2), random_state=0).fit(train)
    assert stack.score(test) > own_share(test, pca.inverse_transform(pca.transform(test))) + 0.1


def test_a_denoiser_beats_the_best_blur():
    def photo(name):
        return (
            np.asarray(Image.open(files("saestack.data") / f"photos/{name}.jpg").convert("L")) / 255
        )

    patches = [
        extract_patches_2d(photo(name), (8, 8), max_patches=2000, random_state=0)
        for name in ("astronaut", "brick", "coffee", "rocket")
    ]
    model = SparseAutoencoder(gaussian_noise=0.1, random_state=0).fit(np.reshape(patches, (-1, 64)))
    clean = photo("camera")[100:250, 150:300]
    noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    back = model.reconstruct(extract_patches_2d(noisy, (8, 8)).reshape(-1, 64))
    ours = reconstruct_from_patches_2d(back.reshape(-1, 8, 8), clean.shape)
    blurs = [gaussian_filter(noisy, sigma) for sigma in (0.6, 0.8, 1, 1.2, 1.5)]
    assert np.square(ours - clean).mean() < min(np.square(each - clean).mean() for each in blurs)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model", [SparseAutoencoder(6), TopKAutoencoder(32, k=4, n_epochs=20, scaling="robust")]
)
def test_reconstructions_stay_within_reach(model, seed):
    train, test = np.split(heavy_counts(seed), [600])
    back = model.set_params(random_state=0).fit(train).reconstruct(test)
    assert back.min() >= 0
    assert (back <= 1.25 * train.max(axis=0)).all()
    assert own_share(test, back) > 0.25  # well above the means, though a few cells rule it


def test_later_batches_widen_the_reach():
    X = np.random.default_rng(0).random((200, 5))
    model = SparseAutoencoder(4, random_state=0).partial_fit(X).partial_fit(3 * X - 1)
    assert (model.inputs_.reach * [[-1], [1]] >= [[0.9], [1.9]]).all()


def test_the_score_shows_a_reconstruction_worse_than_the_means():
    X = heavy_counts(0)
    model = SparseAutoencoder(6, random_state=0).fit(X)
    heaviest = np.argmax(X.var(axis=0) * (model.scaling_.squash > 0))
    model.intercepts_[1][heaviest] += (
        4  # a small error on the squashed scale, and a vast one off it
    )
    expected = own_share(X, model.reconstruct(X))
    assert model.score(X) == pytest.approx(expected, rel=1e-4)
    model.inputs_ = replace(model.inputs_, reach=None)
    assert expected < 0 < model.score(X)
