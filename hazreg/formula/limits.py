"""The largest formulas and designs that are accepted. docs/limits.md states them for users."""

from ..core.errors import HazregError

CHARACTERS = 300_000
NESTING = 100
TERMS = 25_000
INTERACTION_ORDER = 20
SPECIALS = 100
"""Uses of strata(), offset() and cluster(), and separately of ``.``."""
PRODUCTS = 500_000
"""Pairs of terms crossed while expanding one formula, counting those that repeat."""
COLUMNS = 25_000
CELLS = 1_000_000_000
SEQUENCE = 10_000
"""The length of a vector written in a formula, such as ``1:10``."""
REPEATED_ROWS = 100_000_000
"""The sum of frequency weights, when a function of the user's must summarise the repeated rows."""
BASIS = 200
"""The columns of one spline or polynomial."""


def enforce(size: float, limit: int, what: str, cure: str = "") -> None:
    """Refuse a `size` over `limit`. `what` names the things counted."""
    if size > limit:
        raise HazregError(f"Too many {what}: the limit is {limit:,}. {cure}".strip())


def enforce_design(rows: int, columns: int, cure: str = "") -> None:
    if columns <= COLUMNS and rows * columns <= CELLS:
        return
    enforce(columns, COLUMNS, f"columns in the design ({columns:,})", cure)
    enforce(rows * columns, CELLS, f"cells in the design ({rows:,} by {columns:,})", cure)
