"""Users' tables, whatever their type, as named columns of `Value`."""

import os
from collections.abc import Collection, Mapping, Sized
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core.errors import HazregError, listing, suggestion
from .columns import read_column
from .values import Value, collation_key

MANY_COLUMNS, _FEW_ROWS = 64, 10_000


class Table:
    """Reads a column when it is first asked for, so that unused ones cost nothing."""

    def __init__(self, data: Any) -> None:
        self.frame = data if _is_polars(data, "DataFrame") else _as_pandas(data)
        is_pandas = isinstance(self.frame, pd.DataFrame)
        self.index: pd.Index = self.frame.index if is_pandas else pd.RangeIndex(len(data))
        labels = self.frame.columns.tolist() if is_pandas else self.frame.columns
        self.names: dict[str, list[Any]] = {}
        for label in labels:
            self.names.setdefault(str(label), []).append(label)
        self.series: dict[str, pd.Series] = {}
        """The columns that have been read."""
        self._values: dict[str, Value] = {}
        self.expected = 0
        """How many columns are about to be read, if that is known."""

    def __len__(self) -> int:
        return len(self.index)

    def column(self, name: str) -> pd.Series:
        if name not in self.series:
            if name not in self.names:
                cure = suggestion(name, self.names)
                if not cure.endswith("?"):
                    cure = f"Add it, or correct its name. They have {listing(self.names, 20)}."
                raise HazregError(f"The data have no column {name!r}. {cure}")
            column = self.frame[self.names[name][0]]
            if len(self.names[name]) > 1 or len(column.shape) > 1:
                raise HazregError(f"The data have several columns named {name!r}. Rename them.")
            self.series[name] = _as_series(column)
        return self.series[name]

    def value(self, name: str) -> Value:
        if name not in self._values:
            many = max(len(self._values), self.expected) >= MANY_COLUMNS
            if many and name in self._plain_numbers:
                self._values[name] = Value("number", self._plain_numbers[name], name=name)
            else:
                self._values[name] = read_column(self.column(name), name)
        return self._values[name]

    @cached_property
    def _plain_numbers(self) -> dict[str, NDArray[Any]]:
        """A short, wide table's numbers, read at once: a Series costs more than a short column."""
        frame, found = self.frame, dict[str, NDArray[Any]]()
        if isinstance(frame, pd.DataFrame) and len(self) <= _FEW_ROWS and frame.columns.is_unique:
            dtypes = frame.dtypes.to_numpy()
            for dtype in set(dtypes):
                if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                    part = frame.loc[:, [each == dtype for each in dtypes]]
                    found.update(zip(part.columns.tolist(), part.to_numpy().T, strict=True))
        return found

    def as_read(self, names: Collection[str]) -> tuple[dict[str, pd.Series], pd.DataFrame | None]:
        """The columns `names`: those read singly, and a frame of those read at once."""
        together = [name for name in names if name not in self.series]
        singly = {name: self.series[name] for name in names if name in self.series}
        return singly, self.frame[together] if together else None

    def beside(self, values: Any, name: str) -> pd.Series:
        """`values`, which were passed beside the table with one for each row, as a column."""
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            raise HazregError(
                f"The index of {name} is not that of the data. Match them by label with "
                f"{name}.reindex(data.index), or by position with {name}.to_numpy()."
            )
        values = _as_array(values)
        ordered = isinstance(values, Sized) and not isinstance(values, Mapping | set | bytes)
        if not ordered or getattr(values, "ndim", 1) != 1 or len(values) != len(self):
            raise HazregError(
                f"{name} must be a column's name, an expression in a string, or {len(self)} "
                "values, one for each row of the data."
            )
        return _as_series(pd.Series(values, index=self.index, copy=True))


def _is_polars(data: Any, kind: str) -> bool:
    return type(data).__name__ == kind and type(data).__module__.startswith("polars")


def _as_series(column: Any) -> pd.Series:
    """A pandas or polars column, in a type that pandas can compute with, and with its levels."""
    if not isinstance(column, pd.Series):
        return _from_polars(column)
    if isinstance(column.dtype, pd.IntervalDtype):
        return column.astype("category")
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    import pyarrow as pa

    kind = column.dtype.pyarrow_dtype
    if pa.types.is_dictionary(kind) or pa.types.is_string_view(kind):
        return pa.array(column.array).to_pandas().set_axis(column.index).rename(column.name)
    return column


def _as_array(values: Any) -> Any:
    """A column of polars or Arrow would lose its levels on the way through NumPy."""
    if _is_polars(values, "Series"):
        return _from_polars(values).array
    return values.to_pandas().array if type(values).__module__ == "pyarrow.lib" else values


def _from_polars(column: Any) -> pd.Series:
    if type(column.dtype).__name__ in ("Int128", "UInt128"):
        narrow = column.cast(int, strict=False)  # Longer ones are identifiers, which floats merge.
        column = narrow if narrow.null_count() == column.null_count() else column.cast(str)
    if column.dtype.is_integer() and column.null_count():
        absent = column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), absent, copy=True))
    if zone := getattr(column.dtype, "time_zone", None):
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    if type(column.dtype).__name__ == "Enum":
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, column.dtype.categories.to_list()))
    values = column.to_numpy()
    if values.ndim != 1:
        raise HazregError(f"The column {column.name!r} has several values in each row.")
    if type(column.dtype).__name__ == "Categorical":  # Unlike an Enum, it has no order of its own.
        levels = sorted(column.drop_nulls().unique().to_list(), key=collation_key)
        return pd.Series(pd.Categorical(values, levels))
    return pd.Series(values, dtype=object if values.dtype == object else None, copy=False)


def _as_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    index = None
    if isinstance(data, pd.Series):
        if not data.index.is_unique:
            raise HazregError("A Series stands for one row, so its index must name the columns.")
        index, data = [0 if data.name is None else data.name], data.to_dict()
    elif isinstance(data, Mapping):
        data = {name: _as_array(column) for name, column in data.items()}
        indexes = [column.index for column in data.values() if isinstance(column, pd.Series)]
        if not all(other.equals(indexes[0]) for other in indexes):
            raise HazregError("The Series in the data have different indexes. Align them first.")
        lengths = {name: len(c) for name, c in data.items() if isinstance(c, list | tuple | range)}
        if len(set(lengths.values())) > 1:
            short, long = (
                min(lengths, key=lengths.__getitem__),
                max(lengths, key=lengths.__getitem__),
            )
            raise HazregError(
                f"The data do not make a table: {short} has length {lengths[short]}, and {long} "
                f"{lengths[long]}. Give each column a value for every row, or one not in a list."
            )
        if not any(pd.api.types.is_list_like(column) for column in data.values()):
            index = [0]
    elif isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        index, data = list(range(len(data))), [dict(row) for row in data]
    else:
        cure = "Name each column, as in {'age': [60, 70], 'sex': [1, 2]}."
        if isinstance(data, str | os.PathLike):
            cure = f"Read {str(data)[:60]!r} first, as with pandas.read_csv or datasets.load."
        raise HazregError(
            "The data must be a pandas or polars DataFrame, a dict of columns, or rows given as "
            f"a dict, a Series or a list of dicts; not {type(data).__name__}. {cure}"
        )
    try:
        return pd.DataFrame(data, index=index)
    except (TypeError, ValueError) as error:
        raise HazregError(f"The data do not make a table: {error}.") from None
