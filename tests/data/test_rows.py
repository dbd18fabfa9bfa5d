"""Every row stays in its place, and labels and IDs keep their spelling."""

import pickle

import numpy as np
import pandas as pd
import pytest

from saestack.data import ColumnEncoder, open_matrix, read_chunks, read_table, write_table
from saestack.data.files.writing import check_room
from saestack.errors import ParameterError

RNG = np.random.default_rng(0)
SPECTRA = "".join(f"s{i}," + ",".join(map(str, RNG.random(9).round(3))) + "\n" for i in range(30))
BANDS = ",".join(f"b{number}" for number in range(9))
WAVELENGTHS = "400.5,407.1,420.9,431.2,450.0,466.3,470.1,492.8,515.5"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "is_empty"),
    [
        ("a,b\n,\n1,2\nNA,NA\n\n3,4\n,\n", [True, False, True, False, True]),
        ("a\tb\n1\t2\n\t\n3\t4\n", [False, True, False]),
        (",\n1.5,2\n3.5,4\n", [True, False, False]),
        ('y\n1\n\n2\n""\n\n\n', [False, True, False, True]),
    ],
)
def test_empty_rows_keep_their_place(saved, text, is_empty):
    chunks = pd.concat(table.frame for table in read_chunks(saved(text), chunk_cells=2))
    for frame in read_table(saved(text)).frame, chunks:
        assert frame.isna().all(axis=1).tolist() == is_empty


def test_labels_never_shift(saved):
    data, labels = saved("a,b\n1,2\n,\n5,6\n7,8\n,\n,\n"), saved("y\np\nq\n\nq\n", "y.csv")
    found = read_table(data, labels=labels).labels["y"]
    assert found.fillna("").tolist() == ["p", "q", "", "q", "", ""]


@pytest.mark.parametrize(
    ("text", "first_name", "n_rows"),
    [
        ("low,red\nhigh,blue\nlow,blue\nhigh,red\n" * 5, "0", 20),
        ("level,hue\n" + "low,red\nhigh,blue\n" * 10, "level", 20),
        ("sex,smoker,diet\n" + "f,smoker,fish\nm,never,meat\n" * 10, "sex", 20),
        ("# items,hue\n" + "low,red\nhigh,blue\n" * 10, "items", 20),
        ("sample,8.5,3.1,9.2,2.2,7.5,1.5,6.1,4.4,5.5\n" + SPECTRA, "sample", 30),
        (f"name,{BANDS}\nnm,{WAVELENGTHS}\n{SPECTRA}", "name", 30),
        (f",0,1,2,3,4,5,6,7,8\n,{WAVELENGTHS}\n{SPECTRA}", "Unnamed: 0", 30),
        (SPECTRA, "0", 30),
    ],
)
def test_names_are_told_from_data_and_a_note_says_how(saved, text, first_name, n_rows):
    table = read_table(saved(text))
    assert (table.frame.columns[0], table.n_rows) == (first_name, n_rows)
    assert table.notes or text.startswith("#")


def test_no_random_table_without_a_header_loses_its_first_row(saved):
    rng, n_refused = np.random.default_rng(1), 0
    for _ in range(100):
        shape = rng.integers(3, 60), rng.integers(1, 12)
        values = [rng.lognormal(size=shape).round(2), rng.poisson(30, shape)][rng.integers(2)]
        values = values.cumsum(axis=0) if rng.random() < 0.3 else values
        try:
            table = read_table(saved(pd.DataFrame(values).to_csv(index=False, header=False)))
            assert table.n_rows == len(values)
        except ParameterError:
            n_refused += 1
    assert n_refused <= 1


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_labels_and_ids_come_out_as_they_were_typed(tmp_path, suffix):
    if suffix == ".parquet":
        pytest.importorskip("pyarrow")
    typed = {
        "code": ["1.1", "1.10", "2.50"],
        "land": ["NA", "NULL", "'-1'"],
        "order": [123456789012345001, 123456789012345002, 123456789012345003],
        "n": [1, 2, 30],
    }
    write_table(pd.DataFrame(typed), path := tmp_path / f"t{suffix}")
    table = read_table(path, as_typed=list(typed))
    assert table.as_typed(list(typed)).to_dict("list") == typed
    assert table.classes("code").tolist() == typed["code"]
    assert table.classes("land")[[0, 2]].tolist() == ["NA", "'-1'"]


