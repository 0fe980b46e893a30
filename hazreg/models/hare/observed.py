"""From the rows of a model frame to what both of HARE's methods fit."""

from dataclasses import replace

import numpy as np

from ...core.errors import HazregError
from ...core.surv import Surv, tie_close_times, tie_sorted_in_proportion
from ...data.episodes import join_episodes
from ...data.outcomes import IntervalOutcome
from ...data.ties import EventIntervals, event_intervals
from ...formula import Rows
from .sample import Observations


def with_close_times_tied(rows: Rows) -> Rows:
    if not isinstance(rows.outcome, Surv):
        return rows
    return replace(rows, outcome=tie_close_times(rows.outcome, tie_sorted_in_proportion))


def stated_intervals(outcome: IntervalOutcome) -> EventIntervals:
    """A left-censored event lies somewhere since the row's entry."""
    entry = 0.0 if outcome.entry is None else outcome.entry
    return EventIntervals(outcome.follow_up, np.maximum(outcome.lower, entry))


def observations(rows: Rows, exact_times: bool) -> Observations:
    """The rows that carry weight, with needless splits undone, and where each event lies."""
    x, y, units = rows.x, rows.follow_up, rows.units
    units.require_groups("A HARE model")
    if not y.time.any():
        raise HazregError("Every time is 0, so there is no follow-up to fit a hazard to.")
    if not y.time[y.event].any():
        raise HazregError(
            "Every event is at time 0, where a hazard cannot describe it. Check the times, or "
            "use logistic regression."
        )
    kept = units.weights_or_ones > 0
    if not kept.all():
        x, y, units = x[kept], y.take(kept), units.take(kept)
    if isinstance(rows.outcome, IntervalOutcome):
        return Observations(x, stated_intervals(rows.outcome).take(kept), units)
    x, y, units, *_ = join_episodes(x, y, units)
    outcome = EventIntervals(y, y.time) if exact_times else event_intervals(y, units)
    return Observations(x, outcome, units)
