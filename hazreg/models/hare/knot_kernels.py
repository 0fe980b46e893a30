"""Rao statistics, and the sums for any hinge in a covariate without another pass over the rows.

For (x - k)+ every sum is one over the rows with x > k of (x - k), or its square, times that row's
share. So one pass adds the shares times 1, x and x^2 into bins of x. A knot then needs the totals
of the bins above it, and the few rows above it in its own bin. Shapes are as in `kernels`.
"""

import math
from typing import Any

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import VECTOR_MATH, helper_with, interruptible, kernel, kernel_with

UNUSABLE = -1.0
"""The statistic of a candidate that is collinear with the model, or barred from it."""
COLLINEAR = 1e-9


@helper_with(fastmath=VECTOR_MATH)
def _dot(first: FloatArray, second: FloatArray, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += first[k] * second[k]
    return total


@kernel_with(fastmath=VECTOR_MATH)
def rao_statistics(sums: FloatArray, whitener: FloatArray, score: FloatArray) -> FloatArray:
    """Score squared over information, after taking out of each what the model's terms explain.

    Taking the model's own small score out makes up for a fit that stopped short of the maximum.
    """
    p = len(score)
    statistics = np.empty(len(sums))
    along = np.empty(p)
    for j in range(p):
        along[j] = _dot(whitener[j], score, j + 1)
    for c in range(len(sums)):
        slope, information = sums[c, p], sums[c, p + 1]
        for j in range(p):
            shared = _dot(whitener[j], sums[c], j + 1)
            slope -= shared * along[j]
            information -= shared * shared
        usable = information > COLLINEAR * sums[c, p + 1]
        statistics[c] = slope * slope / information if usable else UNUSABLE
    return statistics


@kernel_with(fastmath=VECTOR_MATH)
def joint_rao(
    sums: FloatArray, among: FloatArray, whitener: FloatArray, score: FloatArray
) -> tuple[float, int]:
    """The statistic of all the candidates together, and its degrees of freedom.

    The model's Cholesky factor gains a row for each. `among` is as for `bordered`.
    """
    p, count = len(score), len(sums)
    factor, along, scales = np.empty((count, p + count)), np.empty(p + count), np.empty(count)
    for j in range(p):
        along[j] = _dot(whitener[j], score, j + 1)
    statistic, df = 0.0, 0
    for c in range(count):
        row = factor[c]
        for j in range(p):
            row[j] = _dot(whitener[j], sums[c], j + 1)
        for d in range(c):
            shared = among[c, d] if len(among) else 0.0
            row[p + d] = (shared - _dot(row, factor[d], p + d)) * scales[d]
        information = sums[c, p + 1] - _dot(row, row, p + c)
        usable = information > COLLINEAR * sums[c, p + 1]
        scales[c] = 1 / math.sqrt(information) if usable else 0.0
        along[p + c] = (sums[c, p] - _dot(row, along, p + c)) * scales[c]
        statistic, df = statistic + along[p + c] ** 2, df + usable
    return statistic, df


@interruptible
@kernel
def bordered(
    score: FloatArray, information: FloatArray, sums: FloatArray, among: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The score and information with the candidates added.

    `among` is the information that they share with each other, and is empty if there is none.
    """
    p, size = len(score), len(score) + len(sums)
    longer, larger = np.empty(size), np.zeros((size, size))
    for j in range(size):
        longer[j] = score[j] if j < p else sums[j - p, p]
        for k in range(p):
            larger[k, j] = information[k, j] if j < p else sums[j - p, k]
            if j >= p:
                larger[j, k] = sums[j - p, k]
        if j >= p:
            for k in range(len(among)):
                larger[j, p + k] = among[j - p, k]
            larger[j, j] = sums[j - p, p + 1]
    return longer, larger


@kernel
def assign_bins(values: FloatArray, order: Any, n_bins: int, bins: Any) -> None:
    """Bins of about equal size. Equal values share one."""
    current = 0
    for position in range(len(order)):
        if position and values[order[position]] != values[order[position - 1]]:
            current = position * n_bins // len(order)
        bins[order[position]] = current


@kernel_with(fastmath=VECTOR_MATH)
def bin_totals(
    rows: FloatArray, shares: FloatArray, covariates: IntArray, bins: Any, totals: FloatArray
) -> None:
    """totals[c, b] sums over bins b and above: shares, x times shares, and x^2 times the mass."""
    n, width = bins.shape[1], shares.shape[1]
    first_covariate, size = rows.shape[1] - len(bins), rows.shape[2]
    for c in covariates:
        for b in range(totals.shape[1]):
            for k in range(2 * width + 1):
                totals[c, b, k] = 0.0
    for number in range(len(rows)):
        start = number * size
        for c in covariates:
            values, own_bins, own = rows[number, first_covariate + c], bins[c, start:], totals[c]
            block = shares[start:]
            for i in range(min(size, n - start)):
                b, x = own_bins[i], values[i]
                for k in range(np.uint64(width)):
                    own[b, k] += block[i, k]
                    own[b, np.uint64(width) + k] += x * block[i, k]
                own[b, 2 * width] += x * x * block[i, width - 1]
    for c in covariates:
        for b in range(totals.shape[1] - 2, -1, -1):
            for k in range(2 * width + 1):
                totals[c, b, k] += totals[c, b + 1, k]


@kernel_with(fastmath=VECTOR_MATH)
def hinge_sums(
    rows: FloatArray,
    shares: FloatArray,
    orders: Any,
    bins: Any,
    totals: FloatArray,
    hinges: FloatArray,
) -> FloatArray:
    """The `sums` of terms that are each one hinge in a covariate."""
    n, width = bins.shape[1], shares.shape[1]
    first_covariate, size = rows.shape[1] - len(bins), rows.shape[2]
    sums = np.empty((len(hinges), width))
    for h in range(len(hinges)):
        line, knot = int(hinges[h, 2]), hinges[h, 3]
        c = line - first_covariate
        order, own_bins = orders[c], bins[c]
        above, high = 0, n
        while above < high:
            middle = (above + high) // 2
            if rows[order[middle] // size, line, order[middle] % size] > knot:
                high = middle
            else:
                above = middle + 1
        split = np.int64(own_bins[order[above - 1]]) if above else -1
        rest = totals[c, split + 1]
        for k in range(width):
            sums[h, k] = rest[width + k] - knot * rest[k]
        own = rest[2 * width] - knot * (rest[2 * width - 1] + sums[h, width - 1])
        while above < n and own_bins[order[above]] == split:
            row = order[above]
            distance = rows[row // size, line, row % size] - knot
            for k in range(width):
                sums[h, k] += distance * shares[row, k]
            own += distance * distance * shares[row, width - 1]
            above += 1
        sums[h, width - 1] = own
    return sums
