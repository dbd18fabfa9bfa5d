import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix

from saestack import SparseAutoencoder, plots
from saestack.plots import examples


def test_confusion_agrees_with_scikit_learn_however_labels_were_read(ax, digits):
    model, X, y = digits
    expected = confusion_matrix(y, model.predict(X))
    for labels in (y, y.astype(float), y.astype(str), y.tolist(), pd.Categorical(y), y[:, None]):
        assert (plots.confusion(model, X, labels, ax=ax).values == expected).all()


def test_unlabelled_rows_are_left_out_and_unseen_labels_kept(ax, digits):
    model, X, y = digits
    labels = y.astype(float)
    labels[:50], labels[50:53] = np.nan, 11
    drawing = plots.confusion(model, X, labels, ax=ax)
    assert drawing.values.sum() == len(y) - 50
    assert (drawing.index[-1], drawing.values[-1].sum()) == ("11", 3)


def test_the_surest_mistakes_are_mistakes_in_order(ax, digits):
    model, X, y = digits
    drawing = plots.worst_rows(model, X, y, ax=ax)
    sureness = model.predict_proba(X).max(axis=1) * (model.predict(X) != y)
    assert drawing.index.tolist() == np.argsort(-sureness)[:18].tolist()
    first = drawing.index[0]
    assert ax.texts[0].get_text() == f"{y[first]} → {model.predict(X)[first]}"


def test_residuals_follow_the_targets_name(ax, spectra):
    model, X, y = spectra
    predicted = model.predict(X)[:, 1]
    np.testing.assert_allclose(plots.predictions(model, X, y, target=1, ax=ax).values, predicted)
    errors = plots.residuals(model, X, y, target="$^$", ax=ax).values
    np.testing.assert_allclose(errors, y["$^$"] - predicted)
    assert ax.get_xlabel() == "predicted $^$"
    ax.figure.savefig(io.BytesIO())  # as mathematics, that name is an error


def test_a_trend_runs_in_order_of_time(ax, spectra):
    model, X, y = spectra
    backwards = X.set_axis(pd.date_range("2024-03-05", periods=len(X), freq="-1h"))
    plots.trend(model, backwards, y, target="oil", ax=ax)
    true, predicted = (line.get_ydata()[::-1] for line in ax.lines)
    np.testing.assert_allclose(true, y["oil"])
    np.testing.assert_allclose(predicted, model.predict(X)[:, 0], atol=1e-5)


def test_outlier_pictures_find_the_fault(ax, sensors):
    model, X, y = sensors
    for labels in (None, y, y.astype(int), np.where(y, -1, 1)):
        ax.clear()
        drawing = plots.outlier_scores(model, X, labels, ax=ax)
        np.testing.assert_allclose(drawing.values, -model.score_samples(X), rtol=1e-5)
        assert {*X.index[y]} <= {*ax.collections[1].get_offsets()[:, 0]}
    ax.clear()
    blame = plots.outlier_columns(model, X, ax=ax)
    assert blame.index[0] == "flow"
    assert blame.values.sum() == pytest.approx(1, abs=1e-5)
    with pytest.raises(ValueError, match="True or 1 for an outlier"):
        plots.outlier_scores(model, X, np.arange(200), ax=ax)


@pytest.mark.parametrize("form", ["index", "zone", "text"])
def test_a_logs_times_make_the_axis(ax, sensors, form):
    model, X, _ = sensors
    clock = pd.date_range("2024-03-05", periods=len(X), freq="250ms")
    zoned = clock.tz_localize("Asia/Tokyo")
    index = {"index": clock, "zone": zoned, "text": [time.isoformat() for time in zoned]}[form]
    plots.outlier_scores(model, X.set_axis(index), ax=ax)
    drawn = np.concatenate([dots.get_offsets()[:, 0] for dots in ax.collections])
    np.testing.assert_allclose(np.sort(drawn), date2num(clock), rtol=0, atol=1e-8)


def test_a_long_series_keeps_its_lone_spike(ax, sensors):
    X = np.random.default_rng(0).normal(size=(50_001, 5))
    X[33_333, 0] = 50
    drawing = plots.outlier_scores(sensors[0], X, ax=ax)
    assert len(drawing.index) <= 20_000
    assert drawing.index[drawing.values.argmax()] == 33_333


@pytest.mark.parametrize("case", ["digits", "embeddings"])
def test_strongest_rows_across_blocks_equal_a_plain_sort(ax, case, request, monkeypatch):
    monkeypatch.setattr(examples, "_BLOCK_ROWS", 70)
    model, X, _ = request.getfixturevalue(case)
    drawing = plots.strongest_rows(model, X, units=12, n_rows=4, ax=ax)
    codes = sparse.csr_array(model.transform(X)).toarray()[:, drawing.index].T
    found = np.take_along_axis(codes, drawing.values, axis=1) * (drawing.values >= 0)
    np.testing.assert_allclose(found, -np.sort(-codes)[:, :4], atol=1e-5)


def test_the_map_is_the_principal_plane_or_the_users_own(ax, digits):
    model, X, y = digits
    drawing = plots.code_map(model, X, y, ax=ax)
    expected = PCA(2).fit_transform(model.transform(X[drawing.index]))
    np.testing.assert_allclose(abs(drawing.values), abs(expected), atol=1e-3)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("0123456789")
    own = plots.code_map(model, X, reducer=PCA(2, whiten=True), ax=ax)
    np.testing.assert_allclose(own.values.std(axis=0), 1, atol=0.01)


def test_reconstructions_are_the_models_own(ax, table):
    frame = table[1]
    model = SparseAutoencoder(4, max_iter=5).set_output(transform="pandas").fit(frame)
    drawing = plots.reconstructions(model, frame, ax=ax)
    np.testing.assert_allclose(drawing.values, model.reconstruct(frame)[drawing.index], atol=1e-4)
    assert isinstance(model.transform(frame), pd.DataFrame)


def test_training_pictures_show_the_record(ax, digits):
    model = digits[0]
    drawing = plots.loss(model, ax=ax)
    assert drawing.index.tolist() == [stage.name for stage in model.stages_]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.stages_[0].history["loss"])
    ax.clear()
    drawing = plots.activations(model, ax=ax)
    expected = model.diagnostics_[1].mean_activation
    np.testing.assert_array_equal(drawing.values[drawing.index == 1], expected)


def test_a_picture_for_another_task_is_refused(ax, digits):
    with pytest.raises(TypeError, match="AutoencoderRegressor"):
        plots.residuals(*digits, ax=ax)
    with pytest.raises(ValueError, match="600 rows, but y"):
        plots.confusion(*digits[:2], [1, 2], ax=ax)
