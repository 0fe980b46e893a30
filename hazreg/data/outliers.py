"""Refuse a covariate with a value so extreme that a linear term in it cannot be fitted."""

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError


def refuse_outlier(name: str, column: FloatArray, limit: float, problem: str) -> None:
    """Raise if some value is more than `limit` typical deviations from the median."""
    median = np.median(column)
    deviations = np.abs(column - median)
    if deviations.any() and deviations.max() > limit * np.median(deviations[deviations > 0]):
        raise HazregError(
            f"The coefficient of {name!r} {problem}, and that column holds the extreme value "
            f"{column[deviations.argmax()]:g} against a median of {median:g}. "
            "Correct that value, or transform the variable, as with log()."
        )
