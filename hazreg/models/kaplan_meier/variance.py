"""Variances of the curves: Greenwood's and Aalen's, or the infinitesimal jackknife.

Both -log S(t) and the Nelson-Aalen H(t) have, by the weight of row k, a derivative of the form

    sum over steps s <= t of  per_event(s) * (dN_k(s) - Y_k(s) * d / n),

where dN_k marks the row's event and Y_k its being at risk. `per_event` is 1 / (n - d) for the
first, and 1 / n for the second.
"""

import numpy as np

from ...core.arrays import FloatArray
from ...data.units import SamplingUnits
from ...numerics.product_limit import ProductLimit, Timeline
from ...numerics.risksets.influence import sums_of_squares


def greenwood_terms(steps: ProductLimit) -> FloatArray:
    """What each step adds to the variance of log survival. Where survival reaches 0, nothing."""
    terms = _per_event(steps)
    terms *= steps.events
    terms /= steps.at_risk
    return terms


def aalen_terms(steps: ProductLimit) -> FloatArray:
    terms = steps.events / steps.at_risk
    terms /= steps.at_risk
    return terms


def jackknife_variances(line: Timeline, units: SamplingUnits) -> tuple[FloatArray, FloatArray]:
    """The robust variances of log survival and of the cumulative hazard, at every step."""
    steps, rows = line.steps, line.order.rows
    weights = units.influence_weights[rows]
    groups = np.arange(len(rows)) if units.groups is None else units.groups[rows]
    hazard, jumps = steps.events / steps.at_risk, weights * line.event
    log_survival, cumhaz = (
        sums_of_squares(jumps, weights, per_event, per_event * hazard, groups, *line.follow_up)
        for per_event in (_per_event(steps), 1 / steps.at_risk)
    )
    return log_survival, cumhaz


def area_influence(line: Timeline, remaining: FloatArray) -> FloatArray:
    """Each row's influence on its group's restricted mean, given the area left after each step."""
    steps, last, first = line.steps, line.last_step, line.first_step
    exposure = steps.running_sum(remaining * greenwood_terms(steps))
    gain = exposure[last] - steps.before(exposure, 0.0)[first]
    return line.unsorted(gain - line.event * (remaining * _per_event(steps))[last])


def _per_event(steps: ProductLimit) -> FloatArray:
    survivors = steps.at_risk - steps.events
    survivors[(steps.survival == 0) | (survivors <= 0)] = np.inf
    return np.reciprocal(survivors, out=survivors)
