"""Calls of the functions that users pass with ``functions=``."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import IntArray
from ...core.errors import HazregError
from .. import limits
from ..columns import read_column
from ..values import Value, as_text, constant, matrix, positions_in
from .registry import Site


def call_supplied(
    supplied: Callable[..., Any],
    site: Site,
    keywords: Sequence[str],
    values: Sequence[Value | None],
) -> Value:
    """Call a user's function on the rows where all its columns are present."""
    columns = [value for value in values if value is not None and value.per_row]

    def run(rows: IntArray) -> Any:
        given = list(zip(keywords, (_to_python(value, rows) for value in values), strict=True))
        try:
            return supplied(*(v for k, v in given if not k), **{k: v for k, v in given if k})
        except Exception as error:
            raise HazregError(f"it raised {type(error).__name__}: {error}") from error

    if not columns:
        return replace(_from_python(run(np.arange(0)), None), per_row=False)
    present = ~np.logical_or.reduce([column.missing() for column in columns])
    rows = np.flatnonzero(present)
    answer = run(rows)
    if isinstance(answer, int | float | np.number):
        if site.counts is not None:
            limits.enforce(site.counts.sum(), limits.REPEATED_ROWS, "repeated rows to summarise")
            answer = run(np.repeat(rows, site.counts[rows].astype(np.int64)))
        return constant(float(answer))
    result = _from_python(answer, len(rows))
    if site.training and len(rows) > 1:
        for part in (np.arange(1), np.arange(len(rows))[::-2][:50], np.array([len(rows) - 1])):
            if not _agree(result, part, _from_python(run(rows[part]), len(part))):
                raise HazregError(
                    "its value for a row depends on the other rows, so predictions would be "
                    "wrong. Pass what it needs as an argument, as in f(age, mean(age))."
                )
    blank = -1 if result.labelled else np.nan
    data = np.full((len(present), *result.data.shape[1:]), blank)
    data[rows] = result.data
    result = replace(result, data=data)
    return result if result.labelled else replace(result, undefined=result.missing() & present)


def _to_python(value: Value | None, rows: IntArray) -> Any:
    if value is None:
        return None
    data = value.data[rows] if value.per_row else value.data.copy()
    if value.kind == "factor":
        return pd.Categorical.from_codes(data, list(value.labels), ordered=value.ordered)
    if value.kind == "text":
        data = np.array([*value.labels, None], dtype=object)[data]
    else:
        data = data.astype(bool if value.kind == "logical" else np.float64)
    if value.per_row or len(data) != 1:
        return data
    item = data.tolist()[0]
    return int(item) if isinstance(item, float) and item.is_integer() else item


def _from_python(answer: Any, length: int | None) -> Value:
    try:
        if np.ndim(answer) == 2 and np.size(answer, 1):
            value = matrix(np.asarray(answer, dtype=np.float64), getattr(answer, "columns", None))
        else:
            value = read_column(pd.Series(answer), "its result")
    except (TypeError, ValueError) as error:
        raise HazregError(f"its result cannot be read: {error}") from error
    if length is not None and len(value.data) != length:
        raise HazregError(
            f"it must return a value for each row, not {len(value.data)} for {length}."
        )
    return value


def _agree(whole: Value, rows: IntArray, part: Value) -> bool:
    if whole.labelled or part.labelled:
        text = as_text(whole)
        return np.array_equal(text.data[rows], positions_in(as_text(part), text.labels))
    expected, found = whole.data[rows].astype(float), part.data.astype(float)
    size = np.abs(whole.data[np.isfinite(whole.data)].astype(float)).max(initial=0)
    return expected.shape == found.shape and np.allclose(expected, found, 1e-6, 1e-12 * size, True)
