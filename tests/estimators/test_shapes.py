"""The classifier, the regressor and the detector, told that rows are pictures or signals."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import saestack
from saestack import AutoencoderClassifier, AutoencoderOutlierDetector, AutoencoderRegressor, export
from saestack.compute.runner import Runner
from saestack.errors import ParameterError
from saestack.training.spreading import spread
from saestack.training.wide_ridge import ridge


def hums(pitches, seed=0):
    """Tones in noise, each at a phase of its own, so that no column says anything."""
    rng = np.random.default_rng(seed)
    phases = np.outer(pitches, np.arange(96)) + rng.uniform(0, 7, (len(pitches), 1))
    return np.sin(phases) + rng.normal(0, 0.5, phases.shape)


def exported(model, X, tmp_path, output):
    """That output of the saved model's ONNX graph, and all those of its torch module."""
    pytest.importorskip("onnx")
    runtime, torch = pytest.importorskip("onnxruntime"), pytest.importorskip("torch")
    saestack.save(model, tmp_path / "m.safetensors")
    model = saestack.load(tmp_path / "m.safetensors")
    session = runtime.InferenceSession(export.to_onnx(model).SerializeToString())
    with torch.no_grad():
        return session.run([output], {"X": X})[0], export.to_torch(model).outputs(torch.tensor(X))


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


@pytest.fixture(scope="module")
def digits():
    """Digits at random places in a larger picture."""
    (X, y), rng = load_digits(return_X_y=True), np.random.default_rng(0)
    corners = rng.integers(5, size=(len(X), 2))
    pictures = [
        np.pad(digit.reshape(8, 8), [(top, 4 - top), (left, 4 - left)])
        for digit, (top, left) in zip(X, corners, strict=True)
    ]
    return np.reshape(pictures, (len(X), -1)), y


def test_the_classifier_finds_digits_wherever_they_lie_and_exports_whole(digits, tmp_path):
    X, y = digits
    plain, model = (
        AutoencoderClassifier(16, image_shape=shape, random_state=0).fit(X[:300], y[:300])
        for shape in (None, (12, 12))
    )
    assert model.score(X[-300:], y[-300:]) > plain.score(X[-300:], y[-300:]) + 0.25
    probabilities = model.predict_proba(X[-20:])
    by_onnx, by_torch = exported(model, X[-20:], tmp_path, "probabilities")
    assert np.allclose(by_onnx, probabilities, atol=1e-3)
    assert np.allclose(by_torch["logits"].softmax(1), probabilities, atol=1e-3)


def test_one_label_a_class_spreads_through_unlabelled_rows():
    classes = np.arange(400) % 2
    X = hums(np.where(classes, 0.5, 0.9))
    model = AutoencoderClassifier(8, signal_shape=(96,), random_state=0)
    model.fit(X[:2], classes[:2], X_unlabeled=X[:300])
    assert "spread" in model.committee_.names
    assert model.score(X[300:], classes[300:]) > 0.95


def test_the_regressor_hears_a_pitch_through_gaps_and_exports_whole(tmp_path):
    pitches = np.random.default_rng(1).uniform(0.4, 1.2, 200)
    X = hums(pitches)
    X[::3, 10] = np.nan
    model = AutoencoderRegressor(8, signal_shape=(96,), random_state=0).fit(X[:150], pitches[:150])
    assert model.score(X[150:], pitches[150:]) > 0.95
    by_onnx, _ = exported(model, X[150:], tmp_path, "prediction")
    assert np.allclose(by_onnx, model.predict(X[150:]), atol=1e-3)


def test_whitening_that_would_undo_the_shape_is_refused():
    with pytest.raises(ParameterError, match="scaling='pca'"):
        AutoencoderOutlierDetector(signal_shape=(96,), scaling="pca").fit(hums([1] * 20))


def test_a_first_batch_is_refused_rather_than_losing_the_shape():
    with pytest.raises(ValueError, match="signal_shape"):
        AutoencoderRegressor(signal_shape=(96,)).partial_fit(hums([1, 2]), [1, 2])


@pytest.mark.parametrize("n_rows", [40, 5000])
def test_the_wide_ridge_agrees_with_scikit_learn_on_each_fold(n_rows):
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(n_rows, 60)), rng.normal(size=(n_rows, 2))
    folds = [np.arange(0, 30, 3), np.arange(1, 30, 6)]
    weight, output = ridge(z.__getitem__, 60, y, folds, lambda _: 0.0, Runner())
    peer = Ridge(np.sum(z * z) / n_rows, fit_intercept=False)
    assert np.allclose(weight, peer.fit(z, y).coef_.T)
    expected = [peer.fit(np.delete(z, f, 0), np.delete(y, f, 0)).predict(z[f]) for f in folds]
    assert np.allclose(output, np.concatenate(expected))


def test_labels_spread_along_the_rows_and_not_to_rows_they_cannot_reach():
    moons, classes = make_moons(400, noise=0.04, random_state=0)
    island = np.random.default_rng(0).normal(-20, 0.1, (20, 2))
    points = np.pad(np.vstack([moons, island]), [(0, 0), (0, 1)], constant_values=10)
    (found,) = spread(points, [np.eye(2)[classes[:8]]], Runner())
    assert np.array_equal(found[:400], np.eye(2)[classes])
    assert not found[400:].any()
