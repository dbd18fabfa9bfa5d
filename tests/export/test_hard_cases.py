import subprocess
import sys

import numpy as np
import pytest
from scipy.io import savemat

from saestack import SparseAutoencoder, TopKAutoencoder
from saestack.export import export, from_matlab, from_saelens, from_tutorial, to_saelens

X = np.random.default_rng(0).normal(size=(100, 3))


@pytest.mark.parametrize("suffix", [".npz", ".onnx"])
def test_units_that_tie_are_not_all_kept(tmp_path, suffix):
    twins, path = np.tile(np.eye(3), 2), tmp_path / f"m{suffix}"
    model = TopKAutoencoder.from_weights((twins, twins.T), (np.zeros(6), np.zeros(3)), 1)
    if suffix == ".onnx":
        pytest.importorskip("onnx")
        runtime = pytest.importorskip("onnxruntime")
        export(model, path)
        (found,) = runtime.InferenceSession(path).run(["reconstruction"], {"X": X})
    else:
        export(model, path)
        with np.load(path) as w:
            exec(str(w["code"]), names := {"np": np, "w": w, "X": X})
        found = names["reconstruction"]
    np.testing.assert_allclose(found, X.clip(0) * (X.max(axis=1, keepdims=True) == X), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_extreme_units_survive_saelens(tmp_path, unit):
    model = TopKAutoencoder(8, k=2, n_epochs=2, random_state=0).fit(X * unit)
    to_saelens(model, tmp_path)
    found, expected = (m.reconstruct(X * unit) for m in (from_saelens(tmp_path), model))
    np.testing.assert_allclose(found / unit, expected / unit, atol=1e-4)


@pytest.mark.parametrize("load", [from_matlab, from_tutorial])
def test_a_damaged_mat_file_is_named(tmp_path, load):
    path = tmp_path / "weights.mat"
    savemat(path, {"weights": X}, do_compression=True)
    good = path.read_bytes()
    for bad in (b"", good[:100], good[:300], good[:140] + bytes(40) + good[180:]):
        path.write_bytes(bad)
        with pytest.raises(ValueError, match=r"weights\.mat is damaged"):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.mat")


@pytest.mark.parametrize("suffix", [".mat", ".onnx"])
def test_a_model_too_large_for_the_format_is_refused_at_once(tmp_path, suffix):
    pytest.importorskip("onnx" if suffix == ".onnx" else "scipy")
    model = SparseAutoencoder(2, max_iter=2).fit(X)
    model.coefs_[0] = np.broadcast_to(np.float32(0), (3, 2**28))  # takes no memory
    with pytest.raises(ValueError, match=r"at most 2 GB.*\.npz"):
        export(model, tmp_path / f"m{suffix}")
    assert not list(tmp_path.iterdir())


def test_a_dtype_is_only_for_onnx(tmp_path):
    with pytest.raises(ValueError, match="ONNX files only"):
        export(SparseAutoencoder(2, max_iter=2).fit(X), tmp_path / "m.npz", dtype="float32")


def test_a_full_disk_is_an_error_that_loses_nothing(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("resource")
    script = """
import pathlib, resource, numpy, pytest, saestack
model = saestack.SparseAutoencoder(20, max_iter=2).fit(numpy.eye(30))
writers = {"m.pt2": saestack.export.export, "m.pdf": saestack.plots.save_filters}
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
for name, write in writers.items():
    pathlib.Path(name).write_text("earlier")
    with pytest.raises(OSError, match="too large"):
        write(model, name)
"""
    # -B: under the limit, Python would leave its cached bytecode cut short.
    subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, check=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2
