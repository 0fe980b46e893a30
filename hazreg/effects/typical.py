"""The people whom a model was fitted to, and their typical covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import HazregError, listing
from ..formula import Design
from ..numerics.weighting import quantile_positions, weighted_quantiles
from ..results import Results
from ..results.dependence import opening_rows
from .profiles import check_covariate, columns_of, plain, read_profile

_AROUND_HALF = (0.5, 0.5 + 2e-10)


def held_values(fit: Results, named: Sequence[str], at: Any) -> dict[str, Any]:
    """Values for the covariates that are not `named`: from `at`, or else typical of training."""
    others = [name for name in fit.design.inputs if name not in named]
    if at is not None and not isinstance(at, Mapping | pd.Series):
        table = columns_of(at, others)
        return {name: typical(fit.design, table[name], None) for name in others}
    given = {} if at is None else read_profile(at, "at")
    for name in given:
        if check_covariate(fit, name, "at") in named:
            raise HazregError(f"{name!r} is being compared, so at cannot hold it fixed.")
    lacking = [name for name in others if name not in given]
    if lacking and fit.training is None:
        raise HazregError(
            f"A saved model holds no rows from which to take typical values of {listing(lacking)}. "
            f"Pass them, as in at={{{lacking[0]!r}: ...}}, or pass a table of patients as at."
        )
    if lacking:
        table, weights = training_people(fit)
        given |= {name: typical(fit.design, table[name], weights) for name in lacking}
    return {name: given[name] for name in others}


def training_people(fit: Results) -> tuple[pd.DataFrame, FloatArray]:
    """The covariates of the training subjects at entry, and their weights."""
    frame = fit.model_frame()
    first, table = opening_rows(frame.rows), frame.table
    weights = frame.rows.weights_or_ones[first]
    return table if len(first) == len(table) else table.take(first), weights


def modifiers(design: Design, inputs: Sequence[str]) -> list[str]:
    """The other data columns that share a term of the formula with one of `inputs`."""
    terms = (
        [name for variable in variables for name in design.variables[variable].inputs]
        for label, variables in design.term_variables.items()
        if label not in design.labels_of("ridge")  # Its covariates only share a penalty.
    )
    partners = (name for term in terms if not set(term).isdisjoint(inputs) for name in term)
    return [name for name in dict.fromkeys(partners) if name not in inputs]


def distinct_values(design: Design, column: pd.Series) -> list[Any]:
    """Ascending, or in the order of the model's levels, so that its reference comes first."""
    values = [plain(value) for value in column.dropna().drop_duplicates().sort_values()]
    for variable in design.variables.values():
        levels = variable.levels or ()
        if variable.inputs == (column.name,) and {str(v) for v in values} <= set(levels):
            return sorted(values, key=lambda value: levels.index(str(value)))
    return values


def is_categorical(design: Design, column: pd.Series) -> bool:
    """Whether a value between two of the column's would mean nothing."""
    if design.input_kinds.get(str(column.name)) != "number":
        return True
    factors = [v.levels for v in design.variables.values() if v.levels and column.name in v.inputs]
    most = max([2, *map(len, factors)])
    values = column.to_numpy()
    first = values[: 100 * most]  # It usually has more values than that already.
    return all(len(pd.unique(part[pd.notna(part)])) <= most for part in (first, values))


def typical(design: Design, column: pd.Series, weights: FloatArray | None) -> Any:
    """The median of numbers and dates, and the commonest of anything else, both by weight."""
    if column.array.isna().all():
        raise HazregError(f"at holds no value of {column.name!r}.")
    dates = design.input_kinds.get(str(column.name)) == "date"
    commonest = not dates and is_categorical(design, column)
    if not commonest and pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(float, na_value=np.nan)
        known = ~np.isnan(numbers)
        if weights is None or weights.min() == weights.max():
            return float(np.median(numbers[known]))
        return float(weighted_quantiles(numbers[known], weights[known], _AROUND_HALF).mean())
    codes, values = pd.factorize(column, sort=True)
    mass = np.bincount(codes + 1, weights)[1:].astype(float)  # A missing value has the code -1.
    return plain(values[mass.argmax() if commonest else quantile_positions(mass, 0.5)])
