"""The integrals of each row's hazard against HARE's functions of time, a block of rows at once.

Every loop runs along the block without branches, so that it vectorises. Shapes are as in `kernels`.
"""

import math

import numpy as np

from ...core.arrays import FloatArray
from ...data.ties import interval_loglik_from_odds
from ...numerics.compiled import VECTOR_MATH, helper_with

BLOCK = 256
LANES = 32
"""Row counts are padded to a multiple of this, so that no loop has a scalar tail."""
ENTRY, STOP, WEIGHT, EVENT_WEIGHT, ONES, FIRST_COVARIATE = range(6)
MOMENTS, QUADRATURE, ALL_PAIRS = range(3)
"""Layouts of a block's integrals, as `pair_rows` reads them."""

# Helpers are inlined, or else a fresh compilation and the cache would round their sums differently.
_scalar = helper_with(forceinline=True, fastmath={"contract"})
loop = helper_with(forceinline=True, fastmath=VECTOR_MATH)
_interval_loglik = _scalar(interval_loglik_from_odds)

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_MOMENT_SERIES = tuple(1 / (math.factorial(k) * (k + 3)) for k in range(10, -1, -1))
_SERIES_BELOW = 0.2


@_scalar
def vector_exp(x: float) -> float:
    """exp to within two units of rounding. The C library's would stop the loop vectorising."""
    x = min(max(x, -700.0), 700.0)
    power = np.floor(x * 1.4426950408889634 + 0.5)
    rest = (x - power * 0.6931471803691238) - power * 1.9082149292705877e-10
    value = 0.0
    for coefficient in _EXP_SERIES:
        value = value * rest + coefficient
    return value * float(np.int64((np.int64(power) + 1023) << 52).view(np.float64))


@_scalar
def exp_moments(before: float, after: float, fall: float) -> tuple[float, float, float]:
    """The integrals f_m of y^m after exp(fall y) over [0, 1], where before = after exp(fall).

    fall f_m = before - m f_m-1 is stable upward for a large fall, and else downward from a series.
    """
    series = 0.0
    for coefficient in _MOMENT_SERIES:
        series = series * fall + coefficient
    small = abs(fall) < _SERIES_BELOW
    inverse = 1.0 / (1.0 if small else fall)
    up0 = (before - after) * inverse
    up1 = (before - up0) * inverse
    f2 = after * series if small else (before - 2 * up1) * inverse
    f1 = (before - fall * f2) * 0.5 if small else up1
    f0 = before - fall * f1 if small else up0
    return f0, f1, f2


@_scalar
def hinge(distance: float, rounding: float) -> float:
    """max(distance, 0), with the corner rounded by a cubic spline within `rounding` of it."""
    inside = np.maximum(1.0 - np.abs(distance) / (rounding + 1e-300), 0.0)
    return np.maximum(distance, 0.0) + rounding / 6 * inside * inside * inside


@loop
def integrate_exactly(
    block: FloatArray,
    first: float,
    last: float,
    knots: FloatArray,
    eta: FloatArray,
    integrals: FloatArray,
    state: FloatArray,
    lanes: int,
) -> None:
    """Integrate a piecewise linear log-hazard, interval by interval.

    With G time functions, integrals[a] is the weighted integral of g_a hazard, and
    integrals[G + a] that of g_a^2 hazard. They are the first two moments of the distance back from
    knot a, so each follows from the one before by a shift in which nothing cancels.
    """
    constant = len(knots) - 1
    rows = lanes * LANES
    log_hazard, slope, hazard = state[0], state[1], state[2]
    for i in range(rows):
        log_hazard[i], slope[i] = eta[constant, i], 0.0
    for a in range(constant):
        knot = knots[a]
        for i in range(rows):
            log_hazard[i] += eta[a, i] * max(knot - block[ENTRY, i], 0.0)
            slope[i] += eta[a, i]
    for i in range(rows):
        hazard[i] = vector_exp(log_hazard[i])
    left = 0.0
    for i in range(rows):
        state[3, i], state[4, i], state[5, i] = 0.0, 0.0, 0.0
    for a in range(constant):
        knot, gap = knots[a], knots[a] - left
        for i in range(rows):
            state[5, i] += gap * (2 * state[4, i] + gap * state[3, i])
            state[4, i] += gap * state[3, i]
        if knot <= first:  # Nobody in the block is at risk yet.
            for i in range(rows):
                slope[i] -= eta[a, i]
        elif left < last:
            _advance(block, left, knot, eta[a], state, lanes)
        for i in range(rows):
            integrals[a, i] = state[4, i]
        for i in range(rows):
            integrals[constant + 1 + a, i] = state[5, i]
        left = knot
    for i in range(rows):
        flat = max(block[STOP, i] - max(left, block[ENTRY, i]), 0.0)
        integrals[constant, i] = state[3, i] + block[WEIGHT, i] * hazard[i] * flat


