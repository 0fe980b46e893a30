"""What `pool` returns: one fit that stands for the fits to m completed tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError, listing
from ...curves import Distributions, SurvivalCurves
from ...curves.states import StateDistributions
from ...effects.profiles import codes_alike
from ...formula import Rows
from ...formula.rows import Accepts, Source
from ...formula.table import Table
from ...inference import CoefficientResults
from ...inference.rubin import Combined, JointTest, combine, joint_test, total_covariance
from ...report.summary import Summary
from ...results import RegressionResults, Results, StateResults
from .comparability import has_step_curves, why_unlike
from .curves import average, pooled_curves
from .fields import residual_df, shared_fields

_OF_COEFFICIENTS = {
    "params",
    "bse",
    "tvalues",
    "pvalues",
    "conf_int",
    "cov_params",
    "hazard_ratios",
}
_OF_COEFFICIENTS |= {"t_test", "wald_test", "wald_test_terms", "missing_information"}


class NoCoefficientsError(HazregError, AttributeError):
    """The fits have no coefficients in common that could be averaged."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledResults(Results):
    """The fits of one model to m completed tables. Its curves are the averages of theirs.

    `hazard_ratio`, `effect_curve`, `standardize`, `confidence_bands` and `hazard_ratio_table`
    analyse each fit, and combine the results by Rubin's rules.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> imputed = hazreg.impute("Surv(time, status) ~ sex + wt.loss", lung, m=2, seed=1)
        >>> fit = imputed.fit(hazreg.coxph)
        >>> fit.predict({"sex": 1, "wt.loss": 10}).survival([365]).round(1)
        time  365.0
        0       0.3
    """

    members: tuple[Any, ...]
    stated_df: float | None
    """The complete-data degrees of freedom, if the user gave them."""
    residual_df: float
    unlike: str = ""
    """Why the coefficients are not pooled, if they are not."""

    @property
    def model_name(self) -> str:  # type: ignore[override]
        return self.members[0].model_name

    @property
    def imputed_fits(self) -> tuple[Any, ...]:
        return self.members

    @property
    def complete_df(self) -> float:
        return self.residual_df if self.stated_df is None else self.stated_df

    @property
    def m(self) -> int:
        """The number of imputations."""
        return len(self.members)

    @property
    def selects_terms(self) -> bool:
        return any(fit.selects_terms for fit in self.members)

    @property
    def is_proportional(self) -> bool:
        return all(fit.is_proportional for fit in self.members)

    @property
    def is_linear(self) -> bool:
        """Whether each fit is linear in the same terms, albeit with knots of its own."""
        own = self.design.term_variables, self.design.variables
        return all(
            fit.is_linear and (fit.design.term_variables, fit.design.variables) == own
            for fit in self.members
        )

    @property
    def only_cause(self) -> str | None:
        return self.members[0].only_cause

    @property
    def specification(self) -> NoReturn:
        raise HazregError(
            "A pooled fit cannot be repeated on a resample, because its tables were imputed from "
            "all the rows. Analyse each of its imputed_fits, or score it on other data."
        )

    def predict(self, newdata: Any = None) -> Any:
        """The average of the fits' curves, for each row of `newdata`.

        By default they are for the training rows, each fit reading its own imputed values.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A curve for each row, in the order of the data.
        """
        return pooled_curves([fit.predict(newdata) for fit in self.members], self.complete_df)

    def rows(
        self, newdata: Any = None, *, outcome: bool = False, asked: BoolArray | None = None
    ) -> Rows:
        rows = super().rows(newdata, outcome=outcome, asked=asked)
        if newdata is None or self._coded_alike:
            return rows
        table = Table(newdata)  # Each fit has to read the raw columns for itself.
        columns = {name: table.column(name) for name in self.design.inputs}
        return replace(rows, origin=Source(columns, None, rows.in_table, Accepts(), partial=False))

    def distributions(self, rows: Rows) -> Distributions:
        return average(self._of_each("distributions", rows), self.complete_df)

    def from_first_entry(self, rows: Rows) -> Distributions:
        return average(self._of_each("from_first_entry", rows), self.complete_df)

    def complete_curves(self, rows: Rows) -> SurvivalCurves:
        return pooled_curves(self._of_each("complete_curves", rows), self.complete_df)

    def refit(self, data: Any = None, **changes: Any) -> Self:
        """Repeat each fit with any keyword changed, and pool them. `data` is a list of m tables.

        Args:
            data: Other completed tables. By default those of these fits.
            **changes: The model's keywords that should differ from this fit's.

        Returns:
            A new fit. This one is not changed.
        """
        if data is not None and not (isinstance(data, list | tuple) and len(data) == self.m):
            raise HazregError(f"A pooled fit is refitted to a list of {self.m} completed tables.")
        pairs = zip(self.members, data or [None] * self.m, strict=True)
        return self._pooled([fit.refit(table, **changes) for fit, table in pairs])

    def summary(self) -> Summary:
        note = f"Curves and effects are pooled, and coefficients are not: {self.unlike}."
        return self._pooled_summary({}, [note])

    def __getattr__(self, name: str) -> Any:
        if name in _OF_COEFFICIENTS:
            raise NoCoefficientsError(
                f"This pooled fit has no {name}, because {self.unlike}. Its predict() and its "
                "effects, such as hazard_ratio and standardize, are pooled all the same."
            )
        raise AttributeError(f"A pooled fit has no {name!r}. Each of its imputed_fits may have.")

    def __repr__(self) -> str:
        return f"<{self.model_name}, pooled over {self.m} imputations: {self.formula}>"

    def _pooled(self, fits: Sequence[Any]) -> Any:
        return pooled_results(fits, self.stated_df)

    def _pooled_summary(self, tables: dict[str, pd.DataFrame], notes: list[str]) -> Summary:
        facts = {"Imputations": self.m, "Complete-data df": f"{self.complete_df:g}"}
        if len({(fit.nobs, fit.n_events) for fit in self.members}) > 1:
            notes = [*notes, "The fits have different rows, and the counts are their averages."]
        return self._summary(f"Pooled {self.model_name} fits", facts, tables, notes)

    @cached_property
    def _coded_alike(self) -> bool:
        return all(codes_alike(fit.design, self.design) for fit in self.members)

    def _of_each(self, method: str, rows: Rows, *arguments: Any) -> list[Any]:
        """What each fit's `method` gives for these `rows`, as that fit codes them."""
        if self.training is not None and rows.x is self.training.x:
            own = [fit.rows() for fit in self.members]
            if not all(each.kept_index.equals(rows.kept_index) for each in own):
                raise HazregError("The fits were made to different rows. Pass the data to use.")
        elif self._coded_alike:
            own = [rows] * self.m
        elif rows.source is not None:
            own = [fit.design.rows(rows.source) for fit in self.members]
        else:
            raise HazregError(f"This needs fits that share their columns, but {self.unlike}.")
        pairs = zip(self.members, own, strict=True)
        return [getattr(fit, method)(each, *arguments) for fit, each in pairs]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledRegression(PooledResults, RegressionResults):
    """Pooled fits that rank subjects, by the mean of their risk scores."""

    def risk_scores(self, rows: Rows) -> FloatArray:
        return np.mean(self._of_each("risk_scores", rows), axis=0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledStates(PooledResults, StateResults):
    """Pooled fits to competing risks or several states. ``fit[transition]`` pools that one's."""

    def state_distributions(self, rows: Rows) -> StateDistributions:
        return average(self._of_each("state_distributions", rows), self.complete_df)

    def cause_distributions(self, rows: Rows, cause: Any) -> Distributions:
        return average(self._of_each("cause_distributions", rows, cause), self.complete_df)

    def cause_risk_scores(self, rows: Rows, cause: Any) -> FloatArray:
        return np.mean(self._of_each("cause_risk_scores", rows, cause), axis=0)

    def __getitem__(self, transition: Any) -> PooledResults:
        return self._pooled([fit[transition] for fit in self.members])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledCoefficients(PooledRegression, CoefficientResults):
    """Pooled fits whose coefficients mean the same. It has no likelihood, so `llf` is NaN."""

    @property
    def bic(self) -> float:
        return np.nan

    @property
    def reported(self) -> BoolArray:
        return self.members[0].reported

    @property
    def inference_df(self) -> FloatArray:
        return self._combined.df

    @property
    def missing_information(self) -> pd.DataFrame:
        """For each coefficient, what the missing values cost, under the names that mice uses.

        `df` is the degrees of freedom, `riv` the relative increase in variance, `lambda` the
        share of the variance, and `fmi` the fraction of missing information. `mc_error` is the
        Monte Carlo error of the estimate, which more imputations would reduce.
        """
        _, variance, df, share = self._combined
        columns = {"df": df, "riv": share / (1 - share), "lambda": share}
        columns["fmi"] = share + (1 - share) * 2 / (df + 3)
        columns["mc_error"] = np.sqrt(share * variance / (self.m + 1))
        table = np.column_stack(list(columns.values()))[self.reported]
        return pd.DataFrame(table, self._index, list(columns))

    @property
    def unbounded(self) -> BoolArray:
        return np.any([fit.unbounded for fit in self.members], axis=0)

    def estimable(self, contrasts: FloatArray) -> BoolArray:
        return np.all([fit.estimable(contrasts) for fit in self.members], axis=0)

    def determines_curves(self, rows: Rows) -> BoolArray:
        return np.all(self._of_each("determines_curves", rows), axis=0)

    def with_coefficients(self, coefficients: FloatArray) -> Self:
        """Every fit's coefficients move by as much as their mean does."""
        shift = np.nan_to_num(coefficients - self.coefficients)
        members = tuple(fit.with_coefficients(fit.coefficients + shift) for fit in self.members)
        return replace(self, members=members, coefficients=coefficients)

    def hazard_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """exp(coefficient) as `estimate`, with `lower` and `upper` limits of level 1 - `alpha`."""
        if not self._has_ratios:
            raise HazregError(
                f"The coefficients of {self.model_name} are not log hazard ratios. Use "
                "hazard_ratio or hazard_ratio_table."
            )
        return self._ratio_table(alpha)

    def wald_test(self, hypotheses: Any) -> Any:
        """Test linear hypotheses together, by the F statistic D1 (Li and others, 1991)."""
        from statsmodels.stats.contrast import ContrastResults

        effects, covariances, null = self._each_contrast(hypotheses)
        test = joint_test(effects - null, covariances, self.complete_df)
        found = ContrastResults(F=test.statistic, df_num=test.df_num, df_denom=test.df_denom)
        found.pvalue = test.pvalue  # SciPy's F has no infinite degrees of freedom.
        return found

    def wald_test_terms(self) -> pd.DataFrame:
        """The test D1 of each term, given all the others: one row for a factor or a spline."""
        estimates = np.array([fit.coefficients for fit in self.members])
        covariances = np.array([fit.covariance for fit in self.members])
        lines, known = {}, ~np.isnan(self.coefficients)
        for term, columns in self.design.terms.items():
            own, test = self._of_columns(columns) & known, JointTest(np.nan, 0, np.nan)
            if own.any():
                within = covariances[:, own][:, :, own]
                test = joint_test(estimates[:, own], within, self.complete_df)
            lines[term] = (*test, test.pvalue)
        return pd.DataFrame(lines.values(), list(lines), ["F", "df", "df denom", "P>F"])

    def summary(self, alpha: float = 0.05) -> Summary:
        """Coefficients with intervals of level 1 - `alpha`, tests, and the missing information."""
        information = self.missing_information
        tables = {"": self._coefficient_table(alpha, ratios=self._has_ratios)}
        if any(len(columns) > 1 for columns in self.design.terms.values()):
            tables["Tests of terms (D1)"] = self.wald_test_terms()
        tables["Missing information"] = information
        kind = "hazard" if self.only_cause is None else "subdistribution hazard"
        notes = [f"HR is the {kind} ratio, exp(coef), and the interval is that of HR."]
        notes *= self._has_ratios
        notes.append(
            "Rubin's rules, with Barnard and Rubin's degrees of freedom. fmi is the fraction of "
            "missing information, and mc_error the Monte Carlo error of the coefficient."
        )
        if (information["mc_error"].to_numpy() > 0.1 * self._errors).any():
            needed = int(np.ceil(100 * information["lambda"].max()))
            notes.append(
                "A Monte Carlo error is more than a tenth of the standard error. About "
                f"{needed} imputations would bring it below that."
            )
        if aliased := self.aliased:
            notes.append(f"Not estimable in at least one fit: {listing(aliased, 50)}.")
        if infinite := dict.fromkeys(
            n for fit in self.members for n in getattr(fit, "infinite", ())
        ):
            notes.append(
                f"In at least one fit the coefficient of {listing(infinite)} runs to infinity, so "
                "its pooled estimate means nothing."
            )
        return self._pooled_summary(tables, notes)

    def _of_columns(self, columns: Sequence[int]) -> BoolArray:
        """Which coefficients belong to these columns of the design."""
        wanted = {self.design.columns[j] for j in columns}
        return np.array([name in wanted for name in self.names])

    @property
    def _has_ratios(self) -> bool:
        return hasattr(self.members[0], "hazard_ratios")

    @cached_property
    def _combined(self) -> Combined:
        variances = [fit.covariance.diagonal() for fit in self.members]
        return combine([fit.coefficients for fit in self.members], variances, self.complete_df)

    def _contrast(self, hypotheses: Any) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        effects, covariances, null = self._each_contrast(hypotheses)
        found = combine(effects, covariances.diagonal(axis1=1, axis2=2), self.complete_df)
        return found.estimate, null, total_covariance(effects, covariances), found.df

    def _each_contrast(self, hypotheses: Any) -> tuple[FloatArray, FloatArray, FloatArray]:
        effects, nulls, covariances, _ = zip(
            *(fit._contrast(hypotheses) for fit in self.members), strict=True
        )
        return np.array(effects), np.array(covariances), nulls[0]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledStateCoefficients(PooledStates, PooledCoefficients):
    """Pooled multi-state Cox or Fine-Gray fits."""

    def _of_columns(self, columns: Sequence[int]) -> BoolArray:
        """The design's columns stand once for each hazard that is modelled."""
        return np.isin(np.arange(len(self.names)) % len(self.design.columns), columns)


def pooled_results(fits: Sequence[Any], stated_df: float | None) -> PooledResults:
    """Of the kind that suits `fits`, which `pool` has checked."""
    first, unlike = fits[0], why_unlike(fits)
    shared: dict[str, Any] = shared_fields(fits) | {
        "members": tuple(fits),
        "stated_df": stated_df,
        "unlike": unlike,
    }
    partial = isinstance(first, CoefficientResults) and has_step_curves(first)
    shared["residual_df"] = min(residual_df(fit, partial) for fit in fits)
    if states := isinstance(first, StateResults):
        shared["space"] = first.space
        for name in ("initial", "transition_counts"):
            shared[name] = np.mean([getattr(fit, name) for fit in fits], axis=0)
    if unlike:
        ranked = PooledRegression if isinstance(first, RegressionResults) else PooledResults
        return (PooledStates if states else ranked)(**shared)
    estimates = np.array([fit.coefficients for fit in fits])
    return (PooledStateCoefficients if states else PooledCoefficients)(
        **shared,
        names=first.names,
        coefficients=estimates.mean(axis=0),
        covariance=total_covariance(estimates, np.array([fit.covariance for fit in fits])),
        llf=np.nan,
        llnull=np.nan,
    )
