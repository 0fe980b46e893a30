"""The terms of the imputation models, and their columns."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

from ...core.arrays import FloatArray


class Curve(NamedTuple):
    """The further columns that make a number's effect non-linear."""

    name: str


Term = tuple[str | Curve, ...]
"""The variables whose columns are multiplied."""
Columns = Mapping[str | Curve, FloatArray]
"""For each variable, its design columns: a row for each, with a value for each row of the data."""


def columns_of(term: Term, current: Columns) -> FloatArray:
    return reduce(products, (current[key] for key in term))


def products(one: FloatArray, other: FloatArray) -> FloatArray:
    """The columns of an interaction, each as a row."""
    return (one[:, None, :] * other).reshape(-1, one.shape[1])
