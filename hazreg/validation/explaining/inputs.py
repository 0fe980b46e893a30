"""The raw columns that a fit reads, and its predictions once they have been changed."""

from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...formula import Rows
from ...results import Results
from ...results.dependence import first_rows, input_table
from ...results.states import cause_curves


def inputs_of(fit: Results, rows: Rows, data: Any) -> pd.DataFrame:
    """The covariates of the complete `rows` that were read from `data`, or of the training rows."""
    if not fit.design.inputs:
        raise HazregError(f"The model {fit.formula} has no covariates to explain.")
    if data is None:
        return input_table(fit.design, rows.source, np.arange(len(rows)))
    return input_table(fit.design, data, np.flatnonzero(rows.in_table))


def population(
    fit: Results, data: Any, about_units: dict[str, Any]
) -> tuple[pd.DataFrame, FloatArray]:
    """The covariates of each subject's first row, and the subject's share of a mean."""
    if data is None and len(fit.imputed_fits) > 1:  # Each completed table has an equal share.
        tables, shares = zip(
            *(population(f, None, about_units) for f in fit.imputed_fits), strict=True
        )
        return pd.concat(tables, ignore_index=True), np.concatenate(shares) / len(shares)
    rows = fit.observed(data, outcome=False, **about_units)
    units = rows.units
    if data is None:
        units.require_subjects("A mean over subjects")
    first = first_rows(fit.design, rows, data)
    first = first[units.weights_or_ones[first] > 0]
    if not len(first):
        raise HazregError("There is no complete row to average over.")
    weights = units.weights_or_ones[first]
    return inputs_of(fit, rows, data).take(first), weights / weights.sum()


def survival_at(fit: Results, rows: Rows, cause: str | None, times: FloatArray) -> FloatArray:
    """Survival, or one minus the cumulative incidence of `cause`: a column for each time."""
    if fit.time_periods:
        raise HazregError(
            f"{fit.time_periods[0]} marks periods of follow-up, so the model predicts no curves."
        )
    return cause_curves(fit, rows, cause).evaluate("survival", times[None, :])
