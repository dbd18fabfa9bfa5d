"""The file from which a killed fit resumes."""

import time
import warnings
import zlib
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from saestack.compute.arrays import Array, like, namespace, to_numpy
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.compute.sparse import SparseBlock
from saestack.solvers.problem import State
from saestack.storage.atomic import check_writable
from saestack.storage.treefile import TreeFile

_FILE = TreeFile("checkpoint", 1)
_SAVED = ("seed", "fingerprints", "stages", "frames")
_FREE_TO_CHANGE = ("checkpoint", "device", "n_jobs", "verbose")
_PAUSE_RATIO = 50  # training goes on this many times longer than the last write took


@dataclass
class Checkpoint:
    """The seed, fingerprints of the settings and data, and where each stage so far has got to."""

    path: Path
    seed: int
    fingerprints: dict[str, int] = field(default_factory=dict)
    stages: list[dict[str, Any]] = field(default_factory=list)
    frames: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    """The coordinates, such as the scaling, without which the stages' weights mean nothing."""
    _due: float = 0.0
    _has_warned: bool = False

    @classmethod
    def open(cls, path: Any, estimator: Any, seed: int) -> "Checkpoint":
        """Read the file if there is one. Its seed then replaces `seed`."""
        check_writable(path)
        saved = _FILE.read(path) if Path(path).exists() else {"seed": seed}
        checkpoint = cls(Path(path), **saved)
        checkpoint.match("estimator", type(estimator).__name__)
        for name, value in estimator.get_params(deep=False).items():
            is_generator = isinstance(value, np.random.Generator | np.random.RandomState)
            if name not in _FREE_TO_CHANGE and not is_generator:
                checkpoint.match(name, value)
        return checkpoint

    def match(self, name: str, value: Any) -> None:
        """Record what the fit depends on, or refuse the file if it recorded something else."""
        fingerprint = _fingerprint(value)
        if self.fingerprints.setdefault(name, fingerprint) != fingerprint:
            raise ValueError(
                f"The checkpoint {self.path} is from a fit with other data or settings: {name} "
                "differs. Delete it, or give another path."
            )

    def frame(self, name: str, found: Any) -> dict[str, Any] | None:
        """The fields of the dataclass that was first `found` under this name, if there was one."""
        plain = found and {each.name: _on_host(getattr(found, each.name)) for each in fields(found)}
        return self.frames.setdefault(name, plain)

    def restore(self, number: int, state: State) -> dict[str, Any]:
        """Put `state` where stage `number` had got to, and return the rest of its record."""
        if number >= len(self.stages):
            return {}
        for name, value in self.stages[number]["state"].items():
            setattr(
                state, name, like(value, state.theta) if isinstance(value, np.ndarray) else value
            )
        return self.stages[number]

    def update(self, number: int, state: State, *, at_once: bool = False, **record: Any) -> None:
        began = time.monotonic()
        if at_once or began >= self._due:
            plain = {name: _on_host(value) for name, value in vars(state).items()}
            self.stages[number:] = [{"state": plain, **record}]
            saved = {name: vars(self)[name] for name in _SAVED}
            try:
                _FILE.write(saved, self.path)
            except OSError as error:  # a full disk must not cost the training that it was to keep
                if not self._has_warned:
                    warnings.warn(f"Training goes on without a checkpoint. {error}", stacklevel=2)
                self._has_warned = True
            self._due = began + _PAUSE_RATIO * (time.monotonic() - began)


def _on_host(value: Array) -> Any:
    is_tensor = hasattr(value, "device") and namespace(value) is not np
    return to_numpy(value) if is_tensor else value


def _fingerprint(value: Any) -> int:
    if isinstance(value, Rows):
        return hash((value.n_rows, value.x.shape[1], value.sum(_hash_block, 1)["hash"] % 2**64))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return zlib.crc32(np.ascontiguousarray(value).data)
    if hasattr(value, "coefs_"):
        value = [value.scaling_, *value.coefs_, *value.intercepts_]
    elif is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, each.name) for each in fields(value)]
    if isinstance(value, list | tuple | np.ndarray):
        value = list(map(_fingerprint, value))
    return zlib.crc32(repr(value).encode())


def _hash_block(block: Block) -> Sums:
    """A hash of each value and its place, which adds up alike however the rows are cut."""
    x = block.x.astype(np.float64)
    bits = (x.stored.data if isinstance(x, SparseBlock) else x).view(np.uint64)
    bits = bits ^ (bits >> np.uint64(32))
    if isinstance(x, SparseBlock):
        bits = x.with_values(bits)
    by_row = bits @ _odd_multipliers(0, bits.shape[1])
    by_row ^= by_row >> np.uint64(32)
    return {"hash": int(by_row @ _odd_multipliers(block.start, len(bits)))}


def _odd_multipliers(start: int, count: int) -> Array:
    mixed = np.arange(start + 1, start + count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(29))) | np.uint64(1)
