"""The tensors of a .safetensors file, read in parts and without torch."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

_KINDS = {"F": "f", "I": "i", "U": "u"}
_TYPES = {"BF16": "<u2", "BOOL": "?"} | {
    f"{letter}{8 * size}": f"<{kind}{size}"
    for letter, kind in _KINDS.items()
    for size in (1, 2, 4, 8)
}


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor lies. Indexing it reads that part, with bfloat16 widened to float32."""

    path: Path
    start: int
    shape: tuple[int, ...]
    type_name: str

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[np.generic]:
        if self.type_name not in _TYPES:
            raise ValueError(f"it has a tensor of type {self.type_name}, which is not supported.")
        stored = np.memmap(self.path, _TYPES[self.type_name], "r", self.start, self.shape)
        part = np.array(stored[index])
        # NumPy has no bfloat16, which is the upper half of a float32.
        return (part.astype(np.uint32) << 16).view(np.float32) if self.type_name == "BF16" else part

    @property
    def itemsize(self) -> int:
        return 8 if self.type_name.endswith("64") else 4


def list_tensors(path: Path) -> dict[str, StoredTensor]:
    """The file holds the length of a JSON header in 8 bytes, the header, and then the values."""
    try:
        with safe_open(path, "np"):  # it checks the header against the file
            pass
    except SafetensorError as error:
        raise ValueError(f"{path.name} is damaged ({error}).") from error
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    if "saestack_version" in (header.pop("__metadata__", None) or {}):
        raise ValueError("it is a saved model, not data.")
    return {
        name: StoredTensor(path, start + at["data_offsets"][0], tuple(at["shape"]), at["dtype"])
        for name, at in header.items()
    }
