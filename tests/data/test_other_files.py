import sys

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse
from scipy.io import savemat

from saestack.data import ColumnEncoder, estimate_memory, read_chunks, read_labels, read_table

MATRIX = np.arange(12.0).reshape(4, 3)


def in_chunks(path, **options):
    return pd.concat(table.frame for table in read_chunks(path, chunk_cells=5, **options))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("mnist/t10k-images-idx3-ubyte.gz", (10_000, 784)),
        ("tables/Data_Cortex_Nuclear.xls", (1080, 82)),
        ("tables/Dry_Bean_Dataset.xlsx", (13_611, 17)),
        ("tables/Indian_pines_corrected.npy", (21_025, 200)),
        ("tables/Isolet.mat", (1560, 617)),
        ("tables/KDDTest+.txt", (22_544, 43)),
        ("tables/KDDTrain+_20Percent.txt", (25_192, 43)),
        ("tables/Prostate-GE.mat", (102, 5966)),
        ("tables/arrhythmia.mat", (452, 274)),
        ("tables/cardio.mat", (1831, 21)),
        ("tables/corn.mat", (80, 700)),
        ("tables/debutanizer_data.txt", (2394, 8)),
        ("tables/smtp.mat", (95_156, 3)),
        ("tables/winequality-red.csv", (1599, 12)),
        ("tennessee_eastman/d04_te.dat", (960, 52)),
    ],
)
def test_public_data_reads_unedited(data_dir, name, shape):
    if "smtp" in name:
        pytest.importorskip("h5py")
    frame = read_table(data_dir / name).frame
    assert frame.shape == shape
    assert 0.8 < estimate_memory(data_dir / name) / frame.memory_usage().sum() < 20
    encoder = ColumnEncoder.learn(frame)
    assert encoder.id_columns == ["MouseID"] * ("Cortex" in name)
    assert encoder.n_filled == 1396 * ("Cortex" in name)
    if name.endswith(".mat"):
        assert len(read_labels(data_dir / name)) == shape[0]


def test_public_data_that_needs_options(data_dir):
    plant = data_dir / "tennessee_eastman/d00.dat"
    assert_allclose(read_table(plant, transpose=True).frame, np.loadtxt(plant).T)
    cube, truth = (data_dir / f"tables/Indian_pines_{part}.npy" for part in ["corrected", "gt"])
    table = read_table(cube, labels=truth)
    assert_array_equal(table.frame.iloc[145 * 3 + 70], np.load(cube)[3, 70])
    assert_array_equal(table.labels["label"], np.load(truth).ravel())
    assert read_table(data_dir / "tables/corn.mat", label_variable="Y").labels.shape == (80, 4)


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"

    def save(**sheets):
        with xlsxwriter.Workbook(path) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number + 1, 2, row)

    rows = [["Trial 2"], [], ["id", "x", "class"], ["007", 1.5, 3], ["008", "2,5", 4]]
    save(notes=[["Read me"], ["first"]], data=rows)
    expected = {"id": ["007", "008"], "x": [1.5, 2.5], "class": [3, 4]}
    assert read_table(path).frame.to_dict("list") == in_chunks(path).to_dict("list") == expected
    assert read_table(path).frame["class"].dtype.kind == "i"
    save(train=rows, test=rows[:4])
    assert len(read_table(path, sheet="test").frame) == 1
    with pytest.raises(ValueError, match="'train', 'test' each hold a table"):
        read_table(path)


def test_variables(tmp_path):
    names = np.array(["a", "bb", "a", "c"], dtype=object)
    savemat(tmp_path / "a.mat", {"fea": sparse.csc_array(MATRIX), "gnd": names, "s": {"m": MATRIX}})
    table = read_table(tmp_path / "a.mat", labels=tmp_path / "a.mat")
    assert_array_equal(table.frame, MATRIX)
    assert (table.labels["label"].tolist(), table.variables) == (list(names), ["gnd", "s.m"])
    assert_array_equal(in_chunks(tmp_path / "a.mat", variable="s.m", transpose=True), MATRIX.T)
    np.savez(tmp_path / "a.npz", train=MATRIX, test=MATRIX[:2])
    assert_array_equal(read_table(tmp_path / "a.npz", variable="test").frame, MATRIX[:2])
    with pytest.raises(ValueError, match=r"several arrays.*train \(4, 3\)"):
        read_table(tmp_path / "a.npz")


