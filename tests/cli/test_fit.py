import errno
import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import saestack
from saestack import load
from saestack.cli import main
from saestack.estimators.evaluation import Evaluation
from saestack.training import trainer
from saestack.workflow import tasks

QUICK = "--layers 8 --max-iter 20 --holdout 0.2 -o m.safetensors"
CLASSIFY = f"fit plant.csv --target state --drop output {QUICK}"


@pytest.fixture
def scored(monkeypatch):
    """Records the model that was scored, and the positions of its held-out rows, from --report."""
    seen = []

    def spy(model, scene, **page):
        seen.extend([model, [int(name[1:]) for name in scene.row_names]])

    monkeypatch.setattr(saestack.plots, "write_report", spy)
    return seen


def test_fit_says_what_it_did_and_saves_a_model_of_all_rows(plant, run):
    result = run(CLASSIFY)
    for part in ["200 rows", "'sample'", "classify", "before fine-tuning", "logistic regression"]:
        assert part in result.out
    assert result.err == ""
    model = load("m.safetensors")
    assert (model.n_samples_seen_, model.evaluation_.n_rows) == (200, 40)
    assert model.evaluation_.score > 0.8
    assert model.score(plant, plant["state"]) > 0.9


def test_the_model_is_the_one_that_python_gives(plant, run):
    run(CLASSIFY)
    X = plant.drop(columns=["state", "output"])
    twin = saestack.AutoencoderClassifier((8,), max_iter=20, random_state=0).fit(X, plant["state"])
    np.testing.assert_allclose(load("m.safetensors").predict_proba(X), twin.predict_proba(X))


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b"] * 20, "classify"),
        ([True, False] * 20, "classify"),
        ([3.0, 5.0, 8.0] * 20, "classify"),
        ([0, 1, 2], "classify"),
        (list(range(1, 27)) * 10, "classify"),
        (["1", "2", "other"] * 20, "classify"),
        (list(range(18, 90)) * 10, "regress"),
        (list(range(100)), "regress"),
        ([120, 250, 310, 480], "regress"),
        ([0.5, 1.5] * 20, "regress"),
    ],
)
def test_the_task_follows_from_the_target(values, task):
    assert tasks.choose_task(pd.DataFrame({"y": values}))[0] == task


def test_several_targets_are_regressed_in_their_own_units(plant, run):
    run("fit plant.csv --target output --target heat --drop state -o m.safetensors --holdout 0")
    table = run("predict m.safetensors plant.csv").table
    assert list(table) == ["sample", "prediction_output", "prediction_heat"]
    assert (table["prediction_output"] - plant["output"]).abs().median() < 10


def test_rows_without_a_target_are_unlabelled(plant, run):
    plant["state"] = np.where(plant["state"] == "high", 2, 1)
    plant["state"] = plant["state"].mask(plant.index % 4 == 0).mask(plant.index % 4 == 1, 0)
    plant.to_csv("plant.csv", index=False)
    plant[["speed", "site", "heat", "flow"]][:30].to_csv("more.csv", index=False)
    assert (
        "100 rows have a target" in run(f"{CLASSIFY} --unlabeled-label 0 --unlabeled more.csv").out
    )
    model = load("m.safetensors")
    assert (model.classes_.tolist(), model.classes_.dtype.kind) == ([1, 2], "i")
    assert model.n_samples_seen_ == 230
    assert json.loads(run("evaluate m.safetensors plant.csv --json").out)["n_rows"] == 100


def test_labels_are_joined_by_id_when_both_files_have_one(plant, run):
    plant.drop(columns=["state", "output"]).to_csv("rows.csv", index=False)
    plant[["sample", "state"]].sample(150, random_state=0).to_csv("labels.csv", index=False)
    assert "150 rows have a target" in run(f"fit rows.csv --labels labels.csv {QUICK}").out
    assert load("m.safetensors").score(plant, plant["state"]) > 0.9


def test_a_target_in_both_files_is_no_feature(plant, run):
    run(f"fit plant.csv --labels plant.csv --target state {QUICK}")
    assert "state" not in load("m.safetensors").columns_.input_names


