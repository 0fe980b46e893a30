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

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import kernel_with
from .integral_kernels import (
    ALL_PAIRS,
    BLOCK,
    ENTRY,
    EVENT_WEIGHT,
    LANES,
    MOMENTS,
    ONES,
    QUADRATURE,
    STOP,
    add_interval_events,
    hinge,
    integrate_exactly,
    integrate_numerically,
    loop,
    pair_rows,
)


@loop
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


@loop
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


@loop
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


@loop
def _group_by_time(terms: FloatArray, knots: FloatArray, order: IntArray, ends: IntArray) -> None:
    """The terms with time function a are order[ends[a]:ends[a + 1]]."""
    filled = ends[0] = 0
    for a in range(len(knots)):
        for term in range(len(terms)):
            if terms[term, 0] == knots[a]:
                order[filled] = term
                filled += 1
        ends[a + 1] = filled


@loop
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


@loop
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


@loop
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


@loop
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
        first, second, gap = pair_rows(a, b, knots, layout)
        for k in range(ends[b], ends[b + 1]):
            for i in range(lanes * LANES):
                weighted[1 + k, i] = z[k, i] * (integrals[first, i] + gap * integrals[second, i])


@loop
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
        first, second, gap = pair_rows(a, b, knots, layout)
        for k in range(ends[b], ends[b + 1]):
            total = 0.0
            for i in range(lanes * LANES):
                total += z[k, i] * (integrals[first, i] + gap * integrals[second, i])
            totals[1 + k] += total
    score, own, row = 0.0, 0.0, pair_rows(a, a, knots, layout)[0]
    for i in range(lanes * LANES):
        score += weighted[0, i]
        own += integrals[row, i]
    totals[0] += score
    totals[-1] += own


@loop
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


@loop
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

    own_layout = int(np.int64(MOMENTS if rule is None else QUADRATURE))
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
                    integrate_exactly(
                        span, first if part else 0.0, last, knots, eta, to, state, lanes
                    )
                else:
                    integrate_numerically(span, last, knots, roundings, rule, eta, to, state, lanes)
            integrals, layout = before, own_layout
            if inexact:
                loglik += add_interval_events(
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
                integrals, layout = combined, ALL_PAIRS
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
                own_weight = integrals[pair_rows(a, a, knots, layout)[0]]
                _add_candidates(
                    block, candidates, candidate_order, start, stop, weighted, own_weight,
                    p, triangular, left, totals, lanes,
                )  # fmt: skip
                if keep:
                    _keep_rows(weighted, own_weight, order, row_shares[number * BLOCK :], lanes)
        _unsort(totals, order, candidate_order, triangular, sums[chunk])
        if triangular:
            sums[chunk, 0, p + 1] = loglik


@loop
def _clear(array: FloatArray) -> None:
    for j in range(array.shape[0]):
        for k in range(array.shape[1]):
            array[j, k] = 0.0


@loop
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
