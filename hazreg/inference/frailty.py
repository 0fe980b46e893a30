"""A shared frailty in any model: its distribution, what it asks of the rows, and its estimates."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads scipy.optimize, which is slow to import, on first use.

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..core.shapes import check_shapes
from ..curves.averaged import Effects
from ..formula import Design, Rows
from ..formula.terms import expand
from ..numerics.significance import chi2_pvalues
from ..report.numbers import format_pvalue

SMALLEST_VARIANCE, LARGEST_VARIANCE = 1e-6, 1e3


def log_prior(
    distribution: str, u: FloatArray, variance: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The log density of effects `u` less that at 0, its slope, and minus its second derivative.

    Under the "gamma" distribution, exp(u) has the mean 1 and that variance.
    """
    if distribution == "gamma":
        rise = np.expm1(u)
        return (u - rise) / variance, -rise / variance, (rise + 1) / variance
    return -(u**2) / (2 * variance), -u / variance, np.full(u.shape, 1 / variance)


def variance_at_root(score: Callable[[float], float], unit: float = 1.0) -> float:
    """Where `score`, which is positive if the variance should be larger, is 0; or its bound."""

    @cache
    def at(log_variance: float) -> float:
        return score(unit * math.exp(log_variance))

    low, high, here = math.log(SMALLEST_VARIANCE), math.log(LARGEST_VARIANCE), math.log(0.4)
    step = math.copysign(0.5, at(here))
    while at(there := min(max(here + step, low), high)) * step > 0:
        if there == low:
            return unit * math.exp(low)
        if there == high:
            raise HazregError(
                f"The frailty's variance would exceed {unit * LARGEST_VARIANCE:g}. Ask for fewer "
                "degrees of freedom or fix theta, or put the groups in strata()."
            )
        here, step = there, 2 * step
    return unit * math.exp(scipy.optimize.brentq(at, here, there, xtol=1e-5))


class Grouped(NamedTuple):
    rows: Rows
    """With the groups as their clusters, so that resamples and folds take whole groups."""
    groups: IntArray
    """Each row's group. One that a resample drew twice is two groups."""
    named: IntArray
    """The group that stands for each of the design's levels."""


def group_rows(design: Design, rows: Rows, robust: bool | None) -> Grouped:
    """The groups of training `rows`, if a likelihood with a frailty can describe them."""
    units, label, levels = rows.units, design.frailty_term, rows.frailty
    assert levels is not None
    if robust or "cluster" in design.arguments or expand(design.formula).specials["cluster"]:
        raise HazregError(
            f"{label} and robust standard errors are two ways to allow for correlation, and cannot "
            "be combined. Keep the frailty for effects within a group, or cluster for effects in "
            "the population."
        )
    if units.is_sampling:
        raise HazregError(
            f"The variance of {label} cannot be estimated with sampling weights. Use cluster "
            "instead of the frailty."
        )
    if len(np.unique(levels)) < 2:
        raise HazregError(f"{label} needs several groups, and there is one.")
    copies = 0 if units.cluster is None else units.cluster
    pairs, groups = np.unique(levels * len(rows) + copies, return_inverse=True)
    named = np.full(len(design.frailty_levels), -1)
    named[pairs[::-1] // len(rows)] = np.arange(len(pairs))[::-1]
    if np.array_equal(units.largest_per_subject(groups), -units.largest_per_subject(-groups)):
        units = replace(units, cluster=groups)
    elif units.has_recurrences(rows.follow_up):
        raise HazregError(f"Subjects with several events must each stay in one group of {label}.")
    return Grouped(replace(rows, declared=units), groups, named)


@dataclass(frozen=True, eq=False)
class Frailty:
    """The random effect that the rows of each group share in their linear predictor."""

    distribution: str
    variance: float
    """Of the effects if they are "gaussian", or of their exponentials if those are "gamma"."""
    levels: tuple[str, ...]
    effects: FloatArray
    errors: FloatArray
    df: float
    """What it adds to the model's degrees of freedom: in a Cox model, those of the effects."""
    llf: float
    """The log-likelihood with the effects integrated out."""
    llf_without: float
    """That of the model with no frailty."""
    estimated: bool
    """Whether the variance was estimated from the likelihood."""
    posterior: FloatArray | None
    """The centre and the variance of each group's effect given the data, and last of a new group's.
    Curves are averaged over these, or with None take the `effects` as known."""

    def __post_init__(self) -> None:
        shapes, count = {"effects": "g", "errors": "g", "posterior": "hc"}, len(self.levels)
        check_shapes(self, shapes, g=count, h=count + 1, c=2)

    @property
    def pvalue(self) -> float:
        """The likelihood ratio test of no frailty, halved because a variance is never negative."""
        statistic = 2 * (self.llf - self.llf_without)
        if not self.estimated:
            return np.nan
        return float(chi2_pvalues(statistic, 1)) / 2 if statistic > 0 else 1.0

    def table(self) -> pd.DataFrame:
        """The `estimate` of each group's effect, and its `se`."""
        return pd.DataFrame({"estimate": self.effects, "se": self.errors}, list(self.levels))

    def of_rows(self, rows: Rows) -> FloatArray:
        """Each row's effect. That of a group that the fit has not seen is 0."""
        if rows.frailty is None:
            return np.zeros(len(rows))
        return np.append(self.effects, 0.0)[rows.frailty]

    def about_estimates(self, levels: IntArray, width: float) -> Effects:
        """How the effects of the groups `levels` may differ from those that `of_rows` gives."""
        assert self.posterior is not None
        centres, variances = self.posterior[levels].T
        centres = centres - np.append(self.effects, 0.0)[levels]
        return Effects(self.distribution, centres, variances, levels >= 0, self.variance, width)

    @property
    def facts(self) -> dict[str, object]:
        kind = "gamma" if self.distribution == "gamma" else "Gaussian"
        facts = {"Frailty": kind, "Frailty variance": self.variance, "Frailty df": self.df}
        if self.estimated:
            facts["Test of no frailty, P"] = format_pvalue(self.pvalue)
        return facts


def require_same_group(levels: IntArray, reference: IntArray) -> None:
    """The intervals of hazard ratios know only the coefficients' errors, and not the effects'."""
    if (levels != reference).any():
        raise HazregError(
            "The profiles are in different groups of the frailty, and hazard ratios compare "
            "subjects of one group. fit.frailty.table() has each group's effect and its error."
        )


FRAILTY_NOTE = "Coefficients compare subjects who have the same frailty."
