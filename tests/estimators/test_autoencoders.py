import warnings

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import r2_score

from saestack import SparseAutoencoder, StackedAutoencoder
from saestack.estimators.diagnostics import CollapseWarning


def sparse(n_units=8, **settings):
    return SparseAutoencoder(n_units, **{"random_state": 0} | settings)


def test_given_numbers_are_used_as_given_in_j_on_the_scaled_data(table):
    X = table[0] * 100
    model = sparse(
        sparsity_target=0.2, sparsity_weight=0.7, weight_decay=0.01, dtype="float64"
    ).fit(X)
    (W1, W2), (b1, b2), x = model.coefs_, model.intercepts_, model.scaling_.transform(X)
    a = expit(x @ W1 + b1)
    mean = a.mean(axis=0)
    terms = {
        "loss": np.square(a @ W2 + b2 - x).sum() / (2 * len(x)),
        "weight_decay": 0.005 * (np.square(W1).sum() + np.square(W2).sum()),
        "sparsity": 0.7 * (0.2 * np.log(0.2 / mean) + 0.8 * np.log(0.8 / (1 - mean))).sum(),
    }
    found = model.objective(X)
    assert [found.reconstruction, found.weight_decay, found.sparsity] == pytest.approx(
        list(terms.values())
    )
    assert {name: values[-1] for name, values in model.history_.items()} == pytest.approx(terms)
    assert {len(values) for values in model.history_.values()} == {model.n_iter_}
    np.testing.assert_allclose(model.transform(X), a, atol=1e-12)
    np.testing.assert_allclose(model.inverse_transform(a), model.reconstruct(X))
    assert model.score(X) == pytest.approx(
        r2_score(x, a @ W2 + b2, multioutput="variance_weighted")
    )
    assert model.check_gradient(X) < 1e-7


def test_weights_equal_repeated_rows(table):
    X, counts = table[0], np.arange(301) % 4
    repeated = X.repeat(counts, axis=0)
    settings = {"solver": "lbfgs", "max_iter": 20, "dtype": "float64", "scaling": "standard"}
    model, twin = sparse(**settings).fit(X, sample_weight=counts), sparse(**settings).fit(repeated)
    weighted, plain = model.objective(X, counts), model.objective(repeated)
    assert weighted.total == pytest.approx(plain.total, rel=1e-12)
    np.testing.assert_allclose(weighted.coef_gradients[0], plain.coef_gradients[0], atol=1e-12)
    assert model.score(X, sample_weight=counts) == pytest.approx(model.score(repeated))
    np.testing.assert_allclose(model.coefs_[0], twin.coefs_[0], atol=1e-6)
    auto = sparse(32).fit(X, sample_weight=counts).objective(X, counts).total
    assert auto == pytest.approx(sparse(32).fit(repeated).objective(repeated).total, rel=0.02)


def test_quality_rises_with_training(digits):
    scores = [
        sparse(24, max_iter=n).fit(digits[0][:600]).score(digits[0][600:]) for n in (0, 4, 400)
    ]
    assert scores == sorted(scores)
    assert scores[0] < 0.01 < 0.5 < scores[-1]


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "satlin"])
@pytest.mark.parametrize("rho", [0.05, 0.3])
def test_the_mean_is_held_near_rho_and_single_rows_are_not(table, activation, rho):
    model = sparse(activation=activation, sparsity_target=rho, sparsity_weight=20).fit(table[0])
    codes = model.transform(table[0])
    activity = (codes + 1) / 2 if activation == "tanh" else codes
    np.testing.assert_allclose(activity.mean(axis=0), rho, atol=0.01)
    np.testing.assert_allclose(
        model.diagnostics_[0].mean_activation, activity.mean(axis=0), atol=1e-5
    )
    assert activity.max() > 2 * rho


def test_the_default_decoder_can_reach_the_data(table, digits):
    assert sparse(max_iter=1).fit(digits[0]).decoder_ == "sigmoid"
    standardised = (table[0] - table[0].mean(axis=0)) / table[0].std(axis=0)
    model = sparse(scaling=None).fit(standardised)
    assert model.decoder_ == "linear"
    assert model.score(standardised) > 0.9


@pytest.mark.parametrize("n_units", ["auto", 4, 100])
def test_default_penalties_suit_seven_columns_with_fewer_or_more_units(table, n_units):
    model = sparse(n_units).fit(table[0])
    assert model.transform(table[0]).shape == (301, model.n_components_)
    assert model.score(table[0]) > 0.8


@pytest.mark.parametrize("noise", [{"masking_noise": 0.3}, {"gaussian_noise": 0.7}], ids=str)
def test_denoising_learns_to_undo_its_noise(table, noise):
    X, rng = table[0] / table[0].std(axis=0), np.random.default_rng(1)
    spoilt = X + rng.normal(0, 0.7, X.shape)
    if "masking_noise" in noise:
        spoilt = X * (rng.random(X.shape) > 0.3) / 0.7
    settings = {"scaling": None, "weight_decay": 1e-5}
    plain, denoising = (sparse(16, **settings, **more).fit(X) for more in ({}, noise))
    errors = [np.square(model.reconstruct(spoilt) - X).mean() for model in (denoising, plain)]
    assert errors[0] < 0.95 * errors[1]
    np.testing.assert_array_equal(denoising.transform(X), denoising.transform(X))


def test_from_weights_rebuilds_a_model_from_its_public_parts(table):
    model = sparse(activation="tanh").fit(table[0])
    settings = {"activation": "tanh", "decoder": model.decoder_, "scaling": model.scaling_}
    rebuilt = SparseAutoencoder.from_weights(model.coefs_, model.intercepts_, **settings)
    np.testing.assert_array_equal(rebuilt.reconstruct(table[0]), model.reconstruct(table[0]))


