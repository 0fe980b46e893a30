"""The sweep that gives the Aalen-Johansen probabilities and their variances at every step.

A step multiplies the probabilities p by 1 + dA. The influence U of an independent unit on p, and
its weights at risk in each state, W, then change linearly and alike for all units:

    U <- U + (U, W) E,

and apart from that only when one of the unit's rows enters or ends. So the sum over units of
(U, W)'(U, W), which holds the variances, is advanced from step to step without visiting any unit.
A unit is brought up to date when it changes, by the composition of the steps that it has missed.
Those are kept in a forest with path halving (Tarjan, 1979), which takes logarithmic time, and
needs no inverse of a step: there is none when a state empties.
"""

from collections.abc import Sized

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...numerics.compiled import helper_with, kernel

Nodes = NDArray[np.uint32]


@helper_with(inline="always")
def _catch_up(
    units: FloatArray,
    c: np.uint64,
    node: np.uint32,
    parent: Nodes,
    maps: FloatArray,
    spare: FloatArray,
) -> None:
    """Take unit c from `node` through all later steps, halving the path on the way."""
    occupied, states = maps.shape[1] // 2, maps.shape[2]
    while parent[node] != node:
        above = parent[node]
        if parent[above] != above:
            for a in range(2 * occupied):
                for j in range(occupied):
                    spare[j] = maps[node, a, j]
                for b in range(states):
                    total = maps[above, a, b]
                    for j in range(occupied):
                        total += spare[j] * maps[above, j, b]
                    maps[node, a, b] += total
            parent[node] = parent[above]
        for j in range(occupied):
            spare[j] = units[c, j]
        for b in range(states):
            for j in range(occupied):
                units[c, b] += spare[j] * maps[node, j, b]
                units[c, b] += units[c, states + j] * maps[node, occupied + j, b]
        node = parent[node]


