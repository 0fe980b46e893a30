"""The sums over rows behind every likelihood, Newton step and Rao statistic of HARE.

A term is g(t) z(x), and a model has few different g. So each row's hazard is integrated once
against each g and each pair of them, and the information between two terms is then a weighted
dot product of their z. Rows come sorted by time in blocks that fit the cache, and every inner loop
runs along a block without branches, so that it vectorises.

Shapes
------
rows     (blocks, FIRST_COVARIATE + covariates, BLOCK), padded with rows of weight 0
intervals  like the first four lines of `rows`, with no blocks if all times are exact. An event that
         lies in an interval has it and its weight here, and in `rows` is censored at its start.
terms    (count, 8): knot and rounding in time, then column, knot and rounding of two covariate
         factors. No time factor is knot +inf, a linear factor knot -inf, no factor column ONES.
sums     (candidates, p + 2): information with each of the p terms, score, own information
"""

import math

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...data.ties import interval_loglik_from_odds
from ...numerics.compiled import VECTOR_MATH, helper_with, kernel_with

BLOCK = 256
LANES = 32
"""Row counts are padded to a multiple of this, so that no loop has a scalar tail."""
ENTRY, STOP, WEIGHT, EVENT_WEIGHT, ONES, FIRST_COVARIATE = range(6)
_MOMENTS, _QUADRATURE, _ALL_PAIRS = range(
    3
)  # Layouts of a block's integrals, as `_pair` reads them.

# Helpers are inlined, or else a fresh compilation and the cache would round their sums differently.
_scalar = helper_with(forceinline=True, fastmath={"contract"})
_loop = helper_with(forceinline=True, fastmath=VECTOR_MATH)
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


@_loop
def _feature(
    block: FloatArray, terms: FloatArray, term: int, out: FloatArray, row: int, lanes: int
) -> None:
    """out[row] = z(x) of a term."""
    first, second = int(terms[term, 2]), int(terms[term, 5])
    knot1, rounding1, knot2, rounding2 = (
        terms[term, 3],
        terms[term, 4],
        terms[term, 6],
        terms[term, 7],
    )
    linear1, linear2 = knot1 == -np.inf, knot2 == -np.inf
    if rounding1 == 0 and rounding2 == 0:
        shift1, floor1 = (0.0, -np.inf) if linear1 else (knot1, 0.0)
        shift2, floor2 = (0.0, -np.inf) if linear2 else (knot2, 0.0)
        for i in range(lanes * LANES):
            a, b = block[first, i] - shift1, block[second, i] - shift2
            out[row, i] = (a if a > floor1 else floor1) * (b if b > floor2 else floor2)
    else:
        for i in range(lanes * LANES):
            a, b = block[first, i], block[second, i]
            a = a if linear1 else hinge(a - knot1, rounding1)
            out[row, i] = a * (b if linear2 else hinge(b - knot2, rounding2))


