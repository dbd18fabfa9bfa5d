"""Pictures: classifying with image_shape, learnt filters beside random ones, and denoising."""

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import RidgeClassifier

from benchmarks import datasets
from benchmarks.measure import duration, print_table, timed
from saestack import AutoencoderClassifier, PatchAutoencoder
from saestack.data import load_picture, sample_patches

SHAPES = {"cifar10_part": (32, 32, 3), "fashion_mnist": (28, 28), "mnist": (28, 28)}
JOBS = [
    ("cifar10_part", None),
    ("fashion_mnist", None),
    ("fashion_mnist", 1000),
    ("mnist", None),
    ("mnist", 100),
]


def load(name, quick):
    """X_train, y_train, X_test, y_test."""
    if name == "cifar10_part":
        with np.load(datasets._path(f"{name}.npz")) as file:
            parts = [file[key] for key in ("X_train", "y_train", "X_test", "y_test")]
        parts[::2] = (pictures.reshape(len(pictures), -1) for pictures in parts[::2])
    else:
        parts = datasets.mnist(None, name)
    return [part[: 300 if quick else None] for part in parts]


def classify(name, n_labels, quick=False, seed=0):
    X, y, X_test, y_test = load(name, quick)
    known = np.ones(len(y), bool)
    if n_labels:
        known = datasets.draw_labelled(y, min(n_labels, len(y) // 3), seed, balanced=True)
    model = AutoencoderClassifier(image_shape=SHAPES[name], random_state=seed)
    _, seconds = timed(model.fit, X[known], y[known], X_unlabeled=X[~known])
    return {
        "data": name,
        "labels": known.sum(),
        "accuracy": f"{model.score(X_test, y_test):.2%}",
        "fit": duration(seconds),
    }


def learnt_and_random(name, n_labels, quick=False):
    X, y, X_test, y_test = load(name, quick)
    row = {"data": name, "labels": len(y[:n_labels])}
    for kind, settings in {"learnt": {}, "random": {"max_iter": 0}}.items():
        filters = PatchAutoencoder(image_shape=SHAPES[name], random_state=0, **settings).fit(X)
        features = filters.transform(X[:n_labels])
        head = RidgeClassifier(0.25 * features.shape[1]).fit(features, y[:n_labels])
        row[kind] = f"{head.score(filters.transform(X_test), y_test):.1%}"
    return row


def denoise(name, quick=False):
    photos = {path.stem: load_picture(path) for path in sorted(datasets._path("photos").iterdir())}
    clean = photos.pop(name)[: 64 if quick else None]
    noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    X = sample_patches(photos.values(), 1000, 32, random_state=0)

    def decibels(picture):
        return round(-10 * np.log10(np.mean((picture - clean) ** 2)), 1)

    row = {"photograph": name}
    for kind, settings in {"learnt": {}, "random": {"max_iter": 0}}.items():
        model = PatchAutoencoder(image_shape=(32, 32), random_state=0, **settings).fit(X)
        row[kind] = decibels(model.reconstruct(noisy))
    blurs = (gaussian_filter(noisy, width) for width in np.arange(0.5, 2.1, 0.1))
    return row | {"the best blur": max(map(decibels, blurs))}


def main(quick):
    print_table(
        "Test accuracy by default. Rows without a label are given as unlabelled.",
        [classify(*job, quick) for job in JOBS],
    )
    print_table(
        "A ridge on PatchAutoencoder's features. Random filters are whitened like learnt ones.",
        [learnt_and_random(name, 2000, quick) for name in SHAPES],
    )
    print_table(
        "PSNR in dB after noise of deviation 0.1, with filters from the seven other photographs.",
        [denoise(name, quick) for name in ("camera", "astronaut", "gravel")],
    )