def test_one_hot_targets_with_samples_as_columns_are_classes(plant, run):
    X, T = plant[["flow", "heat"]].to_numpy(), pd.get_dummies(plant["state"]).to_numpy(float)
    savemat("data.mat", {"X": X.T, "T": T.T})
    run(f"fit data.mat --transpose --target T {QUICK}")
    assert load("m.safetensors").classes_.tolist() == ["T0", "T1"]
    scores = json.loads(run("evaluate m.safetensors data.mat --transpose --json").out)
    assert scores["accuracy"] > 0.9


def test_a_label_in_another_case_is_the_same_class(plant, run):
    plant.loc[:5, "state"] = plant["state"].str.title()
    plant.to_csv("plant.csv", index=False)
    run(CLASSIFY)
    assert load("m.safetensors").classes_.tolist() == ["high", "low"]


def test_targets_may_be_variables(plant, run):
    X, y = plant[["flow", "heat"]].to_numpy(), plant["output"].to_numpy()
    savemat("data.mat", {"spectra": X, "other": X[:9], "fat": y, "oil": -y})
    run(f"fit data.mat --variable spectra --target fat --target oil {QUICK}")
    assert load("m.safetensors").target_names_ == ["fat", "oil"]
    assert json.loads(run("evaluate m.safetensors data.mat --json").out)["r2"] > 0.5


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("state", lambda frame: frame["state"].map({"high": "H", "low": "L"})),
        ("state", lambda frame: (frame["state"] == "high") + frame["flow"] / 100),
        ("output", lambda frame: np.log(frame["output"])),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(target, leak, plant, run):
    plant.assign(leak=leak(plant)).to_csv("plant.csv", index=False)
    result = run(f"fit plant.csv --target {target} {QUICK} --holdout 0")
    assert "Column 'leak' gives the target away" in result.err


def test_the_last_rows_are_held_out_with_a_gap_for_windows(plant, run, scored):
    assert "from the end" in run(f"{CLASSIFY} --window 5 --report r.html").out
    model, held = scored
    assert held == list(range(161, 200))
    assert model.n_samples_seen_ == len(range(4, 161 - 4))
    assert load("m.safetensors").n_samples_seen_ == len(range(4, 200))


def test_a_log_is_held_out_from_its_end_or_that_of_each_class(plant, run):
    log = plant.assign(
        time=pd.date_range("2024-03-13", periods=200, freq="h").strftime("%d/%m/%Y %H:%M")
    )
    log.to_csv("plant.csv", index=False)
    assert "from the end" in run(f"{CLASSIFY} --report r.html").out
    assert "at random" in run(f"{CLASSIFY} --split random").out
    log.assign(time="2024-03-13").to_csv("plant.csv", index=False)
    assert "at random" in run(CLASSIFY).out
    log.assign(state=np.sort(log["state"])).to_csv("plant.csv", index=False)
    assert "from the end of each class" in run(CLASSIFY).out


def test_the_report_gives_times_in_their_own_zone(plant, run):
    times = pd.date_range("2024-03-13", periods=200, freq="D").strftime("%Y-%m-%d 09:00+02:00")
    plant[["flow", "heat"]].assign(time=times).to_csv("log.csv", index=False)
    run("fit log.csv --task outliers --max-iter 5 -o m.safetensors --report r.html")
    assert " 09:00" in Path("r.html").read_text()


def test_elapsed_time_is_no_feature_of_a_detector(plant, run):
    log = plant[["flow", "heat"]].set_index(pd.Index(np.arange(200) / 10, name="t (s)"))
    log.to_csv("log.csv")
    run("fit log.csv --task outliers --max-iter 20 -o m.safetensors")
    log.set_index(log.index + 1000).to_csv("later.csv")
    table = run("predict m.safetensors later.csv").table
    assert list(table) == ["t (s)", "outlier"]
    assert table["outlier"].mean() < 0.2


def test_a_sweep_stays_a_feature_and_windowed_dates_are_reported_as_dates(plant, run):
    waits = np.random.default_rng(0).integers(0, 30, 200) ** 2
    days = np.datetime64("2001-01-01") + waits.astype("timedelta64[D]")
    days[7] = np.datetime64("1971-05-06")
    pd.DataFrame({"volts": np.arange(200) / 10, "due": days}).to_csv("log.csv", index=False)
    run("fit log.csv --task outliers --window 2 --max-iter 5 -o m.safetensors --report r.html")
    assert load("m.safetensors").columns_.used_names == ["volts", "due"]
    assert "due[t]: 1971-05-06 vs 200" in Path("r.html").read_text()


