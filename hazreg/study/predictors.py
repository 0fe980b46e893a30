"""Columns of predictors, for imputations and propensity scores."""

import numpy as np

from ..core.arrays import BoolArray, FloatArray


def standardised(columns: FloatArray, known: BoolArray | bool = True) -> FloatArray:
    """Each row at a mean of 0 and a variance of 1 where it is `known`, and 0 elsewhere."""
    known = known & np.isfinite(columns)
    count = np.maximum(known.sum(axis=1, keepdims=True), 1)
    mean = np.sum(columns, axis=1, dtype=float, where=known, keepdims=True) / count
    centred = np.where(known, columns - mean, 0.0)
    sd = np.sqrt(np.sum(centred**2, axis=1, keepdims=True) / count)
    return centred / np.where(sd > 1e-12 * np.abs(mean), sd, np.inf)
