"""Models of counts and of activations, each with every way to store, feed and stop them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from saestack import AutoencoderClassifier, SparseAutoencoder, TopKAutoencoder, load, save
from saestack.export import export, from_saelens, to_saelens
from saestack.plots import write_report
from saestack.solvers.problem import State

rng = np.random.default_rng(0)
y = np.arange(240) % 3
COUNTS = sparse.csr_array(rng.poisson(np.where(np.arange(30) // 10 == y[:, None], 1.5, 0.2)))
TOKENS = (3 * rng.normal(size=(3, 12))[y] + rng.normal(size=(240, 12))).astype(np.float32)
BRIEF = {"n_epochs": 3, "random_state": 0}
MODELS = {
    "codes of counts": (SparseAutoencoder(4, scaling="counts", max_iter=9, random_state=0), COUNTS),
    "classes of counts": (AutoencoderClassifier(scaling="counts", random_state=0), COUNTS),
    "atoms of counts": (TopKAutoencoder(16, 2, scaling="counts", **BRIEF), COUNTS),
    "by row": (TopKAutoencoder(16, 2, **BRIEF), TOKENS),
    "by batch, nested": (TopKAutoencoder(k=2, selection="batch", nested=(4, 16), **BRIEF), TOKENS),
}


def dense(rows):
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows, float)


def assert_useful(model, X):
    codes = dense(model.transform(X))
    assert RidgeClassifier(1e-6).fit(codes, y).score(codes, y) > 0.85


def saved(model, X, folder):
    save(model, folder / "m")
    return load(folder / "m").transform(X)


def in_onnx(model, X, folder):
    pytest.importorskip("onnx")
    export(model, folder / "m.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(folder / "m.onnx")
    return session.run(["codes"], {"X": dense(X).astype(float)})[0]


def in_torch(model, X, folder):
    torch = pytest.importorskip("torch")
    from saestack.export import to_torch

    return to_torch(model).encode(torch.tensor(dense(X))).detach().numpy()


def in_numpy(model, X, folder):
    export(model, folder / "m.mat")
    export(model, folder / "m.npz")
    with np.load(folder / "m.npz") as w:
        exec(str(w["code"]), names := {"np": np, "w": w, "X": dense(X)})
    return names["codes"]


def in_saelens(model, X, folder):
    if model.scaling == "counts":
        with pytest.raises((TypeError, ValueError), match="SAELens's format"):
            to_saelens(model, folder)
        assert not list(folder.iterdir())
        return model.transform(X)
    to_saelens(model, folder)
    return from_saelens(folder).transform(X)


def reported(model, X, folder):
    write_report(model, X, y if hasattr(model, "classes_") else None, path=folder / "r.html")
    assert "<img" in (folder / "r.html").read_text("utf-8")
    return model.transform(X)


def streamed(model, X, folder):
    for number, part in enumerate(np.split(dense(X), [100])):
        np.save(folder / f"{number}.npy", part)
    assert_useful(clone(model).fit(folder, y), X)
    return model.transform(folder)


def in_dask(model, X, folder):
    lazy = pytest.importorskip("dask.array").from_array(X, (100, -1), asarray=False)
    assert_useful(clone(model).fit(lazy, y), X)
    return model.transform(lazy)


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    model, X = MODELS[request.param]
    return clone(model).fit(X, y), X


@pytest.mark.parametrize(
    "use", [saved, in_onnx, in_torch, in_numpy, in_saelens, reported, streamed, in_dask]
)
def test_the_codes_stay_the_same(fitted, use, tmp_path):
    model, X = fitted
    assert_allclose(dense(use(model, X, tmp_path)), dense(model.transform(X)), atol=1e-4)


def test_in_a_pipeline(fitted):
    model, X = fitted
    assert make_pipeline(clone(model), RidgeClassifier(1e-6)).fit(X, y).score(X, y) > 0.85


def test_a_batch_at_a_time(fitted):
    model, X = clone(fitted[0]), fitted[1]
    if isinstance(model, TopKAutoencoder):  # its schedule is laid out for a whole run
        assert not hasattr(model, "partial_fit")
    else:
        first = {"classes": [0, 1, 2]} if isinstance(model, AutoencoderClassifier) else {}
        model.partial_fit(X[:120], y[:120], **first).partial_fit(X[120:], y[120:])
        assert_useful(model, X)


def test_ctrl_c_leaves_a_model_that_can_be_saved(fitted, monkeypatch, tmp_path):
    model, X = clone(fitted[0]), fitted[1]
    advance, calls = State.advance, iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        advance(*arguments)

    monkeypatch.setattr(State, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert_allclose(dense(saved(model, X, tmp_path)), dense(model.transform(X)))
