"""Fine and Gray's regression for the cumulative incidence of one cause."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError, listing
from ...core.shapes import check_shapes, require
from ...core.timefix import tie_close_times
from ...data.outcomes import StateOutcome
from ...formula import ModelFrame, Rows
from ...numerics.risksets import Baseline
from ...numerics.risksets.baseline import baseline_from_increments
from ...numerics.significance import above_rounding
from ...report.summary import Summary
from ...results.specification import Specification
from ...results.states import state_fields
from .aliasing import Aliasing
from .bands import clusters_by_stratum
from .estimate import estimate
from .fit import CoxSpecification, diverging, reference_values
from .hazard_influence import HazardInfluence, Units
from .incidence import Incidence, Subdistributions
from .notes import aliasing_notes, infinite_note
from .predictor import linear_predictor
from .state_coefficients import StateCoefficientResults
from .subdistribution import subdistribution_likelihood


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FineGrayResults(StateCoefficientResults):
    """What `finegray` returns. Its hazard ratios are those of the subdistribution hazard.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.finegray("Surv(time, factor(status)) ~ age", pbc, cause=2)
        >>> fit.hazard_ratios().round(2)
             estimate  lower  upper
        age      1.04   1.03   1.06
        >>> by_term, overall = fit.wald_test_terms(), fit.global_tests()
    """

    model_name = "finegray"

    cause: str
    """The event whose cumulative incidence is modelled."""
    naive_covariance: FloatArray
    """The inverse of the information, which is not a valid covariance."""
    infinite: tuple[str, ...]
    """The columns whose coefficients run to infinity."""
    means: FloatArray
    """The covariates at which the linear predictor is 0."""
    baseline: Baseline
    aliasing: Aliasing | None

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = {"coefficients": "p", "means": "p", "covariance": "pp", "naive_covariance": "pp"}
        check_shapes(self, shapes, p=len(self.design.columns))
        strata = len(self.design.strata_levels) or 1
        require(len(self.baseline.reference) == strata, self, "baseline")
        require(self.cause in self.space.causes, self, "cause")

    @property
    def is_proportional(self) -> bool:
        return True

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def only_cause(self) -> str:
        return self.cause

    @property
    def bic(self) -> float:
        """Its sample size is the number of events of the cause."""
        return -2 * self.llf + math.log(self._n_of_cause) * self.df_model

    @property
    def unbounded(self) -> BoolArray:
        return super().unbounded | np.isin(self.names, self.infinite)

    def estimable(self, contrasts: FloatArray) -> BoolArray:
        if self.aliasing is None:
            return super().estimable(contrasts)
        return self.aliasing.determines(contrasts)

    def determines_curves(self, rows: Rows) -> BoolArray:
        if self.aliasing is None:
            return np.ones(len(rows), dtype=bool)
        return self.aliasing.determines(rows.x, rows.stratum_codes)

    def cause_risk_scores(self, rows: Rows, cause: Any) -> FloatArray:
        """The linear predictor, ``(x - means) @ coefficients + offset``."""
        if cause is not None and self.states[self.space.cause(cause)] != self.cause:
            raise HazregError(
                f"This Fine-Gray model describes only the cause {self.cause!r}. Fit another with "
                f"fit.refit(cause={cause!r})."
            )
        return linear_predictor(rows, self.means, np.nan_to_num(self.coefficients))

    def cause_distributions(self, rows: Rows, cause: Any) -> Subdistributions:
        self._require_baselines(rows)
        return Subdistributions(
            self.baseline,
            self.cause_risk_scores(rows, cause),
            rows.strata,
            x=rows.x,
            influence=self._influence,
            stratum_clusters=self._clusters,
        )

    def state_distributions(self, rows: Rows) -> Incidence:
        curves = self.cause_distributions(rows, None)
        return Incidence(self.space, self.space.cause(self.cause), curves)

    def wald_test_terms(self) -> pd.DataFrame:
        """Wald's test of each term, given all the others: one row for a factor or a spline.

        Returns:
            A row for each term, with its statistic, degrees of freedom and p-value.
        """
        return self._wald_table(self.design.terms)

    def global_tests(self) -> pd.DataFrame:
        """Wald's test that every coefficient is 0. A pseudo-likelihood has no ratio test.

        Returns:
            A row for each test, with its statistic, degrees of freedom and p-value.
        """
        return self._wald_table({"Wald": range(len(self.names))})

    def summary(self, alpha: float = 0.05) -> Summary:
        """Subdistribution hazard ratios with intervals of level 1 - `alpha`, and Wald tests.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A statsmodels `Summary`.
        """
        facts: dict[str, object] = {"Cause": self.cause, "No. events of cause": self._n_of_cause}
        if self.design.strata_levels:
            facts["No. strata"] = len(self.design.strata_levels)
        facts["Pseudo-log-likelihood"] = self.llf
        tables = {"": self._coefficient_table(alpha, ratios=True).rename(columns={"HR": "SHR"})}
        if any(len(columns) > 1 for columns in self.design.terms.values()):
            tables["Wald tests of terms"] = self.wald_test_terms()
        if self.df_model:
            tables["Global tests"] = self.global_tests()
        notes = [
            "SHR is the subdistribution hazard ratio, exp(coef), and the interval is that of SHR. "
            "Above 1 it means a higher cumulative incidence.",
            "The standard errors are robust, and allow for the estimated censoring curve.",
            *aliasing_notes(self.aliased),
            *[infinite_note(self.infinite)] * bool(self.infinite),
        ]
        return self._summary("Fine-Gray model of a cumulative incidence", facts, tables, notes)

    @property
    def _n_of_cause(self) -> int:
        return int(self.transition_counts[self.space.transition(self.cause)])

    @cached_property
    def _influence(self) -> HazardInfluence | None:
        if self.training is None:
            return None
        build = partial(subdistribution_likelihood, self.training, self.space.cause(self.cause))
        units = Units.of(self.training)
        return HazardInfluence(build, self.coefficients, self.naive_covariance, units)

    @cached_property
    def _clusters(self) -> FloatArray | None:
        return clusters_by_stratum(self.training)


def finegray(
    formula: str,
    data: Any,
    *,
    cause: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> FineGrayResults:
    """Fit Fine and Gray's model of one cause's cumulative incidence, as R's ``cmprsk::crr`` does.

    Args:
        formula: Such as ``"Surv(time, factor(status)) ~ age + strata(site)"``, where the first
            level of the status means censored. ``Surv(entry, time, status)`` gives entry times.
            Each stratum has its own baseline, and its own curves of censoring and entry.
        data: The table that holds the formula's variables.
        cause: The level of the status whose incidence is modelled. The others compete with it.
        weights: A weight for each row: a column's name, an expression or an array.
        weight_type: "frequency" if a row stands for that many identical rows, or "sampling" for
            survey or inverse-probability weights. It is needed for whole numbers above 1.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row, such as its centre or family.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.

    Returns:
        The fit, with `summary`, `hazard_ratios` and `predict`.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.finegray("Surv(time, factor(status)) ~ age + log(bili)", pbc, cause=2)
        >>> fit.hazard_ratios().round(2)
                   estimate  lower  upper
        age            1.05   1.03   1.07
        log(bili)      2.58   2.16   3.10

    References:
        Fine and Gray (1999); Geskus (2011) for entry times; Zhou et al. (2011, 2012) for strata
        and clusters.
    """
    return FineGraySpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class FineGraySpecification(Specification[FineGrayResults]):
    model_name = "finegray"
    accepts = replace(CoxSpecification.accepts, specials=("strata", "offset"), outcomes=("states",))

    cause: Any

    def fit(self, frame: ModelFrame) -> FineGrayResults:
        design, outcome = frame.design, frame.rows.outcome
        assert isinstance(outcome, StateOutcome)
        cause = self._cause_in(outcome)
        frame.rows.units.require_several_groups("A robust standard error")
        tied = replace(outcome, follow_up=tie_close_times(outcome.follow_up))
        rows = replace(frame.rows, outcome=tied)
        likelihood = subdistribution_likelihood(rows, cause)
        fitted = estimate(likelihood)
        infinite = diverging(fitted, design.columns, rows)
        state, naive, means = fitted.state, fitted.naive_covariance, reference_values(rows)
        covariance = above_rounding(naive @ likelihood.score_variance(state) @ naive, naive)
        reference = state.shifts + (likelihood.centres - means) @ fitted.coefficients
        known = fitted.estimable
        unknown = np.where(known, 0.0, np.nan)
        return FineGrayResults(
            **state_fields(ModelFrame(design, rows), {"cause": outcome.states[cause]}),
            cause=outcome.states[cause],
            names=design.columns,
            coefficients=fitted.coefficients + unknown,
            covariance=(covariance + covariance.T) / 2 + unknown + unknown[:, None],
            naive_covariance=naive + unknown + unknown[:, None],
            llf=state.loglik,
            llnull=fitted.llnull,
            infinite=infinite,
            means=means,
            baseline=baseline_from_increments(likelihood.sets, state.increments, reference),
            aliasing=None if known.all() else Aliasing.of(likelihood, known),
        )

    def _cause_in(self, outcome: StateOutcome) -> int:
        space = outcome.space
        if not space.is_competing_risks or (outcome.origin != space.origins[0]).any():
            raise HazregError(
                "finegray needs competing risks, where follow-up ends at the first event, but "
                "some subjects are followed after one. The transitions are "
                f"{listing(space.labels, 20)}. Keep the rows up to each subject's first event, or "
                "fit coxph to all of them."
            )
        cause = space.cause(self.cause)
        if cause not in space.destinations:
            raise HazregError(
                f"Nobody has an event of the cause {space.states[cause]!r}. The causes that occur "
                f"are {listing(space.causes, 20)}."
            )
        return cause
