"""`survreg`: accelerated failure time and other location-scale models, as in R's survival."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes, require
from ...curves import SurvivalCurves
from ...data.outcomes import StateOutcome
from ...formula import Accepts, ModelFrame, Rows
from ...inference.frailty import FRAILTY_NOTE, Frailty, group_rows
from ...inference.shrinkage import Shrinkage, curvature_pvalue, with_tests_of_terms
from ...results import PATIENT_ROWS, TransitionResults, per_row
from ...results.robust import RobustSpecification
from .curves import DeltaMethod, FamilyDistributions
from .estimate import intervals_of
from .families import LocationScale
from .frailty import AveragedFamily, FrailtyFamilyDistributions
from .penalised import estimate_penalised
from .residuals import DERIVATIVES, RowDerivatives, best_location
from .results import ParametricResults, check_width


class _Distribution(NamedTuple):
    title: str
    law: str
    log_time: bool
    scale: float = 0.0


DISTRIBUTIONS = {
    "weibull": _Distribution("Weibull", "extreme", True),
    "exponential": _Distribution("Exponential", "extreme", True, 1.0),
    "rayleigh": _Distribution("Rayleigh", "extreme", True, 0.5),
    "lognormal": _Distribution("Log-normal", "normal", True),
    "loggaussian": _Distribution("Log-normal", "normal", True),
    "loglogistic": _Distribution("Log-logistic", "logistic", True),
    "gaussian": _Distribution("Gaussian", "normal", False),
    "logistic": _Distribution("Logistic", "logistic", False),
    "extreme": _Distribution("Extreme value", "extreme", False),
    "t": _Distribution("Student's t", "t", False),
}
_RESIDUALS = (
    *("response", "deviance", "working", "dfbeta", "dfbetas"),
    *("ldcase", "ldresp", "ldshape", "matrix"),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SurvregResults(ParametricResults):
    """What `survreg` returns. `params` holds R's coefficients, and then the log scales.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.survreg("Surv(time, status) ~ sex", lung)
        >>> fit.linear_predictor({"sex": [1, 2]}).round(2)
           estimate    se
        0      5.88  0.07
        1      6.28  0.10
        >>> fit.wald_test_terms().round(2)
             chi2   df  P>chi2
        sex   9.6  1.0     0.0
        >>> fit.residuals("deviance").head(3).round(2).tolist()
        [-0.21, 0.33, 2.8]
        >>> centres = hazreg.survreg("Surv(time, status) ~ sex + (1 | inst)", lung)
        >>> curves = centres.predict_given_effects({"sex": 1, "inst": [1, 3]})
    """

    model_name: ClassVar[str] = "survreg"

    family: LocationScale
    shrinkage: Shrinkage | None = None
    """The effective degrees of freedom and the weights of the penalties, if there are any."""
    frailty: Frailty | None = None
    """The frailty's variance and the groups' effects, if the formula has a frailty."""
    frailty_response: FloatArray | None = field(default=None, metadata=PATIENT_ROWS)
    """What intervals need of each group's effect. The last row is for a new group."""
    variance_response: FloatArray | None = None
    """The same for the logarithm of the frailty's variance."""

    def __post_init__(self) -> None:
        super().__post_init__()
        levels = () if self.frailty is None else self.frailty.levels
        require(levels == self.design.frailty_levels, self, "frailty")
        if self.shrinkage is not None:
            check_shapes(self.shrinkage, {"df": "p"}, p=len(self.names))

    @property
    def effective_df(self) -> FloatArray:
        return super().effective_df if self.shrinkage is None else self.shrinkage.df

    @property
    def df_model(self) -> float:
        """The effective number of parameters, with a frailty's variance."""
        return super().df_model + (0 if self.frailty is None else self.frailty.df)

    def risk_scores(self, rows: Rows) -> FloatArray:
        """Minus the location, with the effect of each row's group, which is 0 for a new one."""
        return super().risk_scores(self._with_effects(rows))

    def predict_given_effects(self, newdata: Any = None) -> SurvivalCurves:
        """As `predict`, but taking each group's effect as known, and a new group's as 0.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A curve for each row, in the order of the data.
        """
        frailty = self.frailty and replace(self.frailty, posterior=None)
        return replace(self, frailty=frailty).predict(newdata)

    def distributions(self, rows: Rows) -> DeltaMethod:
        given, frailty = self._of_family(rows), self.frailty
        if frailty is None or frailty.posterior is None:
            return given
        assert isinstance(given, FrailtyFamilyDistributions)
        assert self.variance_response is not None
        width = min(float(np.min(self.scale)), 1.0 if self.family.log_time else math.inf)
        return AveragedFamily(
            *(given, frailty.about_estimates(given.levels, width), self.family, given.covariance),
            *(self.first_entry if self.family.log_time else 0.0, self.variance_response),
        )

    def _of_family(self, rows: Rows) -> FamilyDistributions:
        plain = super()._of_family(self._with_effects(rows))
        if self.frailty is None:
            return plain
        levels = np.full(len(rows), -1) if rows.frailty is None else rows.frailty
        response = None if self.frailty_response is None else self.frailty_response[levels]
        if (levels < 0).all():
            response = np.zeros((len(rows), len(self.names) + 1))
        extended = replace(plain, covariance=block_diag(plain.covariance, 1.0))
        return FrailtyFamilyDistributions(**vars(extended), levels=levels, response=response)

    def curvature_pvalue(self, variable: str) -> float:
        return curvature_pvalue(self.design, self.wald_test_terms(), variable)

    def wald_test_terms(self) -> pd.DataFrame:
        """Wald's test of each term, given all the others.

        Penalised terms have effective degrees of freedom, and the `theta` of their penalty. A
        ``pspline()`` also has rows for its linear part, with that `slope`, and its nonlinear part.

        Returns:
            A row for each term, with its statistic, degrees of freedom and p-value.
        """
        shrinkage = self.shrinkage or Shrinkage(self.effective_df, {})
        return shrinkage.tests(self, int(self.family.intercept))

    @property
    def title(self) -> str:
        kind = "accelerated failure time model" if self.family.log_time else "regression"
        return f"{DISTRIBUTIONS[self.options['dist']].title} {kind}"

    @property
    def scale(self) -> float | pd.Series:
        """The scale, or with strata one for each. A Weibull distribution's shape is 1 / scale."""
        scales = np.exp(self.family.split(self._parameters)[1])
        if len(scales) == 1:
            return float(scales[0])
        return pd.Series(scales, list(self.design.strata_levels), name="scale")

    def linear_predictor(self, newdata: Any = None) -> pd.DataFrame:
        """Each row's location, on the scale of log time if the model has it, with its error.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A row for each subject, with the estimate and its standard error.
        """
        rows = self.rows(newdata)
        curves, columns = self._of_family(rows), self.family.columns(rows.x, np.zeros(len(rows)))
        slopes = np.pad(columns, [(0, 0), (0, len(curves.covariance) - columns.shape[1])])
        if isinstance(curves, FrailtyFamilyDistributions):
            slopes += curves.known_response
        se = np.sqrt(np.sum(slopes @ curves.covariance * slopes, axis=1))
        return per_row(rows, np.column_stack([-self.risk_scores(rows), se]), ["estimate", "se"])

    def residuals(self, type: str = "response", weighted: bool = False) -> pd.Series | pd.DataFrame:
        """Residuals of the training rows, as in R, with NaN for rows that were dropped.

        Args:
            type: "response", "deviance" or "working"; "dfbeta" or "dfbetas", with a column per
                parameter; the likelihood displacements "ldcase", "ldresp" and "ldshape"; or
                "matrix", each row's log-likelihood with its derivatives.
            weighted: Whether to multiply by the weights.

        Returns:
            A Series or a DataFrame, depending on `type`.
        """
        options.choice("type", type, _RESIDUALS)
        if self.frailty is not None and type.startswith(("df", "ld")):
            raise HazregError(
                f"With a frailty the rows are not independent, so there are no {type} residuals. "
                "Refit without a group to see its influence."
            )
        rows, family = self.rows(), self.family
        curves, y = self._of_family(rows), intervals_of(rows, family.log_time)
        location, bends = -self.risk_scores(rows), family.split(curves.parameters)[1]
        stratum = np.zeros(len(rows), np.int64) if curves.strata is None else curves.strata
        derivatives = RowDerivatives(family, y, stratum).at(location, bends)
        loglik, by_l, by_ll, by_s, by_ss, by_ls = derivatives
        scale = np.exp(bends)[stratum]
        columns, naive = family.columns(rows.x, location), np.nan_to_num(self.naive_covariance)

        def by_parameter(through_location: Any, through_scale: Any) -> Any:
            own = (stratum[:, None] == np.arange(family.n_bends)) * through_scale[:, None]
            return np.hstack([columns * through_location[:, None], own])

        names: Any = type
        if type in ("response", "deviance"):
            best, most = best_location(family, y, scale)
            back = np.exp if family.log_time else np.asarray
            deviance = np.sign(by_l) * np.sqrt(2 * np.maximum(most - loglik, 0.0))
            values = deviance if type == "deviance" else back(best) - back(location)
        elif type == "working":
            values = -by_l / by_ll
        elif type == "matrix":
            values, names = derivatives.T, DERIVATIVES
        elif type in ("dfbeta", "dfbetas"):
            values, names = by_parameter(by_l, by_s) @ naive, self.names
            if type == "dfbetas":
                values /= np.sqrt(self.naive_covariance.diagonal())
        else:
            moved = {"ldcase": (by_l, by_s), "ldshape": (by_ls, by_ss)}
            change = by_parameter(*moved.get(type, (by_ll * scale, by_ls * scale)))
            values = np.sum(change @ naive * change, axis=1)
        if options.flag("weighted", weighted):
            values = (values.T * rows.units.scaled_weights).T
        return per_row(rows, values, names)

    def _with_effects(self, rows: Rows) -> Rows:
        if self.frailty is None:
            return rows
        offset = 0.0 if rows.offset is None else rows.offset
        return replace(rows, offset=offset + self.frailty.of_rows(rows))

    def _facts(self) -> dict[str, object]:
        facts = {} if self.frailty is None else self.frailty.facts
        if self.family.n_bends > 1:
            return facts
        return {"Scale" if self.family.n_bends else "Scale (fixed)": self.scale, **facts}

    def _tables(self, alpha: float) -> dict[str, pd.DataFrame]:
        tables = super()._tables(alpha)
        if self.shrinkage is None:
            return tables
        return with_tests_of_terms(tables, self.design, self.wald_test_terms())

    def _notes(self) -> list[str]:
        meaning = "log time: a positive one means longer survival"
        meaning = meaning if self.family.log_time else "the location of the outcome itself"
        notes = [f"Coefficients are changes in {meaning}."]
        notes += [] if self.shrinkage is None else self.shrinkage.notes(self.wald_test_terms())
        return notes + [FRAILTY_NOTE] * (self.frailty is not None)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SurvregStateResults(TransitionResults):
    """What `survreg` returns for competing risks or several states: a fit to each transition.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.survreg("Surv(time, factor(status)) ~ age", pbc)
        >>> fit.predict({"age": 50}).incidence(2, [1825]).round(2)
        time  1825.0
        0       0.28
    """

    model_name: ClassVar[str] = "survreg"

    fits: tuple[SurvregResults, ...]


