"""The product-limit estimator, for Kaplan-Meier curves and for censoring weights alike."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.shapes import check_shapes, check_starts
from ..core.surv import Surv, tie_close_times, tie_sorted_times
from .compiled import kernel
from .risksets.order import group_ties
from .risksets.sweeps import count_entered
from .sorting import sort_times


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
        cut = np.minimum(self.time, end)
        until = np.append(cut[1:], end)
        until[self.starts[1:] - 1] = end
        return until - cut

    def running_sum(self, values: FloatArray) -> FloatArray:
        """The cumulative sum of a value per step, begun afresh in each stratum."""
        return _running_sum(values, self.starts)

    def remaining_sum(self, values: FloatArray) -> FloatArray:
        """The sum of a value per step, from each step to the end of its stratum."""
        return _running_sum(values[::-1].copy(), len(values) - self.starts[::-1])[::-1]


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
        if surv.entry is None:
            time = tie_sorted_times(time)
        else:
            entering, entry = sort_times(surv.entry)
            _tie_together(time, entry)
        order = group_ties(rows, time, strata)
        self.event = surv.event[order.rows]
        self.entry: FloatArray | None = None
        self.order = order if kept is None else replace(order, rows=kept[order.rows])
        self.weights = np.ones(len(surv)) if weights is None else weights[self.order.rows]
        self.by_entry = self.entered = np.empty(0, dtype=np.int64)
        """At step g, the rows ``by_entry[entered[g]:]`` of its stratum have yet to enter."""
        if surv.entry is not None:
            entries, place = group_ties(entering, entry, strata), np.empty_like(rows)
            place[order.rows] = np.arange(len(rows))
            self.by_entry, self.entry = place[entries.rows], np.empty(len(rows))
            self.entry[self.by_entry] = entries.time
            if (self.entry >= order.time).any():
                tie_close_times(surv)  # It names the interval that tying has emptied.
            self.entered = count_entered(
                order.time, order.tie_starts, order.stratum_ties, entries.time
            )

    @cached_property
    def strata(self) -> IntArray | None:
        """Each row's stratum, or None if there is only one."""
        sizes = np.diff(self.order.stratum_starts)
        return None if len(sizes) == 1 else np.repeat(np.arange(len(sizes)), sizes)

    @property
    def layout(self) -> tuple[BoolArray, FloatArray, IntArray, IntArray, IntArray, IntArray]:
        """What a kernel needs to sweep over the risk sets."""
        return self.event, self.weights, *self.follow_up

    @property
    def follow_up(self) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """When the rows leave and enter."""
        return self.order.tie_starts, self.order.stratum_ties, self.by_entry, self.entered

    @cached_property
    def steps(self) -> ProductLimit:
        columns = np.empty((4, len(self.order.tie_starts) - 1))
        _product_limit(*self.layout, columns)
        time = self.order.time[self.order.tie_starts[:-1]]
        return ProductLimit(self.order.stratum_ties, time, *columns)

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
        steps = len(self.order.tie_starts) - 1
        totals = np.bincount(kind * steps + self.last_step, self.weights, count * steps)
        return totals.reshape(count, steps)

    def unsorted(self, values: FloatArray) -> FloatArray:
        """Per-row `values` back in the order of the data, with 0 for rows of weight 0."""
        restored = np.zeros(self.size)
        restored[self.order.rows] = values
        return restored


def _tie_together(time: FloatArray, entry: FloatArray) -> None:
    """`tie_close_times` for ascending arrays, in place."""
    ascending = _merged(time, entry, np.empty(len(time) + len(entry)))
    tied = tie_sorted_times(ascending)
    if tied is not ascending:
        moved = np.flatnonzero(tied != ascending)
        for values in (time, entry):
            _substitute(values, ascending[moved], tied[moved])


@kernel
def _merged(first: FloatArray, second: FloatArray, both: FloatArray) -> FloatArray:
    i = j = 0
    while i < len(first) and j < len(second):
        a, b = first[np.uint64(i)], second[np.uint64(j)]
        both[np.uint64(i + j)] = min(a, b)
        i, j = i + (a <= b), j + (a > b)
    for k in range(i + j, len(both)):
        both[k] = first[k - j] if i < len(first) else second[k - i]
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
    event: BoolArray,
    weights: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    columns: FloatArray,
) -> None:
    at_risk, events, censored, survival = columns[0], columns[1], columns[2], columns[3]
    for s in range(len(stratum_ties) - 1):
        waiting = tie_starts[stratum_ties[s + 1]]
        total, count = 0.0, 0
        for g in range(stratum_ties[s + 1] - 1, stratum_ties[s] - 1, -1):
            while len(entered) > 0 and waiting > entered[g]:
                waiting -= 1
                count -= 1
                # An empty risk set weighs exactly 0, whatever rounding has left.
                total = total - weights[by_entry[waiting]] if count else 0.0
            died = lost = 0.0
            for i in range(tie_starts[g], tie_starts[g + 1]):
                died += weights[i] * event[i]
                lost += weights[i] * (1 - event[i])
            count += tie_starts[g + 1] - tie_starts[g]
            survivors = total + lost
            total = survivors + died
            at_risk[g], events[g], censored[g], survival[g] = total, died, lost, survivors / total
        for g in range(stratum_ties[s] + 1, stratum_ties[s + 1]):
            survival[g] *= survival[g - 1]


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
        waiting = tie_starts[stratum_ties[s + 1]]
        total.fill(0.0)
        count.fill(0)
        for g in range(stratum_ties[s + 1] - 1, stratum_ties[s] - 1, -1):
            while len(entered) > 0 and waiting > entered[g]:
                waiting -= 1
                i = by_entry[waiting]
                count[kind[i]] -= 1
                total[kind[i]] = total[kind[i]] - weights[i] if count[kind[i]] else 0.0
            for i in range(tie_starts[g], tie_starts[g + 1]):
                count[kind[i]] += 1
                total[kind[i]] += weights[i]
            for j in range(len(total)):
                at_risk[j, g] = total[j]


@kernel
def _running_sum(values: FloatArray, starts: IntArray) -> FloatArray:
    sums = np.empty(len(values))
    for s in range(len(starts) - 1):
        total = 0.0
        for g in range(starts[s], starts[s + 1]):
            total += values[g]
            sums[g] = total
    return sums
