"""Users' files, column encoding, scaling, patches and windows."""

import lazy_loader

# __init__.pyi's names load on first use, so one part doesn't pay for the others' libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
