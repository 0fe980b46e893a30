"""Weights that make up for censoring and delayed entry.

By a horizon, a row's outcome is known if it has had its event, or is at risk at the horizon. Events
come before censoring at the same time, so a row censored at the horizon has survived it. A known
row stands for the share S(u-) / n(u) of all subjects, where u is its event time or the horizon, S
is the Kaplan-Meier curve and n the weight at risk. Without delayed entry that is exactly the usual
1 / (N G(u-)), with G the chance of being uncensored. Unlike that form, it still holds with delayed
entry, and when follow-up is split over several rows. Under competing risks the event is that of any
cause, so that the shares of one cause's events add up to its Aalen-Johansen estimate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..curves.step import earliest_tied, latest_tied
from ..data.outcomes import follow_up_of
from ..numerics.product_limit import Timeline, as_counts
from .inputs import Scored, read_outcome
from .time_kernels import through_weights


def read_censoring(censoring: Any, scored: Scored) -> Timeline | None:
    if censoring is None:
        return None
    if not isinstance(censoring, tuple | list) or len(censoring) not in (2, 3):
        raise HazregError("censoring must be (time, event) or (time, event, weights).")
    if scored.surv.entry is not None:
        raise HazregError(
            "With entry times, censoring can be estimated only from the scored rows. "
            "Leave out the argument censoring."
        )
    weights = censoring[2] if len(censoring) == 3 else None
    kind = None if weights is None else "sampling"  # These rows add no variance, so either serves.
    outcome, units, _ = read_outcome(
        censoring[0],
        censoring[1],
        None,
        scored.cause is not None,
        weights=weights,
        weight_type=kind,
    )
    return Timeline(follow_up_of(outcome), units.weights)


def chance_observed(line: Timeline, censoring: Timeline | None) -> FloatArray:
    """At each step, the chance that a subject who is free of the event is being followed.

    It is NaN for those who enter after the Kaplan-Meier curve has fallen to 0.
    """
    steps = line.steps
    if censoring is not None:
        return _uncensored_before(censoring, steps.time)
    before = steps.before(steps.survival, 1.0)
    before[before <= 0] = np.nan
    followed = np.divide(steps.at_risk, before, out=before)
    sizes = np.diff(steps.starts)
    most = np.fmax.reduceat(followed, steps.starts[:-1][sizes > 0])
    followed /= most if len(most) == 1 else np.repeat(most, sizes[sizes > 0])
    return followed


def chance_of_staying(line: Timeline, censoring: Timeline | None) -> FloatArray:
    """At each step, the chance that a subject who outlives it is not censored just then."""
    steps = line.steps
    if censoring is not None:
        before = _uncensored_before(censoring, steps.time)
        after = _uncensored_before(censoring, np.nextafter(steps.time, np.inf))
        return after / np.where(before > 0, before, 1.0)
    lost, survivors = steps.censored, steps.at_risk - steps.events
    if line.entry is not None:  # Where follow-up is split, one row ends and another starts.
        step = line.first_step - 1
        resumes = (steps.time[step] == line.entry) & ~np.isin(step + 1, steps.starts)
        lost = np.maximum(lost - np.bincount(step[resumes], line.weights[resumes], len(lost)), 0.0)
    staying = 1 - lost / np.where(survivors > 0, survivors, np.inf)
    return np.where(staying > 1e-9, staying, 0.0)


def _uncensored_before(line: Timeline, times: Any) -> FloatArray:
    steps = line.steps
    survivors = steps.at_risk - steps.events
    staying = 1 - steps.censored / np.where(survivors > 0, survivors, np.inf)
    staying[-1] = steps.censored[-1] == 0
    return np.append(1.0, np.cumprod(staying))[np.searchsorted(steps.time, times)]


@dataclass(frozen=True, eq=False)
class Known:
    """Who is known to have had the event by a horizon, and who not, in the timeline's order."""

    cases: BoolArray
    mass: FloatArray
    """The share of all subjects that each row stands for; 0 if its outcome is unknown."""
    horizon: float


