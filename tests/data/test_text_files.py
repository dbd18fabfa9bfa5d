import gzip

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from saestack.data import ColumnEncoder, read_chunks, read_table

CLEAN = "id,town,°C,count\n007,Köln,1.5,12\n008,Orléans,-2.25,1500\n010,Köln,1234.5,7\n"
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "010"],
        "town": ["Köln", "Orléans", "Köln"],
        "°C": [1.5, -2.25, 1234.5],
        "count": [12, 1500, 7],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME_TABLE = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr under a title": ("Run 5\n\n" + CLEAN).replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": " \n\n  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1500", "1.500").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("1234.5", '"1,234.5"'),
    "title": "Readings, plant 2\n\n" + CLEAN,
    "padded title": "Readings,,,\nRows,3,,\n,,,\n" + CLEAN,
    "comments": "# by logger\nsep=;\n" + EUROPEAN,
    "blank lines": CLEAN.replace("12\n", "12\n\n  \n") + "\n\n",
    "a remark": CLEAN + "\nExported by the logger\n",
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,1233.75,1519\n",
    "a row of units": CLEAN.replace("count\n", "count\n,,°C,1/min\n"),
    "a repeated header": CLEAN.replace("12\n", "12\nid,town,°C,count\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"]},
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def in_chunks(path, cells=4, **options):
    return pd.concat(table.frame for table in read_chunks(path, chunk_cells=cells, **options))


@pytest.mark.parametrize("name", SAME_TABLE)
def test_files_as_people_save_them(saved, name):
    path = saved(SAME_TABLE[name])
    assert_frame_equal(read_table(path).frame, EXPECTED, check_dtype=False)
    assert_frame_equal(in_chunks(path).iloc[:, :4], EXPECTED, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "names", "first_row"),
    [
        ("1.5,tcp,3\n2.5,udp,1\n", ["0", "1", "2"], [1.5, "tcp", 3]),
        ("1.5,2,7\n", ["0", "1", "2"], [1.5, 2, 7]),
        ("a,b\n1,2\n", ["a", "b"], [1, 2]),
        ("0,1,2\n3,4,5\n6,7,8\n", ["0", "1", "2"], [0, 1, 2]),
        ("0,1,2\n.5,0.1,0.7\n0.3,0.2,0.9\n", ["0", "1", "2"], [0.5, 0.1, 0.7]),
        (",x\n0,1.5\n1,2.5\n", ["Unnamed: 0", "x"], [0, 1.5]),
        ('"x" "y"\n"a" 1.5 2\n"b" 2.5 3\n', ["Unnamed: 0", "x", "y"], ["a", 1.5, 2]),
        ("# x y\n1.5 2\n2.5 3\n", ["x", "y"], [1.5, 2]),
        ("#,x\n4,2\n5,3\n", ["#", "x"], [4, 2]),
        ("s,400,410,420\na,5,1,3\nb,2,9,4\n", ["s", "400", "410", "420"], ["a", 5, 1, 3]),
        ("400,407,420,oil\n5,1,3,2\n2,9,4,1\n", ["400", "407", "420", "oil"], [5, 1, 3, 2]),
        ("name,2020\na,5.5\nb,4\n", ["name", "2020"], ["a", 5.5]),
        (
            "land,2020,2010\na,50000,9000\nb,7000,8000\n",
            ["land", "2020", "2010"],
            ["a", 50000, 9000],
        ),
        ("name,450\n" + "a,0.25\n" * 10, ["name", "450"], ["a", 0.25]),
        ("a,2020\nb,1987\nc,2003\n", ["0", "1"], ["a", 2020]),
        ("h1,2000\nh2,300\nh3,450\n", ["0", "1"], ["h1", 2000]),
        ("2000\n1800\n1620\n", ["0"], [2000]),
        ("2010,2010\n300,500\n450,200\n", ["0", "1"], [2010, 2010]),
        ("x,x,\n1,2,3\n", ["x", "x.1", "Unnamed: 2"], [1, 2, 3]),
        ("a,b\nred,None\nblue,-\n", ["a", "b"], ["red", "None"]),
        ("the flow\n1.5\n2.5\n", ["the flow"], [1.5]),
        ("1,5 2,5\n3,5 4,25\n", ["0", "1"], [1.5, 2.5]),
        ("a;b\n1,234;2\n5,678;3\n", ["a", "b"], [1.234, 2]),
        ('a,b\n"x,\ny",1\nz,\n', ["a", "b"], ["x,\ny", 1]),
    ],
)
def test_headers(saved, text, names, first_row):
    frame = read_table(saved(text)).frame
    assert (frame.columns.tolist(), frame.iloc[0].tolist()) == (names, first_row)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 values"),
        ("a,b,c\n1,2,3,4\n4,5,6\n7,8,9\n1,2,3\n", "line 2 has 4 values"),
        ("a,b,c\n1,2,3\n4,5,6,7\n7,8,9\n1,2,3\n4,5,6\n", "line 3 has 4 values"),
        ("a\tb\n1\t2\n\u0915\n3\t4\n5\t6\n".encode("utf-16"), "line 3 has 1 value"),
        ("1 2 4\n4 5\n7 8 1\n1 9 3\n", "line 2 has 2 values"),
        ("a\tb\n1,234\t2\n5,678\t3\n", "decimals or thousands"),
        ("a;b\n1.234;2\n5.678;3\n", "decimals or thousands"),
        ("flow\n1,5\n2,25\n", "columns or decimals"),
        ("1.5,oops,3\n2.5,4,1\n0.5,6,2\n", "names or data"),
        ("0,1,2\n7,0,5\n6,9,8\n", "names or data"),
        ("a;b\n1,5;3.687\n2,5;3.72\n3,5;3.101\n", "one decimal mark"),
        ("name,2020\na,1500\nb,2600\n", "names or data"),
        ("name,0.5\n" + "a,0.25\nb,0.75\n" * 10, "names or data"),
    ],
)
def test_doubt_and_damage_are_named(saved, text, cause):
    for read in [read_table, in_chunks]:
        with pytest.raises(ValueError, match=rf"table\.csv.*{cause}"):
            read(saved(text))