@kernel
def sweep_states(
    each_state: Sized,
    each_occupied: Sized,
    origin: IntArray,
    destination: IntArray,
    weights: FloatArray,
    unit: IntArray,
    starting: BoolArray,
    n_starting: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    ends: IntArray,
    hazards: FloatArray,
    at_risk: FloatArray,
    initial: FloatArray,
    probability: FloatArray,
    variance: FloatArray,
    initial_variance: FloatArray,
) -> None:
    """Fill in the last three arrays. The states that rows are in, those of `at_risk`, are first.

    An empty `unit` means that each row is its own.
    """
    states, occupied, delayed = len(each_state), len(each_occupied), len(entered) > 0
    size, longest = states + occupied, np.diff(stratum_ties).max()
    most = unit.max() + 1 if len(unit) else np.diff(tie_starts[stratum_ties]).max()
    units, node_of = np.empty((most, size)), np.empty(most, np.uint32)
    maps, parent = np.empty((longest, 2 * occupied, states)), np.empty(longest + 1, np.uint32)
    moments, lost = np.empty((size, size)), np.empty((size, size))
    p, before, old, spare = np.empty(states), np.empty(states), np.empty(size), np.empty(size)
    for s in range(len(stratum_ties) - 1):
        waiting, stop = tie_starts[stratum_ties[s]], tie_starts[stratum_ties[s + 1]]
        first_row = waiting
        for row in range(waiting, stop):
            c = np.uint64(unit[row] if len(unit) else row - first_row)
            node_of[c] = 0
            for a in range(size):
                units[c, a] = 0.0
        moments.fill(0.0)
        lost.fill(0.0)
        for j in range(states):
            p[j] = initial[j, s]
        root = parent[0] = np.uint32(0)
        for g in range(np.uint64(stratum_ties[s]), np.uint64(stratum_ties[s + 1])):
            arrived, moves = entered[g] if delayed else stop, False
            for j in range(states):
                before[j] = p[j]
            for k in range(len(hazards)):
                moves |= hazards[k, g] > 0
            for leaving in range(2):
                if leaving and g == np.uint64(stratum_ties[s]):
                    for j in range(states):
                        initial_variance[j, s] = max(moments[j, j] + lost[j, j], 0.0)
                if leaving and moves:
                    for a in range(2 * occupied):
                        for b in range(states):
                            maps[root, a, b] = 0.0
                    for k in range(len(hazards)):
                        own, to = np.uint32(ends[0, k]), np.uint32(ends[1, k])
                        hazard = hazards[k, g]
                        if hazard > 0:
                            flow = before[own] * hazard
                            p[own], p[to] = p[own] - flow, p[to] + flow
                            maps[root, own, own] -= hazard
                            maps[root, own, to] += hazard
                            maps[root, occupied + own, own] += flow / at_risk[own, g]
                            maps[root, occupied + own, to] -= flow / at_risk[own, g]
                    _step_moments(moments, lost, maps, root, spare)
                    parent[root] = parent[root + 1] = root + 1
                    root = np.uint32(root + 1)
                low = tie_starts[g] if leaving else waiting
                for place in range(low, tie_starts[g + np.uint64(1)] if leaving else arrived):
                    i = np.uint64(by_entry[place] if delayed and not leaving else place)
                    c = np.uint64(unit[i] if len(unit) else np.int64(i) - first_row)
                    own, to, weight = np.uint32(origin[i]), np.uint32(destination[i]), weights[i]
                    for a in range(size):
                        if units[c, a] != 0:
                            _catch_up(units, c, node_of[c], parent, maps, spare)
                            break
                    node_of[c] = root
                    for a in range(size):
                        old[a] = units[c, a]
                    units[c, states + own] += -weight if leaving else weight
                    if not leaving:
                        share = starting[i] / n_starting[s]
                        for a in range(states):
                            units[c, a] += weight * share * ((a == own) - initial[a, s])
                    elif to != own:
                        units[c, own] -= weight * before[own] / at_risk[own, g]
                        units[c, to] += weight * before[own] / at_risk[own, g]
                    for a in range(size):
                        if units[c, a] == 0 and old[a] == 0:
                            continue
                        for b in range(a, size):
                            # These sums fall from the size of the data, so they keep their errors.
                            term, total = units[c, a] * units[c, b] - old[a] * old[b], moments[a, b]
                            new = moments[a, b] = total + term
                            lost[a, b] += (total - (new - (new - total))) + (term - (new - total))
            waiting = arrived
            for j in range(states):
                if p[j] < 1e-14 * before[j]:  # Only rounding error is left.
                    p[j] = 0.0
            reached = 0
            for j in range(states):
                reached += p[j] > 0
            for j in range(states):
                uncertain = p[j] > 0 and reached > 1
                probability[j, g] = min(p[j], 1.0) if uncertain else p[j] > 0
                variance[j, g] = max(moments[j, j] + lost[j, j], 0.0) * uncertain


@helper_with(inline="always")
def _step_moments(
    moments: FloatArray, lost: FloatArray, maps: FloatArray, node: np.uint32, spare: FloatArray
) -> None:
    """Apply a step to the rows of `moments`, and then to its columns.

    Between steps, only the upper triangle is kept up to date.
    """
    occupied, states = maps.shape[1] // 2, maps.shape[2]
    for a in range(len(moments)):
        for b in range(a, len(moments)):
            if a < states:
                moments[a, b] += lost[a, b]
                lost[a, b] = 0.0
            moments[b, a], lost[b, a] = moments[a, b], lost[a, b]
    for a in range(len(moments)):
        for j in range(occupied):
            spare[j] = moments[a, j]
        for b in range(states):
            for j in range(occupied):
                weight = moments[a, states + j] + lost[a, states + j]
                moments[a, b] += spare[j] * maps[node, j, b] + weight * maps[node, occupied + j, b]
    for a in range(len(moments)):
        for j in range(occupied):
            spare[j] = moments[j, a]
        for b in range(states):
            for j in range(occupied):
                weight = moments[states + j, a] + lost[states + j, a]
                moments[b, a] += spare[j] * maps[node, j, b] + weight * maps[node, occupied + j, b]
