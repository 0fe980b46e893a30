"""From the rows of a model frame to what both of HARE's methods fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.surv import Surv
from ...core.timefix import tie_close_times, tie_sorted_in_proportion
from ...data.episodes import join_episodes
from ...data.outcomes import IntervalOutcome
from ...data.ties import EventIntervals, cause_intervals, stated_intervals
from ...data.units import Draw, SamplingUnits
from ...formula import Rows


class Observations(NamedTuple):
    x: FloatArray
    outcome: EventIntervals
    units: SamplingUnits

    def take(self, draw: Draw) -> "Observations":
        return Observations(self.x[draw.rows], self.outcome.take(draw.rows), draw.units)


def with_close_times_tied(rows: Rows) -> Rows:
    if not isinstance(rows.outcome, Surv):
        return rows
    return replace(rows, outcome=tie_close_times(rows.outcome, tie_sorted_in_proportion))


def observations(rows: Rows, exact_times: bool) -> Observations:
    """The rows that carry weight, with needless splits undone, and where each event lies."""
    x, y, units = rows.x, rows.follow_up, rows.units
    units.require_several_groups("A HARE model")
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
    x, y, units, last_row, _ = join_episodes(x, y, units)
    competing = None if rows.competing is None else rows.competing[kept][last_row]
    outcome = EventIntervals(y, y.time) if exact_times else cause_intervals(y, competing, units)
    return Observations(x, outcome, units)


def check_spreads(names: Sequence[str], spreads: FloatArray, limit: float, model: str) -> None:
    """Beyond the `limit` or its reciprocal, the information leaves the range of floats."""
    for name, spread in zip(names, spreads.tolist(), strict=True):
        if spread and not 1 / limit < spread < limit:
            raise HazregError(
                f"The values of {name!r} spread over {spread:.3g}, and {model} works from "
                f"{1 / limit:g} to {limit:g}. Change its unit."
            )
