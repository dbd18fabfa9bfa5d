"""Where blocks run: on a pool of threads with BLAS held to one each, or on a torch device."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from saestack.compute import device as devices
from saestack.compute.arrays import Array
from saestack.compute.sparse import SparseBlock

Item = TypeVar("Item")
Result = TypeVar("Result")
Sums = dict[str, Any]
"""Named numbers or arrays that add up over blocks."""

_CACHED_ELEMENTS = 2**17  # one float32 array of a block takes half of a 1 MB cache
_MATMUL_ROWS = 512  # with fewer, a matrix product falls well short of its peak
_DEVICE_ELEMENTS = 2**26
_THREAD_ELEMENTS = 2**17  # less than this is done sooner than another thread wakes


@cache
def _blas() -> Any:
    # Freeing one large array lifts glibc's mmap threshold, after which the blocks'
    # temporaries are reused instead of being mapped and zeroed afresh each time.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController().select(user_api="blas")


def _limit_blas(counts: Sequence[int] = ()) -> None:
    """Set each library's threads, by default to one."""
    for library, count in zip(_blas().lib_controllers, counts or repeat(1), strict=False):
        # For OpenBLAS, threadpoolctl heeds only the first thread to set a limit, until released.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=False)


def _unseen_limit() -> int:
    """threadpoolctl can't see Apple's Accelerate. joblib limits its workers by this variable."""
    limit = os.environ.get("VECLIB_MAXIMUM_THREADS", "")
    return max(1, int(limit) if limit.isdecimal() else os.cpu_count() or 1)


class _BlasGuard:
    """Holds BLAS to one thread while any job runs. The limit is global, so jobs are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._allowed: list[int] = []
        self.jobs: dict[int, int] = {}  # calling thread -> depth of nesting

    @contextmanager
    def held(self) -> Iterator[int]:
        """Yields the number of threads that BLAS was allowed before the first job."""
        libraries, caller = _blas().lib_controllers, threading.get_ident()
        with self._lock:
            if not self.jobs:
                self._allowed = [library.num_threads for library in libraries]
                _limit_blas()
            self.jobs[caller] = self.jobs.get(caller, 0) + 1
        try:
            yield min(self._allowed or [_unseen_limit()])
        finally:
            with self._lock:
                self.jobs[caller] -= 1
                if not self.jobs[caller]:
                    del self.jobs[caller]
                if not self.jobs:
                    _limit_blas(self._allowed)


_guard = _BlasGuard()


def add_up(parts: Iterable[Sums]) -> Sums:
    """Add in order, in place into the first part."""
    remaining = iter(parts)
    total = next(remaining)
    for part in remaining:
        for name, value in part.items():
            total[name] += value
    return total


class Runner:
    """Runs a function over items. Each thread's share is fixed, so sums repeat to the bit."""

    def __init__(
        self, n_threads: int = 1, pool: ThreadPoolExecutor | None = None, device: Any = None
    ) -> None:
        self.n_threads = n_threads if device is None else 1
        self.device = device
        self._host_threads = n_threads
        self._pool = pool

    def __reduce__(self) -> tuple[type["Runner"], tuple[()]]:
        return Runner, ()  # on a cluster's worker, a task has one thread

    def put(self, array: Array) -> Array:
        """A NumPy array, moved to where the work is done."""
        if self.device is None or not isinstance(array, np.ndarray | SparseBlock):
            return array
        return devices.upload(np.asarray(array), self.device)

    def room(self) -> int:
        """The bytes that an array may take without using the host's memory."""
        return 0 if self.device is None else devices.room(self.device)

    def on_host(self) -> "Runner":
        """The runner for work that only NumPy can do."""
        return self if self.device is None else Runner(self._host_threads, self._pool)

    def threads_for(self, n_elements: int, least: int = 0) -> int:
        """Those worth using on arrays of this size. On small ones they only fight for the GIL."""
        return max(1, min(self.n_threads, n_elements // max(_THREAD_ELEMENTS, least)))

    def split(self, n_rows: int, width: int, least: int = 0) -> list[slice]:
        """Cut rows into equal blocks, for work whose widest array has `width` columns.

        A block with a high fixed cost is to have `least` rows, or a quarter of that for a thread.
        """
        if self.device is not None:
            n_blocks = -(-n_rows * width // _DEVICE_ELEMENTS)
        else:
            n_blocks = -(-n_rows // max(least, _MATMUL_ROWS, _CACHED_ELEMENTS // width))
            threads = self.threads_for(n_rows * width, least * width // 4)
            n_blocks = max(threads, n_blocks - n_blocks % threads)
        n_blocks = min(n_blocks, n_rows)
        return [
            slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)
        ]

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        shares = self._share_out(lambda share: [function(item) for item in share], items)
        return [result for share in shares for result in share]

    def sum(self, function: Callable[[Item], Sums], items: Sequence[Item]) -> Sums:
        return add_up(self._share_out(lambda share: add_up(map(function, share)), items))

    def _share_out(
        self, work: Callable[[Sequence[Item]], Result], items: Sequence[Item]
    ) -> list[Result]:
        count = min(self.n_threads, len(items))
        if count <= 1 or self._pool is None:
            return [work(items)]
        shares = _cut(items, count)
        # Jobs that run at the same time divide the cores; the shares, and so the bits, stay.
        own, *others = _cut(shares, max(1, min(count, self.n_threads // len(_guard.jobs))))

        def work_through(group: Sequence[Sequence[Item]]) -> list[Result]:
            return [work(share) for share in group]

        # The copied context carries NumPy's error state into the thread.
        futures = [self._pool.submit(copy_context().run, work_through, group) for group in others]
        try:
            results = work_through(own)
        except BaseException:
            wait(futures)
            raise
        return results + [result for future in futures for result in future.result()]


def _cut(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


@contextmanager
def running(n_jobs: int | None = None, device: Any = None) -> Iterator[Runner]:
    """A runner for the length of one job.

    `n_jobs=None` takes as many threads as BLAS is allowed at this moment, which joblib lowers in
    its workers. Negative numbers count back from there, -1 being all of them.
    """
    opened = nullcontext() if device is None else devices.opened(device)
    with opened as place, _guard.held() as allowed:
        n_jobs = n_jobs or -1
        n_threads = n_jobs if n_jobs > 0 else max(1, allowed + 1 + n_jobs)
        # Some builds of BLAS keep a limit for each thread.
        with ThreadPoolExecutor(max(1, n_threads - 1), "saestack", _limit_blas) as pool:
            yield Runner(n_threads, pool, place)
