import numpy as np
import pandas as pd
import pytest

import saestack
from saestack.cli import main
from saestack.errors import DataWarning, ShortPastWarning


@pytest.fixture(scope="module")
def log():
    """The target is the reading of two minutes before. The logger stops once, at row 200."""
    x = np.random.default_rng(0).normal(size=400)
    minutes = np.arange(400) + 90 * (np.arange(400) >= 200)
    time = pd.Timestamp("2024-03-01 22:00") + pd.to_timedelta(minutes, "min")
    return pd.DataFrame({"time": time.strftime("%Y-%m-%d %H:%M"), "x": x, "y": np.roll(x, 2)})


@pytest.fixture(scope="module")
def model(log):
    return saestack.fit(log, "y", window=3, layers=16, max_iter=10, holdout=0)


def test_no_window_crosses_a_gap_in_time(model, log):
    predicted = saestack.Live(model).predict(log)["prediction"]
    assert np.flatnonzero(predicted.isna()).tolist() == [0, 1, 200, 201]
    assert model.n_samples_seen_ == saestack.evaluate(model, log)["n_rows"] == 396
    assert (predicted - log["y"]).abs().median() < 0.1


def test_windows_across_machines_are_questioned(log):
    with pytest.warns(DataWarning, match="across the values of 'pump_id'"):
        saestack.fit(log.assign(pump_id=log.index % 2)[["x", "pump_id"]], window=2, max_iter=1)


def test_an_index_of_times_is_the_clock(log):
    table = log[["x", "y"]].set_axis(pd.to_datetime(log["time"]))
    live = saestack.Live(saestack.fit(table, "y", window=3, layers=2, max_iter=1, holdout=0))
    assert np.flatnonzero(live.predict(table[:-1])["prediction"].isna()).tolist() == [
        0,
        1,
        200,
        201,
    ]
    assert live.predict(table.iloc[-1])["prediction"].notna().tolist() == [True]


def test_weekends_are_no_gaps(log):
    days = log.assign(time=pd.bdate_range("2024-01-01", periods=400))
    model = saestack.fit(days, drop="y", window=5, layers=2, max_iter=1, holdout=0)
    assert model.n_samples_seen_ == 396


def test_the_past_is_carried_from_call_to_call(model, log):
    live = saestack.Live(model, past=log[:196])
    with pytest.warns(ShortPastWarning):
        found = pd.concat(live.predict(log[row : row + 1]) for row in range(196, 205))
    pd.testing.assert_frame_equal(found, saestack.Live(model).predict(log)[196:205], atol=1e-5)


def test_the_newest_row_alone_is_not_scored_in_silence(model, log, tmp_path, capsys):
    with pytest.warns(ShortPastWarning, match="Live"):
        model.predict(log[-1:])
    saestack.save(model, tmp_path / "m")
    log[-1:].to_csv(tmp_path / "new.csv", index=False)
    log[:-1].to_csv(tmp_path / "old.csv", index=False)
    line = ["predict", str(tmp_path / "m"), str(tmp_path / "new.csv")]
    assert main(line) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[1] == f"{log['time'][399]},"
    assert "2 earlier rows that a window needs. See --past." in err
    assert main([*line, "--past", str(tmp_path / "old.csv")]) == 0
    predicted = float(capsys.readouterr().out.split(",")[-1])
    assert predicted == pytest.approx(model.predict(log)[-1], abs=1e-5)


def test_an_empty_row_gets_an_empty_result_in_its_place(log):
    table = pd.DataFrame({"a": log["x"], "b": log["y"], "kind": (log["x"] + log["y"] > 0) + 3})
    model = saestack.fit(table, "kind", layers=8, max_iter=5, holdout=0)
    table.loc[1, ["a", "b"]] = np.nan
    found = saestack.Live(model).predict(table[:3], probabilities=True)
    assert found.isna().all(axis=1).tolist() == [False, True, False]
    assert found["prediction"].dropna().astype(str).tolist() == [
        str(label) for label in model.predict(table.loc[[0, 2]])
    ]


@pytest.mark.parametrize("end", [301, 302, 400])
def test_a_past_may_run_on_into_the_rows(model, log, end):
    live, expected = saestack.Live(model, past=log[:end]), saestack.Live(model).predict(log)
    pd.testing.assert_frame_equal(live.predict(log[300:304]), expected[300:304], atol=1e-5)
    pd.testing.assert_frame_equal(live.predict(log[303:306])[1:], expected[304:306], atol=1e-5)


def test_no_new_rows_give_no_results_and_keep_the_past(model, log):
    live = saestack.Live(model, past=log[:10])
    assert live.predict(log[:0]).shape == (0, 1)
    assert live.predict(log[10:11])["prediction"].notna().all()


def test_windows_of_rows_that_are_not_one_past_get_a_warning(log):
    quick = {"window": 3, "layers": 2, "max_iter": 1, "holdout": 0}
    with pytest.warns(DataWarning, match="'time' is not in order"):
        saestack.fit(log.sample(frac=1, random_state=0), "y", **quick)
    both = pd.concat([log.assign(line=1), log.assign(line=2, x=-log["x"])]).sort_values("time")
    with pytest.warns(DataWarning, match="across the values of 'line'"):
        saestack.fit(both, "y", **quick)
    saestack.fit(both, "y", group="line", **quick)


def test_the_past_is_matched_by_name_as_any_table_is(model, log):
    expected = saestack.Live(model).predict(log)["prediction"].to_numpy()
    indexed = log.set_index(pd.to_datetime(log["time"])).drop(columns="time")
    for past, rows in (log.rename(columns=str.upper), log), (log, indexed), (indexed, log):
        for start in 100, 200:  # the second follows a gap
            found = saestack.Live(model, past[:start]).predict(rows[start : start + 4])
            np.testing.assert_allclose(found["prediction"], expected[start : start + 4], atol=1e-5)
    with pytest.raises(ValueError, match="lacks the column 'x'"):
        saestack.Live(model, log[:9].drop(columns="x")).predict(log[9:])
