"""Landmark data sets: who is still at risk at a time, and what was known about them then."""

from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.errors import HazregError, listing, warn
from ...core.surv import name_rows
from ...data.outcomes import StateOutcome, current_states, follow_up_of
from ...data.units import SamplingUnits
from .intervals import in_order, ranges, rounded_up, sorted_times
from .reading import FollowUp


def landmark(
    formula: str, data: Any, times: Any, *, window: float | None = None, id: str | bool = "id"
) -> Any:
    """Make a row for each subject at risk at each landmark, with the covariates known by then.

    The row follows the subject from the landmark to their next event, or until follow-up ends or
    has a gap. A value measured at the landmark is used. An event at the landmark is in the past.

    Args:
        formula: The outcome and the columns to keep, as in ``"Surv(tstart, tstop, death) ~ bili"``.
            ``~ .`` keeps all. The status may be a factor.
        data: A pandas or polars DataFrame: (start, stop] rows, as from `tmerge`, or a row each.
        times: One landmark time, or several, whose data sets are then stacked.
        window: Censor follow-up this long after each landmark. By default it runs to its end.
        id: The column that identifies subjects, as in `surv_split`.

    Returns:
        A DataFrame of the same library, ordered by the new column `landmark`. Times stay on their
        scale, so each row starts at its landmark. If some subjects have changed state by then, the
        column `istate` holds each one's state. With several landmarks a subject's rows overlap:
        pass the identifier to a fit as `cluster`.

    Examples:
        >>> import hazreg
        >>> heart = hazreg.datasets.load("heart")
        >>> at_30 = hazreg.landmark("Surv(start, stop, event) ~ transplant", heart, 30, window=365)
        >>> len(at_30), int(at_30["stop"].max())
        (79, 395)

    References:
        Anderson, Cain and Gelber (1983), Analysis of survival by tumor response.
        van Houwelingen (2007), Dynamic prediction by landmarking in event history analysis.
    """
    marks, given = sorted_times("times", times), FollowUp.read(formula, data, id)
    if window is not None and options.number("window", window, 0) == 0:
        raise HazregError("window must be greater than 0.")
    if not given.known.all():
        absent = name_rows(~given.known, given.table.index)
        warn(f"The outcome is missing in {absent}, which no landmark data set includes.")
    (subject, ids), y = given.subjects(), follow_up_of(given.outcome)
    usable = np.flatnonzero(given.known & (given.stop > 0))
    order, start = in_order(subject[usable], given.start[usable], given.stop[usable], ids)
    rows = usable[order]
    stop = given.stop[rows]
    among_known = np.cumsum(given.known)[rows] - 1
    ends = y.event[among_known]
    ends[:-1] |= (np.diff(subject[rows]) != 0) | (stop[:-1] != start[1:])
    ends[-1:] = True

    first = np.searchsorted(rounded_up(marks), start)
    at, mark, _ = ranges(first, np.searchsorted(rounded_up(marks), stop) - first)
    if len(empty := marks[np.bincount(mark, minlength=len(marks)) == 0]) or not len(marks):
        raise HazregError(
            f"Nobody is at risk at the landmark {listing(f'{t:g}' for t in empty)}. Follow-up ends "
            f"at {stop.max(initial=0):g}."
        )
    order = np.argsort(mark.astype(np.min_scalar_type(len(marks))), kind="stable")
    at, since = at[order], marks[mark[order]]
    last = np.flatnonzero(ends)[(np.cumsum(ends) - ends)[at]]
    until = stop[last]
    if window is not None:
        until = np.where(until <= rounded_up(since + window), until, since + window)

    extra: dict[str, Any] = {"landmark": since}
    if isinstance(outcome := given.outcome, StateOutcome):
        units = SamplingUnits.declare(len(y), y, id=subject[given.known])
        state = current_states(y, outcome.destination, None, units, outcome.states)[among_known[at]]
        if state.any():
            extra["istate"] = pd.Categorical.from_codes(state, list(outcome.states))
    ending = rows[last], until == stop[last]
    return given.frame(rows[at], (since, until), ending, (None, None, None), extra)
