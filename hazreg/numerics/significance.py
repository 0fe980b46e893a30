"""Normal intervals, p-values and Wald's statistic. SciPy takes longer to load than most fits."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray


def normal_quantile(alpha: float) -> float:
    """The multiple of a standard error that gives a two-sided interval of level 1 - alpha."""
    return -NormalDist().inv_cdf(options.fraction("alpha", alpha) / 2)


def normal_pvalues(z: FloatArray) -> FloatArray:
    """Two-sided, in the shape of `z`."""
    tails = [math.erfc(abs(value) / math.sqrt(2)) for value in z.ravel().tolist()]
    return np.array(tails).reshape(z.shape)


def difference_pvalue(estimate: float, se: float) -> float:
    """Two-sided, for a true difference of 0. With no error, any difference is certain."""
    return float(estimate == 0 if se == 0 else normal_pvalues(np.array(estimate / se)))


def chi2_pvalues(statistic: ArrayLike, df: ArrayLike) -> FloatArray:
    """The upper tail for whole degrees of freedom, or NaN where there are none."""
    pairs = zip(np.ravel(statistic).tolist(), np.ravel(df).tolist(), strict=True)
    return np.array([_chi2_tail(*pair) for pair in pairs]).reshape(np.shape(statistic))


def _chi2_tail(statistic: float, df: float) -> float:
    """With h = statistic / 2, each two degrees of freedom add a term e^-h h^k / k!."""
    if not df > 0 or math.isnan(statistic):
        return math.nan
    half = statistic / 2
    if not 0 < half < math.inf:
        return float(half <= 0)
    powers = (df / 2 - step for step in range(1, int(df) // 2 + 1))
    terms = (math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(math.fsum(terms) + df % 2 * math.erfc(math.sqrt(half)), 1.0)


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
