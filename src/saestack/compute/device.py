"""A torch device: opening it, the room that it has, and copying to it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from saestack.compute.arrays import Array
from saestack.errors import ParameterError

if TYPE_CHECKING:
    import torch

_PINNED_BYTES = 2**26  # torch keeps pinned memory for reuse, so only blocks get it


@contextmanager
def opened(name: "str | torch.device") -> Iterator["torch.device"]:
    """The device of that name, for the length of one job."""
    try:
        import torch
    except ImportError as error:
        raise ImportError(f"device={name!r} needs PyTorch: install the 'torch' extra.") from error
    try:
        device = torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        message = f"device={name!r} is not available ({reason}). Use device=None to run on the CPU."
        raise ParameterError(message, "device") from error
    try:
        yield device
    except NotImplementedError as error:
        message = (
            f"PyTorch {torch.__version__} can't do all of this on device={name!r}. Upgrade it "
            "(top-k dictionaries on 'mps' need 2.10), or use device=None to run on the CPU."
        )
        raise ParameterError(message, "device") from error


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_cuda(device: "torch.device") -> bool:
    import torch

    return device.type == "cuda" and torch.cuda.is_available()


def room(device: "torch.device") -> int:
    """The bytes that one more array may take: most of what is free, if the device tells."""
    import torch

    if not _is_cuda(device):
        return 0 if device.type == "cpu" else 2**31
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(0.7 * (torch.cuda.mem_get_info(device)[0] + reusable))


def upload(array: Array, device: "torch.device") -> Array:
    """A NumPy array as a tensor. On CUDA the host goes on while the copy waits its turn."""
    import torch

    if device.type == "mps" and array.dtype == np.float64:
        raise ParameterError("Apple's GPUs have no float64. Use dtype='float32'.", "dtype")
    tensor = torch.from_numpy(np.require(array, requirements=("C", "W")))
    if _is_cuda(device) and tensor.nbytes <= _PINNED_BYTES:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
