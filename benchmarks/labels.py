"""MNIST with few labels, the other rows being unlabelled."""

import numpy as np
from sklearn.svm import SVC

from benchmarks import datasets
from benchmarks.measure import SEEDS, duration, print_table, timed
from saestack import AutoencoderClassifier


def main(quick):
    X, y, X_test, y_test = datasets.mnist(1000 if quick else None)
    rows = []
    for n_labels in [100] if quick else [1000, 100]:
        draws = []
        for seed in SEEDS[:1] if quick else SEEDS:
            known = datasets.draw_labelled(y, n_labels, seed, balanced=True)
            labelled = X[known], y[known]
            model = AutoencoderClassifier(random_state=seed)
            _, seconds = timed(model.fit, *labelled, X_unlabeled=X[~known])
            alone = AutoencoderClassifier(random_state=seed).fit(*labelled)
            fits = model, alone, SVC().fit(*labelled)
            draws.append([*(each.score(X_test, y_test) for each in fits), seconds])
        ours, without, peer, times = np.transpose(draws)
        rows.append(
            {
                "labels": n_labels,
                "saestack": f"{ours.mean():.2%}",
                "each draw": ", ".join(f"{each:.2%}" for each in ours),
                "longest fit": duration(times.max()),
                "labelled rows only": f"{without.mean():.2%}",
                "SVC": f"{peer.mean():.2%}",
            }
        )
    print_table(
        "Mean test accuracy, with as many labels of each digit.",
        rows,
    )
