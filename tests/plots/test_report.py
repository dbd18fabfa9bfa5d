import re
import subprocess
import sys
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import saestack
from saestack.data import Windows
from saestack.estimators.evaluation import Evaluation

QUICK = {"max_iter": 3, "random_state": 0}
QUICK_HEAD = QUICK | {"head_max_iter": 3, "fine_tune_max_iter": 2}


def changed(model, **attributes):
    model = copy(model)
    vars(model).update(attributes)
    return model


def test_without_a_held_out_score_the_verdict_says_so(report, digits):
    model, X, y = digits
    text = report(model, X, y, rows="from scans.csv").text
    assert f"gets {model.score(X, y):.1%} right on 600 rows (from scans.csv)" in text
    assert f"commonest class, at {np.bincount(y).max() / 600:.1%}" in text
    assert f"before fine-tuning (stack alone) {model.before_fine_tuning().score(X, y):.1%}" in text
    assert "only if the model didn't learn from these" in text
    assert "kept out of training" not in text


def test_a_held_out_score_leads_and_trouble_is_named(report, table):
    model, X, y = table
    held_out = Evaluation("accuracy", 0.8, 0.9, "logistic regression", 0.95, 400, "the last fifth")
    stages = [replace(stage, stop_reason="interrupted") for stage in model.stages_]
    text = report(changed(model, evaluation_=held_out, stages_=stages), X, ["new", *y[:0:-1]]).text
    for words in [
        "gets 80.0% right on 400 rows (the last fifth)",
        "75.8% to 83.6%",  # Wilson's interval
        "logistic regression, does better",
        "Fine-tuning made the score worse",
        "Training was interrupted",
        "the score drops to",
        "never saw: 'new'",
    ]:
        assert words in text


def test_the_held_out_rows_themselves_are_scored_once(report, spectra):
    model, X, y = spectra
    before = model.before_fine_tuning().score(X, y)
    swapped = report(changed(model, target_names_=list(y)), X, y[y.columns[::-1]])
    assert f"before fine-tuning (stack alone) {before:.3f}" in swapped.text
    held_out = Evaluation("r2", model.score(X, y), None, "ridge", 0.1, len(X), "held out")
    model = changed(model, evaluation_=held_out, target_names_=list(y))
    page = report(model, X, y[y.columns[::-1]], rows="held out")
    assert page.text.count("this model") == 1
    assert "flatter" not in page.text
    assert "true $^$" in page.drawn


def test_advice_names_settings_as_its_reader_would(report, table):
    model, X, y = table
    model = changed(model, evaluation_=Evaluation("accuracy", 0.6, 0.9, "a guess", 0.3, 400, ""))
    assert "Try early_stopping=True, or fine_tune=False." in report(model, X, y).text
    text = report(model, X, y, spell=lambda name, value=None: f"--{name} {value}").text
    assert "Try --early_stopping True, or --fine_tune False." in text


def test_a_pipeline_keeps_its_names_and_times(report, ax, sensors):
    X = sensors[1].set_axis(pd.date_range("2024-03-05", periods=200, freq="h"))
    detector = saestack.AutoencoderOutlierDetector(4, contamination=0.001, **QUICK)
    pipeline = make_pipeline(Windows(2), detector).fit(X[:160])
    page = report(pipeline, X)
    assert f"flags {(pipeline.predict(X) == -1).sum()} of 200 rows" in page.text
    assert f"first run of 6 alarms begins at {X.index[160]}" in page.text
    blame = saestack.plots.outlier_columns(pipeline, X[170:], ax=ax)
    assert (blame.index[0], len(blame.index)) == ("flow", 5)
    shares = detector.column_shares(pipeline[0].transform(X[170:]))
    assert blame.values[0] == pytest.approx(shares[:, [2, 7]].sum(axis=1).mean(), abs=1e-5)


