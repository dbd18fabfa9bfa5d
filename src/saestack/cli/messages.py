"""What the commands print. Results go to standard output, and everything else to standard error."""

import sys
from typing import Any

import click


def say(label: str, text: str) -> None:
    """Print one line of a result, with its label in a column of its own."""
    click.echo(f"{click.style(f'{label:<9}', bold=True)} {text}")


def say_model(model: Any, seconds: float) -> None:
    n_features, n_inputs = len(model.scaling_.offset), len(model.coefs_[0])
    sizes = [n_inputs, *model.hidden_layer_sizes_, len(model.intercepts_[-1])]
    network = f"{type(model).__name__} {'-'.join(map(str, sizes))}"
    if n_inputs < n_features:
        network += f" on the principal components of {n_features:,} features"
    say("Model", f"{network}, trained in {seconds:.1f} s")


def note(text: str) -> None:
    click.echo(text, err=True)


def warn(text: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow', bold=True)} {text}", err=True)


def shows_progress() -> bool:
    return sys.stderr.isatty()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
