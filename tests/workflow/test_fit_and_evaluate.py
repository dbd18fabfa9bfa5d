import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier

import saestack
from saestack.cli import main
from saestack.errors import LeakWarning, ParameterError, TargetWarning

IN_TURN = {"layers": 16, "max_iter": 10}
QUICK = IN_TURN | {"holdout": 0.2}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, n_rows, n_columns):
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")


def test_a_file_a_frame_and_the_estimator_give_one_model(rng, tmp_path):
    walk = noise(rng, 150, 3).cumsum().round(3)
    y = (np.sin(walk["x0"]) + walk["x1"]).round(3)
    walk.assign(y=y).to_csv(path := tmp_path / "walk.csv", index=False)
    line = f"fit {path} -t y --layers 16 --max-iter 10 --holdout 0.2 -o {tmp_path}/m.safetensors"
    assert main(line.split()) == 0
    expected = saestack.AutoencoderRegressor((16,), max_iter=10, random_state=0).fit(walk, y)
    printed = saestack.load(tmp_path / "m.safetensors")
    for model in [saestack.fit(path, "y", **QUICK), saestack.fit(walk, y, **QUICK)]:
        assert str(model.evaluation_) == str(printed.evaluation_)
        np.testing.assert_allclose(model.predict(walk), expected.predict(walk), atol=1e-5)


def test_a_wrong_option_is_named():
    frame = load_iris(as_frame=True).frame
    for option in [{"holdout": 2}, {"colour": "red"}, {"task": "sort"}, {"weight_decay": -1}]:
        with pytest.raises(ParameterError) as caught:
            saestack.fit(frame, "target", **option)
        assert caught.value.parameter in option


def test_sorted_iris_is_held_out_at_random():
    found = saestack.fit(load_iris(as_frame=True).frame, "target", **QUICK).evaluation_
    assert (found.rows, found.n_rows) == ("held out at random", 30)


def test_an_unrelated_walk_gets_no_credit(rng):
    walks = noise(rng, 600, 6).cumsum()
    assert saestack.fit(walks, "x5", split="random", **QUICK).evaluation_.score > 0.6
    assert saestack.fit(walks, "x5", **QUICK).evaluation_.score < 0


def test_the_rows_of_a_patient_stay_on_one_side(rng):
    patient = rng.permutation(np.repeat(np.arange(50), 8))
    table = noise(rng, 50, 8).iloc[patient].reset_index(drop=True) + 0.1 * noise(rng, 400, 8)
    table = table.assign(patient_id=patient + 100, is_ill=rng.random(50)[patient] < 0.5)
    found = saestack.fit(table, "is_ill", **QUICK).evaluation_
    assert found.rows == "held out as whole groups of patient_id"
    assert max(found.score, *found.baseline_scores.values()) < 0.8


def test_two_logs_with_one_numbering_are_still_cut_in_time(rng):
    walks = noise(rng, 600, 6).cumsum().assign(index=np.arange(600) % 300)
    found = saestack.fit(walks, "x5", drop="index", **QUICK).evaluation_
    assert found.rows == "held out as whole groups of index"
    assert found.baseline_scores["boosted trees"] < 0.7  # 0.95 among shuffled rows


def test_a_few_shops_are_a_feature_and_a_doubt(rng):
    shop = rng.integers(5, size=200)
    table = noise(rng, 200, 2).assign(shop_id=[f"S{each}" for each in shop])
    with pytest.warns(LeakWarning, match="shop_id"):
        found = saestack.fit(table, labels=shop + table["x0"].to_numpy(), **QUICK).evaluation_
    assert found.score > 0.9


def test_recordings_end_to_end_all_have_held_out_rows(rng):
    level = np.repeat([0, 0, 5], 300)  # only the last class can be told
    table = pd.DataFrame({"v": level + rng.normal(size=900), "state": np.repeat([*"abc"], 300)})
    with pytest.warns(LeakWarning, match="drift"):
        found = saestack.fit(table, "state", window=4, **QUICK).evaluation_
    assert found.rows == "held out from the end of each class"
    assert found.score == pytest.approx(2 / 3, abs=0.12)