class CensoringWeights:
    """The weights of the scored rows at any horizon, and the influence of estimating them."""

    def __init__(self, scored: Scored, censoring: Timeline | None = None) -> None:
        self.line = line = Timeline(scored.surv, scored.weights)
        self.cases = scored.cases[line.order.rows]
        self.origin = 0.0 if line.entry is None else float(line.entry.min())
        """`Scored.origin`, once times that differ by rounding error are tied."""
        self._censoring, steps = censoring, line.steps
        if censoring is None:
            shares = steps.before(steps.survival, 1.0)
            shares /= steps.at_risk
        else:
            shares = self._outside_shares(censoring, steps.time)
        if len(shares) < len(line.event):
            shares = shares.repeat(np.diff(line.order.tie_starts))
        self.event_mass = np.where(line.event, shares, 0.0)
        self.event_mass *= line.weights

    @cached_property
    def opening(self) -> FloatArray:
        """A row is at risk at the horizons after this, which the first to enter always are."""
        if (entry := self.line.entry) is None:
            return np.full(len(self.cases), -np.inf)
        return np.where(entry > self.origin, entry, -np.inf)

    def tied(self, horizons: FloatArray) -> FloatArray:
        """The `horizons`, each moved to any observed time that differs from it only by rounding."""
        times = self.line.steps.time
        near = times.take(np.searchsorted(times, earliest_tied(horizons)), mode="clip")
        is_tied = (earliest_tied(horizons) <= near) & (near <= latest_tied(horizons))
        return np.where(is_tied, near, horizons)

    def shares(self, horizons: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mass of a unit of weight at risk at each horizon, and the weight at risk.

        The first is NaN where the rows cannot tell what happens, since nobody is followed then.
        """
        line, steps = self.line, self.line.steps
        passed = np.searchsorted(steps.time, horizons)
        if line.entry is None:
            totals = steps.at_risk.take(passed, mode="clip") * (passed < len(steps.time))
        else:
            totals = np.array([line.weights @ self._at_risk(horizon) for horizon in horizons])
        if self._censoring is not None:
            return self._outside_shares(self._censoring, horizons), totals
        survival = np.where(passed > 0, steps.survival[passed - 1], 1.0)
        gone = totals == 0  # Unless all have had the event, follow-up has ended or has a gap.
        return np.where((survival > 0) == gone, np.nan, survival / (totals + gone)), totals

    def at(self, horizon: float) -> Known | None:
        """None if the rows cannot tell what happens by `horizon`."""
        horizon = self.tied(np.array([horizon]))[0]
        share, line = self.shares(np.array([horizon]))[0][0], self.line
        if np.isnan(share):
            return None
        time = line.order.time
        ended, mass, cases = np.searchsorted(time, horizon), np.empty(len(time)), self.cases.copy()
        mass[:ended], cases[np.searchsorted(time, horizon, "right") :] = self.event_mass[:ended], 0
        np.multiply(line.weights[ended:], share, out=mass[ended:])
        if line.entry is not None:
            mass[ended:] *= self.opening[ended:] < horizon
        return Known(cases, mass, horizon)

    def mean(self, known: Known, values: Any) -> tuple[float, FloatArray]:
        """The mean over subjects of sorted `values`, and the influences in the data's order."""
        direct = known.mass * values
        return float(direct.sum()), self.line.unsorted(self.influence(known, direct))

    def influence(self, known: Known, direct: FloatArray) -> FloatArray:
        """A statistic's influences, from `direct`: its derivative by each row's mass, times that.

        A row also acts through the S(u-) / n(u) of all others. Weights from other data are fixed.
        `direct` may be overwritten.
        """
        followed = direct[np.searchsorted(self.line.order.time, known.horizon) :].sum(keepdims=True)
        return self.summed_influence(np.array([float(known.horizon)]), direct, direct, followed)

    def summed_influence(
        self, horizons: FloatArray, direct: FloatArray, past: FloatArray, followed: FloatArray
    ) -> FloatArray:
        """`influence` for a sum over ascending `horizons`, at the cost of one.

        For the rows that end before the last horizon, `past` is the part of `direct` from horizons
        after their end. The rest adds up to `followed` at each horizon.
        """
        line, steps = self.line, self.line.steps
        if self._censoring is not None:
            return direct - line.weights * (direct.sum() / line.weights.sum())
        totals, rates = self.shares(horizons)[1], np.zeros(len(horizons) + 1)
        np.cumsum(followed / (totals + (totals == 0)), out=rates[1:])
        opening, first_step = np.empty(0), np.empty(0, np.int64)
        if line.entry is not None:
            opening, first_step = self.opening, line.first_step
        rows = line.weights, opening, first_step, as_counts(line.event), line.order.tie_starts
        return through_weights(
            direct, past, horizons, followed, rates, *rows, steps.time, steps.at_risk, steps.events
        )

    def _at_risk(self, horizon: float) -> BoolArray:
        return (self.line.order.time >= horizon) & (self.opening < horizon)

    def _outside_shares(self, censoring: Timeline, times: Any) -> FloatArray:
        chance = _uncensored_before(censoring, times)
        return 1 / (self.line.weights.sum() * np.where(chance > 0, chance, np.nan))
