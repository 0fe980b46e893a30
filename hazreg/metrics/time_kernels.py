"""The loops of the scores at given times. Rows are in the order of their `Timeline`."""

import numpy as np

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..numerics.compiled import VECTOR_MATH, kernel, kernel_with
from ..numerics.product_limit import Counts


@kernel_with(fastmath=VECTOR_MATH)
def add_brier_terms(
    survival: FloatArray,
    times: FloatArray,
    factors: FloatArray,
    shares: FloatArray,
    time: FloatArray,
    opening: FloatArray,
    cases: BoolArray,
    weights: FloatArray,
    event_mass: FloatArray,
    past: FloatArray,
    direct: FloatArray,
    followed: FloatArray,
) -> None:
    """The terms of the sum of `factors` times the Brier scores at ascending `times`.

    `direct` gets each row's total, and `past` the part from after its event. `followed` gains each
    time's total over the rows at risk, whose mass is their weight times its share.
    """
    for i in range(len(time)):
        before = during = 0.0
        for h in range(len(times)):
            ended, case = time[i] < times[h], cases[i] & (time[i] <= times[h])
            error = survival[i, h] - (0.0 if case else 1.0)
            square = factors[h] * error * error
            term = 0.0 if ended | (opening[i] >= times[h]) else square * shares[h] * weights[i]
            before += square if ended else 0.0
            during += term
            followed[h] += term
        past[i] = before * event_mass[i] if before else 0.0
        direct[i] = past[i] + during


@kernel
def auc_terms(cases: BoolArray, mass: FloatArray, ranks: IntArray, by_rank: FloatArray) -> float:
    """The area, or NaN without cases and controls. `mass` becomes each row's direct influence.

    `by_rank` is room for the controls and the cases of each rank, which alternate.
    """
    by_rank.fill(0.0)
    for i in range(len(mass)):
        by_rank[np.uint64(2 * ranks[i] + cases[i])] += mass[i]
    area = controls = events = 0.0
    for k in range(len(by_rank) // 2):
        control, event = by_rank[2 * k], by_rank[2 * k + 1]
        by_rank[2 * k], by_rank[2 * k + 1] = events + event / 2, controls + control / 2
        area += event * (controls + control / 2)
        controls += control
        events += event
    if controls == 0 or events == 0:
        return np.nan
    area, per_pair = min(area / controls / events, 1.0), 1 / controls / events
    # A case wins against the controls below it, and a control against the cases that are not.
    offsets = np.array([(1 - area) / controls, -area / events])
    slopes = np.array([-per_pair, per_pair])
    for i in range(len(mass)):
        kind = np.uint64(cases[i])
        below = by_rank[np.uint64(2 * ranks[i]) + kind]
        mass[i] *= offsets[kind] + slopes[kind] * below
    return area


@kernel
def through_weights(
    direct: FloatArray,
    past: FloatArray,
    times: FloatArray,
    followed: FloatArray,
    rates: FloatArray,
    weights: FloatArray,
    opening: FloatArray,
    first_step: IntArray,
    event: Counts,
    tie_starts: IntArray,
    step_time: FloatArray,
    at_risk: FloatArray,
    events: FloatArray,
) -> FloatArray:
    """Add to `direct` how each row's weight moves a statistic through the masses S(u-) / n(u).

    `past` holds the terms with u at each row's event, and is read only before the last of the
    ascending `times`. `followed` holds those with u at each of the `times`, and `rates` is its
    running sum, from 0, over n(u).
    """
    steps = np.searchsorted(step_time, times[-1])  # Later ones change none of the masses.
    per_event, exposure = np.empty(steps), np.empty(steps + 1)
    later, h, exposure[steps] = 0.0, len(times), 0.0
    for g in range(steps - 1, -1, -1):
        while h > 0 and times[h - 1] > step_time[g]:
            h -= 1
            later += followed[h]
        own = 0.0
        for i in range(np.uint64(tie_starts[g]), np.uint64(tie_starts[g + 1])):
            own += past[i]
        per_event[g] = later / (at_risk[g] - events[g]) if at_risk[g] > events[g] else 0.0
        exposure[g] = exposure[g + 1] - (per_event[g] * events[g] - own) / at_risk[g]
        later += own
    h, origin = 0, exposure[0]
    for g in range(steps + 1):
        while g < steps and times[h] <= step_time[g]:
            h += 1
        at_end, own = (exposure[g + 1] - rates[h], per_event[g]) if g < steps else (-rates[-1], 0.0)
        stop = tie_starts[g + 1] if g < steps else len(direct)
        for i in range(np.uint64(tie_starts[g]), np.uint64(stop)):
            direct[i] += weights[i] * (at_end - event[i] * own - origin)
    for i in range(len(opening)):
        unseen = np.searchsorted(times, opening[i], "right") if opening[i] >= times[0] else 0
        direct[i] += weights[i] * (origin - exposure[min(first_step[i], steps)] + rates[unseen])
    return direct