def test_the_baseline_is_the_same_in_vast_units(plant, run):
    found = []
    for unit in [1, 2.0**990]:
        (plant[["flow", "heat", "output"]] * unit).to_csv("v.csv", index=False)
        result = run(f"fit v.csv --target output --task regress --no-fine-tune {QUICK}")
        found += [line.split()[0] for line in result.out.splitlines() if "baseline:" in line]
    assert len(found) == 4
    assert found[:2] == found[2:]
    assert "overflow" not in result.err


def test_a_closed_pipe_costs_no_model(plant, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", closed)
        assert main(CLASSIFY.split()) == 0
    assert load("m.safetensors").classes_.tolist() == ["high", "low"]


def test_a_transposed_table_is_pointed_out(run):
    quick = "--layers 2 --max-iter 2 -o m.safetensors"
    sensors = np.random.default_rng(0).normal(size=(40, 8)) + 300 * np.arange(8)
    np.savetxt("turned.dat", sensors.T)
    assert "See --transpose." in run(f"fit turned.dat {quick}").err
    assert run(f"fit turned.dat --transpose {quick}").err == ""


def test_prices_are_numbers_as_features_and_as_targets(plant, run):
    typed = plant.assign(output=plant["output"].map("${:,.2f}".format))
    typed.assign(flow=plant["flow"].map("{} l/s".format)).to_csv("typed.csv", index=False)
    found = []
    for name in ["plant.csv", "typed.csv"]:
        run(
            f"fit {name} -t output --layers 4 --max-iter 5 --no-fine-tune -o m.safetensors",
            "--holdout=0",
        )
        found.append(run(f"evaluate m.safetensors {name}").out)
    assert found[0] == found[1]


def test_the_readers_advice_names_the_option(refuse):
    Path("years.csv").write_text("name,2020\na,1500\nb,2600\n")
    assert "See --header or --no-header." in refuse("fit years.csv -o m.safetensors")


def test_groups_are_held_out_whole_and_are_no_feature(plant, run, scored):
    plant["patient"] = plant.index % 10
    plant["state"] = plant["state"].mask(plant.index % 3 == 0)
    plant.to_csv("plant.csv", index=False)
    run(f"{CLASSIFY} --group patient --report r.html")
    model, held = scored
    assert (plant["patient"][held].nunique(), model.n_samples_seen_) == (2, 160)
    assert "patient" not in load("m.safetensors").columns_.feature_names


def test_the_scored_model_learns_nothing_from_held_out_rows(plant, run, scored):
    plant.loc[160:, ["site", "heat"]] = ["west", 1e6]
    plant.to_csv("plant.csv", index=False)
    run(f"{CLASSIFY} --split last --report r.html")
    trial, rows = scored
    assert rows == list(range(160, 200))
    assert trial.columns_.categories == {"site": ["north", "south"]}
    assert trial.columns_.fill_values[1] == plant["heat"][:160].median()
    assert load("m.safetensors").columns_.categories == {"site": ["north", "south", "west"]}


@pytest.mark.parametrize(("normal", "odd"), [(0, 1), (1, -1), ("normal", "attack"), ("b", "a")])
def test_outliers_are_learnt_from_the_normal_rows(normal, odd, run):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4))).add_prefix("x")
    is_odd = frame.index % 10 == 0
    frame[is_odd] *= 20
    frame.assign(kind=np.where(is_odd, odd, normal)).to_csv("log.csv", index=False)
    assert (
        "180 rows"
        in run("fit log.csv --task outliers --target kind --holdout 0.2 -o m.safetensors").out
    )
    assert json.loads(run("evaluate m.safetensors log.csv --json").out)["roc_auc"] > 0.95
    table = run("predict m.safetensors log.csv --scores").table
    assert list(table) == ["outlier_score", "outlier"]
    assert table["outlier"][is_odd].all()
    assert table["outlier"][~is_odd].mean() < 0.2


