"""Weights that make up for censoring and delayed entry.

By a horizon, a row's outcome is known if it has had its event, or is at risk at the horizon. Events
come before censoring at the same time, so a row censored at the horizon has survived it. A known
row stands for the share S(u-) / n(u) of all subjects, where u is its event time or the horizon, S
is the Kaplan-Meier curve and n the weight at risk. Without delayed entry that is exactly the usual
1 / (N G(u-)), with G the chance of being uncensored. Unlike that form, it still holds with delayed
entry, and when follow-up is split over several rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import BoolArray, FloatArray
from ..errors import HazregError
from ..product_limit import Timeline
from .inputs import Scored, read_scored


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
    other = read_scored(censoring[0], censoring[1], weights=weights)
    return Timeline(other.surv, other.weights)


def chance_observed(line: Timeline, censoring: Timeline | None) -> FloatArray:
    """At each step, the chance that a subject who is free of the event is being followed.

    It is NaN for those who enter after the Kaplan-Meier curve has fallen to 0.
    """
    steps = line.steps
    if censoring is not None:
        return _uncensored_before(censoring, steps.time)
    before = steps.before(steps.survival, 1.0)
    followed = steps.at_risk / np.where(before > 0, before, np.nan)
    sizes = np.diff(steps.starts)
    most = np.fmax.reduceat(followed, steps.starts[:-1][sizes > 0])
    return followed / np.repeat(most, sizes[sizes > 0])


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
    at_risk: FloatArray
    """Each row's weight if it is at risk at the horizon, and otherwise 0."""
    passed: int
    """The number of steps before the horizon."""


class CensoringWeights:
    """The weights of the scored rows at any horizon, and the influence of estimating them."""

    def __init__(self, scored: Scored, censoring: Timeline | None = None) -> None:
        self.line = line = Timeline(scored.surv, scored.weights)
        self.origin = 0.0 if line.entry is None else float(line.entry.min())
        """The first entry. Scores are of subjects who were free of the event then."""
        self._censoring, steps = censoring, line.steps
        self._survival = np.append(1.0, steps.survival)
        if censoring is None:
            shares = self._survival[:-1] / steps.at_risk
        else:
            shares = self._outside_shares(censoring, steps.time)
        self._event_mass = np.where(line.event, line.weights * shares[line.last_step], 0.0)

    def at(self, horizon: float) -> Known | None:
        """None if the rows cannot tell what happens by `horizon`, since nobody is followed then."""
        line, time = self.line, self.line.order.time
        passed = int(np.searchsorted(line.steps.time, horizon))
        at_risk = line.weights * (time >= horizon)
        if line.entry is not None:
            at_risk *= (line.entry < horizon) | (line.entry == self.origin)
        survival, total = self._survival[passed], at_risk.sum()
        if self._censoring is not None:
            share = float(self._outside_shares(self._censoring, horizon))
        elif (survival > 0) != (total > 0):  # Follow-up has ended, or has a gap.
            return None
        else:
            share = survival / total if total > 0 else 0.0
        if np.isnan(share):
            return None
        mass = np.where(time < horizon, self._event_mass, at_risk * share)
        return Known(line.event & (time <= horizon), mass, at_risk, passed)

    def influence(self, known: Known, direct: FloatArray) -> FloatArray:
        """A statistic's influences, from `direct`: its derivative by each row's mass, times that.

        A row also acts through the S(u-) / n(u) of all others. Weights from other data are fixed.
        """
        line, steps, passed = self.line, self.line.steps, known.passed
        if self._censoring is not None:
            return direct - line.weights * (direct.sum() / line.weights.sum())
        by_step = np.bincount(line.last_step, direct)
        later = (direct.sum() - np.cumsum(by_step))[:passed]
        n, d = steps.at_risk[:passed], steps.events[:passed]
        per_event, per_exposure = np.zeros(len(by_step)), np.zeros(len(by_step) + 1)
        per_event[:passed] = later / np.where(n > d, n - d, np.inf)
        per_exposure[1 : passed + 1] = (per_event[:passed] * d - by_step[:passed]) / n
        exposure = np.cumsum(per_exposure)
        through_curve = exposure[1:][line.last_step] - exposure[line.first_step]
        through_curve -= line.event * per_event[line.last_step]
        at_horizon = by_step[passed:].sum() / (known.at_risk.sum() or 1.0)
        return direct + line.weights * through_curve - known.at_risk * at_horizon

    def _outside_shares(self, censoring: Timeline, times: Any) -> FloatArray:
        chance = _uncensored_before(censoring, times)
        return 1 / (self.line.weights.sum() * np.where(chance > 0, chance, np.nan))
