"""Small files stand in for large ones: the limits on what is loaded are lowered."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from saestack import load
from saestack.data.files import stream
from saestack.workflow import loading, memory

QUICK = "--layers 8 --max-iter 5 --set head_weight_decay=0.001 --set fine_tune_weight_decay=0.001"
QUICK += " --holdout 0.2"
RNG = np.random.default_rng(0)
Y = np.sort(RNG.integers(3, size=900))
X = (RNG.normal(size=(900, 6)) + 4 * np.eye(3, 6)[Y]).astype(np.float32)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_LOADED_CELLS", 1000)
    monkeypatch.setattr(loading, "_MOST_SAMPLE_ROWS", 100)
    monkeypatch.setattr(stream, "_SAMPLED_CELLS", 1)
    monkeypatch.setattr("saestack.compute.chunked._CHUNK_CELLS", 600)


def write_shards(frame):
    pytest.importorskip("pyarrow")
    Path("data").mkdir()
    for start, stop in [(0, 0), (2, 90), (90, 100), (100, 900)]:
        frame[start * (start > 2) : stop].to_parquet(f"data/{start}.parquet", row_group_size=200)
    Path("data/_SUCCESS").touch()
    return "data"


def store(kind):
    """Write the rows, and return their name and the options that give their targets."""
    np.save("y.npy", Y)
    if kind == "npy":
        np.save("data.npy", X)
        return "data.npy", "--labels y.npy"
    if kind == "hdf5":
        with pytest.importorskip("h5py").File("data.h5", "w") as file:
            file["run/X"], file["run/kind"] = X, Y.astype(bytes)
        return "data.h5", "--target run/kind"
    if kind == "zarr":
        pytest.importorskip("zarr").create_array("data.zarr", data=X, chunks=(250, 3))
        return "data.zarr", "--labels y.npy"
    if kind == "parquet":
        return write_shards(pd.DataFrame(X).add_prefix("c").assign(kind=Y)), "--target kind"
    for folder, array in [("data", X), ("labels", Y)]:
        Path(folder).mkdir()
        for name, part in zip([1, 2, 3, 10], np.split(array, [0, 50, 431]), strict=True):
            np.save(f"{folder}/part-{name}.npy", part)
    return "data", "--labels labels"


@pytest.mark.parametrize("kind", ["npy", "hdf5", "zarr", "npy shards", "parquet"])
def test_each_source_through_each_command(kind, run, monkeypatch):
    data, targets = store(kind)
    out = run(f"fit {data} {targets} {QUICK} -o m.safetensors").out
    assert "900 rows" in out
    assert "streamed" in out
    evaluation = load("m.safetensors").evaluation_
    assert (evaluation.n_rows, evaluation.score > 0.9) == (100, True)
    accuracy = (run(f"predict m.safetensors {data}").table["prediction"] == Y).mean()
    assert run(f"encode m.safetensors {data}").table.shape == (900, 8)
    for limit in (1000, 10**6):
        monkeypatch.setattr(memory, "_MOST_LOADED_CELLS", limit)
        found = json.loads(run(f"evaluate m.safetensors {data} {targets} --json").out)
        assert (found["n_rows"], found["accuracy"]) == (900, accuracy)


def test_features_and_the_report(run):
    data, _ = store("npy")
    run(f"fit {data} --layers 8 --holdout 0.2 -o m.safetensors")
    expected = load("m.safetensors").reconstruct(X)
    np.testing.assert_allclose(run(f"reconstruct m.safetensors {data}").table, expected, atol=1e-4)
    run(f"report m.safetensors {data} -o page.html")
    assert "100 rows (drawn at random from 900" in Path("page.html").read_text("utf-8")


def test_shards_are_tables_with_ids_gaps_text_groups_and_unlabelled_rows(run):
    frame = pd.DataFrame({"n": range(900), "a": X[:, 0], "b": X[:, 1], "run": np.arange(900) % 9})
    frame["site"], frame["kind"] = RNG.choice(["north", "south"], 900), np.array([*"xyz"])[Y]
    frame.loc[::7, "a"], frame.loc[::2, "kind"] = np.nan, None
    data = write_shards(frame)
    out = run(f"fit {data} -t kind --group run --unlabeled {data} {QUICK} -o m.safetensors").out
    assert "left out as IDs: 'n'" in out
    model = load("m.safetensors")
    assert (model.n_samples_seen_, model.evaluation_.score > 0.8) == (1800, True)
    assert run(f"predict m.safetensors {data}").table["n"].tolist() == list(range(900))
    assert json.loads(run(f"evaluate m.safetensors {data} --json").out)["n_rows"] == 450


def test_a_cube_and_a_transposed_array_are_streamed(run):
    np.save("cube.npy", X.reshape(20, 45, 6))
    np.save("truth.npy", Y.reshape(20, 45))
    np.save("turned.npy", X.T)
    np.save("y.npy", Y)
    assert "streamed" in run(f"fit cube.npy --labels truth.npy {QUICK} -o m.safetensors").out
    found = run("evaluate m.safetensors turned.npy --transpose --labels y.npy --json").out
    assert json.loads(found)["accuracy"] > 0.9


def test_rare_outliers_are_all_scored(run):
    np.save("x.npy", X + 30 * (is_odd := np.arange(900) % 200 == 0)[:, None])
    np.save("y.npy", is_odd.astype(int))
    run("fit x.npy --labels y.npy --task outliers --layers 4 --holdout 0.2 -o m.safetensors")
    assert load("m.safetensors").evaluation_.n_rows == 105


def test_a_shard_is_never_overwritten(run, refuse):
    data, _ = store("npy shards")
    run(f"fit {data} --max-iter 2 --holdout 0 -o m.safetensors")
    assert "also an input" in refuse(f"encode m.safetensors {data} -o {data}/part-2.npy")


def test_a_checkpoint_carries_on_and_refuses_other_data(run, refuse):
    data, targets = store("npy")
    line = f"fit {data} {targets} {QUICK} --checkpoint run -o m.safetensors"
    run(line)
    first = load("m.safetensors")
    assert "Carrying on" in run(line).err
    np.testing.assert_array_equal(load("m.safetensors").coefs_[0], first.coefs_[0])
    np.save(data, X + 1)
    assert "other data or settings" in refuse(line)
    Path("run").unlink()
    assert "run.final is left" in refuse(line)
    assert "different names" in refuse(line, "--checkpoint", "m.safetensors")
