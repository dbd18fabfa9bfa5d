"""The classifier, the regressor and the detector, told that rows are pictures or signals."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import saestack
from saestack import AutoencoderOutlierDetector
from saestack.export import to_onnx, to_torch


def hums(pitches, seed=0):
    """Tones in noise, each at a phase of its own, so that no column says anything."""
    rng = np.random.default_rng(seed)
    phases = np.outer(pitches, np.arange(96)) + rng.uniform(0, 7, (len(pitches), 1))
    return np.sin(phases) + rng.normal(0, 0.5, phases.shape)


def exported(model, X, tmp_path, output):
    """That output of the saved model's ONNX graph, and all those of its torch module."""
    runtime, torch = pytest.importorskip("onnxruntime"), pytest.importorskip("torch")
    saestack.save(model, tmp_path / "m.safetensors")
    model = saestack.load(tmp_path / "m.safetensors")
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    with torch.no_grad():
        return session.run([output], {"X": X})[0], to_torch(model).outputs(torch.tensor(X))


def test_the_detector_hears_a_faint_new_tone_and_exports_whole(tmp_path):
    X, is_faulty = hums([0.5] * 100, 1), np.arange(100) % 2
    X += 0.5 * is_faulty[:, None] * np.sin(2.0 * np.arange(96) + np.arange(100)[:, None])
    model = AutoencoderOutlierDetector(signal_shape=(96,), random_state=0).fit(hums([0.5] * 200))
    scores = model.score_samples(X)
    assert roc_auc_score(is_faulty, -scores) > 0.95
    assert np.allclose(model.column_shares(X).sum(axis=1), 1)
    by_onnx, by_torch = exported(model, X, tmp_path, "score")
    assert np.allclose(by_onnx, scores, atol=0.01)
    assert np.allclose(by_torch["score"], scores, atol=0.01)
