import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from saestack.data import read_chunks, read_table

NUMBERS = ["flow", "heat", "count"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(10, 2, (90, 2)).round(2), columns=NUMBERS[:2])
    frame.insert(0, "name", [f"s{number}" for number in range(90)])
    return frame.assign(count=rng.integers(9, size=90))


def read_every_way(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_excel(folder / "t.xlsx", index=False, engine="xlsxwriter")
    for path in folder / "t.csv", folder / "t.xlsx":
        yield read_table(path).frame
        for cells in 4, 364:
            yield pd.concat(chunk.frame for chunk in read_chunks(path, chunk_cells=cells))


@pytest.mark.parametrize(
    "footer",
    [
        [("Total (n=90)", "sum")],
        [("Subtotal", "sum"), ("Grand total", "sum")],
        [(None, "sum")],
        [("Average", "mean")],
        [("Grand Total", "mean")],  # as a pivot table of averages ends
        [("Min", "min"), ("Max", "max"), ("Total", "sum"), ("Mean", "mean")],
        [("Min (mg/L)", "min"), ("Mean", "mean"), ("Max (mg/L)", "max")],
        [("Total", "sum"), ("Max of all sites", "max"), ("Min reading", "min")],
        [("Average over all the sites in 2024", "mean")],
        [("Source: plant lab, 2024", None)],
        [("TOTAL", "sum"), ("All values are in SI units", None)],
    ],
)
def test_a_footer_is_left_out(table, footer, tmp_path):
    rows = [{"name": name, **(table[NUMBERS].agg(how) if how else {})} for name, how in footer]
    for found in read_every_way(pd.concat([table, pd.DataFrame(rows)]), tmp_path):
        assert_frame_equal(found, table, check_dtype=False)
    assert "left out the last" in read_table(tmp_path / "t.csv").notes[0]


@pytest.mark.parametrize(
    "last",
    [
        ["Max", 11.0, 9.5, 3],
        ["Total", 500.0, 400.0, 70],
        ["s90", 900.0, 1e4, 77],
        ["s90", None, None, None],
    ],
)
def test_a_last_row_that_sums_nothing_up_is_data(table, last, tmp_path):
    table.loc[90] = last
    assert {len(found) for found in read_every_way(table, tmp_path)} == {91}


@pytest.mark.parametrize("name", ["Max Weber", "SD", "Mean Girls", "Total Recall"])
def test_constants_and_rare_flags_prove_no_footer(table, name, tmp_path):
    table.loc[90] = [name, 11.0, 9.5, 3]
    table = table.assign(year=2024, site=7, batch=1, volts=230, rare=[1, *[0] * 89, 1])
    assert {len(found) for found in read_every_way(table, tmp_path)} == {91}


@pytest.mark.parametrize("last", [["Max Weber", 11.0, 9.5, 3], ["s90", 50.0, 50.0, 3]])
def test_the_row_above_the_averages_is_kept(table, last, tmp_path):
    table = pd.concat([table] * 30, ignore_index=True).astype({"count": float})
    table.loc[2700] = last
    table.loc[2701] = ["Average", *table[NUMBERS].mean().round(2)]
    table.to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv").n_rows == 2701


def test_a_last_row_at_the_top_of_its_flags_or_with_only_text_is_data(tmp_path):
    flags = "name,a,b\n" + "".join(f"p{i},{i % 2},{i % 3}\n" for i in range(30)) + "Max Weber,1,2\n"
    notes = "text,label\n" + "fine,good\nnot fine,bad\n" * 15 + "Note that it came very late,\n"
    for text in flags, notes:
        (tmp_path / "t.csv").write_text(text)
        assert read_table(tmp_path / "t.csv").n_rows == 31


def test_no_random_table_loses_a_row(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(150):
        values = rng.choice([-1, 0, 0, 0, 1, 2], (rng.integers(3, 30), rng.integers(1, 4)))
        pd.DataFrame(values).add_prefix("x").to_csv(tmp_path / "t.csv", index=False)
        assert read_table(tmp_path / "t.csv").n_rows == len(values)


def test_totals_of_numbers_with_a_unit_are_left_out(table, tmp_path):
    table.loc[90] = ["Total", *table[NUMBERS].sum()]
    table[NUMBERS] = table[NUMBERS].map("${:,.2f}".format)
    table.to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv").n_rows == 90
