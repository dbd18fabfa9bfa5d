"""The tutorial's digits recipe on MNIST, beside its published figures."""

from benchmarks import datasets
from benchmarks.measure import duration, print_table, timed
from saestack.cli.demo import tutorial_classifier


def main(quick):
    X, y, X_test, y_test = datasets.mnist(1000 if quick else None)
    model = tutorial_classifier().set_params(random_state=0, verbose=False)
    if quick:
        model.set_params(max_iter=40)
    _, seconds = timed(model.fit, X, y)
    print_table(
        f"The whole fit took {duration(seconds)}.",
        [
            {
                "stage": stage.name,
                "iterations": stage.n_iter,
                "time": duration(stage.seconds),
                "J": f"{sum(values[-1] for values in stage.history.values()):.4f}",
            }
            for stage in model.stages_
        ],
    )
    before, after = model.before_fine_tuning(), model
    print_table(
        "Test accuracy. The published softmax has λ = 0.003, and the recipe's has 0.0001.",
        [
            {"fine-tuning": name, "saestack": f"{fit.score(X_test, y_test):.2%}", "published": was}
            for name, fit, was in [("before", before, "87.7%"), ("after", after, "97.6%")]
        ],
    )
