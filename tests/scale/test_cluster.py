import os
import signal
import subprocess
import sys
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestCentroid

from saestack import (
    AutoencoderClassifier,
    AutoencoderOutlierDetector,
    AutoencoderRegressor,
    SparseAutoencoder,
    StackedAutoencoder,
    TopKAutoencoder,
)
from saestack.cli import main
from saestack.compute.chunked import StreamedRows
from saestack.compute.cluster import DaskMatrix, as_dask_array, n_threads
from saestack.compute.rows import Rows
from saestack.compute.runner import Runner
from saestack.compute.sparse import SparseBlock
from saestack.data.sources import concatenate
from saestack.errors import RangeWarning
from saestack.solvers.problem import State

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def data(client):
    """Unequal shards of rows that are sorted by class."""
    X, y = make_classification(14_000, 12, n_informative=8, n_classes=3, random_state=0)
    order = np.argsort(y[:12_000], kind="stable")
    shards = da.from_array(X[order], chunks=((0, 700, 5000, 1, 0, 3299, 3000), (5, 7)))
    return shards, X[order], y[order], X[12_000:], y[12_000:]


def test_loss_and_gradient_are_those_of_one_process(data):
    shards, X, *_ = data
    model = SparseAutoencoder(9, max_iter=2, dtype="float64", random_state=0).fit(X)
    weight = np.random.default_rng(0).random(len(X))
    remote, local = model.objective(shards, weight), model.objective(X, weight)
    assert remote.sparsity == pytest.approx(local.sparsity, rel=1e-10)
    assert remote.total == pytest.approx(local.total, rel=1e-12)
    for name in ("coef_gradients", "intercept_gradients"):
        for found, expected in zip(getattr(remote, name), getattr(local, name), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(("places", "are_kept"), [((0, 0, 1, 1), True), ((0, 0, 0, 1), False)])
def test_only_evenly_spread_shards_are_kept_in_place(client, places, are_kept):
    workers = [sorted(client.nthreads())[place] for place in places]
    sent = [client.scatter(np.ones((9, 2)), workers=worker, hash=False) for worker in workers]
    matrix = DaskMatrix(da.concatenate([da.from_delayed(s, (9, 2), float) for s in sent]))
    distributed.wait(matrix.futures)

    def restriction(shard, number):
        worker = distributed.get_worker()
        task = worker.state.tasks[worker.get_current_task()]
        return {"kept": int(list(task.annotations.get("workers", [])) == [workers[number]])}

    assert matrix.sum(restriction, dict(enumerate(range(4))))["kept"] == 4 * are_kept


def test_the_pipeline_is_as_accurate_and_its_results_are_lazy(data):
    shards, X, y, X_test, y_test = data
    remote = AutoencoderClassifier((24,), random_state=0).fit(shards, da.from_array(y))
    local = AutoencoderClassifier((24,), random_state=0).fit(X, y)
    assert remote.score(X_test, y_test) > local.score(X_test, y_test) - 0.02
    for method in (remote.transform, remote.predict_proba):
        assert isinstance(method(shards), da.Array)
        np.testing.assert_allclose(method(shards).compute(), method(X), atol=1e-4)
    assert (remote.predict(shards) == remote.predict(X)).mean().compute() > 0.999


def test_workers_learn_a_rare_class_that_weighs_half(client):
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    y = np.arange(len(X)) % 1000 == 0
    X[y, :2] += 3
    model = AutoencoderClassifier((8,), class_weight="balanced", fine_tune_dropout=0.05)
    model.set_params(random_state=0).fit(da.from_array(X, (3000, 8)), y)
    fresh = np.random.default_rng(1).normal(size=(2000, 8))
    assert model.predict(fresh).mean() < 0.1
    assert model.predict(fresh + 3 * (np.arange(8) < 2)).mean() > 0.7  # by twenty rows


def test_other_units_are_warned_of_in_the_caller(data):
    shards, X, *_ = data
    model = SparseAutoencoder(4, max_iter=1).fit(X)
    with pytest.warns(RangeWarning, match="column '?3"):
        model.transform(shards * np.where(np.arange(12) == 3, 1000, 1))


def test_regression_and_outliers(data):
    shards, X, *_ = data
    target = X[:, 0] - X[:, 1]
    regressor = AutoencoderRegressor((16,), fine_tune_max_iter=10, random_state=0)
    assert regressor.fit(shards, target).score(shards, target) > 0.95
    flags = AutoencoderOutlierDetector(random_state=0).fit(shards).predict(shards)
    assert 0.03 < (flags == -1).mean().compute() < 0.07


def test_few_labels_inside_the_array_or_beside_it(data, tmp_path):
    shards, X, y, X_test, y_test = data
    few = np.arange(len(y)) % 40 == 0
    model = AutoencoderClassifier((16,), max_iter=8, unlabeled_label=-1, random_state=0)
    expected = model.fit(X[few], y[few], X_unlabeled=X).score(X_test, y_test)
    np.save(tmp_path / "x.npy", X)
    for given, more in [
        ((shards, np.where(few, y, -1)), None),
        ((X[few], y[few]), shards),
        ((da.from_array(X[few]), y[few]), tmp_path / "x.npy"),
    ]:
        assert model.fit(*given, X_unlabeled=more).score(X_test, y_test) > expected - 0.04


def test_codes_that_workers_keep_give_the_same_stack(data):
    shards, X, *_ = data
    model = StackedAutoencoder((8, 4), solver="lbfgs", max_iter=4, dtype="float64", random_state=0)
    remote = model.fit(shards.map_blocks(sparse.csr_array)).history_["loss"]
    np.testing.assert_allclose(remote, model.fit(X).history_["loss"], rtol=0.02)


@pytest.mark.parametrize("nested", [None, (8, 24)])
def test_top_k(data, nested):
    shards, X, *_ = data
    model = TopKAutoencoder(24, 4, nested=nested, n_epochs=6, random_state=0)
    local = model.fit(X).score(X)
    assert model.fit(shards).score(shards) == pytest.approx(model.score(X), abs=1e-4)
    assert model.score(X) > local - 0.02
    np.testing.assert_allclose(np.linalg.norm(model.coefs_[1], axis=1), 1, atol=1e-5)
    assert model.transform(shards).shape == (len(X), 24)


@pytest.mark.parametrize("has_client", [True, False])
def test_sparse_shards_of_counts_are_taken_as_in_memory(client, has_client, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(4, size=6000))
    words = rng.integers(1500, size=(6000, 12))
    words[:, ::3] = words[:, ::3] % 40 + 40 * y[:, None]
    places = np.arange(6000).repeat(12), words.ravel()
    X = sparse.csr_array((np.ones(words.size), places), (6000, 1500))
    if not has_client:
        monkeypatch.setattr(DaskMatrix, "rows_type", StreamedRows)
    monkeypatch.setattr(SparseBlock, "__array__", at_most_a_few_rows(SparseBlock.__array__))
    shards = as_dask_array(SparseBlock.of(X), 3)
    model = SparseAutoencoder(6, random_state=0).fit(shards)
    assert (model.scaling_.method, model.decoder_) == ("counts", "linear")
    codes = model.transform(shards).compute()
    assert NearestCentroid().fit(codes, y).score(codes, y) > 0.95
    both = concatenate([SparseBlock.of(X[:50]), DaskMatrix(shards)])
    assert Rows(Runner(), both).is_sparse


def at_most_a_few_rows(make_dense):
    def checked(block, *arguments, **options):
        assert min(block.shape) <= 512
        return make_dense(block, *arguments, **options)

    return checked


@pytest.fixture
def fetched(monkeypatch):
    """The bytes of each piece of a shard that comes to the caller."""
    gather, sizes = DaskMatrix._gather, []

    def counted(*arguments):
        for rows in gather(*arguments):
            sizes.append(rows.nbytes)
            yield rows

    monkeypatch.setattr(DaskMatrix, "_gather", counted)
    return sizes


@pytest.mark.parametrize("noise", [0, 0.2])
def test_only_a_bounded_sample_comes_back(client, fetched, noise):
    shards = da.random.default_rng(0).random((200_000, 64), "float32", chunks=(50_000, 64))
    model = StackedAutoencoder((8, 4), decoder="linear", masking_noise=noise, max_iter=5)
    model.set_params(random_state=0).fit(shards)
    assert 0 < sum(fetched) < shards.nbytes / 3


@pytest.mark.parametrize("pool_rows", [750, 250])
def test_workers_share_batches_from_all_over_sorted_rows(client, pool_rows, monkeypatch):
    monkeypatch.setattr("saestack.compute.cluster._POOL_ROWS", pool_rows)
    numbers = np.arange(3000.0)
    matrix = DaskMatrix(da.from_array(numbers[:, None], chunks=((1000, 0, 1, 1999), 1)))
    rows = Rows(Runner(), matrix, -numbers, numbers + 1, np.square).take(np.arange(0, 3000, 2))
    epoch = islice(rows.batches(500, np.random.default_rng(0)), 9)

    def work(batches):
        blocks = [batch["rows"].block() for batch in batches]
        table = np.concatenate([np.column_stack(block[:3]) for block in blocks])
        return distributed.get_worker().address, table

    workers, tables = zip(*rows.on_each_worker(work, ({"rows": b} for b in epoch)), strict=True)
    assert set(workers) == set(client.nthreads())
    assert [-table[:, 1].mean() for table in tables] == pytest.approx([1500, 1500], abs=100)
    x, y, weight = np.concatenate(tables).T
    np.testing.assert_array_equal([x, weight, y % 2], [y**2, 1 - y, np.zeros(9 * 500)])
    assert len(set(y)) == 1500 if pool_rows == 750 else len(set(y)) > 2 * 500


def test_dropout_on_workers_is_as_accurate(data):
    shards, X, y, X_test, y_test = data
    model = AutoencoderClassifier((24,), max_iter=5, fine_tune_dropout=0.05, random_state=0)
    remote, local = (model.fit(rows, y).score(X_test, y_test) for rows in (shards, X))
    assert remote > local - 0.02


def test_a_cluster_without_workers_is_taken_to_have_many(client, monkeypatch):
    assert n_threads() == 2
    monkeypatch.setattr(client, "nthreads", dict)
    assert n_threads() >= 16


def test_the_command_line_hands_the_files_to_the_workers(
    client, data, tmp_path, monkeypatch, capsys
):
    pytest.importorskip("pyarrow")
    _, X, y, *_ = data
    monkeypatch.chdir(tmp_path)  # the workers are in another folder
    (tmp_path / "shards").mkdir()
    frame = pd.DataFrame(X).add_prefix("c").assign(kind=np.array(["a", "b", "c"])[y])
    for start in range(0, len(X), 2500):
        frame[start : start + 2500].to_parquet(f"shards/{start}.parquet")
    remote = ["--scheduler", client.scheduler.address]
    quick = "--layers 16 --max-iter 8 --set head_max_iter=5 --set fine_tune_max_iter=25"
    with distributed.get_task_stream(client) as tasks:
        assert not main([*f"fit shards -t kind {quick} -o m.safetensors".split(), *remote])
    assert len(tasks.data) > 10
    capsys.readouterr()
    for command in ("predict", "evaluate"):
        printed = []
        for where in ([], remote):
            assert not main([command, "m.safetensors", "shards", *where])
            printed.append(capsys.readouterr().out)
        assert printed[0] == printed[1]
    assert float(printed[0].split()[1].rstrip("%")) > 70


@pytest.mark.parametrize("share", [0.02, 0.5])
def test_a_killed_worker_costs_only_time(client, data, share, monkeypatch):
    client.wait_for_workers(2)
    shards = data[0]
    model = StackedAutoencoder((9, 4), solver="lbfgs", max_iter=6, dtype="float64", random_state=0)
    undisturbed = model.fit(shards).history_["loss"]
    victim = next(iter(client.run(os.getpid).values()))
    advance, left = State.advance, iter(range(round(share * model.n_iter_), -100, -1))

    def kill_and_advance(*arguments):
        if not next(left):
            os.kill(victim, signal.SIGKILL)
        advance(*arguments)

    monkeypatch.setattr(State, "advance", kill_and_advance)
    model.fit(shards)
    assert victim not in client.run(os.getpid).values()
    np.testing.assert_allclose(model.history_["loss"], undisturbed, rtol=1e-12)


def test_workers_may_be_threads_of_the_caller():
    script = """
import dask.array as da, distributed, saestack
with distributed.Client(processes=False, n_workers=1, dashboard_address=None):
    X = da.random.default_rng(0).random((12_000, 12), chunks=(3000, 12))
    print(len(saestack.StackedAutoencoder((8, 4), max_iter=2).fit(X).layers_))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert done.stdout.split() == [b"2"], done.stderr.decode()
