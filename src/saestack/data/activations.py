"""A network's activations as people have them: tensors, bfloat16, and batches of sequences."""

import os
from typing import Any

import numpy as np

from saestack.compute.device import is_tensor
from saestack.data.sources import in_chunks
from saestack.data.stored import open_matrix


def on_host(X: Any) -> Any:
    """A torch tensor, from any device, as a NumPy array, and any bfloat16 as float32."""
    is_bfloat16 = str(getattr(X, "dtype", "")).endswith("bfloat16")
    if is_tensor(X):
        X = X.detach().cpu()
        return (X.float() if is_bfloat16 else X).numpy(force=True)
    return X.astype(np.float32) if is_bfloat16 else X


def by_last_axis(X: Any, width: int | None = None) -> object:
    """X with a row for each place along all its other axes, if such rows have this `width`."""
    rows = X = on_host(X)
    if isinstance(X, str | os.PathLike):
        rows = open_matrix(X, layout="cube")
    elif len(getattr(X, "shape", ())) > 2 and 0 not in X.shape:
        reshapes = hasattr(X, "reshape")
        rows = X.reshape(-1, X.shape[-1]) if reshapes else in_chunks(X, len(X.shape) - 1)
    return rows if width is None or getattr(rows, "shape", ())[-1:] == (width,) else X
