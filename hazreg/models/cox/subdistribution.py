"""Fine and Gray's risk sets, without expanding the table.

A subject with a competing event at T stays at risk at later times t with the weight W(t) / W(T),
where W is the chance of being under observation: not yet censored, and already entered. The weight
is a product of a part for the time and a part for the subject, so running sums are enough
(Kawaguchi et al., 2021), and Cox's partial likelihood works on these risk sets unchanged.
"""

from dataclasses import replace

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
from ...formula import Rows
from ...numerics.compiled import kernel
from ...numerics.risksets import RiskSets
from .likelihood import PartialLikelihood
from .observation import Observation, observation_ends


class SubdistributionSets(RiskSets):
    """The Breslow risk sets of one cause, to which the rows with a `competing` event are added."""

    def __init__(self, sets: RiskSets, observation: Observation, competing: BoolArray) -> None:
        vars(self).update(vars(sets))
        self._observation, last = observation, observation.moments.last
        at_event = observation.chance[last]
        lingers = (self.weighted(competing.astype(np.float64)) > 0) & (at_event > 0)
        self._lingering = np.flatnonzero(lingers)
        self._carried = np.divide(1.0, at_event, out=np.zeros(len(last)), where=lingers)
        self._term_moments = last[self.event_rows[self.event_starts[:-1]]]
        self._observed = observation.chance[self._term_moments]
        if self.entry is not None:
            self._refuse_gaps()

    def totals_and_means(
        self, risk: FloatArray, x: FloatArray, out: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        totals, means = super().totals_and_means(risk, x, out)
        _add_lingering(x, risk, totals, means, *self._weighting)
        return totals, means

    def while_at_risk(self, values: FloatArray) -> FloatArray:
        sums = super().while_at_risk(values)
        _add_later_terms(values, sums, *self._weighting)
        return sums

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
        """With each row's influence on the score through the estimate of W."""
        assert factors is None
        sums = super().score_sums(x, risk, expected, increments, means, weights, groups)
        rows, moments = self.order.rows, self._observation.moments
        groups, weights = rows if groups is None else groups[rows], weights[rows]
        # Row u + 1 is about the terms after the moment u, and row u about those from u on.
        later = np.zeros((moments.starts[-1] + 1, x.shape[1] + 1))
        _sum_later(increments * self._observed, means, self._term_moments, moments.starts, later)
        carried = self._carried * risk
        _add_lingering_scores(carried * weights, later, moments.starts, moments.last, groups, sums)
        self._observation.add_influence(x, self.weighted(carried), later, weights, groups, sums)
        return sums

    @property
    def _weighting(
        self,
    ) -> tuple[IntArray, FloatArray, IntArray, FloatArray, IntArray, IntArray, IntArray]:
        lingering, moments = self._lingering, self._observation.moments
        bounds = np.searchsorted(lingering, self.order.stratum_starts), self.stratum_times
        return lingering, self._carried, moments.last, self._observed, self._term_moments, *bounds

    def _refuse_gaps(self) -> None:
        """W cannot be carried across a time at which nobody is under observation."""
        lingering, gaps_before = self._lingering, self._observation.gaps_before
        strata = np.searchsorted(self.order.stratum_starts, lingering, "right") - 1
        followed = np.diff(self.stratum_times)[strata] > 0
        lingering, final = lingering[followed], self.stratum_times[strata[followed] + 1] - 1
        own = self._observation.moments.last[lingering]
        crossed = gaps_before[self._term_moments[final]] > gaps_before[own]
        if crossed.any():
            raise HazregError(
                f"After a competing event at time {self.order.time[lingering[crossed][-1]]:g}, "
                "there is a time when nobody is under observation, before others enter. The "
                "cumulative incidence cannot be estimated across it. Start the follow-up later, "
                "where the risk sets are larger, or model the causes' hazards with coxph."
            )


def subdistribution_likelihood(rows: Rows, cause: int) -> PartialLikelihood:
    """Fine and Gray's likelihood for the state at the position `cause`."""
    outcome = rows.outcome
    assert isinstance(outcome, StateOutcome)
    y, own = outcome.follow_up, outcome.destination == cause
    plain = PartialLikelihood.of(replace(rows, outcome=replace(y, event=own)), "breslow")
    order = plain.sets.order.rows
    censored, entering = observation_ends(y, rows.units, rows.strata)
    observation = Observation.of(plain.sets, censored[order], entering[order])
    sets = SubdistributionSets(plain.sets, observation, (y.event & ~own)[order])
    return replace(plain, sets=sets)


@kernel
def _add_lingering(
    x: FloatArray,
    risk: FloatArray,
    totals: FloatArray,
    means: FloatArray,
    lingering: IntArray,
    carried: FloatArray,
    last: IntArray,
    observed: FloatArray,
    term_moments: IntArray,
    stratum_lingering: IntArray,
    stratum_terms: IntArray,
) -> None:
    """Add the rows whose competing event came earlier to each term's total and mean."""
    sums = np.empty(x.shape[1])
    for s in range(len(stratum_terms) - 1):
        place, total = stratum_lingering[s], 0.0
        sums[:] = 0.0
        for e in range(stratum_terms[s], stratum_terms[s + 1]):
            while place < stratum_lingering[s + 1] and last[lingering[place]] < term_moments[e]:
                i = lingering[place]
                weight = risk[i] * carried[i]
                total += weight
                for j in range(len(sums)):
                    sums[j] += weight * x[i, j]
                place += 1
            whole = totals[e] + observed[e] * total
            own, added = totals[e] / whole, observed[e] / whole
            for j in range(len(sums)):
                means[e, j] = own * means[e, j] + added * sums[j]
            totals[e] = whole


@kernel
def _add_later_terms(
    values: FloatArray,
    sums: FloatArray,
    lingering: IntArray,
    carried: FloatArray,
    last: IntArray,
    observed: FloatArray,
    term_moments: IntArray,
    stratum_lingering: IntArray,
    stratum_terms: IntArray,
) -> None:
    """Add to each row with a competing event the weighted `values` of the terms after it."""
    for s in range(len(stratum_terms) - 1):
        e, total = stratum_terms[s + 1] - 1, 0.0
        for place in range(stratum_lingering[s + 1] - 1, stratum_lingering[s] - 1, -1):
            i = lingering[place]
            while e >= stratum_terms[s] and term_moments[e] > last[i]:
                total += observed[e] * values[e]
                e -= 1
            sums[i] += carried[i] * total


@kernel
def _sum_later(
    increments: FloatArray,
    means: FloatArray,
    term_moments: IntArray,
    starts: IntArray,
    out: FloatArray,
) -> None:
    """From each moment on in its stratum: the sums of increments * means, and of increments."""
    e, p = len(increments) - 1, means.shape[1]
    for s in range(len(starts) - 2, -1, -1):
        for u in range(starts[s + 1] - 1, starts[s] - 1, -1):
            for j in range(p + 1 if u + 1 < starts[s + 1] else 0):
                out[u, j] = out[u + 1, j]
            if e >= 0 and term_moments[e] == u:
                for j in range(p):
                    out[u, j] += increments[e] * means[e, j]
                out[u, p] += increments[e]
                e -= 1


@kernel
def _add_lingering_scores(
    carried: FloatArray,
    later: FloatArray,
    starts: IntArray,
    last: IntArray,
    groups: IntArray,
    out: FloatArray,
) -> None:
    """The risk sets' means against the compensator, for the time after a competing event."""
    s = 0
    for i in range(len(last)):
        while last[i] >= starts[s + 1]:
            s += 1
        if carried[i] > 0 and last[i] + 1 < starts[s + 1]:
            for j in range(out.shape[1]):
                out[groups[i], j] += carried[i] * later[last[i] + 1, j]
