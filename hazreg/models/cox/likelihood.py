"""The partial likelihood and its derivatives, in time linear in the rows.

Term e, which is an event or a share of tied ones, has weight w[e], and its risk set has total risk
S[e] and mean covariates m[e]. The hazard rises by w[e] / S[e].
Row i expects E[i] events: its risk times the rises while it is at risk.
Exchanging the sums over terms and rows then leaves two plain matrix products:

    information = sum_i E[i] x[i] x[i]' - sum_e w[e] m[e] m[e]'
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...data.units import SamplingUnits
from ...formula import Rows
from ...numerics.compiled import kernel
from ...numerics.gram import gram
from ...numerics.newton import Derivatives
from ...numerics.risksets import RiskSets, sweeps
from ...results.robust import rescaled

_SMALLEST_TOTAL = 1e-280


@dataclass(frozen=True, eq=False)
class State:
    """The model at some coefficients. Rows and terms are in the order of the risk sets."""

    loglik: float
    shifts: FloatArray
    """What was taken from each stratum's linear predictors."""
    relative_risk: FloatArray
    totals: FloatArray
    means: FloatArray
    increments: FloatArray
    expected: FloatArray
    """Each row's expected number of events, before its weight."""
    derivatives: tuple[FloatArray, FloatArray] | None = None
    """The score and the information, of a likelihood in which they do not follow from the rest."""


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    sets: RiskSets
    x: FloatArray
    """Row-major, sorted, and less the `centres` of its strata."""
    centres: FloatArray
    offset: FloatArray | None
    units: SamplingUnits
    """In the order of the data. Sampling weights have a mean of 1."""

    @classmethod
    def of(cls, rows: Rows, ties: str) -> Self:
        units = rescaled(rows.units)
        sets = RiskSets(rows.y, units.weights, rows.strata, ties, units.is_frequency)
        order, starts = sets.order.rows, sets.order.stratum_starts
        centres = np.empty((len(starts) - 1, rows.x.shape[1]))
        x = np.empty(rows.x.shape)
        columns = np.ascontiguousarray(rows.x.T).view()
        columns.flags.writeable = False  # One signature for the kernel, whoever owns the rows.
        _place_rows(columns, sets.unsorted(np.arange(len(x))), starts, centres, x)
        return cls(sets, x, centres, None if rows.offset is None else rows.offset[order], units)

    def of_columns(self, columns: IntArray) -> Self:
        return replace(self, x=self.x.take(columns, axis=1), centres=self.centres[:, columns])

    def at(self, coefficients: FloatArray, spare: FloatArray | None = None) -> State:
        """The log-likelihood is minus infinity where the risks leave the range of floats.

        `spare` is the `means` of a state that is done with, to be written over.
        """
        sets = self.sets
        with np.errstate(all="ignore"):
            linear = self.x @ coefficients
            if self.offset is not None:
                linear += self.offset
            shifts = sets.recentre(linear)
            loglik = float(sets.weighted(linear)[sets.event_rows].sum())
            relative_risk = np.exp(linear, out=linear)
            totals, means = sets.totals_and_means(sets.weighted(relative_risk), self.x, spare)
            loglik -= float(np.sum(sets.term_weights * np.log(totals)))
            increments = sets.term_weights / totals
            expected = sets.while_at_risk(increments)
            expected *= relative_risk
        loglik = loglik if totals.min() > _SMALLEST_TOTAL else -math.inf
        return State(loglik, shifts, relative_risk, totals, means, increments, expected)

    def derivatives(self, state: State) -> Derivatives:
        if not math.isfinite(state.loglik):
            return state.loglik, np.empty(0), np.empty((0, 0))
        with np.errstate(over="ignore", invalid="ignore"):  # Callers look for what is not finite.
            return state.loglik, self.score(state), self.information(state)

    def score(self, state: State) -> FloatArray:
        if state.derivatives is not None:
            return state.derivatives[0]
        return self.sets.weighted(self.sets.event - state.expected) @ self.x

    def information(self, state: State, factors: FloatArray | None = None) -> FloatArray:
        """The sum of the risk sets' covariances, each times its event time's factor (>= 0)."""
        if state.derivatives is not None and factors is None:
            return state.derivatives[1]
        expected, weights = state.expected, self.sets.term_weights
        if factors is not None:
            factors = self.sets.for_terms(factors)
            expected = self.sets.while_at_risk(state.increments * factors) * state.relative_risk
            weights = weights * factors
        return gram(self.x, self.sets.weighted(expected)) - gram(state.means, weights)

    def information_sums(
        self, state: State, x: FloatArray, means: FloatArray, groups: IntArray | None = None
    ) -> FloatArray:
        """The information between any `x`, with its risk sets' `means`, and each group's indicator.

        All is in the order of the risk sets. Without `groups`, each row is one.
        """
        sets, groups = self.sets, np.arange(len(x)) if groups is None else groups
        sums, weights = np.zeros((groups.max() + 1, x.shape[1])), sets.weighted(-np.ones(len(x)))
        # It is minus the score residual, without the part that the row's own event adds.
        terms = state.increments, means, sets.shares, np.zeros(len(means))
        rows = x, state.relative_risk, state.expected
        sweeps.add_scores(*rows, *terms, weights, groups, sums, *sets.layout)
        return sums

    def schoenfeld(self, state: State) -> FloatArray:
        """Each event's covariates less their mean in its risk set, in the order of the events."""
        sets = self.sets
        means = sets.sum_terms(state.means * sets.shares[:, None])
        return self.x[sets.event_rows] - sets.for_events(means)

    def score_sums(
        self,
        state: State,
        weights: FloatArray,
        groups: IntArray | None,
        factors: FloatArray | None = None,
    ) -> FloatArray:
        """`RiskSets.score_sums` of the model's own covariates."""
        at = state.relative_risk, state.expected, state.increments, state.means
        return self.sets.score_sums(self.x, *at, weights, groups, factors)

    def group_scores(self, state: State, factors: FloatArray | None = None) -> FloatArray:
        """A row for each independent unit, T, such that T'T is the robust variance of the score.

        With `factors` for the event times, that of the covariates times this function of time.
        """
        return self.score_sums(state, self.units.influence_weights, self.units.groups, factors)

    def score_variance(self, state: State) -> FloatArray:
        """The middle of the sandwich."""
        if self.units.estimation is not None:  # Allowing for it takes each row's own score.
            return self.units.variance(self.score_sums(state, np.ones(self.units.size), None))
        scores = self.group_scores(state)
        return scores.T @ scores


@kernel
def _place_rows(
    columns: FloatArray, places: IntArray, starts: IntArray, centres: FloatArray, out: FloatArray
) -> None:
    # Reading in order and writing whole rows misses the cache once per row, not once per cell.
    for i in range(len(places)):
        for j in range(len(columns)):
            out[places[i], j] = columns[j, i]
    for s in range(len(centres)):
        # A median of three rows resists an outlier, and makes a constant column exactly 0.
        first, size = starts[s], starts[s + 1] - starts[s]
        for j in range(len(columns)):
            a, b = out[first + size // 4, j], out[first + size // 2, j]
            centres[s, j] = max(min(a, b), min(max(a, b), out[first + 3 * size // 4, j]))
        for i in range(starts[s], starts[s + 1]):
            for j in range(len(columns)):
                out[i, j] -= centres[s, j]
