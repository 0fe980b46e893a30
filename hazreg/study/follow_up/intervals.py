"""(start, stop] intervals as arrays: cutting them at fixed times, and ordering them by subject."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.timefix import TIE_RATIO

MAX_ROWS = 200_000_000
_ROUNDING = 1e-12


class Pieces(NamedTuple):
    row: IntArray
    """The interval that each piece is part of."""
    band: IntArray
    """How many cuts come at or before its start."""
    start: FloatArray
    stop: FloatArray
    is_last: BoolArray


def rounded_up(times: FloatArray) -> FloatArray:
    """The latest times that differ from these by rounding error alone, as 0.8 from 0.1 + 0.7."""
    return times * (1 + np.sign(times) * _ROUNDING)


def same_time(one: FloatArray, other: FloatArray, followed: FloatArray | float) -> BoolArray:
    """Whether two times of a subject who was `followed` so long differ by rounding error alone.

    Times on a calendar are large, so there the error is measured against the follow-up.
    """
    size = np.minimum(np.abs(one), np.abs(other))
    with np.errstate(invalid="ignore"):  # A time may be infinite.
        return np.abs(one - other) <= np.maximum(
            TIE_RATIO * np.minimum(size, followed), _ROUNDING * size
        )


def cut_intervals(start: FloatArray, stop: FloatArray, cuts: FloatArray) -> Pieces:
    """Cut each interval at the ascending `cuts` that are inside it by more than rounding error."""
    first = np.searchsorted(cuts * (1 - np.sign(cuts) * _ROUNDING), start, "right")
    last = np.searchsorted(rounded_up(cuts), stop, "left")
    row, band, ends = ranges(first, np.maximum(last - first, 0) + 1)
    starts, stops = np.append(np.nan, cuts)[band], np.append(cuts, np.nan)[band]
    starts[np.append(0, ends)[:-1]], stops[ends - 1] = start, stop
    is_last = np.zeros(len(row), dtype=bool)
    is_last[ends - 1] = True
    return Pieces(row, band, starts, stops, is_last)


def ranges(first: IntArray, count: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """`count[i]` numbers from `first[i]` on: each one's i, the numbers, and where each run ends."""
    if (total := int(count.sum())) > MAX_ROWS:
        raise HazregError(
            f"That would make {total:,} rows, and the limit is {MAX_ROWS:,}. Use fewer times."
        )
    ends, row = np.cumsum(count), np.repeat(np.arange(len(count)), count)
    return row, np.arange(total) + (first + count - ends)[row], ends


def moments(subject: IntArray, time: FloatArray) -> NDArray[np.complex128]:
    """Keys that sort by subject and then by time, as NumPy orders complex numbers."""
    keys = np.empty(len(subject), dtype=np.complex128)
    keys.real, keys.imag = subject, time
    return keys


def in_order(
    subject: IntArray, start: FloatArray, stop: FloatArray, ids: pd.Index
) -> tuple[IntArray, FloatArray]:
    """The order of rows by subject and time, and their starts in that order.

    A start within rounding error of the stop before it becomes that time. Empty and overlapping
    intervals are refused.
    """
    order = np.argsort(moments(subject, start), kind="stable")
    subject, start, stop = subject[order], start[order], stop[order]

    def refuse(at: Any, fault: str) -> HazregError:
        return HazregError(
            f"The subject with id {ids[subject[[at]]].tolist()[0]!r} has the interval "
            f"({start[at]:g}, {stop[at]:g}], which {fault}. Correct it, or leave the subject out."
        )

    followed = np.bincount(subject, stop - start)[subject[1:]]
    joined = (np.diff(subject) == 0) & same_time(stop[:-1], start[1:], followed)
    start[1:][joined] = stop[:-1][joined]
    if (empty := ~((start < stop) & np.isfinite(stop - start))).any():
        raise refuse(empty.argmax(), "needs a known, finite start and a later stop")
    if (overlaps := (np.diff(subject) == 0) & (stop[:-1] > start[1:])).any():
        raise refuse(overlaps.argmax() + 1, "overlaps an earlier one")
    return order, start


def sorted_times(keyword: str, given: Any) -> FloatArray:
    """The distinct values of a keyword that takes one time or several."""
    times = np.atleast_1d(given)
    if times.dtype.kind not in "iuf" or times.ndim != 1 or np.isnan(times).any():
        raise HazregError(
            f"{keyword} must be a number or a list of numbers, on the time scale of the outcome, "
            f"not {given!r:.80}."
        )
    return np.unique(times).astype(np.float64)
