import json

import numpy as np
import pandas as pd
import pytest

from saestack import AutoencoderOutlierDetector, AutoencoderRegressor
from saestack.data.inputs import Encoded
from saestack.export import export

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run(path, X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": X}), strict=True))


def test_onnxruntime_gives_the_models_outputs(case, tmp_path):
    export(case.model, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    found = run(tmp_path / "m.onnx", case.X)
    assert found.keys() == case.expected.keys()
    case.check(found)
    assert {len(output) for output in run(tmp_path / "m.onnx", case.X[:1]).values()} == {1}


def test_a_float32_graph_has_no_float64(quick_fit, tmp_path):
    X = np.random.default_rng(0).standard_cauchy((200, 4)).astype(np.float32)
    model = quick_fit(X, dtype="float64")
    export(model, tmp_path / "m.onnx", dtype="float32")
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "m.onnx")).graph
    types = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert onnx.TensorProto.DOUBLE not in types | {each.data_type for each in graph.initializer}
    np.testing.assert_allclose(run(tmp_path / "m.onnx", X)["codes"], model.transform(X), atol=1e-5)


def test_float32_is_refused_where_it_would_lose_a_column(quick_fit, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 1.7e9], size=(50, 2)))
    with pytest.raises(ValueError, match="float32 can't hold column 'clock'"):
        export(
            quick_fit(frame.set_axis(["a", "clock"], axis=1)), tmp_path / "m.onnx", dtype="float32"
        )


def test_float32_is_refused_where_it_would_lose_a_target(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = AutoencoderRegressor((3,), max_iter=2, fine_tune=False).fit(X, 1e9 + X[:, 0])
    with pytest.raises(ValueError, match="float32 can't hold target 0"):
        export(model, tmp_path / "m.onnx", dtype="float32")


def test_the_file_names_the_columns_that_it_takes(quick_fit, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(60), "°C": rng.random(60), "on": rng.random(60) > 0.5})
    model = quick_fit(frame)
    export(model, tmp_path / "m.onnx")
    notes = {note.key: note.value for note in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert json.loads(notes["features"]) == ["°C", "on"]
    codes = run(tmp_path / "m.onnx", frame[["°C", "on"]].to_numpy(float))["codes"]
    np.testing.assert_allclose(codes, model.transform(frame), atol=1e-5)


def test_a_detector_treats_gaps_and_new_labels_as_in_python(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 2)) @ rng.normal(size=(2, 6))).add_prefix("s")
    frame = (frame + 0.2 * rng.normal(size=frame.shape)).assign(kind=rng.choice(["a", "b"], 400))
    model = AutoencoderOutlierDetector(max_iter=5, random_state=0).fit(frame[:300])
    later = frame[300:].mask(rng.random((100, 7)) < 0.3)
    later.iloc[0, -1], later.iloc[1] = "new", np.nan
    export(model, tmp_path / "m.onnx", encoded=True)
    rows = model.columns_.encode(later, fill=False)
    found, expected = run(tmp_path / "m.onnx", rows), model.score_samples(Encoded(rows, None))
    np.testing.assert_allclose(found["score"], expected, atol=2e-3)
    assert found["label"][:2].tolist() == [-1, -1]