def test_matlab_73_is_stored_transposed(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["X"] = MATRIX.T
        file["#refs#/a"] = np.array([[104], [105]], np.uint16)
        file["#refs#/a"].attrs["MATLAB_class"] = np.bytes_("char")
        file.create_dataset("y", data=[[file["#refs#/a"].ref] * 4], dtype=h5py.ref_dtype)
        file["y"].attrs["MATLAB_class"] = np.bytes_("cell")
    with (tmp_path / "a.mat").open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_array_equal(in_chunks(tmp_path / "a.mat"), MATRIX)
    assert read_labels(tmp_path / "a.mat")["label"].tolist() == ["hi"] * 4


def test_cubes_and_stacks(tmp_path):
    path, labels = tmp_path / "a.npy", tmp_path / "labels.npy"
    array = np.asfortranarray(np.arange(60).reshape(3, 4, 5), dtype=">i2")
    np.save(path, array)
    with pytest.raises(ValueError, match="cube or a stack"):
        read_table(path)
    for shape, layout, rows in [
        ((3, 4), "cube", array.reshape(12, 5)),
        ((3,), "stack", array.reshape(3, 20)),
        ((1, 5), "stack-last", array.reshape(12, 5).T),
    ]:
        np.save(labels, np.arange(np.prod(shape)).reshape(shape))
        table = read_table(path, labels=labels)
        assert (table.layout, table.labels["label"].tolist()) == (layout, list(range(len(rows))))
        assert_array_equal(table.frame, rows)
        assert_array_equal(in_chunks(path, layout=layout), rows)
    truth = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
    truth.convert("P").save(tmp_path / "truth.png")
    assert read_table(path, labels=tmp_path / "truth.png").labels["label"][7] == 7
    np.save(labels, np.zeros((4, 3)))
    with pytest.raises(ValueError, match=r"shape \(4, 3\).*3 × 4 pixels"):
        read_table(path, labels=labels, layout="cube")


@pytest.mark.parametrize("text", ["cat\ndog\ncat\n", "kind\ncat\ndog\ncat\n"])
def test_a_list_of_labels_with_or_without_a_header(tmp_path, text):
    np.save(tmp_path / "a.npy", MATRIX[:3])
    (tmp_path / "y.txt").write_text(text)
    labels = read_table(tmp_path / "a.npy", labels=tmp_path / "y.txt").labels
    assert labels.iloc[:, 0].tolist() == ["cat", "dog", "cat"]


def test_a_folder_of_pictures(tmp_path):
    for name, size, level in [("007/a", (3, 2), 10), ("b/a", (3, 2), 20), ("c", (6, 4), 30)]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", size, level).save(tmp_path / f"{name}.png")
    table = read_table(tmp_path)
    assert (table.image_shape, table.notes) == ((2, 3), ["resized 1 of 3 pictures to 2 × 3"])
    assert table.labels["label"].fillna("").tolist() == ["007", "b", ""]
    pixels = in_chunks(tmp_path).drop(columns="image_id")
    assert_allclose(pixels, np.repeat([[10], [20], [30]], 6, axis=1), rtol=1e-6)
    assert read_table(tmp_path, image_shape=(5, 5, 3)).frame.shape == (3, 76)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".xlsx", ".xls", ".png", ".csv"])
def test_foreign_bytes_get_a_message(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(ValueError, match=f"Can't read .*a{suffix}"):
        read_table(tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    "variables",
    [{"X": MATRIX}, {"X": sparse.csc_array(MATRIX[:2, :2])}, {"s": {"X": MATRIX[:1], "t": "hi"}}],
)
def test_no_damage_to_a_mat_file_crashes_the_reader(tmp_path, variables):
    savemat(path := tmp_path / "a.mat", variables)
    whole, n_refused = path.read_bytes(), 0
    for place in range(128, len(whole), 4):
        for damage in b"\0", b"\x0e", b"\xff", b"\6\x08":
            path.write_bytes(whole[:place] + damage + whole[place + len(damage) :])
            try:
                read_table(path)
            except ValueError:
                n_refused += 1
    assert n_refused > 30


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", MATRIX.astype(object))
    np.savez(tmp_path / "a.npz", MATRIX.astype(object))
    for name in ["a.npy", "a.npz"]:
        with pytest.raises(ValueError, match=r"(?i)object"):
            read_table(tmp_path / name)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    (tmp_path / "a.parquet").write_text("PAR1")
    with pytest.raises(ImportError, match='"files" extra'):
        read_table(tmp_path / "a.parquet")


def test_nested_subfolders_are_labels_as_whole_paths_and_that_is_said(tmp_path):
    for folder in "test/cat", "train/cat":
        (tmp_path / folder).mkdir(parents=True)
        Image.new("L", (2, 2)).save(tmp_path / folder / "a.png")
    table = read_table(tmp_path)
    assert table.labels["label"].tolist() == ["test/cat", "train/cat"]
    assert "a path like 'test/cat'" in table.notes[0]
    assert not read_table(tmp_path / "train").notes
