"""One way out for every format."""

import io
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from numpy.typing import DTypeLike

from saestack.estimators.base import Estimator
from saestack.export.weights import write_mat, write_npz
from saestack.storage.atomic import atomic_write


def export(
    model: Estimator,
    path: str | os.PathLike[str],
    *,
    encoded: bool = False,
    dtype: DTypeLike = "float64",
) -> None:
    """Write a fitted model, with its scaling, to a file that is used without saestack.

    Parameters
    ----------
    model : fitted estimator
    path : path
        Its suffix picks the format: ".onnx", ".pt2" for ``torch.export.load``, or ".npz" and
        ".mat", which hold the weights and the lines of `to_code`.
    encoded : bool, default=False
        Whether the file may take its input already encoded. Without it, a model that reads text
        or dates, or cuts windows, is refused.
    dtype : {"float64", "float32"}, default="float64"
        For ONNX, the type of the input.
    """
    write, contents = _writer(path, dtype), io.BytesIO()
    with atomic_write(path) as temporary:
        write(model, contents, encoded)  # in memory, since torch aborts the process on a full disk
        temporary.write_bytes(contents.getbuffer())


def _writer(
    path: str | os.PathLike[str], dtype: DTypeLike
) -> Callable[[Estimator, IO[bytes], bool], None]:
    """onnx and torch are extras, so each is imported only for its own format."""
    match Path(path).suffix.lower():
        case ".onnx":
            from saestack.export.onnx_graph import write_onnx

            return partial(write_onnx, dtype=dtype)
        case ".pt2" | ".npz" | ".mat" if dtype != "float64":
            raise ValueError("dtype is for ONNX files only.")
        case ".pt2":
            from saestack.export.torch_module import write_program

            return write_program
        case ".npz":
            return write_npz
        case ".mat":
            return write_mat
    raise ValueError(
        f"Can't tell the format of {path} from its suffix. Use .onnx, .pt2 (PyTorch), "
        ".npz (NumPy) or .mat (MATLAB)."
    )