def test_options_settle_doubt(saved):
    assert read_table(saved("a\tb\n1,234\t2\n"), decimal=".").frame["a"][0] == 1234
    assert read_table(saved("flow\n1,5\n2,25\n"), delimiter=";").frame["flow"][1] == 2.25
    assert read_table(saved("0,1,2\n7,4,5\n"), header=False).frame.shape == (2, 3)
    assert read_table(saved("9,9\n5,3\n7,4\n"), skip_rows=1, header=True).frame["5"][0] == 7
    assert read_table(saved("Łódź,b\n1,2\n".encode("cp1250")), encoding="cp1250").frame["Łódź"][0]
    assert read_table(saved(CLEAN), drop=["id", "town"]).frame.shape == (3, 2)
    with pytest.raises(ValueError, match="no column 'cont'"):
        read_table(saved(CLEAN), drop=["cont"])


def test_a_stray_word_among_decimal_commas_is_the_cell_named(saved):
    frame = read_table(saved("a;b\n1,5;1\n2,5;2\nbroken;3\n3,5;4\n")).frame
    with pytest.raises(ValueError, match="'a' has 'broken' in data row 3"):
        ColumnEncoder.learn(frame)


def test_what_comes_after_the_sample(saved):
    text = "id,x,town\n" + "123,1.5,Paris\n" * 90_000 + "007,?,Orléans\n"
    path = saved(text.encode("cp1252"))
    for frame in [read_table(path).frame, in_chunks(path, 100_000)]:
        assert frame.iloc[-1].fillna(0).tolist() == ["007", 0, "Orléans"]


