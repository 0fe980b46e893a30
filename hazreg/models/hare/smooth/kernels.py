"""The integrals of a hazard whose logarithm is linear between breaks."""

from ....core.arrays import FloatArray
from ....numerics.compiled import kernel_with
from ..kernels import exp_moments, vector_exp


@kernel_with(fastmath={"contract"})
def hat_products(
    breaks: FloatArray,
    log_hazard: FloatArray,
    starts: FloatArray,
    stops: FloatArray,
    out: FloatArray,
) -> None:
    """Integrate each row's hazard over (start, stop], against products of the hat functions.

    The hat B_k is 1 at break k and 0 at the others, and `log_hazard` is [break, row]. With K
    breaks, out[k] is for B_k^2, and out[K + k] for B_k B_k+1. No other two hats overlap.
    """
    count, rows = log_hazard.shape
    out[0] = 0.0
    for k in range(count - 1):
        left, right = breaks[k], breaks[k + 1]
        scale = 1.0 / (right - left)
        at_left, at_right = log_hazard[k], log_hazard[k + 1]
        square, next_square, product = out[k], out[k + 1], out[count + k]
        for i in range(rows):
            begin, end = min(max(starts[i], left), right), min(max(stops[i], left), right)
            width = end - begin
            short, share = (right - end) * scale, width * scale
            fall = (at_left[i] - at_right[i]) * share
            log_after = at_right[i] + (at_left[i] - at_right[i]) * short
            f0, f1, f2 = exp_moments(vector_exp(log_after + fall), vector_exp(log_after), fall)
            first = width * (short * f0 + share * f1)
            second = width * (short * (short * f0 + 2 * share * f1) + share * share * f2)
            square[i] += second
            product[i] = first - second
            next_square[i] = width * f0 - 2 * first + second
