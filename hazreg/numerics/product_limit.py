"""The product-limit estimator, for Kaplan-Meier curves and for censoring weights alike."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.shapes import check_shapes, check_starts
from ..core.surv import Surv
from ..core.timefix import tie_close_times, tie_sorted_times
from .compiled import kernel
from .risksets.order import TimeOrder, group_ties
from .risksets.sweeps import count_entered
from .sorting import sort_times

Counts = NDArray[np.uint8]
_NO_ROWS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class ProductLimit:
    """A step at each distinct time of each stratum, event or not. Counts are sums of weights."""

    starts: IntArray
    """Stratum s has the steps from ``starts[s]`` up to ``starts[s + 1]``."""
    time: FloatArray
    at_risk: FloatArray
    events: FloatArray
    censored: FloatArray
    survival: FloatArray

    def __post_init__(self) -> None:
        check_starts(self, self.starts, len(self.time))
        check_shapes(
            self, dict.fromkeys(("time", "at_risk", "events", "censored", "survival"), "k")
        )

    def of_stratum(self, stratum: int) -> slice:
        return slice(self.starts[stratum], self.starts[stratum + 1])

    def before(self, values: FloatArray, initial: float | FloatArray) -> FloatArray:
        """Each step's predecessor among `values`, and `initial` at the start of a stratum."""
        shifted = np.concatenate([values[-1:], values[:-1]])
        shifted[self.starts[:-1][self.starts[:-1] < len(values)]] = initial
        return shifted

    def widths_until(self, end: float) -> FloatArray:
        """How long each step lasts before `end`. The last of a stratum lasts until then."""
        return _widths_until(self.time, self.starts, float(end), np.empty(len(self.time)))

    def running_sum(self, values: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """The cumulative sum of a value per step, begun afresh in each stratum."""
        return _running_sum(values, self.starts, 1, np.empty(len(values)) if out is None else out)

    def remaining_sum(self, values: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """The sum of a value per step, from each step to the end of its stratum."""
        return _running_sum(values, self.starts, -1, np.empty(len(values)) if out is None else out)


class Timeline:
    """Rows by stratum and time, with times that differ by rounding error tied.

    Rows of weight 0 are left out. Arrays of one value per row are in the order of `order.rows`.
    """

    def __init__(
        self, surv: Surv, weights: FloatArray | None = None, strata: IntArray | None = None
    ) -> None:
        self.size = len(surv)
        kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        if kept is not None:
            surv, strata = surv.take(kept), None if strata is None else strata[kept]
        rows, time = sort_times(surv.time)
        self._entries: TimeOrder | None = None
        if surv.entry is None:
            time = tie_sorted_times(time)
        else:
            entering, entry = sort_times(surv.entry)
            if _tie_together(time, entry) >= (surv.time - surv.entry).min(initial=np.inf):
                tie_close_times(surv)  # It refuses any interval that tying has emptied.
            self._entries = group_ties(entering, entry, strata)
        order = group_ties(rows, time, strata)
        self._surv, self._rows, self._weighted = surv, order.rows, weights is not None
        self.event = surv.event.take(order.rows)
        self.order = order if kept is None else replace(order, rows=kept[order.rows])
        self.weights = np.ones(len(surv)) if weights is None else weights[self.order.rows]
        self.entered = _NO_ROWS
        """At step g, the rows ``by_entry[entered[g]:]`` of its stratum have yet to enter."""
        if self._entries is not None:
            self.entered = count_entered(
                order.time, order.tie_starts, order.stratum_ties, self._entries.time
            )

    @cached_property
    def by_entry(self) -> IntArray:
        """The rows in order of stratum and entry time. Empty without entry times."""
        if self._entries is None:
            return _NO_ROWS
        place = np.empty_like(self._rows)
        place[self._rows] = np.arange(len(place))
        return place.take(self._entries.rows)

    @cached_property
    def entry(self) -> FloatArray | None:
        if self._entries is None:
            return None
        entry = np.empty(len(self.event))
        entry[self.by_entry] = self._entries.time
        return entry

    @cached_property
    def strata(self) -> IntArray | None:
        """Each row's stratum, or None if there is only one."""
        sizes = np.diff(self.order.stratum_starts)
        return None if len(sizes) == 1 else np.repeat(np.arange(len(sizes)), sizes)

    @property
    def layout(self) -> tuple[Counts, FloatArray, IntArray, IntArray, IntArray, IntArray]:
        """What a kernel needs to sweep over the risk sets."""
        return as_counts(self.event), self.weights, *self.follow_up

    @property
    def follow_up(self) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """When the rows leave and enter."""
        return self.order.tie_starts, self.order.stratum_ties, self.by_entry, self.entered

    @cached_property
    def steps(self) -> ProductLimit:
        weights, by_entry = np.empty(0), _NO_ROWS
        if self._weighted:
            weights, by_entry = self.weights, self.by_entry
        return _steps_along(self.order, self.event, weights, by_entry, self.entered)

    @property
    def entry_steps(self) -> ProductLimit | None:
        """Steps at the entry times, whose `at_risk` is the weight that enters then or later."""
        if self._entries is None:
            return None
        weights = self.weights[self.by_entry] if self._weighted else np.empty(0)
        event = self._surv.event.take(self._entries.rows)
        return _steps_along(self._entries, event, weights, _NO_ROWS, _NO_ROWS)

    @cached_property
    def last_step(self) -> IntArray:
        """The step at which each row ends."""
        sizes = np.diff(self.order.tie_starts)
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def first_step(self) -> IntArray:
        """The first step at which each row is at risk."""
        first = np.zeros(len(self.event), dtype=np.int64)
        if self.entry is not None:
            entering = np.diff(self.entered, prepend=0)
            first[self.by_entry] = np.repeat(np.arange(len(entering)), entering)
        elif self.strata is not None:
            first = self.order.stratum_ties[self.strata]
        return first

    def at_risk_by(self, kind: IntArray, count: int) -> FloatArray:
        """The weight at risk of each of `count` kinds of row, with a column per step."""
        at_risk = np.empty((count, len(self.order.tie_starts) - 1))
        _at_risk_by(kind, self.weights, *self.follow_up, at_risk)
        return at_risk

    def ending_by(self, kind: IntArray, count: int) -> FloatArray:
        """Likewise the weight of the rows that end at each step."""
        totals = np.zeros((count, len(self.order.tie_starts) - 1))
        _ending_by(kind, self.weights, self.order.tie_starts, totals)
        return totals

    def unsorted(self, values: FloatArray) -> FloatArray:
        """Per-row `values` back in the order of the data, with 0 for rows of weight 0."""
        restored = np.zeros(self.size)
        restored[self.order.rows] = values
        return restored


def _steps_along(
    order: TimeOrder, event: BoolArray, weights: FloatArray, by_entry: IntArray, entered: IntArray
) -> ProductLimit:
    columns, ties = np.empty((4, len(order.tie_starts) - 1)), order.tie_starts
    _product_limit(as_counts(event), weights, ties, order.stratum_ties, by_entry, entered, columns)
    time = order.time if len(ties) > len(event) else order.time.take(ties[:-1])
    return ProductLimit(order.stratum_ties, time, *columns)


def as_counts(event: BoolArray) -> Counts:
    """A kernel multiplies by a byte, where for a boolean it takes a branch that it mispredicts."""
    return event.view(np.uint8)


def _tie_together(time: FloatArray, entry: FloatArray) -> float:
    """`tie_close_times` for ascending arrays, in place. Return the furthest that a time moved."""
    ascending = _merged(time, entry, np.empty(2 * len(time)))
    tied = tie_sorted_times(ascending)
    if tied is ascending:
        return 0.0
    moved = np.flatnonzero(tied != ascending)
    for values in (time, entry):
        _substitute(values, ascending[moved], tied[moved])
    return float((ascending[moved] - tied[moved]).max())


@kernel
def _merged(first: FloatArray, second: FloatArray, both: FloatArray) -> FloatArray:
    """Arrays of one length, merged from both ends at once, so that the two waits overlap."""
    low, high, last = 0, len(first) - 1, len(both) - 1
    for k in range(len(first)):
        a, b = first[np.uint64(low)], second[np.uint64(k - low)]
        both[k], low = min(a, b), low + (a <= b)
        a, b = first[np.uint64(high)], second[np.uint64(last - k - 1 - high)]
        both[np.uint64(last - k)], high = max(a, b), high - (a > b)
    return both


@kernel
def _substitute(values: FloatArray, old: FloatArray, new: FloatArray) -> None:
    """`values` and `old` both ascend. Each of `new` is the first of its run, so they stay so."""
    for k in range(len(old)):
        i = np.searchsorted(values, old[k])
        while i < len(values) and values[i] == old[k]:
            values[i] = new[k]
            i += 1


@kernel
def _product_limit(
    event: Counts,
    weights: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    columns: FloatArray,
) -> None:
    """Empty `weights` are all 1, and then `by_entry` is not read."""
    at_risk, events, censored, survival = columns[0], columns[1], columns[2], columns[3]
    weighted, one = len(weights) > 0, np.uint64(1)
    for s in range(len(stratum_ties) - 1):
        first, stop = np.uint64(stratum_ties[s]), np.uint64(stratum_ties[s + 1])
        waiting, total, g = tie_starts[stop], 0.0, stop
        while g > first:
            g -= one
            arrived, end = entered[g] if len(entered) else waiting, tie_starts[g + one]
            if weighted:
                for place in range(waiting - 1, arrived - 1, -1):
                    total -= weights[np.uint64(by_entry[np.uint64(place)])]
            if not weighted or arrived == end:  # An empty risk set weighs exactly 0.
                total = float(arrived - end)
            waiting, died, lost, i = arrived, 0.0, 0.0, np.uint64(tie_starts[g])
            while i < np.uint64(end):
                weight = weights[i] if weighted else 1.0
                died += weight * event[i]
                lost += weight - weight * event[i]
                i += one
            survivors = total + lost
            total = survivors + died
            at_risk[g], events[g], censored[g], survival[g] = total, died, lost, survivors / total
        so_far = 1.0
        for step in range(first, stop):
            survival[step] = so_far = so_far * survival[step]


@kernel
def _at_risk_by(
    kind: IntArray,
    weights: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    at_risk: FloatArray,
) -> None:
    total, count = np.empty(len(at_risk)), np.empty(len(at_risk), np.int64)
    for s in range(len(stratum_ties) - 1):
        waiting = ended = tie_starts[stratum_ties[s + 1]]
        total.fill(0.0)
        count.fill(0)
        for g in range(stratum_ties[s + 1] - 1, stratum_ties[s] - 1, -1):
            while len(entered) > 0 and waiting > entered[g]:
                waiting -= 1
                i = by_entry[waiting]
                count[kind[i]] -= 1
                total[kind[i]] = total[kind[i]] - weights[i] if count[kind[i]] else 0.0
            first = tie_starts[np.uint64(g)]
            for row in range(np.uint64(first), np.uint64(ended)):
                count[np.uint64(kind[row])] += 1
                total[np.uint64(kind[row])] += weights[row]
            ended = first
            for j in range(len(total)):
                at_risk[j, np.uint64(g)] = total[j]


@kernel
def _ending_by(
    kind: IntArray, weights: FloatArray, tie_starts: IntArray, totals: FloatArray
) -> None:
    g = np.uint64(0)
    for i in range(len(kind)):
        g += np.uint64(i == tie_starts[g + np.uint64(1)])
        totals[np.uint64(kind[i]), g] += weights[i]


@kernel
def _running_sum(values: FloatArray, starts: IntArray, step: int, sums: FloatArray) -> FloatArray:
    for s in range(len(starts) - 1):
        total, first = 0.0, starts[s] if step > 0 else starts[s + 1] - 1
        for k in range(starts[s + 1] - starts[s]):
            g = np.uint64(first + step * k)
            sums[g] = total = total + values[g]
    return sums


@kernel
def _widths_until(time: FloatArray, starts: IntArray, end: float, widths: FloatArray) -> FloatArray:
    for g in range(len(time) - 1):
        widths[g] = min(time[g + 1], end) - min(time[g], end)
    for stop in starts[1:]:
        if stop > 0:
            widths[stop - 1] = end - min(time[stop - 1], end)
    return widths
