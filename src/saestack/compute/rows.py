"""A source of rows: it gives blocks, random samples and batches, and adds up results over them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Array, empty, like, namespace, to_numpy
from saestack.compute.device import is_tensor
from saestack.compute.runner import Runner, Sums
from saestack.compute.sparse import SparseBlock

Batch = TypeVar("Batch")
Result = TypeVar("Result")
Step = Callable[[Array], Array]
Positions = NDArray[np.intp]

FEW_ROWS = 4096
"""This many rows may always be held in memory."""
_MOST_SHUFFLED_ROWS = 2**22
_NON_ZEROS_A_COLUMN, _SPARSE_ELEMENTS = 32, 2**21  # the aim, and the most in a dense array
_FINER_UPLOADS = 16
_OUTSTANDING = 5  # the `_excess` from which a plain sample can't be trusted to show the loss


class Block(NamedTuple):
    """Some rows, their targets and weights (None: none, or all equal), and where they start."""

    x: Array
    y: Array | None = None
    weight: Array | None = None
    start: int = 0

    @property
    def target(self) -> Array:
        """Rows without targets are their own target."""
        return self.x if self.y is None else self.y


class _ByMatrix(type):
    """Lets the matrix choose the class of its rows, also in `dataclasses.replace`."""

    def __call__(cls, runner: Runner, x: object, *fields: object, **named: object) -> Any:
        return type.__call__(getattr(x, "rows_type", Rows), runner, x, *fields, **named)


@dataclass(frozen=True, eq=False)
class Rows(metaclass=_ByMatrix):
    """Rows of `x`, seen through `prepare` (on the host) and then `frozen` (on the device).

    Nothing is computed until a block is asked for, so a subset, a batch, or the codes of frozen
    layers cost no memory. `index` picks rows of `x`, `y` and `weight`; None is all of them.

    This class is for a matrix that reaches any row quickly. One in files or on a cluster names
    a subclass as its `rows_type`, which `Rows(runner, x)` then makes.
    """

    runner: Runner
    x: Any
    y: Array | None = None
    weight: Array | None = None
    prepare: Step | None = None
    frozen: tuple[Step, ...] = ()
    index: Positions | None = None
    room: int = 2**31
    """The bytes that a copy of the rows may take."""
    start: int = 0
    """For one shard on a cluster, the place of its first row in the whole."""

    @property
    def n_rows(self) -> int:
        return int(self.x.shape[0] if self.index is None else len(self.index))

    @cached_property
    def first(self) -> Array:
        """The first row, which shows the width, type and device of every block."""
        return self.block(slice(0, 1)).x

    @property
    def n_columns(self) -> int:
        return int(self.first.shape[1])

    @property
    def is_sparse(self) -> bool:
        """Whether each block's x is a `SparseBlock`."""
        return isinstance(self.x, SparseBlock) and isinstance(self.first, SparseBlock)

    @cached_property
    def total_weight(self) -> Any:
        if self.weight is None:
            return float(self.n_rows)
        return float((self.weight if self.index is None else self.weight[self.index]).sum())

    def has_room(self, row_bytes: int) -> bool:
        """Whether this much may be kept beside the caller for every row, through a pass."""
        size = self.n_rows * row_bytes
        return self.n_rows <= FEW_ROWS or size <= self.room or size <= self.runner.room()

    def block(self, span: slice = slice(None)) -> Block:
        where = span if self.index is None else self.index[span]
        put = self.runner.put
        x = put(self._prepared(self.x[where]))
        for stage in self.frozen:
            x = stage(x)
        y = None if self.y is None else put(self.y[where])
        weight = None if self.weight is None else put(self.weight[where])
        return Block(x, y, weight, self.start + (span.start or 0))

    def sum(self, function: Callable[[Block], Sums], width: int) -> Sums:
        """Add up `function` over all blocks. `width` is that of its widest array."""
        return self.runner.sum(lambda span: function(self.block(span)), self._spans(width))

    def map(self, function: Callable[[Block], Result], width: int) -> list[Result]:
        return self.runner.map(lambda span: function(self.block(span)), self._spans(width))

    def fill(self, out: Array, function: Callable[[Block], Array], width: int) -> Array:
        """Write `function` of each block into the same rows of `out`."""

        def write(block: Block) -> None:
            out[block.start : block.start + len(block.x)] = function(block)

        self.map(write, width)
        return out

    def take(self, positions: Positions) -> "Rows":
        return replace(self, index=positions if self.index is None else self.index[positions])

    def labelled(self, positions: Positions, y: Array, weight: Array | None) -> "Rows":
        """The rows at `positions`, which rise, with a target and a weight for each."""
        rows = self if len(positions) == self.n_rows else self.take(positions)
        if rows.index is not None:
            y, weight = (
                v if v is None else _spread(v, rows.index, self.x.shape[0]) for v in (y, weight)
            )
        return replace(rows, y=y, weight=weight).cached()

    def through(self, stage: Step) -> "Rows":
        """The same rows, seen through one more frozen layer."""
        return replace(self, frozen=(*self.frozen, stage))

    def cached(self) -> "Rows":
        """The same rows, computed once and held on the device if there is room."""
        return self.held() if self.is_sparse or self.has_room(self.first.nbytes) else self

    def held(self) -> "Rows":
        """The same rows, computed and held on the device, whatever room that takes."""
        where = slice(None) if self.index is None else self.index
        y, weight = (
            None if v is None else self.runner.put(v[where]) for v in (self.y, self.weight)
        )
        if self.is_sparse or not (self.prepare or self.frozen or self._is_uploaded):
            x = self.block().x
        else:
            x = empty((self.n_rows, self.n_columns), self.first)
            replace(self, y=None, weight=None).fill(x, lambda block: block.x, self.n_columns)
        return Rows(self.runner, x, y, weight, room=self.room)

    def sample(self, size: int, rng: np.random.Generator) -> "Rows":
        """At most `size` different rows, chosen at random, and held in memory if there is room."""
        return self._pick(self.n_rows, size, rng).cached()

    def balanced_sample(self, size: int, rng: np.random.Generator, *, by_length: bool) -> "Rows":
        """A weighted sample that takes in the rare rows that can rule the loss.

        Those are the heavy ones, and `by_length` also the large ones, as under a squared error.
        """
        if size >= self.n_rows:
            return self.sample(size, rng)
        heavy = self._heavy_weights
        factors = None if heavy is None else _excess(heavy), self._long_rows if by_length else None
        if not (known := [each for each in factors if each is not None]):
            return self.sample(size, rng)
        excess = np.prod(known, axis=0)
        chance = np.minimum(1, excess * (size / excess.sum()))
        chosen = np.flatnonzero(rng.random(self.n_rows) < chance)
        rows = self.take(chosen).cached()
        if rows.index is not None:  # there was no room to hold them
            return self.sample(size, rng)
        weight = like(1 / chance[chosen], rows.x)
        return replace(rows, weight=weight if rows.weight is None else weight * rows.weight)

    def batches(self, size: int, rng: np.random.Generator) -> Iterator["Rows"]:
        """Random batches of about `size` rows without end."""
        while True:
            yield from self._epoch(size, rng)

    def on_each_worker(
        self, work: Callable[[Iterable[Batch]], Result], batches: Iterable[Batch]
    ) -> list[Result]:
        """Each worker's result of `work` on its own part of every batch. Here there is one.

        A batch is anything that holds rows from `batches`. On a cluster `work` is pickled.
        """
        return [work(batches)]

    def _prepared(self, raw: Array) -> Array:
        if self.prepare is None:
            return raw
        if self.runner.device is None:
            return self.prepare(raw)
        # A device's blocks are large, and the host's threads have nothing else to do.
        return Rows(self.runner.on_host(), raw, prepare=self.prepare).held().x

    @property
    def _is_uploaded(self) -> bool:
        """Whether each block is copied to a device."""
        return self.runner.device is not None and not is_tensor(self.x)

    def _pick(self, among: int | Positions, size: int, rng: np.random.Generator) -> "Rows":
        if size >= self.n_rows:
            return self
        return self.take(np.sort(rng.choice(among, size, replace=False)))

    def _epoch(self, size: int, rng: np.random.Generator) -> Iterator["Rows"]:
        count = max(1, round(self.n_rows / size))
        heavy = self._heavy_weights if count > 1 else None
        if self.n_rows > _MOST_SHUFFLED_ROWS and heavy is None:  # few will be seen twice
            return (self.take(np.sort(rng.integers(self.n_rows, size=size))) for _ in range(count))
        order, weight = shuffled(self.n_rows, heavy, rng), self.weight if heavy is None else None
        order = order if self.index is None else self.index[order]
        if all(field is None or is_tensor(field) for field in (self.x, self.y, self.weight)):
            order = self.runner.put(order)  # once, and not with each batch
        cuts = (self.n_rows * i // count for i in range(count + 1))
        return (replace(self, index=order[a:b], weight=weight) for a, b in pairwise(cuts))

    def _spans(self, width: int) -> list[slice]:
        if self.is_sparse and width < self.n_columns:
            # A block pays for a whole gradient, so it must have several non-zeros a column.
            least = _NON_ZEROS_A_COLUMN * self.x.size // max(self.x.stored.nnz, 1)
            return self.runner.split(self.n_rows, width, min(least, _SPARSE_ELEMENTS // width))
        # Uploads are cut finer, so that the host makes one while the device works on another.
        n_inputs = self.x.shape[1] * (_FINER_UPLOADS if self._is_uploaded else 1)
        return self.runner.split(self.n_rows, max(width, n_inputs))

    @cached_property
    def _heavy_weights(self) -> Array | None:
        """The rows' weights on the host, or None if none stands out."""
        if self.weight is None:
            return None
        weight = to_numpy(self.weight if self.index is None else self.weight[self.index])
        return None if _excess(weight) is None else weight.astype(np.float64)

    @cached_property
    def _long_rows(self) -> Array | None:
        """The `_excess` of the rows' squared lengths."""
        if self.prepare or self.frozen or self.is_sparse or not self.has_room(32):
            return None  # not in memory: a pass would cost too much
        einsum = namespace(self.first).einsum
        parts = self.map(lambda block: to_numpy(einsum("ij,ij->i", block.x, block.x)), 1)
        return _excess(np.concatenate(parts))


def shuffled(n_rows: int, weight: Array | None, rng: np.random.Generator) -> Positions:
    """One epoch's order. Each row comes once, or as often as its `weight` says, and then has none.

    Most plain batches would lack the few heavy rows, and a bounded step can't make up for that.
    """
    order = rng.permutation(n_rows)
    if weight is None:
        return order
    ends = np.cumsum(weight)  # systematic resampling
    return np.asarray(np.searchsorted(ends, (order + rng.random()) / n_rows * ends[-1]))


def _excess(sizes: Array) -> Array | None:
    """Each size over an ordinary large one, or None if none stands out."""
    sizes = sizes.astype(np.float64)
    excess = np.maximum(1, sizes / (2 * sizes.mean() + 1e-300))
    return excess if excess.max() > _OUTSTANDING else None


def _spread(values: Array, positions: Positions, n_rows: int) -> Array:
    spread = np.zeros((n_rows, *values.shape[1:]), values.dtype)
    spread[positions] = values
    return spread
