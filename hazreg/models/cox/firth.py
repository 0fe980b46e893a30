"""Firth's penalised partial likelihood, l + log|I| / 2, whose maximum is always finite.

With V the inverse of the information I, the penalty's gradient is half the sum over risk sets of
E[(x - m)' V (x - m) (x - m)]. That is a covariance of x with x'Vx, less twice one with x'Vm, and
both are sums over rows, so an evaluation takes time linear in the rows.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy  # It loads scipy.optimize, which is slow to import, on first use.
from scipy.linalg import null_space

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...inference import anova
from ...numerics.newton import newton_step
from ...numerics.significance import chi2_pvalues, normal_quantile
from .estimate import Estimate, at_null
from .likelihood import PartialLikelihood
from .results import CoxResults

_SAVED_ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class FirthLikelihood:
    plain: PartialLikelihood
    """With estimable columns only."""

    def at(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        """The penalised log-likelihood and its gradient."""
        plain, sets, x = self.plain, self.plain.sets, self.plain.x
        state = plain.at(coefficients)
        loglik, score, information = plain.derivatives(state)
        whitener = newton_step(information, score, 0.0)[0]
        if not (math.isfinite(loglik) and (whitener.diagonal() > 0).all()):
            return -math.inf, np.zeros(len(coefficients))
        by_row = plain.information_sums(state, x, state.means)
        white, white_means = x @ whitener.T, state.means @ whitener.T
        at_risk = sets.weighted(state.expected)[:, None] * white - by_row @ whitener.T
        gradient = np.einsum("ij,ij->i", white, white) @ by_row / 2
        gradient -= np.einsum("ij,ij->i", white, at_risk) @ x
        gradient += (sets.term_weights * np.sum(white_means**2, axis=1)) @ state.means
        return loglik - np.log(whitener.diagonal()).sum(), score + gradient

    def maximum(self, origin: FloatArray, axes: FloatArray) -> tuple[FloatArray, float]:
        """The best point among `origin` + `axes` z, and its value. A unit of z is about an error.

        The penalty can bend as much as the likelihood does, so its curvature is learnt by BFGS.
        """

        def falling(z: FloatArray) -> tuple[float, FloatArray]:
            value, gradient = self.at(origin + axes @ z)
            return -value, -gradient @ axes

        if not axes.size:
            return origin, self.at(origin)[0]
        with np.errstate(all="ignore"):
            best = scipy.optimize.minimize(
                falling, np.zeros(axes.shape[1]), jac=True, method="BFGS", tol=1e-7
            )
        return origin + axes @ best.x, -float(best.fun)


def firth_estimate(likelihood: PartialLikelihood) -> tuple[Estimate, float, float]:
    """The estimate, and the penalised log-likelihoods there and at 0."""
    null = at_null(likelihood)
    known = np.flatnonzero(null.estimable)
    firth, zeros = FirthLikelihood(likelihood.of_columns(known)), np.zeros(len(known))
    coefficients = np.zeros(len(null.estimable))
    coefficients[known], best = firth.maximum(zeros, null.whitener[np.ix_(known, known)].T)
    state = likelihood.at(coefficients)
    information = likelihood.information(state) * np.outer(null.estimable, null.estimable)
    whitener = newton_step(information, coefficients, 0.0)[0]
    covariance, settled = whitener.T @ whitener, np.zeros(len(coefficients), dtype=bool)
    fitted = Estimate(
        *(coefficients, covariance, covariance, null.estimable, settled),
        *(null.state.loglik, null.score_statistic, None, 0, state),
    )
    return fitted, best, firth.at(zeros)[0]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FirthCoxResults(CoxResults):
    """What `coxph` returns with ``firth=True``. Intervals and p-values come from the profile of
    the penalised likelihood (Heinze and Schemper, 2001).

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ sex", lung, firth=True)
        >>> fit.conf_int().round(2)
                0     1
        sex -0.86 -0.21
        >>> profile = fit.profile([[1.0]])
    """

    penalised_llf: float
    penalised_llnull: float
    saved_profiles: FloatArray | None = None
    """The 95% limits and the p-value of each coefficient, for a fit without its rows."""

    def profile(self, contrasts: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Profile-likelihood intervals and tests of sums of the coefficients.

        Args:
            contrasts: A matrix with a column per coefficient, and a row for each sum.
            alpha: The intervals have level 1 - alpha.

        Returns:
            The `lower` and `upper` limits of each sum, and the `p` of the test that it is 0.
        """
        rows, z = np.atleast_2d(np.asarray(contrasts, dtype=np.float64)), normal_quantile(alpha)
        if rows.ndim != 2 or rows.shape[1] != len(self.names):
            raise HazregError(f"contrasts must have {len(self.names)} columns, one a coefficient.")
        # Multiples of one sum, such as the points of an effect curve, share a profile.
        rows = rows[:, self._estimated]
        sizes = np.array([next(iter(row[row != 0]), 1.0) for row in rows]).reshape(-1, 1)
        _, first, which = np.unique((rows / sizes).round(12), True, True, axis=0)
        found = np.reshape([self._profile(rows[k] / sizes[k], z) for k in first], (-1, 3))[which]
        found[:, :2] = np.sort(found[:, :2] * sizes)
        return pd.DataFrame(found, columns=["lower", "upper", "p"])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Profile-likelihood intervals, with the lower ends in column 0 and the upper in 1.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each coefficient, laid out as in statsmodels.
        """
        usual = options.alpha(alpha) == _SAVED_ALPHA
        found = self._profiles if usual else self.profile(np.eye(len(self.names)), alpha).to_numpy()
        return pd.DataFrame(found[:, :2], list(self.names), copy=True)

    @property
    def pvalues(self) -> pd.Series:
        """Those of penalised likelihood ratio tests."""
        return pd.Series(self._profiles[:, 2], list(self.names), float, "P>chi2", copy=True)

    def for_saving(self) -> Self:
        return replace(super().for_saving(), saved_profiles=self._profiles)

    def global_tests(self) -> pd.DataFrame:
        """The penalised likelihood ratio test that every coefficient is 0.

        Returns:
            A row for each test, with its statistic, degrees of freedom and p-value.
        """
        statistic = 2 * (self.penalised_llf - self.penalised_llnull)
        return anova.chi2_table({"Penalised likelihood ratio": (statistic, self.df_model)})

    def anova(self, *others: CoxResults) -> pd.DataFrame:
        """Penalised likelihood ratio tests of the terms as they are added in turn.

        Args:
            *others: Not supported: the penalties of separate fits cannot be compared.

        Returns:
            A row for each term, with its statistic, degrees of freedom and p-value.
        """
        if others:
            return super().anova(*others)
        ends = [max(columns) + 1 for columns in self.design.terms.values()]
        sizes = [0, *(int(self._estimated[:end].sum()) for end in ends)]
        covariance, zeros = self._spread, np.zeros(len(self._spread))
        axes = np.linalg.inv(np.linalg.cholesky(np.linalg.inv(covariance))).T
        logliks = [self._firth.maximum(zeros, axes[:, :size])[1] for size in sizes]
        return anova.deviance_table(["NULL", *self.design.terms], logliks, sizes)

    def _notes(self) -> list[str]:
        return [
            "Firth's penalty was used. The coefficients' intervals and p-values come from the "
            "profile of the penalised likelihood, and not from the standard errors."
        ]

    @property
    def _estimated(self) -> Any:
        return ~np.isnan(self.coefficients)

    @property
    def _spread(self) -> FloatArray:
        return self.covariance[np.ix_(self._estimated, self._estimated)]

    @cached_property
    def _firth(self) -> FirthLikelihood:
        return FirthLikelihood(self._likelihood().of_columns(np.flatnonzero(self._estimated)))

    @cached_property
    def _profiles(self) -> FloatArray:
        if self.saved_profiles is not None:
            return self.saved_profiles
        return self.profile(np.eye(len(self.names)), _SAVED_ALPHA).to_numpy()

    def _profile(self, contrast: FloatArray, z: float) -> tuple[float, float, float]:
        if not contrast.any():
            return math.nan, math.nan, math.nan
        best, root = self.coefficients[self._estimated], np.linalg.cholesky(self._spread)
        direction = contrast @ root
        estimate, se = float(contrast @ best), float(np.linalg.norm(direction))
        along, across = root @ direction / se, root @ null_space(direction[None, :])

        def deviate(errors: float) -> float:
            """The root of the likelihood ratio statistic, this many errors from the estimate."""
            value = self._firth.maximum(best + errors * along, across)[1]
            return math.sqrt(2 * min(max(self.penalised_llf - value, 0.0), 1e6))

        def limit(side: float) -> float:
            near, far = 0.0, z
            while deviate(side * far) < z:
                near, far = far, 1.5 * far
            return estimate + side * se * scipy.optimize.brentq(
                lambda e: deviate(side * e) - z, near, far, xtol=1e-8
            )

        return limit(-1), limit(1), float(chi2_pvalues(deviate(-estimate / se) ** 2, 1))
