"""Files of each format version, written by make_fixtures.py, must open whole in every release."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from scipy import sparse

from saestack import load, save
from saestack.cli import main
from saestack.errors import EmptyColumnWarning, RangeWarning, UnseenLabelWarning

FOLDERS = [Path(__file__).with_name(f"format_{version}") for version in (1, 2, 3)]
MODELS = [
    (folder, name)
    for folder in FOLDERS
    for name in json.loads((folder / "expected.json").read_text())
]


@pytest.mark.filterwarnings("ignore::saestack.errors.ShortPastWarning")
@pytest.mark.parametrize(("folder", "name"), MODELS, ids=lambda part: Path(part).name)
def test_a_saved_model_gives_what_it_gave(folder, name, tmp_path):
    path, X = folder / f"{name}.safetensors", pd.read_csv(folder / "table.csv")[:4]
    outputs = json.loads((folder / "expected.json").read_text())[name]
    with safe_open(path, "np") as file:
        assert file.metadata()["format_version"] == folder.name.removeprefix("format_")
    save(load(path), tmp_path / "again.safetensors")
    for model in [load(path), load(tmp_path / "again.safetensors")]:
        for method, expected in outputs.items():
            found = getattr(model, method)(X)
            if isinstance(found, pd.DataFrame):
                found = found.select_dtypes("number").to_numpy()
            found = found.toarray() if sparse.issparse(found) else found
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
            else:
                assert found.tolist() == expected
        if name not in ("imputer", "patches"):  # which aren't trained layer by layer
            assert model.stages_[0].name == "layer 1"
            assert len(model.diagnostics_) == len(model.hidden_layer_sizes_)


@pytest.mark.filterwarnings("error::saestack.errors.DataWarning")
@pytest.mark.parametrize("folder", FOLDERS[:2], ids=lambda folder: folder.name)
def test_an_old_model_warns_of_unfamiliar_rows(folder):
    model, X = load(folder / "cli.safetensors"), pd.read_csv(folder / "table.csv")
    number, label = X.select_dtypes("float").columns[0], next(iter(model.columns_.categories))
    assert len(model.predict(X)) == len(X)
    for category, change in [
        (RangeWarning, {number: X[number] * 1e4}),
        (EmptyColumnWarning, {number: np.nan}),
        (UnseenLabelWarning, {label: "new"}),
    ]:
        with pytest.warns(category):
            model.predict(X.assign(**change))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_model_from_the_command_line_still_knows_its_target(folder, capsys):
    files = [str(folder / name) for name in ["cli.safetensors", "table.csv"]]
    assert main(["evaluate", *files, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] > 0.8
