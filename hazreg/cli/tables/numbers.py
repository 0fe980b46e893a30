"""Whole columns of text as numbers, with either decimal mark."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf)"
_DECIMAL_COMMA = "-?[0-9]*,([0-9]{1,2}|[0-9]{4,})"
_GROUPED = "[-+]?[1-9][0-9]{{0,2}}(?:[{1} '\u2019][0-9]{{3}})+(?:[{0}][0-9]*)?"
THOUSANDS = {".": _GROUPED.format(".", ","), ",": _GROUPED.format(",", ".")}
"""By decimal mark, a number whose thousands are separated."""


def matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def all_match(cells: Any, pattern: str) -> bool:
    """Whether every cell that is present does. The first few usually settle it."""
    return all(pc.all(matches(part, pattern), min_count=0).as_py() for part in (cells[:99], cells))


def holding(cells: Any, mark: str) -> Any:
    return cells.filter(pc.match_substring(cells, mark))


def usual_mark(columns: list[Any], separator: str | None) -> str | None:
    """The decimal mark that goes with the `separator`, or that the first rows show, if any."""
    if separator in (",", None):
        return "."
    shown = (pc.any(matches(cells[:99], _DECIMAL_COMMA)).as_py() for cells in columns)
    return "," if separator == ";" or any(shown) else None


def without_thousands(cells: Any, mark: str) -> Any:
    bare = pc.replace_substring_regex(cells, f"[^-+0-9{mark}]", "")
    return pc.if_else(matches(cells, THOUSANDS[mark]), bare, cells)


def read_numbers(cells: Any, mark: str = ".") -> NDArray[Any] | None:
    """The numbers, with NaN for null, or None unless each cell is plainly a number."""
    if mark == ",":
        if len(holding(cells, ".")):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if not cells.null_count and all(map(_are_short_integers, (cells[:99], cells))):
        return np.asarray(cells.cast(pa.int64()))  # Floats would merge long identifiers.
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    # Arrow also reads words such as "Nan" and "Infinity".
    finite = pc.is_finite(numbers)
    if pc.all(finite, min_count=0).as_py() or all_match(cells.filter(pc.invert(finite)), PLAIN):
        return np.asarray(numbers)
    return None


def _are_short_integers(cells: Any) -> bool:
    digits = pc.all(pc.ascii_is_decimal(cells)).as_py()
    return digits and pc.max(pc.binary_length(cells)).as_py() < 19
