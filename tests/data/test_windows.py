import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from saestack.data import Windows

ROWS_ARE_MOMENTS = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "a window depends on the rows before it",
)


@parametrize_with_checks([Windows(3)], expected_failed_checks=lambda _: ROWS_ARE_MOMENTS)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(12))
def test_against_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    X, groups = rng.random((40, 2)), rng.choice(["a", "b", "c"], 40)
    length, step, pad = int(rng.integers(1, 6)), int(rng.integers(1, 4)), bool(seed % 2)
    expected = {}
    for group in "abc":
        rows = np.flatnonzero(groups == group).tolist()
        rows = rows[:1] * (length - 1) * pad + rows
        for stop in range(length, len(rows) + 1, step):
            expected[rows[stop - 1]] = X[rows[stop - length : stop]].ravel()
    windows = Windows(length, step=step, pad=pad)
    ends = sorted(expected)
    assert_array_equal(windows.fit_transform(X, groups=groups), [expected[end] for end in ends])
    assert windows.end_rows(X, groups).tolist() == ends


def test_a_pipeline_finds_a_delay():
    X = np.random.default_rng(0).random((50, 2))
    y = np.r_[X[0, 1], X[0, 1], X[:-2, 1]]
    assert make_pipeline(Windows(3), LinearRegression()).fit(X, y).score(X, y) > 0.999


@pytest.mark.parametrize(("pad", "index"), [(True, [0, 1, 2, 3]), (False, [1, 3])])
def test_frames_keep_names_and_index(pad, index):
    frame = pd.DataFrame({"run": list("aabb"), "flow": [1, 2, 3, 4]})
    windows = Windows(2, pad=pad, group_column="run").set_output(transform="pandas")
    expected = pd.DataFrame({"flow[t-1]": [1.0, 1, 3, 3], "flow[t]": [1.0, 2, 3, 4]})
    pd.testing.assert_frame_equal(windows.fit_transform(frame), expected.loc[index])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"length": 0}, "length"), ({"pad": False}, "10 rows"), ({"group_column": "x"}, "'x'")],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        Windows(**settings).fit_transform(np.ones((4, 2)))


def test_no_window_crosses_a_gap_in_the_index():
    minutes = np.r_[0:20, 50:70]
    X = pd.DataFrame({"x": minutes}, pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min"))
    windows = Windows(3, pad=False).fit_transform(X)
    assert len(windows) == 36
    assert (np.diff(windows) == 1).all()
