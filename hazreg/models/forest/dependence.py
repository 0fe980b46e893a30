"""Partial dependence: the mean prediction when everyone is given the same value of a variable."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.errors import HazregError, suggestion
from ...core.progress import progress_bar
from ...curves import SurvivalCurves, as_times
from ...formula import Design
from ...formula.table import Table
from ...metrics.scored_rows import weights_and_clusters
from .trees import ForestDistributions

if TYPE_CHECKING:
    from .results import ForestResults

_DEFAULT_VALUES = 25


def partial_dependence(
    fit: "ForestResults",
    variable: str,
    values: Iterable[Any] | None,
    times: ArrayLike | None,
    data: Any,
    progress: bool | None,
) -> pd.DataFrame:
    design, trees = fit.design, fit.trees
    if variable not in design.inputs:
        raise HazregError(
            f"The formula reads no column named {variable!r}. {suggestion(variable, design.inputs)}"
        )
    rows, grid = fit.rows(data), None if times is None else as_times(times)
    given = Table(rows.source if data is None else data)
    table = pd.DataFrame({name: given.column(name).array for name in design.inputs})
    if len(table) > len(rows):
        table = table[rows.complete]
    bags, weights = fit.bags if data is None else None, weights_and_clusters(fit, rows, data)[0]
    weights = np.ones(len(rows)) if weights is None else weights
    if bags is not None and fit.oob_mortality is not None:
        weights = weights * ~np.isnan(fit.oob_mortality)
    if not weights.any():
        raise HazregError("There is no row to average over that is complete and out of bag.")
    index, used = _values(design, table[variable], values), weights > 0

    means = []
    with progress_bar(progress, "Partial dependence", len(index), "value") as advance:
        for value in index:
            changed = design.rows(table.assign(**{variable: value}))
            if len(changed) < len(rows):
                raise HazregError(f"{variable} = {value} makes a term of the formula missing.")
            subjects = trees.subjects(changed.x, bags)
            if grid is None:
                predicted = trees.mortality(subjects, fit.n_jobs)[:, None]
            else:
                steps = ForestDistributions(trees, subjects, fit.max_time, fit.n_jobs)
                curves = SurvivalCurves(steps, changed.index, changed.complete)
                predicted = curves.survival(grid).to_numpy()
            means.append(np.average(predicted[used], axis=0, weights=weights[used]))
            advance(1)
    return pd.DataFrame(
        means, index, ["mortality"] if grid is None else pd.Index(grid, name="time")
    )


def _values(design: Design, column: pd.Series, values: Iterable[Any] | None) -> pd.Index:
    """The values to try. They are categorical if the formula takes the column for a factor."""
    readers = [each for each in design.variables.values() if column.name in each.inputs]
    factor = all(each.levels is not None for each in readers)
    if values is not None:
        chosen = pd.Index(values if pd.api.types.is_list_like(values) else [values]).unique()
        if len(chosen) == 0 or chosen.hasnans:
            raise HazregError("values must hold at least one value, and none that is missing.")
    else:
        chosen = pd.Index(column.dropna().unique()).infer_objects()
        # Under a function such as cut(), many values share a level.
        are_levels = factor and len(readers[0].levels or ()) >= len(chosen)
        numeric = pd.api.types.is_numeric_dtype(chosen)
        if numeric and not are_levels and len(chosen) > _DEFAULT_VALUES:
            shares = (np.arange(_DEFAULT_VALUES) + 0.5) / _DEFAULT_VALUES
            quantiles = np.quantile(column.dropna().to_numpy(float), shares, method="nearest")
            chosen, factor = pd.Index(np.unique(quantiles)), False
        chosen = chosen.sort_values()
    return (pd.CategoricalIndex(list(chosen), list(chosen)) if factor else chosen).rename(
        column.name
    )
