"""Finding outliers, against nearest neighbours and the Mahalanobis distance."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.measure import SEEDS, duration, print_table, ratio
from saestack import AutoencoderOutlierDetector
from saestack.data import Windows
from saestack.errors import FaultyRowsWarning


def neighbours(X):
    """The mean distance to five training rows, in standardised columns."""
    scaler = StandardScaler().fit(X)
    search = NearestNeighbors(n_neighbors=5).fit(scaler.transform(X))
    return lambda rows: search.kneighbors(scaler.transform(rows))[0].mean(axis=1)


def ranking(paths):
    found = {}
    for path in paths:
        rng, (X, y) = np.random.default_rng(0), map(np.load(path).get, "Xy")
        normal = rng.permutation(np.flatnonzero(y == 0))
        train = normal[: min(len(normal) // 2, 5000)]
        test = rng.permutation(np.setdiff1d(np.arange(len(X)), train))[:6000]
        detector = AutoencoderOutlierDetector(random_state=0).fit(X[train])
        margins = -detector.decision_function(X[test])
        found[path.stem] = {
            "saestack": roc_auc_score(y[test], margins),
            "five neighbours": roc_auc_score(y[test], neighbours(X[train])(X[test])),
            "false alarms at 0.05": np.mean(margins[y[test] == 0] > 0),
        }
    frame = pd.DataFrame(found).T
    frame.loc["mean"] = frame.mean()
    rows = frame.map("{:.3f}".format).reset_index(names="data").to_dict("records")
    print_table("ROC AUC, trained on half the normal rows.", rows)


def scoring(n_rows):
    def seconds(score, X):
        began = time.process_time()
        score(X)
        return (time.process_time() - began) / len(X)

    rows, pixels = [], datasets.mnist(n_rows + 4000)[0].reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4))
    for width in 3, 6, 10, 49:
        X = pixels.reshape(len(pixels), -1)
        X = X[:, np.argsort(-X.var(axis=0))[:width]].astype(float)
        train, test = X[:n_rows], X[n_rows:]
        ours = AutoencoderOutlierDetector(random_state=0).fit(train).score_samples
        mine, theirs = (min(seconds(f, test) for _ in range(2)) for f in (ours, neighbours(train)))
        rows.append({"columns": width, "a row": duration(mine), "faster by": ratio(theirs, mine)})
    print_table(f"Scoring against five neighbours in {n_rows:,} shrunken digits: CPU time.", rows)


def plant(windows, seeds):
    normal, fresh, *faults = map(datasets.plant, ("d00", "d00_te", "d04_te", "d05_te"))
    sensors, rows = np.arange(len(fresh)) % 52, []
    bias = 4 * normal.std(axis=0) * np.eye(52)[sensors]

    def found(distance, cut):
        """Of each fault's rows, where 1% of the fresh normal ones are flagged."""
        limit = np.quantile(distance(cut(fresh)), 0.99)
        return [np.mean(distance(cut(run))[datasets.FAULT_START :] > limit) for run in faults]

    def measures(window, seed):
        cut = Windows(window).fit_transform
        model = AutoencoderOutlierDetector(contamination=0.01, random_state=seed).fit(cut(normal))
        biased = cut(fresh) + np.tile(bias, window)
        blamed = model.column_shares(biased).reshape(-1, window, 52).sum(axis=1).argmax(axis=1)
        return (
            *found(lambda X: -model.score_samples(X), cut),
            *found(
                EmpiricalCovariance().fit(cut(normal / normal.std(0))).mahalanobis,
                lambda X: cut(X / normal.std(0)),
            ),
            np.mean((blamed == sensors)[model.predict(biased) == -1]),
            np.mean(model.predict(cut(fresh)) == -1),
        )

    names = "fault 4", "fault 5", "Mahalanobis, 4", "Mahalanobis, 5", "blamed", "false alarms at 1%"
    for window in windows:
        means = np.mean([measures(window, seed) for seed in seeds], axis=0)
        rows.append({"window": window} | dict(zip(names, map("{:.1%}".format, means), strict=True)))
    print_table("Tennessee Eastman: faults found, and blame for a bias of four deviations.", rows)


def main(quick):
    paths = sorted(datasets._path("outliers").glob("*.npz"))
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", FaultyRowsWarning)
        ranking(paths[1:3] if quick else paths)
        scoring(200 if quick else 50_000)
        plant([1] if quick else range(1, 6), SEEDS[: 1 if quick else None])
