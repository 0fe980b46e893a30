"""The sweeps over time from which everything in a Cox model is built.

With c[i, e] the share of row i that is at risk for term e of the likelihood, `risk_set_means` sums
over i and `sum_while_at_risk` sums over e. The share is 0 or 1, except that under Efron's method
the rows whose events are tied count as 1 - gone[e] in the terms of their own time.

Delayed entry makes running sums shrink as well as grow. They carry their rounding error in a
second number, so that a large term, once taken out again, leaves nothing behind.
"""

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ..compiled import kernel, kernel_with
from ..prefetch import AHEAD, prefetch


@kernel_with(inline="always")
def two_sum(total: float, error: float, term: float) -> tuple[float, float]:
    """Add `term` to `total`, and what rounding takes from it to `error` (Knuth)."""
    new = total + term
    taken = new - total
    return new, error + ((total - (new - taken)) + (term - taken))


@kernel_with(inline="always")
def _run(starts: IntArray, number: int) -> range:
    """The places of a run. They are unsigned, which spares the test for a negative index."""
    return range(np.uint64(starts[np.uint64(number)]), np.uint64(starts[np.uint64(number + 1)]))


@kernel
def count_entered(
    time: FloatArray, tie_starts: IntArray, stratum_ties: IntArray, entry: FloatArray
) -> IntArray:
    """For each tie, the first place in `entry` (sorted in each stratum) that is not before it."""
    entered = np.empty(len(tie_starts) - 1, dtype=np.int64)
    for s in range(len(stratum_ties) - 1):
        place, end = tie_starts[stratum_ties[s]], tie_starts[stratum_ties[s + 1]]
        for tie in _run(stratum_ties, s):
            now, passed = time[np.uint64(tie_starts[tie])], 4
            while passed == 4 and place + 4 <= end:  # Four at a time, with no branch on each.
                passed = 0
                for k in range(4):
                    passed += entry[np.uint64(place + k)] < now
                place += passed
            while passed == 4 and place < end and entry[place] < now:
                place += 1
            entered[tie] = place
    return entered


@kernel_with(inline="always")
def _fetch_row(matrix: FloatArray, row: int) -> None:
    """Both ends of it. The processor follows a longer row by itself."""
    prefetch(matrix, row * matrix.shape[1])
    prefetch(matrix, (row + 1) * matrix.shape[1] - 1)


@kernel
def risk_set_means(
    x: FloatArray,
    risk: FloatArray,
    totals: FloatArray,
    means: FloatArray,
    event: BoolArray,
    tie_terms: IntArray,
    gone: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    entry_order: IntArray,
    entered: IntArray,
) -> None:
    """For each term, fill in the total `risk` of its risk set and the mean of `x` under it."""
    p = x.shape[1]
    delayed = len(entry_order) > 0
    sums, errors, tied = np.empty(p), np.empty(p), np.empty(p)
    for s in range(len(stratum_ties) - 1):
        place = tie_starts[stratum_ties[s + 1]]
        total = error = 0.0
        at_risk = 0
        for tie in range(stratum_ties[s + 1] - 1, stratum_ties[s] - 1, -1):
            while delayed and place > entered[tie]:
                place -= 1
                i, ahead = entry_order[place], entry_order[max(place - AHEAD, 0)]
                _fetch_row(x, ahead)
                prefetch(risk, ahead)
                at_risk -= 1
                r = -risk[i]
                total, error = two_sum(total, error, r)
                for j in range(p):
                    sums[j], errors[j] = two_sum(sums[j], errors[j], r * x[i, j])
            if at_risk == 0:
                total = error = 0.0
                for j in range(p):
                    sums[j] = errors[j] = tied[j] = 0.0
            shared = tie_terms[tie + 1] - tie_terms[tie] > 1
            tied_total = 0.0
            for i in _run(tie_starts, tie):
                at_risk += 1
                r = risk[i]
                total, error = two_sum(total, error, r)
                if delayed:
                    for j in range(p):
                        sums[j], errors[j] = two_sum(sums[j], errors[j], r * x[i, j])
                else:
                    for j in range(p):
                        sums[j] += r * x[i, j]
                if shared and event[i]:
                    tied_total += r
                    for j in range(p):
                        tied[j] += r * x[i, j]
            for e in _run(tie_terms, tie):
                left = gone[e]
                totals[e] = total + error - left * tied_total
                scale = 1.0 / totals[e]
                for j in range(p):
                    means[e, j] = (sums[j] + errors[j] - left * tied[j]) * scale
            if shared:
                for j in range(p):
                    tied[j] = 0.0