def test_a_stack_is_its_layers_in_a_row_each_with_its_own_settings(table):
    X = table[0]
    stack = StackedAutoencoder((10, 6, 4), activation=("tanh", "sigmoid", "satlin"), random_state=0)
    stack.set_params(sparsity_target=(0.1, 0.2, 0.3), max_iter=(30, 20, 3)).fit(X)
    assert [layer.sparsity_target for layer in stack.layers_] == [0.1, 0.2, 0.3]
    assert stack.activations_[:3] == ["tanh", "sigmoid", "satlin"]
    assert stack.stages_[2].n_iter == 3
    codes = X
    for depth, layer in enumerate(stack.layers_):
        codes = layer.transform(codes)
        np.testing.assert_allclose(stack.transform(X, layer=depth), codes, atol=1e-6)
    np.testing.assert_allclose(stack.inverse_transform(codes), stack.reconstruct(X), atol=1e-4)
    for layer in reversed(stack.layers_):
        codes = layer.inverse_transform(codes)
    np.testing.assert_allclose(stack.reconstruct(X), codes, atol=1e-4)
    first = stack.inverse_transform(stack.transform(X, layer=0), layer=0)
    np.testing.assert_allclose(first, stack.layers_[0].reconstruct(X), atol=1e-4)
    np.testing.assert_array_equal(
        StackedAutoencoder.from_layers(stack.layers_).reconstruct(X), stack.reconstruct(X)
    )


def test_fine_tuning_improves_a_stack(digits):
    X = digits[0][:500]
    greedy, tuned = (
        StackedAutoencoder((24, 8), fine_tune=flag, random_state=0).fit(X) for flag in (False, True)
    )
    assert tuned.score(X) > greedy.score(X) > 0.3
    assert [stage.name for stage in tuned.stages_] == ["layer 1", "layer 2", "fine-tuning"]
    np.testing.assert_array_equal(tuned.layers_[1].coefs_[0], tuned.coefs_[1])


def test_diagnostics_find_dead_and_saturated_units(table):
    model = sparse(4, warm_start=True).fit(table[0])
    found = model.diagnostics_[0]
    assert found.variance_explained == pytest.approx(model.score(table[0]), abs=1e-4)
    assert (found.sparsity_target, len(found.dead_units), len(found.saturated_units)) == (0.2, 0, 0)
    model.intercepts_[0][[1, 3]] = -100, 100
    found = model.set_params(max_iter=0).fit(table[0]).diagnostics_[0]
    assert (found.dead_units.tolist(), found.saturated_units.tolist()) == ([1], [3])
    assert "1 dead, 1 saturated" in str(found)


@pytest.mark.parametrize(
    ("settings", "factor", "named"),
    [
        ({"weight_decay": 1.0}, 1, "weight_decay=1.0"),
        ({"sparsity_target": 1e-6, "sparsity_weight": 1e4}, 1, "sparsity_target=1e-06"),
        ({"scaling": None, "weight_decay": 1e-3}, 1e-4, "scaling=None"),
        ({"gaussian_noise": 300, "max_iter": 20}, 1, "gaussian_noise=300"),
        (
            {
                "scaling": "minmax",
                "weight_decay": 3e-3,
                "sparsity_weight": 3,
                "sparsity_target": 0.1,
            },
            1,
            "weight_decay=0.003",
        ),
    ],
)
def test_a_collapse_is_blamed_on_its_setting(table, settings, factor, named):
    with pytest.warns(CollapseWarning, match=named) as caught:
        sparse(**settings).fit(table[0] * factor)
    assert caught[0].filename == __file__


def test_a_collapse_names_its_layer_and_the_users_line(table):
    with pytest.warns(CollapseWarning, match="Layer 2 collapsed") as caught:
        StackedAutoencoder((8, 4), weight_decay=("auto", 1.0), random_state=0).fit(table[0])
    assert caught[0].filename == __file__


def test_defaults_never_warn(make, table):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for X in (table[0], table[0] * 1e6, np.ones((301, 3))):
            assert make().fit(X, table[1]).diagnostics_


def test_a_wild_row_without_weight_leaves_the_score_alone(table):
    X = table[0]
    model = sparse(2, scaling="standard").fit(X)
    with_wild_row = np.vstack([np.full_like(X[:1], -99999), X])
    score = model.score(with_wild_row, sample_weight=np.r_[0, np.ones(len(X))])
    assert score == pytest.approx(model.score(X), abs=1e-4)


@pytest.mark.parametrize("n_units", [4, 10])
def test_one_hot_columns_do_not_collapse_under_the_default_decay(n_units):
    X = np.eye(40)[np.random.default_rng(0).integers(40, size=600)]
    best_linear = n_units / 39
    assert sparse(n_units).fit(X).score(X) > best_linear


@pytest.mark.parametrize("seed", range(6))
def test_few_units_face_the_rare_values_whatever_the_seed(seed):
    X = np.random.default_rng(0).random((300, 2)) < 0.05
    assert sparse(2, random_state=seed).fit(X).score(X) > 0.99


def test_check_gradient_sees_a_wrong_slope(table, monkeypatch):
    model = sparse().fit(table[0])
    monkeypatch.setattr(
        "saestack.network.activations.Sigmoid.slope", lambda self, a: a * (1.01 - a)
    )
    assert model.check_gradient(table[0]) > 1e-3