def test_a_wide_table_keeps_its_text_and_gaps(saved):
    frame = pd.DataFrame(np.random.default_rng(0).random((4, 300)).round(2)).add_prefix("x")
    frame = frame.assign(id=["007", "008", "NA", "010"], kind=["a", "", " b ", "a"])
    frame.iloc[1, 5] = np.nan
    path = saved(frame.to_csv(index=False))
    frame = frame.assign(id=["007", "008", "NA", "010"], kind=["a", None, "b", "a"])
    for found in [read_table(path).frame, in_chunks(path, 700)]:
        assert_frame_equal(
            found.fillna({"id": "", "kind": ""}),
            frame.fillna({"id": "", "kind": ""}),
            check_dtype=False,
        )


def test_genes_by_samples(saved):
    path = saved("gene,s1,s2\nTP53,1.5,2\nMYC,3,4.5\nEGFR,0,1\nclass,sick,well\n")
    frame = read_table(path, transpose=True).frame
    assert frame.columns.tolist() == ["sample_id", "TP53", "MYC", "EGFR", "class"]
    assert frame.iloc[1].tolist() == ["s2", 2, 4.5, 1, "well"]


@pytest.mark.parametrize("seed", range(60))
def test_random_tables_in_random_styles(saved, seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(3, 40), rng.integers(2, 12)
    values = rng.normal(size=(n_rows, n_columns)) * 10.0 ** rng.integers(-1, 5, n_columns)
    frame = pd.DataFrame(values.round(rng.choice([1, 2, 4])))
    frame = frame.mask((rng.random(frame.shape) < rng.choice([0, 0.2])) & (frame.columns > 0))
    if rng.random() < 0.5:
        frame[n_columns] = rng.choice(["a b", "c;d", "e,f", "g"], n_rows)
    header = rng.random() < 0.7
    frame.columns = [f"{'col ' * header}{name}" for name in frame.columns]
    sep, decimal = [",.", ";,", ";.", "\t.", "\t,", "|.", " ."][seed % 7]
    empty = "NA" if sep == " " else ""
    path = saved(frame.to_csv(sep=sep, decimal=decimal, header=header, index=False, na_rep=empty))
    assert_frame_equal(read_table(path).frame, frame, check_dtype=False)
    assert_frame_equal(in_chunks(path, 50), frame, check_dtype=False)


@pytest.mark.parametrize("form", ["%a %b %d %H:%M:%S %Y", "%B %d %Y %I:%M %p"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_spaces_within_cells_are_no_delimiter(saved, form, delimiter):
    times = pd.date_range("2024", periods=30, freq="h").strftime(form)
    log = pd.DataFrame({"time": times, "x": np.arange(30) / 8, "y": np.arange(30)})
    assert_frame_equal(read_table(saved(log.to_csv(index=False, sep=delimiter))).frame, log)


def test_a_quote_may_be_a_word_among_word_vectors(saved):
    words = ["the", ",", '"', "#", "'s", *(f"w{number}" for number in range(20))]
    path = saved("".join(f"{word} 0.5 {number / 8}\n" for number, word in enumerate(words)))
    assert read_table(path).frame["0"].tolist() == in_chunks(path)["0"].tolist() == words


@pytest.mark.parametrize(
    "ids",
    [
        [f"1.{number}" for number in range(30)],
        [f"{number}E1" for number in range(30)],
        ["", *(str(12345678901234567 + number) for number in range(29))],
        [*map(str, range(15)), "", *map(str, range(15, 29))],
    ],
)
def test_ids_stay_as_typed(saved, ids):
    path = saved("id,flow\n" + "".join(f"{each},1.5\n" for each in ids))
    assert read_table(path).frame["id"].fillna("").tolist() == ids


@pytest.mark.parametrize("width", [2, 3, 4])
def test_the_names_that_pandas_gives_an_array_are_no_data(saved, width):
    for seed in range(10):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(10, 1, (40, width)))
        assert read_table(saved(frame.to_csv(index=False))).n_rows == 40


def test_a_curve_that_starts_at_zero_and_one_has_no_header(saved):
    text = "".join(f"{t:g},{np.cos(t):g}\n" for t in np.arange(30) / 7)
    assert read_table(saved(text)).n_rows == 30


@pytest.mark.parametrize(("odd", "times"), [("05", 1), ("#DIV/0!", 130), (".", 130)])
def test_odd_cells_dont_turn_numbers_into_categories(saved, odd, times):
    cells = [*map(str, range(400 - times, 200, -1)), *[odd] * times]
    text = "flow,level\n" + "".join(f"1.5,{cell}\n" for cell in cells)
    typed = pd.DataFrame({"flow": 1.5, "level": cells})
    for frame in read_table(saved(text)).frame, typed:
        assert ColumnEncoder.learn(frame).feature_names == ["flow", "level"]


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("stage\n" + "control\nstage 2\nstage 3\n" * 5, 1),
        ("class 1\nclass 2\n" * 5, 1),
        ("sex age\n" + "male 23\nfemale 31\n" * 5, 2),
        ("male 23\nfemale 31\n" * 5, 2),
    ],
)
def test_a_numbered_label_is_one_cell(saved, text, width):
    assert read_table(saved(text)).frame.shape[1] == width


