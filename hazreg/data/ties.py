"""Heavily tied times, and the likelihood of an event that is known only to lie in an interval.

A density cannot describe many events at one instant: it gains without bound from a spike there.
Such times are records on a coarse scale, such as whole years, so each of those events lies
somewhere since the previous event time. A row censored at a tied time is taken to have survived
through it, as in the Kaplan-Meier estimate. The likelihood is then a product of one binomial per
interval, whose unrestricted maximum is the Kaplan-Meier curve at the observed times.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..core.surv import Surv
from .outcomes import IntervalOutcome
from .units import SamplingUnits

HEAVY_SHARE, HEAVY_MARGIN = 0.02, 5
"""A time is heavily tied if it has this share of all events, and this many events more."""


@dataclass(frozen=True, eq=False)
class EventIntervals:
    """Row i is known to be free of the event up to lower[i], and has it in (lower[i], y.time[i]].

    `lower` equals the time for an exact event and for a censored row, and is never before entry.
    """

    y: Surv
    lower: FloatArray
    margin: FloatArray | None = None
    """A row that a competing event censors in an interval left within this distance of its time."""

    @property
    def inexact(self) -> BoolArray:
        return self.lower < self.y.time

    def take(self, rows: Any) -> "EventIntervals":
        margin = None if self.margin is None else self.margin[rows]
        return EventIntervals(self.y.take(rows), self.lower[rows], margin)


def event_intervals(y: Surv, units: SamplingUnits) -> EventIntervals:
    """Where each event lies. Times that differ by rounding error must have been tied already.

    An interval stops at its row's entry, so pass the rows of `episodes.join_episodes`.

    Events at a heavily tied time get an interval. If there is such a time and most events are tied,
    the whole scale is coarse, and all events get one. Events at time 0 always do: the rows that end
    there are moved to half of the first positive time. Events are counted as they were observed, so
    by frequency weights but not by sampling weights.
    """
    counts = (units.repeats * (units.weights_or_ones > 0))[y.event]
    times, place = np.unique(y.time[y.event], return_inverse=True)
    events = np.bincount(place, counts, len(times))
    coarse = events >= HEAVY_SHARE * events.sum() + HEAVY_MARGIN
    if coarse.any() and events[events > 1].sum() > events.sum() / 2:
        coarse[:] = True
    if len(times) and times[0] == 0:
        if not y.time.any():
            raise HazregError("Every time is 0, so there is no distribution of times to fit.")
        coarse[0], times[0] = True, y.time[y.time > 0].min() / 2
        y = replace(y, time=np.maximum(y.time, times[0]))
    if not coarse.any():
        return EventIntervals(y, y.time)
    previous = np.maximum.accumulate(np.append(0.0, (times * (events > 0))[:-1]))
    lower = y.time.copy()
    lower[y.event] = np.where(coarse, previous, times)[place]
    return EventIntervals(y, lower if y.entry is None else np.maximum(lower, y.entry))


def cause_intervals(y: Surv, competing: BoolArray | None, units: SamplingUnits) -> EventIntervals:
    """`event_intervals` for one cause's hazard, where the `competing` rows end in other causes.

    A competing event that lies in an interval is censored at its middle, as in a life table. Were
    it taken to survive the whole interval, every cause's hazard would come out too low.
    """
    if competing is None or not competing.any():
        return event_intervals(y, units)
    every = event_intervals(replace(y, event=y.event | competing), units)
    time = np.where(competing, (every.lower + every.y.time) / 2, every.y.time)
    own = event_intervals(replace(y, time=time), units)
    lower = np.where(y.event & every.inexact, every.lower, own.lower)
    return EventIntervals(own.y, lower, every.y.time - time)


def stated_intervals(outcome: IntervalOutcome) -> EventIntervals:
    """A left-censored event lies somewhere since the row's entry."""
    entry = 0.0 if outcome.entry is None else outcome.entry
    return EventIntervals(outcome.follow_up, np.maximum(outcome.lower, entry))


def stated_and_tied_intervals(outcome: IntervalOutcome, units: SamplingUnits) -> EventIntervals:
    """The `stated_intervals`, and the `event_intervals` of the events that are given as exact."""
    stated = stated_intervals(outcome)
    tied = event_intervals(replace(stated.y, event=stated.y.event & ~stated.inexact), units)
    lower = np.where(stated.inexact, stated.lower, tied.lower)
    return EventIntervals(replace(tied.y, event=stated.y.event), lower)


def interval_loglik(cumhaz: Any) -> tuple[Any, Any, Any]:
    """log(1 - exp(-H)) and its first two derivatives, for the cumulative hazard H of an interval.

    The row's log-likelihood is this, less
    the cumulative hazard from its entry to the interval's lower end.
    """
    return interval_loglik_from_odds(np.expm1(np.minimum(cumhaz, 700.0)))


def interval_loglik_from_odds(odds: Any) -> tuple[Any, Any, Any]:
    """The same from exp(H) - 1, the odds of an event, for kernels that have their own exp."""
    slope = 1.0 / np.maximum(odds, 1e-150)
    return -np.log(1.0 + slope), slope, -slope * (1.0 + slope)


def interval_note(count: int) -> list[str]:
    """What a summary says when `count` events were given intervals."""
    note = (
        f"Event times are heavily tied or 0, so {count:,} of the events are taken to lie somewhere "
        "since the previous event time, and the likelihood uses the probability of that interval."
    )
    return [note] if count else []
