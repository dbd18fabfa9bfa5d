import numpy as np
import pandas as pd
import pytest

import saestack


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    a = rng.normal(size=200)
    frame = pd.DataFrame(
        {
            "code": [f"{n:05}" for n in rng.permutation(200)],
            "a": [f"{value:.2f}" for value in a],
            "twice": [f"{value:.2f}" for value in 2 * a],
            "count": [f"{value:.0f}" for value in 10 * abs(a)],
            "side": np.where(a > 0, "left", "right"),
            "note": np.where(a > 1, "", "=x"),
        }
    )
    holed = frame.copy()
    holed.loc[:9, "twice"], holed.loc[10:19, "count"], holed.loc[20:29, "side"] = "-999", "", ""
    holed.to_csv("survey.csv", index=False)
    return frame


def test_impute_fills_the_empty_cells_and_copies_the_text_of_the_rest(run, survey):
    said = run("impute survey.csv -o full.csv --missing -999 --drop note --save m.safetensors")
    found = pd.read_csv("full.csv", dtype=str, keep_default_na=False)
    assert "30 cells filled" in said.out + said.err
    assert "the median's" in said.out + said.err
    assert found["note"].isin(["", "'=x"]).all()
    pd.testing.assert_frame_equal(found.iloc[30:, :-1], survey.iloc[30:, :-1], check_dtype=False)
    np.testing.assert_allclose(*(each["twice"].astype(float) for each in (found, survey)), atol=0.2)
    assert found["count"].str.isdecimal().all()
    assert (found["side"] == survey["side"])[20:30].mean() >= 0.8

    pytest.importorskip("pyarrow")
    run("impute survey.csv -o again.parquet --model m.safetensors")
    np.testing.assert_allclose(
        pd.read_parquet("again.parquet")["twice"], found["twice"].astype(float)
    )


def test_impute_refuses_what_would_lose_data_or_makes_no_sense(run, refuse, survey):
    assert "survey.csv" in refuse("impute survey.csv -o survey.csv")
    assert "full.csv" in refuse("impute survey.csv -o full.csv --save full.csv")
    run("impute survey.csv -o full.csv --save m.safetensors")
    assert "impute --model" in refuse("predict m.safetensors survey.csv")
    assert "nothing is learnt" in refuse(
        "impute survey.csv -o b.csv --model m.safetensors --seed 1"
    )
    run("fit survey.csv --max-iter 1 --holdout 0 -o codes.safetensors")
    assert "no imputer" in refuse("impute survey.csv -o b.csv --model codes.safetensors")
    assert "--persist" in refuse("predict codes.safetensors survey.csv --persist 2")


def test_an_alarm_needs_a_run_of_flagged_rows_in_one_group(run):
    normal = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    normal.assign(line=list("pqrstu") * 50).to_csv("normal.csv", index=False)
    run("fit normal.csv --task outliers --group line --max-iter 5 --holdout 0 -o m.safetensors")
    values = [9, 9, 0, 9, 9, np.nan, 9, 9, 0, 9]
    later = pd.DataFrame({"a": values, "b": values, "line": "p"})
    later = pd.concat([later, later.assign(a=0, b=0, line="q")]).sort_index(kind="stable")
    later.to_csv("later.csv", index=False)
    found = run("predict m.safetensors later.csv --persist 3").table["outlier"]
    np.testing.assert_array_equal(found[::2], [0, 0, 0, 0, 0, np.nan, 1, 1, 0, 0])
    assert not found[1::2].any()
    live = saestack.Live(saestack.load("m.safetensors"), persist=3)
    in_turns = pd.concat(live.predict(later[start : start + 3]) for start in range(0, 20, 3))
    np.testing.assert_array_equal(in_turns["outlier"].astype(float), found)
