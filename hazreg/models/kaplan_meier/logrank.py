"""`survdiff`: Harrington and Fleming's G-rho tests, such as the log-rank test, and Gray's test."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
from ...data.units import UnitCounts
from ...formula import Accepts, Design, ModelFrame, Rows
from ...numerics.product_limit import Timeline
from ...numerics.significance import above_rounding, chi2_pvalues, wald_statistic
from ...report.numbers import format_pvalue
from ...report.summary import Summary
from ...results import PATIENT_ROWS
from ...results.fitted import unit_facts
from ...results.robust import RobustSpecification, independence_notes, rescaled
from . import gray
from .groups import count_subjects, find_groups, group_labels
from .logrank_sums import informative_groups, moments, robust_covariance

MAX_GROUPS = 2000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LogRankResults:
    """A test that the groups share one survival curve. It has `statistic`, `df` and `pvalue`.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> test = hazreg.survdiff("Surv(time, status) ~ sex", lung)
        >>> round(test.statistic, 2), test.df, round(test.pvalue, 4)
        (10.33, 1, 0.0013)
        >>> text = str(test.summary())
    """

    model_name: ClassVar[str] = "survdiff"

    design: Design
    rho: float
    """The exponent of Harrington and Fleming's weights. 0 is the log-rank test."""
    robust: bool
    """Whether the variance is robust."""
    cause: str | None
    """For Gray's test, the cause whose cumulative incidence is compared."""
    groups: tuple[str, ...]
    """The labels of the groups."""
    group_sizes: IntArray
    observed: FloatArray
    """Each group's events, weighted by S(t-) ** rho."""
    expected: FloatArray
    """Each group's expected number of events, if the groups did not differ."""
    covariance: FloatArray
    """That of observed - expected."""
    statistic: float
    """The chi-squared statistic."""
    df: int
    """Its degrees of freedom."""
    nobs: int
    """The number of rows used."""
    n_events: int
    """The number of events."""
    n_dropped: int
    """The number of rows left out for missing values."""
    n_strata: int
    unit_counts: UnitCounts
    training: Rows | None = field(default=None, metadata=PATIENT_ROWS)
    group: IntArray | None = field(default=None, metadata=PATIENT_ROWS)

    @property
    def formula(self) -> str:
        """The test's formula, as text."""
        return self.design.formula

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

    def summary(self) -> Summary:
        """A statsmodels `Summary`: print it, or use `as_html`, `as_latex` or `as_csv`.

        Returns:
            A statsmodels `Summary`.
        """
        facts = {
            "Formula": self.formula,
            "No. observations": self.nobs,
            "No. events": self.n_events,
            "Dropped (missing)": self.n_dropped,
            **unit_facts(self.design, self.unit_counts, self.nobs),
            **({"No. strata": self.n_strata} if self.n_strata > 1 else {}),
            "Variance": "robust" if self.robust else "hypergeometric",
            "Chi-squared": self.statistic,
            "Degrees of freedom": self.df,
            "P-value": self.pvalue,
        }
        title = f"G-rho test, rho = {self.rho:g}" if self.rho else "Log-rank test"
        if self.cause is not None:
            assert self.training is not None
            assert isinstance(self.training.outcome, StateOutcome)
            title = "Gray's test" + f", rho = {self.rho:g}" * bool(self.rho)
            facts |= {"Variance": "Gray's", "Cause": self.cause}
            facts["Censoring level"] = self.training.outcome.censoring_level
        notes = independence_notes(self.unit_counts, self.robust)
        return Summary(title, facts, {"": self.table}, notes)

    def __repr__(self) -> str:
        return (
            f"<survdiff: {self.formula}; chi-squared {self.statistic:.4g} on {self.df} df, "
            f"P-value {format_pvalue(self.pvalue)}>"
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
    cause: Any = None,
    robust: bool | None = None,
) -> LogRankResults:
    """Test whether survival, or the incidence of a cause, differs between the formula's groups.

    Args:
        formula: Such as ``"Surv(time, status) ~ sex + strata(centre)"``. Groups are compared within
            strata. ``Surv(entry, time, status)`` gives delayed entry.
        data: A pandas or polars DataFrame.
        weights: A weight for each row: a column's name, an expression or an array.
        weight_type: "frequency" if a row stands for that many identical rows, or "sampling" for
            survey, case-cohort or inverse-probability weights, whose scale means nothing. It is
            needed for whole numbers above 1, unless `robust` is given.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row, such as its centre or family.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        rho: Events are weighted by S(t-) ** rho. 0 is the log-rank test, and 1 is Peto and Peto's
            Wilcoxon test, which stresses early differences.
        cause: With competing risks, the level of the status whose cumulative incidence is compared,
            by Gray's test. There `rho` is the power of 1 - incidence. It takes strata and frequency
            weights, but not delayed entry, sampling weights or clusters.
        robust: Whether the variance comes from the scores of subjects or clusters. By default it
            does with clusters, with sampling weights, or if a subject has several events. True
            reads whole-number weights as sampling weights, and False as frequency weights.

    Returns:
        The test, with `statistic`, `df`, `pvalue`, `table` and `summary`.

    Examples:
        >>> import hazreg
        >>> cgd = hazreg.datasets.load("cgd")
        >>> test = hazreg.survdiff("Surv(tstart, tstop, status) ~ treat", cgd, id="id")
        >>> round(test.pvalue, 4)
        0.0014

    References:
        Mantel (1966); Harrington and Fleming (1982); Lin and Wei (1989) for the robust variance;
        Gray (1988).
    """
    return LogRankSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class LogRankSpecification(RobustSpecification[LogRankResults]):
    model_name = "survdiff"
    accepts = Accepts(specials=("strata",), factors="groups", outcomes=("right", "states"))

    rho: float
    cause: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        options.number("rho", self.rho, -10, 100)

    def fit(self, frame: ModelFrame) -> LogRankResults:
        design, rows = frame
        units, robust, rho = rescaled(rows.units), self.is_robust(rows), float(self.rho)
        group, levels = find_groups(rows, with_strata=False)
        if not 2 <= len(levels) <= MAX_GROUPS:
            raise HazregError(
                f"survdiff compares from 2 to {MAX_GROUPS} groups, but the formula makes "
                f"{len(levels)}. Put a variable with a few levels after the ~, outside strata()."
            )
        line, cause = Timeline(rows.follow_up, units.weights, rows.strata), self._competing(rows)
        if cause is None:
            observed, expected, covariance = moments(line, group, len(levels), rho)
        else:
            assert isinstance(rows.outcome, StateOutcome)
            gray.check_design(rows, group)
            if robust:
                raise HazregError("Gray's test has no robust variance. Leave out robust=True.")
            of_cause = rows.outcome.destination == rows.outcome.states.index(cause)
            observed, expected, covariance = gray.moments(line, of_cause, group, len(levels), rho)
        used = informative_groups(covariance)
        if robust:
            sandwich = robust_covariance(line, group, len(levels), rho, units)
            covariance = above_rounding(sandwich * np.outer(used, used), covariance)
        statistic, df = wald_statistic(
            (observed - expected)[used], covariance[used][:, used], 1e-10
        )
        return LogRankResults(
            design=design,
            rho=rho,
            robust=robust,
            cause=cause,
            groups=group_labels(design, levels),
            group_sizes=count_subjects(units, group),
            observed=observed,
            expected=expected,
            covariance=covariance,
            statistic=statistic,
            df=df,
            nobs=len(rows),
            n_events=int(units.repeats @ rows.follow_up.event),
            n_dropped=rows.n_dropped,
            n_strata=len(line.order.stratum_ties) - 1,
            unit_counts=units.counts(),
            training=rows,
            group=group,
        )

    def _competing(self, rows: Rows) -> str | None:
        """The cause to test, or None if no other competes with it, which is the log-rank test."""
        outcome = rows.outcome
        if not isinstance(outcome, StateOutcome):
            if self.cause is not None:
                raise HazregError(
                    "cause is for competing risks, whose status is a factor with censored as its "
                    "first level, as in Surv(time, factor(status))."
                )
            return None
        space = outcome.space
        state = space.cause(self.cause)
        if state not in space.destinations:
            raise HazregError(f"There is nothing to test: nobody has {space.states[state]!r}.")
        alone = len(space.origins) == 1 and (outcome.origin == space.origins[0]).all()
        return None if alone else space.states[state]
