"""Hand the work to a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from saestack.compute.cluster import as_dask_array, n_threads
from saestack.data.files.table import import_extra

_CONNECT_SECONDS = 10


def connected(address: str | None) -> AbstractContextManager[Any]:
    """Within this, the cluster at `address` is the active one."""
    if address is None:
        return nullcontext()
    return _distributed().Client(address, timeout=_CONNECT_SECONDS)  # type: ignore[no-any-return]


def placed(matrix: Any, address: str | None) -> Any:
    """The matrix, as a Dask array if there is a cluster."""
    return matrix if address is None else as_dask_array(matrix, n_threads())


def in_order(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Map on the cluster, only so far ahead of the caller that results don't pile up."""
    client, ahead = _distributed().get_client(), 2 * n_threads()
    shared = client.submit(lambda: function, pure=False)  # sent once, and not with each task
    pending: deque[Any] = deque()
    for item in items:
        pending.append(client.submit(lambda work, item: work(item), shared, item, pure=False))
        if len(pending) > ahead:
            yield pending.popleft().result()
    yield from client.gather(list(pending))


def _distributed() -> Any:
    return import_extra("distributed", "Clusters", "dask")
