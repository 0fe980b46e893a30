"""Wald inference on coefficients, under statsmodels' names."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from types import SimpleNamespace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from ..core import options
from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, listing
from ..formula import Rows
from ..formula.transforms import Transform
from ..numerics.significance import wald_statistic
from ..results import RegressionResults
from .hypotheses import linear_constraints


@runtime_checkable
class HasProfileLikelihood(Protocol):
    """A fit whose intervals come from the profile likelihood by default, as Firth's do."""

    def profile(self, contrasts: Any, alpha: float = 0.05) -> pd.DataFrame:
        """The `lower` and `upper` limits and the `p` of each row of `contrasts`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoefficientResults(RegressionResults):
    """A model with coefficients and their covariance. One that is not estimable is NaN.

    A penalised fit overrides `effective_df`. One whose variances are themselves uncertain, as after
    multiple imputation, overrides `inference_df` and so gets t and F tests.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> fit.params.round(3).to_dict()
        {'age': 0.017, 'sex': -0.513}
        >>> fit.bse.round(3).to_dict()
        {'age': 0.009, 'sex': 0.167}
        >>> fit.conf_int().round(2)
                0     1
        age -0.00  0.04
        sex -0.84 -0.19
        >>> fit.cov_params().shape
        (2, 2)
        >>> fit.t_test("sex = -0.5").pvalue.round(2).item()
        0.94
        >>> round(float(fit.wald_test("age = 0, sex = 0").statistic), 1)
        13.5
    """

    names: tuple[str, ...]
    """The names of the coefficients."""
    coefficients: FloatArray
    """The values of `params`, as an array."""
    covariance: FloatArray
    """The values of `cov_params()`, as an array."""
    llf: float
    """The log-likelihood."""
    llnull: float
    """The log-likelihood of the model with no terms."""

    @property
    @abstractmethod
    def bic(self) -> float:
        """The Bayesian information criterion. Each model states the sample size that it uses."""

    @property
    def effective_df(self) -> NDArray[Any]:
        """What each coefficient adds to `df_model`: 1, or less if it is shrunk, or 0 if NaN."""
        return (~np.isnan(self.coefficients)).astype(np.int64)

    @property
    def reported(self) -> BoolArray:
        """Which entries of `names`, `coefficients` and `covariance` are in `params` and the tests.

        Any others were not estimated. They carry the uncertainty about a function's form into the
        intervals of predictions and effects.
        """
        return np.ones(len(self.names), dtype=bool)

    @property
    def time_transforms(self) -> Mapping[str, Transform | None]:
        """By name, the transform of each column that is a function of time, as under tt()."""
        return {}

    @property
    def inference_df(self) -> FloatArray:
        """The degrees of freedom of each coefficient's t test. Infinity gives the z test."""
        return np.full(len(self.coefficients), np.inf)

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use the t distribution, and not the normal."""
        return bool(np.isfinite(self.inference_df).any())

    @property
    def df_model(self) -> float:
        """The number of coefficients that were estimated, or under a penalty the effective one."""
        return self.effective_df.sum().item()

    @property
    def aic(self) -> float:
        """Akaike's information criterion: -2 `llf` + 2 `df_model`."""
        return -2 * self.llf + 2 * self.df_model

    @property
    def params(self) -> pd.Series:
        """The coefficients by name, like R's ``coef``. One that cannot be estimated is NaN."""
        return pd.Series(self._estimates, self._index, name="coef")

    @property
    def bse(self) -> pd.Series:
        """The standard errors of the coefficients. They are robust if the fit is."""
        return pd.Series(self._errors, self._index, name="std err")

    @property
    def tvalues(self) -> pd.Series:
        """The Wald statistics: each coefficient divided by its standard error."""
        return pd.Series(self._statistics, self._index, name=self._letter)

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-value of the Wald test that each coefficient is 0."""
        tails = 2 * special.stdtr(self.inference_df[self.reported], -np.abs(self._statistics))
        return pd.Series(tails, self._index, float, f"P>|{self._letter}|")

    @property
    def model(self) -> SimpleNamespace:
        """The names that statsmodels' `summary_col` looks for."""
        return SimpleNamespace(exog_names=self._names, endog_names=self.model_name)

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

    def curvature_pvalue(self, variable: str) -> float:
        """A penalised fit's own test that the effect of a data column is straight, or NaN."""
        return np.nan

    def with_coefficients(self, coefficients: FloatArray) -> Self:
        """The same terms with other `coefficients`. A step baseline is not estimated again."""
        return replace(self, coefficients=coefficients)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, like R's ``vcov``.

        Returns:
            A DataFrame with a row and a column for each coefficient.
        """
        own = np.ix_(self.reported, self.reported)
        return pd.DataFrame(self.covariance[own], self._index, self._index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals of level 1 - `alpha`: lower limits in column 0, and upper in column 1.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each coefficient, laid out as in statsmodels.
        """
        tail = options.alpha(alpha) / 2
        margin = -special.stdtrit(self.inference_df[self.reported], tail) * self._errors
        return pd.DataFrame(self._estimates[:, None] + np.outer(margin, [-1, 1]), self._index)

    def t_test(self, hypotheses: Any) -> Any:
        """Test each of some linear hypotheses, such as ``"age = 0, er = size"`` or a matrix.

        Args:
            hypotheses: Text in the names of the coefficients, or a matrix with a row for each
                hypothesis.

        Returns:
            statsmodels' `ContrastResults`, with an `effect`, `sd` and `pvalue` for each hypothesis.
        """
        from statsmodels.stats.contrast import ContrastResults

        effect, null, covariance, dfs = self._contrast(hypotheses)
        sd = np.sqrt(np.diag(covariance))
        z = (effect - null) / sd
        if self.use_t:
            return ContrastResults(effect=effect, t=z, sd=sd, df_denom=dfs)
        return ContrastResults(effect=effect, statistic=z, sd=sd, distribution="norm")

    def wald_test(self, hypotheses: Any) -> Any:
        """Test linear hypotheses together, by chi-squared, or by F if `use_t`.

        Args:
            hypotheses: Text in the names of the coefficients, or a matrix with a row for each
                hypothesis.

        Returns:
            statsmodels' `ContrastResults`, with the `statistic` and its `pvalue`.
        """
        from statsmodels.stats.contrast import ContrastResults

        effect, null, covariance, dfs = self._contrast(hypotheses)
        statistic, df = wald_statistic(effect - null, covariance)
        if np.isfinite(dfs.min()):
            return ContrastResults(F=statistic / df, df_num=df, df_denom=dfs.min())
        return ContrastResults(
            chi2=statistic, statistic=statistic, df_denom=df, distribution="chi2", dist_args=(df,)
        )

    def _contrast(self, hypotheses: Any) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Effects, their null values and covariance, and the least df among their coefficients."""
        matrix, null = linear_constraints(hypotheses, self._names)
        missing = np.isnan(self._estimates)
        if unknown := list(compress(self._names, matrix.any(axis=0) & missing)):
            raise HazregError(f"{listing(unknown)} could not be estimated, so cannot be tested.")
        matrix, known = matrix[:, ~missing], np.flatnonzero(self.reported)[~missing]
        covariance = matrix @ self.covariance[np.ix_(known, known)] @ matrix.T
        dfs = np.where(matrix != 0, self.inference_df[known], np.inf).min(axis=1)
        return matrix @ self.coefficients[known], null, covariance, dfs

    def _wald(self, positions: Iterable[int]) -> tuple[float, int]:
        """Wald's statistic that the estimable coefficients at `positions` are 0, and its df."""
        known = np.array([j for j in positions if not np.isnan(self.coefficients[j])], dtype=int)
        return wald_statistic(self.coefficients[known], self.covariance[np.ix_(known, known)])

    def _ratio_table(self, alpha: float) -> pd.DataFrame:
        """exp(coefficient) and its limits, for a model whose coefficients are log hazard ratios."""
        table = pd.concat([self.params, self.conf_int(alpha)], axis=1)
        with np.errstate(over="ignore"):
            return np.exp(table.set_axis(["estimate", "lower", "upper"], axis=1))

    def _coefficient_table(self, alpha: float, ratios: bool = False) -> pd.DataFrame:
        """The coefficient, its error, z, p and the limits of level 1 - `alpha`, in one go.

        With `ratios`, exp(coefficient) is added as HR, and the limits are those of that.
        """
        limits, pvalues = self.conf_int(alpha).to_numpy().T, self.pvalues
        columns = {"coef": self._estimates, "std err": self._errors}
        columns |= {self._letter: self._statistics, str(pvalues.name): pvalues.to_numpy()}
        if ratios:
            with np.errstate(over="ignore"):
                columns["HR"], limits = np.exp(self._estimates), np.exp(limits)
        columns |= {f"[{alpha / 2:g}": limits[0], f"{1 - alpha / 2:g}]": limits[1]}
        return pd.DataFrame(np.column_stack(list(columns.values())), self._index, list(columns))

    @property
    def _names(self) -> list[str]:
        return list(compress(self.names, self.reported))

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self._names)

    @property
    def _estimates(self) -> FloatArray:
        return self.coefficients[self.reported]

    @property
    def _errors(self) -> FloatArray:
        return np.sqrt(self.covariance.diagonal()[self.reported])

    @property
    def _statistics(self) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._estimates / self._errors

    @property
    def _letter(self) -> str:
        return "t" if self.use_t else "z"
