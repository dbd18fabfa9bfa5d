"""What the options say of rows and columns holds in training, and in every later file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from saestack import load

QUICK = "--layers 8 --max-iter 10 --holdout 0 -o m.safetensors"


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_empty_row_keeps_its_place(suffix, plant, run):
    run(f"fit plant.csv -t state --drop output {QUICK}")
    later = plant[["flow", "heat", "speed", "site"]][:4].copy()
    later.loc[1] = np.nan
    later.to_csv("new.csv", index=False)
    later.to_excel("new.xlsx", index=False)
    found = run(f"predict m.safetensors new.{suffix}").table["prediction"]
    assert found.isna().tolist() == [False, True, False, False]
    assert found.dropna().tolist() == load("m.safetensors").predict(later.drop(1)).tolist()


def test_a_marker_is_empty_in_features_targets_and_later_files(plant, run):
    plant.loc[::10, "output"], plant.loc[5::10, "flow"] = -200, -200
    plant.to_csv("plant.csv", index=False)
    assert "is -200 in several rows" in run(f"fit plant.csv -t output {QUICK}").err
    result = run(f"fit plant.csv -t output --missing -200 {QUICK}")
    assert ("180 rows have a target" in result.out, result.err) == (True, "")
    scores = json.loads(run("evaluate m.safetensors plant.csv --json").out)
    assert (scores["n_rows"], scores["r2"] > 0.8) == (180, True)
    expected = run("predict m.safetensors plant.csv").out
    plant.replace({"flow": {-200: 9999}}).to_csv("new.csv", index=False)
    assert run("predict m.safetensors new.csv --missing 9999").out == expected


def test_a_column_takes_the_role_that_it_is_given(plant, run, refuse):
    plant.assign(zone=np.arange(200) % 3).to_csv("plant.csv", index=False)
    run(f"fit plant.csv -t state --role ZONE=category --role output=id {QUICK}")
    columns = load("m.safetensors").columns_
    assert (columns.categories["zone"], "output" in columns.id_columns) == (["0", "1", "2"], True)
    assert refuse(f"fit plant.csv --role zone=odd {QUICK}").endswith("See --role.")


def test_classes_and_kept_columns_come_out_as_typed(plant, run):
    plant["state"] = plant["state"].map({"high": "1.10", "low": "1.1"})
    plant.assign(lot="2.50").to_csv("plant.csv", index=False)
    run(f"fit plant.csv -t state --drop lot {QUICK}")
    lines = run("predict m.safetensors plant.csv --keep lot").out.splitlines()[1:]
    assert {line.partition(",")[2] for line in lines} == {"2.50,1.10", "2.50,1.1"}
    assert json.loads(run("evaluate m.safetensors plant.csv --json").out)["accuracy"] > 0.9


def test_a_later_file_is_read_with_the_decimal_mark_of_training(plant, run):
    plant[["flow", "heat", "output"]].to_csv("t.csv", index=False, decimal=",")
    run(f"fit t.csv -t output {QUICK}")
    Path("new.csv").write_text('flow,heat\n"1,250","1,125"\n')
    expected = load("m.safetensors").predict(pd.DataFrame({"flow": [1.25], "heat": [1.125]}))
    assert run("predict m.safetensors new.csv").table["prediction"][0] == pytest.approx(expected[0])


def test_a_column_of_a_transposed_file_can_be_dropped(run):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30))).add_prefix("scan")
    table.assign(length=np.arange(12) * 7.5).to_csv("scans.csv", index=False)
    assert "30 rows" in run(f"fit scans.csv --transpose --drop length {QUICK}").out
    assert len(run("encode m.safetensors scans.csv --transpose --drop length").table) == 30


def test_a_sheet_that_would_be_too_wide_is_refused(plant, run, refuse):
    run("fit plant.csv --top-k 2 --layers 17000 --set n_epochs=1 --holdout 0 -o m.safetensors")
    assert "16,384" in refuse("encode m.safetensors plant.csv -o codes.xlsx")


def test_a_local_clock_is_the_reports_axis(plant, run):
    times = pd.date_range("2024-03-01", periods=200, freq="h").strftime("%d.%m.%Y %H:%M")
    plant[["flow", "heat"]].assign(time=times).to_csv("log.csv", index=False)
    run("fit log.csv --task outliers --max-iter 5 -o m.safetensors --report r.html")
    assert "2024-03-0" in Path("r.html").read_text()
