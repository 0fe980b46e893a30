"""Fitting a formula's penalised terms in any model, and what a summary says about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy  # It loads scipy.optimize, which is slow to import, on first use.

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..formula import Design
from ..formula.penalties import PenalisedTerm, penalised_terms
from ..formula.syntax import quote_name
from ..numerics.newton import COLLINEAR, Derivatives, newton_step
from ..numerics.penalised import PenalisedFit, Penalty, maximise_penalised
from ..numerics.significance import wald_statistic
from .anova import effective_tests
from .coefficients import CoefficientResults

_LOG_VARIANCES = np.arange(-12.0, 9.0, 2.0)
"""Where AIC is first tried, relative to the variance at which penalty and data weigh alike."""
_DF_TOLERANCE = 1e-6


def balanced_penalty(terms: Sequence[PenalisedTerm], information: FloatArray) -> FloatArray:
    """A penalty about as large as the `information`, to tell which columns are determined."""
    penalty = np.zeros_like(information)
    for term in terms:
        penalty[np.ix_(term.columns, term.columns)] = term.square / _balance(term, information)
    return penalty


def _balance(term: PenalisedTerm, information: FloatArray) -> float:
    own = term.matrix.diagonal() if term.matrix.ndim == 2 else term.matrix
    return float(own.sum() / (np.abs(information.diagonal()[term.columns]).sum() or 1.0))


def fit_terms(
    likelihood: Callable[[FloatArray], Derivatives],
    start: FloatArray,
    terms: Sequence[PenalisedTerm],
    estimable: BoolArray,
    at_start: Derivatives | None = None,
    after: PenalisedFit | None = None,
) -> PenalisedFit:
    """Maximise the penalised likelihood, with each weight fixed, or chosen by df or by AIC.

    Coefficients that are not `estimable` keep their start. The search for the weights starts from
    those of the fit `after`.
    """
    # The data's rounding error must not pass for information. A penalty's own is far above that.
    informed = estimable.copy()
    for term in terms:
        informed[term.columns] = True

    def derivatives(coefficients: FloatArray, known: Derivatives | None = None) -> Derivatives:
        loglik, score, information = known or likelihood(coefficients)
        if not np.isfinite(loglik):
            return loglik, score, information
        return loglik, score, information * np.outer(informed, informed)

    at_start = derivatives(start, at_start)
    loglik, _, information = at_start
    if not len(start):  # A frailty alone. LAPACK complains of empty matrices.
        return PenalisedFit(
            start, loglik, information, information, information, informed, start, 0, True
        )
    for term in terms:
        _require_enough_values(term, information)
    balances = [_balance(term, information) for term in terms]
    guesses = balances if after is None else after.variances.tolist()
    variances = [1 / t.weight if t.weight else v for t, v in zip(terms, guesses, strict=True)]

    def fit(origin: FloatArray, known: Derivatives | None = None) -> PenalisedFit:
        pairs = zip(terms, variances, strict=True)
        penalties = [Penalty(t.columns, variance, t.matrix, t.df) for t, variance in pairs]
        return maximise_penalised(
            derivatives, origin, penalties, df_tolerance=_DF_TOLERANCE, at_start=known
        )

    def aic(log_variance: float, k: int) -> float:
        variances[k] = balances[k] * np.exp(log_variance)
        trial = fit(found.coefficients, at_found)
        return 2 * (trial.edf.sum() - trial.loglik)

    found = fit(start, at_start)
    by_aic = [k for k, term in enumerate(terms) if term.weight is None and term.df is None]
    for k in by_aic * min(len(by_aic), 3):
        at_found = derivatives(found.coefficients)
        # AIC often has several minima, so a grid comes first.
        best = min(_LOG_VARIANCES, key=lambda log_variance: aic(log_variance, k))
        search = scipy.optimize.minimize_scalar(
            aic, None, (best - 2, best + 2), (k,), options={"xatol": 0.01}
        )
        variances[k] = balances[k] * np.exp(search.x)
        found = fit(found.coefficients, at_found)
    return found


def _require_enough_values(term: PenalisedTerm, information: FloatArray) -> None:
    block = information[np.ix_(term.columns, term.columns)]
    most = wald_statistic(np.zeros(len(block)), block, 1e-9)[1]
    if term.df is not None and most <= term.df:
        raise HazregError(
            f"The data can give {term.label} at most {most} degrees of freedom, because its "
            "variables take too few different values, or one of them is extreme. Ask for a "
            "smaller df, use factor(), or correct that value."
        )


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """What the penalties did."""

    df: FloatArray
    """The effective degrees of freedom of each coefficient."""
    thetas: dict[str, float]
    """The weight of each term's penalty, on the scale of its argument theta."""

    @classmethod
    def of(cls, found: PenalisedFit, terms: Sequence[PenalisedTerm]) -> Self:
        pairs = zip(terms, found.variances.tolist(), strict=True)
        return cls(found.edf, {term.label: term.theta(1 / variance) for term, variance in pairs})

    def tests(self, fit: CoefficientResults, first: int = 0) -> pd.DataFrame:
        """Wald's test of each term of `fit`, whose design starts at its coefficient `first`.

        A spline is also split into its best straight line, and its departure from that.
        """
        coefficients, covariance = np.nan_to_num(fit.coefficients), np.nan_to_num(fit.covariance)
        splines = {t.label: t for t in penalised_terms(fit.design) if t.spacing is not None}
        tests, slopes = {}, {}
        for label, columns in fit.design.terms.items():
            own = np.array(columns) + first
            b, v, df = coefficients[own], covariance[np.ix_(own, own)], self.df[own].sum()
            tests[label] = wald_statistic(b, v)[0], df
            if label in splines:
                slope, se = _line(splines[label], b, v)
                slopes[f"{label}, linear"] = slope, se
                tests[f"{label}, linear"] = (slope / se) ** 2, 1.0
                tests[f"{label}, nonlinear"] = max(tests[label][0] - (slope / se) ** 2, 0.0), df - 1
        table = effective_tests(tests)
        if self.thetas:
            table["theta"] = pd.Series(self.thetas, dtype=float)
        if slopes:
            table = table.join(pd.DataFrame(slopes, ["slope", "std err"]).T)
        return table

    def notes(self, tests: pd.DataFrame) -> list[str]:
        """For a summary, from the table of `tests`."""
        if not self.thetas:
            return []
        notes = [
            "Penalised terms have effective degrees of freedom. Their standard errors allow for "
            "the bias of the penalty, but take its weight as known."
        ]
        for label, theta in self.thetas.items():
            notes.append(f"{label} has theta {theta:.4g}.")
            if (line := f"{label}, linear") in tests.index:
                slope, se = tests.loc[line, ["slope", "std err"]]
                notes[-1] += f" Its linear part has the slope {slope:.4g} (std err {se:.4g})."
        return notes


