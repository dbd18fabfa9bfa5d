"""The options that several commands share, and help that lists options under headings."""

import ast
import re
from collections.abc import Callable
from functools import wraps
from itertools import groupby
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)


class _Option(click.Option):
    def __init__(self, *args: Any, heading: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


class Command(click.Command):
    """A command whose help has a section for each `option_group`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        def heading(option: click.Parameter) -> str:
            return getattr(option, "heading", "Options")

        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        options.sort(key=lambda option: heading(option) != "Options")
        for title, members in groupby(options, heading):
            with formatter.section(title):
                formatter.write_dl([row for m in members if (row := m.get_help_record(ctx))])


def option_group(name: str, heading: str, options: dict[str, dict[str, Any]]) -> Decorator:
    """Add options that reach the command as one dict, `name`, of those that the user gave."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        keys = [
            spelling.split()[-1].split("/")[0].strip("-").replace("-", "_") for spelling in options
        ]

        @wraps(command)
        def gather(**values: Any) -> Any:
            group = {key: values.pop(key) for key in keys}
            given = {key: value for key, value in group.items() if value not in (None, ())}
            return command(**values, **{name: given})

        for key, (spelling, settings) in reversed(list(zip(keys, options.items(), strict=True))):
            flags = [flag for flag in spelling.split() if flag.startswith("-")]
            click.option(*flags, key, cls=_Option, heading=heading, **settings)(gather)
        return gather

    return decorate


def literal(text: str) -> Any:
    """Read a number, several with commas between, True, False or None; anything else is text."""
    if "," in text and text[0] not in "([{":
        return tuple(literal(part.strip()) for part in text.split(","))
    try:
        return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
    except (SyntaxError, ValueError):
        return text


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*([x×,][1-9]\d*){1,2}", text):
        raise ValueError(f"{text!r} is not a shape such as 28x28 or 32x32x3.")
    return tuple(map(int, re.split("[x×,]", text)))


def _option(metavar: str, help: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **settings}


def _choice(choices: str, help: str) -> dict[str, Any]:
    return _option("NAME", f"{help}: {choices}.", type=click.Choice(choices.split(", ")))


def _flag(help: str) -> dict[str, Any]:
    return {"help": help, "is_flag": True, "default": None}


reading = option_group(
    "reading",
    "Reading DATA (found from the file where it can be)",
    {
        "--drop": _option("COLUMN", "Leave a column out. May repeat.", multiple=True),
        "--sheet": _option("NAME", "The sheet of a workbook."),
        "--variable": _option("NAME", "The array of a .mat, .npz, HDF5 or Zarr file."),
        "--transpose": _flag("The file has one column a sample."),
        "--header/--no-header": _flag("Whether the table starts with column names."),
        "--skip-rows": _option("N", "Lines to ignore at the top.", type=click.IntRange(0)),
        "--delimiter": _option("MARK", "Between values; 'tab', or ' ' for runs of spaces."),
        "--decimal": _option("MARK", "The decimal mark.", type=click.Choice([".", ","])),
        "--encoding": _option("NAME", "Such as cp1251."),
        "--layout": _choice("cube, stack, stack-last", "How a 3-D array becomes rows"),
        "--image-shape": _option("HxW[x3]", "Rows are images of this size.", type=_shape),
    },
)

targets = option_group(
    "targets",
    "Targets",
    {
        "-t --target": _option(
            "COLUMN",
            "The column, or the variable of a file of arrays, to predict. May repeat for "
            "regression. Without a header, columns are numbered from 0.",
            multiple=True,
        ),
        "--labels": _option("FILE", "A file with each row's target.", type=PATH),
        "--unlabeled-label": _option("VALUE", "The target that means 'unlabelled', such as 0."),
        "--normal-label": _option("VALUE", "For outliers: the label of normal rows."),
    },
)

_ESTIMATOR = {
    "--layers": _option("N[,N...]", "Units in each hidden layer."),
    "--sparsity-target": _option("RHO", "Each unit's mean activation."),
    "--sparsity-weight": _option("BETA", "The weight of the sparsity term."),
    "--weight-decay": _option("LAMBDA", "The weight decay of pre-training."),
    "--activation": _option("NAME", "sigmoid, tanh or satlin."),
    "--decoder": _option("NAME", "sigmoid, satlin or linear."),
    "--masking-noise": _option("SHARE", "Inputs set to zero, for denoising."),
    "--gaussian-noise": _option("SIGMA", "Noise added to the scaled inputs."),
    "--scaling": _option("NAME", "common, minmax, standard, robust, pca, zca or none."),
    "--solver": _option("NAME", "auto, or lbfgs for plain L-BFGS."),
    "--max-iter": _option("N", "The most iterations for each layer."),
    "--pretraining": _option("NAME", "unsupervised, supervised or none."),
    "--fine-tune/--no-fine-tune": _flag("Whether to end by training all layers together."),
    "--class-weight": _option("balanced", "Give rare classes as much weight as common ones."),
    "--contamination": _option("SHARE", "For outliers: the rate of false alarms."),
    "--top-k k": _option("K", "Learn a wide dictionary with K units active a row."),
    "--set": _option("NAME=VALUE", "Any other parameter. May repeat.", multiple=True),
    "--seed random_state": _option(
        "N", "The random seed.  [default: 0]", type=click.IntRange(0, 2**32 - 1)
    ),
    "--jobs n_jobs": _option("N", "Threads."),
    "--device": _option("NAME", "A torch device, such as cuda."),
}
settings = option_group("settings", "The model (chosen from the data by default)", _ESTIMATOR)


def spell(parameter: str, value: object = None) -> str:
    """Return the option that sets one of an estimator's parameters, to `value` if there is one."""
    for spelling in _ESTIMATOR:
        flag, _, opposite = spelling.split()[0].partition("/")
        if parameter in (spelling.split()[-1], flag[2:].replace("-", "_")):
            if opposite:
                return opposite if value is False else flag
            return flag if value is None else f"{flag} {value}"
    return f"--set {parameter}" if value is None else f"--set {parameter}={value}"
