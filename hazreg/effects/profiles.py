"""Covariate profiles: completing those that users give, and predicting them from any refit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import FloatArray, IntArray
from ..continuation import seem_continued
from ..curves import Distributions, SurvivalCurves
from ..errors import HazregError, listing, suggestion
from ..formula import Design, Rows
from ..formula.table import Table
from ..inference import CoefficientResults
from ..refitting import subject_codes
from ..results import RegressionResults, Results
from ..weighting import quantile_positions, weighted_quantiles

_RISK_PERCENTILES = (10, 50, 90)
_AROUND_HALF = (0.5, 0.5 + 2e-10)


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
        if _codes_alike(fit.design, self.design):
            everyone = fit.distributions(self.rows)
            return everyone if chosen is None else everyone.take(chosen)
        return fit.distributions(self._recoded(fit, chosen))

    def differing_columns(self, groups: int) -> list[str]:
        """The design columns that differ between the `groups`, which list the same people."""
        x = self.rows.x.T.reshape(-1, groups, len(self.table) // groups)
        return [self.design.columns[j] for j in np.flatnonzero((x != x[:, :1]).any(axis=(1, 2)))]

    def check_estimable(
        self, fit: Results, chosen: IntArray | None = None, *, curves: bool = False
    ) -> None:
        """Refuse the ratios between the profiles, or their `curves`, unless the data fix them.

        Predictions count an unknown coefficient as 0, which would pass for a finding.
        """
        if not isinstance(fit, CoefficientResults) or fit.df_model == len(fit.names):
            return
        rows = self._recoded(fit, chosen)
        if not (fit.determines_curves(rows) if curves else fit.estimable(rows.x - rows.x[0])).all():
            unknown = [fit.names[j] for j in np.flatnonzero(np.isnan(fit.coefficients))]
            raise HazregError(
                f"This depends on the effect of {listing(unknown)}, which could not be "
                "estimated, because it is constant or collinear with other terms, as when nobody "
                "has some combination of levels. Remove one of those terms, or merge levels."
            )

    def _recoded(self, fit: Results, chosen: IntArray | None) -> Rows:
        return Profiles.of(fit, self.table if chosen is None else self.table.take(chosen)).rows


def curves_by_risk(fit: RegressionResults) -> SurvivalCurves:
    """Those of the training rows at the 10th, 50th and 90th percentile of risk, so labelled."""
    rows = fit.rows()
    ranked = np.argsort(fit.risk_scores(rows), kind="stable")
    chosen = ranked[[round(share / 100 * (len(rows) - 1)) for share in _RISK_PERCENTILES]]
    labels = pd.Index([f"{share}th percentile of risk" for share in _RISK_PERCENTILES])
    return replace(fit.complete_curves(rows)[chosen], index=labels)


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
    if first is None or len(first) == len(rows):
        return table, rows.weights_or_ones
    return table.take(first), rows.weights_or_ones[first]


def first_rows(rows: Rows, codes: IntArray | None) -> IntArray | None:
    """One row for each person, where follow-up may be split over several; None if in doubt."""
    y = rows.y
    if y.entry is None or codes is None:
        return np.arange(len(rows))
    order = np.lexsort((y.entry, codes))
    same = codes[order][1:] == codes[order][:-1]
    if (y.entry[order][1:] >= y.time[order][:-1])[same].all():
        return np.sort(order[np.r_[True, ~same]])
    # Rows overlap, so a code is a cluster of people, whose later rows begin where another ends.
    starts, stops = (pd.MultiIndex.from_arrays([codes, time]) for time in (y.entry, y.time))
    follows, late = starts.isin(stops), y.entry > y.entry.min()
    # Where times are coarse, strangers meet too, as entries that fall on events show.
    if follows[late].all() or not stops[y.event].isin(starts).any():
        return np.flatnonzero(~follows)
    return None if seem_continued(y) else np.arange(len(rows))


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
    most = max([2, *map(len, factors)])
    first = column.iloc[: 100 * most]  # It usually has more values than that already.
    return all(len(pd.unique(part.dropna())) <= most for part in (first, column))


def described(profile: Mapping[str, Any], most: int = 12) -> str:
    parts = [f"{name} = {label(value)}" for name, value in profile.items()]
    return ", ".join(parts[:most]) + f" and {len(parts) - most} more" * (len(parts) > most)


def label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def typical(design: Design, column: pd.Series, weights: FloatArray | None) -> Any:
    """The median of numbers and dates, and the commonest of anything else, both by weight."""
    if column.isna().all():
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
    return _plain(values[mass.argmax() if commonest else quantile_positions(mass, 0.5)])


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _codes_alike(one: Design, other: Design) -> bool:
    same = (one.variables, one.strata_levels) == (other.variables, other.strata_levels)
    return one is other or (same and not one.learnt and not other.learnt)
