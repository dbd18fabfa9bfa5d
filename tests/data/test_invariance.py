"""A table gives the same rows and features whatever its order of columns, names and format."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from saestack.data import ColumnEncoder, read_chunks, read_table, write_table

NAMES = ["id", "store_id", "ID (mm)", "index", "time", "date", "Total", "row", "x", "Sample no."]


def random_table(rng):
    """Columns of random kinds with gaps, and the number of features that each must give."""
    n = int(rng.integers(40, 120))
    levels, days = rng.uniform(1, 900, n).round(2), rng.integers(20_000, size=n)
    born = pd.Timestamp("1970-01-01") + pd.to_timedelta(days, "D")
    kinds = [
        (levels, 1),
        (rng.integers(10**6, size=n), 1),
        (np.sort(rng.integers(9, size=n)), 1),
        (rng.random(n) < 0.5, 1),
        (born.sort_values(), 1),
        (born.strftime("%d %b %Y"), 1),
        ([f"{day // 3600}:{day // 60 % 60:02}:{day % 60:02}" for day in days], 1),
        ([f"USD {level:,.2f}" for level in levels], 1),
        ([f"{level} m3/h" for level in levels], 1),
        ([f"S{number % 12}" for number in range(n)], 12),
        (np.resize(["NA", "EU", "Lake side"], n), 3),
        (np.resize(["007", "012", "345"], n), 3),
        (rng.permutation(n), 0),
        (123456789012345001 + np.arange(n) ** 2, 0),
        ([f"p{number}" for number in range(n)], 0),
        (pd.date_range("2024", periods=n, freq="min"), 1),
    ]
    chosen = [kinds[0], *(kinds[i] for i in rng.choice(range(1, len(kinds)), 5, replace=False))]
    frame = pd.DataFrame({f"c{i}": values for i, (values, _) in enumerate(chosen)})
    widths = {name: width for name, (_, width) in zip(frame, chosen, strict=True)}
    frame["c0"] = frame["c0"].mask(rng.random(n) < 0.2)
    if rng.random() < 0.5:  # an empty row
        frame = frame.convert_dtypes().drop(index=rng.integers(n - 1)).reindex(range(n))
    return frame, widths


def save(frame, path, style):
    if style == "European":
        frame.to_csv(path := path / "t.csv", sep=";", decimal=",", index=False)
    else:
        write_table(frame, path := path / f"t.{style}")
    return path


def features_by_column(frame):
    encoder = ColumnEncoder.learn(frame)
    matrix, sources = encoder.encode(frame), np.array(encoder.sources)
    return [matrix[:, sources == name] for name in frame]


@pytest.mark.parametrize("seed", range(12))
def test_order_names_and_format_change_nothing(tmp_path, seed):
    pytest.importorskip("pyarrow")
    rng = np.random.default_rng(seed)
    frame, widths = random_table(rng)
    expected = dict(zip(frame, features_by_column(frame), strict=True))
    assert {name: each.shape[1] for name, each in expected.items()} == widths
    for style in "csv", "tsv", "European", "xlsx", "parquet":
        order = rng.permutation(frame.columns)
        path = save(frame[order].set_axis(rng.permutation(NAMES)[:6], axis=1), tmp_path, style)
        found = read_table(path).frame
        assert len(found) == len(frame) == sum(t.n_rows for t in read_chunks(path, chunk_cells=300))
        for name, features in zip(order, features_by_column(found), strict=True):
            assert_allclose(features, expected[name], err_msg=f"{style}: {frame[name][:3]}")
