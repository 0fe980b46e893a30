"""Quantiles and merging of weighted rows."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import FloatArray, IntArray


def weighted_quantiles(values: FloatArray, weights: FloatArray, shares: ArrayLike) -> FloatArray:
    """The smallest of the `values` that have each of `shares` of the weight at or below them."""
    order = np.argsort(values)
    return values[order[quantile_positions(weights[order], shares)]]


def quantile_positions(weights: FloatArray, shares: ArrayLike) -> IntArray:
    """`weighted_quantiles` as positions, for the `weights` of values that are already sorted."""
    totals = np.cumsum(weights)
    # The allowance keeps rounding error from deciding a share that is met exactly.
    return np.searchsorted(totals, (np.asarray(shares) - 1e-10) * totals[-1])


def merge_copies(
    keys: FloatArray, order: IntArray, weights: FloatArray
) -> tuple[IntArray, FloatArray]:
    """One row from each run that is alike in all `keys` when in `order`, and the run's weight."""
    starts = np.flatnonzero(np.r_[True, np.diff(keys[:, order]).any(axis=0)])
    return order[starts], np.add.reduceat(weights[order], starts)
