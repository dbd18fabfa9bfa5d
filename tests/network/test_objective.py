"""J and its gradient, against the formula, finite differences and autograd."""

import pickle
from dataclasses import replace
from itertools import islice, product

import numpy as np
import pytest
from scipy.special import expit, log_softmax, rel_entr

from saestack import check_gradient
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Runner
from saestack.network import objective as objective_module
from saestack.network.cost import BlockPass, Cost
from saestack.network.layers import Layout
from saestack.network.losses import CrossEntropy, SquaredError
from saestack.network.noise import Noise
from saestack.network.objective import Objective
from saestack.network.sparsity import Sparsity

UNITS = {"sigmoid": expit, "tanh": np.tanh, "satlin": lambda z: z.clip(0, 1), "linear": np.array}
HIDDEN, DECODERS = ["sigmoid", "tanh", "satlin"], ["sigmoid", "satlin", "linear"]
N_ROWS = 23


class SmallBlocks(Runner):
    """Blocks of unequal size, in which a mean of the blocks' means would be wrong."""

    def split(self, n_rows, width):
        return [slice(0, 2), slice(2, 9), slice(9, n_rows)]


def autoencoder(hidden="sigmoid", decoder="linear"):
    return Cost(
        Layout((5, 7, 5), (hidden, decoder)), SquaredError(), (0.02, 0.02), Sparsity(0.2, 3)
    )


def supervised(hidden, loss):
    return Cost(Layout((5, 6, 4, 3), (hidden, hidden, "linear")), loss, (0.01, 0, 0.03))


RNG = np.random.default_rng(0)
CASES = {
    **{f"{f}-{g}": (autoencoder(f, g), None) for f, g in product(HIDDEN, DECODERS)},
    **{
        f"{f}-classes": (supervised(f, CrossEntropy()), RNG.integers(3, size=N_ROWS))
        for f in HIDDEN
    },
    **{
        f"{f}-targets": (supervised(f, SquaredError()), RNG.normal(size=(N_ROWS, 3)))
        for f in HIDDEN
    },
    "soft labels": (supervised("tanh", CrossEntropy()), RNG.dirichlet(np.ones(3), N_ROWS)),
    "softmax alone": (
        Cost(Layout((5, 3), ("linear",)), CrossEntropy(), (0.1,)),
        np.arange(N_ROWS) % 3,
    ),
    "no penalty": (replace(autoencoder(), weight_decay=(0, 0), sparsity=None), None),
}


def problem(model, y=None, weighted=False):
    rng = np.random.default_rng(1)
    x, weight = rng.random((N_ROWS, 5)), rng.exponential(size=N_ROWS)
    sizes = model.layout.sizes
    theta = rng.normal(0, 0.3, np.dot(np.add(sizes[:-1], 1), sizes[1:]))
    for layer in model.layout.unpack(theta):
        layer.bias[:] += 0.5  # so that no saturating unit is silent on every row
    return Objective(model, Rows(SmallBlocks(), x, y, weight if weighted else None)), theta


def as_function(objective):
    def function(theta):
        terms, gradient = objective(theta)
        return sum(terms.values()), gradient

    return function


def by_formula(objective, theta):
    model, rows = objective.cost, objective.rows
    layers, outputs = model.layout.unpack(theta), [rows.x]
    for W, b, name in layers:
        outputs.append(UNITS[name](outputs[-1] @ W + b))
    if isinstance(model.loss, CrossEntropy):
        chances = np.eye(3)[rows.y] if rows.y.ndim == 1 else rows.y
        losses = -(chances * log_softmax(outputs[-1], axis=1)).sum(axis=1)
    else:
        losses = np.square(outputs[-1] - (rows.x if rows.y is None else rows.y)).sum(axis=1) / 2
    decays = zip(model.weight_decay, layers, strict=True)
    terms = {
        "loss": np.average(losses, weights=rows.weight),
        "weight_decay": sum(decay / 2 * np.square(layer.weight).sum() for decay, layer in decays),
    }
    if model.sparsity:
        activity = (outputs[1] + 1) / 2 if layers[0].activation == "tanh" else outputs[1]
        mean = np.average(activity, axis=0, weights=rows.weight)
        terms["sparsity"] = 3 * (rel_entr(0.2, mean) + rel_entr(0.8, 1 - mean)).sum()
    return terms


