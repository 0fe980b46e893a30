"""The linear predictor of a Cox or Fine-Gray model."""

import numpy as np

from ...core.arrays import FloatArray
from ...formula import Rows


def linear_predictor(rows: Rows, means: FloatArray, coefficients: FloatArray) -> FloatArray:
    """``(x - means) @ coefficients + offset``. The `coefficients` hold no NaN."""
    linear = np.zeros(len(rows)) if rows.offset is None else rows.offset.copy()
    # Column by column, equal rows get equal scores. A matrix product may round them apart.
    for column, mean, coefficient in zip(rows.x.T, means, coefficients, strict=True):
        linear += (column - mean) * coefficient
    return linear
