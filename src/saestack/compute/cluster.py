"""A Dask array as a source of rows. Dask does all the scheduling, and all the retries."""

import ctypes
import os
import platform
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from saestack.compute.chunked import Chunked, SparseMatrix, Where
from saestack.compute.runner import Sums

_FAN_IN = 8
_MOST_LOAD = 1.25  # times a worker's fair share of the rows
_SHARD_CELLS = 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _dask() -> Any:
    return sys.modules["dask"]  # loaded by whoever made the array


@cache
def _reuse_freed_memory() -> None:
    """Give glibc the limits that it would have come to by itself.

    Dask starts its workers with a setting under which each block's temporaries are mapped and
    zeroed afresh.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**26)


def _as_matrix(shard: Any) -> Any:
    return SparseMatrix(shard.tocsr()) if hasattr(shard, "tocsr") else np.asarray(shard)


def _pick(shard: Any, places: Where) -> NDArray[Any]:
    return np.ascontiguousarray(_as_matrix(shard)[places])


def _run(function: Callable[..., Any], shard: Any, *arguments: Any) -> Any:
    _reuse_freed_memory()
    return function(_as_matrix(shard), *arguments)


def _join(chunks: Sequence[Callable[[], Any]]) -> NDArray[Any]:
    return np.concatenate([chunk() for chunk in chunks])


def as_dask_array(matrix: Any, fewest_shards: int = 1) -> Any:
    """A Dask array of a NumPy array or a `Chunked`, whose chunks the workers read themselves."""
    import dask.array

    if isinstance(matrix, DaskMatrix):
        return matrix.array
    n_rows, width = matrix.shape
    n_shards = fewest_shards * -(-n_rows * width // (_SHARD_CELLS * fewest_shards))
    if isinstance(matrix, np.ndarray):
        return dask.array.from_array(matrix, chunks=(-(-n_rows // n_shards), width))
    cuts = np.unique(np.searchsorted(matrix.starts, np.linspace(0, n_rows, n_shards + 1)))
    dtype, shards = matrix[:1].dtype, []
    for first, end in pairwise(cuts):
        rows = _dask().delayed(partial(_join, matrix.chunks[first:end]))()
        shape = (int(matrix.starts[end] - matrix.starts[first]), width)
        shards.append(dask.array.from_delayed(rows, shape, dtype))
    return dask.array.concatenate(shards)


def _total(*parts: Sums) -> Sums:
    # Never in place: a retry may be given the same parts again.
    return {name: sum((part[name] for part in parts[1:]), parts[0][name]) for name in parts[0]}


class DaskMatrix(Chunked):
    """With an active client the shards stay on its workers; without, they are streamed."""

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            array = array.compute_chunk_sizes()
        self.array = array.rechunk({1: -1})
        sizes = self.array.chunks[0]
        super().__init__([partial(self._read, i) for i in range(len(sizes))], sizes, array.shape[1])

    def _read(self, number: int) -> Any:
        return _as_matrix(self._shards[number].compute())

    @cached_property
    def is_remote(self) -> bool:
        try:
            sys.modules["distributed"].get_client()
        except (KeyError, ValueError):
            return False
        return True

    @cached_property
    def _shards(self) -> list[Any]:
        if self.is_remote:
            self.array = self.array.persist()
        return list(self.array.to_delayed(optimize_graph=not self.is_remote).ravel())

    def _homes(self) -> dict[Any, list[str]]:
        """The workers that hold each shard, by its key; none while Dask should spread them out."""
        distributed = sys.modules["distributed"]
        client = distributed.get_client()
        homes, threads = client.who_has(distributed.futures_of(self._shards)), client.nthreads()
        held = Counter[str]()
        for shard, n_rows in zip(self._shards, self.sizes, strict=True):
            held.update(dict.fromkeys(homes.get(shard.key, ()), n_rows))
        most = _MOST_LOAD * self.shape[0] / max(1, sum(threads.values()))
        return homes if all(held[worker] <= most * n for worker, n in threads.items()) else {}

    def _gather(self, wanted: Mapping[int, Where]) -> Iterator[NDArray[Any]]:
        if not self.is_remote:
            return super()._gather(wanted)
        picks = [_dask().delayed(_pick)(self._shards[i], places) for i, places in wanted.items()]
        return iter(list(_dask().compute(*picks)))

    def send(self, values: Sequence[Any]) -> list[Any]:
        """Put values on the cluster once. Unlike scattered ones, they outlive a lost worker."""
        return list(_dask().persist(*(_dask().delayed(value, traverse=False) for value in values)))

    def sum(self, function: Callable[[Any, Any], Sums], extras: dict[int, Any]) -> Sums:
        """One round: add up `function(shard, extra)` over the shards that `extras` names."""
        shared = _dask().delayed(function, traverse=False)  # sent once, not with each task
        parts, homes = [], self._homes()
        for number, extra in extras.items():
            shard = self._shards[number]
            # Or Dask would often move a shard to the worker that has `shared`.
            with _dask().annotate(workers=homes.get(shard.key, []), allow_other_workers=True):
                parts.append(_dask().delayed(_run)(shared, shard, extra))
        while len(parts) > 1:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [_dask().delayed(_total)(*group) for group in groups]
        sums: Sums = parts[0].compute(optimize_graph=False)
        return {name: v.copy() if isinstance(v, np.ndarray) else v for name, v in sums.items()}

    def map(self, function: Callable[[Any], Any], shape: Sequence[int], dtype: DTypeLike) -> Any:
        """The lazy array of `function` of each shard. `shape` is that of one row's result."""
        return self.array.map_blocks(
            partial(_run, function),
            chunks=(self.sizes, *((size,) for size in shape)),
            drop_axis=[] if shape else [1],
            meta=np.empty((0, *shape), dtype),
        )
