import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1, make_moons
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score

from saestack import AutoencoderClassifier, AutoencoderRegressor, StackedAutoencoder
from saestack.training.holdout import held_out_mask

BOTH = pytest.mark.parametrize("make", ["classifier", "regressor"], indirect=True)


def classifier(sizes=(12,), **settings):
    return AutoencoderClassifier(sizes, **{"max_iter": 30, "random_state": 0} | settings)


def stage_names(model):
    return [stage.name for stage in model.stages_]


@pytest.mark.parametrize("intercept", [True, False])
def test_the_head_is_scikit_learns_logistic_regression_on_the_codes(table, intercept):
    X, y = table
    model = classifier(fine_tune=False, head_weight_decay=1e-3, head_intercept=intercept)
    model.set_params(solver="lbfgs", head_max_iter=300, dtype="float64").fit(X, y, 1 + y)
    peer = LogisticRegression(
        C=1 / (1e-3 * (1 + y).sum()), fit_intercept=intercept, tol=1e-10, max_iter=999
    )
    peer.fit(model.transform(X), y, 1 + y)
    np.testing.assert_allclose(
        model.predict_proba(X), peer.predict_proba(model.transform(X)), atol=1e-4
    )
    assert stage_names(model) == ["layer 1", "head"]
    np.testing.assert_array_equal(model.coefs_[0], model.layers_[0].coefs_[0])


def test_the_regressors_head_is_ridge_regression_on_the_codes(table):
    X, y = table[0], table[0][:, 0] ** 2
    model = AutoencoderRegressor((12,), fine_tune=False, head_weight_decay=1e-3, random_state=0)
    codes = model.fit(X, y).transform(X).astype(float)
    assert r2_score(Ridge(1e-3 * len(y)).fit(codes, y).predict(codes), model.predict(X)) > 0.999


def test_fine_tuning_minimises_the_stated_objective(table):
    X, y = table
    model = classifier((8, 6), solver="lbfgs", head_weight_decay=1e-3, fine_tune_weight_decay=1e-4)
    model.set_params(fine_tune_max_iter=30, head_intercept=False, dtype="float64").fit(X, y)
    decay = np.dot([1e-4, 1e-4, 1e-3], [np.square(W).sum() for W in model.coefs_]) / 2
    assert model.history_["weight_decay"][-1] == pytest.approx(decay)
    assert model.history_["loss"][-1] == pytest.approx(log_loss(y, model.predict_proba(X)))
    assert not model.intercepts_[-1].any()


@pytest.mark.parametrize(
    ("pretraining", "stages"),
    [("unsupervised", ["layer 1", "layer 2"]), ("supervised", ["layer 1", "layer 2"]), (None, [])],
)
def test_each_kind_of_pretraining_learns(digits, pretraining, stages):
    X, y = digits
    model = classifier((32, 16), pretraining=pretraining).fit(X[:500], y[:500])
    before = model.before_fine_tuning()
    assert stage_names(before) == [*stages, "head"]
    assert len(model.layers_) == 2 * (pretraining == "unsupervised")
    assert model.score(X[500:], y[500:]) > 0.9
    assert not np.array_equal(before.coefs_[0], model.coefs_[0])
    assert before.score(X[500:], y[500:]) > (0.8 if pretraining else 0.3)


def test_only_supervised_pretraining_looks_at_the_labels(table):
    X, y = table
    for pretraining in ("unsupervised", "supervised"):
        first, other = (
            classifier(pretraining=pretraining, fine_tune=False).fit(X, labels).coefs_[0]
            for labels in (y, y[::-1])
        )
        assert np.array_equal(first, other) == (pretraining == "unsupervised")


