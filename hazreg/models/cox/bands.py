"""The standard error of a predicted curve, from the baseline's and the coefficients'.

A subject's cumulative hazard is its risk times the baseline's. With g the derivative of that
product by the coefficients, over the risk, its variance is risk^2 (v + 2 g'c + g'Vg). Here V is the
coefficients' covariance, v the variance of the baseline were they known, and c the covariance of
the two. If the model describes independent rows, c is 0 (Tsiatis). Otherwise v and c come from the
influence of each independent unit, as V does.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...curves.bands import effective_clusters
from ...curves.proportional import ProportionalDistributions
from ...formula import Rows
from ...numerics.compiled import VECTOR_MATH, kernel_with
from ...numerics.risksets.baseline import accumulate
from ...numerics.risksets.influence import sums_of_squares
from ...results.robust import person_time
from .likelihood import PartialLikelihood, State

_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class BaselineInfluence:
    """The robust v and c at each step of the baseline, found when a band is first asked for."""

    rows: Rows
    ties: str
    coefficients: FloatArray
    naive_covariance: FloatArray

    @cached_property
    def _fitted(self) -> tuple[PartialLikelihood, State, FloatArray]:
        """With each independent unit's influence on the coefficients."""
        likelihood = PartialLikelihood.of(self.rows, self.ties)
        state = likelihood.at(self.coefficients)
        return likelihood, state, likelihood.group_scores(state) @ self.naive_covariance

    def variance(self, multiples: FloatArray, slopes: FloatArray) -> float:
        """Of the sum of the baseline's steps times their `multiples`, which has those `slopes`."""
        likelihood, state, dfbeta = self._fitted
        sets, units = likelihood.sets, likelihood.units
        per_total = sets.for_terms(multiples) / state.totals
        own = -state.relative_risk * sets.while_at_risk(per_total * state.increments)
        own[sets.event_rows] += sets.for_events(sets.sum_terms(per_total * sets.shares))
        return float(np.sum((units.group_influences(sets.unsorted(own)) + dfbeta @ slopes) ** 2))

    @cached_property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        likelihood, state, dfbeta = self._fitted
        sets = likelihood.sets
        rows, events, units = sets.order.rows, sets.event_rows, likelihood.units
        groups = rows if units.groups is None else units.groups[rows]
        weights = units.influence_weights[rows]
        risks = weights * state.relative_risk

        # By its weight, a row raises the hazard through its event and lowers it while at risk.
        per_event, per_risk = sets.shares / state.totals, state.increments / state.totals
        jumps, per_exposure = np.zeros(len(rows)), np.zeros(len(sets.order.tie_starts) - 1)
        jumps[events] = weights[events] * sets.for_events(sets.sum_terms(per_event))
        jumps[events] += risks[events] * sets.for_events(sets.sum_terms(per_risk * sets.gone))
        per_exposure[sets.event_ties] = sets.sum_terms(per_risk)
        per_jump = np.ones(len(per_exposure))
        variance = sums_of_squares(jumps, risks, per_jump, per_exposure, groups, *sets.follow_up)

        variance = np.insert(variance[sets.event_ties], sets.stratum_times[:-1], 0.0)
        # The influences in a stratum add up to 0, so one that is a single unit needs the model.
        low, high = (
            f.reduceat(groups, sets.order.stratum_starts[:-1]) for f in (np.minimum, np.maximum)
        )
        single = (low == high).repeat(np.diff(sets.stratum_times) + 1)
        variance[single] = accumulate(sets, per_risk[:, None])[single, 0]

        dfbeta = dfbeta[groups]
        totals, means = sets.totals_and_means(risks, dfbeta)
        of_events = sets.for_terms(sets.sum_events(weights[events, None] * dfbeta[events]))
        covariance = of_events * per_event[:, None] - means * (totals * per_risk)[:, None]
        return variance, accumulate(sets, covariance)

    @cached_property
    def clusters(self) -> FloatArray | None:
        return clusters_by_stratum(self.rows)


