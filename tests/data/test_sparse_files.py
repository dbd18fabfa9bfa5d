"""Sparse formats give their rows and names, and `fit` keeps them sparse."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

import saestack
from saestack.cli import main
from saestack.data import open_matrix, read_table

rng = np.random.default_rng(0)
KINDS = np.arange(90) % 3
COUNTS = rng.poisson(0.1 + 4 * (np.arange(12) % 3 == KINDS[:, None]))
CELLS, GENES = [f"AAC-{n}" for n in range(90)], [f"G{n}" for n in range(12)]


def write_matrix(group, matrix):
    for part in ("data", "indices", "indptr"):
        group[part] = getattr(matrix, part)


def write_h5ad(path, kind=sparse.csr_array):
    """As AnnData's specification has it."""
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, matrix in [("X", kind(COUNTS)), ("layers/halved", kind(COUNTS / 2))]:
            write_matrix(group := file.create_group(name), matrix)
            group.attrs.update({"encoding-type": f"{matrix.format}_matrix", "shape": matrix.shape})
        file["var/gene"], file["obs/_index"], file["obs/depth"] = GENES, CELLS, COUNTS.sum(axis=1)
        file["obs/kind/categories"], file["obs/kind/codes"] = ["B", "NK", "T"], [-1, *KINDS[1:]]
        file["obs"].attrs.update({"_index": "_index", "column-order": ["kind", "depth"]})
        file["var"].attrs.update({"_index": "gene", "column-order": []})
    return path


def write_10x(path, version):
    with pytest.importorskip("h5py").File(path, "w") as file:
        write_matrix(
            group := file.create_group("matrix" if version == 3 else "hg19"),
            sparse.csc_array(COUNTS.T),
        )
        group["shape"], group["barcodes"] = COUNTS.T.shape, np.array(CELLS, "S")
        group["features/name" if version == 3 else "gene_names"] = np.array(GENES, "S")
    return path


def write_10x_text(folder):
    with gzip.open(folder / "s1_matrix.mtx.gz", "wb") as stream:
        io.mmwrite(stream, sparse.coo_array(COUNTS.T))
    pd.Series(CELLS).to_csv(folder / "s1_barcodes.tsv.gz", header=False, index=False)
    pd.Series(GENES).to_csv(folder / "s1_features.tsv.gz", sep="\t", header=False)
    return folder / "s1_matrix.mtx.gz"


NAMED = {
    "h5ad": lambda folder: write_h5ad(folder / "a.h5ad"),
    "h5ad by columns": lambda folder: write_h5ad(folder / "a.h5ad", sparse.csc_array),
    "10x 2": lambda folder: write_10x(folder / "a.h5", 2),
    "10x 3": lambda folder: write_10x(folder / "a.h5", 3),
    "10x text": write_10x_text,
}


@pytest.mark.parametrize("name", NAMED)
def test_cells_are_rows_with_their_names(name, tmp_path):
    frame = read_table(path := NAMED[name](tmp_path)).frame
    assert frame["cell_id"].tolist() == CELLS
    np.testing.assert_array_equal(frame[GENES], COUNTS)
    np.testing.assert_array_equal(open_matrix(path).toarray(), COUNTS)


def test_anndata_layers_and_annotations(tmp_path):
    path = write_h5ad(tmp_path / "a.h5ad")
    frame = read_table(path, variable="layers/halved").frame
    np.testing.assert_array_equal(frame[GENES], COUNTS / 2)
    assert frame["kind"].fillna("none").tolist()[:4] == ["none", "NK", "T", "B"]
    with pytest.raises(ValueError, match="'X', 'layers/halved'"):
        read_table(path, variable="counts")


@pytest.mark.parametrize("save", [io.mmwrite, sparse.save_npz], ids=["mtx", "npz"])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_bare_matrix_is_as_it_was_saved(save, transpose, tmp_path):
    path = tmp_path / ("a.mtx" if save is io.mmwrite else "a.npz")
    save(path, sparse.coo_array(COUNTS.T if transpose else COUNTS))
    np.testing.assert_array_equal(read_table(path, transpose=transpose).frame, COUNTS)
    model = saestack.fit(path, transpose=transpose, layers=3, max_iter=5, holdout=0.2)
    assert (model.scaling_.method, model.n_features_in_) == ("counts", 12)


def test_an_obs_column_is_the_target_and_the_others_are_no_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_h5ad("a.h5ad")
    assert not main(["fit", "a.h5ad", "-t", "kind", "--layers", "6", "-o", "m.safetensors"])
    model = saestack.load("m.safetensors")
    assert (model.scaling_.method, model.columns_.used_names) == ("counts", GENES)
    assert model.evaluation_.baselines["logistic regression"]["accuracy"] > 0.9
    assert saestack.evaluate(model, "a.h5ad")["accuracy"] > 0.95
    assert not main(["predict", "m.safetensors", "a.h5ad", "-o", "p.csv"])
    found = pd.read_csv("p.csv")
    assert found["cell_id"].tolist() == CELLS
    assert found["prediction"].tolist() == model.predict(sparse.csr_array(COUNTS)).tolist()


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_later_libsvm_file_need_not_use_every_column(zero_based, tmp_path):
    fewer = COUNTS * np.isin(np.arange(12), [0, 11], invert=True)
    for name, rows in [("train.txt", COUNTS), ("test.txt", fewer)]:
        dump_svmlight_file(rows, KINDS, str(tmp_path / name), zero_based=zero_based, comment="a")
    np.testing.assert_array_equal(read_table(tmp_path / "train.txt").frame, COUNTS)
    model = saestack.fit(tmp_path / "train.txt", layers=6, holdout=0)
    assert saestack.evaluate(model, tmp_path / "test.txt")["accuracy"] == model.score(fewer, KINDS)


def test_fit_loads_a_sparse_file_once(tmp_path, monkeypatch):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(COUNTS))
    loads, load = [], sparse.load_npz
    monkeypatch.setattr(sparse, "load_npz", lambda path: loads.append(path) or load(path))
    saestack.fit(tmp_path / "a.npz", layers=2, max_iter=1, holdout=0)
    assert len(loads) == 1


def test_a_tiny_file_of_a_vast_shape_is_refused(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(([1.0], ([0], [0])), (100, 10**10)))
    with pytest.raises(MemoryError, match=r"10,000,000,000 columns needs about [\d,.]+ GB"):
        saestack.fit(tmp_path / "a.npz")


@pytest.mark.skipif("SAESTACK_DATA" not in os.environ, reason="needs the public data")
def test_files_from_10x_and_scanpy():
    pytest.importorskip("h5py")
    folder = Path(os.environ["SAESTACK_DATA"]) / "sparse"
    frame = read_table(folder / "filtered_feature_bc_matrix.h5").frame.set_index("cell_id")
    assert frame.shape == (1107, 507)
    np.testing.assert_array_equal(read_table(folder / "matrix.mtx.gz").frame, frame)
    table = read_table(folder / "pbmc68k_reduced.h5ad")
    assert table.frame.drop(columns=table.annotations).shape == (700, 765)
    assert table.frame["bulk_labels"].value_counts()["Dendritic"] == 240