def test_blame_is_in_each_columns_own_terms(report):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "made": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(9, size=300), "D"),
            "heat": 120.4 + 0.001 * rng.normal(size=300),
            "colour": ["red"] * 285 + ["blue"] * 15,
        }
    ).sample(frac=1, random_state=0, ignore_index=True)
    model = saestack.AutoencoderOutlierDetector(4, max_iter=20, random_state=0).fit(X)
    X.loc[0, "made"], X.loc[1, "heat"] = pd.Timestamp("2018-06-07"), 120.42
    text = report(model, X).text
    assert re.search(r"made: 2018-06-07 vs 2020-01-0\d ", text)
    assert "heat: 120.42 vs 120.4 " in text
    assert re.search(r"colour=blue: yes vs yes in \d% of normal rows", text)


def test_a_dictionary_that_memorised_its_rows_is_questioned(report):
    X = np.random.default_rng(0).normal(size=(200, 64))
    model = saestack.TopKAutoencoder(100, k=2, n_epochs=10, random_state=0).fit(X[:100])
    assert "Either it memorised them" in report(model, X[100:]).text


@pytest.mark.filterwarnings("error")
def test_what_does_not_vary_gets_no_score(report, spectra):
    X = np.ones((40, 3))
    model = saestack.TopKAutoencoder(4, k=1, n_epochs=1, random_state=0).fit(X)
    assert "no score: the rows don't vary" in report(model, X).text
    assert "no score: the targets don't vary" in report(*spectra[:2], np.ones((200, 2))).text


def test_a_perfect_score_is_questioned(report, table):
    model, X, _ = table
    assert "no column gives the answer away" in report(model, X, model.predict(X)).text


def test_the_outlier_verdict_counts_hits_and_false_alarms(report, sensors):
    model, X, y = sensors
    flagged = model.predict(X) == -1
    text = report(model, X, y).text
    assert f"ROC AUC of {roc_auc_score(y, -model.score_samples(X)):.3f}" in text
    assert f"false alarms on {flagged[~y].sum()} of the 160 normal rows" in text
    assert re.search(rf"row {X.index[model.score_samples(X).argmin()]} [\d.]+ flow:", text)
    text = report(model, X).text
    assert f"flags {flagged.sum()} of 200 rows" in text
    assert "far more than chance" in text


def test_top_k_lists_every_units_rows_and_is_compared_with_pca(report, embeddings):
    model, X, _ = embeddings
    text = report(model, X, row_names=[f"<u>{i}" for i in range(len(X))]).text
    for unit, code in enumerate(model.transform(X).toarray().T):
        if code.any():
            used = code[code > 0]
            often = f"{len(used)} ({len(used) / len(X):.2%}) {used.mean(dtype=float):.3g}"
            assert f" {unit} {often} <u>{code.argmax()} ({code.max():.3g}) " in text
    assert f"keep {model.score(X):.1%} of the variance" in text
    baseline = float(re.search(r"PCA with 3 components, at ([\d.]+)%", text)[1]) / 100
    expected = PCA(3).fit(model.scaling_.transform(X)).explained_variance_ratio_.sum()
    assert baseline == pytest.approx(expected, abs=0.003)


def test_training_is_tabulated_and_named_rows_are_listed_by_unit(report, table):
    model, X, y = table
    text = report(model, X, y, row_names=[f"sample {n}" for n in range(len(X))]).text
    assert f"Ending layer 1 {model.stages_[0].n_iter} " in text
    assert f"Variance kept layer 1 {model.hidden_layer_sizes_[0]} " in text
    assert re.search(r"Strongest rows \d+ sample \d+ \(", text)


def test_names_and_labels_stay_text(report, table):
    page = report(*table, title="<em>Q&A</em>", rows="<s>")
    assert not re.search(r"<(script|em|s|i|u)>|<b>&amp;", page.html)
    for words in ("<em>Q&A</em>", "(<s>)", "<script>", "$5 to $^9"):
        assert words in page.text
    assert {"$_{x$", "<b>&amp;", "温度 ", "colour=<i>"} <= {*page.drawn}
    assert any(re.fullmatch(r"<u>\d+\$\^\$", words) for words in page.drawn)
    for label in ("_low", "$5 to $^9", "<script>"):
        assert page.drawn.count(label) == 3  # both axes of the confusion matrix, and a legend


def test_a_thousand_classes(report):
    X, y = np.random.default_rng(0).normal(size=(2000, 4)), np.arange(2000) % 1000
    page = report(saestack.AutoencoderClassifier(8, **QUICK_HEAD).fit(X, y), X, y)
    assert "14 most confused of 1,000 classes" in page.text
    assert len(page.html) < 1e6


