import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.io import loadmat

from saestack.data import read_chunks, read_table, write_table

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009", "010"],
        "=1+1": [-1.5, np.nan, 0.25, 3.0],
        "label": [None, "=2+2", "{=3+3}", "@é"],
    }
)


def chunks(frame):
    return (frame.iloc[[row]] for row in range(len(frame)))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".XLSX", ".parquet"])
def test_round_trip(tmp_path, suffix):
    if suffix == ".parquet":
        pytest.importorskip("pyarrow")
    path = tmp_path / f"out{suffix}"
    write_table(chunks(FRAME), path)
    streamed = pd.concat(table.frame for table in read_chunks(path, chunk_cells=6))
    for frame in [read_table(path).frame, streamed]:
        assert_frame_equal(
            frame.fillna({"label": ""}), FRAME.fillna({"label": ""}), check_dtype=False
        )


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".npy", ".mat"])
def test_a_full_disk_is_named_and_keeps_the_old_file(tmp_path, suffix):
    resource, path = pytest.importorskip("resource"), tmp_path / f"out{suffix}"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"out{suffix}"):
            write_table(pd.DataFrame(np.random.default_rng(0).random((100, 4))), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_text_never_becomes_a_formula(tmp_path, capsys):
    write_table(pd.DataFrame({"=a": ["+b", "-1", "-", "-1+c"], "x": -2}))
    assert capsys.readouterr().out == "'=a,x\n'+b,-2\n-1,-2\n-,-2\n'-1+c,-2\n"
    write_table(FRAME, tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")


def test_arrays(tmp_path):
    codes = np.random.default_rng(0).random((12, 3), dtype=np.float32)
    write_table(chunks(pd.DataFrame(codes)), tmp_path / "out.npy")
    assert_array_equal(np.load(tmp_path / "out.npy"), codes, strict=True)
    write_table(chunks(FRAME), tmp_path / "out.mat")
    saved = loadmat(tmp_path / "out.mat", simplify_cells=True)
    assert_array_equal(saved["data"], FRAME["=1+1"])
    assert saved["text"][1].tolist() == ["008", "=2+2"]


@pytest.mark.parametrize(
    ("name", "frame", "cause"),
    [
        ("out.npy", FRAME, "only numbers"),
        ("out.doc", FRAME, "end the name in"),
        ("out.xlsx", pd.DataFrame(np.zeros((1, 20_000))), "A sheet holds"),
    ],
)
def test_a_failed_write_keeps_the_old_file(tmp_path, name, frame, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=cause):
        write_table(frame, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("ids", [None, ["a,b", "=1", None], ["two\nlines", "b", "c"]])
def test_wide_codes_come_back_exactly(ids, tmp_path):
    codes = np.random.default_rng(0).lognormal(0, 9, (3, 12)).astype(np.float32)
    codes[0], codes[1, 1:-1] = 0, 0
    frame = pd.DataFrame(codes).add_prefix("code_")
    if ids:
        frame.insert(0, "id", ids)
    write_table([frame[:2], frame[2:]], tmp_path / "codes.csv")
    found = read_table(tmp_path / "codes.csv").frame
    np.testing.assert_array_equal(found.iloc[:, -12:].to_numpy(np.float32), codes)
    assert not ids or found["id"].fillna("").tolist() == [name or "" for name in ids]


def test_a_carriage_return_starts_no_row(tmp_path):
    write_table(pd.DataFrame({"a": ["x\r=1+1", "y"], "n": [1, 2]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b'a,n\n"x\n=1+1",1\ny,2\n'
