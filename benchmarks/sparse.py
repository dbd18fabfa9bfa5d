"""Words and genes: sparse matrices beside truncated SVD, PCA and logistic regression."""

import numpy as np
import psutil
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, normalize

from benchmarks import datasets
from benchmarks.measure import duration, in_own_process, print_table, resident_memory, timed
from saestack import AutoencoderClassifier, SparseAutoencoder


def labelled(name, quick):
    X, y = datasets.sparse_matrix(name)
    return (X[::8, :3000], y[::8]) if quick else (X, y)


def on_news(model, quick):
    """A classifier's test accuracy, or that of a logistic regression on standardised codes."""
    X, y = labelled("news_train", quick)
    before = psutil.Process().memory_info().rss / 1e6
    with resident_memory() as peak:
        seconds = timed(model.fit, X, y)[1]
    X_test, y_test = labelled("news_test", quick)
    if not hasattr(model, "predict"):
        codes, X_test = model.transform(X), model.transform(X_test)
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)).fit(codes, y)
    accuracy, memory = model.score(X_test, y_test), before + peak.megabytes
    return {"accuracy": f"{accuracy:.3f}", "fit": duration(seconds), "process": f"{memory:.0f} MB"}


def on_cells(model, X, y):
    codes, seconds = timed(model.fit_transform, X)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    accuracy = cross_val_score(KNeighborsClassifier(15), codes, y, cv=folds).mean()
    return {"accuracy": f"{accuracy:.3f}", "fit": duration(seconds)}


def log_normalised_pca(total):
    logs = FunctionTransformer(lambda X: (total * normalize(X, "l1")).log1p())
    return make_pipeline(logs, PCA(32, random_state=0))


def growth(quick):
    """Ten times the non-zeros, as more rows and as fuller rows."""
    rows, n = [], 200 if quick else 5000
    for n_rows, a_row in (n, 30), (10 * n, 30), (n, 300):
        X = sparse.random_array((n_rows, 4 * n), density=a_row / (4 * n), format="csr", rng=0)
        seconds = timed(SparseAutoencoder(32, random_state=0).fit, X)[1]
        rows.append({"rows": f"{n_rows:,}", "non-zeros": f"{X.nnz:,}", "fit": duration(seconds)})
    print_table(f"32 codes of {4 * n:,} random columns.", rows)


def main(quick):
    models = {
        "SparseAutoencoder(100)": SparseAutoencoder(100, random_state=0),
        "TruncatedSVD(100)": TruncatedSVD(100, random_state=0),
        "AutoencoderClassifier": AutoencoderClassifier(random_state=0),
        "LogisticRegression": LogisticRegression(max_iter=300),
        "LogisticRegression(C=30)": LogisticRegression(C=30, max_iter=300),
    }
    rows = [{"model": name} | in_own_process(on_news, each, quick) for name, each in models.items()]
    print_table("TF-IDF of 20 Newsgroups.", rows)

    X, y = labelled("bladder", quick)
    models = {
        "SparseAutoencoder(32)": SparseAutoencoder(32, random_state=0),
        "PCA, totals of 10,000": log_normalised_pca(1e4),
        "PCA, median totals": log_normalised_pca(np.median(X.sum(axis=1))),
    }
    rows = [{"model": name} | on_cells(each, X, y) for name, each in models.items()]
    print_table("Bladder cells' types from 15 neighbours, in five folds.", rows)
    growth(quick)
