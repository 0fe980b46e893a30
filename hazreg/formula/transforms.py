"""The transform of a tt() term: a function of the covariate x and the time t."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from .evaluate import Scope
from .parser import parse_expression
from .syntax import Name, Node
from .table import Table
from .values import Value

Transform = str | Callable[..., Any]


@dataclass
class _Margin(Scope):
    """The values of x or of t. Making a table of them would cost more than the arithmetic."""

    numbers: FloatArray = field(kw_only=True)

    def value(self, node: Node) -> Value:
        if isinstance(node, Name) and node.name in ("x", "t"):
            return Value("number", self.numbers, name=node.name)
        return super().value(node)


@dataclass
class _Grid(Scope):
    """Every pair of a time and a covariate. What reads only one of them is computed before."""

    margins: dict[str, _Margin] = field(default_factory=dict)

    def value(self, node: Node) -> Value:
        read = self.margins.keys() & node.names()
        if len(read) != 1:
            return super().value(node)
        (name,) = read
        found = self.margins[name].value(node)
        if not found.per_row or found.kind == "matrix":
            raise HazregError(f"{node.text} must give one value for each value of {name}.")
        others = len(self.margins["x" if name == "t" else "t"].numbers)
        data = found.data.repeat(others) if name == "t" else np.tile(found.data, others)
        return replace(found, data=data, undefined=None)


@lru_cache(maxsize=16)
def _parsed(transform: str) -> tuple[Node, Table]:
    """With a table that holds only the names, for the message about any other."""
    return parse_expression(transform), Table({"x": np.empty(0), "t": np.empty(0)})


def on_grid(transform: Transform, x: FloatArray, times: FloatArray) -> FloatArray:
    """The transform with a row for each of `times`, and a column for each of `x`."""
    with np.errstate(all="ignore"):
        if isinstance(transform, str):
            node, table = _parsed(transform)
            margins = {"x": _Margin(table, {}, numbers=x), "t": _Margin(table, {}, numbers=times)}
            if "x" not in node.names():
                raise HazregError(
                    f"tt={transform!r} must call the covariate x and the time t, as in "
                    "tt='x * log(t)'."
                )
            found = _Grid(table, {}, margins=margins).value(node)
            values = found.numbers()
        else:
            values = np.array(transform(np.tile(x, len(times)), times.repeat(len(x))), np.float64)
    if values.shape != (len(times) * len(x),):
        raise HazregError(
            "tt must give one number for each pair of a covariate x and a time t. For several "
            "columns, write tt(age) + tt(I(age)), and pass a list with a transform for each."
        )
    return values.reshape(len(times), len(x))


def are_same(first: Transform | None, second: Transform | None) -> bool:
    """Whether two transforms are one expression, or one function. None is the default."""
    if isinstance(first, str) and isinstance(second, str):
        return parse_expression(first).text == parse_expression(second).text
    return first == second


def require_pointwise(transform: Transform, x: FloatArray, times: FloatArray) -> None:
    """Refuse a transform such as x * (t - mean(t)), whose values depend on what is beside them."""
    x, times = (np.quantile(v, [0, 0.2, 0.7, 1], method="nearest") for v in (x, times))
    together = on_grid(transform, x, times)
    apart = [on_grid(transform, x[k : k + 2], times[k : k + 2]) for k in (0, 2)]
    if not np.allclose([together[:2, :2], together[2:, 2:]], apart, 1e-9, 0, equal_nan=True):
        raise HazregError(
            "tt must depend only on one subject's x and on t, and this one uses a summary such as "
            "a mean or a rank. Write the summary's value instead, as in tt='x * (t - 365)'."
        )
