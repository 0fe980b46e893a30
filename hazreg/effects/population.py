"""The people over whom curves are standardised, and how they vary from sample to sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError, warn
from ..data.units import Draw, SamplingUnits
from ..formula.observed import as_fitted, with_units
from ..formula.parser import parse_expression
from ..formula.rows import Accepts, Source
from ..formula.table import Table
from ..results import Results
from ..results.changing import changing_covariates
from .profiles import columns_of
from .subjects import opening_rows, require_fixed_covariates


@dataclass(frozen=True, eq=False)
class Population:
    table: pd.DataFrame
    """Complete covariates, a row per person."""
    weights: FloatArray
    size: float
    """How many people were observed."""
    note: str
    positions: IntArray | None = None
    """Where the people stand among the training rows, or None if they are others."""
    training: SamplingUnits | None = None
    """The units of all the training rows."""

    def weights_in(self, draw: Draw | None) -> FloatArray:
        """The training subjects count as often as they were drawn, and others stay as they are."""
        if draw is None or self.training is None:
            return self.weights
        drawn = draw.weight_of_rows(self.training.size) / self.training.weights_or_ones
        weights = self.weights * drawn[self.positions]
        if not weights.any():
            raise HazregError("A resample holds nobody with a weight above zero.")
        return weights

    def variance_of_mean(self, values: FloatArray) -> FloatArray:
        """Of the training subjects' weighted mean along the last axis, by linearisation."""
        assert self.training is not None
        units, share = self.training.take(self.positions), self.weights / self.weights.sum()
        influence = (values - (values @ share)[..., None]) * (share / units.weights_or_ones)
        totals = units.group_influences(influence.reshape(-1, units.size).T)
        return np.sum(totals**2, axis=0).reshape(values.shape[:-1])


def training_population(fit: Results, weights: Any, weight_type: str | None) -> Population:
    """The training subjects, with the fit's own weights unless others are given."""
    frame = fit.model_frame()
    own, first = frame.rows.units, opening_rows(frame.rows)
    mass = own.weights
    if weights is not None:
        mass = fit.observed(weights=weights, weight_type=weight_type or "sampling").weights
    size = own.repeats[first].sum()
    note = (
        f"Averaged over the {size:,.0f} training subjects{', with weights' * (mass is not None)}."
    )
    mass = np.ones(len(first)) if mass is None else mass[first]
    table = frame.table[list(fit.design.inputs)].take(first)
    return Population(table, mass, size, note, first, own)


def given_population(
    fit: Results, data: Any, group: dict[str, Any], weights: Any, weight_type: str | None, id: Any
) -> Population:
    """The subjects of `data` that are complete once put in a `group`, which they need not have."""
    design, whole = fit.design, Table(data)
    names = [name for name in design.inputs if name not in group]
    outcome = _follow_up_columns(fit, whole)
    table = columns_of(data, [*names, *outcome]).assign(**group)
    rows = design.rows(table, outcome=bool(outcome))
    if outcome and rows.y.entry is None:
        rows = design.rows(table)
    if not len(rows):
        raise HazregError("data has no row whose covariates are all present.")
    if weights is None:
        weights = as_fitted(design, "weights", whole)
    else:  # The type of a fixed population's weights changes no mean, so need not be stated.
        weight_type = weight_type or "sampling"
    if weights is None and fit.weight_type is not None and design.arguments.get("weights") is None:
        warn(
            "The model's weights came as an array, so the rows of data count equally. Pass weights "
            "for them, or leave data out to average over the weighted training subjects."
        )
    given = {
        "weights": weights,
        "weight_type": weight_type,
        "id": False if rows.outcome is None else id,
    }
    rows = with_units(design, rows, data, given, fit.unit_counts.weight_type or "sampling")
    table = table[rows.complete]
    if rows.outcome is not None:
        rows = replace(rows, origin=Source({}, table, None, Accepts(), partial=False))
        require_fixed_covariates("standardize", changing_covariates(design, rows), rows)
    first = opening_rows(rows)
    size = rows.units.repeats[first].sum()
    note = f"Averaged over the {size:,.0f} subjects of data, who are taken as a fixed population"
    note += ", with weights" * (weights is not None)
    note += f"; {rows.n_dropped:,} with missing values are left out" * bool(rows.n_dropped)
    people = table[list(design.inputs)].take(first)
    return Population(people, rows.weights_or_ones[first], size, f"{note}.")


def _follow_up_columns(fit: Results, table: Table) -> list[str]:
    """Those of the outcome, if `table` has them and one subject could have several rows."""
    if fit.training is not None and fit.training.y.entry is None:
        return []
    names = set(parse_expression(fit.design.response).names()) & set(fit.design.input_kinds)
    return sorted(names) if names <= set(table.names) else []
