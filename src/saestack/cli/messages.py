"""What the commands print. Results go to standard output, and everything else to standard error."""

import os
import sys
from typing import Any, TextIO

import click


def say(label: str, text: str) -> None:
    """Print one line of a result, with its label in a column of its own."""
    _echo(f"{click.style(f'{label:<9}', bold=True)} {text}", sys.stdout)


def say_model(model: Any, seconds: float) -> None:
    n_features, n_inputs = len(model.scaling_.offset), len(model.coefs_[0])
    sizes = [n_inputs, *model.hidden_layer_sizes_, len(model.intercepts_[-1])]
    network = f"{type(model).__name__} {'-'.join(map(str, sizes))}"
    if n_inputs < n_features:
        network += f" on the principal components of {n_features:,} features"
    say("Model", f"{network}, trained in {seconds:.1f} s")


def note(text: str) -> None:
    _echo(text, sys.stderr)


def warn(text: str) -> None:
    note(f"{click.style('Warning:', fg='yellow', bold=True)} {text}")


def _echo(text: str, stream: TextIO) -> None:
    try:
        click.echo(text, stream)
    except BrokenPipeError:  # `fit … | head` must still save its model
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def shows_progress() -> bool:
    return sys.stderr.isatty()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