def curvature_pvalue(design: Design, tests: pd.DataFrame, variable: str) -> float:
    """That of the nonlinear part, if a data column enters the model as one pspline() of itself."""
    own = [
        label
        for label, names in design.term_variables.items()
        if any(variable in design.variables[name].inputs for name in names)
    ]
    if len(own) != 1 or (row := f"{own[0]}, nonlinear") not in tests.index:
        return np.nan
    of_itself = design.variables[own[0]].stem == f"ps({quote_name(variable)})"
    return float(tests.loc[row, "P>chi2"]) if of_itself else np.nan


def with_tests_of_terms(
    tables: Mapping[str, pd.DataFrame], design: Design, tests: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """A summary's `tables`. A penalised spline's coefficients mean nothing one by one."""
    hidden = [
        design.columns[j] for term in penalised_terms(design) for j in term.columns if term.spacing
    ]
    shown = {title: table.drop(hidden) if hidden else table for title, table in tables.items()}
    return shown | {"Wald tests of terms": tests[["chi2", "df", "P>chi2"]]}


def _line(term: PenalisedTerm, b: FloatArray, v: FloatArray) -> tuple[float, float]:
    """As in R, the generalised least-squares slope of the coefficients, and its error."""
    assert term.spacing is not None
    whitener = newton_step(v, b, COLLINEAR)[0]
    line = whitener @ np.c_[np.ones(len(b)), np.arange(len(b)) * term.spacing]
    slope = np.linalg.pinv(line)[1]
    return float(slope @ whitener @ b), float(np.linalg.norm(slope))
