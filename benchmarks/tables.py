"""Default settings on 21 real tables, on plant logs and on spectra, beside CatBoost and others."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV

from benchmarks import datasets
from benchmarks.measure import print_table, timed
from benchmarks.rivals.scikit_learn import regressors
from saestack import AutoencoderClassifier, AutoencoderRegressor
from saestack.data import Windows

MOST_ROWS = 4000


def split(path, most_rows=MOST_ROWS):
    """Shuffled, the first third is the test, and the next rows train."""
    frame = pd.read_csv(path).sample(frac=1, random_state=0)
    y, cut = frame.pop("target").to_numpy(), min(len(frame) // 3, MOST_ROWS)
    return frame[cut:][:most_rows], y[cut:][:most_rows], frame[:cut], y[:cut]


def error(has_classes, y, predicted):
    if has_classes:
        return np.mean(predicted != y) + 0.01
    return np.sqrt(np.mean((predicted - y) ** 2)) / y.std() + 0.01


def ours(has_classes, **settings):
    kind = AutoencoderClassifier if has_classes else AutoencoderRegressor
    return kind(random_state=0, **settings)


def fit_saestack(has_classes, X, y, X_test, unlabelled=None, **settings):
    model, seconds = timed(ours(has_classes, **settings).fit, X, y, X_unlabeled=unlabelled)
    return model.predict(X_test), seconds


def fit_catboost(has_classes, X, y, X_test):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(X.select_dtypes(exclude=["number", "bool"]))
    X, X_test = (each.fillna(dict.fromkeys(text, "")) for each in (X, X_test))
    kind = CatBoostClassifier if has_classes else CatBoostRegressor
    model, seconds = timed(kind(verbose=0, allow_writing_files=False, cat_features=text).fit, X, y)
    return model.predict(X_test).ravel(), seconds


def fit_histograms(has_classes, X, y, X_test):
    text = dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category")
    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    X = X.dropna(axis=1, how="all")
    text = {name: role for name, role in text.items() if name in X}
    model, seconds = timed(kind(random_state=0).fit, X.astype(text), y)
    return model.predict(X_test[X.columns].astype(text)), seconds


def fit_realmlp(has_classes, X, y, X_test):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    text = list(X.select_dtypes(exclude=["number", "bool"]))
    fill = X.median(numeric_only=True).to_dict() | dict.fromkeys(text, "")
    kind = RealMLP_TD_Classifier if has_classes else RealMLP_TD_Regressor
    model, seconds = timed(kind(device="cpu").fit, X.fillna(fill), y, cat_col_names=text)
    return model.predict(X_test.fillna(fill)), seconds


def peers():
    found = {"HistGradientBoosting": fit_histograms}
    for name, package, fit in (
        ("RealMLP", "pytabkit", fit_realmlp),
        ("CatBoost", "catboost", fit_catboost),
    ):
        if find_spec(package):
            found[name] = fit
        else:
            print(f"{name} is skipped: {package} is not installed.\n")
    return found


def standard(path, fits, most_rows=MOST_ROWS):
    """Each contestant's error and seconds."""
    has_classes, (X, y, X_test, y_test) = path.parent.name == "classify", split(path, most_rows)
    results = {name: fit(has_classes, X, y, X_test) for name, fit in fits.items()}
    return {
        name: (error(has_classes, y_test, p), seconds) for name, (p, seconds) in results.items()
    }


def few_labels(path, fits):
    """The first 100 rows keep their labels, or 10 for each class."""
    has_classes, (X, y, X_test, y_test) = path.parent.name == "classify", split(path)
    n = max(100, 10 * len(set(y)) * has_classes)
    fits = {"with unlabelled rows": partial(fit_saestack, unlabelled=X[n:])} | fits
    results = {name: fit(has_classes, X[:n], y[:n], X_test) for name, fit in fits.items()}
    return {
        name: (error(has_classes, y_test, p), seconds) for name, (p, seconds) in results.items()
    }


