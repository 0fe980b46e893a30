"""Turnbull's estimate on arrays: the distribution that makes the observed intervals most likely.

Its mass lies on the innermost intervals, of which each row covers a run. Steps of the iterative
convex minorant algorithm alternate with steps of EM (Wellner and Zhan, 1997), each in linear time.
The likelihood is concave, so its derivatives say how far from the maximum an estimate is: if none
by a mass exceeds n (1 + e), the log-likelihood is within n e of it (Gentleman and Geyer, 1994).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.timefix import tie_sorted_times
from ...numerics.compiled import kernel
from ...numerics.sorting import sort_times

TOLERANCE = 1e-7
MAX_ITERATIONS = 10_000


class Masses(NamedTuple):
    """The intervals (left, right] that have mass. One whose limits are equal is a point."""

    left: FloatArray
    right: FloatArray
    mass: FloatArray
    loglik: float


def turnbull(lower: FloatArray, upper: FloatArray, weights: FloatArray) -> Masses:
    left, right, first, stop = _innermost(lower, upper)
    which, runs = pd.factorize(first * (len(left) + 1) + stop)
    first, stop = np.divmod(runs, len(left) + 1)
    shares = np.bincount(which, weights) / weights.sum()
    cumulative = _maximise(first, stop, shares, len(left))
    loglik = weights.sum() * (shares @ np.log(cumulative[stop] - cumulative[first]))
    mass = np.diff(cumulative)
    kept = mass > 0
    return Masses(np.maximum(left[kept], 0.0), right[kept], mass[kept], float(loglik))


def _innermost(
    lower: FloatArray, upper: FloatArray
) -> tuple[FloatArray, FloatArray, IntArray, IntArray]:
    """The limits of the innermost intervals, and for each row the run first:stop that it covers."""
    order, times = sort_times(np.concatenate([lower, upper]))
    finite = slice(np.searchsorted(times, -np.inf, "right"), np.searchsorted(times, np.inf))
    times[finite] = tie_sorted_times(times[finite])
    new, rank = np.concatenate([[True], times[1:] > times[:-1]]), np.empty_like(order)
    times, rank[order] = times[new], np.cumsum(new) - 1
    low, high = np.split(rank, 2)
    # At one time, an exact event's left limit comes first, then right limits, then open left ones.
    low, high = 3 * low + 2 * (low < high), 3 * high + 1
    used = np.zeros(3 * len(times), dtype=bool)
    used[low] = used[high] = True
    limits = np.flatnonzero(used)
    closes = limits % 3 == 1
    inner = np.flatnonzero(~closes[:-1] & closes[1:])
    closed = np.cumsum(np.bincount(limits[inner + 1], minlength=len(used)))
    return times[limits[inner] // 3], times[limits[inner + 1] // 3], closed[low], closed[high]


def _maximise(first: IntArray, stop: IntArray, shares: FloatArray, count: int) -> FloatArray:
    """The distribution function at the `count` + 1 boundaries of the innermost intervals."""
    cumulative = np.linspace(0.0, 1.0, count + 1)
    slope, curvature = np.empty((2, count + 1))
    excess = np.inf
    for _ in range(MAX_ITERATIONS):
        _derivatives(cumulative, first, stop, shares, slope, curvature)
        by_mass = -np.cumsum(slope[:-1])
        if (excess := by_mass.max() - 1) <= TOLERANCE:
            return cumulative
        np.cumsum(np.diff(cumulative) * by_mass, out=cumulative[1:])
        cumulative /= cumulative[-1]
        _derivatives(cumulative, first, stop, shares, slope, curvature)
        target = cumulative.copy()
        newton = (cumulative + slope / curvature)[1:-1]
        target[1:-1] = np.clip(isotonic_regression(newton, weights=curvature[1:-1]).x, 0.0, 1.0)
        rise = slope @ (target - cumulative)
        for length in 0.5 ** np.arange(30):
            trial = (1 - length) * cumulative + length * target
            if _slope_towards(target - cumulative, trial, first, stop, shares) >= -0.8 * rise:
                cumulative = trial
                break
    raise HazregError(
        f"Turnbull's estimate did not converge in {MAX_ITERATIONS:,} iterations: the optimality "
        f"condition holds to {excess:.1e}, and must to {TOLERANCE:.0e}. Round the times, or fit a "
        "smooth model with hare() or survreg()."
    )


@kernel
def _derivatives(
    cumulative: FloatArray,
    first: IntArray,
    stop: IntArray,
    shares: FloatArray,
    slope: FloatArray,
    curvature: FloatArray,
) -> None:
    """The mean log-likelihood's gradient by `cumulative`, and minus its Hessian's diagonal."""
    slope.fill(0.0)
    curvature.fill(0.0)
    for i in range(len(shares)):
        a, b = np.uint64(first[i]), np.uint64(stop[i])
        inverse = 1 / (cumulative[b] - cumulative[a])
        term = shares[i] * inverse
        slope[a] -= term
        slope[b] += term
        curvature[a] += term * inverse
        curvature[b] += term * inverse


@kernel
def _slope_towards(
    direction: FloatArray, at: FloatArray, first: IntArray, stop: IntArray, shares: FloatArray
) -> float:
    total = 0.0
    for i in range(len(shares)):
        a, b = np.uint64(first[i]), np.uint64(stop[i])
        if at[b] <= at[a]:
            return -np.inf
        total += shares[i] * (direction[b] - direction[a]) / (at[b] - at[a])
    return total
