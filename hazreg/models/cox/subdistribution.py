"""Fine and Gray's risk sets, without expanding the table.

A subject with a competing event at T stays at risk at later times t with the weight W(t) / W(T),
where W is the chance of being under observation: not yet censored, and already entered. The weight
is a product of a part for the time and a part for the subject, so running sums are enough
(Kawaguchi et al., 2021), and Cox's partial likelihood works on these risk sets unchanged.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import Surv
from ...data.outcomes import StateOutcome
from ...data.units import SamplingUnits
from ...formula import Rows
from ...numerics.compiled import kernel
from ...numerics.risksets import RiskSets, sort_by_time
from .likelihood import PartialLikelihood

_NOBODY = 1e-10
"""A share of a risk set that is below this is rounding error."""


class _Curve(NamedTuple):
    """How one of the two product-limit curves in W depends on the rows, at each of the moments."""

    counted: IntArray
    """The moment at which each row is counted as censored, or as entering; -1 if it is not."""
    per_count: FloatArray
    per_exposure: FloatArray
    """The fall in log W for a row that is counted then, and its rise for one at risk."""
    shift: int
    """1 if a row is at risk at its stop but not at its start, and 0 for the reverse."""


@dataclass(frozen=True, eq=False)
class _Moments:
    """The distinct times, stratum by stratum, at which some row starts or stops."""

    starts: IntArray
    """Stratum s has the moments from ``starts[s]`` up to ``starts[s + 1]``."""
    first: IntArray
    """Each sorted row's start. Without entry times it is the moment before its stratum's first."""
    last: IntArray

    @classmethod
    def of(cls, sets: RiskSets, entry: FloatArray | None) -> "_Moments":
        order = sets.order
        strata = _owners(order.stratum_starts)
        if entry is None:
            return cls(
                order.stratum_ties, order.stratum_ties[strata] - 1, _owners(order.tie_starts)
            )
        both = sort_by_time(np.concatenate([entry[order.rows], order.time]), np.tile(strata, 2))
        moments = np.empty(len(both.rows), dtype=np.int64)
        moments[both.rows] = _owners(both.tie_starts)
        return cls(both.stratum_ties, moments[: len(entry)], moments[len(entry) :])

    def total(self, moments: IntArray, weights: FloatArray) -> FloatArray:
        return np.bincount(moments, weights, self.starts[-1])

    def at_risk(self, weights: FloatArray, shift: int) -> FloatArray:
        size = self.starts[-1] + 1
        entering = np.bincount(self.first + shift, weights, size)
        # From the end, so that the small last risk sets inherit no rounding error from large ones.
        return np.cumsum((np.bincount(self.last + shift, weights, size) - entering)[::-1])[-2::-1]


class SubdistributionSets(RiskSets):
    """The Breslow risk sets of one cause, to which the rows with a `competing` event are added.

    `censored` and `entering` mark the rows that end and begin a subject's observation.
    """

    def __init__(
        self,
        sets: RiskSets,
        entry: FloatArray | None,
        competing: BoolArray,
        censored: BoolArray,
        entering: BoolArray,
    ) -> None:
        vars(self).update(vars(sets))
        rows = self.order.rows
        self._moments = moments = _Moments.of(sets, entry)
        self._case_weights = weights = self.weighted(np.ones(len(rows)))
        censored, entering = censored[rows], entering[rows]

        # As in cmprsk, events that are tied with a censoring were at risk of it.
        at_risk, counts = (
            moments.at_risk(weights, 1),
            moments.total(moments.last, weights * censored),
        )
        shares, per_count = _ratio(counts, at_risk), _ratio(1.0, at_risk)
        self._curves = [
            _Curve(np.where(censored, moments.last, -1), per_count, shares * per_count, 1)
        ]
        remaining = 1 - shares
        if entry is not None:  # The curve of the entry times runs backwards in time.
            at_risk = moments.at_risk(weights, 0)
            counts = moments.total(moments.first, weights * entering)
            earlier = np.where(at_risk - counts > _NOBODY * at_risk, at_risk - counts, 0.0)
            shares, per_count = _ratio(counts, at_risk), -_ratio(1.0, earlier)
            counted = np.where(entering, moments.first, -1)
            self._curves.append(_Curve(counted, per_count, shares * per_count, 0))
            remaining = np.where(counts > 0, remaining * _ratio(at_risk, earlier), remaining)
        broken = remaining < _NOBODY
        logs = np.log(np.where(broken, 1.0, remaining))
        logs = np.cumsum(logs) - logs
        observed = np.exp(logs - logs[moments.starts[_owners(moments.starts)]])

        self._carried = _ratio(competing[rows] & (weights > 0), observed[moments.last])
        self._term_moments = moments.last[self.event_rows[self.event_starts[:-1]]]
        self._observed = observed[self._term_moments]
        self._lingering = np.flatnonzero(self._carried)
        if entry is not None:
            self._refuse_gaps(np.cumsum(broken) - broken)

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
        rows, moments = self.order.rows, self._moments
        groups, weights = rows if groups is None else groups[rows], weights[rows]
        # Row u + 1 is about the terms after the moment u, and row u about those from u on.
        later = np.zeros((moments.starts[-1] + 1, x.shape[1] + 1))
        _sum_later(increments * self._observed, means, self._term_moments, moments.starts, later)
        carried = self._carried * risk
        spans = moments.starts, moments.first, moments.last
        _add_lingering_scores(carried * weights, later, moments.starts, moments.last, groups, sums)
        exposures = np.empty((len(later), x.shape[1]))
        for curve in self._curves:
            at = x, carried * self._case_weights, later, weights, groups
            _add_curve_influence(*at, *curve, *spans, exposures, sums)
        return sums

    @property
    def _weighting(
        self,
    ) -> tuple[IntArray, FloatArray, IntArray, FloatArray, IntArray, IntArray, IntArray]:
        lingering, moments = self._lingering, self._moments
        bounds = np.searchsorted(lingering, self.order.stratum_starts), self.stratum_times
        return lingering, self._carried, moments.last, self._observed, self._term_moments, *bounds

    def _refuse_gaps(self, gaps_before: IntArray) -> None:
        """W cannot be carried across a time at which nobody is under observation."""
        lingering, strata = self._lingering, _owners(self.order.stratum_starts)[self._lingering]
        followed = np.diff(self.stratum_times)[strata] > 0
        lingering, final = lingering[followed], self.stratum_times[strata[followed] + 1] - 1
        crossed = (
            gaps_before[self._term_moments[final]] > gaps_before[self._moments.last[lingering]]
        )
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
    censored, entering = observation_ends(y, rows.units, rows.strata)
    sets = SubdistributionSets(plain.sets, y.entry, y.event & ~own, censored, entering)
    return replace(plain, sets=sets)


def observation_ends(
    y: Surv, units: SamplingUnits, strata: IntArray | None
) -> tuple[BoolArray, BoolArray]:
    """The rows that end in censoring, and those that begin with an entry."""
    row, following = units.continuations(y)
    if strata is not None:
        same = strata[row] == strata[following]
        row, following = row[same], following[same]
    censored, entering = ~y.event, np.ones(len(y), dtype=bool)
    censored[row] = entering[following] = False
    return censored, entering


def _owners(starts: IntArray) -> IntArray:
    """For runs that begin at `starts`, the run of each position."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _ratio(above: FloatArray | BoolArray | float, below: FloatArray) -> FloatArray:
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)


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


