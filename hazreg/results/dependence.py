"""Partial dependence: the mean prediction when everyone is given the same value of a variable."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import IntArray
from ..core.errors import HazregError, suggestion
from ..core.progress import progress_bar
from ..core.surv import name_rows
from ..formula import Design, Rows
from ..formula.table import Table

_DEFAULT_VALUES = 25


def input_table(design: Design, data: Any, rows: IntArray) -> pd.DataFrame:
    """Those `rows` of the columns of `data` that the right of the formula reads."""
    given = Table(data)
    return pd.DataFrame({name: given.column(name).array[rows] for name in design.inputs})


def opening_rows(rows: Rows) -> IntArray:
    """The positions of the rows that do not follow an earlier row of the same subject."""
    if rows.outcome is None:
        return np.arange(len(rows))
    return np.delete(np.arange(len(rows)), rows.units.successions(rows.follow_up)[1])


def first_rows(design: Design, rows: Rows, data: Any) -> IntArray:
    """The position of each subject's earliest row among `rows`, which were read from `data`.

    The outcome is read only if some subject has several rows. None stands for the training data.
    """
    subject = rows.units.subject
    if subject is None or subject.max(initial=-1) + 1 == len(rows):
        return np.arange(len(rows))
    timed = rows if data is None else design.rows(data, outcome=True, asked=rows.asked)
    if (absent := rows.complete & ~timed.complete).any():
        raise HazregError(
            f"{design.response} is missing in {name_rows(absent, rows.index)}, and is needed to "
            "find each subject's first row. Fill it in, or pass only the first rows."
        )
    return rows.units.first_rows(timed.follow_up)


def mean_by_value(
    design: Design,
    table: pd.DataFrame,
    variable: str,
    values: Iterable[Any] | None,
    mean_prediction: Callable[[Rows], pd.Series],
    progress: bool | None,
) -> pd.DataFrame:
    """`mean_prediction` of the rows of `table`, when all are given each of the values."""
    if variable not in design.inputs:
        raise HazregError(
            f"The formula reads no column named {variable!r}. {suggestion(variable, design.inputs)}"
        )
    index, means = _values(design, table[variable], values), []
    with progress_bar(progress, "Partial dependence", len(index), "value") as advance:
        for value in index:
            changed = design.rows(table.assign(**{variable: value}))
            if len(changed) < len(table):
                raise HazregError(f"{variable} = {value} makes a term of the formula missing.")
            means.append(mean_prediction(changed))
            advance(1)
    return pd.DataFrame(means, index)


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
