"""Survival regression for people who think in R and work in Python.

The public names are listed in ``__init__.pyi``. Each is imported on first use.
"""

from types import FunctionType
from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    from .core.keywords import with_checked_keywords

    found = _load(name)
    if isinstance(found, FunctionType) and (checked := with_checked_keywords(found)) is not found:
        found, checked.__module__ = checked, "hazreg"  # Where pickle will look for it.
    globals()[name] = found
    return found