def test_settings_reach_the_estimator(plant, run):
    run(
        "fit plant.csv -o m.safetensors --layers 6,3 --sparsity-target 0.2,0.3 --scaling standard "
        "--weight-decay 1e-4 --max-iter 3 --seed 7 --set dtype=float64 --fine-tune --holdout 0"
    )
    expected = saestack.StackedAutoencoder(
        (6, 3), sparsity_target=(0.2, 0.3), scaling="standard", weight_decay=1e-4, max_iter=3
    ).set_params(random_state=7, dtype="float64", fine_tune=True)
    assert load("m.safetensors").get_params() == expected.get_params()


def test_two_labels_a_class_train_without_a_score(plant, run):
    plant["state"] = plant.groupby("state")["state"].head(2)
    plant.to_csv("plant.csv", index=False)
    assert "too few rows to split" in run(CLASSIFY).out
    assert not hasattr(load("m.safetensors"), "evaluation_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target colour", "no column 'colour'. It has 'sample', 'flow'"),
        ("--target sample", "neither classes nor numbers"),
        ("--task classify", "needs a target"),
        ("--target state --task regress", "'state' has 'low' in data row 1"),
        ("--target state --target site --task classify", "only regression"),
        ("--drop colour", "no column 'colour'"),
        ("--window 3 --split random", "Windows overlap"),
        ("--sparsity-target 2", "sparsity_target must be"),
        ("--layers many", "must be a whole number"),
        ("--target state --top-k 2 --task classify", "AutoencoderClassifier. See --top-k."),
        ("--set colour=red", "colour doesn't apply"),
        ("--image-shape 3x3", "9 values, but rows have 8. See --image-shape."),
        ("--layers 900000,900000", "GB of memory"),
        ("--report m.safetensors", "different names"),
        ("--report plant.csv", "also an input"),
        ("-o other.csv", "names the model"),
        ("--labels nothing.csv", "no file or folder nothing.csv"),
    ],
)
def test_a_mistake_gets_one_line_and_no_model(options, message, plant, refuse):
    assert message in refuse(f"fit plant.csv -o m.safetensors {options}")
    assert [path.name for path in Path().iterdir()] == ["plant.csv"]


@pytest.mark.parametrize("column", ["flow", "output"])
def test_a_stray_word_is_reported_by_row_and_column(column, plant, refuse):
    plant[column] = plant[column].astype(object).mask(plant.index == 41, "oops")
    plant.to_csv("plant.csv", index=False)
    error = refuse(f"fit plant.csv --target output {QUICK}")
    assert f"'{column}' has 'oops' in data row 42" in error


@pytest.mark.parametrize("output", ["no/folder/m.safetensors", ".", "plant.csv", "link"])
def test_a_bad_output_fails_before_any_reading(output, plant, run):
    Path("link").symlink_to("plant.csv")
    assert run("fit plant.csv -o", output, status=1).out == ""
    assert pd.read_csv("plant.csv").shape == plant.shape


def test_a_file_too_large_to_load_and_not_streamed_is_refused_unread(refuse):
    Path("huge.idx").write_bytes(b"\0\0\x0e\x02" + np.array([10**9, 1000], ">u4").tobytes())
    assert "needs about 24,000.0 GB" in refuse("fit huge.idx -o m.safetensors")


@pytest.mark.parametrize(("n_scores", "words"), [(0, "learnt so far"), (1, "that was scored")])
def test_ctrl_c_keeps_a_model_beside_the_earlier_ones(n_scores, words, plant, run, monkeypatch):
    scores, solve = [], trainer.run

    def interrupt(iterations, *args):
        if len(scores) == n_scores:
            scores.append(None)  # only once
            next(iterations)
            raise KeyboardInterrupt
        return solve(iterations, *args)

    monkeypatch.setattr(trainer, "run", interrupt)
    monkeypatch.setattr(Evaluation, "__str__", lambda _: str(scores.append(None)))
    for name in ["m.safetensors", "m.interrupted.safetensors"]:
        Path(name).write_text("earlier")
    assert f"{words} is in m.interrupted-2.safetensors" in run(CLASSIFY, status=130).err
    assert Path("m.safetensors").read_text() == Path("m.interrupted.safetensors").read_text()
    assert len(run("predict m.interrupted-2.safetensors plant.csv").table) == 200


def test_a_closed_pipe_on_windows_costs_no_model(plant, monkeypatch):
    class Closed(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with Closed(Path("out").open("wb")) as closed, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", closed)
        assert main(CLASSIFY.split()) == 0
        assert main(["predict", "m.safetensors", "plant.csv"]) == 0