def survreg(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    istate: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    dist: str = "weibull",
    scale: float = 0,
    parms: float | None = None,
    robust: bool | None = None,
) -> SurvregResults | SurvregStateResults:
    """Fit a parametric model in which covariates stretch time, as R's ``survival::survreg`` does.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + sex"``. The outcome may be left- or
            interval-censored, have entry times, or have a factor as its status. ``strata()`` gives
            each level a scale of its own, ``offset()`` a fixed term, and ``- 1`` no intercept.
            ``pspline()`` and ``ridge()`` are penalised, and ``frailty()`` or ``(1 | centre)`` adds
            a random effect to the location.
        data: The table that holds the formula's variables.
        weights: Case weights: the name of a column, or a value for each row.
        weight_type: "frequency" or "sampling". It is needed for whole numbers above 1.
        id: The subject of each row, or False if every row is a different subject.
        cluster: The independent group of each row, such as its centre or family.
        istate: With a factor status, the state that each row starts in.
        subset: The rows to use.
        missing: "drop" leaves out incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        dist: "weibull", "exponential", "rayleigh", "lognormal" or "loglogistic" for log time. Or
            "gaussian", "logistic", "extreme" or "t" for the outcome itself, which may be negative.
        scale: A fixed scale. 0 estimates it.
        parms: The degrees of freedom of ``dist="t"``, 4 by default.
        robust: Whether standard errors come from the sandwich. By default they do with clusters,
            sampling weights or recurrent events.

    Returns:
        The fit, or for a factor status a fit to each transition.

    Examples:
        >>> from hazreg import datasets, survreg
        >>> fit = survreg("Surv(time, status) ~ age + sex", datasets.load("lung"))
        >>> fit.ratios("time").iloc[:, :3].round(2)
             time ratio  lower  upper
        age        0.99   0.97   1.00
        sex        1.47   1.14   1.88

    References:
        Kalbfleisch and Prentice (2002), The Statistical Analysis of Failure Time Data, chapter 3.
    """
    return SurvregSpecification.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class SurvregSpecification(RobustSpecification[SurvregResults | SurvregStateResults]):
    model_name = "survreg"
    accepts = Accepts(
        specials=("strata", "offset", "frailty", "pspline", "ridge"),
        outcomes=("right", "interval", "states"),
        intercept=True,
        check_width=check_width,
    )

    dist: str
    scale: float
    parms: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        distribution = DISTRIBUTIONS[options.choice("dist", self.dist, DISTRIBUTIONS)]
        if options.number("scale", self.scale, 0) and distribution.scale:
            raise HazregError(
                f"dist={self.dist!r} has the fixed scale {distribution.scale:g}. For another, use "
                "dist='weibull'."
            )
        if self.parms is not None and self.dist != "t":
            raise HazregError(f"parms is the degrees of freedom of dist='t', not {self.dist!r}.")
        if self.parms is not None:
            options.number("parms", self.parms, 1, 1e6)

    @property
    def accepted(self) -> Accepts:
        if DISTRIBUTIONS[self.dist].log_time:
            return self.accepts
        return replace(self.accepts, real_line=True, outcomes=("interval",))

    def fit(self, frame: ModelFrame) -> SurvregResults | SurvregStateResults:
        design, rows = frame
        if isinstance(rows.outcome, StateOutcome):
            if design.frailty_term:
                raise HazregError(
                    f"survreg cannot combine a factor status with {design.frailty_term}. Leave it "
                    "out, or fit each cause's hazard by itself."
                )
            return SurvregStateResults.of(self, frame)
        distribution, strata = DISTRIBUTIONS[self.dist], design.strata_levels
        fixed = self.scale or distribution.scale
        if fixed and len(strata) > 1:
            raise HazregError(
                "strata() gives each level a scale of its own, but the scale is fixed. Make that "
                "variable an ordinary term, or estimate the scale."
            )
        scales = [f"Log(scale) {level}" for level in strata] if len(strata) > 1 else ["Log(scale)"]
        family = LocationScale(
            law_name=distribution.law,
            law_shape=float(self.parms or 4) if distribution.law == "t" else 0.0,
            intercept=not design.omits_intercept,
            n_bends=0 if fixed else len(scales),
            fixed_bend=math.log(fixed or 1),
            log_time=distribution.log_time,
        )
        names = [*["(Intercept)"] * family.intercept, *design.columns, *scales[: family.n_bends]]
        if not design.special_terms:
            return SurvregResults.fitted(frame, self.keywords, family, names, self.is_robust(rows))
        grouped = group_rows(design, rows, self.robust) if design.frailty_term else None
        robust = grouped is None and self.is_robust(rows)
        found, own = estimate_penalised(family, design, rows, grouped, robust)
        frame = frame if grouped is None else ModelFrame(design, grouped.rows)
        return SurvregResults.fitted(
            frame, self.keywords, family, names, robust, (), (), found, **own
        )
