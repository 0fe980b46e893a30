"""`survdiff`: Harrington and Fleming's G-rho tests, of which the log-rank test is rho = 0."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...formula import Accepts, ModelFrame, Rows
from ...numerics.product_limit import Timeline
from ...numerics.significance import chi2_pvalues
from ...numerics.weighting import are_counts
from ...results import PATIENT_ROWS, Specification
from .groups import find_groups, group_labels
from .logrank_sums import chi_squared, moments

if TYPE_CHECKING:
    from ...report.summary import Summary

MAX_GROUPS = 2000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LogRankResults:
    """A test that the groups share one survival curve. It has `statistic`, `df` and `pvalue`."""

    model_name: ClassVar[str] = "survdiff"

    formula: str
    rho: float
    groups: tuple[str, ...]
    group_sizes: IntArray
    observed: FloatArray
    """Each group's events, weighted by S(t-) ** rho."""
    expected: FloatArray
    covariance: FloatArray
    """That of observed - expected."""
    statistic: float
    df: int
    nobs: int
    n_events: int
    n_dropped: int
    n_strata: int
    training: Rows | None = field(default=None, metadata=PATIENT_ROWS)
    group: IntArray | None = field(default=None, metadata=PATIENT_ROWS)

    @property
    def pvalue(self) -> float:
        """From the chi-squared distribution."""
        return float(chi2_pvalues(self.statistic, self.df))

    @property
    def table(self) -> pd.DataFrame:
        """By group: n, the observed and expected events, and two measures of their gap."""
        gap = (self.observed - self.expected) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            columns = {
                "n": self.group_sizes,
                "observed": self.observed,
                "expected": self.expected,
                "(O-E)^2/E": gap / self.expected,
                "(O-E)^2/V": gap / np.diag(self.covariance),
            }
        return pd.DataFrame(columns, pd.Index(self.groups, name="group"))

    def summary(self) -> "Summary":
        """A statsmodels `Summary`: print it, or use `as_html`, `as_latex` or `as_csv`."""
        from ...report.summary import Summary

        facts = {
            "Formula": self.formula,
            "No. observations": self.nobs,
            "No. events": self.n_events,
            "Dropped (missing)": self.n_dropped,
            **({"No. strata": self.n_strata} if self.n_strata > 1 else {}),
            "Chi-squared": self.statistic,
            "Degrees of freedom": self.df,
            "P-value": self.pvalue,
        }
        title = f"G-rho test, rho = {self.rho:g}" if self.rho else "Log-rank test"
        return Summary(title, facts, {"": self.table})

    def __repr__(self) -> str:
        return (
            f"<survdiff: {self.formula}; chi-squared {self.statistic:.4g} on {self.df} df, "
            f"p = {self.pvalue:.3g}>"
        )

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def survdiff(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    rho: float = 0,
) -> LogRankResults:
    """Test whether survival differs between the groups on the formula's right.

    Args:
        formula: Such as ``"Surv(time, status) ~ sex + strata(centre)"``. Groups are compared within
            strata. ``Surv(entry, time, status)`` gives delayed entry.
        data: A pandas or polars DataFrame.
        weights: Whole numbers: how many subjects each row stands for.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        rho: Events are weighted by S(t-) ** rho. 0 is the log-rank test, and 1 is Peto and Peto's
            Wilcoxon test, which stresses early differences.
    """
    return LogRankSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class LogRankSpecification(Specification[LogRankResults]):
    model_name = "survdiff"
    accepts = Accepts(specials=("strata",), factors="groups")

    rho: float

    def fit(self, frame: ModelFrame) -> LogRankResults:
        design, rows = frame
        rho = options.number("rho", self.rho, -10, 100)
        if not are_counts(rows.weights):
            raise HazregError(
                "survdiff takes weights for counts of subjects, so they must be whole numbers."
            )
        group, levels = find_groups(rows, with_strata=False)
        if not 2 <= len(levels) <= MAX_GROUPS:
            raise HazregError(
                f"survdiff compares from 2 to {MAX_GROUPS} groups, but the formula makes "
                f"{len(levels)}. Put a variable with a few levels after the ~, outside strata()."
            )
        line = Timeline(rows.y, rows.weights, rows.strata)
        sorted_group = group[line.order.rows]
        observed, expected, covariance = moments(line, sorted_group, len(levels), rho)
        statistic, df = chi_squared(observed - expected, covariance)
        return LogRankResults(
            formula=design.formula,
            rho=rho,
            groups=group_labels(design, levels),
            group_sizes=np.bincount(sorted_group),
            observed=observed,
            expected=expected,
            covariance=covariance,
            statistic=statistic,
            df=df,
            nobs=len(rows),
            n_events=int(np.count_nonzero(rows.y.event)),
            n_dropped=rows.n_dropped,
            n_strata=len(line.order.stratum_ties) - 1,
            training=rows,
            group=group,
        )