def test_a_file_of_labels_keeps_its_spelling(saved):
    labels = saved("id,y\nb,1.10\na,1.1\n", "y.csv")
    table = read_table(saved("id,x\na,1.5\nb,2\nc,3\n"), labels=labels)
    assert table.classes("y").fillna("").tolist() == ["1.1", "1.10", ""]


def test_na_is_a_gap_among_words_only_in_a_file_that_has_it_among_numbers(saved):
    assert read_table(saved("x,land\n1,NA\n2,EU\n")).frame["land"].count() == 2
    assert read_table(saved("x,land\n1,NA\nNA,EU\n3,EU\n")).frame["land"].count() == 2


def test_a_later_file_has_the_training_files_decimal_mark_unless_it_proves_another(saved):
    mark = read_table(saved('a,b\n"1,5","2,25"\n')).decimal
    assert read_table(saved('a,b\n"2,753",1\n'), usual_decimal=mark).frame["a"][0] == 2.753
    assert read_table(saved('a,b\n"2,753",1.5\n'), usual_decimal=mark).frame["a"][0] == 2753


def test_numbered_samples_and_features_keep_their_names_when_transposed(saved):
    numbers, genes = RNG.permutation(np.arange(101, 131)), pd.Index(range(7000, 7040, 2), name="g")
    levels = pd.DataFrame(RNG.normal(500, 60, (20, 30)).round(1), genes, numbers)
    labels = pd.DataFrame({"patient": np.sort(numbers), "y": np.sort(numbers) % 2})
    path, labels = saved(levels.to_csv()), saved(labels.to_csv(index=False), "y.csv")
    table = read_table(path, transpose=True, labels=labels, drop=["7000"])
    assert ColumnEncoder.learn(table.frame).feature_names == list(map(str, genes[1:]))
    assert table.labels["y"].tolist() == list(numbers % 2)


def test_a_second_column_of_names_is_dropped_before_transposing(saved):
    path = saved("gene,symbol,s1,s2\ng1,TP,1.5,2\ng2,MY,3,4.5\n")
    with pytest.raises(ParameterError, match="'symbol' hold words"):
        read_table(path, transpose=True)
    assert read_table(path, transpose=True, drop="symbol").frame["g2"].tolist() == [3, 4.5]


@pytest.mark.parametrize(
    ("name", "n_rows", "n_columns"),
    [("a.xlsx", 2**20, 1), ("a.xlsx", 1, 17_000), ("a.mat", 2**27, 4)],
)
def test_limits_are_known_before_the_work(name, n_rows, n_columns):
    check_room(name, min(n_columns, 16_384), lambda: n_rows - 1)
    with pytest.raises(ValueError, match="holds"):
        check_room(name, n_columns, lambda: n_rows)


@pytest.mark.parametrize(
    ("typed", "classes"),
    [("+1 -1 +1", [1, -1, 1]), ("1.0 2.0 2.0", [1, 2, 2]), ("1 1.0 +1", None), ("10 1E1 2", None)],
)
def test_no_two_spellings_become_one_class(saved, typed, classes):
    path = saved("x,y\n" + "".join(f"0.5,{label}\n" for label in typed.split()))
    assert read_table(path, as_typed=["y"]).classes("y").tolist() == (classes or typed.split())


def test_opened_parquet_can_go_to_another_process(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame({"x": [1.5, 2.5], "y": [3, 4]}).to_parquet(tmp_path / "t.parquet")
    opened = open_matrix(tmp_path / "t.parquet", drop="y")
    assert list(opened.sample()) == ["x"]
    assert pickle.loads(pickle.dumps(opened)).column("y").tolist() == [3, 4]
