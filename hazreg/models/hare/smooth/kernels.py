"""The integrals of a hazard whose logarithm is linear between breaks, and features of rows."""

import numpy as np

from ....core.arrays import FloatArray, IntArray
from ....numerics.compiled import interruptible, kernel, kernel_with
from ..integral_kernels import exp_moments, vector_exp


@kernel_with(fastmath={"contract"})
def hat_products(
    breaks: FloatArray,
    log_hazard: FloatArray,
    starts: FloatArray,
    stops: FloatArray,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    """Integrate each row's hazard over (start, stop], against products of the hat functions.

    The hat B_k is 1 at break k and 0 at the others, and `log_hazard` is [break, row]. With K
    breaks, out[k] is for B_k^2, and out[K + k] for B_k B_k+1. No other two hats overlap. It is
    quickest if `stops` ascend.
    """
    count, rows = log_hazard.shape
    out[:] = 0.0
    ended = 0
    for k in range(count - 1):
        left, right = breaks[k], breaks[k + 1]
        scale = 1.0 / (right - left)
        while ended < rows and stops[ended] <= left:
            ended += 1
        at_left, at_right = log_hazard[k, ended:], log_hazard[k + 1, ended:]
        square, next_square, product = out[k, ended:], out[k + 1, ended:], out[count + k, ended:]
        since, until, weight = starts[ended:], stops[ended:], weights[ended:]
        for i in range(rows - ended):
            begin, end = min(max(since[i], left), right), min(max(until[i], left), right)
            width = end - begin
            short, share = (right - end) * scale, width * scale
            fall = (at_left[i] - at_right[i]) * share
            log_after = at_right[i] + (at_left[i] - at_right[i]) * short
            f0, f1, f2 = exp_moments(vector_exp(log_after + fall), vector_exp(log_after), fall)
            mass = width * weight[i]
            first = mass * (short * f0 + share * f1)
            second = mass * (short * (short * f0 + 2 * share * f1) + share * share * f2)
            square[i] += second
            product[i] = first - second
            next_square[i] = mass * f0 - 2 * first + second


@kernel
def combine(table: FloatArray, values: FloatArray) -> FloatArray:
    """table @ values, for a table of mostly zeros. Unlike BLAS, it rounds equal columns alike."""
    out = np.zeros((len(table), values.shape[1]))
    for row in range(len(table)):
        for k in range(len(values)):
            if table[row, k] != 0:
                for i in range(values.shape[1]):
                    out[row, i] += table[row, k] * values[k, i]
    return out


@interruptible
@kernel
def place(grid: FloatArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """The interval of `grid` that holds each value, and how far along it the value lies."""
    intervals, shares = np.zeros(len(values), dtype=np.int64), np.empty(len(values))
    size = len(grid) - 1
    while size > 1:  # All values are bisected in step, so that no branch is mispredicted.
        half = size // 2
        for i in range(len(values)):
            intervals[i] += half * (grid[np.uint64(intervals[i] + half)] <= values[i])
        size -= half
    for i in range(len(values)):
        left, right = grid[intervals[i]], grid[intervals[i] + 1]
        share = (values[i] - left) / (right - left) if left < right else 0.0
        shares[i] = 0.0 if share < 0 else 1.0 if share > 1 else share
    return intervals, shares


@kernel
def look_up(table: FloatArray, intervals: IntArray, shares: FloatArray) -> FloatArray:
    """Each row of `table`, at places that are given as by `place`."""
    out = np.empty((len(table), len(shares)))
    for row in range(len(table)):
        values, found = table[row], out[row]
        for i in range(len(shares)):
            left = values[np.uint64(intervals[i])]
            found[i] = left + (values[np.uint64(intervals[i] + 1)] - left) * shares[i]
    return out


@kernel
def row_products(a: FloatArray, first: IntArray, b: FloatArray, second: IntArray) -> FloatArray:
    """a[first] * b[second], without the copies."""
    out = np.empty((len(first), a.shape[1]))
    for row in range(len(first)):
        left, right, product = a[first[row]], b[second[row]], out[row]
        for i in range(len(product)):
            product[i] = left[i] * right[i]
    return out