@pytest.fixture
def rare(rng):
    table = noise(rng, 1000, 3)
    return table.assign(y=np.where(table["x0"] + rng.normal(size=1000) > 2.2, "bad", "good"))


def test_scores_agree_with_scikit_learn(rare):
    model = saestack.fit(rare, "y", holdout=0, **IN_TURN)
    y, chance = rare["y"], model.predict_proba(rare)[:, 0]
    for threshold, cut in [(None, 0.5), (0.1, 0.1), (("good", 0.8), 0.2)]:
        predicted = np.where(chance >= cut, "bad", "good")
        assert saestack.evaluate(model, rare, threshold=threshold) == pytest.approx(
            {
                "accuracy": metrics.accuracy_score(y, predicted),
                "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
                "roc_auc": metrics.roc_auc_score(y == "bad", chance),
                "rarest_recall": metrics.recall_score(y, predicted, pos_label="bad"),
                "n_rows": 1000,
            }
        )
        found = saestack.Live(model).predict(rare, threshold=threshold)
        assert found["prediction"].tolist() == predicted.tolist()


def test_baselines_learn_from_the_same_rows_with_the_same_weights(rare):
    found = saestack.fit(rare, "y", split="last", class_weight="balanced", **QUICK).evaluation_
    X, y = rare.drop(columns="y"), rare["y"]
    trees = HistGradientBoostingClassifier(class_weight="balanced").fit(X[:800], y[:800])
    assert found.baseline_scores["boosted trees"] == pytest.approx(trees.score(X[800:], y[800:]))
    assert found.baselines["logistic regression"]["rarest_recall"] > 0.6
    assert "ROC AUC" in str(found)


@pytest.mark.parametrize(("marker", "middle"), [(-200, 50), (9999, 50), (-1, 35), (120, 50)])
def test_a_marker_in_the_target_is_named(marker, middle, rng):
    y = rng.normal(middle, 10, 200).clip(0)
    y[::25] = marker
    with pytest.warns(TargetWarning, match=f"is {marker} in several rows"):
        saestack.AutoencoderRegressor(2, max_iter=1, fine_tune=False).fit(noise(rng, 200, 2), y)


def test_a_marker_among_ratings_is_named(rng):
    y = np.where(np.arange(100) % 20, rng.integers(1, 6, 100), -99)
    with pytest.warns(TargetWarning, match="is -99 in several rows"):
        saestack.fit(noise(rng, 100, 2), y, holdout=0, layers=2, max_iter=1)


def test_minus_one_in_most_rows_is_questioned_unless_it_is_one_of_two(rng, recwarn):
    model = saestack.AutoencoderClassifier(2, max_iter=1, fine_tune=False)
    X, y = noise(rng, 60, 2), np.repeat([-1, 0, 1], [40, 10, 10])
    model.fit(X, np.where(y < 0, -1, 1))
    assert not [each for each in recwarn if each.category is TargetWarning]
    with pytest.warns(TargetWarning, match="unlabeled_label=-1"):
        model.fit(X, y)


@pytest.mark.filterwarnings("error")
def test_a_target_that_is_often_zero_holds_no_marker(rng):
    table = noise(rng, 200, 2)
    saestack.fit(table, labels=table.sum(axis=1).clip(0), holdout=0, fine_tune=False, **IN_TURN)


def test_evenly_spaced_dates_are_learnt_from_and_later_ones_do_no_harm(rng):
    table = noise(rng, 3000, 2).assign(day=pd.date_range("2020", periods=3000))
    x = table["x0"].to_numpy()
    rising, level = x + np.arange(3000) / 30, x + 0.2 * rng.normal(size=3000)
    assert saestack.fit(table[:300], rising[:300], split="random", **QUICK).evaluation_.score > 0.95
    model = saestack.fit(table[:300], level[:300], holdout=0, **IN_TURN)
    assert model.score(table[300:], level[300:]) > 0.9


