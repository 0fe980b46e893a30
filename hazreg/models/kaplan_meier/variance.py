"""Variances of the curves: Greenwood's and Aalen's, or the infinitesimal jackknife.

Both -log S(t) and the Nelson-Aalen H(t) have, by the weight of row k, a derivative of the form

    sum over steps s <= t of  per_event(s) * (dN_k(s) - Y_k(s) * d / n),

where dN_k marks the row's event and Y_k its being at risk. `per_event` is 1 / (n - d) for the
first, and 1 / n for the second. With Fleming and Harrington's correction for ties it is the
derivative of H's step by d, the sum over j < k of n / (k (n - j d / k)^2) for k tied events.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, polygamma

from ...core.arrays import FloatArray
from ...data.units import SamplingUnits
from ...numerics.compiled import kernel
from ...numerics.product_limit import ProductLimit, Timeline
from ...numerics.risksets.influence import sums_of_squares


def greenwood_terms(steps: ProductLimit) -> FloatArray:
    """What each step adds to the variance of log survival. Where survival reaches 0, nothing."""
    terms = log_survival_per_event(steps)
    terms *= steps.events
    terms /= steps.at_risk
    return terms


def hazard_terms(steps: ProductLimit, tied: FloatArray | None, power: int = 1) -> FloatArray:
    """What each step adds to the cumulative hazard, or with `power` 2 to its variance.

    Given the number of `tied` events, they leave the risk set one by one, with equal weights.
    """
    terms = steps.events / steps.at_risk
    if power == 2:
        terms /= steps.at_risk
    if tied is not None:
        several = tied > 1
        each = steps.events[several] / tied[several]
        high = steps.at_risk[several] / each + 1
        low = high - tied[several]
        terms[several] = (
            digamma(high) - digamma(low)
            if power == 1
            else (polygamma(1, low) - polygamma(1, high)) / each
        )
    return terms


def cumhaz_per_event(steps: ProductLimit, tied: FloatArray | None) -> FloatArray:
    if tied is None:
        return 1 / steps.at_risk
    events = np.where(steps.events > 0, steps.events, 1.0)
    return hazard_terms(steps, tied, 2) * steps.at_risk / events


def jackknife(line: Timeline, units: SamplingUnits) -> Callable[[FloatArray], FloatArray]:
    """From `per_event` to the robust variance of log survival or cumulative hazard, by step."""
    steps, rows = line.steps, line.order.rows
    weights = units.influence_weights[rows]
    groups = np.arange(len(rows)) if units.groups is None else units.groups[rows]
    hazard, jumps = steps.events / steps.at_risk, weights * line.event
    return lambda per_event: sums_of_squares(
        jumps, weights, per_event, per_event * hazard, groups, *line.follow_up
    )


def area_influence(line: Timeline, per_event: FloatArray, remaining: FloatArray) -> FloatArray:
    """Each row's influence on a sum of its group's survival, given the part left at each step."""
    steps, last, first = line.steps, line.last_step, line.first_step
    exposure = steps.running_sum(remaining * per_event * steps.events / steps.at_risk)
    gain = exposure[last] - steps.before(exposure, 0.0)[first]
    return line.unsorted(gain - line.event * (remaining * per_event)[last])


def log_survival_per_event(steps: ProductLimit) -> FloatArray:
    return _per_survivor(steps.at_risk, steps.events, steps.survival, np.empty(len(steps.time)))


@kernel
def _per_survivor(
    at_risk: FloatArray, events: FloatArray, survival: FloatArray, out: FloatArray
) -> FloatArray:
    for g in range(len(out)):
        survivors = at_risk[g] - events[g]
        out[g] = 1 / (np.inf if (survival[g] == 0) | (survivors <= 0) else survivors)
    return out
