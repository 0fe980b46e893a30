"""The residuals of a Cox model, as labelled tables. All take time linear in the rows."""

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray
from ...formula import ModelFrame
from ...results import per_row
from .likelihood import PartialLikelihood

RESIDUALS = ("martingale", "deviance", "score", "dfbeta", "dfbetas", "schoenfeld", "scaledsch")


def residual_table(
    frame: ModelFrame,
    likelihood: PartialLikelihood,
    coefficients: FloatArray,
    naive_covariance: FloatArray,
    type: str,
    weighted: bool,
) -> pd.Series | pd.DataFrame:
    """Those of one of the `RESIDUALS`. A coefficient that is not estimable is NaN."""
    design, rows = frame
    sets, state = likelihood.sets, likelihood.at(np.nan_to_num(coefficients))
    weights = rows.units.scaled_weights if weighted else np.ones(len(rows))
    covariance = np.nan_to_num(naive_covariance)
    if type in ("martingale", "deviance"):
        event, expected = rows.y.event, sets.unsorted(state.expected)
        values = _deviance(event, expected) if type == "deviance" else event - expected
        return per_row(rows, values * weights, type)
    if type in ("score", "dfbeta", "dfbetas"):
        values = likelihood.score_sums(state, weights, None)
        if type == "dfbetas":
            covariance = covariance / np.sqrt(np.diag(naive_covariance))
        return per_row(rows, values if type == "score" else values @ covariance, design.columns)

    events = sets.order.rows[sets.event_rows]
    order = np.lexsort((events, sets.for_events(sets.event_ties)))
    values = (likelihood.schoenfeld(state) * weights[events, None])[order]
    if type == "scaledsch":
        values = values @ covariance * (rows.units.repeats @ rows.y.event) + coefficients
    index = pd.Index(sets.order.time[sets.event_rows], name="time")
    if rows.strata is not None:
        strata = pd.Categorical.from_codes(rows.strata[events], list(design.strata_levels))
        index = pd.MultiIndex.from_arrays([strata, index], names=["strata", "time"])
    return pd.DataFrame(values, index, list(design.columns), copy=False)


def _deviance(event: BoolArray, expected: FloatArray) -> FloatArray:
    martingale = event - expected
    with np.errstate(divide="ignore"):
        half = -martingale - np.log(np.where(event, expected, 1.0))
    return np.sign(martingale) * np.sqrt(2 * np.maximum(half, 0.0))