def test_twenty_thousand_sparse_columns(report):
    X = sparse.random_array((40, 20_000), density=0.01, format="csr", rng=0)
    page = report(saestack.StackedAutoencoder((4, 2), **QUICK).fit(X), X)
    assert "16 of 20,000 columns" in page.text
    assert len(page.html) < 1e6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        saestack.SparseAutoencoder(1, **QUICK),
        saestack.AutoencoderClassifier(2, pretraining=None, **QUICK_HEAD),
        saestack.AutoencoderRegressor(2, **QUICK_HEAD),
        saestack.AutoencoderOutlierDetector(2, **QUICK),
        saestack.TopKAutoencoder(2, k=1, n_epochs=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_one_column_and_one_row(report, model):
    X, y = np.random.default_rng(0).normal(size=(60, 1)), np.arange(60) % 2
    model.fit(X, y)
    for rows in (slice(None), slice(1)):
        text = report(model, X[rows], y[rows]).text
        assert f"{type(model).__name__} 1-" in text
        assert not re.search(r"\b(nan|inf)\b", text)


def test_unlabelled_rows_get_no_score(report, digits):
    page = report(*digits[:2])
    assert "There is no score" in page.text
    assert "predicted label" in page.text


def test_models_from_weights_and_from_files(report, tmp_path, sensors):
    weights = np.random.default_rng(0).normal(size=(5, 3))
    model = saestack.SparseAutoencoder.from_weights([weights, weights.T], [[0] * 3, [0] * 5])
    assert "Loss by stage" not in report(model, sensors[1].to_numpy()).text
    saestack.save(sensors[0], tmp_path / "model.safetensors")
    loaded = saestack.load(tmp_path / "model.safetensors")
    assert report(loaded, *sensors[1:]).text == report(*sensors).text


def test_bad_input_leaves_an_earlier_report_alone(report, tmp_path, digits):
    model, X, y = digits
    (tmp_path / "report.html").write_text("earlier")
    for given, message in [
        ((X[:, :9], y), "expecting 64"),
        ((X, y[:5]), "600 rows, but y"),
        ((X + np.inf, y), "infinity"),
        ((pd.DataFrame(X[:0]), None), "0 sample|no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            report(model, *given)
    with pytest.raises(ValueError, match="row_names has 'id'"):
        report(model, X, row_names="id")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_users_matplotlib_is_left_alone(tmp_path):
    script = """
import sys, matplotlib, numpy, saestack
matplotlib.rcParams.update({"text.usetex": True, "font.size": 30})
X = numpy.random.default_rng(0).random((30, 3))
model = saestack.SparseAutoencoder(2, max_iter=2).fit(X)
saestack.plots.write_report(model, X, path="report.html")
saestack.plots.save_filters(model, "filters.png")
assert "matplotlib.pyplot" not in sys.modules
assert matplotlib.rcParams["text.usetex"] and matplotlib.rcParams["font.size"] == 30
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_frames_local_clock_names_its_rows(report, sensors):
    model, X, _ = sensors
    times = pd.date_range("2024-03-13", periods=200, freq="h")
    text = report(model, X.assign(time=times.strftime("%d.%m.%Y %H:%M"))).text
    assert f"alarms begins at {times[160]}" in text


def test_a_committee_says_whose_pictures_they_are_and_lists_no_id(report):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["flow", "heat"])
    X["row_id"] = [f"r{n}" for n in range(60)]
    text = report(saestack.AutoencoderRegressor(**QUICK).fit(X, X["flow"]), X, X["flow"]).text
    assert "What its stack learnt" in text
    assert re.search(r"Share flow [\d.]+%", text)
    assert "row_id 0.0%" not in text


def test_filters_get_a_report_that_says_why_it_has_no_score(report):
    X = np.random.default_rng(0).normal(size=(30, 24))
    page = report(saestack.PatchAutoencoder(2, signal_shape=(12, 2), max_iter=1).fit(X), X)
    assert "A PatchAutoencoder has no score." in page.text
    assert "Each curve is the shape" in page.text
