"""Columns of the tables that are built for users: in their types, and in their library."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, listing
from ...formula.table import Table
from ...formula.values import Value


def column_of(value: Value, table: Table) -> pd.Series:
    """`value` as a column. One that is simply a column of `table` keeps its type."""
    if value.name in table.series:
        return table.series[value.name].reset_index(drop=True)
    if value.labelled:
        factor = pd.Series(pd.Categorical.from_codes(value.data, list(value.labels), value.ordered))
        return factor if value.kind == "factor" else factor.astype(object)
    if value.kind == "date":
        return pd.Series(pd.to_datetime(value.data, unit="D"))
    numbers = pd.Series(value.numbers())
    if value.kind == "logical":
        return numbers.astype("boolean" if numbers.hasnans else bool)
    is_count = not value.per_row and (numbers % 1 == 0).all() and (numbers.abs() < 2**53).all()
    return numbers.astype(np.int64) if is_count else numbers


def stacked(columns: Sequence[pd.Series]) -> pd.Series:
    """One column after another. If any is a factor, so is the result, with its levels in turn."""
    factors = [column for column in columns if isinstance(column.dtype, pd.CategoricalDtype)]
    if factors:
        each = (column.astype("category").cat.categories for column in columns)
        levels = list(dict.fromkeys(level for found in each for level in found))
        columns = [
            column.astype("category").cat.set_categories(levels, factors[0].cat.ordered)
            for column in columns
        ]
    return pd.concat(columns, ignore_index=True)


def no_event(status: pd.Series) -> pd.Series:
    """The one value that means "censored" in a column of events: 0, False or the first level."""
    if isinstance(status.dtype, pd.CategoricalDtype):
        return pd.Series(pd.Categorical.from_codes([0], dtype=status.dtype))
    return pd.Series([0]).astype(status.dtype)


def censored_unless(status: pd.Series, rows: IntArray, kept: Any) -> pd.Series:
    """The `rows` of `status`, with no event in those that are not `kept`."""
    return stacked([status, no_event(status)]).take(np.where(kept, rows, len(status)))


def whole_like(times: FloatArray, source: Value) -> Any:
    """`times` as integers, if those of `source` were and these are whole."""
    if source.data.dtype.kind in "iu":
        with np.errstate(invalid="ignore"):
            whole = times.astype(source.data.dtype)
        if np.array_equal(whole, times):
            return whole
    return times


def require_distinct(names: Sequence[str], cure: str) -> None:
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise HazregError(f"The result would have two columns named {listing(repeated)}. {cure}")


def build_frame(table: Table, names: Sequence[str], rows: IntArray, new: Mapping[str, Any]) -> Any:
    """The `rows` of the columns `names`, with `new` ones in their place or after them."""
    if isinstance(table.frame, pd.DataFrame):
        columns = {
            name: table.column(name).array.take(rows) if name not in new else None for name in names
        }
        added = {name: pd.Series(column, copy=False).array for name, column in new.items()}
        return pd.DataFrame(columns | added, copy=False)
    import polars as pl

    kept = table.frame.select(pl.nth(table.frame.columns.index(name)) for name in names)
    converted = (_as_polars(name, pd.Series(column, copy=False)) for name, column in new.items())
    return (kept[rows] if names else pl.DataFrame()).with_columns(converted)


def _as_polars(name: str, column: pd.Series) -> Any:
    """Unlike ``polars.from_pandas``, this keeps the order of levels and needs no pyarrow."""
    import polars as pl

    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = [str(level) for level in column.cat.categories]
        codes = column.cat.codes.to_numpy(np.int64)
        return pl.Series(name, [*levels, None], pl.Enum(levels)).gather(codes)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    return pl.Series(name, column.astype(object).where(column.notna(), None).tolist())
