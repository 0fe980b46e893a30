"""Variances of the curves: Greenwood's and Aalen's, or the infinitesimal jackknife.

Both -log S(t) and the Nelson-Aalen H(t) have, by the weight of row k, a derivative of the form

    sum over steps s <= t of  per_event(s) * (dN_k(s) - Y_k(s) * d / n),

where dN_k marks the row's event and Y_k its being at risk. `per_event` is 1 / (n - d) for the
first, and 1 / n for the second.
"""

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...numerics.compiled import kernel
from ...numerics.product_limit import ProductLimit, Timeline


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


def jackknife_variances(line: Timeline, cluster: IntArray | None) -> tuple[FloatArray, FloatArray]:
    """The robust variances of log survival and of the cumulative hazard, at every step."""
    steps = line.steps
    codes = np.arange(len(line.event)) if cluster is None else cluster[line.order.rows]
    hazard = steps.events / steps.at_risk
    log_survival, cumhaz = (
        _sums_of_squares(*line.layout, codes, per_event, per_event * hazard)
        for per_event in (_per_event(steps), 1 / steps.at_risk)
    )
    return log_survival, cumhaz


def area_influence(line: Timeline, remaining: FloatArray) -> FloatArray:
    """Each row's influence on its group's restricted mean, given the area left after each step."""
    steps, last, first = line.steps, line.last_step, line.first_step
    exposure = steps.running_sum(remaining * greenwood_terms(steps))
    gain = exposure[last] - steps.before(exposure, 0.0)[first]
    return line.unsorted(line.weights * (gain - line.event * (remaining * _per_event(steps))[last]))


def _per_event(steps: ProductLimit) -> FloatArray:
    survivors = steps.at_risk - steps.events
    survivors[(steps.survival == 0) | (survivors <= 0)] = np.inf
    return np.reciprocal(survivors, out=survivors)


@kernel
def _sums_of_squares(
    event: BoolArray,
    weights: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    cluster: IntArray,
    per_event: FloatArray,
    per_exposure: FloatArray,
) -> FloatArray:
    """The sum over clusters of the squared influence V at every step, in linear time.

    Between its own entries and exits, a cluster's V grows by its weight at risk W times the step's
    `per_exposure`. So the sums of V^2, V W and W^2 can be advanced without visiting any cluster.
    """
    clusters, delayed = cluster.max() + 1, len(entered) > 0
    value, weight, updated = np.zeros(clusters), np.zeros(clusters), np.zeros(clusters)
    sums = np.empty(len(per_event))
    for s in range(len(stratum_ties) - 1):
        start, stop = tie_starts[stratum_ties[s]], tie_starts[stratum_ties[s + 1]]
        for i in range(start, stop):
            value[cluster[i]] = weight[cluster[i]] = 0.0
        exposure = vv = vw = ww = ww_error = 0.0
        waiting = start
        for g in range(stratum_ties[s], stratum_ties[s + 1]):
            arrived = entered[g] if delayed else stop
            for leaving in (False, True):
                if leaving:
                    step = per_exposure[g]
                    vv += step * (2 * vw + step * (ww + ww_error))
                    vw += step * (ww + ww_error)
                    exposure += step
                low, high = (tie_starts[g], tie_starts[g + 1]) if leaving else (waiting, arrived)
                for place in range(low, high):
                    i = by_entry[place] if delayed and not leaving else place
                    c = cluster[i]
                    v, w = value[c] + weight[c] * (exposure - updated[c]), weight[c]
                    value[c] = v - weights[i] * per_event[g] * (leaving and event[i])
                    weight[c] = w - weights[i] if leaving else w + weights[i]
                    updated[c] = exposure
                    vv += (value[c] - v) * (value[c] + v)
                    vw += value[c] * weight[c] - v * w
                    # This sum falls from the size of the data to about 1, so it keeps its error.
                    for term in (weight[c] * weight[c], -w * w):
                        new = ww + term
                        ww_error += (ww - (new - (new - ww))) + (term - (new - ww))
                        ww = new
            waiting = arrived
            sums[g] = max(vv, 0.0)
    return sums
