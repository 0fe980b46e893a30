"""Coefficients as R's methods lay them out. A fit to each transition has those of all its parts."""

from collections.abc import Callable
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from scipy.linalg import block_diag

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..inference import CoefficientResults
from ..inference.coefficients import HasProfileLikelihood
from ..results import Results, TransitionResults
from .convert import Matrix


@runtime_checkable
class HasEstimates(Protocol):
    """Coefficients, with or without standard errors. The lasso's have none."""

    coefficients: FloatArray


@runtime_checkable
class HasHazardRatios(Protocol):
    """Coefficients that are log hazard ratios."""

    def hazard_ratios(self, alpha: float) -> Any: ...


@runtime_checkable
class HasTwoCovariances(Protocol):
    """A fit that keeps the inverse of the information beside any sandwich."""

    robust: bool
    naive_covariance: FloatArray


def has_coefficients(fit: Any) -> bool:
    return all(isinstance(part, HasEstimates) for part in _parts(fit).values())


def estimates(fit: Any) -> Matrix:
    parts = {suffix: part.params for suffix, part in _estimated(fit).items()}
    names = [name + suffix for suffix, params in parts.items() for name in params.index.tolist()]
    return Matrix.of(names, {"estimate": np.concatenate([p.to_numpy() for p in parts.values()])})


def table(fit: Any, level: float | None = None) -> Matrix:
    """Under broom's names, with limits if `level` is given. Some fits have estimates alone."""
    found = estimates(fit)
    columns = {"estimate": found.values[:, 0]}
    if _has_errors(fit):
        errors = _joined(fit, lambda part: part.bse)
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= {"std.error": errors, "statistic": columns["estimate"] / errors}
        columns["p.value"] = _joined(fit, lambda part: part.pvalues)
    if level is not None:
        columns["conf.low"], columns["conf.high"] = _limits(fit, level)
    return Matrix.of(found.rows, columns)


def summary_tables(fit: Any, level: float) -> dict[str, Matrix]:
    """The `coefficients` and `conf.int` of survival's ``summary(fit)``."""
    found, first = table(fit), next(iter(_parts(fit).values()))
    estimate, *inference = found.values.T
    columns, tables = {"coef": estimate}, {}
    if isinstance(first.imputed_fits[0], HasHazardRatios):
        with np.errstate(over="ignore"):
            ratios = np.exp([estimate, -estimate, *_limits(fit, level)])
        share = np.format_float_positional(level, min_digits=2).lstrip("0")
        headings = ("exp(coef)", "exp(-coef)", f"lower {share}", f"upper {share}")
        columns["exp(coef)"], tables["conf.int"] = ratios[0], Matrix(ratios.T, found.rows, headings)
    if inference:
        columns["se(coef)"], statistic, pvalue = inference
        models: Any = fit.fits if isinstance(fit, TransitionResults) else (fit,)
        if sandwiched := [each for each in models if _is_robust(each)]:
            naive = np.concatenate([each.naive_covariance.diagonal() for each in sandwiched])
            columns |= {"se(coef)": np.sqrt(naive), "robust se": inference[0]}
        letter = "t" if first.use_t else "z"
        columns[letter] = statistic
        is_profile = isinstance(first, HasProfileLikelihood)
        columns["Pr(>Chi)" if is_profile else f"Pr(>|{letter}|)"] = pvalue
    return {"coefficients": Matrix.of(found.rows, columns)} | tables


def covariance(fit: Any) -> Matrix:
    """The likelihood is a product over transitions, so model-based estimates are uncorrelated."""
    first, *others = parts = _with_errors(fit, "covariance matrix")
    if others and (_is_robust(first) or not isinstance(first, HasTwoCovariances)):
        raise HazregError(
            "The covariances between transitions were not estimated. Ask for one transition, as "
            "in vcov(fit[1])."
        )
    names = estimates(fit).rows
    return Matrix(block_diag(*(part.cov_params() for part in parts)), names, names)


def likelihood(fit: Any) -> dict[str, Any]:
    """With its effective degrees of freedom, and the sample size of the model's own BIC."""
    parts = _with_errors(fit, "likelihood")
    # From the AIC, because df_model may leave out an intercept.
    df, size = round(sum(part.aic / 2 + part.llf for part in parts), 8), fit.nobs
    if len(parts) > 1:
        size = fit.unit_counts.n_subjects or size
    elif df > 0:
        size = np.exp((parts[0].bic - parts[0].aic) / df + 2)
    return {"value": sum(part.llf for part in parts), "df": df, "nobs": size}


def _parts(fit: Any) -> dict[str, Any]:
    """What holds the coefficients, by the suffix that survival gives their names."""
    if isinstance(fit, CoefficientResults) or not isinstance(fit, TransitionResults):
        return {"": fit}
    return {f"_{a + 1}:{b + 1}": fit.fits[k] for k, (a, b) in enumerate(fit.space.transitions)}


def _estimated(fit: Any) -> dict[str, Any]:
    if not has_coefficients(fit):
        is_pooled = isinstance(fit, Results) and len(fit.imputed_fits) > 1
        reason = f", because {cast(Any, fit).unlike}" if is_pooled else ""
        raise HazregError(f"This {fit.model_name} model has no coefficients{reason}.")
    return _parts(fit)


def _joined(fit: Any, values_of: Callable[[Any], Any]) -> FloatArray:
    return np.concatenate([values_of(part).to_numpy() for part in _estimated(fit).values()])


def _limits(fit: Any, level: float) -> FloatArray:
    return _joined(fit, lambda part: part.conf_int(alpha_of(level))).T


def alpha_of(level: float) -> float:
    """1 - 0.95 is not 0.05, at which a saved fit keeps its profile-likelihood intervals."""
    return round(1 - options.fraction("The confidence level", level), 14)


def _is_robust(fit: Any) -> bool:
    return isinstance(fit, HasTwoCovariances) and fit.robust


def _has_errors(fit: Any) -> bool:
    return all(isinstance(part, CoefficientResults) for part in _estimated(fit).values())


def _with_errors(fit: Any, what: str) -> list[Any]:
    if not _has_errors(fit):
        raise HazregError(f"This {fit.model_name} model has no {what}.")
    return list(_parts(fit).values())
