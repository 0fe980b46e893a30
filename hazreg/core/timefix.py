"""Tie the times that differ only by rounding error, as R's ``timefix`` does."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .arrays import BoolArray, FloatArray
from .errors import HazregError
from .surv import Surv

TIE_TOLERANCE = float(np.sqrt(np.finfo(np.float64).eps))
TIE_RATIO = 1e-9  # Above the error of a day found as the difference of two dates in years.


def is_not_before(later: FloatArray, earlier: FloatArray) -> BoolArray:
    """``later >= earlier``, allowing for rounding error in times that have not been tied."""
    return later >= earlier - TIE_RATIO * np.abs(earlier)


def tie_sorted_times(times: FloatArray) -> FloatArray:
    """Ascending `times`, with each run that differs only by rounding set to its smallest value.

    As under R's ``timefix``, neighbours are tied if their gap is at most 1.5e-8 of the mean
    distinct time. Unlike there, no gap is small in itself, so the unit of time changes nothing;
    and the mean counts for at most ten medians, so one huge time cannot tie the rest.
    The same array comes back if nothing changes.
    """
    gaps = np.diff(times)
    rises = gaps > 0
    if not (rises & (gaps <= TIE_TOLERANCE * times[-1:])).any():
        return times
    distinct = times[np.concatenate([[True], rises])]
    scale = min(distinct.mean(), 10 * distinct[(len(distinct) - 1) // 2])
    apart = gaps > TIE_TOLERANCE * scale
    return times if np.array_equal(apart, rises) else _first_of_runs(times, apart)


def tie_sorted_in_proportion(times: FloatArray) -> FloatArray:
    """`tie_sorted_times` for models of a density, to which tiny times can be far apart."""
    gaps = np.diff(times)
    apart = gaps > TIE_RATIO * times[1:]
    if np.count_nonzero(apart) == np.count_nonzero(gaps):
        return times
    return _first_of_runs(times, apart)


def _first_of_runs(times: FloatArray, apart: BoolArray) -> FloatArray:
    """Few times move, so only those are visited."""
    close = np.flatnonzero((times[1:] > times[:-1]) & ~apart)
    lower, upper = times[close], times[close + 1]
    lower[1:][lower[1:] == upper[:-1]] = -np.inf  # These continue the run before them.
    counts = np.searchsorted(times, upper, "right") - close - 1
    moved = np.arange(counts.sum()) + (close + 1 + counts - counts.cumsum()).repeat(counts)
    firsts = times.copy()
    firsts[moved] = np.maximum.accumulate(lower).repeat(counts)
    return firsts


def _hashed(times: FloatArray) -> NDArray[np.uint16]:
    """The lowest bits of each time, which tell most unrounded times apart."""
    return times.view(np.uint64).astype(np.uint16)


def tie_close_times(
    surv: Surv, rule: Callable[[FloatArray], FloatArray] = tie_sorted_times
) -> Surv:
    """`surv` with its entry and exit times tied together by `rule`."""
    times = surv.time if surv.entry is None else np.concatenate([surv.time, surv.entry])
    ascending = np.sort(times)
    tied = rule(ascending)
    if tied is ascending:
        return surv
    # Few times move, and hashing those is much cheaper than sorting the rows.
    moved = tied != ascending
    old, first = np.unique(ascending[moved], return_index=True)
    marked = np.zeros(1 << 16, dtype=bool)
    marked[_hashed(old)] = True
    suspects = np.flatnonzero(marked.take(_hashed(times)))
    place, times = pd.Index(old).get_indexer(times[suspects]), times.copy()
    times[suspects[place >= 0]] = tied[moved][first][place[place >= 0]]
    if surv.entry is None:
        return Surv(times, surv.event)
    time, entry = times[: len(surv)], times[len(surv) :]
    if (empty := entry >= time).any():
        raise HazregError(
            f"The interval from {float(surv.entry[empty][0])!r} to {float(surv.time[empty][0])!r} "
            "has no length beyond rounding error. Correct that row or leave it out."
        )
    return Surv(time, surv.event, entry)
