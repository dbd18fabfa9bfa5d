import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse

from saestack import (
    AutoencoderClassifier,
    AutoencoderOutlierDetector,
    SparseAutoencoder,
    StackedAutoencoder,
    TopKAutoencoder,
)
from saestack.compute.chunked import Chunked, chunk_spans
from saestack.data import open_matrix
from saestack.data.matrices import as_matrix
from saestack.data.sources import in_chunks, is_in_memory


def sorted_classes(n_rows, n_columns, dtype=np.uint8):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(4, size=n_rows))
    X = rng.integers(0, 60, (n_rows, n_columns), np.uint8) + rng.integers(0, 190, (4, n_columns))[y]
    return X.astype(dtype), y


def store(kind, X, folder):
    cuts = np.split(X, [len(X) // 7, len(X) // 2])
    if kind == "sparse":
        return sparse.csr_array(X)
    if kind == "memmap":
        np.save(folder / "x.npy", X)
        return np.load(folder / "x.npy", mmap_mode="r")
    if kind == "hdf5":
        with pytest.importorskip("h5py").File(folder / "x.h5", "w") as file:
            file.create_dataset("group/x", data=X, chunks=(100, X.shape[1]))
        return folder / "x.h5"
    if kind == "zarr":
        zarr = pytest.importorskip("zarr")
        return zarr.create_array(folder / "x.zarr", data=X, chunks=(len(X) // 50, X.shape[1]))
    if kind == "dask without a client":
        return pytest.importorskip("dask.array").from_array(X, chunks=(1000, 7))
    for number, part in zip((1, 2, 10), cuts, strict=True):
        if kind == "npy shards":
            np.save(folder / f"part-{number}.npy", part)
        else:
            pytest.importorskip("pyarrow")
            frame = pd.DataFrame(part).add_prefix("c")
            frame.to_parquet(folder / f"part-{number}.parquet", row_group_size=len(X) // 30)
    return str(folder)


KINDS = ["memmap", "hdf5", "zarr", "npy shards", "parquet shards", "sparse"]


@pytest.mark.parametrize("kind", [*KINDS, "dask without a client"])
def test_each_source_gives_what_memory_gives(kind, tmp_path):
    X, y = sorted_classes(9000, 20)
    source = store(kind, X, tmp_path)
    model = SparseAutoencoder(8, random_state=0).fit(source)
    in_memory = SparseAutoencoder(8, random_state=0).fit(X)
    np.testing.assert_allclose(model.scaling_.offset, in_memory.scaling_.offset)
    assert model.score(X) > in_memory.score(X) - 0.01
    np.testing.assert_allclose(model.transform(source), model.transform(X), atol=1e-5)
    assert model.objective(source).total == pytest.approx(model.objective(X).total, rel=1e-5)
    classifier = AutoencoderClassifier((8,), random_state=0).fit(source, y)
    assert (np.asarray(classifier.predict(source)) == y).mean() > 0.99


@pytest.mark.parametrize("kind", KINDS)
def test_the_whole_is_never_converted(kind, tmp_path):
    X, _ = sorted_classes(200_000, 100)
    source = store(kind, X, tmp_path)
    tracemalloc.start()
    model = StackedAutoencoder((64, 8), max_iter=6, random_state=0).fit(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * 4 * X.size
    assert model.score(X[::100]) > 0.7


def views(X, folder):
    for name, array in {"c": X, "f": np.asfortranarray(X), "big": X.astype(">f2")}.items():
        np.save(folder / f"{name}.npy", array)
        yield np.load(folder / f"{name}.npy", mmap_mode="r")
    np.save(folder / "padded.npy", np.pad(X, 3))
    yield np.asarray(np.load(folder / "padded.npy", mmap_mode="r")[3:-3, 3:-3])
    np.save(folder / "images.npy", np.asfortranarray(X.reshape(len(X), 4, 5)))
    yield np.load(folder / "images.npy", mmap_mode="r")
    yield open_matrix(folder / "images.npy")
    for form in ("csr", "csc", "coo", "lil", "dok", "bsr"):
        yield sparse.csr_matrix(X).asformat(form)


def test_views_of_a_memory_map_and_every_sparse_format(tmp_path):
    X, _ = sorted_classes(300, 20)
    expected = SparseAutoencoder(4, max_iter=3, random_state=0).fit(X).transform(X)
    for source in views(X, tmp_path):
        assert not is_in_memory(as_matrix(source))
        codes = SparseAutoencoder(4, max_iter=3, random_state=0).fit(source).transform(source)
        np.testing.assert_allclose(codes, expected, atol=1e-3)


def test_a_fit_on_a_narrow_file_holds_nothing_for_each_row(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (12_000_000, 2))
    X[::3] = 1
    tracemalloc.start()
    SparseAutoencoder(2, scaling=None, max_iter=10, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X)


def test_more_shards_than_open_files_some_empty_or_of_another_type(tmp_path):
    X = np.arange(6000.0).reshape(-1, 2)
    for number, part in enumerate(np.split(X, np.arange(0, 3000, 2))):
        np.save(tmp_path / f"{number}.npy", part.astype([np.int16, np.float32][number % 2]))
    process = psutil.Process()
    before = len(process.open_files())
    matrix = open_matrix(tmp_path)
    np.testing.assert_array_equal(matrix[:], X)
    assert len(process.open_files()) == before


def test_a_store_of_whole_columns_is_still_read_in_parts():
    assert max(span.stop - span.start for span in chunk_spans(10**8, 100, 10**8)) < 10**6


def test_other_estimators_stream(tmp_path):
    X, y = sorted_classes(9000, 20)
    source = store("hdf5", X, tmp_path)
    detector = AutoencoderOutlierDetector(random_state=0).fit(source)
    assert 0.03 < (detector.predict(source) == -1).mean() < 0.07
    assert TopKAutoencoder(16, 2, random_state=0).fit(source).score(source) > 0.8
    few = slice(None, None, 300)
    model = AutoencoderClassifier((8,), random_state=0).fit(X[few], y[few], X_unlabeled=source)
    assert model.score(X, y) > 0.99


def test_parquet_columns_are_encoded_and_matched_by_name(tmp_path):
    pytest.importorskip("pyarrow")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=600), "colour": np.repeat(["red", "blue"], 300)})
    frame["label"] = frame["colour"].str.upper()
    frame.loc[5, "size"] = np.nan
    frame[:200].to_parquet(tmp_path / "a.parquet")
    frame[200:].iloc[:, ::-1].to_parquet(tmp_path / "b.parquet")
    shards = open_matrix(tmp_path, drop=["label"])
    model = AutoencoderClassifier(random_state=0).fit(shards, shards.column("label"))
    assert list(model.predict(tmp_path)) == list(model.predict(frame)) == list(frame["label"])


def test_chunks_are_indexed_like_an_array():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    parts = np.split(X, np.sort(rng.integers(500, size=30)))
    matrix = Chunked([part.copy for part in parts], list(map(len, parts)), 3)
    for _ in range(2):
        for where in (rng.integers(500, size=80), slice(17, 321), slice(None), slice(9, 0, -2)):
            np.testing.assert_array_equal(matrix[where], X[where])
        assert len(matrix.at_hand[0]) == 500
    np.testing.assert_array_equal(matrix.take(np.flatnonzero(X[:, 0] > -1))[:], X[X[:, 0] > -1])


def test_a_pool_reads_a_bounded_number_of_chunks_spread_over_the_rows():
    matrix = Chunked([None] * 10_000, [100] * 10_000, 1)
    picks, cost = matrix.draw(np.arange(10**6), 3200, np.random.default_rng(0))
    assert (len(np.unique(picks // 100)), cost) == (64, 2)
    np.testing.assert_allclose(np.bincount(picks // 250_000), 800, rtol=0.1)


def test_a_stack_of_images_has_one_row_for_each():
    images = np.arange(24).reshape(4, 2, 3)
    np.testing.assert_array_equal(in_chunks(images)[1:3], images[1:3].reshape(2, 6))


def test_unusable_stores_are_named(tmp_path):
    with pytest.raises(ValueError, match="holds no pictures, recordings or shards"):
        open_matrix(tmp_path)
    np.save(tmp_path / "a.npy", np.zeros((3, 2)))
    np.save(tmp_path / "labels.npy", np.zeros(3))
    with pytest.raises(ValueError, match=r"labels\.npy holds"):
        open_matrix(tmp_path)
    pytest.importorskip("pyarrow")
    pd.DataFrame({"a": [1], "b": [2]}).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"both \.npy and Parquet"):
        open_matrix(tmp_path)
    (tmp_path / "tables").mkdir()
    for name in "ab":
        pd.DataFrame({name: [1]}).to_parquet(tmp_path / f"tables/{name}.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet differs"):
        open_matrix(tmp_path / "tables")
