"""A tree of plain data in one safetensors file, with a format version and a checksum."""

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from saestack.storage.atomic import atomic_write
from saestack.storage.tree import Flattener, Objects, Restorer, Tensors

_LEAST_ROOM, _MOST_GROWTH = 2**28, 64  # equal arrays are stored once, so a file grows on loading
_MALFORMED = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError


@dataclass(frozen=True)
class TreeFile:
    """One kind of file, such as "model", and the newest version of it that this release knows."""

    kind: str
    version: int
    objects: Objects | None = None
    release: str = ""

    def write(self, value: Any, path: str | os.PathLike[str]) -> None:
        """Replace ``path`` with the whole of ``value``, or leave it as it was."""
        flat = Flattener(self.objects)
        tree = json.dumps(flat.node(value), allow_nan=False, separators=(",", ":"))
        metadata = {
            "format": f"saestack {self.kind}",
            "format_version": str(self.version),
            "saestack_version": self.release,
            "tree": tree,
            "crc32": _checksum(tree, flat.tensors),
        }
        with atomic_write(path) as temporary:
            temporary.write_bytes(safetensors.numpy.save(flat.tensors, metadata))

    def read(self, path: str | os.PathLike[str]) -> Any:
        """Return what `write` stored, or raise a ValueError that says what is wrong with it."""
        if not Path(path).is_file():
            raise FileNotFoundError(f"There is no {self.kind} file {path}.")
        with Path(path).open("rb") as stream:
            has_header = stream.read(10)[8:] == b'{"'
        try:
            with safe_open(path, framework="np") as file:
                metadata = file.metadata() or {}
                self._check_format(metadata, path)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, TypeError) as error:
            cause = "is cut short or damaged" if has_header else f"is not a saestack {self.kind}"
            raise ValueError(f"{path} {cause} ({error}).") from error
        tree = metadata.get("tree", "")
        if metadata.get("crc32") != _checksum(tree, tensors):
            raise ValueError(f"{path} is damaged: its contents don't match its checksum.")
        room = _LEAST_ROOM + _MOST_GROWTH * Path(path).stat().st_size
        try:
            return Restorer(tensors, room, self.objects).value(json.loads(tree))
        except _MALFORMED as error:
            writer = metadata.get("saestack_version")
            is_ours = writer == self.release
            hint = "" if is_ours else f" It is from saestack {writer}: try that release."
            raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.{hint}") from error

    def _check_format(self, metadata: dict[str, str], path: str | os.PathLike[str]) -> None:
        version = metadata.get("format_version", "")
        if metadata.get("format") != f"saestack {self.kind}" or not version.isdecimal():
            raise ValueError(f"{path} is a safetensors file, but not a saestack {self.kind}.")
        if int(version) > self.version:
            raise ValueError(
                f"{path} is from a newer saestack: it has format version {version}, and this "
                f"release reads up to {self.version}. Upgrade saestack."
            )


def _checksum(tree: str, tensors: Tensors) -> str:
    checksum = zlib.crc32(tree.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].ravel().data, checksum)
    return f"{checksum:08x}"
