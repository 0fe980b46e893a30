"""The chance W of being under observation: not yet censored, and already entered.

It is the product of a product-limit curve of the censoring times and one of the entry times
(Geskus, 2011). Both are estimated, so every row influences a Fine-Gray score through them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.surv import Surv
from ...data.units import SamplingUnits
from ...numerics.compiled import kernel
from ...numerics.risksets import RiskSets, sort_by_time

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
    def of(cls, sets: RiskSets) -> Self:
        order, entry = sets.order, sets.entry
        strata = _owners(order.stratum_starts)
        if entry is None:
            return cls(
                order.stratum_ties, order.stratum_ties[strata] - 1, _owners(order.tie_starts)
            )
        both = sort_by_time(np.concatenate([entry, order.time]), np.tile(strata, 2))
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


@dataclass(frozen=True, eq=False)
class Observation:
    """W, within each stratum. Rows are in the order of the risk sets."""

    moments: _Moments
    curves: list[_Curve]
    chance: FloatArray
    """W just before each moment, up to a constant factor."""
    gaps_before: IntArray
    """How many earlier moments left nobody under observation. W has no ratio across one."""

    @classmethod
    def of(cls, sets: RiskSets, censored: BoolArray, entering: BoolArray) -> Self:
        """`censored` and `entering` mark the rows that end and begin a subject's observation."""
        moments, weights = _Moments.of(sets), sets.weighted(np.ones(len(censored)))
        # As in cmprsk, events that are tied with a censoring were at risk of it.
        at_risk = moments.at_risk(weights, 1)
        counts = moments.total(moments.last, weights * censored)
        shares, per_count = _ratio(counts, at_risk), _ratio(1.0, at_risk)
        curves = [_Curve(np.where(censored, moments.last, -1), per_count, shares * per_count, 1)]
        remaining = 1 - shares
        if sets.entry is not None:  # The curve of the entry times runs backwards in time.
            at_risk = moments.at_risk(weights, 0)
            counts = moments.total(moments.first, weights * entering)
            earlier = np.where(at_risk - counts > _NOBODY * at_risk, at_risk - counts, 0.0)
            shares, per_count = _ratio(counts, at_risk), -_ratio(1.0, earlier)
            counted = np.where(entering, moments.first, -1)
            curves.append(_Curve(counted, per_count, shares * per_count, 0))
            remaining = np.where(counts > 0, remaining * _ratio(at_risk, earlier), remaining)
        broken = remaining < _NOBODY
        logs = np.log(np.where(broken, 1.0, remaining))
        logs = np.cumsum(logs) - logs
        chance = np.exp(logs - logs[moments.starts[_owners(moments.starts)]])
        return cls(moments, curves, chance, np.cumsum(broken) - broken)

    def add_influence(
        self,
        x: FloatArray,
        carried: FloatArray,
        later: FloatArray,
        weights: FloatArray,
        groups: IntArray,
        out: FloatArray,
    ) -> None:
        """Add each row's influence on the score, times its weight, to its group's row of `out`.

        `carried` is the weighted risk over W of each row with a competing event, and `later` holds
        the sums over the terms from each moment on.
        """
        spans = self.moments.starts, self.moments.first, self.moments.last
        running = np.empty((len(later), x.shape[1]))
        for curve in self.curves:
            _add_curve_influence(x, carried, later, weights, groups, *curve, *spans, running, out)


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
