import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from scipy.special import expit, softmax

from saestack import load, save
from saestack.data import load_mnist
from saestack.export import from_matlab, from_tutorial
from saestack.export.matlab import SAVE_IN_MATLAB

TRANSFER = {
    "logsig": expit,
    "tansig": np.tanh,
    "satlin": lambda z: z.clip(0, 1),
    "purelin": np.array,
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_independent_matlab_run_gives_its_own_figures(data_dir, dtype):
    X, _, X_test, y_test = load_mnist(data_dir / "mnist")
    run = data_dir / "matlab_run"
    model = from_tutorial(
        run / "sae1OptTheta.mat",
        run / "sae2OptTheta.mat",
        softmax=run / "saeSoftmaxOptTheta.mat",
        fine_tuned=run / "stackedAEOptTheta.mat",
        dtype=dtype,
    )
    first, second = model.layers_
    assert first.objective(X).total == pytest.approx(12.2172, abs=5e-5)
    assert second.objective(first.transform(X)).total == pytest.approx(3.5900, abs=5e-5)
    assert model.before_fine_tuning().score(X_test, y_test) == 0.8789
    assert model.score(X_test, y_test) == 0.9763


def flat(*parts):
    """MATLAB's [A(:); B(:); …]."""
    return np.concatenate([part.ravel(order="F") for part in parts])


def test_tutorial_vectors_take_images_in_numpys_order(tmp_path):
    rng = np.random.default_rng(0)
    images = rng.random((9, 2, 4, 3))
    W1, W2, b1, b2, S = (rng.normal(size=s) for s in [(5, 24), (24, 5), (5, 1), (24, 1), (3, 5)])
    codes = expit(W1 @ np.array([flat(image) for image in images]).T + b1)
    decoded = [column.reshape((2, 4, 3), order="F") for column in expit(W2 @ codes + b2).T]
    theta, X = flat(W1, W2, b1, b2), images.reshape(9, -1)
    model = from_tutorial(theta, input_shape=(2, 4, 3))
    np.testing.assert_allclose(model.reconstruct(X), np.reshape(decoded, X.shape))
    labels = np.array(["c", "a", "b"])
    for head in ({"softmax": S}, {"fine_tuned": flat(S, W1, b1)}):
        model = from_tutorial(theta, **head, input_shape=(2, 4, 3), classes=labels)
        save(model, tmp_path / "m.safetensors")
        model = load(tmp_path / "m.safetensors")
        assert model.predict(X).tolist() == labels[(S @ codes).argmax(axis=0)].tolist()


def test_vectors_that_do_not_fit_are_refused(tmp_path):
    theta = np.zeros(2 * 6 * 4 + 6 + 4)
    with pytest.raises(ValueError, match=r"784 inputs \(see input_shape\), can't have 58"):
        from_tutorial(theta)
    with pytest.raises(ValueError, match="softmax for 10 classes can't have 12"):
        from_tutorial(theta, softmax=np.zeros(12), input_shape=6)
    savemat(tmp_path / "all.mat", {"theta": theta, "cost": 1.0})
    with pytest.raises(ValueError, match="holds 2 arrays"):
        from_tutorial(tmp_path / "all.mat", input_shape=6)


def cell(*items):
    array = np.empty((1, len(items)), object)
    for position, item in enumerate(items):
        array[0, position] = item
    return array


def toolbox_model(sizes, transfer, ymin):
    """Samples as columns, the variables to save, and each layer's output in the toolbox's terms."""
    rng = np.random.default_rng(0)
    x = rng.normal(50, 9, (sizes[0], 30))
    weights = [rng.normal(size=shape) for shape in zip(sizes[1:], sizes, strict=False)]
    biases = [rng.normal(size=(size, 1)) for size in sizes[1:]]
    low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
    scaling, outputs = cell(), [x]
    if ymin is not None:
        scaling = cell({"xoffset": low, "gain": (1 - ymin) / (high - low), "ymin": ymin, "ymax": 1})
        outputs = [(1 - ymin) * (x - low) / (high - low) + ymin]
    for W, b, name in zip(weights, biases, transfer, strict=True):
        z = W @ outputs[-1] + b
        outputs.append(softmax(z, axis=0) if name == "softmax" else TRANSFER[name](z))
    is_classifier = transfer[-1] == "softmax"
    if ymin is not None and not is_classifier:
        outputs[-1] = (outputs[-1] - ymin) / (1 - ymin) * (high - low) + low
    saved = {"weights": cell(*weights), "biases": cell(*biases), "transfer": cell(*transfer)}
    return x, saved | {"input": scaling, "output": cell() if is_classifier else scaling}, outputs


@pytest.mark.parametrize(
    ("sizes", "transfer", "ymin"),
    [
        ((5, 3, 5), ("logsig", "logsig"), 0),
        ((5, 1, 5), ("satlin", "purelin"), -1),
        ((4, 4, 4), ("logsig", "satlin"), None),
    ],
)
def test_a_toolbox_autoencoder(sizes, transfer, ymin, tmp_path):
    x, saved, outputs = toolbox_model(sizes, transfer, ymin)
    savemat(tmp_path / "m.mat", saved)
    model = from_matlab(tmp_path / "m.mat")
    np.testing.assert_allclose(model.transform(x.T), outputs[1].T, atol=1e-12)
    np.testing.assert_allclose(model.reconstruct(x.T), outputs[2].T, atol=1e-10)


def test_a_toolbox_stack_predicts_and_trains_further(tmp_path):
    x, saved, outputs = toolbox_model((5, 6, 4, 3), ("logsig", "tansig", "softmax"), 0)
    savemat(tmp_path / "m.mat", saved)
    save(from_matlab(tmp_path / "m.mat"), tmp_path / "m.safetensors")
    model = load(tmp_path / "m.safetensors")
    np.testing.assert_allclose(model.predict_proba(x.T), outputs[-1].T, atol=1e-12)
    assert model.classes_.tolist() == [1, 2, 3]
    y = np.digitize(x[0], [45, 55]) + 1
    assert model.set_params(random_state=0).fit(x.T, y).score(x.T, y) > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transfer": cell("poslin", "logsig")}, "Layer 1 uses 'poslin'"),
        ({"weights": cell(np.ones((5, 3)), np.ones((3, 5)))}, r"must be \(outputs, inputs\)"),
        ({"input": cell({"keep": [1, 2]})}, "only mapminmax"),
        ({"output": cell()}, "neither an autoencoder"),
        ({"input": None}, r"(?s)lacks input.*save\('model.mat'"),
    ],
)
def test_what_cannot_be_imported_is_named(change, message, tmp_path):
    saved = toolbox_model((5, 3, 5), ("logsig", "logsig"), 0)[1] | change
    savemat(tmp_path / "m.mat", {name: value for name, value in saved.items() if value is not None})
    with pytest.raises(ValueError, match=message):
        from_matlab(tmp_path / "m.mat")


