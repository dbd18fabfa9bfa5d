import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from joblib import cpu_count
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from saestack import SparseAutoencoder
from saestack.compute.arrays import Random, inner
from saestack.compute.runner import Runner, running


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("needs a BLAS whose threads can be set")
        yield


@pytest.mark.parametrize("n_threads", [1, 3, 16])
def test_blocks_cover_every_row_once(n_threads):
    rng = np.random.default_rng(0)
    for n_rows, width in zip(
        rng.integers(1, 40, 50) ** 3, rng.integers(1, 30, 50) ** 3, strict=True
    ):
        spans = Runner(n_threads).split(n_rows, width)
        assert [span.start for span in spans] + [n_rows] == [0] + [span.stop for span in spans]
        sizes = [span.stop - span.start for span in spans]
        assert 1 <= min(sizes) >= max(sizes) - 1


def test_results_keep_their_order_across_threads():
    with running(3) as runner:
        found = runner.map(lambda i: (i, threading.get_ident()), range(20))
        total = runner.sum(lambda i: {"n": i, "v": np.array([i, 1])}, range(20))
    assert [i for i, _ in found] == list(range(20))
    assert len({thread for _, thread in found}) > 1
    assert (total["n"], total["v"].tolist()) == (190, [190, 20])


@pytest.mark.parametrize("failing", [0, 9])
def test_an_error_in_any_block_is_raised_and_blas_is_restored(failing, two_blas_threads):
    with pytest.raises(ZeroDivisionError), running(2) as runner:
        runner.map(lambda i: 1 / (i - failing), range(10))
    assert blas_threads() == {2}


@pytest.mark.parametrize(
    ("allowed", "n_jobs", "threads"),
    [(2, None, 2), (1, None, 1), (2, -1, 2), (2, -2, 1), (1, 3, 3)],
)
def test_threads_follow_what_blas_is_allowed(allowed, n_jobs, threads, two_blas_threads):
    with threadpool_limits(allowed, "blas"):
        with running(n_jobs) as runner:
            assert (runner.n_threads, blas_threads()) == (threads, {1})
        assert blas_threads() == {allowed}


def test_blas_is_held_until_the_last_of_overlapping_jobs_ends(two_blas_threads):
    started, first_ended = threading.Event(), threading.Event()

    def second():
        with running() as runner:
            started.set()
            assert first_ended.wait(30)
            return runner.n_threads, blas_threads()

    with ThreadPoolExecutor(1) as pool:
        with running():
            future = pool.submit(second)
            assert started.wait(30)
        first_ended.set()
        assert future.result() == (2, {1})
    assert blas_threads() == {2}


def test_blas_is_held_for_a_job_in_any_thread(two_blas_threads):
    def job():
        with running():
            return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        assert [job(), pool.submit(job).result(), blas_threads()] == [{1}, {1}, {2}]


def test_fits_in_two_threads_give_the_bits_of_one_alone(two_blas_threads):
    X = np.random.default_rng(0).random((3000, 100))

    def fit(_):
        return SparseAutoencoder(16, max_iter=10, random_state=0).fit(X).coefs_[0]

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, range(2)))
    assert blas_threads() == {2}
    np.testing.assert_array_equal(together, [fit(0)] * 2)


def test_a_parallel_grid_search_is_not_oversubscribed(two_blas_threads):
    def threads(model, X):
        with running(model.n_jobs) as runner:
            return runner.n_threads

    search = GridSearchCV(SparseAutoencoder(max_iter=2), {"n_components": [2]}, cv=2, n_jobs=2)
    search.set_params(scoring=threads).fit(np.random.default_rng(0).random((40, 3)))
    assert search.best_score_ <= max(1, cpu_count() // 2)
    assert blas_threads() == {2}


def test_a_block_of_float32_squares_adds_up_without_bias():
    # As in a picture's residual: a few large errors among many tiny, equal ones.
    residual = np.full((512, 784), 0.003, np.float32)
    residual[:, 300:400] = 0.4
    exact = np.square(residual, dtype=np.float64).sum()
    assert float(inner(residual, residual)) == pytest.approx(exact, rel=3e-6)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_noise_is_seeded_and_has_its_distribution(library):
    model = pytest.importorskip(library).ones((301, 333))
    mask, normal = (
        np.asarray(Random((1,), model).mask(0.3, model)),
        Random((1,), model).normal(model),
    )
    assert (mask.mean(), float(normal.mean()), float(normal.std())) == pytest.approx(
        (0.3, 0, 1), abs=0.01
    )
    assert (mask == np.asarray(Random((1,), model).mask(0.3, model))).all()
    assert (mask != np.asarray(Random((2,), model).mask(0.3, model))).any()


@pytest.mark.parametrize(("limit", "threads"), [("3", 3), ("", os.cpu_count())])
def test_under_accelerate_threads_follow_joblibs_variable(limit, threads, monkeypatch):
    monkeypatch.setattr(
        "saestack.compute.runner._blas", lambda: SimpleNamespace(lib_controllers=[])
    )
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", limit)
    with running() as runner:
        assert runner.n_threads == threads
