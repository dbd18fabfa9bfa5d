"""What was read and chosen. It goes to the "saestack" logger, which the command line prints."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from saestack.estimators.base import Estimator

logger = logging.getLogger("saestack")


def say(label: str, text: str) -> None:
    """Give one line of a result."""
    logger.info("%-9s %s", label, text.replace("\n", "\n" + 10 * " "), extra={"is_result": True})


def note(text: str) -> None:
    logger.info("%s", text)


def say_model(model: "Estimator", seconds: float) -> None:
    n_features, sizes = model.inputs_.n_features, model.network_.sizes
    network = f"{type(model).__name__} {'-'.join(map(str, sizes))}"
    if sizes[0] < n_features:
        network += f" on the principal components of {n_features:,} features"
    if (committee := getattr(model, "committee_", None)) is not None:
        network = f"{type(model).__name__}, a committee of {committee}"
    say("Model", f"{network}, trained in {seconds:.1f} s")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