def compare(caption, results):
    """Errors and times as shares of the last contestant's, with their geometric means."""
    shares = {
        path: {name: np.divide(each, [*found.values()][-1]) for name, each in found.items()}
        for path, found in results.items()
    }
    rows = {path.name.split(".")[0]: found for path, found in shares.items()}
    for kind in ["classify"], ["regress"], ["classify", "regress"]:
        own = [found for path, found in shares.items() if path.parent.name in kind]
        means = {name: gmean([found[name] for found in own]) for name in own[0]} if own else {}
        rows[f"mean: {', '.join(kind)}"] = means
    print_table(
        f"{caption} Error (and time) as a share of the last column's.",
        [
            {"table": table} | {name: f"{a:.3f} ({b:.2f})" for name, (a, b) in found.items()}
            for table, found in rows.items()
            if found
        ],
    )


def ingredients(path):
    """The error of one fit without each member in turn, the others' weights scaled to make up."""
    has_classes, (X, y, X_test, y_test) = path.parent.name == "classify", split(path)
    model, seconds = timed(ours(has_classes).fit, X, y)
    whole, found = model.committee_, {}
    for name in "stack", "deep", "trees", "linear", "nothing":
        weights, names = np.array(whole.weights), np.array(whole.names)
        kept = np.where(names == name, 0, weights + 1e-9)
        kept[names != "trend"] *= weights[names != "trend"].sum() / kept[names != "trend"].sum()
        model.committee_ = type(whole)(whole.members, tuple(kept.tolist()), whole.names)
        found[f"without {name}"] = error(has_classes, y_test, model.predict(X_test)), seconds
    if not has_classes:
        low, high = model.predict_interval(X_test).T
        print(f"{path.name}: 90% intervals cover {np.mean((low <= y_test) & (y_test <= high)):.1%}")
    return found


def later_rows(quick):
    turbine, (X, y) = datasets.gas_turbine(), datasets.debutanizer()
    logs = {"debutanizer": (X, y, 3 * len(X) // 4)}
    if not quick:
        logs |= {
            f"turbine {gas}": (turbine[:, :-2], turbine[:, i], 7411)
            for gas, i in [("CO", -2), ("NOx", -1)]
        }
    tasks = {
        f"{name}, window {length}": (Windows(length).fit_transform(X), y, cut)
        for name, (X, y, cut) in logs.items()
        for length in (1, 10)
    }
    X, y = datasets.REGRESSION["corn"]()
    order = np.random.default_rng(0).permutation(len(X))
    tasks["corn spectra"] = X[order], y[order], 60
    rows = []
    for name, (X, y, cut) in tasks.items():
        pls = GridSearchCV(PLSRegression(), {"n_components": range(1, min(X.shape[1], 20) + 1, 2)})
        models = {"saestack": ours(False), "ridge": regressors(0, 1)["ridge"], "PLS": pls}
        scores = {
            n: each.fit(X[:cut], y[:cut]).score(X[cut:], y[cut:]) for n, each in models.items()
        }
        rows.append({"data": name} | {n: f"{score:.3f}" for n, score in scores.items()})
    print_table("R² on the later rows of logs, and on spectra.", rows)


def main(quick):
    paths, fits = datasets.table_files(), {"saestack": fit_saestack} | peers()
    paths = [path for path in paths if path.name.startswith(("cmc", "airfoil")) or not quick]
    every = {"without pre-training": partial(fit_saestack, pretraining=None)} | fits
    compare("Up to 4,000 training rows.", {path: standard(path, every) for path in paths})
    compare("What each member buys.", {path: ingredients(path) for path in paths})
    fits.pop("RealMLP", None)  # it takes minutes on the larger tables
    compare("Few labels.", {path: few_labels(path, fits) for path in paths})
    large = [path for path in paths if len(split(path, None)[1]) > 2 * MOST_ROWS]
    if large:
        compare("All the rows.", {path: standard(path, fits, None) for path in large})
    later_rows(quick)