@BOTH
def test_a_fitted_stack_is_the_start_and_is_left_unchanged(make, table):
    X, y = table
    stack = StackedAutoencoder((8, 6), max_iter=20, random_state=1).fit(X)
    codes = stack.transform(X)
    model = make(stack=stack).fit(X[:100], y[:100])
    np.testing.assert_array_equal(model.before_fine_tuning().transform(X), codes)
    np.testing.assert_array_equal(stack.transform(X), codes)
    assert "layer 1" not in stage_names(model)
    one = make(stack=stack.layers_[0], hidden_layer_sizes="auto").fit(X, y)
    assert one.hidden_layer_sizes_ == (8,)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "a", "é"]),
        np.array([5, -1, 0]),
        np.array([2.0, 1.0, 7.0]),
        np.array([True, False, True]),
        pd.Series(["b", "a", "c"], dtype="category"),
        pd.Series([3, 1, 2], dtype="Int64"),
        pd.Series(pd.to_datetime(["2021", "2020", "2022"])),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type_come_back_as_they_were(table, labels):
    X, y = table[0], labels[table[1]]
    model = classifier(fine_tune=False).fit(X, y)
    chances = model.predict_proba(X)
    assert (model.predict(X) == np.asarray(y)).mean() > 0.9
    np.testing.assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(X))
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_unscaled_input_does_not_give_every_row_one_prediction(table):
    X = table[0] * [1e6, 1, 1e-6, 1e3, 1, 1, 1] + 1e4
    assert (
        AutoencoderClassifier(random_state=0)
        .fit(X[:200], table[1][:200])
        .score(X[200:], table[1][200:])
        > 0.85
    )


def test_class_weights_favour_the_rare_class():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(3000) < 0.08, "rare", "common")
    X = rng.normal(size=(3000, 2)) + (y == "rare")[:, None]
    plain, balanced, by_hand = (
        (
            classifier(class_weight=weight).fit(X[:600], y[:600]).predict(X[y == "rare"]) == "rare"
        ).mean()
        for weight in (None, "balanced", {"rare": 12})
    )
    assert min(balanced, by_hand) > max(0.55, plain + 0.2)


def test_probabilities_are_not_overconfident_on_noisy_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3400, 10))
    y = X[:, 0] + 1.5 * rng.normal(size=3400) > 0
    model = AutoencoderClassifier(random_state=0).fit(X[:400], y[:400])
    confidence = model.predict_proba(X[400:]).max(axis=1).mean()
    assert confidence < model.score(X[400:], y[400:]) + 0.08


@pytest.mark.parametrize("mark", [-1, np.nan, "?"])
def test_marked_rows_are_unlabelled_rows(table, mark):
    X, y = table
    y = y.astype(str) if mark == "?" else y
    settings = {"fine_tune_max_iter": 3, "dtype": "float64"}
    marked = classifier(unlabeled_label=mark, **settings).fit(
        X, np.where(np.arange(301) < 60, y, mark)
    )
    apart = classifier(**settings).fit(X[:60], y[:60], X_unlabeled=X[60:])
    np.testing.assert_allclose(marked.predict_proba(X), apart.predict_proba(X), atol=1e-6)


@BOTH
def test_pretraining_and_scaling_use_the_unlabelled_rows(make, table):
    X, y = table
    few = make(fine_tune=False, dtype="float64").fit(X[:20], y[:20], X_unlabeled=X[20:])
    every = make(fine_tune=False, dtype="float64").fit(X, y)
    np.testing.assert_allclose(few.transform(X), every.transform(X), atol=1e-6)


def test_unlabelled_rows_help_fine_tuning(digits):
    X, y = digits
    few = np.concatenate([np.flatnonzero(y == digit)[:5] for digit in range(10)])
    without, helped = (
        classifier((48,), fine_tune_consistency=weight)
        .fit(X[few], y[few], X_unlabeled=X)
        .score(X, y)
        for weight in (0, "auto")
    )
    assert helped > without + 0.01