@kernel
def _add_curve_influence(
    x: FloatArray,
    carried: FloatArray,
    later: FloatArray,
    weights: FloatArray,
    groups: IntArray,
    counted: IntArray,
    per_count: FloatArray,
    per_exposure: FloatArray,
    shift: int,
    starts: IntArray,
    first: IntArray,
    last: IntArray,
    running: FloatArray,
    out: FloatArray,
) -> None:
    """Add Fine and Gray's psi: the integral of q against the row's martingale for one curve.

    q(u) is the rise in the score as log W falls at u. It pairs the competing events before u with
    the terms from u on (Fine and Gray, 1999), or for entries those up to u with those after it.
    """
    p = x.shape[1]
    sums, q = np.empty(p), np.empty((len(per_count), p))
    running[0] = 0.0
    i = 0
    for s in range(len(starts) - 1):
        total = 0.0
        sums[:] = 0.0
        while i < len(last) and last[i] < starts[s]:
            i += 1
        for u in range(starts[s], starts[s + 1]):
            split = u + 1 - shift
            while i < len(last) and last[i] < split:
                if carried[i] > 0:
                    total += carried[i]
                    for j in range(p):
                        sums[j] += carried[i] * x[i, j]
                i += 1
            inside = split < starts[s + 1]
            for j in range(p):
                q[u, j] = sums[j] * later[split, p] - total * later[split, j] if inside else 0.0
                running[u + 1, j] = running[u, j] + q[u, j] * per_exposure[u]
    for i in range(len(last)):
        u, low, high = counted[i], first[i] + shift, last[i] + shift
        for j in range(p):
            own = q[u, j] * per_count[u] if u >= 0 else 0.0
            out[groups[i], j] += weights[i] * (own - running[high, j] + running[low, j])
