"""Files larger than the memory that a process may take, and a Dask cluster."""

import os
import resource
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import psutil

from benchmarks import datasets
from benchmarks.measure import best_time, duration, in_own_process, print_table, ratio, timed
from saestack import AutoencoderClassifier, SparseAutoencoder
from saestack.compute.cluster import DaskMatrix

CAP = 500 * 10**6
SHARES = (0.05, 0.28, 0.15, 0.02, 0.23, 0.27)


def shifted(images, number):
    """Further rows like MNIST's: the same images, moved by up to two pixels."""
    moves = (np.array(divmod(number, 5)) + 2) % 5 - 2
    return np.roll(images.reshape(-1, 28, 28), moves, (1, 2)).reshape(-1, 784)


def write_files(folder, images, n_copies):
    shape = (n_copies * len(images), 784)
    mapped = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, shape)
    with h5py.File(folder / "rows.h5", "w") as file:
        stored = file.create_dataset("X", shape, np.float32)
        for number in range(n_copies):
            span = slice(number * len(images), (number + 1) * len(images))
            mapped[span] = stored[span] = shifted(images, number)
    os.sync()
    return shape[0]


def fit_file(path, cap):
    """Seconds for one layer, and its J on some rows. Without a cap, the file is loaded first."""
    with path.open("rb") as stream:  # the system may have dropped it from its cache since
        while stream.read(2**24):
            pass
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    model, seconds = timed(
        SparseAutoencoder(200, random_state=0).fit, path if cap else np.load(path)
    )
    return seconds, model.score(np.load(path.with_suffix(".npy"), "r")[::23])


def larger_than_memory(quick):
    with tempfile.TemporaryDirectory() as name:
        folder, images = Path(name), datasets.mnist(1000 if quick else None)[0]
        n_rows = write_files(folder, images, 2 if quick else 13)
        size = (folder / "rows.npy").stat().st_size
        results = {
            "in memory, no cap": in_own_process(fit_file, folder / "rows.npy", None),
            "memory map": in_own_process(fit_file, folder / "rows.npy", CAP),
            "HDF5": in_own_process(fit_file, folder / "rows.h5", CAP),
        }
    print_table(
        f"One layer of 200 units on {n_rows:,} × 784 float32: {size / 1e6:,.0f} MB, or "
        f"{ratio(size, CAP)} the RLIMIT_DATA of {CAP / 1e6:.0f} MB. Each file is read once first, "
        "so the page cache is warm. Target: 70% of the rows a second in memory.",
        [
            {
                "source": source,
                "time": duration(seconds),
                "rows a second": f"{n_rows / seconds:,.0f}",
                "of in memory": f"{results['in memory, no cap'][0] / seconds:.0%}",
                "variance explained": f"{score:.2%}",
            }
            for source, (seconds, score) in results.items()
        ],
    )


@contextmanager
def two_workers():
    import distributed  # not at the top, where it would count against the capped fits' memory

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster):
        yield


def on_workers(parts):
    """A Dask array whose shards lie on the workers in turn."""
    import dask.array as da
    import distributed

    client = distributed.get_client()
    workers, shards = sorted(client.nthreads()), []
    for number, part in enumerate(parts):
        sent = client.scatter(part, workers=workers[number % 2], hash=False)
        shards.append(da.from_delayed(sent, part.shape, part.dtype))
    array = da.concatenate(shards).persist()
    distributed.wait(array)
    return array


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


@contextmanager
def traffic():
    """Counts rounds, fetches of rows, and all bytes between client, scheduler and workers."""
    found, gather = {"rounds": 0, "fetches": 0, "rows": 0}, DaskMatrix._gather
    add_up, before = DaskMatrix.sum, loopback_bytes()

    def counted_sum(*arguments):
        found["rounds"] += 1
        return add_up(*arguments)

    def counted_gather(*arguments):
        parts = list(gather(*arguments))
        found["fetches"] += 1
        found["rows"] += sum(part.nbytes for part in parts)
        return iter(parts)

    with patch.multiple(DaskMatrix, sum=counted_sum, _gather=counted_gather):
        yield found
    found["all"] = loopback_bytes() - before


def as_cells(found):
    return {
        "rounds": found["rounds"],
        "fetches of rows": found["fetches"],
        "rows fetched": f"{found['rows'] / 1e6:,.0f} MB",
        "all traffic": f"{found['all'] / 1e6:,.0f} MB",
    }


def pipeline(quick):
    X, y, X_test, y_test = datasets.mnist(1000 if quick else None)
    order = np.argsort(y, kind="stable")
    X, y = X[order], y[order]
    model = AutoencoderClassifier((20,) if quick else (200, 200), random_state=0)

    def fit(where, rows):
        seconds = timed(model.fit, rows, y)[1]
        accuracy = model.score(X_test, y_test)
        return {"on": where, "accuracy": f"{accuracy:.2%}", "time": duration(seconds)}

    rows = [fit("one process", X)]
    with two_workers():
        shards = on_workers(np.split(X, (np.cumsum(SHARES[:-1]) * len(X)).astype(int)))
        with traffic() as found:
            remote = fit("two workers", shards)
    print_table(
        f"The whole classifier on MNIST ({X.nbytes / 1e6:.0f} MB), sorted by class and cut into "
        "six unequal shards. Target: the same accuracy.",
        [*rows, remote | as_cells(found)],
    )


def one_pass(quick):
    images = datasets.mnist(1000 if quick else None)[0]
    parts = [shifted(images, number) for number in range(4)]
    X, model = np.concatenate(parts), SparseAutoencoder(200, random_state=0, n_jobs=2)
    model.set_params(max_iter=3).fit(images[:2000])
    local = best_time(model.objective, X, at_least=2)
    with two_workers():
        shards = on_workers(parts)
        with traffic() as one:
            model.objective(shards)
        remote = np.inf
        for _ in range(1 if quick else 5):  # in turns, since the machine's speed drifts
            local = min(local, timed(model.objective, X)[1])
            remote = min(remote, timed(model.objective, shards)[1])
        with traffic() as whole:
            _, seconds = timed(SparseAutoencoder(200, random_state=0).fit, shards)
    print_table(
        f"One exact loss and gradient, 784-200-784, on {len(X):,} rows ({X.nbytes / 1e6:.0f} MB) "
        "in four shards, then a whole fit of that layer. A pass's time is the best of several, "
        "taken in turns. Target for the pass: at most 1.3×.",
        [
            {"work": "a pass, two threads", "time": duration(local)},
            {"work": "a pass, two workers", "time": duration(remote)}
            | {"of two threads": ratio(remote, local), **as_cells(one)},
            {"work": "a fit, two workers", "time": duration(seconds), **as_cells(whole)},
        ],
    )


def main(quick):
    for part in (larger_than_memory, pipeline, one_pass):
        part(quick)
