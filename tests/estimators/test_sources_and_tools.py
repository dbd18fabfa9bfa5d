"""The estimators for shapes, outliers and gaps, with each source of rows and each tool."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import saestack
from saestack.solvers.problem import State

X = np.random.default_rng(0).normal(size=(40, 16)).cumsum(axis=1)
Y = np.arange(40) % 2
BRIEF = {"max_iter": 2, "head_max_iter": 2, "fine_tune": False}
MODELS = {
    "filters": (saestack.PatchAutoencoder(4, image_shape=(4, 4)), "reconstruct"),
    "classifier": (saestack.AutoencoderClassifier(2, signal_shape=(16,), **BRIEF), "predict_proba"),
    "regressor": (saestack.AutoencoderRegressor(2, image_shape=(4, 4), **BRIEF), "predict"),
    "detector": (saestack.AutoencoderOutlierDetector(2, max_iter=2), "column_shares"),
    "listener": (
        saestack.AutoencoderOutlierDetector(2, signal_shape=(16,), max_iter=2),
        "score_samples",
    ),
    "imputer": (saestack.AutoencoderImputer(4, max_iter=2), "transform"),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    """A model, its rows, and the method to compare it by."""
    model, method = MODELS[request.param]
    rows = np.where(abs(X) < 0.2, np.nan, X) if request.param == "imputer" else X
    return clone(model).set_params(random_state=0).fit(rows, Y), rows, method


@pytest.mark.parametrize("kind", ["path", "mapped", "dask", "sparse"])
def test_any_source_gives_what_an_array_gives_or_is_refused(fitted, kind, tmp_path):
    model, rows, method = fitted
    np.save(source := tmp_path / "X.npy", rows)
    if kind == "mapped":
        source = np.load(source, mmap_mode="r")
    elif kind == "dask":
        source = pytest.importorskip("dask.array").from_array(rows, chunks=(25, 16))
    elif kind == "sparse":
        source = sparse.csr_array(rows)
        if isinstance(model, saestack.AutoencoderImputer):
            with pytest.raises(TypeError, match="sparse matrix"):
                clone(model).fit(source)
            return
    found = getattr(clone(model).fit(source, Y), method)(source)
    np.testing.assert_allclose(np.asarray(found), getattr(model, method)(rows), atol=0.01)


def test_it_saves_and_ends_a_pipeline(fitted, tmp_path):
    model, rows, method = fitted
    saestack.save(model, tmp_path / "m.safetensors")
    pipeline = make_pipeline(FunctionTransformer(), clone(model)).fit(rows, Y)
    for other in saestack.load(tmp_path / "m.safetensors"), pipeline[-1]:
        np.testing.assert_array_equal(getattr(other, method)(rows), getattr(model, method)(rows))


def test_ctrl_c_leaves_a_whole_model(fitted, monkeypatch):
    model, rows, method = clone(fitted[0]), *fitted[1:]

    def interrupted(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(State, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows, Y)
    assert np.isfinite(getattr(model, method)(rows)).all()
