"""A logistic regression on default codes, beside one on as many principal components."""

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets
from benchmarks.measure import print_table
from benchmarks.rivals.scikit_learn import classifiers
from saestack import SparseAutoencoder


def accuracies(X, y, X_test, y_test):
    """The codes' width, then each encoder's accuracy on its codes as they are and standardised."""
    ours = SparseAutoencoder(random_state=0).fit(X)
    pca = PCA(min(ours.n_components_, *X.shape), random_state=0)
    scores = []
    for encoder in ours, clone(pca).fit(X), make_pipeline(StandardScaler(), pca).fit(X):
        codes, test_codes = encoder.transform(X), encoder.transform(X_test)
        logistic = classifiers(0)["logistic"]
        scores += [
            each.fit(codes, y).score(test_codes, y_test) for each in (logistic[-1], logistic)
        ]
    return ours.n_components_, *scores


def main(quick):
    X, y = datasets.indian_pines()
    if quick:
        X, y = X[::8], y[::8]
    tasks = {
        "MNIST": [datasets.mnist(1000 if quick else None)],
        "indian pines": datasets.splits(X, y, stratified=True)[: 1 if quick else None],
    }
    rows = []
    for name, splits in tasks.items():
        width, *scores = np.mean([accuracies(*split) for split in splits], axis=0)
        encoders = "saestack", "PCA", "PCA of standardised columns"
        for codes, column in ("as they are", scores[::2]), ("standardised", scores[1::2]):
            cells = {each: f"{score:.2%}" for each, score in zip(encoders, column, strict=True)}
            rows.append({"data": name, "width": int(width), "codes": codes} | cells)
    print_table("Test accuracy.", rows)
