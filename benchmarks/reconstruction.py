"""Narrow codes beside PCA, and a denoising layer beside a Gaussian blur."""

from importlib.resources import files

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

from benchmarks.measure import print_table
from saestack import SparseAutoencoder, StackedAutoencoder

NOISE = 0.1


def narrow_codes(quick):
    train, test = train_test_split(load_digits().data, random_state=0)
    rows = []
    for width in (2,) if quick else (2, 8, 32):
        models = {
            "PCA": PCA(width),
            "one layer": SparseAutoencoder(width, random_state=0),
            "after 128 units": StackedAutoencoder((128, width), random_state=0),
        }
        row = {"units": width}
        for name, model in models.items():
            back = model.fit(train).inverse_transform(model.transform(test))
            row[name] = f"{r2_score(test, back, multioutput='variance_weighted'):.3f}"
        rows.append(row)
    print_table("Variance of held-out digits explained.", rows)


def denoising(quick):
    paths = sorted((files("saestack.data") / "photos").glob("*.jpg"))
    photos = {path.stem: np.asarray(Image.open(path).convert("L")) / 255 for path in paths}
    clean, count = photos.pop("camera"), 200 if quick else 2000
    patches = [
        extract_patches_2d(p, (8, 8), max_patches=count, random_state=0) for p in photos.values()
    ]
    model = SparseAutoencoder(gaussian_noise=NOISE, random_state=0)
    model.fit(np.reshape(patches, (-1, 64)))
    noisy = clean + np.random.default_rng(0).normal(0, NOISE, clean.shape)
    back = model.reconstruct(extract_patches_2d(noisy, (8, 8)).reshape(-1, 64))

    def decibels(picture):
        return round(-10 * np.log10(np.square(picture - clean).mean()), 1)

    ours = decibels(reconstruct_from_patches_2d(back.reshape(-1, 8, 8), clean.shape))
    blur = max(decibels(gaussian_filter(noisy, sigma)) for sigma in np.arange(0.5, 2, 0.1))
    row = {"8 × 8 patches of other photographs": ours, "the best blur": blur}
    print_table(f"PSNR in dB of `camera` with noise of {NOISE}.", [row])


def main(quick):
    narrow_codes(quick)
    denoising(quick)
