"""The (start, stop] rows that `tmerge` cuts, and the columns that it then reads off them.

A covariate is the last update at or before a row's start, and an event is one at its stop.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import warn
from ...formula.syntax import Constant
from ...formula.table import Table
from .columns import censored_unless, column_of, no_event, stacked
from .intervals import moments, same_time
from .updates import (
    Operation,
    Updates,
    evaluate,
    require_alike,
)

PLACES = ("early", "late", "gap", "within", "boundary", "leading", "trailing")
EARLY, LATE, GAP, WITHIN, BOUNDARY, LEADING, TRAILING = range(len(PLACES))


class Timeline(NamedTuple):
    """Intervals in the order of subjects and time, and the row of the first table behind each."""

    subject: IntArray
    start: FloatArray
    stop: FloatArray
    source: IntArray

    def locate(
        self, keys: NDArray[np.complex128], followed: FloatArray
    ) -> tuple[NDArray[np.complex128], IntArray]:
        """Ascending `keys` without rounding error, and the first interval not to end before each.

        A time within rounding error of the one before it, or of an end of one of the subject's
        intervals, becomes that time. Otherwise an event on the last day could fall after it.
        `followed` is the length of each subject's follow-up.
        """
        who, time, stops = keys.real, keys.imag.copy(), moments(self.subject, self.stop)
        repeats, length = np.zeros(len(keys), dtype=bool), followed[who.astype(np.int64)]
        repeats[1:] = (who[1:] == who[:-1]) & same_time(time[1:], time[:-1], length[1:])
        time = time[~repeats][np.cumsum(~repeats) - 1]
        at = np.searchsorted(stops, keys)
        after, before = np.minimum(at, len(stops) - 1), np.maximum(at - 1, 0)
        for ends, row in ((self.start, after), (self.stop, before), (self.stop, after)):
            at_end = (self.subject[row] == who) & same_time(time, ends[row], length)
            time = np.where(at_end, ends[row], time)
        moved, keys = time != keys.imag, moments(who.astype(np.int64), time)
        at[moved] = np.searchsorted(stops, keys[moved])
        return keys, at

    def place(self, keys: NDArray[np.complex128], at: IntArray) -> IntArray:
        """Which of `PLACES` each of the moments from `locate` is in."""
        subject, start, stop = (np.append(part, [-1, -1]) for part in self[:3])
        time, who = keys.imag, keys.real
        at_start, at_stop = start[at] == time, stop[at] == time
        joined = (subject[at + 1] == who) & (start[at + 1] == time)
        cases = {
            LATE: subject[at] != who,
            BOUNDARY: at_stop & joined,
            TRAILING: at_stop,
            LEADING: at_start,
            WITHIN: start[at] < time,
            GAP: subject[at - 1] == who,
        }
        return np.select(list(cases.values()), list(cases), EARLY)

    def cut(self, at: IntArray, times: FloatArray) -> "Timeline":
        """With the intervals `at` cut at distinct, ascending `times` inside them."""
        row = np.repeat(np.arange(len(self.start)), np.bincount(at, minlength=len(self.start)) + 1)
        cut, before = Timeline._make(part[row] for part in self), at + np.arange(len(at))
        cut.stop[before] = cut.start[before + 1] = times
        return cut


def has_event(status: pd.Series) -> BoolArray:
    return (status != no_event(status).iloc[0]).to_numpy(
        bool, na_value=False
    ) & status.notna().to_numpy()


def _latest(updates: Updates, line: Timeline, times: FloatArray) -> tuple[IntArray, Any]:
    """The last update up to each row's time, and its moment. Its subject may be another."""
    at = np.searchsorted(updates.moments, moments(line.subject, times), "right") - 1
    return at, np.append(updates.moments, -1)[at]


def _running_totals(updates: Updates) -> pd.Series:
    values = updates.values
    wide = values.astype(np.int64 if values.dtype.kind in "biu" and not values.hasnans else float)
    return wide.groupby(updates.moments.real.astype(np.int64), sort=False).cumsum(skipna=False)


def covariate_column(
    name: str, operation: Operation, updates: Updates, line: Timeline, base: Table
) -> pd.Series:
    at, moment = _latest(updates, line, line.start)
    updated, cumulative = moment.real == line.subject, operation.kind == "cumtdc"
    values = _running_totals(updates) if cumulative else updates.values
    if operation.init is None and operation.value is not None:
        if values.dtype == bool and not updated.all():
            values = values.astype("boolean")
        return values.reindex(np.where(updated, at, -1))
    init = evaluate(operation.init or Constant(0.0, "0"), base)
    initial, source = column_of(init, base), line.source * init.per_row
    if not init.missing().all():
        require_alike([values, initial], name)
    column = stacked([values, initial]).take(np.where(updated, at, len(values) + source))
    return column + np.where(updated, initial.to_numpy()[source], 0) if cumulative else column


def event_column(
    name: str, operation: Operation, updates: Updates, line: Timeline, earlier: pd.Series | None
) -> pd.Series:
    at, moment = _latest(updates, line, line.stop)
    ends, values = moment == moments(line.subject, line.stop), updates.values
    if operation.kind == "cumevent":
        ends &= np.isin(moment, updates.moments[has_event(values)])
        values = _running_totals(updates)
    if earlier is None:
        return censored_unless(values, at, ends)
    if replaced := np.count_nonzero(ends & has_event(earlier)):
        warn(
            f"{replaced:,} events that {name} already held were replaced by rows of the same time."
        )
    return stacked([values, earlier]).take(np.where(ends, at, len(values) + np.arange(len(at))))
