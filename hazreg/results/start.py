"""When curves start, and which rows they start from."""

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..curves.step import earliest_tied, latest_tied
from ..data.outcomes import StateOutcome
from ..formula import Rows


def from_start(rows: Rows, start: float | None) -> Rows:
    """The rows that have not ended before `start`. As in R, an event at that time counts."""
    if not start:
        return rows
    time = rows.follow_up.time
    reached = time >= earliest_tied(start)
    if not reached.any():
        raise HazregError(f"start_time is {start:g}, but all follow-up ends by {time.max():g}.")
    return rows if reached.all() else rows.among(reached)


def common_start(rows: Rows) -> float:
    """R's time 0 for several states, at which the states' first probabilities are observed.

    It is the first entry, unless subjects differ in their first state. Then it is the first event.
    """
    y = rows.follow_up
    if y.entry is None:
        return 0.0
    assert isinstance(rows.outcome, StateOutcome)
    first = rows.units.first_rows(y)
    if np.ptp(rows.outcome.origin[first]) and y.event.any():
        return float(y.time[y.event].min())
    return float(y.entry.min())


def starting_rows(rows: Rows, start: float) -> BoolArray:
    """Among `rows` that reach `start`, those whose states give the probabilities then."""
    y = rows.follow_up
    if y.entry is None:
        return np.ones(len(y), dtype=bool)
    assert isinstance(rows.outcome, StateOutcome)
    first = rows.units.first_rows(y)
    if not np.ptp(rows.outcome.origin[first]):
        return np.bincount(first, minlength=len(y)) > 0
    at_risk = y.entry < earliest_tied(start)
    return at_risk if at_risk.any() else y.entry <= latest_tied(start)


def initial_probabilities(rows: Rows) -> FloatArray:
    """The share of each state at the `common_start`. Who enters later may have moved since."""
    start = common_start(rows)
    rows = from_start(rows, start)
    assert isinstance(rows.outcome, StateOutcome)
    weights = rows.units.weights_or_ones * starting_rows(rows, start)
    return np.bincount(rows.outcome.origin, weights, len(rows.outcome.states)) / weights.sum()
