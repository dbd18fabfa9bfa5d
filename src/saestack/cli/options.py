"""The options, in groups that commands share."""

import ast
import re
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
FLAGS: dict[str, str] = {"hidden_layer_sizes": "--layers", "n_components": "--layers"}
"""The option for each parameter, by its name in Python."""


def group(table: dict[str, dict[str, Any]], heading: str = "Options") -> list[click.Parameter]:
    """Each option is spelt as its flags, then its name in Python where that differs."""
    options: list[click.Parameter] = []
    for spelling, settings in table.items():
        flags = [word for word in spelling.split() if word.startswith("-")]
        name = spelling.split()[-1].split("/")[0].strip("-").replace("-", "_")
        FLAGS[name] = flags[-1]
        options.append(option := click.Option([*flags, name], **settings))
        vars(option)["heading"] = heading
    return options


def spell(parameter: str, value: object = None) -> str:
    """Return the option that sets one of an estimator's parameters, to `value` if there is one."""
    flag, _, opposite = FLAGS.get(parameter, f"--set {parameter}").partition("/")
    if value is None or opposite:
        return opposite if value is False else flag
    return f"{flag}{' ' if parameter in FLAGS else '='}{value}"


def literal(text: str) -> Any:
    """Read a number, several with commas between, True, False or None; anything else is text."""
    if "," in text and text[0] not in "([{":
        return tuple(literal(part.strip()) for part in text.split(","))
    try:
        return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
    except (SyntaxError, ValueError):
        return text


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*([x×,][1-9]\d*){0,2}", text):
        raise ValueError(f"{text!r} is not a shape such as 28x28 or 32x32x3.")
    return tuple(map(int, re.split("[x×,]", text)))


def _assignment(text: str) -> tuple[str, str]:
    name, is_split, setting = text.rpartition("=")
    if not is_split:
        raise ValueError(f"{text!r} is not NAME=VALUE.")
    return name, setting


def _threshold(text: str) -> float | tuple[str, float]:
    label, _, cut = text.rpartition("=")
    return (label, float(cut)) if label else float(cut)


def value(metavar: str, help: str, type: object = None, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, "type": type, **settings}


def several(metavar: str, help: str, type: object = None) -> dict[str, Any]:
    return value(metavar, f"{help} May repeat.", type, multiple=True)


def choice(choices: str, help: str) -> dict[str, Any]:
    return value("NAME", help.format(choices), click.Choice(choices.split(", ")))


def flag(help: str) -> dict[str, Any]:
    return {"help": help, "is_flag": True, "default": None}


def output(metavar: str, help: str) -> list[click.Parameter]:
    return group({"-o --output": value(metavar, help, PATH, required=True)})


_COUNT, _SEED = click.IntRange(1), click.IntRange(0, 2**32 - 1)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_CLUSTER = "Work on this Dask cluster. Its workers must find DATA at the same path."
_SCALINGS = "common, minmax, standard, robust, sparse, counts, pca, zca, none."
TABLES = "A .csv, .tsv, .xlsx, .parquet, .npy or .mat file."
_ROLES = "number, category, date, id, or a form of dates such as %d/%m/%Y."
_CUT = "For two classes: predict the rarer, or CLASS, from this probability up."

