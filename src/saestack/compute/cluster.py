"""A Dask array as a source of rows. Dask does all the scheduling, and all the retries."""

import ctypes
import io
import os
import pickle
import platform
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from saestack.compute.arrays import Array
from saestack.compute.chunked import MOST_REUSES, Chunked, StreamedRows, Where
from saestack.compute.rows import FEW_ROWS, Batch, Block, Positions, Result, Rows, Step
from saestack.compute.runner import Runner, Sums, running
from saestack.compute.sparse import SparseBlock
from saestack.errors import ParameterError

_FAN_IN = 8
_LEAST_SHARE = 128  # rows of a batch: a worker with fewer steps no sooner, and more noisily
_POOL_CELLS, _POOL_ROWS = 2**26, 2**20  # the most that is dealt to one thread of a worker
_THREADS_TO_COME = 32  # assumed of a cluster that has no workers yet
_MOST_LOAD = 1.25  # times a worker's fair share of the rows
_SHARD_CELLS = 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _dask() -> Any:
    return sys.modules["dask"]  # loaded by whoever made the array


def _client() -> Any:
    return sys.modules["distributed"].get_client()


def n_threads() -> int:
    """The tasks that the active cluster runs at once, or may once it has workers."""
    return sum(_client().nthreads().values()) or _THREADS_TO_COME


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
    return SparseBlock.of(shard) if hasattr(shard, "tocsr") else np.asarray(shard)


def _pick(shard: Any, places: Where) -> NDArray[Any]:
    return np.ascontiguousarray(_as_matrix(shard)[places])


def _run(function: Callable[..., Any], shard: Any, *arguments: Any) -> Any:
    _reuse_freed_memory()
    return function(_as_matrix(shard), *arguments)


def _join(chunks: Sequence[Callable[[], Any]]) -> NDArray[Any]:
    return np.concatenate([chunk() for chunk in chunks])


def _joined(encode: Step, picks: Sequence[NDArray[Any]]) -> Array:
    return encode(np.concatenate(picks))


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


def _computed(tasks: Sequence[Any]) -> list[Any]:
    # The weights are new in each round, so Dask's advice to send large values once doesn't apply.
    with _dask().config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        return list(_dask().compute(*tasks, optimize_graph=False))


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
            _client()
        except (KeyError, ValueError):
            return False
        return True

    @property
    def rows_type(self) -> type[Rows]:
        return ClusterRows if self.is_remote else StreamedRows

    @cached_property
    def _shards(self) -> list[Any]:
        return list(self.array.to_delayed().ravel())

    @cached_property
    def futures(self) -> list[Any]:
        """The shards on the workers. A delayed shard would bring the graph of all the others."""
        self.array = self.array.persist()
        by_key = {each.key: each for each in sys.modules["distributed"].futures_of(self.array)}
        return [by_key[key] for (key,) in self.array.__dask_keys__()]

    def _homes(self) -> dict[Any, list[str]]:
        """The workers that hold each shard, by its key; none while Dask should spread them out."""
        homes, threads = _client().who_has(self.futures), _client().nthreads()
        held = Counter[str]()
        for shard, n_rows in zip(self.futures, self.sizes, strict=True):
            held.update(dict.fromkeys(homes.get(shard.key, ()), n_rows))
        most = _MOST_LOAD * self.shape[0] / max(1, sum(threads.values()))
        return homes if all(held[worker] <= most * n for worker, n in threads.items()) else {}

    def _gather(self, wanted: Mapping[int, Where]) -> Iterator[NDArray[Any]]:
        if not self.is_remote:
            return super()._gather(wanted)
        picks = [_dask().delayed(_pick)(self.futures[i], places) for i, places in wanted.items()]
        return iter(list(_dask().compute(*picks)))

    def send(self, values: Sequence[Any]) -> list[Any]:
        """Put values on the cluster once. Unlike scattered ones, they outlive a lost worker."""
        return list(_client().compute([_dask().delayed(each, traverse=False) for each in values]))

    def tasks(self, function: Callable[[Any, Any], Any], extras: dict[int, Any]) -> list[Any]:
        """The delayed `function(shard, extra)` of each shard that `extras` names, where it lies."""
        shared = _dask().delayed(function, traverse=False)  # sent once, not with each task
        tasks, homes = [], self._homes()
        for number, extra in extras.items():
            shard = self.futures[number]
            # Or Dask would often move a shard to the worker that has `shared`.
            with _dask().annotate(workers=homes.get(shard.key, []), allow_other_workers=True):
                tasks.append(_dask().delayed(_run)(shared, shard, extra))
        return tasks

    def sum(self, function: Callable[[Any, Any], Sums], extras: dict[int, Any]) -> Sums:
        """One round: add up the `tasks`."""
        parts = self.tasks(function, extras)
        while len(parts) > 1:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [_dask().delayed(_total)(*group) for group in groups]
        sums: Sums = _computed(parts)[0]
        return {name: v.copy() if isinstance(v, np.ndarray) else v for name, v in sums.items()}

    def dealt(self, hands: Sequence[Positions], encode: Step, model: Array) -> "DaskMatrix":
        """One shard of rows like `model` for each hand of rising positions, on threads in turn."""
        import dask.array

        client, shards = _client(), []
        threads = sorted((i, worker) for worker, n in client.nthreads().items() for i in range(n))
        for number, hand in enumerate(hands):
            wanted = self.by_chunk(hand)
            picks = client.map(
                _pick, [self.futures[i] for i in wanted], wanted.values(), pure=False
            )
            home = [threads[number % len(threads)][1]] if threads else []
            joined = client.submit(
                partial(_joined, encode), picks, workers=home, allow_other_workers=True, pure=False
            )
            shards.append(dask.array.from_delayed(joined, (len(hand), model.shape[1]), model.dtype))
        return DaskMatrix(dask.array.concatenate(shards))

    def map(self, function: Callable[[Any], Any], shape: Sequence[int], dtype: DTypeLike) -> Any:
        """The lazy array of `function` of each shard. `shape` is that of one row's result."""
        return self.array.map_blocks(
            partial(_run, function),
            chunks=(self.sizes, *((size,) for size in shape)),
            drop_axis=[] if shape else [1],
            meta=np.empty((0, *shape), dtype),
        )


