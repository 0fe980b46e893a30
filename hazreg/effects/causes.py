"""What `cause=` means to a hazard ratio: which hazards it compares, and which events it counts."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..curves.distributions import just_after_zero
from ..data.outcomes import StateOutcome
from ..formula import Rows
from ..numerics.weighting import weighted_quantiles
from ..results import Results
from ..results.states import StateResults, TransitionResults, cause_of


class HazardModel(NamedTuple):
    """The fit that describes one hazard."""

    fit: Results
    cause: str | None
    """Which of its hazards is meant, if it has several."""
    title: str
    """What a ratio of such hazards is called."""

    @classmethod
    def of(cls, fit: Results, cause: Any) -> "HazardModel":
        if not isinstance(fit, StateResults):
            return cls(fit, cause_of([fit], cause), "Hazard ratio")
        if fit.only_cause is not None:
            cause = cause_of([fit], cause)
            return cls(fit, cause, f"Subdistribution hazard ratio for {cause}")
        label = fit.space.labels[fit.space.transition(cause)]
        title = f"{'Cause-specific h' if fit.space.is_competing_risks else 'H'}azard ratio"
        if isinstance(fit.imputed_fits[0], TransitionResults):
            return cls(fit[label], None, f"{title} for {label}")  # type: ignore[index]
        return cls(fit, label, f"{title} for {label}")


def log_ratios_to_last(fit: Results, rows: Rows, cause: Any, times: FloatArray) -> FloatArray:
    """The log hazard ratio of each of the `rows` but the last against the last, by time."""
    if rows.new_strata and fit.is_proportional and not np.ptp(rows.stratum_codes):
        # A resample may lack the stratum, and the ratio is the same in any other.
        rows = replace(rows, strata=np.zeros_like(rows.stratum_codes), new_strata=())
    if not isinstance(fit, StateResults):
        both = fit.from_first_entry(rows)
    elif fit.only_cause is not None:
        both = fit.cause_distributions(rows, cause)
    else:
        after, transition = just_after_zero(times)[None, :], fit.space.transition(cause)
        logs = np.log(fit.state_distributions(rows).hazard(transition, after))
        return logs[:-1] - logs[-1]
    return both.take(slice(-1)).log_hazard_ratio(both.take(slice(-1, None)), times[None, :])


def events_of(rows: Rows, cause: str | None) -> BoolArray:
    """Which rows end in `cause`, or if that is None in any event."""
    if cause is None or not isinstance(rows.outcome, StateOutcome):
        return rows.follow_up.event
    space = rows.outcome.space
    return rows.outcome.destination == space.destinations[space.transition(cause)]


def event_quantiles(model: HazardModel, start: float, shares: list[float]) -> FloatArray:
    """Of the times of the events from `start` on, or failing those, of the later follow-up."""
    if (rows := model.fit.training) is not None:
        time = rows.follow_up.time
        if (later := events_of(rows, model.cause) & (time >= start)).any():
            return weighted_quantiles(time[later], rows.weights_or_ones[later], shares)
    return start + np.array(shares) * (model.fit.max_time - start)
