"""Rows sorted by stratum and time, with their groups of ties."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ..compiled import kernel
from ..sorting import counting_sort, sort_times

_BATCH = 64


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


@kernel
def _search_runs(
    values: FloatArray, starts: IntArray, stops: IntArray, limits: FloatArray
) -> IntArray:
    """A batch is bisected in step, so that its waits for memory overlap."""
    found = np.empty((len(starts), limits.shape[1]), dtype=np.int64)
    low, count, limit = np.empty(_BATCH, np.int64), np.empty(_BATCH, np.int64), np.empty(_BATCH)
    for first in range(0, len(starts), _BATCH):
        size = min(_BATCH, len(starts) - first)
        for j in range(limits.shape[1]):
            longest = 0
            for b in range(size):
                i = first + b
                low[b], count[b] = starts[i], stops[i] - starts[i]
                limit[b], longest = limits[i if len(limits) > 1 else 0, j], max(longest, count[b])
            while longest > 1:
                longest -= longest >> 1
                for b in range(size):
                    half = count[b] >> 1
                    place = np.uint64(min(low[b] + half, len(values) - 1))
                    low[b] += half * (values[place] <= limit[b])
                    count[b] -= half
            for b in range(size):
                found[first + b, j] = low[b] + (count[b] > 0 and values[low[b]] <= limit[b])
    return found


def search_strata(
    values: FloatArray, starts: IntArray, strata: IntArray, limits: FloatArray
) -> IntArray:
    """The first place above each of `limits` among the `values` of each of `strata`.

    Those of stratum s ascend from ``starts[s]``. `limits` has a row for each, or one for all.
    """
    limits = np.array(limits, order="C")
    if len(limits) == 1 and len(starts) <= len(strata):
        return _search_runs(values, starts[:-1], starts[1:], limits)[strata]
    return _search_runs(values, starts[strata], starts[strata + 1], limits)
