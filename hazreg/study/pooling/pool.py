"""`pool`: Rubin's rules for the fits to several completed tables."""

from collections.abc import Iterable
from typing import Any

from ...core import options
from ...core.errors import HazregError, listing
from ...results import Results, StateResults, check_model
from .results import PooledResults, pooled_results


def pool(fits: Iterable[Results], *, df: float | None = None) -> PooledResults:
    """Combine the fits of a model to multiply imputed tables, by Rubin's rules.

    Curves and effects are pooled for any model. Coefficients are pooled where they mean the same
    in every fit, which they do not if each has knots or selected terms of its own.

    Args:
        fits: A fit to each completed table, whether `impute` or another program made them.
        df: The degrees of freedom had no value been missing, as mice's ``dfcom``. By default the
            events less the coefficients of a Cox model, and otherwise the subjects less the
            coefficients; at most the number of clusters less one.

    Returns:
        A fit with `predict`, `summary` and `save`, which the functions for effects take. With
        pooled coefficients it has `params`, `bse`, `pvalues`, `conf_int`, `wald_test`,
        `wald_test_terms` and `missing_information`.

    Examples:
        >>> import hazreg
        >>> formula = "Surv(time, status == 2) ~ age + log(bili) + log(copper)"
        >>> imputed = hazreg.impute(formula, hazreg.datasets.load("pbc"), seed=1)
        >>> pooled = hazreg.pool([hazreg.coxph(formula, table) for table in imputed])
        >>> pooled.nobs, float(pooled.params["age"].round(2))
        (418, 0.04)

    References:
        Rubin (1987), Multiple Imputation for Nonresponse in Surveys. Barnard and Rubin (1999),
        Small-sample degrees of freedom with multiple imputation. Biometrika 86.
    """
    if isinstance(fits, Results) or not isinstance(fits, Iterable):
        raise HazregError("pool needs a list of fits, one to each completed table.")
    members: list[Any] = list(fits)
    for fit in members:
        check_model(fit, "pool")
        if len(fit.imputed_fits) > 1:
            raise HazregError("One of the fits is pooled already. Pass its imputed_fits.")
    if len(members) < 2:
        raise HazregError(
            f"pool needs the fits to at least 2 completed tables, not {len(members)}."
        )
    shared = {
        "model": [fit.model_name for fit in members],
        "outcome": ["".join(fit.design.response.split()) for fit in members],
        "cause": [fit.only_cause for fit in members],
        "first entry": [fit.first_entry for fit in members],
        "type of weights": [fit.weight_type for fit in members],
        "transitions": [fit.space.labels for fit in members if isinstance(fit, StateResults)],
    }
    for what, values in shared.items():
        if len(distinct := dict.fromkeys(values)) > 1:
            raise HazregError(
                f"Fits that are pooled must share their {what}, but have {listing(distinct)}."
            )
    return pooled_results(
        members, df if df in (None, float("inf")) else options.number("df", df, 1)
    )
