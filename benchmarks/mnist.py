"""The classifier on MNIST, pre-training included, beside scikit-learn's MLP of the same size."""

from benchmarks import datasets
from benchmarks.measure import (
    SEEDS,
    duration,
    in_own_process,
    print_table,
    ratio,
    resident_memory,
    timed,
)
from benchmarks.rivals.scikit_learn import mlp_classifier
from saestack import AutoencoderClassifier

SIZES = (200, 200)


def fit(model, n_rows):
    """Test accuracy, seconds, and peak megabytes beyond the data."""
    X, y, X_test, y_test = datasets.mnist(n_rows)
    with resident_memory() as peak:
        _, seconds = timed(model.fit, X, y)
    return model.score(X_test, y_test), seconds, peak.megabytes


def main(quick):
    rows, n_rows = [], 1000 if quick else None
    for seed in SEEDS[:1] if quick else SEEDS:
        models = {
            "saestack": AutoencoderClassifier(SIZES, random_state=seed),
            "MLPClassifier": mlp_classifier(SIZES, seed),
        }
        results = {name: in_own_process(fit, model, n_rows) for name, model in models.items()}
        rows += [
            {
                "seed": seed,
                "model": name,
                "accuracy": f"{accuracy:.2%}",
                "time": duration(seconds),
                "saestack is faster by": ratio(seconds, results["saestack"][1]),
                "memory": f"{megabytes:.0f} MB",
            }
            for name, (accuracy, seconds, megabytes) in results.items()
        ]
    print_table("Memory is the peak beyond the data.", rows)