@pytest.fixture(params=["codes kept", "one pass"])
def passes(request, monkeypatch):
    if request.param == "one pass":
        monkeypatch.setattr(objective_module, "_KEPT_ELEMENTS", 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_j_and_its_gradient_follow_the_formula(name, weighted, passes):
    objective, theta = problem(*CASES[name], weighted)
    terms, gradient = objective(theta)
    assert terms == pytest.approx(by_formula(objective, theta), rel=1e-12)
    assert objective.terms(theta) == pytest.approx(terms, rel=1e-12)

    def value(point):
        return sum(by_formula(objective, point).values())

    slopes = [
        (value(theta + step) - value(theta - step)) / 2e-6 for step in 1e-6 * np.eye(len(theta))
    ]
    assert np.linalg.norm(gradient - slopes) < 1e-7 * np.linalg.norm(slopes)


@pytest.mark.parametrize("on_tensors", [False, True])
@pytest.mark.parametrize(("hidden", "decoder"), list(product(HIDDEN, DECODERS)))
def test_the_gradient_is_autograds(hidden, decoder, on_tensors, passes):
    torch = pytest.importorskip("torch")
    objective, theta = problem(autoencoder(hidden, decoder), weighted=True)
    units = UNITS | {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "linear": torch.clone}
    x, weight = torch.tensor(objective.rows.x), torch.tensor(objective.rows.weight)
    point = torch.tensor(theta, requires_grad=True)
    W1, b1, W2, b2 = point.split([35, 7, 35, 5])
    a = units[hidden](x @ W1.view(5, 7) + b1)
    errors = (units[decoder](a @ W2.view(7, 5) + b2) - x).square().sum(1)
    mean = weight @ ((a + 1) / 2 if hidden == "tanh" else a) / weight.sum()
    kl = 0.2 * (0.2 / mean).log() + 0.8 * (0.8 / (1 - mean)).log()
    J = weight @ errors / weight.sum() / 2 + 0.01 * (W1 @ W1 + W2 @ W2) + 3 * kl.sum()
    J.backward()
    if on_tensors:
        rows = replace(objective.rows, runner=SmallBlocks(device=torch.device("cpu")))
        objective, theta = replace(objective, rows=rows), point.detach()
    value, gradient = as_function(objective)(theta)
    assert float(value) == pytest.approx(J.item(), rel=1e-12)
    np.testing.assert_allclose(gradient, point.grad, atol=1e-11)


@pytest.mark.parametrize("bias", [-800, -14, 14, 800])
def test_a_unit_that_is_always_off_or_on_keeps_j_and_its_gradient_in_step(bias, passes):
    objective, theta = problem(autoencoder())
    objective.cost.layout.unpack(theta)[0].bias[0] = bias
    # KL is so steep here that, over the usual step, the rounding of ρ̂ would show.
    assert check_gradient(as_function(objective), theta, step=3e-4) < 1e-7


@pytest.mark.parametrize("noise", [Noise(masking=0.3), Noise(gaussian=0.2)])
def test_one_draw_of_noise_is_a_fixed_objective_with_clean_targets(noise, passes):
    objective, theta = problem(replace(autoencoder(), noise=noise))
    assert check_gradient(as_function(objective), theta) < 1e-7
    assert objective.terms(theta) != replace(objective, seed=1).terms(theta)
    zero = np.zeros_like(theta)
    assert objective.terms(zero) == problem(autoencoder())[0].terms(zero)


def test_noise_leaves_the_expected_input_and_the_rows_themselves_alone():
    x = np.ones((400, 250))
    masked, blurred = Noise(masking=0.25)(x, (0,)), Noise(gaussian=0.5)(x, (0,))
    found = (masked == 0).mean(), masked.mean(), blurred.mean(), blurred.std()
    assert found == pytest.approx((0.25, 1, 1, 0.5), abs=0.01)
    assert (x == 1).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_solving_the_last_layer_leaves_j_flat_in_it(weighted):
    objective, theta = problem(autoencoder(), weighted=weighted)
    before = as_function(objective)(theta)[0]
    value, gradient = as_function(objective.reduced())(theta)
    full_value, full_gradient = as_function(objective)(theta)
    assert value == pytest.approx(full_value)
    assert value < before
    np.testing.assert_allclose(gradient, full_gradient, atol=1e-10)


def test_batches_estimate_the_gradient_of_the_whole():
    objective, theta = problem(autoencoder())
    x = np.random.default_rng(0).normal(size=(2048, 5))
    objective = replace(objective, rows=Rows(Runner(), x))
    epochs = list(islice(objective.batches(64, np.random.default_rng(0)), 320))
    each_as_a_whole = [replace(batch, batch_share=1) for batch in epochs]
    whole = objective(theta)[1]
    bias, naive_bias = (
        np.linalg.norm(np.mean([batch(theta)[1] for batch in batches], axis=0) - whole)
        for batches in (epochs, each_as_a_whole)
    )
    assert bias < min(naive_bias / 2, 0.01 * np.linalg.norm(whole))


@pytest.mark.parametrize("name", CASES)
def test_the_preconditioner_is_symmetric_and_positive_definite(name):
    objective, theta = problem(*CASES[name], weighted=True)
    preconditioner = objective.preconditioner(np.random.default_rng(0))
    preconditioner.refresh(theta)
    matrix = np.array([preconditioner(unit) for unit in np.eye(len(theta))])
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-9 * abs(matrix).max())
    assert np.linalg.eigvalsh(matrix).min() > 0


def test_the_work_on_a_block_can_be_pickled():
    objective, theta = problem(autoencoder())
    work, block = BlockPass(objective.cost, theta, 0, True), Block(objective.rows.x)
    np.testing.assert_equal(pickle.loads(pickle.dumps(work))(block), work(block))
