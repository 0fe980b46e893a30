"""A fitted Cox model."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes, require
from ...curves import Distributions, SurvivalCurves
from ...data.units import UnitCounts
from ...formula import Rows
from ...formula.penalties import penalised_terms
from ...inference import CoefficientResults, anova
from ...inference.shrinkage import Shrinkage, curvature_pvalue, with_tests_of_terms
from ...numerics.risksets import Baseline
from ...report.summary import Summary
from ...results import PATIENT_ROWS
from ...results.robust import independence_notes
from .aliasing import Aliasing
from .bands import BaselineInfluence, CoxDistributions
from .estimate import estimate
from .exact import likelihood_of
from .likelihood import PartialLikelihood
from .notes import aliasing_notes, infinite_note
from .paths import along_paths
from .predictor import linear_predictor
from .proportionality import (
    ProportionalityTest,
    Transform,
    check_proportionality,
    tested_covariates,
)
from .residuals import RESIDUALS, residual_table


class Concordance(NamedTuple):
    estimate: float
    se: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoxResults(CoefficientResults):
    """What `coxph` returns. `covariance` is the sandwich if the fit is `robust`.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> fit.hazard_ratios().round(2)
             estimate  lower  upper
        age      1.02   1.00   1.04
        sex      0.60   0.43   0.83
        >>> fit.global_tests().round(3)
                            chi2  df  P>chi2
        Likelihood ratio  14.123   2   0.001
        Wald              13.473   2   0.001
        Score (log-rank)  13.722   2   0.001
        >>> fit.anova().round(2)
              loglik  chi2   df  P>chi2
        NULL -749.91   NaN  NaN     NaN
        age  -747.79  4.24  1.0    0.04
        sex  -742.85  9.88  1.0    0.00
        >>> fit.wald_test_terms().round(2)
             chi2  df  P>chi2
        age  3.42   1    0.06
        sex  9.39   1    0.00
        >>> fit.basehaz().head(2).round(3)
           time  cumhaz
        0   5.0   0.004
        1  11.0   0.017
        >>> fit.residuals().head(3).round(2).tolist()
        [0.0, -0.51, -3.13]
        >>> test = fit.zph()
    """

    model_name = "coxph"

    naive_covariance: FloatArray
    """The inverse of the information."""
    score_statistic: float
    """The score (log-rank) statistic for the hypothesis that every coefficient is 0."""
    robust_score_statistic: float | None
    infinite: tuple[str, ...]
    """The columns whose coefficients run to infinity."""
    iterations: int
    """The number of Newton-Raphson iterations."""
    means: FloatArray
    """The covariates at which the linear predictor is 0: means, and 0 for indicators, as in R."""
    baseline: Baseline
    baseline_variance: FloatArray
    """The variance of `baseline.cumhaz`, were the coefficients known."""
    baseline_slopes: FloatArray | None = field(default=None, metadata=PATIENT_ROWS)
    """The derivatives of `baseline.cumhaz` by the coefficients. They hold each risk set's mean
    covariates, from which a patient who leaves it alone could be read off exactly."""
    saved_concordance: tuple[float, float] | None = None
    aliasing: Aliasing | None = None
    """How the columns whose coefficients are NaN depend on the others."""
    shrinkage: Shrinkage | None = None
    """The effective degrees of freedom and the weights of the penalties, if there are any."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 2:
            fields["aliasing"] = None
        if version < 3:
            fields["unit_counts"] = UnitCounts(n_clusters=fields.pop("n_clusters"))
            fields["shrinkage"] = None

    def __post_init__(self) -> None:
        shapes = {
            "means": "p",
            "covariance": "pp",
            "baseline_variance": "k",
            "baseline_slopes": "kp",
        }
        check_shapes(self, shapes, p=len(self.design.columns), k=len(self.baseline.times))
        strata = len(self.design.strata_levels) or 1
        require(len(self.baseline.reference) == strata, self, "baseline")
        if self.shrinkage is not None:
            check_shapes(self.shrinkage, {"df": "p"}, p=len(self.means))
        if self.aliasing is not None:
            check_shapes(
                self.aliasing, {"known": "p", "constants": "sm"}, p=len(self.means), s=strata
            )

    @property
    def is_proportional(self) -> bool:
        return True

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def robust(self) -> bool:
        """Whether the standard errors come from the sandwich."""
        return self.robust_score_statistic is not None

    @property
    def effective_df(self) -> FloatArray:
        return super().effective_df if self.shrinkage is None else self.shrinkage.df

    @property
    def bic(self) -> float:
        """As in R, its sample size is the number of events."""
        return -2 * self.llf + math.log(self.n_events) * self.df_model

    @cached_property
    def concordance(self) -> Concordance:
        """Harrell's concordance in the training rows, within strata: `estimate` and `se`."""
        if self.saved_concordance is not None:
            return Concordance(*self.saved_concordance)
        from ...metrics import Pairs, Scored

        rows = self.rows()
        units = replace(rows.units, identified=True)  # As in R, unlabelled rows are independent.
        found = Pairs(Scored(rows.y, units, rows.strata)).score(self.risk_scores(rows))
        return Concordance(found.estimate, found.se)

    @property
    def unbounded(self) -> BoolArray:
        # The sandwich gives a coefficient that runs to infinity a small error.
        return super().unbounded | (np.isin(self.names, self.infinite) & self.robust)

    def estimable(self, contrasts: FloatArray) -> BoolArray:
        if not self.aliased:
            return super().estimable(contrasts)
        return self._known_aliasing.determines(contrasts)

    def determines_curves(self, rows: Rows) -> BoolArray:
        if not self.aliased:
            return np.ones(len(rows), dtype=bool)
        return self._known_aliasing.determines(rows.x, rows.stratum_codes)

    @property
    def _known_aliasing(self) -> Aliasing:
        if self.aliasing is None:
            raise HazregError(
                "Some coefficients are not estimable, and a model saved in format 1 cannot tell "
                "which effects depend on them. Use fit.refit(data)."
            )
        return self.aliasing

    def for_saving(self) -> Self:
        return replace(self, saved_concordance=(self.concordance.estimate, self.concordance.se))

    def risk_scores(self, rows: Rows) -> FloatArray:
        """The linear predictor, ``(x - means) @ coefficients + offset``."""
        return linear_predictor(rows, self.means, self._known)

    def distributions(self, rows: Rows) -> Distributions:
        return self._proportional(rows, self.risk_scores(rows))

    def _proportional(self, rows: Rows, linear: FloatArray) -> CoxDistributions:
        return CoxDistributions(
            self.baseline,
            linear,
            rows.strata,
            x=rows.x,
            means=self.means,
            covariance=np.nan_to_num(self.covariance),
            baseline_variance=self.baseline_variance,
            baseline_slopes=self.baseline_slopes,
            influence=self._influence,
        )

    def predict(
        self, newdata: Any = None, *, id: Any = None, robust: bool | None = None
    ) -> SurvivalCurves:
        """The survival distribution of each row of `newdata`, or of each training row.

        Args:
            newdata: A table of covariates.
            id: The column that says whose each row of `newdata` is. Each subject then gets one
                curve, along the path of covariates in its (start, stop] rows, as from R's
                ``survfit(fit, newdata, id=)``. The curve is NaN after the path's end.
            robust: Whether the bands of `conf_int` come from the influence of each independent
                unit. By default they do if clusters, recurrent events or sampling weights made the
                fit robust. False gives R's bands, whose baseline takes rows as independent.

        Returns:
            A curve for each row, in the order of the data.

        Examples:
            >>> import hazreg
            >>> heart = hazreg.datasets.load("heart")
            >>> fit = hazreg.coxph("Surv(start, stop, event) ~ age + transplant", heart, id="id")
            >>> path = {"start": [0, 50], "stop": [50, 365], "age": 0, "transplant": [0, 1]}
            >>> curves = fit.predict(path | {"patient": "A"}, id="patient")
            >>> curves.survival([100, 365]).round(2).to_numpy().tolist()
            [[0.47, 0.3]]
        """
        if robust is not None:
            if options.flag("robust", robust) and not self.robust:
                raise HazregError("Robust bands need a robust fit. Use fit.refit(robust=True).")
            chosen = replace(self)
            vars(chosen)["_influence"] = self._new_influence() if robust else None
            return chosen.predict(newdata, id=id)
        if id is None or id is False:
            return super().predict(newdata)
        if newdata is None:
            raise HazregError("Pass the paths as newdata, with a row for each interval.")
        rows = self.rows(newdata)
        self._require_baselines(rows)
        return self._along_paths(rows, newdata, id)

    def _along_paths(self, rows: Rows, data: Any, id: Any) -> SurvivalCurves:
        if not isinstance(pieces := self.distributions(rows), CoxDistributions):
            raise HazregError("A model with tt() has no curves along a path of covariates.")
        return along_paths(self.design, rows, pieces, data, id)

    @cached_property
    def _influence(self) -> BaselineInfluence | None:
        return self._new_influence() if self._needs_sandwich else None

    def _new_influence(self) -> BaselineInfluence:
        covariance = np.nan_to_num(self.naive_covariance)
        return BaselineInfluence(self.rows(), self.options["ties"], self._known, covariance)

    @property
    def _needs_sandwich(self) -> bool:
        """Whether the fit is robust because its rows are not a simple random sample."""
        rows = self.training
        return self.robust and rows is not None and rows.units.needs_sandwich(rows.y)

    def basehaz(self, centered: bool = True) -> pd.DataFrame:
        """The baseline cumulative hazard: `time`, `cumhaz` and any `strata`, at each event time.

        It is that of a subject with no offset and the covariates `means`, or with
        ``centered=False`` covariates of 0.

        Args:
            centered: Whether the covariates are at their `means`, as in R, or at 0.

        Returns:
            A row for each event time in each stratum.
        """
        baseline = self.baseline
        linear = 0.0 if options.flag("centered", centered) else -self.means @ self._known
        steps = np.delete(np.arange(len(baseline.times)), baseline.starts[:-1])
        strata = np.searchsorted(baseline.starts, steps, side="right") - 1
        with np.errstate(over="ignore"):
            cumhaz = baseline.cumhaz[steps] * np.exp(linear - baseline.reference[strata])
        table = pd.DataFrame({"time": baseline.times[steps], "cumhaz": cumhaz})
        if self.design.strata_levels:
            table["strata"] = pd.Categorical.from_codes(strata, list(self.design.strata_levels))
        return table

    def hazard_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """exp(coefficient) as `estimate`, with `lower` and `upper` limits of level 1 - `alpha`.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each coefficient.
        """
        return self._ratio_table(alpha)

    def global_tests(self) -> pd.DataFrame:
        """The likelihood ratio, Wald and score tests that every coefficient is 0.

        A robust fit adds the robust score test. With sampling weights it has that and Wald's alone.
        A penalised fit has the likelihood ratio test, or if it is robust Wald's.

        Returns:
            A row for each test, with its statistic, degrees of freedom and p-value.
        """
        if self.shrinkage is not None:
            name, statistic = "Likelihood ratio", 2 * (self.llf - self.llnull)
            if self.robust:
                name, statistic = "Wald", self._wald(range(len(self.names)))[0]
            return anova.effective_tests({name: (statistic, self.df_model)})
        tests = {
            "Likelihood ratio": (max(2 * (self.llf - self.llnull), 0.0), self.df_model),
            "Wald": self._wald(range(len(self.names))),
            "Score (log-rank)": (self.score_statistic, self.df_model),
        }
        if self.robust and self.weight_type == "sampling":
            tests = {"Wald": tests["Wald"]}
        if self.robust_score_statistic is not None:
            tests["Robust score"] = (self.robust_score_statistic, self.df_model)
        return anova.chi2_table(tests)

    def curvature_pvalue(self, variable: str) -> float:
        return curvature_pvalue(self.design, self.wald_test_terms(), variable)

    def wald_test_terms(self) -> pd.DataFrame:
        """Wald's test of each term, given all the others: one row for a factor or a spline.

        Penalised terms have effective degrees of freedom, and the `theta` of their penalty. A
        ``pspline()`` also has rows for its linear part, with that `slope`, and its nonlinear part.

        Returns:
            A row for each term, with its statistic, degrees of freedom and p-value.
        """
        if self.shrinkage is not None:
            return self.shrinkage.tests(self)
        return anova.chi2_table({term: self._wald(js) for term, js in self.design.terms.items()})

    def anova(self, *others: "CoxResults") -> pd.DataFrame:
        """Likelihood ratio tests of the terms as they are added in turn, as in R.

        With `others`, of each nested model against the next smaller one, in any order given.

        Args:
            *others: Other fits to the same rows, whose models are nested.

        Returns:
            A row for each model, with its log-likelihood and its test against the one before.
        """
        for other in others:
            if not isinstance(other, CoxResults):
                raise HazregError(f"anova compares coxph fits, not {type(other).__name__}.")
        anova.refuse_robust([fit.robust for fit in (self, *others)])
        if others and any(fit.options.get("firth") for fit in (self, *others)):
            raise HazregError(
                "Firth's penalty differs between models, so they cannot be compared. Put the "
                "extra terms last in the larger model, and call its anova()."
            )
        if others:
            return anova.nested([self, *others])
        if self.shrinkage is not None:
            raise HazregError(
                "With a penalty or a frailty, use wald_test_terms(), or fit the smaller model too "
                "and call small.anova(large)."
            )
        likelihood, known = self._likelihood(), np.flatnonzero(~np.isnan(self.coefficients))
        parts = [known[known <= max(columns)] for columns in self.design.terms.values()]
        logliks = [
            self.llf
            if len(part) == len(known)
            else estimate(likelihood.of_columns(part)).state.loglik
            for part in parts
        ]
        return anova.deviance_table(
            ["NULL", *self.design.terms], [self.llnull, *logliks], [0, *map(len, parts)]
        )

    def residuals(
        self, type: str = "martingale", weighted: bool | None = None
    ) -> pd.Series | pd.DataFrame:
        """Residuals of the training rows, with NaN for rows that were dropped.

        Args:
            type: "martingale" or "deviance" give a Series; "score", "dfbeta" and "dfbetas" a
                column per coefficient. "schoenfeld" and "scaledsch" have a row per event, sorted
                and labelled by stratum and time.
            weighted: Whether to multiply by the weights, which adds up the copies of a row with a
                frequency weight. As in R, the default does so for "dfbeta" and "dfbetas" only.

        Returns:
            A Series or a DataFrame, depending on `type`.
        """
        options.choice("type", type, RESIDUALS)
        weighted = "dfbeta" in type if weighted is None else options.flag("weighted", weighted)
        if type not in ("martingale", "deviance"):
            self._refuse_exact(f"A {type} residual")
        fitted = self._likelihood(), self.coefficients, self.naive_covariance
        return residual_table(self.model_frame(), *fitted, type, weighted)

    def zph(
        self, transform: Transform = "km", terms: bool = True, robust: bool | None = None
    ) -> ProportionalityTest:
        """Test proportional hazards, as R's ``cox.zph``. Print the result, or call its `plot`.

        Args:
            transform: The scale of time on which a coefficient would drift: "km", "rank",
                "identity", "log", or a function of an array of times.
            terms: Whether the columns of a factor or spline are tested together.
            robust: Whether the variance comes from the scores of the independent units. By default
                it does if clusters, recurrent events or sampling weights made the fit robust.

        Returns:
            A `ProportionalityTest`.

        References:
            Grambsch and Therneau (1994), Proportional hazards tests and diagnostics based on
            weighted residuals.
        """
        self._refuse_exact("The test of proportional hazards")
        # A penalised spline has no estimate without its penalty, so its fitted curve is tested.
        splines = self.design.labels_of("pspline") if self.shrinkage else ()
        mixed, values, groups, scales = tested_covariates(
            self.design, self.coefficients, options.flag("terms", terms), splines
        )
        likelihood = self._likelihood()
        if not np.array_equal(mixed, np.eye(len(self.names))):
            likelihood = replace(
                likelihood, x=likelihood.x @ mixed, centres=likelihood.centres @ mixed
            )
        robust = self._needs_sandwich if robust is None else options.flag("robust", robust)
        return check_proportionality(
            likelihood, self.rows(), values, groups, transform, robust, scales
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """Coefficients, hazard ratios with intervals of level 1 - `alpha`, and global tests.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A statsmodels `Summary`.
        """
        facts: dict[str, object] = {"Ties": self.options["ties"]}
        facts["Standard errors"] = "robust" if self.robust else "model-based"
        if self.design.strata_levels:
            facts["No. strata"] = len(self.design.strata_levels)
        facts["Log-likelihood"], facts["AIC"] = self.llf, self.aic
        facts |= self._facts()

        tables = {"": self._coefficient_table(alpha, ratios=True)}
        notes = ["HR is the hazard ratio, exp(coef), and the interval is that of HR."]
        notes = notes if self.names else ["The model has no coefficients."]
        if any(len(own) > 1 for own in self.design.terms.values()) or penalised_terms(self.design):
            tables = with_tests_of_terms(tables, self.design, tests := self.wald_test_terms())
            notes += [] if self.shrinkage is None else self.shrinkage.notes(tests)
        if self.df_model:
            tables["Global tests"] = self.global_tests()

        notes += self._notes() + aliasing_notes(self.aliased)
        if self.infinite:
            notes.append(infinite_note(self.infinite))
        if self.robust:
            units = "subjects" if self.unit_counts.n_clusters is None else "clusters"
            notes.append(
                f"The standard errors and the Wald and robust score tests take {units} to be "
                "independent. The other tests assume a correct model and independent rows."
            )
        notes += independence_notes(self.unit_counts, self.robust)
        return self._summary("Cox proportional hazards model", facts, tables, notes)

    def _facts(self) -> dict[str, object]:
        return dict(zip(("Concordance", "Concordance SE"), self.concordance, strict=True))

    def _notes(self) -> list[str]:
        return []

    def _likelihood(self) -> PartialLikelihood:
        return likelihood_of(self.rows(), self.options["ties"])

    def _refuse_exact(self, subject: str) -> None:
        if self.options["ties"] == "exact":
            raise HazregError(
                f"{subject} is not defined for ties='exact'. Use fit.refit(ties='efron') for it."
            )

    @property
    def _known(self) -> FloatArray:
        """The coefficients, with 0 for those that are not estimable."""
        return np.nan_to_num(self.coefficients)
