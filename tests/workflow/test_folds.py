import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import saestack
from saestack.cli import main
from saestack.workflow.fitting import Training
from saestack.workflow.request import Request

QUICK = {"layers": 4, "max_iter": 3, "fine_tune": False}


def table(n_rows):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 3))).add_prefix("x")
    return frame.assign(y=frame["x0"] + frame["x1"] * frame["x2"])


def training(frame, **options):
    return Training(Request.of(frame, target="y", **QUICK | options))


@pytest.mark.parametrize(
    ("n_rows", "holdout", "n_folds", "n_held"),
    [(60, None, 5, 60), (500, None, 3, 300), (1100, None, 1, 220), (60, 0.2, 1, 12)],
)
def test_as_many_fifths_are_held_out_as_a_score_needs(n_rows, holdout, n_folds, n_held):
    split = training(table(n_rows), holdout=holdout).split
    assert (len(split.train), len(split.held)) == (n_folds, n_held)
    for fold, train in enumerate(split.train):
        assert np.flatnonzero(~train).tolist() == split.held[split.owner == fold].tolist()


def test_each_row_is_answered_by_the_model_that_never_saw_it():
    run = training(frame := table(40))
    found, predicted = run.run().evaluation_, np.zeros(40)
    for model, train in zip(run.scored, run.split.train, strict=True):
        assert model.n_samples_seen_ == 32
        predicted[~train] = model.predict(frame[~train])
    assert (found.n_rows, found.score) == (40, pytest.approx(r2_score(frame["y"], predicted)))
    assert found.baseline_scores["ridge regression"] > 0.3


def test_groups_are_whole_in_every_fold_with_their_unlabelled_rows():
    frame = table(120).assign(ward=np.arange(120) % 10)
    frame.loc[60:, "y"] = np.nan
    split = training(frame, group="ward").split
    assert len(split.held) == 60
    for fold, train in enumerate(split.train):
        assert not {*frame["ward"][train]} & {*frame["ward"][split.held[split.owner == fold]]}


def test_no_fold_of_a_log_learns_from_later_rows():
    frame = table(200)
    frame.loc[::2, "y"] = np.nan
    split = training(frame, window=3).split
    assert len(split.train) == 2
    for fold, train in enumerate(split.train):
        assert np.flatnonzero(train).max() <= split.held[split.owner == fold].min() - 3


@pytest.mark.filterwarnings("error::saestack.errors.UnseenLabelWarning")
def test_a_class_that_one_fold_lacks_shifts_no_others_answers():
    y = np.array(["a", *["b", "c"] * 20])
    frame = table(41).assign(y=y, x0=np.where(y == "b", 3, -3) + table(41)["x0"])
    found = training(frame).run().evaluation_
    assert found.n_rows == 40
    assert found.baseline_scores["logistic regression"] > 0.95


def test_no_model_goes_without_the_idle_state():
    frame = table(200)
    frame.iloc[(is_idle := np.arange(200) % 3 == 0)] = 0.5
    split = training(frame, split="random").split
    assert all(train[is_idle].all() for train in split.train)
    assert len(split.held) > 125


def test_features_and_outliers_are_pooled_too():
    frame = table(50).assign(y=np.arange(50) % 10 == 0)
    frame.loc[frame["y"], "x0"] += 30
    run = Training(Request.of(frame, target="y", normal_label=False, layers=2, max_iter=3))
    found, flags = run.run().evaluation_, np.array([model.predict(frame) for model in run.scored])
    assert run.outcome.is_flagged.tolist() == (flags[run.split.owner, range(50)] == -1).tolist()
    assert (found.n_rows, found.scores["detection_rate"], found.baseline_score) == (50, 1, 1)
    found = saestack.fit(frame.drop(columns="y"), layers=1, max_iter=3).evaluation_
    assert (found.n_rows, found.baseline_name) == (50, "PCA with 1 component")


def test_the_report_and_the_checkpoints_cover_every_fold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(40).to_csv("t.csv", index=False)
    line = "fit t.csv -t y --layers 4 --max-iter 3 --no-fine-tune --checkpoint c -o m.safetensors"
    assert main([*line.split(), "--report", "r.html"]) == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "on 40 rows (held out at random)" in page
    assert "flatter" not in page
    assert len(list(tmp_path.glob("c*"))) == 6
