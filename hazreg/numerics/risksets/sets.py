"""The risk sets of an outcome, ready for sums over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...core.surv import Surv
from ..compiled import kernel
from . import sweeps
from .efron import efron_terms
from .order import sort_by_time

_MAX_LOG_RISK = 600.0  # Leaves room below overflow, at 709, for weights and covariates.


class RiskSets:
    """Arrays of one value per row are in the order of `order.rows`, and so are the events.

    Each event time of a stratum has one term in the likelihood, or with Efron's ties several.
    With `repeated`, the weights count rows, all of which Efron's method takes as tied.
    """

    def __init__(
        self,
        surv: Surv,
        weights: FloatArray | None,
        strata: IntArray | None,
        ties: str,
        repeated: bool = False,
    ) -> None:
        self.order = order = sort_by_time(surv.time, strata)
        self.event = surv.event[order.rows]
        self.weights = None if weights is None else weights[order.rows]
        if self.weights is not None:
            self.event &= self.weights > 0
        self.event_rows = np.flatnonzero(self.event)
        events_before = np.concatenate([[0], np.cumsum(self.event)])[order.tie_starts]
        self.event_ties = np.flatnonzero(events_before[1:] > events_before[:-1])
        """The tie of each event time."""
        self.event_starts = np.append(events_before[self.event_ties], len(self.event_rows))
        """Where the events of each event time start, and the last end."""
        self.stratum_times = np.searchsorted(self.event_ties, order.stratum_ties)
        """Likewise for the event times of each stratum."""

        totals = counts = np.diff(self.event_starts).astype(np.float64)
        if self.weights is not None:
            totals = self.sum_events(self.weights[self.event_rows])
        counts = np.ones(len(counts)) if ties != "efron" else totals if repeated else counts
        self.term_starts, self.gone, self.shares = efron_terms(counts)
        self.term_weights = self.for_terms(totals) * self.shares
        self._tie_terms = np.zeros(len(order.tie_starts), dtype=np.int64)
        self._tie_terms[self.event_ties + 1] = np.diff(self.term_starts)
        np.cumsum(self._tie_terms, out=self._tie_terms)

        self._entry_order = self._entered = np.empty(0, dtype=np.int64)
        self.entry = None if surv.entry is None else surv.entry[order.rows]
        if self.entry is not None:
            by_entry = sort_by_time(self.entry, None if strata is None else strata[order.rows])
            self._entry_order = by_entry.rows
            self._entered = sweeps.count_entered(
                order.time, order.tie_starts, order.stratum_ties, by_entry.time
            )

    @property
    def event_times(self) -> FloatArray:
        """The distinct times of events, stratum by stratum."""
        return self.order.time[self.event_rows[self.event_starts[:-1]]]

    @property
    def bounds(self) -> tuple[IntArray, IntArray]:
        """For each event time, the first row that has not left, and the end of the stratum."""
        ends = self.order.stratum_starts[1:].repeat(np.diff(self.stratum_times))
        return self.order.tie_starts[self.event_ties], ends

    def for_events(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value, or a row of them, for each event time to one for each event."""
        return _spread(values, self.event_starts)

    def for_terms(self, values: FloatArray) -> FloatArray:
        """From a value for each event time to one for each term."""
        return _spread(values, self.term_starts)

    def sum_events(self, values: FloatArray) -> FloatArray:
        """The sum of the events' values at each event time."""
        return np.add.reduceat(values, self.event_starts[:-1], axis=0)

    def sum_terms(self, values: FloatArray) -> FloatArray:
        """The sum of the terms' values at each event time."""
        return np.add.reduceat(values, self.term_starts[:-1], axis=0)

    def weighted(self, values: FloatArray) -> FloatArray:
        return values if self.weights is None else values * self.weights

    def unsorted(self, values: NDArray[Any]) -> NDArray[Any]:
        """Per-row `values` back in the order of the data."""
        restored = np.empty_like(values)
        restored[self.order.rows] = values
        return restored

    def recentre(self, linear: FloatArray) -> FloatArray:
        """Shift each stratum's `linear` predictors away from overflow, in place. Say by what."""
        return _recentre(linear, self.order.stratum_starts)

    def totals(self, risk: FloatArray) -> FloatArray:
        """For each term, the total `risk` of its risk set."""
        return self.totals_and_means(risk, np.empty((len(risk), 0)))[0]

    def totals_and_means(
        self, risk: FloatArray, x: FloatArray, out: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """`totals`, and the `risk`-weighted means of the row-major `x`, which may go in `out`."""
        totals = np.empty(len(self.gone))
        means = np.empty((len(totals), x.shape[1])) if out is None else out
        sweeps.risk_set_means(x, risk, totals, means, *self.layout)
        return totals, means

    def while_at_risk(self, values: FloatArray) -> FloatArray:
        """For each row, the sum of the `values` of the terms for which it is at risk."""
        return sweeps.sum_while_at_risk(values, *self.layout)

    def score_sums(
        self,
        x: FloatArray,
        risk: FloatArray,
        expected: FloatArray,
        increments: FloatArray,
        means: FloatArray,
        weights: FloatArray,
        groups: IntArray | None,
        factors: FloatArray | None = None,
    ) -> FloatArray:
        """The score residuals times `weights`, added up within `groups` or else row by row.

        Those two, and the result, are in the order of the data. With `factors` for the event
        times, the residuals are those of x times that function of time.
        """
        rows = self.order.rows
        groups = rows if groups is None else groups[rows]
        if factors is None:
            factors = np.ones(len(increments))
        else:
            factors = self.for_terms(factors)
            increments = increments * factors
            expected = self.while_at_risk(increments) * risk
        sums = np.zeros((groups.max() + 1, x.shape[1]))
        terms = increments, means, self.shares, factors
        sweeps.add_scores(x, risk, expected, *terms, weights[rows], groups, sums, *self.layout)
        return sums

    @property
    def layout(self) -> tuple[Any, ...]:
        """The last arguments of each of the `sweeps`."""
        return self.event, self._tie_terms, self.gone, *self.follow_up

    @property
    def follow_up(self) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """When the rows leave and enter."""
        return self.order.tie_starts, self.order.stratum_ties, self._entry_order, self._entered


@kernel
def _recentre(linear: FloatArray, starts: IntArray) -> FloatArray:
    shifts = np.zeros(len(starts) - 1)
    for s in range(len(shifts)):
        own = linear[starts[s] : starts[s + 1]]
        high, low = -np.inf, np.inf
        for i in range(len(own)):
            high, low = own[i] if own[i] > high else high, own[i] if own[i] < low else low
        shift = shifts[s] = high - min((high - low) / 2, _MAX_LOG_RISK) if len(own) else 0.0
        for i in range(len(own)):
            own[i] -= shift
    return shifts


def _spread(values: NDArray[Any], starts: IntArray) -> NDArray[Any]:
    return values if starts[-1] == len(values) else values.repeat(np.diff(starts), axis=0)
