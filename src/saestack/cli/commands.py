"""Each command's arguments and help. The work is imported when it runs, so that help is instant."""

from typing import Any

import click

from saestack import __version__
from saestack.cli import options
from saestack.cli.demo import demo
from saestack.cli.options import PATH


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
_table_output = click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="A .csv, .tsv, .xlsx, .parquet, .npy or .mat file.  [default: CSV on standard output]",
)
_keep = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy a column to the output. May repeat."
)
_scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Work on this Dask cluster. Its workers must find DATA at the same path.",
)


@saestack.command()
@_data
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="The model file.")
@click.option(
    "--task",
    type=click.Choice(["features", "classify", "regress", "outliers"]),
    help="By default it follows from the target, and is features if there is none.",
)
@click.option("--unlabeled", type=PATH, metavar="FILE", help="More rows, which need no target.")
@click.option(
    "--window",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Rows are a signal: give each the N - 1 rows before it too.",
)
@click.option(
    "--window-step", type=click.IntRange(1), default=1, metavar="N", help="Train on every Nth row."
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    show_default=True,
    metavar="SHARE",
    help="Rows to score on, before training again on all. 0 skips the score.",
)
@click.option(
    "--split",
    type=click.Choice(["random", "last"]),
    help="Which rows to hold out.  [default: last with --window or timestamps, else random]",
)
@click.option("--group", metavar="COLUMN", help="Hold out whole groups, such as patients or runs.")
@click.option("--report", type=PATH, metavar="FILE", help="Also write an HTML report.")
@click.option(
    "--checkpoint",
    type=PATH,
    metavar="FILE",
    help="Save progress here. If the run is killed, the same command carries on.",
)
@_scheduler
@options.targets
@options.settings
@options.reading
def fit(**given: Any) -> None:
    """Train a model on a file, score it and save it.

    DATA is CSV, TSV, space-aligned text, Excel, Parquet, .npy, .npz, .mat, HDF5, Zarr, IDX, a
    folder of .npy or Parquet shards, or one of pictures with a subfolder for each class. Rows with
    an empty target are unlabelled rows.

    \b
    Examples:
      saestack fit beans.xlsx --target Class -o beans.safetensors
      saestack fit corn.mat --target Y -o corn.safetensors --report corn.html
      saestack fit cube.npy --labels truth.npy --unlabeled-label 0 -o cube.safetensors
      saestack fit normal.csv --task outliers --window 5 -o plant.safetensors
      saestack fit embeddings.npy --top-k 32 --layers 2048 -o atoms.safetensors
      saestack fit shards/ --target label --checkpoint run.ckpt -o big.safetensors
    """
    from saestack.cli import fitting

    fitting.fit(**given)


@saestack.command()
@_model
@_data
@_table_output
@click.option(
    "--probabilities",
    "--scores",
    "with_scores",
    is_flag=True,
    help="Add each class's probability, or each row's outlier score.",
)
@click.option("--blame", is_flag=True, help="For outliers: add the column most to blame.")
@_keep
@_scheduler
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
@_table_output
@click.option(
    "--layer",
    type=int,
    default=-1,
    metavar="N",
    help="The hidden layer, counted from 0 as in Python.  [default: -1, the deepest]",
)
@click.option(
    "--active", is_flag=True, help="For top-k: write each row's k units and their values alone."
)
@_keep
@_scheduler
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
@_table_output
@click.option("--pictures", type=PATH, metavar="DIR", help="Write images as PNGs, in a new folder.")
@_keep
@_scheduler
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
@_model
@_data
@click.option("--json", "as_json", is_flag=True, help="Print the scores as one JSON object.")
@_scheduler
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
    from saestack.cli import judging

    judging.evaluate(**given)


@saestack.command()
@_model
@_data
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="The HTML page.")
@click.option("--title", help="The page's heading.")
@click.option("--names", metavar="COLUMN", help="The column that names rows.  [default: an ID]")
@options.targets
@options.reading
def report(**given: Any) -> None:
    """Write one HTML page on what a model learnt.

    \b
    Example:
      saestack report beans.safetensors test.csv -o report.html
    """
    from saestack.cli import judging

    judging.report(**given)


@saestack.command()
@_model
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="FILE",
    help="Ends in .onnx, .pt2 (torch), .npz or .mat.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["saelens"]),
    help="Write a top-k model as a SAELens folder.  [default: what the name ends in]",
)
@click.option(
    "--encoded",
    is_flag=True,
    help="Take encoded features as the input, for a model with text columns or windows.",
)
@click.option("--dtype", type=click.Choice(["float32", "float64"]), help="An ONNX file's input.")
def export(**given: Any) -> None:
    """Write a model for other tools, with its scaling.

    \b
    Examples:
      saestack export beans.safetensors -o beans.onnx
      saestack export atoms.safetensors -o atoms --format saelens
    """
    from saestack.cli import exporting

    exporting.export(**given)
