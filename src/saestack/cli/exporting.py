"""The export command."""

from pathlib import Path

import click

import saestack.export
from saestack.cli.messages import say
from saestack.estimators.saving import load
from saestack.storage.atomic import check_writable

_LANGUAGE_OF = {".npz": "python", ".mat": "matlab"}


def export(model: Path, output: Path, form: str | None, encoded: bool, dtype: str | None) -> None:
    fitted, suffix = load(model), output.suffix.lower()
    if dtype and (form or suffix != ".onnx"):
        raise ValueError("--dtype is for ONNX files only.")
    if form == "saelens":
        for name in ("cfg.json", "sae_weights.safetensors") if output.is_dir() else ():
            check_writable(output / name, inputs=[model])
        saestack.export.to_saelens(fitted, output)
        say("Saved", str(output))
        return
    check_writable(output, inputs=[model])
    if not suffix and hasattr(fitted, "k_"):
        raise ValueError("Add --format saelens, or end the name in .onnx, .pt2, .npz or .mat.")
    try:
        saestack.export.export(fitted, output, encoded=encoded, dtype=dtype or "float64")
    except ValueError as error:
        raise ValueError(str(error).replace("encoded=True", "--encoded")) from error
    say("Saved", str(output))
    if suffix in _LANGUAGE_OF:
        code = saestack.export.to_code(fitted, _LANGUAGE_OF[suffix], encoded=encoded)
        click.echo(f"\nWith the file loaded as w, and rows in X, this runs the model:\n\n{code}")
