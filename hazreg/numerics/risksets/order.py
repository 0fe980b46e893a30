"""Rows sorted by stratum and time, with their groups of ties."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ..sorting import counting_sort, sort_times


@dataclass(frozen=True, eq=False)
class TimeOrder:
    """A tie is the run of sorted rows that share a stratum and a time; it may be a single row."""

    rows: IntArray
    """The rows, ascending by stratum and then by time."""
    time: FloatArray
    """Their times, in that order."""
    tie_starts: IntArray
    """Tie g is ``rows[tie_starts[g] : tie_starts[g + 1]]``."""
    stratum_ties: IntArray
    """Stratum s has the ties from ``stratum_ties[s]`` up to ``stratum_ties[s + 1]``."""

    @property
    def stratum_starts(self) -> IntArray:
        """Stratum s is ``rows[stratum_starts[s] : stratum_starts[s + 1]]``."""
        return self.tie_starts[self.stratum_ties]


def sort_by_time(time: FloatArray, strata: IntArray | None = None) -> TimeOrder:
    """Sort by `strata`, which are codes from 0, and `time`. Only equal times are tied."""
    return group_ties(*sort_times(time), strata)


def group_ties(rows: IntArray, time: FloatArray, strata: IntArray | None) -> TimeOrder:
    """`sort_by_time` for `rows` that are already in order of their ascending `time`."""
    starts = np.array([0, len(rows)])
    if strata is not None:
        rows, time, starts = counting_sort(rows, time, strata)
    new = np.ones(len(rows) + 1, dtype=bool)
    np.not_equal(time[1:], time[:-1], out=new[1:-1])
    new[starts] = True
    tie_starts = np.flatnonzero(new)
    return TimeOrder(rows, time, tie_starts, np.searchsorted(tie_starts, starts))
