"""Covariate profiles: completing those that users give, and predicting them from any refit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import FloatArray, IntArray
from ..curves import Distributions
from ..errors import HazregError, listing, suggestion
from ..formula import Design, Rows
from ..formula.table import Table
from ..refitting import subject_codes
from ..results import Results


@dataclass(frozen=True, eq=False)
class Profiles:
    """Complete rows of covariates, with their design matrix under the original fit."""

    table: pd.DataFrame
    design: Design
    rows: Rows

    @classmethod
    def of(cls, fit: Results, table: pd.DataFrame) -> "Profiles":
        rows = fit.design.rows(table)
        if not rows.complete.all():
            first = table.iloc[rows.complete.argmin()].to_dict()
            raise HazregError(f"The formula gives a missing value for {described(first)}.")
        return cls(table, fit.design, rows)

    def distributions(self, fit: Results, chosen: IntArray | None = None) -> Distributions:
        """Under `fit`, which may have learnt other knots or levels from its resample."""
        if fit.design is self.design or _codes_alike(fit.design, self.design):
            everyone = fit.distributions(self.rows)
            return everyone if chosen is None else everyone.take(chosen)
        table = self.table if chosen is None else self.table.take(chosen)
        return fit.distributions(Profiles.of(fit, table).rows)

    def differing_columns(self) -> list[str]:
        """The design columns that are not the same in every profile."""
        differs = (self.rows.x != self.rows.x[:1]).any(axis=0)
        return [self.design.columns[j] for j in np.flatnonzero(differs)]


def check_covariate(fit: Results, name: object, argument: str) -> str:
    if not isinstance(name, str) or name not in fit.design.inputs:
        raise HazregError(
            f"{argument} names {name!r}, which is not a covariate of the model. "
            + suggestion(name, fit.design.inputs)
        )
    return name


def read_profile(given: Any, argument: str) -> dict[str, Any]:
    """One value for each name, from a dict, a Series or a table with one row."""
    if isinstance(given, pd.DataFrame) and len(given) == 1:
        given = given.to_dict("records")[0]
    if not isinstance(given, Mapping | pd.Series):
        raise HazregError(
            f"{argument} must map variables to values, such as {{'age': 60}}, or be one row of "
            f"the data; not {type(given).__name__}."
        )
    for name, value in given.items():
        if pd.api.types.is_list_like(value):
            raise HazregError(f"{argument} must give one value for {name!r}, not {value!r:.60}.")
    return {str(name): _plain(value) for name, value in given.items()}


def held_values(fit: Results, named: Sequence[str], at: Any, id: Any) -> dict[str, Any]:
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
        table, weights = training_people(fit, id)
        given |= {name: typical(fit.design, table[name], weights) for name in lacking}
    return {name: given[name] for name in others}


def training_table(fit: Results) -> pd.DataFrame:
    source = fit.rows().source
    assert source is not None
    return source


def training_people(fit: Results, id: Any) -> tuple[pd.DataFrame, FloatArray]:
    """A row for each training subject, as far as they can be told apart, and their weights."""
    rows = fit.rows()
    first = first_rows(rows, subject_codes(rows, id) if id is not None or rows.labels else None)
    table = training_table(fit)
    return table if len(first) == len(rows) else table.take(first), rows.weights_or_ones[first]


def first_rows(rows: Rows, codes: IntArray | None) -> IntArray:
    """One row for each person, where follow-up may be split over several."""
    y = rows.y
    if y.entry is None or codes is None:
        return np.arange(len(rows))
    order = np.lexsort((y.entry, codes))
    same = codes[order][1:] == codes[order][:-1]
    if (y.entry[order][1:] >= y.time[order][:-1])[same].all():
        return np.sort(order[np.r_[True, ~same]])
    # Rows overlap, so a code is a cluster of people, whose later rows begin where another ends.
    starts, stops = (pd.MultiIndex.from_arrays([codes, time]) for time in (y.entry, y.time))
    return np.flatnonzero(~starts.isin(stops))


def columns_of(data: Any, names: Sequence[str]) -> pd.DataFrame:
    """Some columns of any kind of table that a formula accepts."""
    table = Table(data)
    return pd.DataFrame({name: table.column(name).array for name in names}, index=table.index)


def distinct_values(design: Design, column: pd.Series) -> list[Any]:
    """Ascending, or in the order of the model's levels, so that its reference comes first."""
    values = [_plain(value) for value in column.dropna().drop_duplicates().sort_values()]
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
    return bool(column.nunique() <= max([2, *map(len, factors)]))


def described(profile: Mapping[str, Any], most: int = 12) -> str:
    parts = [f"{name} = {label(value)}" for name, value in profile.items()]
    return ", ".join(parts[:most]) + f" and {len(parts) - most} more" * (len(parts) > most)


def label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def typical(design: Design, column: pd.Series, weights: FloatArray | None) -> Any:
    """The median of numbers and dates, and the commonest of anything else, both by weight."""
    codes, values = pd.factorize(column, sort=True)
    mass = np.bincount(codes + 1, weights)[1:]  # A missing value has the code -1.
    if not len(mass):
        raise HazregError(f"at holds no value of {column.name!r}.")
    dates = design.input_kinds.get(str(column.name)) == "date"
    if is_categorical(design, column) and not dates:
        return _plain(values[mass.argmax()])
    share = np.cumsum(mass) / mass.sum()
    middle = np.searchsorted(share, [0.5 - 1e-12, 0.5 + 1e-12])
    if not pd.api.types.is_numeric_dtype(column):
        return values[middle[0]]
    return float(values.to_numpy(float)[middle].mean())


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _codes_alike(one: Design, other: Design) -> bool:
    learnt = bool(one.learnt or other.learnt)
    return not learnt and (one.variables, one.strata_levels) == (
        other.variables,
        other.strata_levels,
    )
