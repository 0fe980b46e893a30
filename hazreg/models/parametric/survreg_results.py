"""What `survreg` returns, and the distributions that it offers."""

import math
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
from ...formula import Rows
from ...inference.frailty import FRAILTY_NOTE, Frailty
from ...inference.shrinkage import Shrinkage, curvature_pvalue, with_tests_of_terms
from ...results import PATIENT_ROWS, TransitionResults, per_row
from .curves import DeltaMethod, FamilyDistributions
from .estimate import intervals_of
from .families import LocationScale
from .frailty_curves import AveragedFamily, FrailtyFamilyDistributions
from .residuals import DERIVATIVES, RowDerivatives, best_location
from .results import ParametricResults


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