def clusters_by_stratum(rows: Rows | None) -> FloatArray | None:
    """The effective number of clusters behind the curves of each stratum.

    A covariate that varies between clusters divides it, as two arms halve it. The weights of
    the clusters in a prediction are at worst like normal deviates, which leaves a third.
    """
    if rows is None or (cluster := rows.units.cluster) is None:
        return None
    sizes = person_time(replace(rows, outcome=rows.follow_up))
    x = rows.x - sizes @ rows.x / sizes.sum()
    x /= np.where(x.any(axis=0), np.abs(x).max(axis=0), 1.0)
    totals = np.bincount(cluster, sizes)
    sums = np.zeros((len(totals), x.shape[1]))
    np.add.at(sums, cluster, x * sizes[:, None])
    between = (sums.T / np.where(totals > 0, totals, 1.0)) @ sums
    dimensions = 1 + np.sum(np.linalg.pinv((x.T * sizes) @ x, 1e-10) * between)
    overall = max(float(totals.sum() ** 2 / (totals @ totals) / min(dimensions, 3)), 2.0)
    strata = np.zeros_like(cluster) if rows.strata is None else rows.strata
    own = effective_clusters(sizes, cluster, strata)
    return np.where(own > 1, np.minimum(own, overall), overall)


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxDistributions(ProportionalDistributions):
    x: FloatArray
    means: FloatArray
    covariance: FloatArray
    baseline_variance: FloatArray
    baseline_slopes: FloatArray | None
    influence: BaselineInfluence | None
    """None for the bands of Tsiatis, which are R's."""

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(super().take(subjects), x=self.x[subjects])

    @property
    def clusters(self) -> FloatArray | None:
        counts = None if self.influence is None else self.influence.clusters
        return None if counts is None else counts[self.stratum, None]

    @property
    def known_slopes(self) -> FloatArray:
        if self.baseline_slopes is None:
            raise HazregError(
                "A saved Cox model has no confidence bands, because what they need would reveal "
                "patients' covariates. Fit it to the data again with fit.refit(data)."
            )
        return self.baseline_slopes

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        baseline_slopes = self.known_slopes
        baseline_variance, cross = self.baseline_variance, None
        if self.influence is not None:
            baseline_variance, cross = self.influence.moments
        steps = self.step_at(times)
        variance = np.empty((len(self), times.shape[1]))
        count = max(1, _CELLS // max(times.shape[1] * len(self.means), 1))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(self), count):
                rows = slice(start, start + count)
                x, at = self.x[rows] - self.means, steps[rows] if len(steps) > 1 else steps
                slopes = baseline_slopes[at.ravel()]
                own, shared = np.ascontiguousarray(x), np.ascontiguousarray(slopes)
                own_v, shared_v = own @ self.covariance, shared @ self.covariance
                if cross is not None:
                    shared_v += 2 * cross[at.ravel()]
                _spread(self.baseline.cumhaz[at], own, own_v, shared, shared_v, variance[rows])
            variance += baseline_variance[steps]
            return np.sqrt(np.maximum(variance, 0.0)) * self.risk


@kernel_with(fastmath=VECTOR_MATH)
def _spread(
    cumhaz: FloatArray,
    x: FloatArray,
    x_v: FloatArray,
    slopes: FloatArray,
    slopes_v: FloatArray,
    out: FloatArray,
) -> None:
    """g V g' for each subject and time, where g = cumhaz * x + slopes, given each part times V.

    `cumhaz` may have one row for all subjects, and `slopes` has a row for each of its cells.
    """
    for i in range(len(x)):
        own = i if len(cumhaz) > 1 else 0
        for t in range(out.shape[1]):
            scale, cell, total = cumhaz[own, t], own * out.shape[1] + t, 0.0
            for j in range(x.shape[1]):
                gradient = scale * x[i, j] + slopes[cell, j]
                total += gradient * (scale * x_v[i, j] + slopes_v[cell, j])
            out[i, t] = total
