"""The keywords that give a value for each row: subset, weights, id and cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..core.surv import Surv, name_rows
from ..data.estimated import Estimation, with_estimation
from ..data.units import SamplingUnits
from .columns import read_column
from .evaluate import Scope
from .parser import parse_expression
from .syntax import Node
from .table import Table
from .values import Value

ROW_KEYWORDS = ("weights", "id", "cluster", "istate")


def says_own_subjects(id: Any) -> bool:
    """``id=data.index`` says what ``id=False`` does: that every row is a different subject."""
    return id is False or (isinstance(id, pd.Index) and id.is_unique)


def as_recorded(keyword: str, given: Any) -> str | bool | None:
    """What a design keeps of an argument: its text, False for ``id=False``, or None for values."""
    if keyword == "id" and says_own_subjects(given):
        return False
    return given if isinstance(given, str) or given is False else None


@dataclass(eq=False)
class _EstimatedValue(Value):
    estimation: Estimation | None = None


@dataclass
class Arguments:
    """Reads the keywords from a table, and collects the columns that they name."""

    table: Table
    functions: Mapping[str, Callable[..., Any]]
    columns: dict[str, pd.Series] = field(default_factory=dict)
    counts: FloatArray | None = None
    """Frequency weights, for an expression such as ``age > median(age)``."""

    def expression(self, node: Node) -> Value:
        """What is learnt here is not kept: prediction has no use for it."""
        scope = Scope(self.table, self.functions, counts=self.counts)
        value = scope.column(node)
        self.columns |= {name: self.table.column(name) for name in scope.kinds}
        return value

    def read(self, keyword: str, given: Any) -> Value:
        """`given` is a column's name, an expression or a value for each row."""
        if not isinstance(given, str):
            values, estimation = with_estimation(given)
            value = read_column(self.table.beside(values, keyword), keyword)
            if estimation is None:
                return value
            return _EstimatedValue(value.kind, value.data, name=keyword, estimation=estimation)
        if given in self.table.names:
            self.columns[given] = self.table.column(given)
            return self.table.value(given)
        try:
            value = self.expression(parse_expression(given))
        except HazregError as error:
            raise HazregError(f"In {keyword}={given[:200]!r}: {error}") from error.__cause__
        if value.kind == "matrix":
            raise HazregError(f"{keyword} must be one column, but {value.name} is several.")
        return value

    def subset(self, given: Any, counts: FloatArray | None = None) -> BoolArray | None:
        """The rows chosen, or None for all. As in R, a missing condition does not choose a row."""
        if given is None:
            return None
        # A refit of the chosen rows has no need of the condition's columns.
        condition = Arguments(self.table, self.functions, counts=counts).read("subset", given)
        if condition.kind != "logical":
            raise HazregError(
                "subset must be true or false for each row, such as 'age > 50' or a boolean "
                f"mask, but it holds {condition.kind} values."
            )
        return condition.data == 1

    def unit_values(self, given: Mapping[str, Any]) -> dict[str, Value]:
        """Those of the `ROW_KEYWORDS` that have a value for each row."""
        return {
            keyword: self.read(keyword, value)
            for keyword in ROW_KEYWORDS
            if (value := given.get(keyword)) is not None
            and not (keyword == "id" and value is False)
        }

    def positive(self, weights: Value, asked: BoolArray | None) -> BoolArray | None:
        """The `asked` rows, less those whose weight is zero."""
        numbers = weights.numbers()
        asked = np.ones(len(numbers), dtype=bool) if asked is None else asked
        if (negative := (numbers < 0) & asked).any():
            raise HazregError(
                f"Weights cannot be negative, but {weights.name} is {numbers[negative][0]:g} in "
                f"{name_rows(negative, self.table.index)}."
            )
        asked = asked & (numbers != 0)
        return None if asked.all() else asked


def frequency_counts(
    weights: Value | None, stated_type: str | None, implied_type: str | None
) -> FloatArray | None:
    """How many rows each row of the table stands for, or None unless `weights` are frequencies.

    A weight that is no count gives 0: its row is left out or refused later.
    """
    if weights is None or (stated_type or implied_type) not in ("frequency", None):
        return None
    numbers = weights.numbers()
    is_count = np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers))
    # Undeclared whole numbers are frequencies if all are 0 or 1, and are otherwise refused.
    if stated_type is None and not (is_count | weights.missing()).all():
        return None
    counts = np.where(is_count, numbers, 0)
    return counts if counts.any() else None


def declare_units(
    values: Mapping[str, Value],
    kept: BoolArray | None,
    size: int,
    follow_up: Surv | None,
    weight_type: str | None,
    own_subjects: bool,
) -> SamplingUnits:
    """The units of the `size` rows that are `kept` of `Arguments.unit_values`."""
    rows = slice(None) if kept is None else kept
    labels = {name: _labels(values[name], rows) for name in ("id", "cluster") if name in values}
    weights = values.get("weights")
    estimation = weights.estimation if isinstance(weights, _EstimatedValue) else None
    return SamplingUnits.declare(
        size,
        follow_up,
        weights=None if weights is None else weights.numbers()[rows].copy(),
        weight_type=weight_type,
        id=False if own_subjects else labels.get("id"),
        cluster=labels.get("cluster"),
        estimation=None if estimation is None else estimation.take(rows),
    )


def _labels(value: Value, rows: Any) -> Any:
    if value.labelled:
        return pd.Categorical.from_codes(value.data[rows], list(value.labels), validate=False)
    return value.data[rows]
