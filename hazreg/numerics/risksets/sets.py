"""The risk sets of an outcome, ready for sums over them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...core.surv import Surv
from . import sweeps
from .order import sort_by_time

_MAX_LOG_RISK = 600.0  # Leaves room below overflow, at 709, for weights and covariates.


class RiskSets:
    """Arrays of one value per row are in the order of `order.rows`, and so are the events.

    A row of weight 0 is as good as absent, so it does not count among tied events.
    """

    def __init__(
        self, surv: Surv, weights: FloatArray | None, strata: IntArray | None, ties: str
    ) -> None:
        self.order = order = sort_by_time(surv.time, strata)
        self.efron = ties == "efron"
        self.event = surv.event[order.rows]
        self.weights = None if weights is None else weights[order.rows]
        if self.weights is not None:
            self.event &= self.weights > 0
        self.event_rows = np.flatnonzero(self.event)
        self.tie_events = np.concatenate([[0], np.cumsum(self.event)])[order.tie_starts]
        """Tie g has the events from ``tie_events[g]`` up to ``tie_events[g + 1]``."""
        self._entry_order = self._entered = np.empty(0, dtype=np.int64)
        if surv.entry is not None:
            by_entry = sort_by_time(
                surv.entry[order.rows], None if strata is None else strata[order.rows]
            )
            self._entry_order = by_entry.rows
            self._entered = sweeps.count_entered(
                order.time, order.tie_starts, order.stratum_ties, by_entry.time
            )

    @cached_property
    def event_starts(self) -> IntArray:
        """Where each group of tied events starts, and the last ends."""
        return np.append(self.tie_events[:-1][np.diff(self.tie_events) > 0], self.tie_events[-1])

    @cached_property
    def own_event_weights(self) -> FloatArray:
        """The weight of each event's own row."""
        rows = self.event_rows
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    @cached_property
    def event_weights(self) -> FloatArray:
        """Tied events share their weight equally."""
        own = self.own_event_weights
        return own if self.weights is None else self.mean_of_tied(own)

    def mean_of_tied(self, values: FloatArray) -> FloatArray:
        """Replace each event's value, or row of values, by the mean of those tied with it."""
        events, counts = self._tied_events
        if not len(events):
            return values
        sums = np.add.reduceat(values[events], np.cumsum(counts) - counts, axis=0)
        means = values.copy()
        means[events] = np.repeat((sums.T / counts).T, counts, axis=0)
        return means

    @cached_property
    def _tied_events(self) -> tuple[IntArray, IntArray]:
        """The events that are tied with another, and the sizes of their groups."""
        counts = np.diff(self.event_starts)
        return np.flatnonzero(np.repeat(counts > 1, counts)), counts[counts > 1]

    def weighted(self, values: FloatArray) -> FloatArray:
        return values if self.weights is None else values * self.weights

    def unsorted(self, values: NDArray[Any]) -> NDArray[Any]:
        """Per-row `values` back in the order of the data."""
        restored = np.empty_like(values)
        restored[self.order.rows] = values
        return restored

    def recentre(self, linear: FloatArray) -> FloatArray:
        """Shift each stratum's `linear` predictors away from overflow, in place. Say by what."""
        starts = self.order.stratum_starts
        counts = np.diff(starts)
        filled = starts[:-1][counts > 0]
        high, low = np.maximum.reduceat(linear, filled), np.minimum.reduceat(linear, filled)
        shifts = np.zeros(len(counts))
        shifts[counts > 0] = high - np.minimum((high - low) / 2, _MAX_LOG_RISK)
        linear -= shifts[0] if len(counts) == 1 else np.repeat(shifts, counts)
        return shifts

    def totals(self, risk: FloatArray) -> FloatArray:
        """For each event, the total `risk` of its risk set."""
        return self.totals_and_means(risk, np.empty((len(risk), 0)))[0]

    def totals_and_means(
        self, risk: FloatArray, x: FloatArray, out: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """`totals`, and the `risk`-weighted means of the row-major `x`, which may go in `out`."""
        totals = np.empty(len(self.event_rows))
        means = np.empty((len(totals), x.shape[1])) if out is None else out
        sweeps.risk_set_means(x, risk, totals, means, *self.layout)
        return totals, means

    def while_at_risk(self, values: FloatArray) -> FloatArray:
        """For each row, the sum of the `values` of the events for which it is at risk."""
        return sweeps.sum_while_at_risk(values, *self.layout)

    @property
    def layout(self) -> tuple[Any, ...]:
        """The last arguments of each of the `sweeps`."""
        ties = self.order.tie_starts, self.order.stratum_ties, self.tie_events
        return self.event, *ties, self._entry_order, self._entered, self.efron
