"""Take a model to ONNX, PyTorch, NumPy or MATLAB, and bring one in from MATLAB."""

import lazy_loader

# __init__.pyi's names load on first use, so one format doesn't need the others' libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
