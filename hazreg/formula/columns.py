"""One column of a user's table as a `Value`, in training and in new data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.errors import HazregError, listing
from .dates import DAY, read_dates
from .values import Kind, Value, as_text, label_of, labelled, read_number

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_LABELS = (str, int, np.bool_, pd.Interval, pd.Period)
_FEW_CODES = 10


def read_column(column: pd.Series, name: str) -> Value:
    value = _read(column, name)
    value.name = name
    return value


def _read(column: pd.Series, name: str) -> Value:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [label_of(level) for level in dtype.categories.tolist()]
        factor = labelled("factor", column.array.codes, levels)
        factor.ordered = bool(dtype.ordered)
        return factor
    if dtype.kind in "biuf":
        kind: Kind = "logical" if dtype.kind == "b" else "number"
        if isinstance(dtype, np.dtype):
            return Value(kind, column.values)
        if dtype.kind in "iu" and not column.hasnans:
            return Value(kind, column.to_numpy())  # Floats would merge long identifiers.
        return _as_floats(column, kind)
    holds = pd.api.types.infer_dtype(column) if pd.api.types.is_object_dtype(dtype) else ""
    try:
        if holds in _NUMERIC or holds == "boolean":
            return _as_floats(column, "logical" if holds == "boolean" else "number")
        if dtype.kind == "m" or holds.startswith("timedelta"):
            return Value("number", pd.TimedeltaIndex(column).to_numpy() / DAY)
        if dtype.kind == "M" or holds.startswith("date"):
            return read_dates(column)
        codes, distinct = pd.factorize(column)
    except (TypeError, ValueError, OverflowError) as error:
        raise HazregError(f"The column {name!r} cannot be read: {error}.") from None
    items = distinct.tolist()
    for item in items:
        if not isinstance(item, _LABELS) and read_number(str(item)) is None:
            raise HazregError(
                f"The column {name!r} holds {item!r}, which is neither a number nor text."
            )
    text = labelled("text", codes, [label_of(item) for item in items])
    only_text = bool(items) and all(isinstance(item, str) for item in items)
    spells_numbers = not only_text and all(read_number(s) is not None for s in text.labels)
    return spelt_numbers(text) if spells_numbers else text


def _as_floats(column: pd.Series, kind: Kind) -> Value:
    """Or as text, if floats would merge whole numbers past 2^53, which are then identifiers."""
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    long = np.abs(numbers) >= 2**53
    if long.any() and column[long].nunique() > len(np.unique(numbers[long])):
        codes, distinct = pd.factorize(column)
        return labelled("text", codes, [label_of(item) for item in distinct.tolist()])
    return Value(kind, numbers)


def spelt_numbers(text: Value) -> Value:
    """The numbers that the labels of text or a factor spell. Other labels are `undefined`."""
    numbers = np.array([*map(read_number, text.labels), None], dtype=np.float64)[text.data]
    faulty = np.isnan(numbers) & (text.data >= 0)
    undefined = faulty if faulty.any() else None
    return Value("number", numbers, text.per_row, undefined=undefined, name=text.name)


def refuse_numbers_as_text(text: Value) -> None:
    """Text that is mostly numbers would get a column for each value, which is rarely meant."""
    numbers = [read_number(label) for label in text.labels]
    words = [label for label, number in zip(text.labels, numbers, strict=True) if number is None]
    found = [number for number in numbers if number is not None]
    if words and len(found) >= max(2, len(words)):
        raise HazregError(
            f"{text.name} holds numbers, but also {listing(words, 4)}. Replace those by numbers "
            f"or missing values, or if they are all categories write factor({text.name})."
        )
    if not words and (len(found) > _FEW_CODES or not all(n.is_integer() for n in found)):
        raise HazregError(
            f"{text.name} holds numbers as text, such as {text.labels[0]!r}. "
            f"Write as.numeric({text.name}), or if they are categories factor({text.name})."
        )


def conform(value: Value, kind: str) -> Value:
    """A column of new data, read as the `kind` that it was in the training data."""
    if value.kind == kind or (value.kind, kind) == ("logical", "number"):
        return value
    if value.missing().all():
        blank = -1 if kind in ("text", "factor") else np.nan
        return Value(kind, np.full(len(value.data), blank), name=value.name)  # type: ignore[arg-type]
    if kind in ("text", "factor"):
        return replace(as_text(value), kind="text" if kind == "text" else "factor")
    if kind != "date" and value.kind != "date":
        read = spelt_numbers(value) if value.labelled else value
        fits = ~read.missing() if kind == "number" else (read.data == 0) | (read.data == 1)
        if (fits | value.missing()).all():
            return replace(read, kind="number" if kind == "number" else "logical")
        text = as_text(value)
        found = repr(text.labels[text.data[~fits & ~value.missing()][0]])
    else:
        found = f"{value.kind} values"
    held = "logical values" if kind == "logical" else f"{kind}s"
    raise HazregError(
        f"The column {value.name!r} held {held} when the model was fitted, "
        f"but here it holds {found}. Code it as in the training data."
    )
