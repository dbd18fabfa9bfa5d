"""Time at ten times the rows, and fits that run at the same time."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

from benchmarks import datasets
from benchmarks.measure import best_time, duration, print_table, ratio, timed
from saestack import AutoencoderClassifier, SparseAutoencoder


def more_rows(X, y, sizes):
    rows = []
    for model in SparseAutoencoder(random_state=0), AutoencoderClassifier(random_state=0):
        times = [best_time(model.fit, X[:size], y[:size], at_least=1) for size in sizes]
        cells = {f"{size:,} rows": duration(each) for size, each in zip(sizes, times, strict=True)}
        growth = ", ".join(ratio(longer, shorter) for shorter, longer in pairwise(times))
        rows.append({"model": type(model).__name__} | cells | {"growth": growth})
    print_table("A default fit on MNIST.", rows)


def at_once(X):
    model = SparseAutoencoder(random_state=0)

    def in_threads(count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(lambda _: clone(model).fit(X), range(2)))

    def search(count):
        grid = {"sparsity_target": [0.05, 0.1]}
        GridSearchCV(model, grid, cv=2, refit=False, n_jobs=count, error_score="raise").fit(X)

    def thread_limits():
        return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

    search(2)  # starts joblib's workers, which the timed search then reuses
    rows = []
    for name, job in {"two fits in threads": in_threads, "GridSearchCV": search}.items():
        before, (_, in_turn), (_, together) = thread_limits(), timed(job, 1), timed(job, 2)
        rows.append(
            {
                "job": name,
                "one at a time": duration(in_turn),
                "two at a time": duration(together),
                "ratio": ratio(together, in_turn),
                "BLAS settings": "kept" if before.items() <= thread_limits().items() else "CHANGED",
            }
        )
    print_table(f"On {len(X):,} rows. Oversubscribed cores would show as a ratio above 1.", rows)


def main(quick):
    X, y = datasets.mnist()[:2]
    more_rows(X, y, (100, 1000) if quick else (600, 6000, 60_000))
    at_once(X[: 400 if quick else 4000])
