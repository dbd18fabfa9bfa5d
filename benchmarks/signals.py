"""Signals: UCR sets beside MiniRocket, and raw bearing vibration from ten labels a class."""

from importlib.util import find_spec

import numpy as np
from sklearn.linear_model import RidgeClassifier

from benchmarks import datasets
from benchmarks.measure import SEEDS, duration, print_table, timed
from saestack import AutoencoderClassifier, PatchAutoencoder
from saestack.data import read_table


def load(path, quick):
    with np.load(path) as file:
        keys = "X_train", "y_train", "X_test", "y_test"
        return [file[key][:: 1 + len(file[key]) // 100 if quick else 1] for key in keys]


def fit_and_score(model, X, y, X_test, y_test):
    """The accuracy, and the seconds to fit and predict."""
    return timed(lambda: model.fit(X, y).score(X_test, y_test))


def ours(*data):
    model = AutoencoderClassifier(signal_shape=data[0].shape[1:], random_state=0)
    return fit_and_score(model, *data)


def minirocket(*data):
    from aeon.classification.convolution_based import MiniRocketClassifier

    # An untimed run compiles it.
    fit_and_score(MiniRocketClassifier(n_jobs=-1), *(part[:: len(part) // 20] for part in data))
    return fit_and_score(MiniRocketClassifier(n_jobs=-1, random_state=0), *data)


def filters_alone(X, y, X_test, y_test, **settings):
    filters = PatchAutoencoder(random_state=0, **settings).fit(X)
    features = filters.transform(X)
    head = RidgeClassifier(0.05 * features.shape[1]).fit(features, y)
    return head.score(filters.transform(X_test), y_test)


def ucr(quick=False):
    runners = {"saestack": ours} | ({"MiniRocket": minirocket} if find_spec("aeon") else {})
    if len(runners) == 1:
        print("MiniRocket is skipped, since aeon is not installed.\n")
    paths = sorted(datasets._path("signals").glob("*.npz"))
    for run in runners.values():  # so that no time includes Numba's compilation
        run(*load(paths[0], quick))
    found = np.array([[run(*load(path, quick)) for run in runners.values()] for path in paths])
    overall = np.column_stack([found[..., 0].mean(axis=0), found[..., 1].sum(axis=0)])
    names = [*(path.stem for path in paths), "mean accuracy, total time"]
    rows = [
        {"data": name}
        | {who: f"{a:.1%} in {duration(t)}" for who, (a, t) in zip(runners, row, strict=True)}
        for name, row in zip(names, [*found, overall], strict=True)
    ]
    print_table("Test accuracy on the official splits, and the time to fit and predict.", rows)


def learnt_and_random(quick=False):
    sets = [load(path, quick) for path in sorted(datasets._path("signals").glob("*.npz"))]
    row = {
        kind: f"{np.mean([filters_alone(*data, **settings) for data in sets]):.1%}"
        for kind, settings in {"learnt": {}, "random": {"max_iter": 0}}.items()
    }
    print_table("Mean accuracy of a ridge on PatchAutoencoder's features.", [row])


def bearings(quick=False):
    def segments(load):
        table = read_table(datasets._path(f"bearings/{load}"), variable="*_DE_time")
        return table.frame.iloc[:, 1:].to_numpy(), table.labels["label"]

    (X, y), other = segments("load0"), segments("load3")
    is_early, rows = y.groupby(y).cumcount().to_numpy() < 10, []
    for seed in SEEDS[:1] if quick else SEEDS:
        model = AutoencoderClassifier(signal_shape=(1024,), random_state=seed)
        model.fit(X[is_early], y[is_early])
        later, changed = model.score(X[~is_early], y[~is_early]), model.score(*other)
        rows.append({"seed": seed, "later": f"{later:.1%}", "other load": f"{changed:.1%}"})
    print_table("Bearings: accuracy from the first ten segments of each state.", rows)


def main(quick):
    ucr(quick)
    learnt_and_random(quick)
    bearings(quick)
