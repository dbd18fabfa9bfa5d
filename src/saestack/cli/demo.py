"""The demos: scikit-learn's digits, and the tutorial's two experiments."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from sklearn.datasets import load_digits

from saestack import AutoencoderClassifier, SparseAutoencoder, plots
from saestack.cli.options import spell
from saestack.compute.arrays import Floats
from saestack.data import edge_patches, load_mnist
from saestack.data.images import find_pictures
from saestack.data.mnist import Mnist
from saestack.estimators.base import Estimator
from saestack.storage.atomic import check_writable
from saestack.training.holdout import held_out_mask
from saestack.workflow import baselines
from saestack.workflow.fitting import describe, score
from saestack.workflow.messages import say
from saestack.workflow.outcome import Outcome


def tutorial_classifier(**settings: object) -> AutoencoderClassifier:
    """Return the UFLDL tutorial's unfitted 784-200-200-10 network, for pixels from 0 to 1."""
    model = AutoencoderClassifier(
        (200, 200),
        activation="sigmoid",
        decoder="sigmoid",
        sparsity_target=0.1,
        sparsity_weight=3,
        weight_decay=3e-3,
        masking_noise=0,
        gaussian_noise=0,
        max_iter=400,
        head_weight_decay=1e-4,
        head_intercept=False,
        head_max_iter=100,
        fine_tune_weight_decay=0,
        fine_tune_dropout=0,
        fine_tune_consistency=0,
        fine_tune_max_iter=100,
        solver="lbfgs",
        scaling=None,
        random_state=0,
    )
    model.set_params(**settings)
    return model


def digits(output: Path, random_state: int) -> None:
    paths = _outputs(output, "digits-filters.png", "digits-report.html")
    X, y = load_digits(return_X_y=True)
    say("Data", f"{len(X):,} handwritten digits of 8 × 8 pixels, from scikit-learn")
    held = held_out_mask(len(X), 0.25, classes=y, random_state=random_state)
    model = AutoencoderClassifier(random_state=random_state)
    _classify(model, Mnist(X[~held], y[~held], X[held], y[held]), 8, "held out at random", *paths)


def edges(pictures: Sequence[Path] = (), output: Path = Path(), random_state: int = 0) -> None:
    files = [f for path in pictures for f in (find_pictures(path) if path.is_dir() else [path])]
    (picture,) = _outputs(output, "edges-filters.png", inputs=files)
    X = edge_patches(files or None, random_state=random_state)
    source = "your pictures" if files else "the bundled photographs"
    say("Data", f"{len(X):,} whitened patches of 8 × 8 pixels, from {source}")
    model = SparseAutoencoder(25, decoder="sigmoid", solver="lbfgs", scaling=None, max_iter=400)
    model.set_params(sparsity_target=0.01, sparsity_weight=3, weight_decay=1e-4)
    _train(model.set_params(random_state=random_state), X)
    plots.save_filters(model, picture, image_shape=(8, 8))
    say("Filters", str(picture))


def mnist(
    data: Path | None = None, recipe: str = "", output: Path = Path(), random_state: int = 0
) -> None:
    paths = _outputs(output, "mnist-filters.png", "mnist-report.html")
    found = load_mnist(data)
    say("Data", f"MNIST: {len(found.X_train):,} training and {len(found.X_test):,} test images")
    model = tutorial_classifier() if recipe == "tutorial" else AutoencoderClassifier((200, 200))
    _classify(model.set_params(random_state=random_state), found, 28, "in the test set", *paths)


def _outputs(folder: Path, *names: str, inputs: Sequence[Path] = ()) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        check_writable(folder / name, inputs=inputs)
    return [folder / name for name in names]


def _train(model: Estimator, X: Floats, y: object = None) -> None:
    began = time.perf_counter()
    model.set_params(verbose=sys.stderr.isatty()).fit(X, y).set_params(verbose=False)
    say("Model", f"{describe(model)}, trained in {time.perf_counter() - began:.1f} s")
    say("Layer 1", repr(getattr(model, "layers_", [model])[0].objective(X)))


def _classify(
    model: Estimator, data: Mnist, side: int, rows: str, picture: Path, page: Path
) -> None:
    X, y, X_test, y_test = data
    _train(model, X, y)
    score(Outcome(model, X_test, y_test), [baselines.trained(model, X, y, X_test)], rows, spell)
    model.image_shape_ = (side, side)
    plots.save_filters(model.before_fine_tuning(), picture)
    say("Filters", str(picture))
    title = "Handwritten digits"
    plots.write_report(model, X_test, y_test, path=page, title=title, rows=rows, spell=spell)
    say("Report", str(page))
