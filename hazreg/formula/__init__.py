"""R's formulas: from a string and a table to an outcome and a design matrix."""

from .design import Design, Variable, prepare
from .rows import Rows

__all__ = ["Design", "Rows", "Variable", "prepare"]
