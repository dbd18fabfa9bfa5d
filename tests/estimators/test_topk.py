import tracemalloc
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from saestack import TopKAutoencoder, load, save
from saestack.compute.arrays import to_numpy
from saestack.compute.codes import largest, largest_overall
from saestack.compute.rows import Rows
from saestack.compute.runner import running
from saestack.network.topk_objective import Dictionary, Form
from saestack.solvers.problem import State
from saestack.solvers.rowwise import rowwise
from saestack.training import topk_defaults

OTHER_START = "Weighted and repeated rows give the same J, but other starts and batches."


@parametrize_with_checks(
    [TopKAutoencoder(), TopKAutoencoder(selection="batch", n_epochs=5)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": OTHER_START,
        "check_sample_weight_equivalence_on_sparse_data": OTHER_START,
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def planted(n_rows, n_atoms=64, n_columns=32, k=3, seed=0):
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((n_atoms, n_columns))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    chosen = rng.random((n_rows, n_atoms)).argpartition(k)[:, :k]
    X = np.einsum("ij,ijk->ik", rng.uniform(0.5, 1.5, chosen.shape), atoms[chosen])
    return X + 0.01 * X.std() * rng.standard_normal(X.shape), atoms


def recovered(atoms, model):
    return np.mean((atoms @ model.coefs_[1].T).max(axis=1) > 0.95)


def dense_codes(z, k):
    return np.where(z >= np.sort(z)[:, -k, None], np.maximum(z, 0), 0)


def quick(n_components=64, k=3, **settings):
    return TopKAutoencoder(n_components, k, **{"n_epochs": 8, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def digits():
    return load_digits().data


@pytest.fixture(scope="module")
def model(digits):
    return quick(128, 4, dtype="float64").fit(digits[:1500])


@pytest.mark.parametrize("seed", range(30))
def test_selection_equals_a_full_sort(seed):
    rng = np.random.default_rng(seed)
    n_units = int(rng.integers(1, 700))
    k = int(rng.integers(1, min(n_units, 24) + 1))
    z = rng.standard_normal((9, n_units)).round(seed % 4)  # rounding makes ties
    units, values = largest(z, k)[:2]
    assert_array_equal(np.sort(values), np.sort(z)[:, -k:])
    assert_array_equal(np.take_along_axis(z, units, 1), values)
    assert all(len(set(row)) == k for row in units)
    overall = largest_overall(z, k)
    assert_array_equal(np.sort(overall.values, None), np.sort(z, None)[-9 * k :])
    assert_array_equal(z[overall.rows, overall.units[:, 0]], overall.values[:, 0])
    z[3] = np.nan  # as when training diverges
    assert_array_equal(np.delete(largest(z, k).units, 3, 0), np.delete(units, 3, 0))


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(
    "form",
    [
        Form((25_000,), 5),  # wide enough to be split
        Form((2000, 9000, 25_000), 5),
        Form((200,), 5, by_batch=True),
        Form((10, 50, 200), 5, by_batch=True),
    ],
)
def test_gradient_equals_autograd(form, device):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    X, weight = 3 * rng.standard_normal((300, 12)) + 5, rng.random(300)
    X[7] *= 40
    found = {}

    def record(kind, first, values, gradient):
        found.setdefault(kind, {})[first] = to_numpy(gradient).copy()

    with running(2, device) as runner:
        rows = Rows(runner, X, weight=weight).cached()
        objective, theta = Dictionary.start(rows, form, 0, rng)
        theta += runner.put(0.1 * rng.standard_normal(len(theta)))
        loss = objective.descend(theta, [rows], [record])["loss"]

    parameters = objective.unpack(torch.tensor(to_numpy(theta)))
    atoms, free, log_gain, bias, offset = leaves = [p.requires_grad_() for p in parameters]
    centre, size, radius, mixer = vars(objective.frame.like(atoms)).values()
    x = (torch.tensor(X) - centre) / size
    z = x @ mixer @ (log_gain.exp() * atoms + free).T + bias.T
    bar = z.flatten().topk(5 * 300).values[-1] if form.by_batch else z.topk(5).values[:, -1:]
    codes = torch.where(z >= bar, z.relu(), 0)
    errors = sum((codes[:, :n] @ atoms[:n] + offset - x).square().sum(1) for n in form.widths)
    damping = (radius / x.norm(dim=1)).clamp(max=1) ** 2
    assert (damping < 1).nonzero().tolist() == [[7]]
    total = torch.tensor(weight) * damping @ errors / 2
    total.backward()
    assert_allclose(float(loss), total.item() * size**2 / weight.sum())
    for kind, leaf in zip(parameters._fields, leaves, strict=True):
        gradient = np.concatenate([part for _, part in sorted(found[kind].items())])
        assert_allclose(gradient, leaf.grad, atol=1e-8)
    encoder, decoder = objective.layers(theta)
    assert_allclose(X @ encoder.weight + encoder.bias, size * z.detach(), atol=1e-9)
    assert_allclose(decoder.weight, atoms.detach())
    assert_allclose(decoder.bias, (size * offset[0] + centre).detach())


def test_outputs_follow_the_formula(model, digits):
    (W1, W2), (b1, b2) = model.coefs_, model.intercepts_
    x = model.scaling_.transform(digits)
    expected = dense_codes(x @ W1 + b1, 4)
    rebuilt = model.scaling_.inverse_transform(expected @ W2 + b2)
    codes = model.transform(digits)
    assert isinstance(codes, sparse.csr_array)
    assert codes.has_canonical_format
    assert codes.data.min() > 0
    assert_allclose(codes.toarray(), expected, atol=1e-10)
    assert_allclose(model.transform(digits[:1]).toarray(), expected[:1], atol=1e-10)
    for result in (model.reconstruct(digits), *map(model.inverse_transform, (codes, expected))):
        assert_allclose(result, rebuilt, atol=1e-9)
    assert_allclose(np.linalg.norm(W2, axis=1), 1)
    unexplained = ((rebuilt - digits) ** 2).sum() / (digits.var(axis=0).sum() * len(digits))
    assert_allclose(model.score(digits), 1 - unexplained)


def test_diagnostics_count_the_uses_of_each_unit(model, digits):
    shares = (model.transform(digits[:1500]).toarray() > 0).mean(axis=0)
    assert_allclose(model.diagnostics_[0].mean_activation, shares)
    assert_array_equal(model.diagnostics_[0].dead_units, np.flatnonzero(shares == 0))
    assert_allclose(model.diagnostics_[0].variance_explained, model.score(digits[:1500]))


def test_beats_pca_with_twice_the_numbers_on_new_rows(model, digits):
    pca, new = PCA(8).fit(digits[:1500]), digits[1500:]
    pca_error = ((pca.inverse_transform(pca.transform(new)) - new) ** 2).sum()
    assert ((model.reconstruct(new) - new) ** 2).sum() < pca_error


def test_recovers_planted_atoms():
    X, atoms = planted(100_000, 512, 128, 8)
    model = TopKAutoencoder(512, 8, random_state=0).fit(X)
    assert recovered(atoms, model) >= 0.95
    assert len(model.diagnostics_[0].dead_units) < 0.02 * 512


def test_workers_get_further_together_than_the_mean_of_their_moves(monkeypatch):
    def on_four(self, work, batches):
        batches = list(batches)
        return [work([b.take(np.arange(i, b.n_rows, 4)) for b in batches]) for i in range(4)]

    X, model = planted(40_000, 256, 64, 6)[0], quick(256, 6, n_epochs=1)
    monkeypatch.setattr(Rows, "on_each_worker", on_four)
    joined = model.fit(X).score(X[:3000])
    monkeypatch.setattr("saestack.solvers.rowwise._joined", lambda _, ends: sum(ends) / 4)
    assert joined > model.fit(X).score(X[:3000]) + 0.005


def test_idle_units_are_revived():
    rng = np.random.default_rng(0)
    with running(1) as runner:
        rows = Rows(runner, planted(2000)[0])
        objective, theta = Dictionary.start(rows, Form((64,), 3), 0, rng)
        objective.unpack(theta).bias[:20] = -1e3
        state = State(theta)
        list(rowwise(objective, rows, state, rng, topk_defaults.schedule(2000, 8, 64, 3)))
    encoder, _ = objective.layers(state.theta)
    assert (dense_codes(rows.x @ encoder.weight + encoder.bias, 3) > 0).any(axis=0).all()


def test_solver_resumes_from_theta_and_iteration_to_the_bit():
    schedule = topk_defaults.schedule(1000, 4, 64, 3)
    with running(1) as runner:
        rows = Rows(runner, planted(1000)[0])
        objective, theta = Dictionary.start(rows, Form((96,), 3), 0, np.random.default_rng(0))

        def run(state, n_rounds=None):
            list(
                islice(
                    rowwise(objective, rows, state, np.random.default_rng(1), schedule), n_rounds
                )
            )
            return state

        part = run(State(theta), 4)
        assert_array_equal(run(State(part.theta, iteration=4)).theta, run(State(theta)).theta)


@pytest.mark.parametrize(
    ("factor", "offset", "scaling"),
    [(1e-30, 0, "auto"), (1e30, 0, "auto"), (1, 1e9, "auto"), (1e-6, 0, None), (1e9, 1e10, None)],
)
def test_units_and_offsets_do_not_matter(factor, offset, scaling):
    X, atoms = planted(4000)
    assert recovered(atoms, quick(scaling=scaling).fit(X * factor + offset)) > 0.9


def test_a_few_huge_rows_do_not_spoil_the_rest():
    """As a language model's first token does: a hundred times the others, in one column."""
    X, atoms = planted(8000)
    X[::100, 0] += 100
    model = quick(80, scaling=None).fit(X)
    assert recovered(atoms, model) > 0.9
    assert model.score(X) > 0.9
    assert_allclose(model.reconstruct(X[::100])[:, 0], 100, rtol=0.05)


def test_a_row_of_no_data_markers_does_not_flatten_the_rest():
    X = planted(2000)[0].astype(np.float32)
    marked = np.vstack([X, np.full(32, -3.4e38, np.float32)])
    assert quick().fit(marked).score(X) > 0.7 * quick().fit(X).score(X)


def test_mostly_padding_rows_leave_the_dictionary_useful(digits):
    padded = np.vstack([digits, np.zeros((5000, 64))])
    assert quick(128, 4).fit(padded).score(digits) > 0.9 * quick(128, 4).fit(digits).score(digits)


def test_auto_scaling_keeps_angles_unless_units_differ():
    activations = planted(500, n_columns=128)[0]
    activations[:, 7] *= 100
    assert np.ptp(quick(n_epochs=1).fit(activations).scaling_.scale) == 0
    wine = load_wine().data
    scaled = quick(n_epochs=1).fit(wine).scaling_.transform(wine)
    assert_allclose(scaled.std(axis=0), 1, rtol=0.2)


def test_weights_decide_which_rows_are_learnt():
    (first, atoms), (second, others) = planted(3000, 24), planted(3000, 24, seed=1)
    weight = np.repeat([1, 1e-4], 3000)
    model = quick(32).fit(np.vstack([first, second]), sample_weight=weight)
    assert recovered(atoms, model) > 0.8
    assert recovered(others, model) < 0.3


@pytest.mark.parametrize(
    "X",
    [
        np.ones((50, 6)),
        np.zeros((50, 6)),
        np.arange(6.0)[None],
        np.arange(40.0)[:, None],
        np.repeat(np.eye(3), [97, 2, 1], axis=0),
        np.random.default_rng(0).standard_normal((12, 2100)),
    ],
    ids=["constant", "zeros", "one row", "one column", "repeated rows", "wide"],
)
def test_degenerate_data_is_reconstructed(X):
    model = TopKAutoencoder(random_state=0).fit(X)
    assert model.stop_reason_ == "max_iter"
    assert np.square(model.reconstruct(X) - X).mean() <= 0.05 * X.var(axis=0).mean() + 1e-10


def test_same_seed_same_bits_from_any_container(digits):
    expected = quick(n_epochs=2).fit(digits).transform(digits).toarray()
    for X in (digits, pd.DataFrame(digits)):
        assert_array_equal(quick(n_epochs=2).fit(X).transform(X).toarray(), expected)


def test_sparse_rows_give_what_dense_ones_do_under_one_scaling(digits):
    model, X = quick(n_epochs=2).fit(digits), sparse.csr_array(digits)
    again = quick(n_epochs=2, scaling=model.scaling_).fit(X)
    assert again.score(X) == pytest.approx(model.score(digits), abs=0.02)
    np.testing.assert_allclose(model.reconstruct(X), model.reconstruct(digits), atol=1e-3)


def test_dask_rows_give_csr_codes(model, digits):
    lazy = pytest.importorskip("dask.array").from_array(digits, chunks=(700, -1))
    assert_allclose(model.transform(lazy).toarray(), model.transform(digits).toarray(), atol=1e-10)
    assert_allclose(model.reconstruct(lazy).compute(), model.reconstruct(digits), atol=1e-9)
    assert quick().fit(lazy).score(lazy) > 0.7


def test_torch_device_gives_the_same_model(digits):
    pytest.importorskip("torch")
    host, device = (quick(dtype="float64", n_epochs=1, device=d).fit(digits) for d in (None, "cpu"))
    assert_allclose(device.coefs_[0], host.coefs_[0], atol=1e-6)
    assert_allclose(device.transform(digits).toarray(), host.transform(digits).toarray(), atol=1e-5)
    assert_allclose(device.reconstruct(digits), host.reconstruct(digits), atol=1e-4)


def test_transform_never_holds_all_dense_codes():
    X = planted(40_000, n_columns=8)[0]
    model = quick(2048, n_epochs=0.01, n_jobs=2).fit(X)
    tracemalloc.start()
    model.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 40_000 * 2048 * 4


def test_ctrl_c_leaves_the_last_whole_round(digits, monkeypatch):
    descend, calls = Dictionary.descend, []

    def interrupted(self, theta, *rest):
        calls.append(descend(self, theta, *rest))
        if len(calls) == 4:
            theta[:] = np.nan
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(Dictionary, "descend", interrupted)
    model = quick()
    with pytest.raises(KeyboardInterrupt):
        model.fit(digits)
    assert (model.stop_reason_, model.n_iter_) == ("interrupted", 3)
    assert model.score(digits) > 0.5


def test_saved_model_gives_the_same_bits(model, digits, tmp_path):
    save(model, tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.transform(digits).toarray(), model.transform(digits).toarray())
    assert_array_equal(loaded.reconstruct(digits), model.reconstruct(digits))


def test_codes_feed_a_model_that_needs_32_bit_indices():
    X, y = load_digits(return_X_y=True)
    assert make_pipeline(quick(), LinearSVC(dual=False)).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 8, "k": 9}, "k=9 is more than the n_components=8"),
        ({"n_components": 8, "nested": (4, 16)}, r"nested=\(4, 16\) is more than"),
        ({"nested": (8, 8)}, "nested must be rising"),
        ({"nested": ()}, "nested must be rising"),
        ({"selection": "column"}, "selection must be"),
        ({"mixed_precision": True}, "needs a device"),
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"n_epochs": 0}, "n_epochs must be"),
    ],
)
def test_bad_settings_are_named(settings, message, digits):
    with pytest.raises(ValueError, match=message):
        TopKAutoencoder(**settings).fit(digits)


def test_codes_of_another_width_are_refused(model):
    with pytest.raises(ValueError, match="these codes have 128"):
        model.inverse_transform(sparse.eye_array(5))
