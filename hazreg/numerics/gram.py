"""The weighted cross product of a tall matrix with itself."""

import math

import numpy as np

from ..core.arrays import FloatArray
from .compiled import VECTOR_MATH, kernel, kernel_with

_NARROW = 48
"""Up to this many columns, BLAS spends more on packing a block than on multiplying it."""
_NARROW_ROWS, _WIDE_ROWS = 256, 1024


def gram(x: FloatArray, weights: FloatArray) -> FloatArray:
    """x' diag(weights) x, in blocks of rows that stay in the cache. No weight counts below 0."""
    n, p = x.shape
    if p <= _NARROW:
        return _narrow_gram(x, weights)
    total, block = np.zeros((p, p)), np.empty((min(n, _WIDE_ROWS), p))
    for start in range(0, n, _WIDE_ROWS):
        scaled = block[: n - start]
        _scale_rows(x[start:], weights[start:], scaled)
        total += scaled.T @ scaled
    return total


@kernel
def _scale_rows(x: FloatArray, weights: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        root = math.sqrt(max(weights[i], 0.0))
        for j in range(x.shape[1]):
            out[i, j] = root * x[i, j]


@kernel_with(fastmath=VECTOR_MATH)
def _narrow_gram(x: FloatArray, weights: FloatArray) -> FloatArray:
    """Three columns meet three others at a time, so that nine sums stay in registers."""
    n, p = x.shape
    padded = (p + 2) // 3 * 3
    # Rows of a power of two in length would compete for the same lines of the cache.
    block, sums = np.zeros((padded, _NARROW_ROWS + 8)), np.zeros((padded, padded))
    for start in range(0, n, _NARROW_ROWS):
        rows, own = x[start : start + _NARROW_ROWS], weights[start:]
        for i in range(len(rows)):
            root = math.sqrt(max(own[i], 0.0))
            for j in range(p):
                block[j, i] = root * rows[i, j]
        for j in range(0, padded, 3):
            for k in range(0, j + 1, 3):
                au = av = aw = bu = bv = bw = cu = cv = cw = 0.0
                for i in range(len(rows)):
                    a, b, c = block[j, i], block[j + 1, i], block[j + 2, i]
                    u, v, w = block[k, i], block[k + 1, i], block[k + 2, i]
                    au, av, aw = au + a * u, av + a * v, aw + a * w
                    bu, bv, bw = bu + b * u, bv + b * v, bw + b * w
                    cu, cv, cw = cu + c * u, cv + c * v, cw + c * w
                for place, value in enumerate((au, av, aw, bu, bv, bw, cu, cv, cw)):
                    sums[j + place // 3, k + place % 3] += value
    total = np.empty((p, p))
    for j in range(p):
        for k in range(j + 1):
            total[j, k] = total[k, j] = sums[j, k]
    return total
