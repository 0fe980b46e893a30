"""The keywords that give a value for each row: subset, weights and labels such as cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray
from ..core.errors import HazregError
from ..core.surv import name_rows
from .evaluate import Scope
from .parser import parse_expression
from .rows import SUBSET
from .syntax import Node
from .table import Table, read_column
from .values import Value

RESERVED = ("(weights)", "(cluster)", "(id)", "(subset)")
"""Where `Rows.source` keeps arguments that were given as arrays. A ``.`` passes them over."""


@dataclass
class Arguments:
    """Reads the keywords, and notes what a refit will need of them."""

    table: Table
    functions: Mapping[str, Callable[..., Any]]
    passed_as: dict[str, str] = field(default_factory=dict)
    columns: dict[str, pd.Series] = field(default_factory=dict)

    def expression(self, node: Node) -> Value:
        """What is learnt here is not kept: prediction has no use for it."""
        scope = Scope(self.table, self.functions)
        value = scope.column(node)
        self.columns |= {name: self.table.column(name) for name in scope.kinds}
        return value

    def read(self, keyword: str, given: Any) -> Value:
        if not isinstance(given, str):
            name = self.passed_as[keyword] = f"({keyword})"
            self.columns[name] = self.table.beside(given, keyword)
            return read_column(self.columns[name], keyword)
        self.passed_as[keyword] = given
        if given in self.table.names:
            self.columns[given] = self.table.column(given)
            return self.table.value(given)
        if given in RESERVED:
            raise HazregError(
                f"The model's {keyword} came as an array, which does not go with these data. "
                f"Pass {keyword}= again, as in fit.refit(data, {keyword}=...), or None for none."
            )
        try:
            return self.expression(parse_expression(given))
        except HazregError as error:
            raise HazregError(f"In {keyword}={given[:200]!r}: {error}") from error.__cause__

    def subset(self, given: Any) -> BoolArray | None:
        """The rows chosen, or None for all. As in R, a missing condition does not choose a row."""
        taken = self.table.notes(SUBSET).get("taken")
        if given is None or (isinstance(given, str) and given == taken):
            if taken is not None:
                self.passed_as["subset"] = taken
            return None
        reader = Arguments(self.table, self.functions)  # A refit has no need of its columns.
        condition = reader.read("subset", given)
        self.passed_as["subset"] = reader.passed_as["subset"] if taken is None else "(subset)"
        if condition.kind != "logical":
            raise HazregError(
                "subset must be true or false for each row, such as 'age > 50' or a boolean "
                f"mask, but it holds {condition.kind} values."
            )
        return condition.data == 1

    def weights(self, given: Any, asked: BoolArray | None) -> tuple[Value, BoolArray | None]:
        """The weights, and the `asked` rows less those whose weight is zero."""
        weights = self.read("weights", given)
        numbers = weights.numbers()
        asked = np.ones(len(numbers), dtype=bool) if asked is None else asked
        if (negative := (numbers < 0) & asked).any():
            raise HazregError(
                f"Weights cannot be negative, but {weights.name} is {numbers[negative][0]:g} in "
                f"{name_rows(negative, self.table.index)}."
            )
        asked = asked & (numbers != 0)
        return weights, None if asked.all() else asked
