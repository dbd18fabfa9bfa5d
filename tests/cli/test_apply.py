import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.io import loadmat
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import saestack
from saestack import load, save
from saestack.data import Windows, read_table
from saestack.workflow import matching

QUICK = "--max-iter 20 --holdout 0 -o m.safetensors"


@pytest.fixture
def classifier(plant, run):
    run(f"fit plant.csv --target state --drop output --layers 8,4 {QUICK}")
    return load("m.safetensors")


def test_predict_gives_ids_first_and_the_prediction_last(plant, classifier, run):
    later = plant.iloc[::-1, ::-1].rename(columns={"flow": "FLOW"}).assign(site="unseen", extra=1)
    later.to_csv("new.csv", index=False)
    table = run("predict m.safetensors new.csv --probabilities --keep state").table
    assert list(table) == ["sample", "state", "probability_high", "probability_low", "prediction"]
    assert table["sample"].tolist() == later["sample"].tolist()
    assert table["prediction"].tolist() == classifier.predict(later).tolist()
    np.testing.assert_allclose(table.iloc[:, 2:4], classifier.predict_proba(later), atol=1e-6)


def test_one_row_is_enough(plant, classifier, run):
    plant[3:4].to_csv("new.csv", index=False)
    assert run("predict m.safetensors new.csv").out.splitlines() == [
        "sample,prediction",
        f"s003,{classifier.predict(plant[3:4])[0]}",
    ]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "npy", "mat"])
def test_codes_are_written_in_any_format(suffix, plant, classifier, run):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    assert run(f"encode m.safetensors plant.csv --layer 0 -o codes.{suffix}").out == ""
    codes = read_table(f"codes.{suffix}").frame.drop(columns="sample", errors="ignore")
    np.testing.assert_allclose(codes, classifier.transform(plant, layer=0), atol=1e-6)


def test_reconstruct_returns_the_tables_own_columns(plant, run):
    run("fit plant.csv --holdout 0 -o m.safetensors")
    table = run("reconstruct m.safetensors plant.csv").table
    assert list(table) == list(plant)
    assert (table["site"] == plant["site"]).mean() > 0.9
    assert r2_score(plant["output"], table["output"]) > 0.8


def test_labels_and_ids_stay_text(plant, run):
    plant["state"] = plant["state"].map({"high": "=1+1", "low": "007"})
    plant["sample"] = [f"{n:04}" for n in range(200)]
    plant.to_csv("plant.csv", index=False)
    run(f"fit plant.csv --target state {QUICK}")
    rows = [line.split(",") for line in run("predict m.safetensors plant.csv").out.splitlines()[1:]]
    assert [row[0] for row in rows] == plant["sample"].tolist()
    assert {row[1] for row in rows} == {"'=1+1", "007"}


@pytest.mark.parametrize("group", ["", "--group site"])
def test_windows_are_the_same_in_chunks_and_in_python(group, plant, run, monkeypatch):
    run(f"fit plant.csv --target output --drop state --window 4 --layers 8 {group} {QUICK}")
    monkeypatch.setattr(matching, "_CHUNK_CELLS", 50)
    table = run("predict m.safetensors plant.csv").table
    has_past = plant.groupby(plant["site"] if group else np.zeros(200)).cumcount() >= 3
    expected = np.where(has_past, load("m.safetensors").predict(plant), np.nan)
    np.testing.assert_allclose(table["prediction"], expected, rtol=1e-5)
    scores = json.loads(run("evaluate m.safetensors plant.csv --json").out)
    assert scores["r2"] == pytest.approx(r2_score(plant["output"][has_past], expected[has_past]))


def test_a_window_model_equals_a_pipeline(run):
    signal = np.random.default_rng(0).normal(size=(100, 2))
    np.save("signal.npy", signal)
    run(f"fit signal.npy --window 3 --layers 4 {QUICK}")
    autoencoder = saestack.SparseAutoencoder(4, max_iter=20, random_state=0)
    twin = make_pipeline(Windows(3, pad=False), autoencoder)
    codes = load("m.safetensors").transform(signal)
    np.testing.assert_allclose(codes[2:], twin.fit_transform(signal), rtol=1e-5)
    last_moment = twin[1].reconstruct(twin[0].transform(signal))[:, -2:]
    table = run("reconstruct m.safetensors signal.npy").table
    np.testing.assert_allclose(table[2:], last_moment, rtol=1e-5)


