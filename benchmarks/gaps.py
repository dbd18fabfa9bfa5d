"""Filling empty cells, against iterated extra trees."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.measure import duration, print_table, ratio
from saestack import AutoencoderImputer


def tables(n_rows):
    for folder in "classify", "regress":
        for path in sorted(datasets._path(folder).glob("*.csv.gz")):
            frame = pd.read_csv(path).drop(columns="target").sample(frac=1, random_state=0)
            yield path.name.removesuffix(".csv.gz"), frame[:n_rows]


def gaps_in(table):
    return np.random.default_rng(0).random(table.shape) < 0.2


def numbers(frames, n_trees):
    records = []
    for name, frame in frames:
        frame = frame.select_dtypes("number").dropna(axis=1)
        X = frame.loc[:, frame.nunique() > 10].to_numpy(float)[:, :20]
        if X.shape[1] < 5:
            continue
        X, gaps = (X - X.mean(axis=0)) / X.std(axis=0), gaps_in(X)
        trees = ExtraTreesRegressor(n_trees, min_samples_leaf=2, max_features=0.5, random_state=0)
        for model, imputer in [
            ("saestack", AutoencoderImputer(random_state=0)),
            ("extra trees", IterativeImputer(trees, max_iter=3)),
            ("median", SimpleImputer(strategy="median")),
        ]:
            began = time.process_time()
            misses = (imputer.fit_transform(np.where(gaps, np.nan, X)) - X)[gaps]
            records.append((name, model, np.mean(misses**2) ** 0.5, time.process_time() - began))
    found = pd.DataFrame(records).pivot_table(index=0, columns=1, sort=False)
    errors, seconds = found[2].copy(), found[3].copy()
    errors.loc["mean"], seconds.loc["mean"] = errors.mean(), np.exp(np.log(seconds).mean())
    print_table(
        "RMSE in a fifth of the cells, and CPU time on one thread (its mean is geometric).",
        [
            {"data": name}
            | {model: f"{error:.3f}" for model, error in row.items()}
            | {"time": duration(seconds.at[name, "saestack"])}
            | {"faster than the trees by": ratio(*seconds.loc[name, ["extra trees", "saestack"]])}
            for name, row in errors.iterrows()
        ],
    )


def categories(frames):
    rows = []
    for name, frame in frames:
        names = frame.select_dtypes(exclude="number").columns
        if not len(names):
            continue
        holed = frame.mask(gaps_in(frame))
        asked = (holed.isna() & frame.notna())[names].to_numpy()
        filled = AutoencoderImputer(random_state=0).fit_transform(holed)
        rows.append({"data": name})
        for model, answer in (
            ("saestack", filled),
            ("commonest", holed.fillna(holed.mode().iloc[0])),
        ):
            rows[-1][model] = f"{(answer != frame)[names].to_numpy()[asked].mean():.1%}"
    print_table("Wrong categories, with a fifth of all cells emptied.", rows)


def main(quick):
    frames = list(tables(100 if quick else 3000))[: 2 if quick else None]
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        numbers(frames, 2 if quick else 100)
        categories(frames)
