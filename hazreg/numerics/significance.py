"""Normal intervals, p-values and Wald's statistic."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..core import options
from ..core.arrays import FloatArray

ROUNDING = 1e-10
"""An effect below this share of its natural scale is taken for rounding error."""


def normal_quantile(alpha: float) -> float:
    """The multiple of a standard error that gives a two-sided interval of level 1 - alpha."""
    return -float(special.ndtri(options.alpha(alpha) / 2))


def normal_pvalues(z: FloatArray) -> FloatArray:
    """Two-sided, in the shape of `z`."""
    return np.asarray(2 * special.ndtr(-np.abs(z)))


def critical_value(alpha: float, clusters: ArrayLike | None) -> float | FloatArray:
    """The sandwich over G clusters is too small by (G - 1) / G, on G - 1 degrees of freedom."""
    normal = normal_quantile(alpha)
    if clusters is None:
        return normal
    count, which = np.unique(clusters, return_inverse=True)
    df = _cluster_df(count)
    return (special.stdtrit(df, 1 - alpha / 2) * np.sqrt(1 + 1 / df))[which].reshape(
        np.shape(clusters)
    )


def cluster_pvalues(z: FloatArray, clusters: ArrayLike | None) -> FloatArray:
    """Two-sided, and below alpha where |z| exceeds `critical_value`."""
    if clusters is None:
        return normal_pvalues(z)
    df = _cluster_df(clusters)
    return np.asarray(2 * special.stdtr(df, -np.abs(z) / np.sqrt(1 + 1 / df)))


def _cluster_df(clusters: ArrayLike) -> FloatArray:
    """One cluster says nothing of the variance."""
    return np.where(np.greater(clusters, 1), np.maximum(np.subtract(clusters, 1.0), 1), np.nan)


def difference_pvalue(estimate: float, se: float, clusters: float | None = None) -> float:
    """Two-sided, for a true difference of 0 between two scores, whose scale is about 1.

    With no error, any difference beyond rounding is certain.
    """
    estimate = 0.0 if abs(estimate) <= ROUNDING else estimate
    return float(estimate == 0 if se == 0 else cluster_pvalues(np.array(estimate / se), clusters))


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


def above_rounding(sandwich: FloatArray, model_based: FloatArray) -> FloatArray:
    """A robust covariance that no rounding error can look significant against.

    Where groups copy each other within clusters, an effect and its sandwich are both 0 but for
    rounding, and their ratio could be anything.
    """
    return sandwich + ROUNDING**2 * model_based


def number_needed(risk_difference: FloatArray) -> FloatArray:
    """To treat, for one event fewer; negative for harm. A difference's limits give its limits.

    If their signs differ, the interval passes through infinity (Altman, 1998).
    """
    with np.errstate(divide="ignore"):
        return 1 / (0.0 - risk_difference)