@pytest.mark.parametrize("name", ["patient_id", "Subject No"])
def test_a_repeating_id_groups_the_models_own_validation_too(rng, name):
    ids = rng.permutation(200) % 40
    table, y = noise(rng, 200, 3).assign(**{name: ids}), rng.normal(size=40)[ids]
    model = saestack.fit(table, y, holdout=0, **IN_TURN)
    expected = saestack.AutoencoderRegressor((16,), max_iter=10, random_state=0)
    expected.fit(table, y, groups=ids)
    np.testing.assert_allclose(model.held_out_errors_, expected.held_out_errors_, atol=1e-5)


def test_a_label_of_each_subject_is_seen_under_any_name(rng):
    ids = rng.permutation(200) % 40
    table = noise(rng, 200, 3).assign(plant=[f"P{each}" for each in ids], y=ids % 2)
    with pytest.warns(LeakWarning, match="'plant' gives the target away"):
        saestack.fit(table, "y", holdout=0, layers=2, max_iter=1)


def test_na_among_a_frames_numbers_is_no_target(rng):
    table = noise(rng, 60, 2).assign(y=["NA", *map(str, rng.normal(size=59))])
    model = saestack.fit(table, "y", holdout=0, layers=2, max_iter=1)
    assert saestack.evaluate(model, table)["n_rows"] == 59


def test_a_committee_is_scored_beside_its_stack_before_fine_tuning(rng):
    table = noise(rng, 60, 2)
    model = saestack.fit(table, table["x0"] + rng.normal(size=60), holdout=0.2)
    assert model.committee_ is not None
    assert model.evaluation_.before_fine_tuning not in (None, model.evaluation_.score)


def test_a_slip_does_not_flatter_the_model_beside_its_baselines(rng):
    table = noise(rng, 200, 2)
    y = np.where(table.index == 7, 1e5, table["x0"])
    with pytest.warns(TargetWarning, match="slip"):
        found = saestack.fit(table, y, split="last", **QUICK).evaluation_
    assert min(found.baseline_scores.values()) > 0.8


def test_replicates_stay_on_one_side_unless_the_split_is_named(rng):
    specimen = rng.permutation(np.repeat(np.arange(60), 4))
    table = noise(rng, 60, 6).iloc[specimen]
    y = rng.normal(size=60)[specimen] + 0.05 * rng.normal(size=240)
    scores = [
        saestack.fit(table, y, split=split, **QUICK).evaluation_.baseline_scores["boosted trees"]
        for split in (None, "random")
    ]
    assert scores[0] < 0.2 < 0.5 < scores[1]


def test_pca_of_counts_is_scored_in_the_units_that_the_model_is(rng):
    rates = rng.gamma(0.3, 0.4, 300) * np.exp(rng.normal(0, 0.6, (3, 300)))
    counts = rng.poisson(rates[rng.integers(3, size=400)] * rng.lognormal(0, 0.4, (400, 1)))
    found = saestack.fit(pd.DataFrame(counts), layers=8, scaling="counts", holdout=0.2).evaluation_
    assert found.score == pytest.approx(found.baseline_score, abs=0.05)


@pytest.mark.parametrize("is_useless", [True, False])
def test_a_classifier_is_called_useless_only_if_it_is(is_useless, rare, rng, caplog):
    caplog.set_level("INFO", "saestack")
    y = rng.choice(["bad", "good"], 1000) if is_useless else rare["y"]
    saestack.fit(rare.assign(y=y), "y", **QUICK)
    assert ("no better than a guess" in caplog.text) == is_useless


@pytest.mark.filterwarnings("error")
def test_a_clock_that_fit_sets_aside_needs_no_warning(rng):
    log = noise(rng, 60, 2).assign(time=pd.date_range("2024", periods=60, freq="h"))
    saestack.fit(log, window=2, layers=2, max_iter=5, holdout=0)


def test_a_model_without_a_score_is_refused_before_any_reading(rng):
    model = saestack.PatchAutoencoder(2, max_iter=0).fit(noise(rng, 20, 16))
    with pytest.raises(ValueError, match="PatchAutoencoder has no score"):
        saestack.evaluate(model, "nowhere.csv")
