"""Each command's arguments and help."""

from collections.abc import Callable
from importlib import import_module
from itertools import chain, groupby
from pathlib import Path

import click

from saestack import __version__
from saestack.cli import options
from saestack.cli.options import PATH, choice, flag, group, output, reading, scheduler, value


class _Command(click.Command):
    """Its help has headings. Its work is imported only when it runs, so that help is instant."""

    module: str

    def invoke(self, ctx: click.Context) -> None:
        work = getattr(import_module(f"saestack.cli.{self.module}"), str(self.name))
        work(**{name: given for name, given in ctx.params.items() if given not in (None, ())})

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        shown = [each for each in self.params if isinstance(each, click.Option)]
        for heading, members in groupby(shown, lambda option: vars(option)["heading"]):
            with formatter.section(heading):
                formatter.write_dl([row for m in members if (row := m.get_help_record(ctx))])


def _command(module: str, *groups: list[click.Parameter]) -> Callable[[Callable[[], None]], None]:
    """Declare a command that calls its namesake in `module`, with only the options given."""

    def declare(stub: Callable[[], None]) -> None:
        command = _Command(stub.__name__, params=[*chain(*groups)], help=stub.__doc__)
        command.module = module
        (demo if module == "demo" else saestack).add_command(command)

    return declare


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


_model: list[click.Parameter] = [click.Argument(["model"], type=PATH)]
_data: list[click.Parameter] = [click.Argument(["data"], type=PATH)]
_rows = [*options.results, *scheduler, *reading]
_training = [*options.training, *options.roles, *options.seed, *scheduler, *options.targets]
_imputing = [*options.imputing, *options.roles, *options.seed, *reading]
_known = [*options.targets, *reading]
_json = group({"--json as_json": flag("Print the scores as one JSON object.")})
_pictures = group({"--pictures": value("DIR", "Write images as PNGs, in a new folder.", PATH)})


@_command("models", _data, output("MODEL", "The model file."), _training, options.settings, reading)
def fit() -> None:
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


@_command("applying", _model, _data, options.predicting, options.threshold, _rows)
def predict() -> None:
    """Predict each row's class or value, or flag outliers.

    The output has a row for each row of DATA, in order: IDs first, and the prediction last.

    \b
    Examples:
      saestack predict beans.safetensors new.csv
      saestack predict beans.safetensors new.csv --probabilities -o classes.xlsx
    """


@_command("applying", _model, _data, options.encoding, _rows)
def encode() -> None:
    """Write each row's codes: the features that were learnt.

    Top-k codes stay sparse in a .npz file, which is SciPy's, and in a .mat file.

    \b
    Examples:
      saestack encode model.safetensors data.csv -o codes.csv
      saestack encode model.safetensors data.csv --layer 0 -o first_layer.npy
      saestack encode atoms.safetensors embeddings.npy -o codes.npz
    """


@_command("applying", _model, _data, _pictures, _rows)
def reconstruct() -> None:
    """Encode and decode each row, in the data's own units.

    \b
    Examples:
      saestack reconstruct model.safetensors noisy.csv -o clean.csv
      saestack reconstruct model.safetensors scans/ --pictures clean/
    """


@_command("imputing", _data, output("FILE", options.TABLES), _imputing)
def impute() -> None:
    """Fill a file's empty cells from the rest of each row.

    It prints its error on cells that it hid, beside the median's. All other cells stay as they
    are. A column that is dropped is copied, but neither used nor filled.

    \b
    Examples:
      saestack impute survey.csv -o filled.csv --missing -999
      saestack impute train.csv -o filled.csv --drop label --save imputer.safetensors
      saestack impute test.csv -o test_filled.csv --model imputer.safetensors
    """


@_command("models", _model, _data, _json, options.threshold, scheduler, _known)
def evaluate() -> None:
    """Score a model on a file whose targets are known.

    The target is the one that the model was trained on, unless an option names another.

    \b
    Examples:
      saestack evaluate beans.safetensors test.csv --json
      saestack evaluate digits.safetensors test-images.gz --labels test-labels.gz
    """


@_command("models", _model, _data, output("FILE", "The HTML page."), options.reporting, _known)
def report() -> None:
    """Write one HTML page on what a model learnt.

    \b
    Example:
      saestack report beans.safetensors test.csv -o report.html
    """


@_command("models", _model, output("FILE", "A .onnx, .pt2, .npz or .mat file."), options.exporting)
def export() -> None:
    """Write a model for other tools, with its scaling.

    \b
    Examples:
      saestack export beans.safetensors -o beans.onnx
      saestack export atoms.safetensors -o atoms --format saelens
    """


_EXISTING = click.Path(exists=True, path_type=Path)
_demo = (
    group({"-o --output": value("DIR", "Where to write.  [default: here]", PATH)}) + options.seed
)
_mnist = {
    "--data": value("DIR", "The four IDX files.  [default: fetch from OpenML]", _EXISTING),
    "--recipe": choice("default, tutorial", "{}. The UFLDL tutorial's settings take minutes."),
}


@saestack.group(params=_demo, invoke_without_command=True, subcommand_metavar="[edges | mnist]")
@click.pass_context
def demo(context: click.Context, output: Path | None, random_state: int | None) -> None:
    """See the whole pipeline at work on 8 × 8 digits.

    It takes seconds and needs no network. It writes the filters as a picture, and a report.

    \b
    Examples:
      saestack demo
      saestack demo edges holiday/
      saestack demo mnist --data mnist/ --recipe tutorial
    """
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: context.params}
    else:
        import_module("saestack.cli.demo").digits(output or Path(), random_state or 0)


@_command("demo", [click.Argument(["pictures"], nargs=-1, type=_EXISTING)], _demo)
def edges() -> None:
    """Learn edge detectors from patches of photographs.

    PICTURES are files or folders. Without them, eight bundled photographs are used.
    """


@_command("demo", group(_mnist), _demo)
def mnist() -> None:
    """Classify MNIST with a 784-200-200-10 stack."""