def test_files_without_a_header_are_matched_by_their_width(plant, run, refuse):
    def write(*names):
        plant[list(names)].to_csv("new.csv", index=False, header=False)

    write("state", "flow", "heat", "speed", "output")
    run(f"fit new.csv --target 0 --drop 4 {QUICK}")
    expected = run("predict m.safetensors new.csv").out
    write("flow", "heat", "speed")
    assert run("predict m.safetensors new.csv").out == expected
    plant[["sample", "flow", "heat", "speed"]].rename(columns={"sample": "id"}).to_csv(
        "named.csv", index=False
    )
    assert "matched by their order" in run("predict m.safetensors named.csv").err
    write("flow", "heat", "speed", "output")  # which of the two spare columns is missing?
    assert "has 4 columns" in refuse("predict m.safetensors new.csv")
    write(*["flow"] * 9)
    assert "has 9 columns" in refuse("predict m.safetensors new.csv")


def test_a_model_from_python_arrays_works_on_files(plant, run):
    X = plant[["flow", "heat"]]
    model = saestack.AutoencoderClassifier((4,), max_iter=5).fit(X.to_numpy(), plant["state"])
    save(model.set_output(transform="pandas"), "m.safetensors")
    np.save("new.npy", X)
    assert run("predict m.safetensors new.npy").table["prediction"].tolist() == [*model.predict(X)]
    assert run("encode m.safetensors new.npy").table.notna().all(axis=None)
    plant[["state", "flow", "heat"]].to_csv("new.csv", index=False, header=False)
    scores = json.loads(run("evaluate m.safetensors new.csv --target 0 --json").out)
    assert scores["accuracy"] == model.score(X, plant["state"])


def test_evaluate_counts_unknown_labels_as_wrong(plant, classifier, run):
    truth = plant["state"].mask(plant.index < 20, "broken")
    plant.assign(state=truth.str.upper()).to_csv("test.csv", index=False)
    result = run("evaluate m.safetensors test.csv --json")
    assert json.loads(result.out)["accuracy"] == (classifier.predict(plant) == truth).mean()
    assert "never saw 'BROKEN'" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.safetensors few.csv", "lacks the column 'heat'"),
        ("predict plant.csv m.safetensors", "not a saestack model"),
        ("predict nothing.safetensors plant.csv", "no model file"),
        ("predict m.safetensors plant.csv -o plant.csv", "also an input"),
        ("predict m.safetensors plant.csv -o m.safetensors", "also an input"),
        ("predict m.safetensors plant.csv -o out.doc", "end the name in"),
        ("predict m.safetensors plant.csv -o out.npy", "only numbers"),
        ("encode m.safetensors plant.csv --layer 2", "from 0 to 1"),
        ("encode m.safetensors plant.csv -o codes.npz", "These are dense"),
        ("predict m.safetensors plant.csv --blame", "model of outliers"),
        ("reconstruct m.safetensors plant.csv", "no decoders"),
        ("evaluate m.safetensors bare.csv", "no column 'state'"),
        ("evaluate m.safetensors plant.csv --target site", "none of the model's classes"),
        ("report m.safetensors plant.csv -o plant.csv", "also an input"),
        ("export m.safetensors -o m.safetensors", "also an input"),
        ("export m.safetensors -o w.npz", "--encoded"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(line, message, plant, classifier, refuse):
    plant.drop(columns=["heat", "state"]).to_csv("few.csv", index=False)
    plant.drop(columns="state").to_csv("bare.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refuse(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "options", ["--target state", "--target output --window 3", "--task outliers", "--top-k 2"]
)
def test_fit_and_report_write_a_page(options, plant, run):
    run(f"fit plant.csv --layers 8 --holdout 0.2 -o m.safetensors --report fit.html {options}")
    assert "plant.csv" in Path("fit.html").read_text(encoding="utf-8")


def test_report_on_a_later_file(plant, classifier, run):
    plant.assign(state=plant["state"].mask(plant.index < 9, "new")).to_csv("b.csv", index=False)
    run("report m.safetensors b.csv -o r.html --title Trial")
    assert "from b.csv" in Path("r.html").read_text(encoding="utf-8")


def test_export_prints_the_lines_that_run_the_weights(classifier, run):
    assert "X" in run("export m.safetensors -o w.npz --encoded").out
    assert any(np.array_equal(each, classifier.coefs_[1]) for each in np.load("w.npz").values())


def test_top_k_codes_in_each_form(plant, run, refuse, monkeypatch):
    plant.drop(columns=["site", "state"]).assign(batch=np.arange(200)).to_csv("b.csv", index=False)
    run("fit b.csv --drop batch --top-k 3 --layers 16 --holdout 0 -o m.safetensors")
    expected = load("m.safetensors").transform(plant).toarray()
    monkeypatch.setattr(matching, "_CHUNK_CELLS", 400)
    same = partial(np.testing.assert_allclose, atol=1e-5)
    same(run("encode m.safetensors b.csv").table.iloc[:, 1:], expected)

    with monkeypatch.context() as patch:
        patch.setattr(sparse.csr_array, "toarray", None)  # so that no chunk can be made dense
        active = run("encode m.safetensors b.csv --active").table
        run("encode m.safetensors b.csv -o codes.npz")
        run("encode m.safetensors b.csv --keep batch -o codes.mat")
    units, values = active.filter(like="unit_").to_numpy(), active.filter(like="value_").to_numpy()
    same(values, -np.sort(-expected)[:, :3])
    same(values, np.take_along_axis(expected, units, axis=1) * (units >= 0))
    same(sparse.load_npz("codes.npz").toarray(), expected)
    same(read_table("codes.npz").frame, expected)
    saved = loadmat("codes.mat", simplify_cells=True)
    same(saved["data"].toarray(), np.column_stack([np.arange(200), expected]))
    assert [*saved["columns"][:2], saved["text"][1]] == ["batch", "code_0", "s001"]
    assert "only the codes" in refuse("encode m.safetensors b.csv --keep batch -o codes.npz")


def test_saelens_export(run, refuse):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(100, 8)).astype(np.float32))
    assert "PCA with 2" in run("fit rows.npy --top-k 2 --layers 16 -o m.safetensors").out
    assert "--format saelens" in refuse("export m.safetensors -o atoms")
    run("export m.safetensors -o atoms --format saelens")
    assert json.loads(Path("atoms/cfg.json").read_text())["k"] == 2


