"""The people over whom curves are standardised, and how they vary from sample to sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..data.units import Draw, SamplingUnits
from ..formula.arguments import Arguments
from ..formula.at_risk import find_at_risk
from ..formula.observed import (
    as_fitted,
    came_as_array,
    has_outcome,
    outcome_columns,
    require_restated,
    with_units,
)
from ..formula.rows import Accepts, Source
from ..formula.table import Table
from ..results import Results
from ..results.changing import changing_covariates, require_fixed_covariates
from ..results.dependence import opening_rows
from .profiles import columns_of


@dataclass(frozen=True, eq=False)
class Population:
    table: pd.DataFrame
    """Complete covariates, a row per person."""
    weights: FloatArray
    size: float
    """How many people were observed."""
    note: str
    sample: SamplingUnits | None = None
    """What the people stand for, or None if they are the whole population."""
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
        """Of the sample's weighted mean along the last axis, by linearisation."""
        assert self.sample is not None
        units, share = self.sample, self.weights / self.weights.sum()
        influence = (values - (values @ share)[..., None]) * (share / units.weights_or_ones)
        totals = units.group_influences(influence.reshape(-1, units.size).T)
        return np.sum(totals**2, axis=0).reshape(values.shape[:-1])


def training_population(fit: Results, weights: Any, weight_type: str | None) -> Population:
    """The training subjects, with the fit's own weights unless others are given."""
    frame = fit.model_frame()
    own, first = frame.rows.units, opening_rows(frame.rows)
    mass = own.weights if weights is None else None
    if weights is not None and weights is not False:
        mass = fit.observed(weights=weights, weight_type=weight_type or "sampling").weights
    size = own.repeats[first].sum()
    note = (
        f"Averaged over the {size:,.0f} training subjects{', with weights' * (mass is not None)}."
    )
    mass = np.ones(len(first)) if mass is None else mass[first]
    table = frame.table[list(fit.design.inputs)].take(first)
    return Population(table, mass, size, note, own.take(first), first, own)


def given_population(
    fit: Results, data: Any, group: dict[str, Any], fixed: bool | None, about_units: dict[str, Any]
) -> Population:
    """The subjects of `data` that are complete once put in a `group`, which they need not have.

    A table with the outcome's columns holds a study's subjects, who by default are a sample.
    """
    design, whole = fit.design, Table(data)
    weights, weight_type, id = (about_units[name] for name in ("weights", "weight_type", "id"))
    names = [name for name in design.inputs if name not in group]
    observed = has_outcome(design, data)
    fixed = not observed if fixed is None else options.flag("fixed", fixed)
    one_row_each = fit.training is not None and fit.training.follow_up.entry is None
    outcome = outcome_columns(design) if observed and not one_row_each else []
    table = columns_of(data, [*names, *outcome]).assign(**group)
    asked = find_at_risk(design, data, id, bool(outcome)).asked if observed else None
    rows = design.rows(table, outcome=bool(outcome), asked=asked)
    if outcome and rows.follow_up.entry is None:
        rows = design.rows(table, asked=asked)
    if not len(rows):
        raise HazregError("data has no row whose covariates are all present.")
    # Clusters matter only to the variance of a sample, and so do subjects with a single interval.
    unrelated = fixed and rows.outcome is None
    needed = {"weights": observed or not fixed, "id": not unrelated, "cluster": not fixed}
    require_restated(fit, about_units, [name for name in needed if needed[name]])
    if weights is None:
        weights = as_fitted(design, "weights", whole)
    elif fixed and weights is not False:  # Their type changes no mean, so need not be stated.
        weight_type = weight_type or "sampling"
    given = {
        "weights": weights,
        "weight_type": weight_type,
        "id": False if unrelated else id,
        "cluster": False if fixed else about_units["cluster"],
    }
    rows = with_units(design, rows, data, given, fit.unit_counts.weight_type or "sampling")
    table = table[rows.in_table]
    if rows.outcome is not None:
        rows = replace(rows, origin=Source({}, table, None, Accepts(), partial=False))
        require_fixed_covariates("standardize", changing_covariates(design, rows), rows)
    first = opening_rows(rows)
    inside = _within_subset(fit, whole)[rows.in_table][first] if observed else np.ones(1, bool)
    narrowed = inside.any() and not inside.all()
    first = first[inside] if narrowed else first
    size = rows.units.repeats[first].sum()
    note = f"Averaged over the {size:,.0f} subjects of data"
    note += " in the fit's subset" * bool(narrowed)
    note += ", who are taken as " + ("a fixed population" if fixed else "a sample")
    note += ", with weights" * (rows.weights is not None)
    note += f"; {rows.n_dropped:,} with missing values are left out" * bool(rows.n_dropped)
    people, sample = table[list(design.inputs)].take(first), rows.units.take(first)
    return Population(
        people, rows.weights_or_ones[first], size, f"{note}.", None if fixed else sample
    )


def _within_subset(fit: Results, table: Table) -> BoolArray:
    """The rows of `table` that meet the fit's `subset`, or all if it cannot be applied to them."""
    design, everyone = fit.design, np.ones(len(table.index), dtype=bool)
    if came_as_array(design, "subset"):
        if fit.training is not None and len(fit.training.index) < len(everyone):
            raise HazregError(
                "The model's subset came as an array, so it is unknown which rows of data belong "
                "to it. Leave data out to average over the subset, or pass it without the "
                "outcome's columns to average over all of it."
            )
        return everyone
    chosen = Arguments(table, design.functions or {}).subset(as_fitted(design, "subset", table))
    return everyone if chosen is None else chosen
