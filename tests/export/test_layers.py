"""A new kind of layer needs one formula, and every format then runs it."""

import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from saestack import SparseAutoencoder
from saestack.export import export
from saestack.export.layers import chain, formula
from saestack.export.program import Term
from saestack.network.layers import Dense
from saestack.network.network import Network

rng = np.random.default_rng(0)
X = rng.normal(size=(20, 3))
SHARED = Dense(rng.normal(size=(3, 3)), rng.normal(size=3), "tanh")


@dataclass
class Unknown:
    n_inputs, n_outputs = 3, 5


class Branches(Unknown):
    def forward(self, x):
        left = np.maximum(SHARED.forward(SHARED.forward(x)), -0.5) * (x > 0)
        return np.hstack([left, np.minimum(np.log(abs(x[:, [2, 0]])), 0.1)])


@formula.register
def _branches(layer: Branches, program, x):
    left = Term("maximum", chain([SHARED, SHARED], program, x), -0.5)
    picked = Term("columns", x, program.array("picked", [2, 0]))
    right = Term("minimum", Term("log", Term("abs", picked)), 0.1)
    return Term("join", left * Term("as_weights", Term(">", x, 0)), right)


def model_with(layer, monkeypatch):
    model = SparseAutoencoder.from_weights((np.eye(3), np.eye(3)), (np.zeros(3), np.zeros(3)))
    network = Network((SHARED, layer, Dense(np.ones((5, 3)), np.zeros(3), "linear")), 2)
    monkeypatch.setattr(SparseAutoencoder, "network_", property(lambda _: network), raising=False)
    return model


def run_npz(path):
    with np.load(path) as w:
        assert "W3" not in w  # the shared layer is stored once
        exec(str(w["code"]), names := {"np": np, "w": w, "X": X})
    return names["codes"]


def run_onnx(path):
    return pytest.importorskip("onnxruntime").InferenceSession(path).run(["codes"], {"X": X})[0]


def run_pt2(path):
    import torch

    return torch.export.load(path).module()(torch.tensor(X))["codes"].detach()


def run_mat(path):
    if not shutil.which("octave-cli"):
        pytest.skip("needs GNU Octave")
    savemat(path.parent / "X.mat", {"X": X})
    script = "w = load('m.mat'); load('X.mat'); eval(w.code); save -v7 out.mat codes"
    subprocess.run(["octave-cli", "--norc", "--eval", script], cwd=path.parent, check=True)
    return loadmat(path.parent / "out.mat")["codes"]


@pytest.mark.parametrize(
    ("suffix", "package", "run"),
    [
        ("npz", "numpy", run_npz),
        ("mat", "scipy", run_mat),
        ("onnx", "onnx", run_onnx),
        ("pt2", "torch", run_pt2),
    ],
)
def test_a_layer_that_holds_layers_runs_in_each_format(suffix, package, run, tmp_path, monkeypatch):
    pytest.importorskip(package)
    export(model_with(Branches(), monkeypatch), path := tmp_path / f"m.{suffix}")
    np.testing.assert_allclose(run(path), Branches().forward(SHARED.forward(X)), atol=1e-12)


def test_a_layer_without_a_formula_is_refused_by_name(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="Unknown layer"):
        export(model_with(Unknown(), monkeypatch), tmp_path / "m.npz")
