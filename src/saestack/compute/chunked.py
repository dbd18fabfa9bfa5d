"""A matrix that is stored in chunks of rows, any one row of which costs a whole chunk to read."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from saestack.compute.arrays import Array, Mask
from saestack.compute.rows import FEW_ROWS, Positions, Rows
from saestack.compute.sparse import SparseBlock, stack

Where = slice | Positions

MOST_REUSES = 4
"""The epochs over one pool of rows, before another is read."""
_FEWEST_CHUNKS = 64
_CHUNK_CELLS, _MOST_CHUNK_CELLS = 2**18, 2**24


def streaming_room(matrix: Array) -> int:
    """The bytes that one array may take, in a job on a matrix that is not in memory."""
    return int(np.clip(matrix.shape[0] * matrix.shape[1], 2**24, 2**25))  # a quarter, in float32


def chunk_spans(n_rows: int, width: int, unit: int) -> list[slice]:
    """Cut rows that are stored `unit` together into spans that are worth a read."""
    step = min(unit * max(1, _CHUNK_CELLS // (unit * width)), max(1, _MOST_CHUNK_CELLS // width))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class Chunked:
    """Reads chunks on demand. Each thread keeps its last one, so a pass reads each chunk once."""

    def __init__(
        self, chunks: Sequence[Callable[[], Array]], sizes: Sequence[int], n_columns: int
    ) -> None:
        self.chunks, self.sizes = chunks, sizes
        self.starts = np.cumsum([0, *sizes])
        self.shape = (int(self.starts[-1]), n_columns)
        self._last = threading.local()

    @property
    def rows_type(self) -> type[Rows]:
        return StreamedRows

    def __getitem__(self, where: Where) -> Array:
        if isinstance(where, slice):
            start, stop, step = where.indices(self.shape[0])
            if step == 1:  # views of the chunks
                first, end = np.searchsorted(self.starts, [start + 1, stop])
                spans = {
                    i: slice(max(start - self.starts[i], 0), stop - self.starts[i])
                    for i in range(first - 1, end)
                }
                return self._stacked(spans)
            where = np.arange(start, stop, step)
        elif "at_hand" in vars(self):
            held, rows = self.at_hand
            places = np.searchsorted(held, where).clip(max=len(held) - 1)
            if np.array_equal(held[places], where):
                return rows[places]
        rising, places = np.unique(where, return_inverse=True)
        rows = self._stacked(self.by_chunk(rising))
        return rows if np.array_equal(rising, where) else rows[places]

    def _stacked(self, wanted: Mapping[int, Where]) -> Array:
        parts = list(self._gather({i: places for i, places in wanted.items() if self.sizes[i]}))
        return stack(parts) if parts else np.empty((0, self.shape[1]))

    def take(self, positions: Positions) -> "Chunked":
        """The matrix of the rows at these rising positions. Nothing is read."""
        chunks, sizes = [], []
        for number, places in self.by_chunk(positions).items():
            chunk = self.chunks[number]
            if len(places) < self.sizes[number]:
                is_kept = np.zeros(self.sizes[number], bool)
                is_kept[places] = True
                chunk = partial(_kept, chunk, is_kept)
            chunks.append(chunk)
            sizes.append(len(places))
        return Chunked(chunks, sizes, self.shape[1])

    def by_chunk(self, positions: Positions) -> dict[int, Positions]:
        """Rising positions, as the number of each chunk that has any and their places in it."""
        cuts = np.searchsorted(positions, self.starts)
        return {
            int(i): positions[cuts[i] : cuts[i + 1]] - self.starts[i]
            for i in np.flatnonzero(np.diff(cuts))
        }

    def _gather(self, wanted: Mapping[int, Where]) -> Iterator[Array]:
        for number, places in wanted.items():
            if getattr(self._last, "number", None) != number:
                self._last.number = self._last.rows = None
                self._last.rows, self._last.number = self.chunks[number](), number
            rows = self._last.rows[places]
            yield rows if isinstance(rows, SparseBlock) else np.asarray(rows)

    @cached_property
    def at_hand(self) -> tuple[Positions, Array]:
        """The positions and rows of one random sample, which then serves all smaller ones."""
        size = max(streaming_room(self) // (8 * self.shape[1]), FEW_ROWS)
        positions = self.draw(None, size, np.random.default_rng(0))[0]
        return positions, self[positions]

    def draw(
        self, candidates: Positions | None, size: int, rng: np.random.Generator
    ) -> tuple[Positions, float]:
        """Pick up to `size` of the rising `candidates`, or of all, from a bounded set of chunks.

        The chunks are evenly spaced, so sorted data is fairly represented. Returns the picks'
        places among the candidates, and how many rows must be read for each one.
        """
        cuts = self.starts if candidates is None else np.searchsorted(candidates, self.starts)
        cuts = np.unique(cuts)
        n_chunks = len(cuts) - 1
        count = min(n_chunks, max(_FEWEST_CHUNKS, -(-size * n_chunks // int(cuts[-1]))))
        chosen = ((np.arange(count) + rng.random()) * n_chunks / count).astype(int)
        ends = np.cumsum(cuts[chosen + 1] - cuts[chosen])
        picks = np.sort(rng.choice(ends[-1], min(size, ends[-1]), replace=False))
        picks += (cuts[chosen + 1] - ends)[np.searchsorted(ends, picks, side="right")]
        return picks, float(ends[-1] / len(picks))


class StreamedRows(Rows):
    """Rows of a `Chunked`. One alone is slow to reach, so samples and batches come from pools."""

    x: Chunked

    @property
    def is_sparse(self) -> bool:
        # The sample is dense if any of its chunks is.
        return isinstance(self.first, SparseBlock) and isinstance(self.x.at_hand[1], SparseBlock)

    def cached(self) -> Rows:
        return self.held() if self.has_room(self.first.nbytes) else self  # sparse ones too

    def _spans(self, width: int) -> list[slice]:
        if self.is_sparse:
            return self.runner.split(self.n_rows, width)
        return super()._spans(width)

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        at_hand = self.x.at_hand[0]  # rows that were read already spare a pass over the chunks
        if self.index is not None:
            at_hand = np.flatnonzero(np.isin(self.index, at_hand, kind="table"))
        if len(at_hand) < min(size, FEW_ROWS // 2):
            return super().sample(size, rng)
        return self._pick(at_hand, min(size, len(at_hand)), rng).cached()

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Rows]:
        pool_size = max(self.room // (4 * max(self.x.shape[1], self.n_columns)), FEW_ROWS)
        while True:
            positions, cost = self.x.draw(self.index, pool_size, rng)
            pool = self.take(positions).held()
            if pool.n_rows == self.n_rows:  # it holds them all, and serves for ever
                yield from pool.batches(size, rng)
            for _ in range(min(round(cost), MOST_REUSES)):
                # Copies, so that the last batch doesn't keep its pool beside the next.
                yield from (batch.held() for batch in pool._epoch(size, rng))
            del pool


def _kept(chunk: Callable[[], Array], is_kept: Mask) -> Array:
    return chunk()[is_kept]
