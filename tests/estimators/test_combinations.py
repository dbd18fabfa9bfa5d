"""Features that each work alone must work together."""

import numpy as np
import pytest
from sklearn.base import clone

from saestack import (
    AutoencoderClassifier,
    AutoencoderOutlierDetector,
    AutoencoderRegressor,
    SparseAutoencoder,
    StackedAutoencoder,
    load,
    save,
)
from saestack.solvers.problem import State


def classifier(**settings):
    return AutoencoderClassifier((12,), **{"max_iter": 20, "random_state": 0} | settings)


@pytest.mark.parametrize("at_iteration", [8, 15, 30])
@pytest.mark.parametrize("pretraining", ["unsupervised", None])
def test_ctrl_c_before_fine_tuning_keeps_the_head(table, pretraining, at_iteration, monkeypatch):
    advance, count = State.advance, iter(range(1, 10**6))

    def interrupted(self, *arguments):
        if next(count) == at_iteration:
            raise KeyboardInterrupt
        advance(self, *arguments)

    model = classifier(pretraining=pretraining)
    monkeypatch.setattr(State, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table)
    assert model.score(*table) > 0.65
    np.testing.assert_array_equal(model.coefs_[-1], model.before_fine_tuning().coefs_[-1])


def test_a_class_that_is_one_group_is_never_held_out(table):
    X, y = table
    groups = np.where(y == 0, 0, 1 + np.arange(len(y)) % 4)
    recalls = []
    for seed in range(6):
        model = classifier(early_stopping=True, validation_fraction=0.4, random_state=seed)
        try:
            recalls.append(model.fit(X, y, groups=groups).score(X[y == 0], y[y == 0]))
        except ValueError as error:
            assert "losing a whole class" in str(error)  # noqa: PT017
    assert len(recalls) >= 3
    assert min(recalls) > 0.9


def test_the_last_rows_are_not_held_out_where_they_are_a_whole_class(table):
    X, y = table[0], np.repeat([0, 1], [291, 10])
    model = classifier(early_stopping=True, validation_split="last")
    with pytest.raises(ValueError, match="losing a whole class"):
        model.set_params(validation_fraction=10 / 301).fit(X, y)


def test_layers_that_have_seen_every_label_are_not_validated_on_them(table):
    assert classifier().fit(*table).temperature_ != 1
    assert classifier(pretraining="supervised").fit(*table).temperature_ == 1


def test_no_iterations_of_fine_tuning_change_nothing_under_dropout(table):
    model = classifier(fine_tune_dropout=0.2, fine_tune_max_iter=0).fit(*table)
    np.testing.assert_array_equal(model.coefs_[0], model.before_fine_tuning().coefs_[0])


def test_a_warm_start_keeps_the_decay_that_was_chosen(table):
    model = classifier(head_weight_decay=0.05, warm_start=True).fit(*table)
    chosen = model.fine_tune_weight_decay_
    assert model.fit(*table).fine_tune_weight_decay_ == chosen != 0.05


def test_a_warm_start_in_another_dtype_converts_every_layer(table):
    model = classifier(fine_tune=False, warm_start=True).fit(*table)
    model.set_params(dtype="float64").fit(*table)
    assert {weight.dtype.name for weight in model.coefs_} == {"float64"}


def test_a_batch_may_lack_a_weighted_class(table):
    X, y = table
    model = classifier(class_weight={0: 3}).partial_fit(X, y, classes=[0, 1, 2])
    assert model.partial_fit(X[y > 0], y[y > 0]).score(X, y) > 0.6
    with pytest.raises(ValueError, match=r"names \['0'\], which are not labels"):
        classifier(class_weight={"0": 3}).fit(X, y)


def test_balanced_classes_count_sample_weights_and_not_unlabelled_rows():
    y, weight = np.repeat([0, 1, -1], [60, 30, 30]), np.repeat([1.0, 9.0, 5.0], [60, 30, 30])
    model = classifier(class_weight="balanced", unlabeled_label=-1, fine_tune=False)
    X = np.ones((120, 2))
    np.testing.assert_allclose(model.fit(X, y, weight).predict_proba(X), 0.5, atol=0.02)


