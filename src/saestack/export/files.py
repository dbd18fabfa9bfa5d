"""One way out for every format."""

import io
import os
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from saestack.estimators.base import Estimator
from saestack.export.models import program_of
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
        Whether the file may take ``model.columns_.encode(table, fill=False)`` as its input. Without
        it, a model that reads text or dates, or cuts windows, is refused.
    dtype : {"float64", "float32"}, default="float64"
        For ONNX, the type of the input.
    """
    suffix, contents = Path(path).suffix.lower(), io.BytesIO()  # torch aborts on a full disk
    if suffix not in (".onnx", ".pt2", ".npz", ".mat"):
        raise ValueError(
            f"Can't tell the format of {path} from its suffix. Use .onnx, .pt2 (PyTorch), "
            ".npz (NumPy) or .mat (MATLAB)."
        )
    if suffix != ".onnx" and dtype not in ("float64", np.float64):
        raise ValueError("dtype is for ONNX files only.")
    with atomic_write(path) as temporary:
        if suffix == ".onnx":  # onnx and torch are extras
            from saestack.export.onnx_graph import to_onnx

            contents.write(to_onnx(model, dtype=dtype, encoded=encoded).SerializeToString())
        elif suffix == ".pt2":
            from saestack.export.torch_module import write_pt2

            write_pt2(program_of(model, encoded), contents)
        else:
            (write_npz if suffix == ".npz" else write_mat)(program_of(model, encoded), contents)
        temporary.write_bytes(contents.getbuffer())
