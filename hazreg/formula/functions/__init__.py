"""The fixed table of functions that a formula may call. Importing a module registers its own."""

from . import arithmetic, bases, conversions, factors, summaries
from .registry import FUNCTIONS, Learnt, Site

__all__ = [
    "FUNCTIONS",
    "Learnt",
    "Site",
    "arithmetic",
    "bases",
    "conversions",
    "factors",
    "summaries",
]