@_loop
def _integrate_exactly(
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
            _add_interval(block, left, knot, eta[a], state, lanes)
        for i in range(rows):
            integrals[a, i] = state[4, i]
        for i in range(rows):
            integrals[constant + 1 + a, i] = state[5, i]
        left = knot
    for i in range(rows):
        flat = max(block[STOP, i] - max(left, block[ENTRY, i]), 0.0)
        integrals[constant, i] = state[3, i] + block[WEIGHT, i] * hazard[i] * flat


@_loop
def _add_interval(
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


@_loop
def _integrate_numerically(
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


@_loop
def _dot_tile(
    left: FloatArray, right: FloatArray, k: int, out: FloatArray, j: int, lanes: int
) -> None:
    """out[j:j+4, k:k+4] += left[:4] right[k:k+4]'. Sixteen running sums stay in registers."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
    for i in range(lanes * LANES):
        a0, a1, a2, a3 = left[0, i], left[1, i], left[2, i], left[3, i]
        b0, b1, b2, b3 = right[k, i], right[k + 1, i], right[k + 2, i], right[k + 3, i]
        s00, s01, s02, s03 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2, s03 + a0 * b3
        s10, s11, s12, s13 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2, s13 + a1 * b3
        s20, s21, s22, s23 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2, s23 + a2 * b3
        s30, s31, s32, s33 = s30 + a3 * b0, s31 + a3 * b1, s32 + a3 * b2, s33 + a3 * b3
    tile = (s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)
    for cell in range(16):
        out[j + cell // 4, k + cell % 4] += tile[cell]


@_loop
def _dot_row(
    left: FloatArray, row: int, right: FloatArray, k: int, out: FloatArray, j: int, lanes: int
) -> None:
    """out[j, k:k+4] += left[row] right[k:k+4]'."""
    s0 = s1 = s2 = s3 = 0.0
    for i in range(lanes * LANES):
        a = left[row, i]
        s0, s1 = s0 + a * right[k, i], s1 + a * right[k + 1, i]
        s2, s3 = s2 + a * right[k + 2, i], s3 + a * right[k + 3, i]
    for cell, total in enumerate((s0, s1, s2, s3)):
        out[j, k + cell] += total


@_scalar
def _pair(a: int, b: int, knots: FloatArray, layout: int) -> tuple[int, int, float]:
    """(r, s, c) such that integrals[r] + c integrals[s] is the integral of g_a g_b hazard."""
    low, high, count = min(a, b), max(a, b), len(knots)
    if high == count - 1 and layout != _ALL_PAIRS:
        return low, low, 0.0
    if layout == _MOMENTS:
        return count + low, low, knots[high] - knots[low]
    return count + low * count + high, low, 0.0


@_loop
def _add_intervals(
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
            first, second, gap = _pair(a, b, knots, layout)
            for i in range(rows):
                out[count + a * count + b, i] = (
                    (before[first, i] + gap * before[second, i])
                    - state[1, i] * (within[first, i] + gap * within[second, i])
                    - state[2, i] * within[a, i] * within[b, i]
                )
    return loglik


@_loop
def _group_by_time(terms: FloatArray, knots: FloatArray, order: IntArray, ends: IntArray) -> None:
    """The terms with time function a are order[ends[a]:ends[a + 1]]."""
    filled = ends[0] = 0
    for a in range(len(knots)):
        for term in range(len(terms)):
            if terms[term, 0] == knots[a]:
                order[filled] = term
                filled += 1
        ends[a + 1] = filled


@_loop
def _time_functions(terms: FloatArray, knots: FloatArray, roundings: FloatArray, count: int) -> int:
    """Add the terms' time functions to the sorted first `count`, and return the new count."""
    for term in range(len(terms)):
        place = 0
        while knots[place] < terms[term, 0]:
            place += 1
        if knots[place] != terms[term, 0]:
            for a in range(count, place, -1):
                knots[a], roundings[a] = knots[a - 1], roundings[a - 1]
            knots[place], roundings[place] = terms[term, 0], terms[term, 1]
            count += 1
    return count


@_loop
def _log_hazard_parts(
    block: FloatArray,
    terms: FloatArray,
    coefficients: FloatArray,
    order: IntArray,
    ends: IntArray,
    z: FloatArray,
    eta: FloatArray,
    lanes: int,
) -> None:
    """Fill z, and eta, whose row a multiplies g_a in the log-hazard."""
    for a in range(len(eta)):
        for i in range(lanes * LANES):
            eta[a, i] = 0.0
        for k in range(ends[a], ends[a + 1]):
            _feature(block, terms, order[k], z, k, lanes)
            coefficient = coefficients[order[k]]
            for i in range(lanes * LANES):
                eta[a, i] += coefficient * z[k, i]


@_loop
def _residual(
    block: FloatArray,
    knot: float,
    rounding: float,
    eta: FloatArray,
    expected: FloatArray,
    out: FloatArray,
    lanes: int,
) -> float:
    """out = observed minus expected g. Returns this time function's part of the log-likelihood."""
    loglik = 0.0
    if knot == np.inf:
        for i in range(lanes * LANES):
            out[i] = block[EVENT_WEIGHT, i] - expected[i]
            loglik += block[EVENT_WEIGHT, i] * eta[i] - expected[i]
    else:
        for i in range(lanes * LANES):
            observed = block[EVENT_WEIGHT, i] * hinge(knot - block[STOP, i], rounding)
            out[i] = observed - expected[i]
            loglik += observed * eta[i]
    return loglik


@_loop
def _weigh(
    z: FloatArray,
    integrals: FloatArray,
    knots: FloatArray,
    ends: IntArray,
    a: int,
    groups: int,
    layout: int,
    weighted: FloatArray,
    lanes: int,
) -> None:
    """weighted[1 + k] = the integral of g_a times term k times the hazard, for the first groups."""
    for b in range(groups):
        first, second, gap = _pair(a, b, knots, layout)
        for k in range(ends[b], ends[b + 1]):
            for i in range(lanes * LANES):
                weighted[1 + k, i] = z[k, i] * (integrals[first, i] + gap * integrals[second, i])


@_loop
def _add_time_knot(
    z: FloatArray,
    integrals: FloatArray,
    knots: FloatArray,
    ends: IntArray,
    a: int,
    groups: int,
    layout: int,
    weighted: FloatArray,
    totals: FloatArray,
    lanes: int,
) -> None:
    """`_weigh` and `_add_candidates` in one sweep, for g_a alone: the commonest candidate."""
    for b in range(groups):
        first, second, gap = _pair(a, b, knots, layout)
        for k in range(ends[b], ends[b + 1]):
            total = 0.0
            for i in range(lanes * LANES):
                total += z[k, i] * (integrals[first, i] + gap * integrals[second, i])
            totals[1 + k] += total
    score, own, row = 0.0, 0.0, _pair(a, a, knots, layout)[0]
    for i in range(lanes * LANES):
        score += weighted[0, i]
        own += integrals[row, i]
    totals[0] += score
    totals[-1] += own


@_loop
def _add_candidates(
    block: FloatArray,
    candidates: FloatArray,
    order: IntArray,
    start: int,
    stop: int,
    weighted: FloatArray,
    own_weight: FloatArray,
    p: int,
    triangular: bool,
    left: FloatArray,
    totals: FloatArray,
    lanes: int,
) -> None:
    """Add a block's sums for candidates that share a time function, four at a time."""
    for j in range(start, stop, 4):
        height = min(4, stop - j)
        for row in range(height):
            _feature(block, candidates, order[j + row], left, row, lanes)
            if not triangular:
                own = 0.0
                for i in range(lanes * LANES):
                    own += left[row, i] * left[row, i] * own_weight[i]
                totals[j + row, -1] += own
        for k in range(0, 1 + (j + height if triangular else p), 4):
            if height == 4:
                _dot_tile(left, weighted, k, totals, j, lanes)
            else:
                for row in range(height):
                    _dot_row(left, row, weighted, k, totals, j + row, lanes)


@_loop
def _keep_rows(
    weighted: FloatArray, mass: FloatArray, order: IntArray, out: FloatArray, lanes: int
) -> None:
    """Each row's share of the sums of a candidate whose z is 1 there, laid out like `sums`."""
    p = len(order)
    for i in range(lanes * LANES):
        for k in range(p):
            out[i, np.uint64(order[k])] = weighted[1 + k, i]
        out[i, p], out[i, p + 1] = weighted[0, i], mass[i]


@kernel_with()
def accumulate(
    rows: FloatArray,
    intervals: FloatArray,
    n_padded: int,
    chunks: IntArray,
    terms: FloatArray,
    coefficients: FloatArray,
    candidates: FloatArray,
    triangular: bool,
    concave: bool,
    rule: FloatArray | None,
    row_shares: FloatArray,
    sums: FloatArray,
) -> None:
    """For each chunk c, which is blocks chunks[c] to chunks[c + 1], fill sums[c].

    With `triangular` the candidates are the terms themselves, so only half of the products are
    computed, and the last column holds the log-likelihood in its first row. `rule` has the nodes
    and weights of a quadrature on [0, 1], or is None for closed forms. Unless it is empty,
    `row_shares` is filled by `_keep_rows`, or with `triangular` by each row's scores alone.
    """
    p, n_candidates = len(terms), len(candidates)
    functions = np.empty((2, p + n_candidates + 1))
    functions[0, 0], functions[1, 0] = np.inf, 0.0
    # Typed values, since numba compiles a helper again for each literal that it is called with.
    count = _time_functions(terms, functions[0], functions[1], int(np.int64(1)))
    count = _time_functions(candidates, functions[0], functions[1], count)
    knots, roundings = functions[0, :count], functions[1, :count]
    order, ends = np.empty(p, np.int64), np.empty(count + 1, np.int64)
    candidate_order, candidate_ends = (
        np.empty(n_candidates, np.int64),
        np.empty(count + 1, np.int64),
    )
    _group_by_time(terms, knots, order, ends)
    _group_by_time(candidates, knots, candidate_order, candidate_ends)

    own_layout = int(np.int64(_MOMENTS if rule is None else _QUADRATURE))
    n_integrals = 2 * count if rule is None else count * (count + 1)
    for_intervals = n_integrals + count * (count + 1) if len(intervals) else 0
    lines = 2 * p + 2 * count + n_integrals + for_intervals + 14
    memory = np.empty(lines * BLOCK + 8)
    skip = -(np.int64(memory.ctypes.data) // 8) % 8  # Start on a cache line.
    work = memory[skip : skip + lines * BLOCK].reshape((lines, BLOCK))
    z, weighted, left = work[:p], work[p : 2 * p + 4], work[2 * p + 4 : 2 * p + 8]
    work = work[2 * p + 8 :]
    eta, state, work = work[:count], work[count : 2 * count + 6], work[2 * count + 6 :]
    before, within = work[:n_integrals], work[n_integrals : 2 * n_integrals]
    combined = work[2 * n_integrals :]
    totals = np.empty((n_candidates, p + 5))
    _clear(weighted)

    for chunk in range(len(chunks) - 1):
        _clear(totals)
        loglik = 0.0
        for number in range(chunks[chunk], chunks[chunk + 1]):
            block = rows[number]
            lanes = min(BLOCK, n_padded - number * BLOCK) // LANES
            _log_hazard_parts(block, terms, coefficients, order, ends, z, eta, lanes)
            bounds = intervals[number] if len(intervals) else block
            first = last = bounds[STOP, lanes * LANES - 1]
            inexact = False
            for i in range(lanes * LANES if len(intervals) else 0):
                inexact |= bounds[EVENT_WEIGHT, i] > 0
                first = min(first, bounds[ENTRY, i])
            for part in range(1 + inexact):
                span, to = (bounds, within) if part else (block, before)
                if rule is None:
                    _integrate_exactly(
                        span, first if part else 0.0, last, knots, eta, to, state, lanes
                    )
                else:
                    _integrate_numerically(
                        span, last, knots, roundings, rule, eta, to, state, lanes
                    )
            integrals, layout = before, own_layout
            if inexact:
                loglik += _add_intervals(
                    bounds,
                    knots,
                    layout,
                    before,
                    within,
                    concave,
                    triangular,
                    state,
                    combined,
                    lanes,
                )
                integrals, layout = combined, _ALL_PAIRS
            for a in range(count):
                start, stop = candidate_ends[a], candidate_ends[a + 1]
                keep = a == count - 1 and len(row_shares) > 0 and not triangular
                if start == stop and not keep:
                    continue
                loglik += _residual(
                    block, knots[a], roundings[a], eta[a], integrals[a], weighted[0], lanes
                )
                if triangular and len(row_shares):
                    for i in range(lanes * LANES):
                        for k in range(start, stop):
                            row_shares[number * BLOCK + i, order[k]] = z[k, i] * weighted[0, i]
                    continue
                groups = a + 1 if triangular else count
                if stop == start + 1 and not keep and candidates[candidate_order[start], 2] == ONES:
                    out = totals[start]
                    _add_time_knot(
                        z, integrals, knots, ends, a, groups, layout, weighted, out, lanes
                    )
                    continue
                _weigh(z, integrals, knots, ends, a, groups, layout, weighted, lanes)
                own_weight = integrals[_pair(a, a, knots, layout)[0]]
                _add_candidates(
                    block, candidates, candidate_order, start, stop, weighted, own_weight,
                    p, triangular, left, totals, lanes,
                )  # fmt: skip
                if keep:
                    _keep_rows(weighted, own_weight, order, row_shares[number * BLOCK :], lanes)
        _unsort(totals, order, candidate_order, triangular, sums[chunk])
        if triangular:
            sums[chunk, 0, p + 1] = loglik


@_loop
def _clear(array: FloatArray) -> None:
    for j in range(array.shape[0]):
        for k in range(array.shape[1]):
            array[j, k] = 0.0


@_loop
def _unsort(
    totals: FloatArray,
    order: IntArray,
    candidate_order: IntArray,
    triangular: bool,
    out: FloatArray,
) -> None:
    p = len(order)
    for j in range(len(totals)):
        row = candidate_order[j]
        for k in range(p):
            mirrored = triangular and k > j
            out[row, order[k]] = totals[k, 1 + j] if mirrored else totals[j, 1 + k]
        out[row, p], out[row, p + 1] = totals[j, 0], totals[j, -1]
