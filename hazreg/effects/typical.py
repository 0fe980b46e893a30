"""The people whom a model was fitted to, and their typical covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError, listing
from ..data.continuation import seem_continued
from ..formula import Design, Rows
from ..numerics.weighting import quantile_positions, weighted_quantiles
from ..results import Results
from ..results.refitting import subject_codes
from .profiles import check_covariate, columns_of, plain, read_profile

_AROUND_HALF = (0.5, 0.5 + 2e-10)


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
    first = column.iloc[: 100 * most]  # It usually has more values than that already.
    return all(len(pd.unique(part.dropna())) <= most for part in (first, column))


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
    return plain(values[mass.argmax() if commonest else quantile_positions(mass, 0.5)])