def test_a_target_of_no_weight_has_no_say_however_large(table):
    X, y = table[0], table[0][:, 0]
    weight, spoilt = np.append(0, np.ones(300)), np.append(-1e30, y[1:])
    model = AutoencoderRegressor((8,), max_iter=10, fine_tune=False, random_state=0)
    expected = model.fit(X, y, weight).predict(X)
    np.testing.assert_allclose(model.fit(X, spoilt, weight).predict(X), expected)


def test_a_later_batch_may_stray_beyond_a_sigmoid_decoders_range(table):
    X = table[0]
    model = SparseAutoencoder(8, decoder="sigmoid", random_state=0).partial_fit(X[:60])
    assert model.partial_fit(X[60:]).score(X) > 0.3
    unscaled = SparseAutoencoder.from_weights(model.coefs_, model.intercepts_)
    with pytest.raises(ValueError, match="gives values from 0 to 1"):
        unscaled.partial_fit(X)


def test_a_refit_drops_what_described_the_earlier_model(make, table):
    model = make().fit(*table)
    model.evaluation_, model.image_shape_ = "an old score", (7, 1)
    model.set_params(warm_start=True).fit(*table)
    assert (hasattr(model, "evaluation_"), model.image_shape_) == (False, (7, 1))
    assert not hasattr(model.set_params(warm_start=False).fit(*table), "image_shape_")


def test_a_time_series_is_known_in_any_number_type():
    walk = np.sin(np.arange(400)[:, None] / [20, 31, 47]) * 100 + 120
    for X in (walk, walk.astype("uint8"), (walk * 1e30).astype("float32")):
        assert AutoencoderOutlierDetector((4,), max_iter=1).fit(X).validation_split_ == "runs"


def test_given_weights_can_be_inspected_saved_and_trained_on(table, tmp_path):
    X, y = table
    settings = {"scaling": "zca", "dtype": "float64", "max_iter": 20, "random_state": 0}
    for start in (StackedAutoencoder((8, 6), **settings), SparseAutoencoder(6, **settings)):
        model = AutoencoderClassifier.from_stack(start.fit(X), np.zeros((6, 3)))
        assert not hasattr(model, "history_")
        save(model, tmp_path / "model.safetensors")
        model = load(tmp_path / "model.safetensors").set_params(warm_start=True, random_state=0)
        assert model.fit(X, y).partial_fit(X, y).score(X, y) > 0.9
    with pytest.raises(ValueError, match="NaN"):
        AutoencoderClassifier.from_stack(start, np.full((6, 3), np.nan))
    with pytest.raises(ValueError, match="scaling gives 7 columns, but the weights take 5"):
        SparseAutoencoder.from_weights(
            (np.ones((5, 3)), np.ones((3, 5))), (np.ones(3), np.ones(5)), scaling=start.scaling_
        )


def test_a_regressor_takes_a_consistency_term(table):
    X, y = table[0], table[0][:, 0] ** 2
    model = AutoencoderRegressor((24,), fine_tune_consistency=1, random_state=0)
    assert model.fit(X[:150], y[:150], X_unlabeled=X[150:]).score(X[150:], y[150:]) > 0.7


def test_a_thousand_classes_of_two_rows_and_one_of_a_single_row():
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(1001, 20)), np.append(np.arange(2000) % 1000, 1000)
    model = AutoencoderClassifier(fine_tune_max_iter=10, random_state=0)
    model.fit(centres[y] + 0.1 * rng.normal(size=(2001, 20)), y)
    assert model.score(centres, np.arange(1001)) > 0.9


def test_tuning_a_clones_stack_leaves_the_users_own(table):
    stack = StackedAutoencoder((6,), max_iter=5, random_state=0).fit(table[0])
    tuned = clone(AutoencoderClassifier(stack=stack)).set_params(stack__max_iter=9)
    assert (stack.max_iter, tuned.stack.max_iter) == (5, 9)
    np.testing.assert_array_equal(tuned.stack.transform(table[0]), stack.transform(table[0]))


def test_weights_that_are_assigned_are_used(table):
    model = SparseAutoencoder(4, max_iter=5, random_state=0).fit(table[0])
    model.coefs_[0] = np.zeros_like(model.coefs_[0])
    model.intercepts_ = [np.zeros_like(bias) for bias in model.intercepts_]
    np.testing.assert_array_equal(model.transform(table[0]), 0.5)
