"""A Dask array as a source of rows. Dask does all the scheduling, and all the retries."""

import ctypes
import io
import os
import pickle
import platform
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import count, pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from saestack.compute.arrays import Array
from saestack.compute.chunked import MOST_REUSES, Chunked, StreamedRows, Where
from saestack.compute.rows import FEW_ROWS, Batch, Block, Positions, Result, Rows, shuffled
from saestack.compute.runner import Runner, Sums, running
from saestack.compute.sparse import SparseBlock, stack
from saestack.errors import ParameterError

if TYPE_CHECKING:
    from distributed import Future

_FAN_IN = 8
_GLIMPSED_ROWS = 256
_LEAST_SHARE = 128  # rows of a batch: a worker with fewer steps no sooner, and more noisily
_POOL_CELLS, _POOL_ROWS = 2**26, 2**20  # the most that is dealt to one thread of a worker
_THREADS_TO_COME = 32  # assumed of a cluster that has no workers yet
_MOST_LOAD = 1.25  # times a worker's fair share of the rows
_SHARD_CELLS = 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _client() -> Any:
    return sys.modules["distributed"].get_client()  # loaded by whoever made the client


def _delayed(value: object) -> Any:
    return sys.modules["dask"].delayed(value, traverse=False)


def _computed(tasks: Sequence[object]) -> list[Any]:
    dask = sys.modules["dask"]
    # The weights are new in each round, so Dask's advice to send large values once doesn't apply.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        return list(dask.compute(*tasks, optimize_graph=False))


def n_threads() -> int:
    """The tasks that the active cluster runs at once, or may once it has workers."""
    return sum(_client().nthreads().values()) or _THREADS_TO_COME


