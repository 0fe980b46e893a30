"""Rubin's rules: one estimate and one test from the analyses of m completed tables.

The first axis of every argument is the imputation. `complete_df` is the degrees of freedom that
the analysis would have had with no value missing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..core import options
from ..core.arrays import FloatArray
from ..numerics.significance import wald_statistic


class Combined(NamedTuple):
    estimate: FloatArray
    variance: FloatArray
    df: FloatArray
    missing_share: FloatArray
    """The share of the variance that is due to the missing values."""

    def margin(self, alpha: float) -> FloatArray:
        """Half the width of the intervals of level 1 - `alpha`."""
        return -special.stdtrit(self.df, options.alpha(alpha) / 2) * np.sqrt(self.variance)

    @property
    def pvalues(self) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * special.stdtr(self.df, -np.abs(self.estimate) / np.sqrt(self.variance))


def combine(estimates: Any, variances: Any, complete_df: float) -> Combined:
    """Element by element, with the degrees of freedom of Barnard and Rubin (1999).

    A single analysis, of a table in which nothing was imputed, comes back as it is.
    """
    estimates, m = np.asarray(estimates), len(estimates)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        within, estimate = np.mean(variances, axis=0), estimates.mean(axis=0)
        if m == 1:
            return Combined(estimate, within, np.full(within.shape, complete_df), 0 * estimate)
        between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
        share = np.where(between > 0, between / (within + between), 0.0)
        df = 1 / (share**2 / (m - 1) + 1 / (_adjusted(complete_df) * (1 - share)))
    # With no variance within imputations the formula leaves no degrees of freedom at all.
    return Combined(estimate, within + between, np.where(share < 1, df, m - 1), share)


def total_covariance(estimates: FloatArray, covariances: FloatArray) -> FloatArray:
    return covariances.mean(axis=0) + _between(estimates)


class JointTest(NamedTuple):
    statistic: float
    """On the scale of F: chi-squared over its degrees of freedom."""
    df_num: int
    df_denom: float

    @property
    def pvalue(self) -> float:
        if not self.df_num:
            return math.nan
        if math.isinf(self.df_denom):
            return float(special.chdtrc(self.df_num, self.statistic * self.df_num))
        return float(special.fdtrc(self.df_num, self.df_denom, self.statistic))


def joint_test(estimates: Any, covariances: Any, complete_df: float) -> JointTest:
    """The test D1 that all the estimates are 0 (Li, Raghunathan and Rubin, 1991).

    Its denominator's degrees of freedom are Reiter's (2007). Of one estimate it is the t test.
    """
    estimates, within, m = np.asarray(estimates), np.mean(covariances, axis=0), len(estimates)
    mean = estimates.mean(axis=0)
    statistic, k = wald_statistic(mean, within)
    if not k or m == 1:
        return JointTest(statistic / k if k else math.nan, k, complete_df)
    spread = sum(wald_statistic(each - mean, within)[0] for each in estimates) / (m - 1)
    increase = (1 + 1 / m) * spread / k
    return JointTest(
        statistic / (k * (1 + increase)), k, _denominator_df(increase, k, m, complete_df)
    )


def _between(estimates: FloatArray) -> FloatArray:
    m, centred = len(estimates), estimates - estimates.mean(axis=0)
    return (1 + 1 / m) * centred.T @ centred / (m - 1)


def _adjusted(complete_df: float) -> float:
    return complete_df * (1 - 2 / (complete_df + 3))


def _denominator_df(increase: float, k: int, m: int, complete_df: float) -> float:
    t, share, v = k * (m - 1), increase / (1 + increase), _adjusted(complete_df)
    if k > 1 and t > 4:
        a = increase * t / (t - 2)
        if math.isinf(v):
            return 4 + (t - 4) * (1 + 1 / a) ** 2 if a > 1e-100 else math.inf
        c1, c2 = v - 2 * (1 + a), v - 4 * (1 + a)
        if c2 > 0:
            terms = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
            terms += 4 / (c1 * c2) + 16 * c1 / c2**3 + 8 / c2**2
            return 4 + 1 / (1 / c2 + a**2 * terms / (t - 4))
    # Reiter's expansion does not reach here. Barnard and Rubin's rule, with Li's large-sample df.
    inverse = share**2 / (t * (1 + 1 / k) / 2) + 1 / (v * (1 - share))
    return 1 / inverse if inverse else math.inf
