"""The loops of the scores at given times. Rows are in the order of their `Timeline`."""

import numpy as np

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..numerics.compiled import VECTOR_MATH, kernel, kernel_with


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
def auc_terms(
    cases: BoolArray, mass: FloatArray, ranks: IntArray, distinct: int, terms: FloatArray
) -> float:
    """The area, or NaN without cases and controls. `terms` gets each row's direct influence."""
    by_rank, totals = np.zeros(2 * distinct), np.zeros(2)  # Controls and cases alternate.
    for i in range(len(mass)):
        by_rank[2 * ranks[i] + cases[i]] += mass[i]
    area = 0.0
    for k in range(0, len(by_rank), 2):
        area += by_rank[k + 1] * (totals[0] + by_rank[k] / 2)
        controls, events = by_rank[k], by_rank[k + 1]
        by_rank[k], by_rank[k + 1] = totals[1] + events / 2, totals[0] + controls / 2
        totals[0] += controls
        totals[1] += events
    if totals[0] == 0 or totals[1] == 0:
        return np.nan
    area = min(area / totals[0] / totals[1], 1.0)
    scale = 1 / totals
    for i in range(len(mass)):
        kind = np.int64(cases[i])
        below = by_rank[2 * ranks[i] + kind] * scale[1 - kind]
        terms[i] = mass[i] * scale[kind] * ((below if kind else 1 - below) - area)
    return area


@kernel
def through_weights(
    past: FloatArray,
    times: FloatArray,
    followed: FloatArray,
    rates: FloatArray,
    opening: FloatArray,
    first_step: IntArray,
    event: BoolArray,
    tie_starts: IntArray,
    step_time: FloatArray,
    at_risk: FloatArray,
    events: FloatArray,
) -> FloatArray:
    """How a unit of each row's weight moves a statistic through the masses S(u-) / n(u).

    `past` holds the terms with u at each row's event, and `followed` those with u at each of the
    ascending `times`. `rates` is the running sum, from 0, of `followed` over n(u).
    """
    steps = len(step_time)
    per_event, exposure = np.empty(steps), np.zeros(steps + 1)
    later, h = 0.0, len(times)
    for g in range(steps - 1, -1, -1):
        while h > 0 and times[h - 1] > step_time[g]:
            h -= 1
            later += followed[h]
        own = 0.0
        for i in range(tie_starts[g], tie_starts[g + 1]):
            own += past[i]
        per_event[g] = later / (at_risk[g] - events[g]) if at_risk[g] > events[g] else 0.0
        exposure[g + 1] = (per_event[g] * events[g] - own) / at_risk[g]
        later += own
    for g in range(steps):
        exposure[g + 1] += exposure[g]
    moves, h = np.empty(len(past)), 0
    for g in range(steps):
        while h < len(times) and times[h] <= step_time[g]:
            h += 1
        for i in range(tie_starts[g], tie_starts[g + 1]):
            unseen = np.searchsorted(times, opening[i], "right") if opening[i] >= times[0] else 0
            through_curve = exposure[g + 1] - exposure[first_step[i]] - event[i] * per_event[g]
            moves[i] = through_curve - (rates[h] - rates[unseen])
    return moves
