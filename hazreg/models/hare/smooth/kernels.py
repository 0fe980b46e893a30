"""The integrals of a hazard whose logarithm is linear between breaks, and sums of features."""

import numpy as np

from ....core.arrays import FloatArray
from ....numerics.compiled import kernel, kernel_with
from ..kernels import exp_moments, vector_exp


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
