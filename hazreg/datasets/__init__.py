"""Data sets."""

from .splits import load_split

__all__ = ["load_split"]
