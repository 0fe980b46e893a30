"""A formula's variables on every row, and which rows are complete."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..core.surv import name_rows
from . import limits
from .evaluate import Scope
from .syntax import Node
from .terms import Terms
from .values import Value


def evaluate_variables(terms: Terms, scope: Scope) -> dict[str, Value]:
    offsets, values, width = terms.specials["offset"], {}, 0
    scope.table.expected = len(terms.variables)
    for name, node in terms.variables.items():
        value = values[name] = scope.column(only_argument(node) if node in offsets else node)
        width += len(value.labels) if value.kind == "matrix" else 1
        limits.enforce_design(len(scope.table), width)
    return values


def only_argument(call: Node) -> Node:
    if len(call.parts) != 1:
        raise HazregError(f"{call.text} must have one argument.")
    return call.parts[0]


def find_missing(
    values: Iterable[Value], asked: BoolArray | None, index: pd.Index
) -> dict[str, BoolArray]:
    """The `asked` rows that each value lacks, if any. Infinite and undefined ones are refused."""
    lacking = {}
    for value in values:
        if value.labelled:
            usable = value.data >= 0
        elif value.data.dtype.kind == "f":
            usable = np.isfinite(value.data)
        else:
            continue
        if usable.all():
            continue
        absent = ~(usable.all(axis=1) if value.kind == "matrix" else usable)
        if asked is not None:
            absent &= asked
        faults = {"infinite": ~value.missing(), "undefined": value.undefined}
        for fault, rows in faults.items():
            if rows is not None and (rows := rows & absent).any():
                raise HazregError(
                    f"{value.name} is {fault} in {name_rows(rows, index)}. Correct the values "
                    "or the expression, or leave those rows out."
                )
        if absent.any():
            lacking[value.name] = absent
    return lacking


def rows_present(lacking: Mapping[str, BoolArray], asked: BoolArray | None) -> BoolArray | None:
    """The `asked` rows that lack nothing. None stands for all the rows of the table."""
    for absent in lacking.values():
        asked = ~absent if asked is None else asked & ~absent
    return asked


def take(value: Value, kept: BoolArray | None) -> Value:
    return value if kept is None else replace(value, data=value.data[kept], undefined=None)


def total_offset(
    terms: Terms, values: Mapping[str, Value], kept: BoolArray | None
) -> FloatArray | None:
    offsets = [take(values[call.text], kept).numbers() for call in terms.specials["offset"]]
    return np.sum(offsets, axis=0) if offsets else None
