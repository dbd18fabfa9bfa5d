"""`transform` and `predict`, beside scikit-learn's MLP with the same weights."""

import numpy as np

from benchmarks import datasets
from benchmarks.measure import best_time, duration, print_table, ratio, working_memory
from benchmarks.rivals.scikit_learn import mlp_with
from saestack import AutoencoderClassifier


def main(quick):
    images, digits = datasets.mnist(2000)[:2]
    beans, kinds = datasets.dry_bean()
    tasks = {"MNIST": (images, digits, (200, 200)), "dry bean": (beans[::7], kinds[::7], "auto")}
    rows = []
    for name, (X, y, sizes) in tasks.items():
        X = X.astype(np.float32)
        model = AutoencoderClassifier(sizes, max_iter=5, fine_tune=False, random_state=0).fit(X, y)
        peers = {
            "transform": mlp_with(model.coefs_[:-1], model.intercepts_[:-1], X),
            "predict": mlp_with(model.coefs_, model.intercepts_, X, model.classes_),
        }
        for n_rows in (1, 1000) if quick else (1, 10_000, 100_000):
            data = X[np.arange(n_rows) % len(X)]
            for method, peer in peers.items():
                calls = getattr(model, method), peer.predict
                ours, theirs = (best_time(call, data) for call in calls)
                our_memory, their_memory = (working_memory(call, data) for call in calls)
                rows.append(
                    {
                        "data": name,
                        "rows": f"{n_rows:,}",
                        "method": method,
                        "saestack": duration(ours),
                        "MLP": duration(theirs),
                        "faster by": ratio(theirs, ours),
                        "memory": f"{our_memory:.1f} MB",
                        "MLP's memory": f"{their_memory:.1f} MB",
                    }
                )
    print_table(
        "Float32 rows. Only saestack's times include scaling. Memory is the peak beyond the data "
        "and the result.",
        rows,
    )
