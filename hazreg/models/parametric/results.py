"""What every parametric fit offers: coefficients, ratios, curves with bands, and quantiles."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError, listing, warn
from ...core.shapes import check_shapes, require
from ...curves.batch import as_numbers
from ...formula import Design, ModelFrame, Rows
from ...inference import CoefficientResults, anova
from ...numerics.significance import chi2_pvalues, normal_pvalues, normal_quantile, wald_statistic
from ...report.numbers import format_pvalue
from ...report.summary import Summary
from ...results import per_row, shared_fields
from ...results.robust import independence_notes
from .curves import DeltaMethod, FamilyDistributions
from .estimate import Estimate, estimate, intervals_of, null_loglik
from .families import Gompertz, LocationScale, RoystonParmar

MAX_COLUMNS = 2000
_NULL_SLACK = 0.01


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParametricResults(CoefficientResults):
    """A model in which the time to the event has a parametric distribution.

    Attributes:
        params: The estimates, under R's names and on the scales on which R estimates them.
        llf: The log-likelihood, which is comparable between distributions.
        converged: False if a parameter has no finite estimate. `infinite` names those.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.survreg("Surv(time, status) ~ sex", lung)
        >>> fit.ratios("time").round(2)
             time ratio  lower  upper  P>|z|
        sex        1.49   1.16   1.91    0.0
        >>> fit.quantiles({"sex": [1, 2]}, p=0.5).round()
          estimate    se  lower  upper
        p      0.5   0.5    0.5    0.5
        0    272.0  21.0  235.0  316.0
        1    405.0  42.0  330.0  496.0
        >>> tests = fit.anova()
    """

    family: LocationScale | Gompertz | RoystonParmar
    positions: IntArray
    signs: FloatArray
    """With `positions`: where each of the family's parameters stands in `params`, and its sign."""
    naive_covariance: FloatArray
    """The model-based covariance of the estimates."""
    robust: bool
    """Whether the standard errors are robust (sandwich) ones."""
    infinite: tuple[str, ...]
    """The names of the parameters that have no finite estimate."""
    iterations: int
    """The number of Newton-Raphson iterations."""
    censoring: tuple[int, ...]
    """The numbers of exact, right-, left- and interval-censored times."""

    def __post_init__(self) -> None:
        shapes = dict.fromkeys(("names", "coefficients", "positions", "signs"), "p")
        check_shapes(self, shapes | {"covariance": "pp", "naive_covariance": "pp"})
        require(np.array_equal(np.sort(self.positions), range(len(self.names))), self, "positions")

    @classmethod
    def fitted(
        cls,
        frame: ModelFrame,
        options: dict[str, Any],
        family: LocationScale | Gompertz | RoystonParmar,
        own_names: list[str],
        robust: bool,
        leading: tuple[str, ...] = (),
        negated: tuple[str, ...] = (),
        found: Estimate | None = None,
        **own: Any,
    ) -> Self:
        """Estimate `family`, unless it is `found`. The `leading` of its `own_names` come first."""
        design, rows = frame
        if len(set(own_names)) < len(own_names):
            clash = next(name for name in design.columns if own_names.count(name) > 1)
            raise HazregError(
                f"{clash!r} is also the name of a parameter of this distribution. Rename the "
                f"column, or write I({clash})."
            )
        found = found or estimate(family, rows, rows.x, robust)
        names = (*leading, *(name for name in own_names if name not in leading))
        place = {name: position for position, name in enumerate(names)}
        positions = np.array([place[name] for name in own_names], dtype=np.int64)
        signs, order = np.where(np.isin(own_names, negated), -1.0, 1.0), np.argsort(positions)

        def arranged(covariance: FloatArray) -> FloatArray:
            return (covariance * signs * signs[:, None])[np.ix_(order, order)]

        is_null = not design.columns and family.intercept and not own
        llnull, diverging = found.loglik if is_null else null_loglik(family, rows), found.diverging
        holds_null = family.intercept and not design.frailty_term
        if holds_null and llnull > found.loglik + _NULL_SLACK and not diverging.any():
            diverging = ~np.isnan(found.parameters)  # The search ended at a local maximum.
        infinite = tuple(own_names[j] for j in order if diverging[j])
        if infinite:
            warn(_infinite_note(infinite))
        return cls(
            **shared_fields(design, rows, options),
            **own,
            names=names,
            coefficients=(found.parameters * signs)[order],
            covariance=arranged(found.covariance),
            naive_covariance=arranged(found.naive_covariance),
            llf=found.loglik,
            llnull=llnull,
            family=family,
            positions=positions,
            signs=signs,
            robust=robust,
            infinite=infinite,
            iterations=found.iterations,
            censoring=_count_censoring(rows),
        )

    @property
    @abstractmethod
    def title(self) -> str:
        """The name of the model, as it heads the summary."""

    @property
    def converged(self) -> bool:
        """Whether every parameter has a finite estimate."""
        return not self.infinite

    @property
    def unbounded(self) -> BoolArray:
        return np.isin(self.names, self.infinite)

    @property
    def bic(self) -> float:
        """With the number of subjects as the size of the sample."""
        return -2 * self.llf + np.log(self.unit_counts.n_subjects or self.nobs) * self.df_model

    @property
    def is_proportional(self) -> bool:
        family = self.family
        varies = isinstance(family, RoystonParmar) and bool(family.varying)
        return (
            family.law_name == "extreme" and family.log_time and family.n_bends < 2 and not varies
        )

    def distributions(self, rows: Rows) -> DeltaMethod:
        return self._of_family(rows)

    def _of_family(self, rows: Rows) -> FamilyDistributions:
        covariance = np.nan_to_num(self.covariance)[np.ix_(self.positions, self.positions)]
        strata = rows.strata if self.family.n_bends > 1 else None
        covariance *= self.signs * self.signs[:, None]
        return FamilyDistributions(
            self.family, self._parameters, covariance, rows.x, rows.offset, strata
        )

    @property
    def has_additive_score(self) -> bool:
        return True

    def risk_scores(self, rows: Rows) -> FloatArray:
        """The linear predictor, turned so that higher means earlier."""
        family, linear = self.family, self.family.split(self._parameters)[0]
        middle = np.median(family.knots) if isinstance(family, RoystonParmar) else 0.0
        scores = family.columns(rows.x, np.full(len(rows), middle)) @ linear
        scores += 0.0 if rows.offset is None else rows.offset
        return -family.sign * scores if isinstance(family, LocationScale) else scores

    def quantiles(
        self, newdata: Any = None, p: ArrayLike = 0.5, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The times by which the event has the probabilities `p`, with delta-method intervals.

        The result has a row per subject. Its parts ``["estimate"]``, ``["se"]``, ``["lower"]`` and
        ``["upper"]`` each have a column per probability.

        Args:
            newdata: A table of covariates. By default the training rows.
            p: One probability of the event, or several.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            The quantiles, with their standard errors and confidence limits.
        """
        shares, rows = as_numbers("p", p, 1.0), self._rows_to_predict(newdata)
        self._require_baselines(rows)
        curves = self.distributions(rows)
        times, errors = curves.quantile_with_error(shares, self.first_entry)
        margin = normal_quantile(alpha) * errors
        if self.family.log_time:
            parts = [times, times * errors, times * np.exp(-margin), times * np.exp(margin)]
        else:
            parts = [times, errors, times - margin, times + margin]
        table = per_row(rows, np.hstack(parts), [""] * (4 * len(shares)))
        names = [["estimate", "se", "lower", "upper"], shares]
        return table.set_axis(pd.MultiIndex.from_product(names, names=[None, "p"]), axis=1)

    def ratios(self, kind: str = "time", alpha: float = 0.05) -> pd.DataFrame:
        """The "time", "hazard" or "odds" ratio of each design column, with its interval.

        A time ratio above 1 means a longer survival. An odds ratio is that of having had the event.
        A model has only the kinds of ratio that are the same at all times.

        Args:
            kind: "time", "hazard" or "odds".
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each design column, with the ratio, its limits and its p-value.
        """
        available = self._ratio_gradients()
        if kind not in available:
            raise HazregError(
                f"This model has no constant {kind} ratio. It has {listing(available) or 'none'}. "
                "hazreg.hazard_ratio() gives a hazard ratio at chosen times."
            )
        columns, log, gradient = available[kind]
        se = np.sqrt(np.sum(gradient @ np.nan_to_num(self.covariance) * gradient, axis=1))
        margin = normal_quantile(alpha) * np.where(np.isin(columns, self.infinite), np.inf, se)
        with np.errstate(all="ignore"):
            limits = {"lower": np.exp(log - margin), "upper": np.exp(log + margin)}
            table = {f"{kind} ratio": np.exp(log), **limits, "P>|z|": normal_pvalues(log / se)}
        return pd.DataFrame(table, index=columns)

    def anova(self, *others: "ParametricResults") -> pd.DataFrame:
        """Likelihood ratio tests of the terms as they are added in turn, as in R.

        With `others`, of each nested model against the next smaller one.

        Args:
            *others: Other fits to the same rows, whose models are nested.

        Returns:
            A row for each model, with its log-likelihood and its test against the one before.
        """
        if not all(isinstance(other, ParametricResults) for other in others):
            raise HazregError("anova compares parametric fits with each other.")
        anova.refuse_robust([fit.robust for fit in (self, *others)])
        if others:
            return anova.nested([self, *others])
        varying = ["tvc"] * (isinstance(self.family, RoystonParmar) and bool(self.family.varying))
        if special := [*varying, *self.design.special_terms]:
            raise HazregError(
                f"With {special[0]}, fit the smaller model too, and call small.anova(large)."
            )
        rows, known = self.rows(), ~np.isin(self.design.columns, self.aliased)
        ends = [own[-1] + 1 if own else 0 for own in self.design.terms.values()]
        logliks = [estimate(self.family, rows, rows.x[:, :end]).loglik for end in ends]
        sizes = [self.family.intercept + int(known[:end].sum()) for end in ends]
        return anova.deviance_table(
            ["NULL", *self.design.terms], [self.llnull, *logliks], [1, *sizes]
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """The parameters, each kind of ratio that the model has, and a test of all covariates.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A statsmodels `Summary`.
        """
        facts: dict[str, object] = {"Log-likelihood": self.llf, "LL-Null": self.llnull}
        facts |= {"AIC": self.aic, "Standard errors": "robust" if self.robust else "model-based"}
        if any(self.censoring[2:]):
            kinds = ("Exact", "Right-censored", "Left-censored", "Interval-censored")
            facts |= dict(zip(kinds, self.censoring, strict=True))
        notes = [*self._notes(), *self._global_test()]
        notes += [_infinite_note(self.infinite)] * bool(self.infinite)
        if self.aliased:
            notes.append(f"Constant, or collinear with earlier columns: {listing(self.aliased)}.")
        notes += independence_notes(self.unit_counts, self.robust)
        return self._summary(self.title, facts | self._facts(), self._tables(alpha), notes)

    def _tables(self, alpha: float) -> dict[str, pd.DataFrame]:
        kinds = self._ratio_gradients()
        ratios = {f"{kind.capitalize()} ratios": self.ratios(kind, alpha) for kind in kinds}
        return {"": self._coefficient_table(alpha), **ratios}

    def _facts(self) -> dict[str, object]:
        return {}

    def _notes(self) -> list[str]:
        return []

    @property
    def _parameters(self) -> FloatArray:
        """In the family's order. One that is not estimable counts as 0."""
        return np.nan_to_num(self.coefficients)[self.positions] * self.signs

    def _parameter_by_row(self, name: str, newdata: Any) -> pd.DataFrame:
        """The parameter `name` plus each row's covariate effects and offset, with its error."""
        rows = self.rows(newdata)
        own = pd.Index(self.names).get_indexer([name, *self.design.columns])
        x = np.column_stack([np.ones(len(rows)), rows.x])
        value = x @ np.nan_to_num(self.coefficients[own])
        value += 0.0 if rows.offset is None else rows.offset
        variance = np.sum(x @ np.nan_to_num(self.covariance[np.ix_(own, own)]) * x, axis=1)
        return per_row(rows, np.column_stack([value, np.sqrt(variance)]), ["estimate", "se"])

    def _global_test(self) -> list[str]:
        family = self.family
        first = len(family.knots) if isinstance(family, RoystonParmar) else 1
        own = self.positions[first : len(self.positions) - family.n_bends - family.n_shapes]
        own = own[~np.isnan(self.coefficients[own])]
        if not len(own) or not family.intercept or self.infinite:
            return []
        name, statistic = "Likelihood ratio", 2 * (self.llf - self.llnull)
        df = float(self.effective_df[own].sum())
        if self.robust or self.design.frailty_term:  # The null model has no frailty.
            name, covariance = "Robust " * self.robust + "Wald", self.covariance[np.ix_(own, own)]
            statistic, rank = wald_statistic(self.coefficients[own], covariance)
            df = min(df, rank)
        p = format_pvalue(float(chi2_pvalues(statistic, max(df, 1))))
        return [f"{name} test of all covariates: chi2 {statistic:.2f} on {df:.4g} df, P-value {p}."]

    def _ratio_gradients(self) -> dict[str, tuple[list[str], FloatArray, FloatArray]]:
        """For each kind: the columns that have it, its logarithms, and their derivatives."""
        family, columns = self.family, list(self.design.columns)
        if isinstance(family, RoystonParmar):
            columns = [name for j, name in enumerate(columns) if j not in family.varying]
        if not (columns and family.log_time and family.intercept):
            return {}
        own = pd.Index(self.names).get_indexer(columns)
        log, gradient = self.coefficients[own], np.eye(len(self.names))[own]
        other = {"extreme": "hazard", "logistic": "odds"}.get(family.law_name)
        if not isinstance(family, LocationScale):
            return {other: (columns, log, gradient)} if other else {}
        found = {"time": (columns, family.sign * log, gradient)} if family.n_bends < 2 else {}
        if other and family.n_bends < 2:
            factor = -family.sign * np.exp(-family.split(self._parameters)[1][0])
            through_scale = factor * gradient
            if family.n_bends:
                through_scale[:, self.positions[-1]] = -factor * log * self.signs[-1]
            found[other] = columns, factor * log, through_scale
        return found


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise HazregError(
            f"The formula makes {columns:,} columns, and a parametric model takes at most "
            f"{MAX_COLUMNS:,}. Is an identifier being used as a factor?"
        )


def require_intercept(design: Design, model: str) -> None:
    if design.omits_intercept:
        raise HazregError(f"{model} always has an intercept. Remove the - 1, or use survreg().")


def _infinite_note(names: tuple[str, ...]) -> str:
    return (
        f"The fit did not converge: the likelihood keeps rising as {listing(names)} "
        f"move{'s' * (len(names) == 1)} away, so there is no finite estimate. This happens when a "
        "level has no events, or when the data cannot determine the distribution's shape. Pool "
        "such levels, or choose a distribution with fewer parameters."
    )


def _count_censoring(rows: Rows) -> tuple[int, ...]:
    y = intervals_of(rows, log_time=False)
    right, left = np.isinf(y.upper), np.isinf(y.lower)
    kinds = (y.is_exact, right, left, ~(y.is_exact | right | left))
    return tuple(int(rows.units.repeats @ kind) for kind in kinds)