def as_dask_array(matrix: Array, fewest_shards: int = 1) -> Any:
    """A Dask array of rows in memory, or of a `Chunked`, which the workers read themselves."""
    import dask.array

    if isinstance(matrix, DaskMatrix):
        return matrix.array
    n_rows, width = matrix.shape
    n_shards = fewest_shards * -(-n_rows * width // (_SHARD_CELLS * fewest_shards))
    if not isinstance(matrix, Chunked):
        whole = matrix.stored if isinstance(matrix, SparseBlock) else matrix
        return dask.array.from_array(whole, chunks=(-(-n_rows // n_shards), width), asarray=False)
    cuts = np.unique(np.searchsorted(matrix.starts, np.linspace(0, n_rows, n_shards + 1)))
    dtype, shards = matrix[:1].dtype, []
    for first, end in pairwise(cuts):
        rows = _delayed(partial(_read_all, matrix.chunks[first:end]))()
        shape = (int(matrix.starts[end] - matrix.starts[first]), width)
        shards.append(dask.array.from_delayed(rows, shape, dtype))
    return dask.array.concatenate(shards)


class DaskMatrix(Chunked):
    """With an active client the shards stay on its workers; without, they are streamed."""

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            array = array.compute_chunk_sizes()
        self.array = array.rechunk({1: -1})
        sizes = self.array.chunks[0]
        super().__init__([partial(self._read, i) for i in range(len(sizes))], sizes, array.shape[1])

    def glimpse(self) -> Array:
        """Some rows from all over the largest shard, which alone is computed."""
        number = int(np.argmax(self.sizes))
        stride = max(1, self.sizes[number] // _GLIMPSED_ROWS)
        return _as_matrix(self.array.blocks[number][::stride].compute())

    def _read(self, number: int) -> Array:
        return _as_matrix(self._shards[number].compute())

    @cached_property
    def rows_type(self) -> type[Rows]:
        try:
            _client()
        except (KeyError, ValueError):
            return StreamedRows
        return ClusterRows

    @cached_property
    def _shards(self) -> list[Any]:
        return list(self.array.to_delayed().ravel())

    @cached_property
    def futures(self) -> list["Future[Array]"]:
        """The shards on the workers. A delayed shard would bring the graph of all the others."""
        self.array = self.array.persist()
        by_key = {each.key: each for each in sys.modules["distributed"].futures_of(self.array)}
        return [by_key[key] for (key,) in self.array.__dask_keys__()]

    def picks(self, wanted: Mapping[int, Where]) -> list["Future[Array]"]:
        """Some rows of each of the numbered shards, left on the workers."""
        shards = [self.futures[number] for number in wanted]
        return list(_client().map(_pick, shards, wanted.values(), pure=False))

    def _gather(self, wanted: Mapping[int, Where]) -> Iterator[Array]:
        if self.rows_type is ClusterRows:
            yield from _client().gather(self.picks(wanted))
        else:
            yield from super()._gather(wanted)

    def _homes(self) -> dict[object, list[str]]:
        """The workers that hold each shard, by its key; none while Dask should spread them out."""
        homes, threads = _client().who_has(self.futures), _client().nthreads()
        held = Counter[str]()
        for shard, n_rows in zip(self.futures, self.sizes, strict=True):
            held.update(dict.fromkeys(homes.get(shard.key, ()), n_rows))
        most = _MOST_LOAD * self.shape[0] / max(1, sum(threads.values()))
        return homes if all(held[worker] <= most * n for worker, n in threads.items()) else {}

    def sum(self, function: Callable[[Array, Any], Sums], extras: Mapping[int, object]) -> Sums:
        """Add up `function(shard, extra)` over the shards that `extras` names, where they lie."""
        shared = _delayed(function)  # sent once to each worker, and not with each shard's task
        homes, parts = self._homes(), []
        for number, extra in extras.items():
            shard = self.futures[number]
            parts.append(_task(homes.get(shard.key, []), shared, shard, extra))
        while len(parts) > 1:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [_delayed(_total)(*group) for group in groups]
        sums: Sums = _computed(parts)[0]
        return {name: v.copy() if isinstance(v, np.ndarray) else v for name, v in sums.items()}

    def map(
        self, function: Callable[[Array], Array], shape: Sequence[int], dtype: DTypeLike
    ) -> Any:
        """The lazy array of `function` of each shard. `shape` is that of one row's result."""
        return self.array.map_blocks(
            partial(_on_shard, function),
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
        return self.x.sum(partial(_sum_shard, self._view, function, width), self._shard_fields)

    def cached(self) -> Rows:
        if self.index is not None and self.n_rows <= FEW_ROWS:
            return self.held()
        are_most_rows = 2 * self.n_rows > self.x.shape[0]
        if self.frozen and self.n_columns <= self.x.shape[1] and are_most_rows:
            # The workers keep the codes, and spill them to disk if they must.
            codes = self.x.map(partial(_encoded, self._view), [self.n_columns], self.first.dtype)
            return replace(self, x=DaskMatrix(codes), prepare=None, frozen=())
        return self

    def held(self) -> Rows:
        where = slice(None) if self.index is None else self.index
        y, weight = self._beside(where)
        # In one round trip, not one for each block.
        return replace(self, x=self.x[where], y=y, weight=weight, index=None).held()

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        return super().sample(size, rng).held()

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Rows]:
        """Each thread gets a pool from all over the shards, since a shard may hold one class."""
        n_pools = max(1, min(n_threads(), min(size, self.n_rows) // _LEAST_SHARE))
        width = max(self.x.shape[1], self.n_columns)
        pool_size = int(np.clip(_POOL_CELLS // width, FEW_ROWS, _POOL_ROWS))
        heavy = self._heavy_weights
        while True:
            places, cost = self.x.draw(self.index, n_pools * pool_size, rng)
            positions = places if self.index is None else self.index[places]
            hands = [positions[number::n_pools] for number in range(n_pools)]
            weights = [None if heavy is None else heavy[places[i::n_pools]] for i in range(n_pools)]
            deal, n_batches = self._deal(hands), max(1, round(len(positions) / size))
            has_all = len(positions) == self.n_rows
            for _ in count() if has_all else range(min(round(cost), MOST_REUSES)):
                orders = map(partial(shuffled, rng=rng), map(len, hands), weights)
                epochs = (np.array_split(order, n_batches) for order in orders)
                for parts in zip(*epochs, strict=True):
                    yield cast(Rows, _DealtBatch(deal, parts))

    def on_each_worker(
        self, work: Callable[[Iterable[Batch]], Result], batches: Iterable[Batch]
    ) -> list[Result]:
        job = _BatchPickler(stream := io.BytesIO())
        job.dump(list(batches))
        on_part = partial(_work_on_part, work, stream.getvalue())
        tasks = []
        for number, home in enumerate(job.deals[0].homes):
            pools = [deal.pools[number % len(deal.pools)] for deal in job.deals]
            tasks.append(_task(home, on_part, number, pools))
        return _computed(tasks)

    def _deal(self, hands: Sequence[Positions]) -> "_Deal":
        """Make a pool of the rows at each hand of rising positions, on the threads in turn."""
        client, deal = _client(), _Deal([], [])
        threads = sorted((i, worker) for worker, n in client.nthreads().items() for i in range(n))
        for number, hand in enumerate(hands):
            deal.homes.append([threads[number % len(threads)][1]] if threads else [])
            place = {"workers": deal.homes[-1], "allow_other_workers": True, "pure": False}
            picks = self.x.picks(self.x.by_chunk(hand))
            y, weight = self._beside(hand)
            pool = partial(_pool, self._view, y, weight if self._heavy_weights is None else None)
            deal.pools.append(client.submit(pool, picks, **place))
        return deal

    @property
    def _view(self) -> Callable[..., Rows]:
        """What makes rows like these of a shard, on its worker."""
        return partial(Rows, Runner(), prepare=self.prepare, frozen=self.frozen)

    def _beside(self, where: Where) -> tuple[Array | None, Array | None]:
        """The targets and weights of these rows of `x`, which the caller holds."""
        y, weight = (None if values is None else values[where] for values in (self.y, self.weight))
        return y, weight

    @cached_property
    def _shard_fields(self) -> dict[int, "Future[dict[str, object]]"]:
        """For each shard that has any of these rows, its part of the other fields."""
        fields, start = {}, 0
        picked = {} if self.index is None else self.x.by_chunk(self.index)
        for number in picked or np.flatnonzero(self.x.sizes).tolist():
            y, weight = self._beside(slice(*self.x.starts[number : number + 2]))
            n_rows = len(picked[number]) if picked else self.x.sizes[number]
            index = None if n_rows == self.x.sizes[number] else picked[number]
            fields[number] = _delayed({"y": y, "weight": weight, "index": index, "start": start})
            start += n_rows
        # Sent once. Unlike scattered values, computed ones outlive a lost worker.
        return dict(zip(fields, _client().compute(list(fields.values())), strict=True))


@dataclass(frozen=True, eq=False)
class _Deal:
    """Pools of rows, each an (x, y, weight), and the worker that each was sent to."""

    pools: list["Future[tuple[Array, ...]]"]
    homes: list[list[str]]


@dataclass(frozen=True)
class _DealtBatch:
    """Stands in for the `Rows` of a batch until it reaches the workers: some of each pool."""

    deal: _Deal
    parts: Sequence[Positions]

    @property
    def n_rows(self) -> int:
        return sum(map(len, self.parts))


class _BatchPickler(pickle.Pickler):
    """Wherever a batch holds dealt rows, notes which they are."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.deals: list[_Deal] = []

    def persistent_id(self, rows: object) -> tuple[int, Sequence[Positions]] | None:
        if not isinstance(rows, _DealtBatch):
            return None
        if rows.deal not in self.deals:
            self.deals.append(rows.deal)
        return self.deals.index(rows.deal), rows.parts


def _task(home: list[str], function: object, *arguments: object) -> object:
    """A delayed call that prefers the workers in `home`, or Dask would often move the rows."""
    with sys.modules["dask"].annotate(workers=home, allow_other_workers=True):
        return _delayed(_run)(function, *arguments)


# The rest runs on the workers.


def _run(function: Callable[..., Result], *arguments: object) -> Result:
    _reuse_freed_memory()
    with running(n_jobs=1), np.errstate(all="ignore"):
        return function(*arguments)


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


def _as_matrix(shard: Array) -> Array:
    return SparseBlock.of(shard) if hasattr(shard, "tocsr") else np.asarray(shard)


def _on_shard(function: Callable[[Array], Array], shard: Array) -> Array:
    return _run(function, _as_matrix(shard))


def _read_all(chunks: Sequence[Callable[[], Array]]) -> Array:
    return np.concatenate([chunk() for chunk in chunks])


def _pick(shard: Array, places: Where) -> Array:
    return _as_matrix(shard)[places]


def _total(*parts: Sums) -> Sums:
    # Never in place: a retry may be given the same parts again.
    return {name: sum((part[name] for part in parts[1:]), parts[0][name]) for name in parts[0]}


def _sum_shard(
    view: Callable[..., Rows],
    function: Callable[[Block], Sums],
    width: int,
    shard: Array,
    fields: dict[str, object],
) -> Sums:
    return view(_as_matrix(shard), **fields).sum(function, width)


def _encoded(view: Callable[..., Rows], x: Array) -> Array:
    return view(x).held().x


def _pool(
    view: Callable[..., Rows], y: Array | None, weight: Array | None, picks: Sequence[Array]
) -> tuple[Array, ...]:
    return _run(_encoded, view, stack(picks)), y, weight  # a tuple, whose size Dask can tell


def _work_on_part(
    work: Callable[[list[Batch]], Result], job: bytes, number: int, pools: list[tuple[Array, ...]]
) -> Result:
    """`work` on this thread's part of each of the batches that a `_BatchPickler` wrote."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, dealt: tuple[int, Sequence[Positions]]) -> Rows:
            deal, parts = dealt
            own = number % len(parts)
            start = sum(map(len, parts[:own]))  # so that each thread draws other noise
            x, y, weight = pools[deal]
            return Rows(Runner(), x, y, weight, index=parts[own], start=start)

    return work(Unpickler(io.BytesIO(job)).load())
