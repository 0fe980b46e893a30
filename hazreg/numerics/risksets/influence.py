"""The robust variance of a cumulative hazard at every time, in time linear in the rows."""

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ..compiled import kernel


@kernel
def sums_of_squares(
    jumps: FloatArray,
    weights: FloatArray,
    per_jump: FloatArray,
    per_exposure: FloatArray,
    group: IntArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
) -> FloatArray:
    """At every tie, the sum over independent groups of their squared influence V.

    A group's V grows by its `weights` at risk, W, times the tie's `per_exposure`, and falls by a
    row's `jumps` times `per_jump` when the row ends. So the sums of V^2, V W and W^2 can be
    advanced from tie to tie without visiting any group.
    """
    count, delayed = group.max() + 1, len(entered) > 0
    value, weight, updated = np.zeros(count), np.zeros(count), np.zeros(count)
    sums = np.empty(len(per_exposure))
    for s in range(len(stratum_ties) - 1):
        start, stop = tie_starts[stratum_ties[s]], tie_starts[stratum_ties[s + 1]]
        for i in range(start, stop):
            value[group[i]] = weight[group[i]] = 0.0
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
                    c = group[i]
                    v, w = value[c] + weight[c] * (exposure - updated[c]), weight[c]
                    value[c] = v - jumps[i] * per_jump[g] * leaving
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
