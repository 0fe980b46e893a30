"""Rao statistics of candidate terms, from their sums as `Likelihood.candidate_sums` gives them."""

import math

import numpy as np

from ...core.arrays import FloatArray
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
