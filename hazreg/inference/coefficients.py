"""Wald inference on coefficients, under statsmodels' names."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, listing
from ..formula import Rows
from ..formula.patsy_link import linear_constraints
from ..numerics.significance import normal_pvalues, normal_quantile, wald_statistic
from ..report.columns import Columns
from ..results import RegressionResults


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoefficientResults(RegressionResults):
    """A model with coefficients and their covariance. One that is not estimable is NaN."""

    names: tuple[str, ...]
    coefficients: FloatArray
    covariance: FloatArray
    llf: float
    """The log-likelihood."""
    llnull: float
    """The log-likelihood of the model with no terms."""

    @property
    @abstractmethod
    def bic(self) -> float: ...

    @property
    def df_model(self) -> int:
        """The number of coefficients that were estimated."""
        return int(np.count_nonzero(~np.isnan(self.coefficients)))

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.df_model

    @property
    def params(self) -> pd.Series:
        return pd.Series(self.coefficients, index=list(self.names), name="coef", copy=True)

    @property
    def bse(self) -> pd.Series:
        return pd.Series(np.sqrt(np.diag(self.covariance)), index=list(self.names), name="std err")

    @property
    def tvalues(self) -> pd.Series:
        """Wald's z statistics."""
        return (self.params / self.bse).rename("z")

    @property
    def pvalues(self) -> pd.Series:
        return pd.Series(normal_pvalues(self.tvalues.to_numpy()), list(self.names), float, "P>|z|")

    @property
    def model(self) -> SimpleNamespace:
        """The names that statsmodels' `summary_col` looks for."""
        return SimpleNamespace(exog_names=list(self.names), endog_names=self.model_name)

    @property
    def unbounded(self) -> BoolArray:
        """The coefficients for which no finite interval holds."""
        return np.isinf(self.covariance.diagonal())

    @property
    def aliased(self) -> list[str]:
        """The coefficients that are NaN, being constant or collinear with earlier ones."""
        return [self.names[j] for j in np.flatnonzero(np.isnan(self.coefficients))]

    def estimable(self, contrasts: FloatArray) -> BoolArray:
        """Whether the data determine the effect of each row of differences in the design."""
        return ~contrasts[:, np.isin(self.design.columns, self.aliased)].any(axis=1)

    def determines_curves(self, rows: Rows) -> BoolArray:
        """Whether the data determine each row's curve, whichever collinear column was dropped."""
        return self.estimable(rows.x - rows.x[:1])

    def with_coefficients(self, coefficients: FloatArray) -> Self:
        """The same terms with other `coefficients`. A step baseline is not estimated again."""
        return replace(self, coefficients=coefficients)

    def cov_params(self) -> pd.DataFrame:
        return pd.DataFrame(self.covariance, list(self.names), list(self.names), copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals, with the lower ends in column 0 and the upper ends in column 1."""
        margin = normal_quantile(alpha) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def t_test(self, hypotheses: Any) -> Any:
        """Test each of some linear hypotheses, such as ``"age = 0, er = size"`` or a matrix."""
        from statsmodels.stats.contrast import ContrastResults

        effect, null, covariance = self._contrast(hypotheses)
        sd = np.sqrt(np.diag(covariance))
        z = (effect - null) / sd
        return ContrastResults(effect=effect, statistic=z, sd=sd, distribution="norm")

    def wald_test(self, hypotheses: Any) -> Any:
        """Test linear hypotheses together, by chi-squared."""
        from statsmodels.stats.contrast import ContrastResults

        effect, null, covariance = self._contrast(hypotheses)
        statistic, df = wald_statistic(effect - null, covariance)
        return ContrastResults(
            chi2=statistic, statistic=statistic, df_denom=df, distribution="chi2", dist_args=(df,)
        )

    def _contrast(self, hypotheses: Any) -> tuple[FloatArray, FloatArray, FloatArray]:
        matrix, null = linear_constraints(hypotheses, self.names)
        known = ~np.isnan(self.coefficients)
        unknown = [n for n, bad in zip(self.names, matrix.any(0) & ~known, strict=True) if bad]
        if unknown:
            raise HazregError(f"{listing(unknown)} could not be estimated, so cannot be tested.")
        matrix = matrix[:, known]
        covariance = matrix @ self.covariance[np.ix_(known, known)] @ matrix.T
        return matrix @ self.coefficients[known], null, covariance

    def _coefficient_table(self, alpha: float, ratios: bool = False) -> Columns:
        """The coefficient, its error, z, p and the limits of level 1 - `alpha`, in one go.

        With `ratios`, exp(coefficient) is added as HR, and the limits are those of that.
        """
        coef, se = self.coefficients, np.sqrt(self.covariance.diagonal())
        with np.errstate(all="ignore"):
            z, margin = coef / se, normal_quantile(alpha) * se
            last = {f"[{alpha / 2:g}": coef - margin, f"{1 - alpha / 2:g}]": coef + margin}
            if ratios:
                last = {name: np.exp(log) for name, log in {"HR": coef, **last}.items()}
        first = {"coef": coef, "std err": se, "z": z, "P>|z|": normal_pvalues(z)}
        return Columns(self.names, first | last)
