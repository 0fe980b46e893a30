"""The sums for any hinge in a covariate, without another pass over the rows.

For (x - k)+ every sum is one over the rows with x > k of (x - k), or its square, times that row's
share. So one pass adds the shares times 1, x and x^2 into bins of x. A knot then needs the totals
of the bins above it, and the few rows above it in its own bin. Shapes are as in `kernels`.
"""

from typing import Any

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import VECTOR_MATH, kernel, kernel_with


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
