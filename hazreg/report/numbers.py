"""Numbers, P-values and confidence limits as they are printed."""

import math
from bisect import bisect_right

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import BoolArray

NOT_ESTIMABLE = "not estimable"
_DECADES = (1e-3, 1e-2, 0.1, 1.0, 10.0)
_BY_DECADE = ("%.7f", "%.6f", "%.5f", "%.4f", "%.3f", "%.2f")
_SMALLEST_PVALUE = 1e-16
_WIDEST_RATIO = 1e6


def format_value(value: object) -> str:
    """Four significant digits or more, whatever the unit: 0.00001234 never prints as 0.000."""
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    size = math.fabs(value)
    if 1e-4 <= size < 1e9:
        return _BY_DECADE[bisect_right(_DECADES, size)] % value
    if size == 0:
        return "0"
    return "NaN" if math.isnan(size) else f"{value:.3e}"


def format_pvalue(value: object) -> str:
    """A tail probability that is tiny, or has underflowed to 0, is printed as a bound."""
    tiny = isinstance(value, float | np.floating) and value < _SMALLEST_PVALUE
    return f"<{_SMALLEST_PVALUE:g}" if tiny else format_value(value)


def journal_pvalue(p: float) -> str:
    """As journals print it: 0.34, 0.012 or <0.001, and nothing for NaN."""
    if math.isnan(p):
        return ""
    return "<0.001" if p < 0.001 else ">0.99" if p > 0.99 else f"{p:.{3 if p < 0.1 else 2}f}"


def pvalue_phrase(p: float) -> str:
    """Such as "p = 0.012" or "p < 0.001"."""
    text = journal_pvalue(p)
    return f"p {text[0]} {text[1:]}" if text[:1] in "<>" else f"p = {text}"


def uninformative_ratio(lower: ArrayLike, upper: ArrayLike) -> BoolArray:
    """Whether a ratio's limits are over a million-fold apart, as for a level with no events."""
    return np.isinf(upper) | np.greater(np.divide(upper, _WIDEST_RATIO), lower)
