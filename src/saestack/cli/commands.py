"""Each command's arguments and help. The work is imported when it runs, so that help is instant."""

from typing import Any

import click

from saestack import __version__
from saestack.cli import options
from saestack.cli.demo import demo
from saestack.cli.options import PATH, choice, flag, group, value


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="saestack")
def saestack() -> None:
    """Sparse and stacked autoencoders, from a file to a model and its predictions.

    \b
    Examples:
      saestack demo
      saestack fit beans.xlsx --target Class -o beans.safetensors
      saestack predict beans.safetensors new.csv
    """


saestack.command_class = options.Command
saestack.add_command(demo)

_model = click.argument("model", type=PATH)
_data = click.argument("data", type=PATH)


@saestack.command()
@_data
@options.output("MODEL", "The model file.")
@options.training
@options.targets
@options.settings
@options.reading
def fit(**given: Any) -> None:
    """Train a model on a file, score it and save it.

    DATA is CSV, TSV, space-aligned text, Excel, Parquet, .npy, .npz, .mat, HDF5, Zarr, IDX, a
    folder of .npy or Parquet shards, or one of pictures or recordings with a subfolder for each
    class. Rows with an empty target are unlabelled rows.

    \b
    Examples:
      saestack fit beans.xlsx --target Class -o beans.safetensors
      saestack fit corn.mat --target Y -o corn.safetensors --report corn.html
      saestack fit cube.npy --labels truth.npy --unlabeled-label 0 -o cube.safetensors
      saestack fit normal.csv --task outliers --window 5 -o plant.safetensors
      saestack fit bearings/ --variable '*_DE_time' -o bearings.safetensors
      saestack fit embeddings.npy --top-k 32 --layers 2048 -o atoms.safetensors
      saestack fit shards/ --target label --checkpoint run.ckpt -o big.safetensors
    """
    from saestack.cli import models

    models.fit(**given)


@saestack.command()
@_model
@_data
@group(
    {
        "--scores --probabilities": flag("Add each class's probability, or the outlier score."),
        "--interval": value(
            "SHARE",
            "For values: add bounds that hold this share of them, such as 0.9.",
            click.FloatRange(0, 1, min_open=True, max_open=True),
        ),
        "--blame": flag("For outliers: add the column most to blame."),
        "--persist": value("N", "For outliers: alarm only after N flagged rows running.", int),
        "--per-recording": flag("Give one verdict a recording, from all its segments."),
    }
)
@options.threshold
@options.results
@options.reading
def predict(**given: Any) -> None:
    """Predict each row's class or value, or flag outliers.

    The output has a row for each row of DATA, in order: IDs first, and the prediction last.

    \b
    Examples:
      saestack predict beans.safetensors new.csv
      saestack predict beans.safetensors new.csv --probabilities -o classes.xlsx
    """
    from saestack.cli import applying

    applying.predict(**given)


@saestack.command()
@_model
@_data
@group(
    {
        "--layer": value("N", "The hidden layer, counted from 0.  [default: -1, the deepest]", int),
        "--active": flag("For top-k: write each row's k units and their values alone."),
    }
)
@options.results
@options.reading
def encode(**given: Any) -> None:
    """Write each row's codes: the features that were learnt.

    Top-k codes stay sparse in a .npz file, which is SciPy's, and in a .mat file.

    \b
    Examples:
      saestack encode model.safetensors data.csv -o codes.csv
      saestack encode model.safetensors data.csv --layer 0 -o first_layer.npy
      saestack encode atoms.safetensors embeddings.npy -o codes.npz
    """
    from saestack.cli import applying

    applying.encode(**given)


@saestack.command()
@_model
@_data
@group({"--pictures": value("DIR", "Write images as PNGs, in a new folder.", PATH)})
@options.results
@options.reading
def reconstruct(**given: Any) -> None:
    """Encode and decode each row, in the data's own units.

    \b
    Examples:
      saestack reconstruct model.safetensors noisy.csv -o clean.csv
      saestack reconstruct model.safetensors scans/ --pictures clean/
    """
    from saestack.cli import applying

    applying.reconstruct(**given)


@saestack.command()
@_data
@options.output("FILE", "A .csv, .tsv, .xlsx, .parquet, .npy or .mat file.")
@options.imputing
@options.reading
def impute(**given: Any) -> None:
    """Fill a file's empty cells from the rest of each row.

    It prints its error on cells that it hid, beside the median's. All other cells stay as they
    are. A column that is dropped is copied, but neither used nor filled.

    \b
    Examples:
      saestack impute survey.csv -o filled.csv --missing -999
      saestack impute train.csv -o filled.csv --drop label --save imputer.safetensors
      saestack impute test.csv -o test_filled.csv --model imputer.safetensors
    """
    from saestack.cli import imputing

    imputing.impute(**given)


@saestack.command()
@_model
@_data
@group({"--json as_json": flag("Print the scores as one JSON object.")})
@options.threshold
@options.scheduler
@options.targets
@options.reading
def evaluate(**given: Any) -> None:
    """Score a model on a file whose targets are known.

    The target is the one that the model was trained on, unless an option names another.

    \b
    Examples:
      saestack evaluate beans.safetensors test.csv --json
      saestack evaluate digits.safetensors test-images.gz --labels test-labels.gz
    """
    from saestack.cli import models

    models.evaluate(**given)


@saestack.command()
@_model
@_data
@options.output("FILE", "The HTML page.")
@group(
    {
        "--title": value("TEXT", "The page's heading."),
        "--names": value("COLUMN", "The column that names rows.  [default: an ID]"),
    }
)
@options.targets
@options.reading
def report(**given: Any) -> None:
    """Write one HTML page on what a model learnt.

    \b
    Example:
      saestack report beans.safetensors test.csv -o report.html
    """
    from saestack.cli import models

    models.report(**given)


@saestack.command()
@_model
@options.output("FILE", "Ends in .onnx, .pt2 (torch), .npz or .mat.")
@group(
    {
        "--format form": choice("saelens", "{}: write a top-k model as a SAELens folder."),
        "--model-name": value("NAME", "For SAELens: the model that gave the activations."),
        "--hook-name": value("NAME", "For SAELens: where, such as blocks.3.hook_resid_pre."),
        "--encoded": flag("Take encoded features as the input, for text columns or windows."),
        "--dtype": choice("float32, float64", "An ONNX file's input: {}."),
    }
)
def export(**given: Any) -> None:
    """Write a model for other tools, with its scaling.

    \b
    Examples:
      saestack export beans.safetensors -o beans.onnx
      saestack export atoms.safetensors -o atoms --format saelens
    """
    from saestack.cli import models

    models.export(**given)
