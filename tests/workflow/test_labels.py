"""Labels reach their own rows, and mean the same, in memory as in files."""

import numpy as np
import pandas as pd
import pytest

import saestack

QUICK = {"layers": 8, "holdout": 0}


@pytest.fixture(scope="module")
def cells():
    x = np.random.default_rng(0).normal(size=(60, 2))
    x[:, 0] += 3 * np.sign(x[:, 0])
    frame = pd.DataFrame(x, [f"cell {chr(65 + n)}{n}" for n in range(60)], ["a", "b"])
    return frame, pd.Series(np.where(x[:, 0] > 0, "T", "B"), frame.index, name="kind")


@pytest.fixture(scope="module")
def model(cells):
    return saestack.fit(*cells, **QUICK)


@pytest.mark.parametrize("rows_in", ["index", "column", "file"])
@pytest.mark.parametrize("labels_in", ["index", "column", "file"])
def test_labels_are_matched_by_ids_wherever_those_are(model, cells, tmp_path, rows_in, labels_in):
    def given(table, place, name):
        table.to_csv(path := tmp_path / f"{name}.csv")
        forms = {"index": table, "column": table.rename_axis(name).reset_index(), "file": path}
        return forms[place]

    rows = given(cells[0], rows_in, "cell")
    labels = given(cells[1].sample(40, random_state=0), labels_in, "barcode")
    scores = saestack.evaluate(model, rows, labels=labels)
    assert (scores["accuracy"], scores["n_rows"]) == (1, 40)


def test_shuffled_row_numbers_and_shifted_ids_are_in_doubt(model, cells):
    X, y = (each.reset_index(drop=True) for each in cells)
    for doubtful in (X, y[::-1]), (cells[0][:-1], cells[1][1:]):
        with pytest.raises(ValueError, match="in other places"):
            saestack.evaluate(model, *doubtful)
    assert saestack.evaluate(model, X[::-1], y[::-1])["accuracy"] == 1
    assert saestack.evaluate(model, X[::2].reset_index(drop=True), y[::2])["accuracy"] == 1


def test_targets_that_the_data_has_too_are_no_ids(cells):
    frame = cells[0].reset_index(drop=True).assign(c=np.arange(60) * 7, d=np.arange(60) % 5)
    assert saestack.fit(frame, frame[["a", "c"]], **QUICK).target_names_ == ["a", "c"]


def test_a_blank_target_is_no_class(cells):
    y = cells[1].mask(np.arange(60) < 5, "").mask(np.arange(60) > 55, " ")
    assert saestack.fit(cells[0], y, **QUICK).classes_.tolist() == ["B", "T"]


def test_na_stays_a_label_where_training_had_it_as_one(cells, tmp_path):
    frame = pd.DataFrame({"region": ["NA", "EU", "AS"] * 20, "b": cells[0]["b"].to_numpy()})
    frame["y"] = np.where(frame["region"] == "NA", "far", "near")
    with pytest.warns(saestack.errors.LeakWarning):
        model = saestack.fit(frame, "y", **QUICK)
    only, gappy = frame[frame["region"] == "NA"], frame.assign(b=frame["b"].mask(frame.index < 2))
    for later in only, gappy:
        later.to_csv(tmp_path / "later.csv", index=False, na_rep="NA")
        assert saestack.evaluate(model, tmp_path / "later.csv") == saestack.evaluate(model, later)


def test_a_score_as_low_as_pca_s_is_not_called_a_guess(caplog):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(0, 0.25, (2, 60)))[rng.integers(2, size=1200)])
    with caplog.at_level("INFO", "saestack"):
        model = saestack.fit(pd.DataFrame(counts), layers=2, holdout=0.2)
    assert 0 < model.evaluation_.score < 0.1
    assert "guess" not in caplog.text