def test_columns_numbered_from_one_and_a_short_axis_are_not_data(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 3)).round(3)
    lines = [",".join(map(str, row)) for row in rows]
    (tmp_path / "a.csv").write_text("\n".join(["1,2,3", *lines]))
    (tmp_path / "b.csv").write_text(
        "\n".join(["id,a,b,c", "nm,400,410,420", *(f"s{i},{line}" for i, line in enumerate(lines))])
    )
    for name in ("a.csv", "b.csv"):
        assert read_table(tmp_path / name).frame.iloc[:, -3:].to_numpy().tolist() == rows.tolist()


def test_a_transposed_table_has_no_sample_made_of_ids_or_of_a_second_axis(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(3000, size=(40, 12))).add_prefix("s")
    genes = pd.DataFrame({"gene_id": rng.choice(3000, 40, replace=False)})
    bands = pd.DataFrame({"band": range(1, 41), "nm": np.linspace(400, 900, 40)})
    for names in (genes, bands):
        names.join(table).to_csv(tmp_path / "t.csv", index=False)
        frame = read_table(tmp_path / "t.csv", transpose=True).frame
        assert frame.columns[1:].tolist() == names.iloc[:, 0].astype(str).tolist()
        assert frame.iloc[:, 1:].to_numpy().tolist() == table.to_numpy().T.tolist()


LOG = "".join(f"2024-03-05 10:{minute:02},{minute / 8},{minute % 7}\n" for minute in range(30))


@pytest.mark.parametrize(
    "top",
    [
        "time,flow,speed\n,m3/h,\n",
        "time,flow,speed\nUTC,N,knots\n",
        "time,flow,speed\nDescription,Feed flow,Pump speed\n",
        "Tag,FI101,SI202\ntime,flow,speed\nUnits,m3/h,rpm\n",
        "TOA5,CR1000,1234,Std.32,Table1\ntime,flow,speed\nTS,Deg C,%\n,Avg,Smp\n",
    ],
)
def test_rows_that_describe_the_columns_are_left_out(saved, top):
    expected = read_table(saved("time,flow,speed\n" + LOG)).frame
    table = read_table(saved(top + LOG))
    assert_frame_equal(table.frame, expected)
    assert "below the names" in table.notes[-1]


@pytest.mark.parametrize("first", ["2024-03-05 09:59,Bad,Off", ",Bad,Bad", ",<0.1,<0.5"])
def test_a_first_row_of_failed_readings_is_data(saved, first):
    text = f"time,flow,speed\n{first}\n{LOG}2024-03-05 11:00,<0.1,3\n"
    assert read_table(saved(text)).n_rows == 32


def test_a_remark_below_a_column_of_times_is_left_out(saved):
    assert read_table(saved(f"time,flow,speed\n{LOG}\n(30 rows affected)\n")).n_rows == 30
