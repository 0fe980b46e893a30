"""The subjects behind a fit's rows: how they are declared, and whether their covariates change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import HazregError, listing
from ..inference import CoefficientResults
from ..results import RegressionResults, Results, check_model
from ..results.changing import changing_covariates
from ..results.states import TransitionResults


def declared(fit: Results, function: str, interval: str | None, **about_units: Any) -> Results:
    """`fit`, had it been given these `weights`, `weight_type`, `id` and `cluster`.

    New weights change the estimates. Subjects and clusters change only the intervals, so a fit
    whose intervals come from resampling is not repeated for them.
    """
    check_model(fit, function)
    given = {name: value for name, value in about_units.items() if value is not None}
    if not given:
        return fit
    own, rows = fit.rows().units, fit.model_frame(**given).rows
    new = rows.units
    reweighted = not np.array_equal(own.weights_or_ones, new.weights_or_ones)
    reweighted |= own.is_sampling != new.is_sampling
    resampled = (fit.selects_terms and interval != "wald") or is_nonparametric_regression(fit)
    if reweighted or not resampled or len(fit.imputed_fits) > 1:
        return fit.refit(**given)
    changing = dict.fromkeys((*fit.changing, *changing_covariates(fit.design, rows)))
    return replace(fit, training=rows, changing=tuple(changing))


def is_nonparametric_regression(fit: Results) -> bool:
    """Whether it is a regression with no coefficients, such as a forest or a network."""
    one = fit.imputed_fits[0]
    one = one.fits[0] if isinstance(one, TransitionResults) else one
    return isinstance(one, RegressionResults) and not isinstance(one, CoefficientResults)


def require_stated_modifiers(fit: Results, modifiers: Sequence[str], at: Any) -> None:
    """A modifier that changes over time, such as a period of follow-up, has no typical value."""
    stated = at if isinstance(at, Mapping | pd.Series) else ()
    if unstated := [name for name in modifiers if name in fit.changing and name not in stated]:
        raise HazregError(
            f"This hazard ratio depends on {listing(unstated)}, which changes during follow-up. "
            f"Say at which value, as in at={{{unstated[0]!r}: ...}}."
        )