@loop
def _advance(
    block: FloatArray, left: float, right: float, eta: FloatArray, state: FloatArray, lanes: int
) -> None:
    """Advance across an interval, adding the integrals of the hazard times 1, u and u^2.

    u is right - t. `state` has the log-hazard, minus its slope, the hazard, and the three moments.
    """
    for i in range(lanes * LANES):
        end = min(right, block[STOP, i])
        width = max(end - max(left, block[ENTRY, i]), 0.0)
        fall = state[1, i] * width
        before = state[2, i]
        log_after = state[0, i] - fall
        after = vector_exp(log_after)
        f0, f1, f2 = exp_moments(before, after, fall)
        short, scale = right - end, block[WEIGHT, i] * width
        state[0, i], state[1, i], state[2, i] = log_after, state[1, i] - eta[i], after
        state[3, i] += scale * f0
        state[4, i] += scale * (short * f0 + width * f1)
        state[5, i] += scale * (short * (short * f0 + 2 * width * f1) + width * width * f2)


@loop
def integrate_numerically(
    block: FloatArray,
    last: float,
    knots: FloatArray,
    roundings: FloatArray,
    rule: FloatArray,
    eta: FloatArray,
    integrals: FloatArray,
    state: FloatArray,
    lanes: int,
) -> None:
    """Integrate a cubic spline log-hazard by the quadrature `rule` on each polynomial piece.

    integrals[a] is the weighted integral of g_a hazard, and integrals[G + a G + b], for a <= b,
    that of g_a g_b hazard.
    """
    count, rows = len(knots), lanes * LANES
    constant = count - 1
    time, mass, log_hazard, g = state[0], state[1], state[2], state[3:]
    for a in range(len(integrals)):
        for i in range(rows):
            integrals[a, i] = 0.0
    left = 0.0
    while left < last:
        right = last
        for a in range(constant):
            for side in range(-1, 2):
                if left < knots[a] + side * roundings[a] < right:
                    right = knots[a] + side * roundings[a]
        for node in range(len(rule)):
            position, share = rule[node, 0], rule[node, 1]
            for i in range(rows):
                start = max(left, block[ENTRY, i])
                width = max(min(right, block[STOP, i]) - start, 0.0)
                time[i] = min(start + position * width, block[STOP, i])
                mass[i] = block[WEIGHT, i] * share * width
            for i in range(rows):
                log_hazard[i] = eta[constant, i]
            for a in range(constant):
                knot, rounding = knots[a], roundings[a]
                for i in range(rows):
                    g[a, i] = hinge(knot - time[i], rounding)
                    log_hazard[i] += eta[a, i] * g[a, i]
            for i in range(rows):
                mass[i] *= vector_exp(log_hazard[i])
                integrals[constant, i] += mass[i]
            for a in range(constant):
                if knots[a] + roundings[a] > left:
                    for i in range(rows):
                        integrals[a, i] += mass[i] * g[a, i]
                    for b in range(a, constant):
                        for i in range(rows):
                            integrals[count + a * count + b, i] += mass[i] * g[a, i] * g[b, i]
        left = right


@_scalar
def pair_rows(a: int, b: int, knots: FloatArray, layout: int) -> tuple[int, int, float]:
    """(r, s, c) such that integrals[r] + c integrals[s] is the integral of g_a g_b hazard."""
    low, high, count = min(a, b), max(a, b), len(knots)
    if high == count - 1 and layout != ALL_PAIRS:
        return low, low, 0.0
    if layout == MOMENTS:
        return count + low, low, knots[high] - knots[low]
    return count + low * count + high, low, 0.0


@loop
def add_interval_events(
    intervals: FloatArray,
    knots: FloatArray,
    layout: int,
    before: FloatArray,
    within: FloatArray,
    concave: bool,
    with_loglik: bool,
    state: FloatArray,
    out: FloatArray,
    lanes: int,
) -> float:
    """Combine the integrals `before` and `within` the intervals, and return what the loglik lacks.

    With m_a the integral of g_a hazard in the interval and f the log-probability of an event there,
    the score gains f' m_a, and the information loses f' m_ab + f'' m_a m_b. That need not be
    positive. `concave` puts m_a m_b / m_1 for m_ab, which leaves out the part that is not.
    """
    count, rows, loglik = len(knots), lanes * LANES, 0.0
    for i in range(rows):
        cumhaz = min(max(within[count - 1, i], 1e-150), 700.0)
        weight = intervals[EVENT_WEIGHT, i] if cumhaz < 700.0 else 0.0
        odds = cumhaz * exp_moments(vector_exp(cumhaz), 1.0, cumhaz)[0]
        _, slope, curvature = _interval_loglik(odds)
        loglik -= weight * slope * cumhaz
        state[0, i], state[3, i] = weight * slope, odds
        state[1, i] = 0.0 if concave else weight * slope
        state[2, i] = weight * (curvature + slope / cumhaz if concave else curvature)
    for i in range(rows if with_loglik else 0):  # Apart, because the logarithm does not vectorise.
        if intervals[EVENT_WEIGHT, i] > 0:
            loglik += intervals[EVENT_WEIGHT, i] * _interval_loglik(state[3, i])[0]
    for a in range(count):
        for i in range(rows):
            out[a, i] = before[a, i] - state[0, i] * within[a, i]
        for b in range(a, count):
            first, second, gap = pair_rows(a, b, knots, layout)
            for i in range(rows):
                out[count + a * count + b, i] = (
                    (before[first, i] + gap * before[second, i])
                    - state[1, i] * (within[first, i] + gap * within[second, i])
                    - state[2, i] * within[a, i] * within[b, i]
                )
    return loglik