@BOTH
def test_rows_of_no_weight_have_no_say(make, table):
    X, y = table
    counts = np.arange(301) % 3
    wrong_X, wrong_y = np.where(counts[:, None], X, 1e6), np.where(counts, y, 2)
    clean, spoilt = (
        make(dtype="float64").fit(*data, counts) for data in [(X, y), (wrong_X, wrong_y)]
    )
    np.testing.assert_allclose(spoilt.predict(X), clean.predict(X), atol=1e-4)


def test_early_stopping_keeps_the_weights_that_did_best_on_the_last_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 10)), rng.integers(2, size=200)
    settings = {"solver": "lbfgs", "fine_tune_weight_decay": 0, "fine_tune_max_iter": 200}
    stopped = classifier(
        early_stopping=True, validation_split="last", validation_fraction=0.3, **settings
    )
    free = classifier(**settings).fit(X[:140], y[:140])
    assert stopped.fit(X, y).stop_reason_ == "early_stopping"
    losses = [
        log_loss(y[140:], each.predict_proba(X[140:]))
        for each in (stopped, stopped.before_fine_tuning(), free)
    ]
    assert losses[0] <= min(losses[1:]) + 1e-6


@pytest.mark.parametrize("by", ["last", "groups"])
def test_held_out_labels_do_not_reach_the_head(table, by):
    X, y = table
    groups = np.repeat(["a", "b"], [250, 51]) if by == "groups" else None
    model = classifier(early_stopping=True, validation_split="last", validation_fraction=51 / 301)
    model.set_params(fine_tune_max_iter=2)
    heads = [
        model.fit(X, labels, groups=groups).before_fine_tuning().coefs_[-1]
        for labels in (y, np.append(y[:250], y[:249:-1]))
    ]
    np.testing.assert_array_equal(*heads)


def test_held_out_rows_are_the_last_or_whole_groups_or_a_share_of_each_class():
    assert np.flatnonzero(held_out_mask(10, 0.3, "last")).tolist() == [7, 8, 9]
    assert [held_out_mask(2, share, random_state=0).sum() for share in (0.01, 0.99)] == [1, 1]
    groups, classes = np.arange(200) % 10, np.repeat([0, 1, 2], [179, 20, 1])
    for seed in range(10):
        held = held_out_mask(200, 0.3, groups=groups.astype(str), random_state=seed)
        assert (held.sum(), len(set(groups[held]))) == (60, 3)
        held = held_out_mask(200, 0.3, classes=classes, random_state=seed)
        assert np.bincount(classes[held], minlength=3)[1:].tolist() in ([5, 0], [6, 0], [7, 0])


def test_dropout_makes_predictions_survive_missing_inputs(digits):
    X, y = digits
    holed = X[400:] * (np.random.default_rng(0).random(X[400:].shape) > 0.4) / 0.6
    plain, dropped = (
        classifier((32,), fine_tune_dropout=share).fit(X[:400], y[:400]).score(holed, y[400:])
        for share in (0, 0.4)
    )
    assert dropped > plain + 0.03


def test_the_regressor_takes_targets_on_any_scale_and_keeps_their_shape():
    X, y = make_friedman1(700, 5, random_state=0)
    Y = np.column_stack([1e9 + 1e-3 * y, -1e-20 * X[:, 0] ** 2, np.full(700, 4)])
    predicted = AutoencoderRegressor(random_state=0).fit(X[:500], Y[:500]).predict(X[500:])
    assert (r2_score(Y[500:, :2], predicted[:, :2], multioutput="raw_values") > 0.9).all()
    np.testing.assert_allclose(predicted[:, 2], 4, atol=1e-3)
    quick = AutoencoderRegressor((4,), max_iter=2, fine_tune=False)
    assert [quick.fit(X, each).predict(X).shape for each in (y, y[:, None])] == [(700,), (700, 1)]


def test_a_curved_boundary_is_learnt_from_two_columns():
    X, y = make_moons(900, noise=0.1, random_state=0)
    assert (
        AutoencoderClassifier(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.97
    )
