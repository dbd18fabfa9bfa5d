"""Sparse and stacked autoencoders: learn features from unlabelled data, fast, on a laptop."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, so that `saestack --help` is instant.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("data", "export", "plots")]
