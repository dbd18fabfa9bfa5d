"""Default settings on real tables: classification and regression."""

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.measure import duration, print_table, ratio, timed
from benchmarks.rivals.scikit_learn import classifiers, regressors
from saestack import AutoencoderClassifier, AutoencoderRegressor


def contest(models, splits, score=lambda model, X, y: model.score(X, y)):
    """Mean score and mean seconds a fit, by name. `models(seed)` gives the contestants."""
    records = []
    for seed, (X, y, X_test, y_test) in enumerate(splits):
        for name, model in models(seed).items():
            _, seconds = timed(model.fit, X, y)
            records.append((name, score(model, X_test, y_test), seconds))
    frame = pd.DataFrame(records, columns=["model", "score", "seconds"])
    return frame.groupby("model", sort=False).mean()


def report(caption, results, timed_peer, *, with_mean=True):
    scores = pd.DataFrame({name: result["score"] for name, result in results.items()}).T
    times = pd.DataFrame({name: result["seconds"] for name, result in results.items()}).T
    scores["best peer"] = scores.drop(columns="saestack").max(axis=1)
    if with_mean:
        scores.loc["mean"], times.loc["mean"] = scores.mean(), times.mean()
    print_table(
        caption,
        [
            {"data": name}
            | {model: f"{score:.3f}" for model, score in row.items()}
            | {
                "lead": f"{row['saestack'] - row['best peer']:+.3f}",
                "a fit": duration(times.at[name, "saestack"]),
                f"faster than {timed_peer} by": ratio(*times.loc[name, [timed_peer, "saestack"]]),
            }
            for name, row in scores.iterrows()
        ],
    )


def classification(tasks):
    def models(seed):
        return {"saestack": AutoencoderClassifier(random_state=seed)} | classifiers(seed)

    report(
        "Accuracy, with a quarter of the rows held out five times. Peers get standardised columns. "
        "Target: a mean above the best peer's, no lead under −0.02, and no slower than the MLP.",
        {name: contest(models, splits) for name, splits in tasks.items()},
        "MLP",
    )


def few_labels(tasks):
    def accuracies(seed, X, y, X_test, y_test):
        known = datasets.draw_labelled(y, len(y) // 10, seed, balanced=False)
        model = AutoencoderClassifier(random_state=seed)
        return [
            model.fit(X[known], y[known], X_unlabeled=others).score(X_test, y_test)
            for others in (None, X[~known])
        ]

    rows = []
    for name, splits in tasks.items():
        alone, helped = np.mean([accuracies(i, *split) for i, split in enumerate(splits)], axis=0)
        rows.append(
            {
                "data": name,
                "labelled rows only": f"{alone:.3f}",
                "with the unlabelled rows": f"{helped:.3f}",
                "gain": f"{helped - alone:+.3f}",
            }
        )
    print_table("Accuracy with a tenth of the labels. Target: no gain under −0.01.", rows)


def regression(n_splits):
    tasks = {
        name: datasets.splits(*load(), stratified=False)[:n_splits]
        for name, load in datasets.REGRESSION.items()
    }
    X, y = datasets.debutanizer()
    cut = 3 * len(X) // 4
    tasks["debutanizer, last quarter"] = [(X[:cut], y[:cut], X[cut:], y[cut:])] * n_splits

    def compare(splits):
        n_targets = splits[0][1][0].size
        ours = AutoencoderRegressor
        return contest(
            lambda seed: {"saestack": ours(random_state=seed)} | regressors(seed, n_targets), splits
        )

    results = {name: compare(splits) for name, splits in tasks.items()}
    report("R². Target: 0.75 on debutanizer and 0.78 on corn.", results, "MLP", with_mean=False)


def main(quick):
    n_splits = 1 if quick else 5
    tasks = {
        name: datasets.splits(*datasets.CLASSIFICATION[name](), stratified=True)[:n_splits]
        for name in (["red wine", "prostate"] if quick else datasets.CLASSIFICATION)
    }
    classification(tasks)
    few_labels(tasks)
    regression(n_splits)
