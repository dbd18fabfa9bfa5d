"""Refuse a job that can't fit in memory, before it starts."""

import sys
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_MOST_LOADED_CELLS = 2**26
_BYTES_FOR_A_CELL = 32  # the table, its features and the rows of a fit, in float64


def require(n_bytes: float, job: str, remedy: str) -> None:
    """Raise a MemoryError unless this process can take `n_bytes` more."""
    free = _free_bytes()
    if n_bytes > free:
        raise MemoryError(
            f"{job} needs about {_size(n_bytes)} of memory, and {_size(free)} is free. {remedy}"
        )


def most_cells() -> float:
    """The values in the largest table that is loaded, where it could be streamed instead."""
    return min(_free_bytes() / _BYTES_FOR_A_CELL, _MOST_LOADED_CELLS)


def _free_bytes() -> float:
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]:
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - taken)
        if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()) != "max":
            free.append(int(text) - used.rss)
    return float(max(min(free), 0))


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