@pytest.mark.parametrize("window", [1, 2])
def test_an_outlier_is_blamed_on_its_column(window, plant, run):
    run(f"fit plant.csv --task outliers --drop output --window {window} {QUICK}")
    plant.loc[7, "speed"] = 40
    plant.to_csv("new.csv", index=False)
    table = run("predict m.safetensors new.csv --blame").table
    assert list(table) == ["sample", "blame", "blame_share", "outlier"]
    assert table.loc[7, ["blame", "outlier"]].tolist() == ["speed", 1]


def test_values_in_other_units_are_pointed_out(plant, classifier, run):
    assert run("predict m.safetensors plant.csv").err == ""
    plant.assign(heat=plant["heat"] + 273).to_csv("new.csv", index=False)
    for command in ["predict", "evaluate"]:
        assert "values of 'heat' are far" in run(f"{command} m.safetensors new.csv").err


def test_pictures_come_in_and_go_out_at_the_levels_of_training(run, refuse):
    stack = (
        np.random.default_rng(0).integers(0, 256, (30, 1, 1), np.uint8).repeat(4, 1).repeat(4, 2)
    )
    np.save("stack.npy", stack / 255)
    Path("scans/a").mkdir(parents=True)
    Image.fromarray(stack[0]).save("scans/a/first.png")
    run("fit stack.npy --holdout 0 -o m.safetensors")
    expected = load("m.safetensors").reconstruct(stack[:1].reshape(1, -1) / 255)
    table = run("reconstruct m.safetensors scans").table
    np.testing.assert_allclose(table.iloc[:, 1:], expected, atol=1e-5)
    run("reconstruct m.safetensors scans --pictures clean")
    found = np.asarray(Image.open("clean/a/first.png"))
    np.testing.assert_allclose(found.ravel(), 255 * expected[0], atol=0.51)
    assert "a new folder" in refuse("reconstruct m.safetensors scans --pictures scans")
    table.assign(image_id="../beside").to_csv("odd.csv", index=False)
    before = set(Path().iterdir())
    assert "no file's name" in refuse("reconstruct m.safetensors odd.csv --pictures more")
    assert set(Path().iterdir()) == before


def test_a_usage_error_is_one_line(refuse):
    assert "--target" in refuse("fit data.csv --targt y", status=2)


def test_help_has_examples_and_loads_no_numerical_library(run):
    for name in ["", "fit", "predict", "encode", "reconstruct", "evaluate", "report", "export"]:
        assert f"  saestack {name}" in run(f"{name} --help").out.partition("Example")[2]
    code = "import sys, saestack.cli as c; c.main(['fit', '-h']); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_closed_pipe_ends_quietly(plant, classifier, command):
    pd.concat([plant] * 50).to_csv("long.csv", index=False)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([command, "encode", "m.safetensors", "long.csv"], **pipes) as process:
        assert process.stdout.readline().startswith(b"sample,code_0")
        process.stdout.close()
        assert process.stderr.read() == b""