@pytest.mark.parametrize("content", [b"", b"not a mat file" * 20])
def test_another_kind_of_file_is_refused(content, tmp_path):
    (tmp_path / "m.mat").write_bytes(content)
    with pytest.raises(ValueError, match="saved with '-v7'"):
        from_matlab(tmp_path / "m.mat")


def test_the_manual_shows_the_lines_that_save_a_network():
    assert SAVE_IN_MATLAB in (Path(__file__).parents[2] / "docs/matlab.md").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs GNU Octave")
@pytest.mark.parametrize("ymin", [-1, None])
def test_those_lines_run_on_a_struct_with_a_networks_fields(ymin, tmp_path):
    x, saved, outputs = toolbox_model((5, 3, 5), ("logsig", "purelin"), ymin)
    savemat(tmp_path / "parts.mat", saved)
    network = """
        p = load('parts.mat');
        net.numLayers = 2; net.IW = p.weights(1); net.LW{2, 1} = p.weights{2}; net.b = p.biases;
        net.layers{1}.transferFcn = p.transfer{1}; net.layers{2}.transferFcn = p.transfer{2};
        net.inputs{1}.processSettings = p.input; net.outputs{2}.processSettings = p.output;
    """
    command = ["octave-cli", "--norc", "--eval", network + SAVE_IN_MATLAB]
    subprocess.run(command, cwd=tmp_path, check=True)
    np.testing.assert_allclose(from_matlab(tmp_path / "model.mat").reconstruct(x.T), outputs[2].T)
