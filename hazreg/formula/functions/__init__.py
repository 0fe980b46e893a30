"""The fixed table of functions that a formula may call. Importing a module registers its own."""

from . import (
    arithmetic,
    bases,
    contrasts,
    conversions,
    cuts,
    factors,
    penalised,
    splines,
    summaries,
)
from .registry import FUNCTIONS, Learnt, Site

__all__ = [
    "FUNCTIONS",
    "Learnt",
    "Site",
    "arithmetic",
    "bases",
    "contrasts",
    "conversions",
    "cuts",
    "factors",
    "penalised",
    "splines",
    "summaries",
]