class ClusterRows(StreamedRows):
    """Rows whose shards stay on a cluster's workers. Sums are made there; samples are fetched."""

    x: DaskMatrix

    def __init__(self, *fields: Any, **named: Any) -> None:
        super().__init__(*fields, **named)
        if self.runner.device is not None:
            raise ParameterError("A Dask cluster uses its workers' CPUs, not a device.", "device")

    @cached_property
    def first(self) -> Array:
        # Python 3.11 has one lock for each cached property. This one waits for workers, whose
        # threads may share the process and ask for their own `Rows.first`.
        return self.block(slice(0, 1)).x

    def has_room(self, row_bytes: int) -> bool:
        return False  # a pass never brings the rows to the caller

    def sum(self, function: Callable[[Block], Sums], width: int) -> Sums:
        work = partial(_sum_shard, function, width, self.prepare, self.frozen)
        return self.x.sum(work, self._shard_fields)

    def cached(self) -> Rows:
        if self.index is not None and self.n_rows <= FEW_ROWS:
            return self.held()
        are_most_rows = 2 * self.n_rows > self.x.shape[0]
        if self.frozen and self.n_columns <= self.x.shape[1] and are_most_rows:
            # The workers keep the codes, and spill them to disk if they must.
            encode = partial(_encode_shard, self.prepare, self.frozen)
            codes = DaskMatrix(self.x.map(encode, [self.n_columns], self.first.dtype))
            return replace(self, x=codes, prepare=None, frozen=())
        return self

    def held(self) -> Rows:
        where = slice(None) if self.index is None else self.index
        y, weight = self._beside(where)
        # In one round trip, not one for each block.
        return replace(self, x=self.x[where], y=y, weight=weight, index=None).held()

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        return super().sample(size, rng).held()

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Rows]:
        """Each worker gets a pool from all over the shards, since a shard may hold one class."""
        n_pools = max(1, min(n_threads(), min(size, self.n_rows) // _LEAST_SHARE))
        width = max(self.x.shape[1], self.n_columns)
        pool_size = int(np.clip(_POOL_CELLS // width, FEW_ROWS, _POOL_ROWS))
        encode = partial(_encode_shard, self.prepare, self.frozen)
        while True:
            places, cost = self.x.draw(self.index, n_pools * pool_size, rng)
            positions = places if self.index is None else self.index[places]
            hands = [positions[number::n_pools] for number in range(n_pools)]
            matrix = self.x.dealt(hands, encode, self.first)
            pools = Rows(self.runner, matrix, *self._beside(np.concatenate(hands)))
            has_all = pools.n_rows == self.n_rows
            for _ in count() if has_all else range(min(round(cost), MOST_REUSES)):
                order = rng.permutation(pools.n_rows)
                parts = np.array_split(order, max(1, round(len(order) / size)))
                yield from (pools.take(np.sort(part)) for part in parts)

    def on_each_worker(
        self, work: Callable[[Iterable[Batch]], Result], batches: Iterable[Batch]
    ) -> list[Result]:
        import cloudpickle  # type: ignore[import-untyped]

        whole = self
        matrices: dict[DaskMatrix, int] = {}  # several, if the batches come from several deals

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            """Wherever a batch holds rows of the pools, notes which they are."""

            def persistent_id(self, rows: object) -> _Picked | Rows | None:
                if not isinstance(rows, ClusterRows):
                    return None
                if rows is whole or rows.index is None:  # `work` may ask only for their shape
                    return Rows(Runner(), rows.first)
                matrix = matrices.setdefault(rows.x, len(matrices))
                return _Picked(matrix, rows.x.starts, rows.index, *rows._beside(rows.index))

        Pickler(job := io.BytesIO()).dump((work, list(batches)))
        first, *others = matrices
        extras = {
            number: [number, *(each.futures[number % len(each.sizes)] for each in others)]
            for number in range(len(first.sizes))
        }
        return _computed(first.tasks(partial(_work_on_part, job.getvalue()), extras))

    def _beside(self, where: Where) -> tuple[Array | None, Array | None]:
        """The targets and weights of these rows of `x`, which the caller holds."""
        y, weight = (None if values is None else values[where] for values in (self.y, self.weight))
        return y, weight

    @cached_property
    def _shard_fields(self) -> dict[int, Any]:
        """For each shard that has any of these rows, its part of the other fields."""
        fields, start = {}, 0
        picked = {} if self.index is None else self.x.by_chunk(self.index)
        for number in picked or np.flatnonzero(self.x.sizes).tolist():
            y, weight = self._beside(slice(*self.x.starts[number : number + 2]))
            n_rows = len(picked[number]) if picked else self.x.sizes[number]
            index = None if n_rows == self.x.sizes[number] else picked[number]
            fields[number] = {"y": y, "weight": weight, "index": index, "start": start}
            start += n_rows
        return dict(zip(fields, self.x.send(list(fields.values())), strict=True))


class _Picked(NamedTuple):
    """Rows at rising `positions` in the numbered matrix, whose shards begin at `starts`."""

    matrix: int
    starts: Positions
    positions: Positions
    y: Array | None
    weight: Array | None

    def part(self, number: int, shards: Sequence[Array]) -> Rows:
        """Those that lie in the shard of this number, which `shards` has of each matrix."""
        ends = self.starts[number % (len(self.starts) - 1) :][:2]
        own = slice(*np.searchsorted(self.positions, ends).tolist())
        y, weight = (v if v is None else v[own] for v in (self.y, self.weight))
        x = shards[self.matrix][self.positions[own] - ends[0]]
        return Rows(Runner(), x, y, weight, start=own.start)


def _work_on_part(job: bytes, shard: Array, extra: Sequence[Any]) -> object:
    """Run what `on_each_worker` pickled, on this worker's part of each batch."""
    number, *others = extra

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, rows: _Picked | Rows) -> Rows:
            return rows if isinstance(rows, Rows) else rows.part(number, [shard, *others])

    work, batches = Unpickler(io.BytesIO(job)).load()
    with running(n_jobs=1), np.errstate(all="ignore"):
        return work(batches)


def _sum_shard(
    function: Callable[[Block], Sums],
    width: int,
    prepare: Step | None,
    frozen: tuple[Step, ...],
    shard: Array,
    fields: dict[str, Any],
) -> Sums:
    with running(n_jobs=1) as runner, np.errstate(all="ignore"):
        return Rows(runner, shard, prepare=prepare, frozen=frozen, **fields).sum(function, width)


def _encode_shard(prepare: Step | None, frozen: tuple[Step, ...], shard: Array) -> Array:
    with running(n_jobs=1) as runner, np.errstate(all="ignore"):
        return Rows(runner, shard, prepare=prepare, frozen=frozen).held().x
