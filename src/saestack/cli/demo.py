"""The demos: scikit-learn's digits, and the tutorial's two experiments."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from saestack.cli.options import PATH, spell
from saestack.workflow.messages import say, say_model

if TYPE_CHECKING:
    from saestack import AutoencoderClassifier, SparseAutoencoder

_folder = click.option(
    "-o", "--output", type=PATH, metavar="DIR", help="Where to write.  [default: this folder]"
)
_seed = click.option("--seed", type=click.IntRange(0), metavar="N", help="[default: 0]")


def tutorial_classifier(**settings: Any) -> "AutoencoderClassifier":
    """Return the UFLDL tutorial's unfitted 784-200-200-10 network, for pixels from 0 to 1."""
    from saestack import AutoencoderClassifier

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


def edge_autoencoder(**settings: Any) -> "SparseAutoencoder":
    """Return the tutorial's unfitted 64-25-64 autoencoder, for `saestack.data.edge_patches`."""
    from saestack import SparseAutoencoder

    model = SparseAutoencoder(
        25,
        decoder="sigmoid",
        sparsity_target=0.01,
        sparsity_weight=3,
        weight_decay=1e-4,
        max_iter=400,
        solver="lbfgs",
        scaling=None,
        random_state=0,
    )
    model.set_params(**settings)
    return model


@click.group(invoke_without_command=True, subcommand_metavar="[edges | mnist]")
@_folder
@_seed
@click.pass_context
def demo(context: click.Context, output: Path | None, seed: int | None) -> None:
    """See the whole pipeline at work on 8 × 8 digits.

    It takes seconds and needs no network. It writes the filters as a picture, and a report.

    \b
    Examples:
      saestack demo
      saestack demo edges holiday/
      saestack demo mnist --data mnist/ --recipe tutorial
    """
    if context.invoked_subcommand is not None:
        context.default_map = {context.invoked_subcommand: context.params}
        return
    from sklearn.datasets import load_digits

    from saestack import AutoencoderClassifier
    from saestack.training.holdout import held_out_mask

    paths = _outputs(output, "digits-filters.png", "digits-report.html")
    X, y = load_digits(return_X_y=True)
    say("Data", f"{len(X):,} handwritten digits of 8 × 8 pixels, from scikit-learn")
    held = held_out_mask(len(X), 0.25, classes=y, random_state=seed or 0)
    model = AutoencoderClassifier(random_state=seed or 0)
    _classify(model, (X[~held], y[~held], X[held], y[held]), 8, "held out at random", *paths)


@demo.command()
@click.argument("pictures", nargs=-1, type=click.Path(exists=True, path_type=Path))
@_folder
@_seed
def edges(pictures: tuple[Path, ...], output: Path | None, seed: int | None) -> None:
    """Learn edge detectors from patches of photographs.

    PICTURES are files or folders. Without them, eight bundled photographs are used.
    """
    from saestack.data import edge_patches
    from saestack.data.images import find_pictures
    from saestack.plots import save_filters

    files = [f for path in pictures for f in (find_pictures(path) if path.is_dir() else [path])]
    (picture,) = _outputs(output, "edges-filters.png", inputs=files)
    X = edge_patches(files or None, random_state=seed or 0)
    source = "your pictures" if files else "the bundled photographs"
    say("Data", f"{len(X):,} whitened patches of 8 × 8 pixels, from {source}")
    model = _trained(edge_autoencoder(random_state=seed or 0), X)
    say("Layer 1", f"{model.objective(X)!r}")
    save_filters(model, picture, image_shape=(8, 8))
    say("Filters", str(picture))


@demo.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The four IDX files, plain or gzipped.  [default: fetch from OpenML]",
)
@click.option(
    "--recipe",
    type=click.Choice(["default", "tutorial"]),
    default="default",
    help="'tutorial' is the UFLDL tutorial's exact settings, and takes minutes.",
)
@_folder
@_seed
def mnist(data: Path | None, recipe: str, output: Path | None, seed: int | None) -> None:
    """Classify MNIST with a 784-200-200-10 stack."""
    from saestack import AutoencoderClassifier
    from saestack.data import load_mnist

    paths = _outputs(output, "mnist-filters.png", "mnist-report.html")
    digits = load_mnist(data)
    say("Data", f"MNIST: {len(digits.X_train):,} training and {len(digits.X_test):,} test images")
    model = tutorial_classifier() if recipe == "tutorial" else AutoencoderClassifier((200, 200))
    _classify(model.set_params(random_state=seed or 0), digits, 28, "in the test set", *paths)


def _outputs(folder: Path | None, *names: str, inputs: Any = ()) -> list[Path]:
    from saestack.storage.atomic import check_writable

    folder = folder or Path()
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        check_writable(folder / name, inputs=inputs)
    return [folder / name for name in names]


def _trained(model: Any, X: Any, y: Any = None) -> Any:
    began = time.perf_counter()
    model.set_params(verbose=sys.stderr.isatty()).fit(X, y).set_params(verbose=False)
    say_model(model, time.perf_counter() - began)
    return model


def _classify(model: Any, digits: Any, side: int, rows: str, picture: Path, page: Path) -> None:
    from saestack import plots
    from saestack.workflow import baselines
    from saestack.workflow.matching import Record
    from saestack.workflow.outcome import Outcome

    X, y, X_test, y_test = digits
    _trained(model, X, y)
    say("Layer 1", f"{model.layers_[0].objective(X)!r}")
    outcome = Outcome(model, X_test, y_test)
    found = outcome.evaluation(baselines.trained(outcome, X_test, X, y), len(X_test), rows)
    say("Score", str(found))
    Record(image_shape_=(side, side), evaluation_=found).keep_in(model)
    plots.save_filters(model.before_fine_tuning(), picture)
    say("Filters", str(picture))
    title = "Handwritten digits"
    plots.write_report(model, X_test, y_test, path=page, title=title, rows=rows, spell=spell)
    say("Report", str(page))
