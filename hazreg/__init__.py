"""Survival regression for people who think in R and work in Python.

The public names are listed in ``__init__.pyi``. Each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
