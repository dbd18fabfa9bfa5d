"""Files larger than the memory that a process may take, and a Dask cluster.

`python -m benchmarks.scale` runs the cluster alone.
"""

import os
import resource
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np

from benchmarks import datasets
from benchmarks.measure import duration, in_own_process, print_table, ratio, timed
from saestack import AutoencoderClassifier, SparseAutoencoder, TopKAutoencoder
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
        "so the page cache is warm.",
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
def cluster_of(n_workers):
    import distributed  # not at the top, where it would count against the capped fits' memory

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=n_workers, **options) as cluster,
        distributed.Client(cluster),
    ):
        yield


def on_workers(parts):
    """A Dask array whose shards lie on the workers in turn."""
    import dask.array as da
    import distributed

    client = distributed.get_client()
    workers, shards = sorted(client.nthreads()), []
    for number, part in enumerate(parts):
        sent = client.scatter(part, workers=workers[number % len(workers)], hash=False)
        shards.append(da.from_delayed(sent, part.shape, part.dtype))
    array = da.concatenate(shards).persist()
    distributed.wait(array)
    return array


@contextmanager
def fetched_bytes():
    """Yields a list of the sizes of all the rows that come to the caller."""
    sizes, gather = [], DaskMatrix._gather

    def counted(*arguments):
        parts = list(gather(*arguments))
        sizes.extend(part.nbytes for part in parts)
        return iter(parts)

    with patch.object(DaskMatrix, "_gather", counted):
        yield sizes


def clusters(quick):
    X, y, X_test, y_test = datasets.mnist(1000 if quick else None)
    order = np.argsort(y, kind="stable")
    X, y = X[order], y[order]
    parts = np.split(X, (np.cumsum(SHARES[:-1]) * len(X)).astype(int))
    units = 20 if quick else 200
    fits = {
        "classifier": [AutoencoderClassifier((units, units), random_state=0)],
        "dictionary": [TopKAutoencoder(64 if quick else 2048, 32, n_epochs=2, random_state=0)],
        # It picks its own end, which varies twofold with the seed.
        "denoising layer": [
            SparseAutoencoder(units, masking_noise=0.25, random_state=seed)
            for seed in range(1 if quick else 3)
        ],
    }
    results, alone = [], {}
    for n_workers in 1, 2:
        with cluster_of(n_workers):
            shards = on_workers(parts)
            TopKAutoencoder(4, n_epochs=0.1).fit(shards)  # the workers import the library
            for name, models in fits.items():
                with fetched_bytes() as sizes:
                    seconds = np.mean([timed(model.fit, shards, y)[1] for model in models])
                score = np.mean([model.score(X_test, y_test) for model in models])
                results.append(
                    {
                        "fit": name,
                        "workers": str(n_workers),
                        "score": f"{score:.2%}",
                        "time": duration(seconds),
                        "speed": ratio(alone.setdefault(name, seconds), seconds),
                        "fetched": f"{sum(sizes) / len(models) / 1e6:.0f} MB",
                    }
                )
    print_table(
        f"MNIST ({X.nbytes / 1e6:.0f} MB), sorted by class and cut into six unequal shards. Each "
        "worker has one thread. Scores are test accuracy and variance explained.",
        sorted(results, key=lambda row: row["fit"]),
    )


def main(quick):
    larger_than_memory(quick)
    clusters(quick)


if __name__ == "__main__":
    clusters(quick=False)
