"""Data sets: small bundled tables, and the published splits of larger ones."""

from .bundled import describe, load, names
from .splits import load_split

__all__ = ["describe", "load", "load_split", "names"]