scheduler = group({"--scheduler": value("ADDRESS", _CLUSTER)})
roles = group({"--role roles": several("COLUMN=ROLE", _ROLES, _assignment)})
seed = group({"--seed random_state": value("N", "The random seed.  [default: 0]", _SEED)})
threshold = group({"--threshold": value("[CLASS=]P", _CUT, _threshold)})
results = group(
    {
        "-o --output": value("FILE", f"{TABLES}  [default: print CSV]", PATH),
        "--keep": several("COLUMN", "Copy a column to the output."),
        "--past": value("FILE", "For a model with windows: the rows that came before DATA.", PATH),
    }
)
training = group(
    {
        "--task": choice("features, classify, regress, outliers", "{}.  [default: by the target]"),
        "--unlabeled": value("FILE", "More rows, which need no target.", PATH),
        "--window": value("N", "Rows are a signal: give each the N - 1 rows before it.", _COUNT),
        "--window-step": value("N", "Train on every Nth row.", _COUNT),
        "--holdout": value("SHARE", "Rows to score on; 0: none.  [default: fifths in turn]", float),
        "--split": choice("random, last", "The rows to hold out: {}.  [default: by the data]"),
        "--group": value("COLUMN", "Hold out whole groups, such as patients or runs."),
        "--report": value("FILE", "Also write an HTML report.", PATH),
        "--checkpoint": value("FILE", "Save progress, so that a killed run can carry on.", PATH),
    }
)
predicting = group(
    {
        "--scores --probabilities": flag("Add each class's probability, or the outlier score."),
        "--interval": value("SHARE", "For values: add bounds that hold this share.", _SHARE),
        "--blame": flag("For outliers: add the column most to blame."),
        "--persist": value("N", "For outliers: alarm only after N flagged rows running.", int),
        "--per-recording": flag("Give one verdict a recording, from all its segments."),
    }
)
encoding = group(
    {
        "--layer": value("N", "The hidden layer, counted from 0.  [default: -1, the deepest]", int),
        "--active": flag("For top-k: write each row's k units and their values alone."),
    }
)
reporting = group(
    {
        "--title": value("TEXT", "The page's heading."),
        "--names": value("COLUMN", "The column that names rows.  [default: an ID]"),
    }
)
exporting = group(
    {
        "--format form": choice("saelens", "{}: write a top-k model as a SAELens folder."),
        "--model-name": value("NAME", "For SAELens: the model that gave the activations."),
        "--hook-name": value("NAME", "For SAELens: where, such as blocks.3.hook_resid_pre."),
        "--encoded": flag("Take encoded features as the input, for text columns or windows."),
        "--dtype": choice("float32, float64", "An ONNX file's input: {}."),
    }
)
imputing = group(
    {
        "--save save_as": value("MODEL", "Also save what was learnt.", PATH),
        "--model": value("MODEL", "Use a saved imputer, and learn nothing.", PATH),
    }
)
reading = group(
    {
        "--drop": several("COLUMN", "Leave a column out."),
        "--missing": several("VALUE", "A value that stands for an empty cell, such as -200."),
        "--sheet": value("NAME", "The sheet of a workbook."),
        "--variable": value("NAME", "The array of a .mat, .npz, HDF5 or Zarr file; or a pattern."),
        "--transpose": flag("The file has one column a sample."),
        "--header/--no-header": flag("Whether the table starts with column names."),
        "--skip-rows": value("N", "Lines to ignore at the top.", click.IntRange(0)),
        "--delimiter": value("MARK", "Between values; 'tab', or ' ' for runs of spaces."),
        "--decimal": value("MARK", "The decimal mark.", click.Choice([".", ","])),
        "--encoding": value("NAME", "Such as cp1251."),
        "--layout": choice("cube, stack, stack-last", "How a 3-D array becomes rows: {}."),
        "--image-shape": value("HxW[x3]", "Rows are images of this size.", _shape),
        "--segment": value("N", "Cut recordings into rows of N samples.  [default: 1024]", _COUNT),
    },
    "Reading DATA (found from the file where it can be)",
)
targets = group(
    {
        "-t --target": several(
            "COLUMN", "What to predict: a name, a number from 0, or a variable."
        ),
        "--labels": value("FILE", "A file with each row's target.", PATH),
        "--unlabeled-label": value("VALUE", "The target that means 'unlabelled', such as 0."),
        "--normal-label": value("VALUE", "For outliers: the label of normal rows."),
    },
    "Targets",
)
settings = group(
    {
        "--layers": value("N[,N...]", "Units in each hidden layer."),
        "--sparsity-target": value("RHO", "Each unit's mean activation."),
        "--sparsity-weight": value("BETA", "The weight of the sparsity term."),
        "--weight-decay": value("LAMBDA", "The weight decay of pre-training."),
        "--activation": value("NAME", "sigmoid, tanh or satlin."),
        "--decoder": value("NAME", "sigmoid, satlin or linear."),
        "--masking-noise": value("SHARE", "Inputs set to zero, for denoising."),
        "--gaussian-noise": value("SIGMA", "Noise added to the scaled inputs."),
        "--scaling": value("NAME", _SCALINGS),
        "--solver": value("NAME", "auto, or lbfgs for plain L-BFGS."),
        "--max-iter": value("N", "The most iterations for each layer."),
        "--pretraining": value("NAME", "unsupervised, supervised or none."),
        "--fine-tune/--no-fine-tune": flag("Whether to end by training all layers together."),
        "--class-weight": value("balanced", "Give rare classes as much weight as common ones."),
        "--contamination": value("SHARE", "For outliers: the rate of false alarms."),
        "--max-faulty": value("SHARE", "For outliers: the most training rows to leave out."),
        "--top-k k": value("K", "Learn a wide dictionary with K units active a row."),
        "--selection": choice("row, batch", "Whether K holds in each row, or is a mean: {}."),
        "--nested": value("N,N,…", "Widths of a dictionary that each work alone.", literal),
        "--signal-shape": value("N[xC]", "Rows are signals of this length and channels.", _shape),
        "--patch-size": value("N", "Learn filters of this side from pictures, or 'auto'."),
        "--set assignments": several("NAME=VALUE", "Any other parameter.", _assignment),
        "--jobs n_jobs": value("N", "Threads."),
        "--device": value("NAME", "A torch device, such as cuda."),
    },
    "The model (chosen from the data by default)",
)
