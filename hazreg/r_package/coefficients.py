"""Coefficients as R's methods lay them out. A fit to each transition has those of all its parts."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ..core.errors import HazregError


def has_coefficients(fit: Any) -> bool:
    return all(hasattr(part, "params") for part in _parts(fit).values())


def table(fit: Any, alpha: float | None = None) -> pd.DataFrame:
    """Under broom's names, with limits if `alpha` is given. Some fits have estimates alone."""
    tables = []
    for suffix, part in _estimated(fit).items():
        columns = {"estimate": part.params}
        if hasattr(part, "bse"):
            columns |= {"std.error": part.bse, "statistic": part.tvalues, "p.value": part.pvalues}
        if alpha is not None:
            limits = part.conf_int(alpha)
            columns |= {"conf.low": limits[0], "conf.high": limits[1]}
        tables.append(pd.DataFrame(columns).add_suffix(suffix, axis=0))
    return pd.concat(tables)


def estimates(fit: Any) -> pd.Series:
    return pd.concat([part.params.add_suffix(end) for end, part in _estimated(fit).items()])


def summary_table(fit: Any) -> pd.DataFrame:
    """The columns of survival's ``summary(fit)$coefficients``."""
    found, first = table(fit), next(iter(_parts(fit).values()))
    columns = {"coef": found["estimate"]}
    if hasattr(first.imputed_fits[0], "hazard_ratios"):
        with np.errstate(over="ignore"):
            columns["exp(coef)"] = np.exp(found["estimate"])
    if "std.error" in found:
        columns["se(coef)"] = found["std.error"]
        models = getattr(fit, "fits", [fit])
        if getattr(first, "robust", False) and hasattr(models[0], "naive_covariance"):
            naive = np.sqrt(np.concatenate([each.naive_covariance.diagonal() for each in models]))
            columns |= {"se(coef)": naive, "robust se": found["std.error"]}
        statistic = first.tvalues.name
        is_wald = first.pvalues.name == f"P>|{statistic}|"
        columns[statistic] = found["statistic"]
        columns[f"Pr(>|{statistic}|)" if is_wald else "Pr(>Chi)"] = found["p.value"]
    return pd.DataFrame(columns)


def covariance(fit: Any) -> pd.DataFrame:
    """The likelihood is a product over transitions, so model-based estimates are uncorrelated."""
    first, *others = parts = list(_having(fit, "cov_params", "covariance matrix"))
    if others and getattr(first, "robust", True):
        raise HazregError(
            "The covariances between transitions were not estimated. Ask for one transition, as "
            "in vcov(fit[1])."
        )
    names = estimates(fit).index
    return pd.DataFrame(block_diag(*(part.cov_params() for part in parts)), names, names)


def likelihood(fit: Any) -> dict[str, Any]:
    """With its effective degrees of freedom, and the sample size of the model's own BIC."""
    parts = _having(fit, "df_model", "likelihood")
    # From the AIC, because df_model may leave out an intercept.
    df, size = round(sum(part.aic / 2 + part.llf for part in parts), 8), fit.nobs
    if len(parts) > 1:
        size = fit.unit_counts.n_subjects or size
    elif df > 0:
        size = np.exp((parts[0].bic - parts[0].aic) / df + 2)
    return {"value": sum(part.llf for part in parts), "df": df, "nobs": size}


def _parts(fit: Any) -> dict[str, Any]:
    """What holds the coefficients, by the suffix that survival gives their names."""
    if hasattr(fit, "params") or not hasattr(fit, "fits"):
        return {"": fit}
    return {f"_{a + 1}:{b + 1}": fit.fits[k] for k, (a, b) in enumerate(fit.space.transitions)}


def _estimated(fit: Any) -> dict[str, Any]:
    if not has_coefficients(fit):
        reason = f", because {fit.unlike}" if getattr(fit, "unlike", "") else ""
        raise HazregError(f"This {fit.model_name} model has no coefficients{reason}.")
    return _parts(fit)


def _having(fit: Any, member: str, what: str) -> list[Any]:
    parts = list(_estimated(fit).values())
    if not hasattr(parts[0], member):
        raise HazregError(f"This {fit.model_name} model has no {what}.")
    return parts
