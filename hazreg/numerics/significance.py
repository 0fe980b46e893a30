"""Normal intervals, p-values and Wald's statistic."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..core import options
from ..core.arrays import FloatArray


def normal_quantile(alpha: float) -> float:
    """The multiple of a standard error that gives a two-sided interval of level 1 - alpha."""
    return -float(special.ndtri(options.fraction("alpha", alpha) / 2))


def normal_pvalues(z: FloatArray) -> FloatArray:
    """Two-sided, in the shape of `z`."""
    return np.asarray(2 * special.ndtr(-np.abs(z)))


def difference_pvalue(estimate: float, se: float) -> float:
    """Two-sided, for a true difference of 0. With no error, any difference is certain."""
    return float(estimate == 0 if se == 0 else normal_pvalues(np.array(estimate / se)))


def chi2_pvalues(statistic: ArrayLike, df: ArrayLike) -> FloatArray:
    """The upper tail, or NaN where there are no degrees of freedom. They may be fractional."""
    return np.where(np.greater(df, 0), special.chdtrc(df, np.maximum(statistic, 0)), np.nan)


def wald_statistic(
    effect: FloatArray, covariance: FloatArray, floor: float = 0.0
) -> tuple[float, int]:
    """The chi-squared statistic and its degrees of freedom, which redundant rows do not add to.

    An eigenvalue of the correlations counts as 0 if it is within rounding error, or below `floor`.
    """
    sd = np.sqrt(covariance.diagonal())
    sd = np.where(sd > 0, sd, 1.0)
    # On the scale of correlations the rank does not depend on anyone's units.
    variances, axes = np.linalg.eigh(covariance / (sd[:, None] * sd))
    kept = variances > max(floor, 1e-12 * variances.max(initial=0.0))
    rotated = (effect / sd) @ axes[:, kept]
    return float(rotated @ (rotated / variances[kept])), len(rotated)


def number_needed(risk_difference: FloatArray) -> FloatArray:
    """To treat, for one event fewer; negative for harm. A difference's limits give its limits.

    If their signs differ, the interval passes through infinity (Altman, 1998).
    """
    with np.errstate(divide="ignore"):
        return 1 / (0.0 - risk_difference)
