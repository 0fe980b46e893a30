"""The exact partial likelihood, which is that of conditional logistic regression.

Given that d rows of a risk set fail together, the chance that it is those that did is the product
of their risks over e[d], the sum of such products over all sets of d rows. Adding a row of risk r
turns e[k] into e[k] + r e[k - 1]. The recursion is run on the ratios e[k] / e[k - 1], and on the
mean and covariance of a set's total covariates, so nothing overflows. Without delayed entry each
risk set holds the later ones, and one sweep serves them all.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...formula import Rows
from ...numerics.compiled import VECTOR_MATH, kernel_with
from .likelihood import PartialLikelihood, State

_MOST_OPERATIONS = 3e10


@dataclass(frozen=True, eq=False)
class ExactLikelihood(PartialLikelihood):
    """Its `sets` are Breslow's, which is exact at the times that have one event."""

    def at(self, coefficients: FloatArray, spare: FloatArray | None = None) -> State:
        state, counts = super().at(coefficients, spare), self.sets.term_weights
        if not math.isfinite(state.loglik):
            return state
        tied, p = counts > 1, len(coefficients)
        mean, covariance = np.zeros(p), np.zeros((p, p))
        log_sums = _tied_sets(self.x, state.relative_risk, mean, covariance, *self._layout)
        loglik = state.loglik + float(counts[tied] @ np.log(state.totals[tied])) - log_sums
        score = self.score(state) + counts[tied] @ state.means[tied] - mean
        information = self.information(state, np.where(tied, 0.0, 1.0)) + covariance
        loglik = loglik if math.isfinite(loglik) else -math.inf
        return replace(state, loglik=loglik, derivatives=(score, information))

    @cached_property
    def _layout(self) -> tuple[Any, ...]:
        sets, tied = self.sets, self.sets.term_weights > 1
        first, stop = (bound[tied] for bound in sets.bounds)
        counts = depths = sets.term_weights[tied].astype(np.int64)
        repeats = self.units.repeats[sets.order.rows].astype(np.int64)
        before, ends = np.append(0, np.cumsum(repeats)), stop
        if sets.entry is None and len(counts):
            apart = stop * (counts.max() + 1)
            depths = np.maximum.accumulate(counts + apart) - apart
            ends = np.minimum(np.append(first[1:], stop[-1]), stop)
        work = (before[ends] - before[first]) @ (depths * (self.x.shape[1] + 2.0) ** 2)
        if work > _MOST_OPERATIONS:
            raise HazregError(
                f"With up to {counts.max():,} events at one time, ties='exact' would take "
                "too long. Use ties='efron', which suits times that are tied through rounding."
            )
        entry = np.empty(0) if sets.entry is None else sets.entry
        return repeats, entry, sets.event_times[tied], first, ends, stop, counts, depths


def likelihood_of(rows: Rows, ties: str) -> PartialLikelihood:
    """The likelihood for any method for ties."""
    return (ExactLikelihood if ties == "exact" else PartialLikelihood).of(rows, ties)


@kernel_with(fastmath=VECTOR_MATH)
def _tied_sets(
    x: FloatArray,
    risk: FloatArray,
    mean: FloatArray,
    covariance: FloatArray,
    repeats: IntArray,
    entry: FloatArray,
    times: FloatArray,
    first: IntArray,
    ends: IntArray,
    stop: IntArray,
    counts: IntArray,
    depths: IntArray,
) -> float:
    """The sum of log e[d] over the times. Its derivatives are added to `mean` and `covariance`."""
    p, most, delayed = x.shape[1], 1, len(entry) > 0
    for depth in depths:
        most = max(most, depth + 1)
    ratios, means, spreads = np.zeros(most), np.zeros((most, p)), np.zeros((most, p, p))
    gap, total, size = np.empty(p), 0.0, 0
    for t in range(len(times) - 1, -1, -1):
        if delayed or t == len(times) - 1 or stop[t] != stop[t + 1]:
            size = 0
        for i in range(first[t], ends[t]):
            for _ in range(0 if delayed and entry[i] >= times[t] else repeats[i]):
                size += 1
                r = risk[i]
                for k in range(min(size, depths[t]), 0, -1):
                    old = ratios[k] if k < size else 0.0
                    chosen, left = r / (old + r), old / (old + r)
                    ratios[k] = (old + r) * (ratios[k - 1] / (ratios[k - 1] + r) if k > 1 else 1.0)
                    for a in range(p):
                        gap[a] = means[k - 1, a] + x[i, a] - means[k, a]
                        means[k, a] = left * means[k, a] + chosen * (means[k - 1, a] + x[i, a])
                    for a in range(p):
                        for b in range(p):
                            with_row = spreads[k - 1, a, b] + left * gap[a] * gap[b]
                            spreads[k, a, b] = left * spreads[k, a, b] + chosen * with_row
        for k in range(1, counts[t] + 1):
            total += math.log(ratios[k])
        for a in range(p):
            mean[a] += means[counts[t], a]
            for b in range(p):
                covariance[a, b] += spreads[counts[t], a, b]
    return total