@kernel
def sum_while_at_risk(
    values: FloatArray,
    event: BoolArray,
    tie_terms: IntArray,
    gone: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    entry_order: IntArray,
    entered: IntArray,
) -> FloatArray:
    """For each row, the sum of `values` over the terms for which it is at risk."""
    delayed = len(entry_order) > 0
    sums = np.empty(len(event))
    error_at_entry = np.empty(len(entry_order))
    for s in range(len(stratum_ties) - 1):
        place = tie_starts[stratum_ties[s]]
        total = error = 0.0
        for tie in range(stratum_ties[s], stratum_ties[s + 1]):
            if delayed:
                if place == tie_starts[tie]:  # All who have entered have also left.
                    total = error = 0.0
                while place < entered[tie]:
                    sums[entry_order[place]], error_at_entry[entry_order[place]] = total, error
                    place += 1
            missed = 0.0
            for e in _run(tie_terms, tie):
                total, error = two_sum(total, error, values[e])
                missed += gone[e] * values[e]
            for i in _run(tie_starts, tie):
                if delayed:
                    sums[i] = (total - sums[i]) + (error - error_at_entry[i])
                else:
                    sums[i] = total + error
                sums[i] -= missed * event[i]
    return sums


@kernel
def add_scores(
    x: FloatArray,
    risk: FloatArray,
    expected: FloatArray,
    increments: FloatArray,
    means: FloatArray,
    shares: FloatArray,
    factors: FloatArray,
    weights: FloatArray,
    groups: IntArray,
    out: FloatArray,
    event: BoolArray,
    tie_terms: IntArray,
    gone: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    entry_order: IntArray,
    entered: IntArray,
) -> None:
    """Add each row's score residual, times its weight, to its group's row of `out`.

    That is the integral of the row's x less the risk set's mean, against the row's martingale.
    The sums of increments * means are those of `sum_while_at_risk`, for all columns at once.
    """
    p = x.shape[1]
    delayed = len(entry_order) > 0
    sums, errors, own, missed = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    at_entry = np.empty((len(entry_order), 2, p))
    for s in range(len(stratum_ties) - 1):
        place = tie_starts[stratum_ties[s]]
        for tie in range(stratum_ties[s], stratum_ties[s + 1]):
            if place == tie_starts[tie]:
                for j in range(p):
                    sums[j] = errors[j] = 0.0
            while delayed and place < entered[tie]:
                i = entry_order[place]
                for j in range(p):
                    at_entry[i, 0, j], at_entry[i, 1, j] = sums[j], errors[j]
                place += 1
            first = tie_terms[tie]
            for e in range(first, tie_terms[tie + 1]):
                earlier, share, left, rise = e > first, shares[e], gone[e], increments[e]
                for j in range(p):
                    term = rise * means[e, j]
                    sums[j], errors[j] = two_sum(sums[j], errors[j], term)
                    own[j] = (own[j] if earlier else 0.0) + share * means[e, j]
                    missed[j] = (missed[j] if earlier else 0.0) + left * term
            for i in range(tie_starts[tie], tie_starts[tie + 1]):
                group, died, r, w = groups[i], event[i], risk[i], weights[i]
                due, factor = expected[i], factors[first] if died else 0.0
                _fetch_row(out, groups[min(i + AHEAD, len(groups) - 1)])
                for j in range(p):
                    if delayed:
                        total = (sums[j] - at_entry[i, 0, j]) + (errors[j] - at_entry[i, 1, j])
                    else:
                        total = sums[j] + errors[j]
                    score = r * total - x[i, j] * due
                    if died:
                        score += factor * (x[i, j] - own[j]) - r * missed[j]
                    out[group, j] += w * score


@kernel
def running_sums(
    values: FloatArray, shifts: FloatArray, factors: FloatArray, starts: IntArray, first: IntArray
) -> FloatArray:
    """Cumulative sums of the rows of (`values` + `shifts`) * `factors`, after each run in `starts`.

    They begin again, with a row of zeros and the next row of `shifts`, at each run in `first`.
    """
    sums = np.empty((len(starts) + len(first) - 2, values.shape[1]))
    total = np.empty(values.shape[1])
    for s in range(len(first) - 1):
        for j in range(len(total)):
            total[j] = sums[first[s] + s, j] = 0.0
        for run in range(first[s], first[s + 1]):
            for i in _run(starts, run):
                factor = factors[i]
                for j in range(len(total)):
                    total[j] += (values[i, j] + shifts[s, j]) * factor
            for j in range(len(total)):
                sums[run + s + 1, j] = total[j]
    return sums
