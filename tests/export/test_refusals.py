from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from saestack import SparseAutoencoder
from saestack.data.window_encoder import WindowEncoder
from saestack.export import export, to_code


@pytest.fixture(params=[".onnx", ".pt2", ".npz", ".mat"])
def path(request, tmp_path):
    pytest.importorskip({".onnx": "onnx", ".pt2": "torch"}.get(request.param, "scipy"))
    return tmp_path / f"model{request.param}"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(9, size=60), "D")
    return pd.DataFrame({"flow": rng.random(60), "colour": ["red", "blue"] * 30, "made": days})


def test_text_and_dates_are_refused_by_name_and_nothing_is_lost(path, frame, quick_fit):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=r"text in 'colour'.*dates in 'made'.*encoded=True"):
        export(quick_fit(frame), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_encoded_input_is_taken_on_request(frame, quick_fit, tmp_path):
    model = quick_fit(frame)
    export(model, tmp_path / "m.npz", encoded=True)
    with np.load(tmp_path / "m.npz") as w:
        assert w["features"].tolist() == ["flow", "colour=blue", "colour=red", "made"]
        names = {"np": np, "w": w, "X": model.columns_.encode(frame)}
        exec(to_code(model, encoded=True), names)
    np.testing.assert_allclose(names["codes"], model.transform(frame), atol=1e-5)


def test_windows_are_refused_by_name_or_taken_as_the_input(path, frame, quick_fit):
    signal = frame[["flow"]]
    columns = WindowEncoder.over(quick_fit(signal).columns_, 3, None, signal)
    model = quick_fit(columns.encode(signal))
    model.inputs_ = replace(model.inputs_, columns=columns)
    with pytest.raises(ValueError, match="windows of 3"):
        export(model, path)
    export(model, path.with_suffix(".npz"), encoded=True)
    with np.load(path.with_suffix(".npz")) as w:
        assert w["features"].tolist() == ["flow[t-2]", "flow[t-1]", "flow[t]"]
        names = {"np": np, "w": w, "X": columns.encode(signal)}
        exec(str(w["code"]), names)
    np.testing.assert_allclose(names["codes"], model.transform(signal), atol=1e-5)


def test_only_fitted_estimators_are_exported(path, quick_fit):
    with pytest.raises(NotFittedError):
        export(SparseAutoencoder(), path)
    with pytest.raises(TypeError, match="Pipeline"):
        export(make_pipeline(quick_fit(np.eye(5))), path)
    assert not list(path.parent.iterdir())


def test_the_suffix_picks_the_format_in_any_case(quick_fit, tmp_path):
    model = quick_fit(np.eye(5))
    with pytest.raises(ValueError, match=r"Use \.onnx, \.pt2"):
        export(model, tmp_path / "m.h5")
    export(model, str(tmp_path / "M.NPZ"))
    assert [file.name for file in tmp_path.iterdir()] == ["M.NPZ"]
