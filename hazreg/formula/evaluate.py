"""Evaluation of expressions on a table: by walking the tree, never by ``eval``."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError, suggestion
from .columns import conform
from .dates import DATES_IN_UTC
from .functions import FUNCTIONS, Learnt, Site, arithmetic, contrasts, registry
from .functions.supplied import call_supplied
from .syntax import Call, Chain, Constant, Dot, Group, Name, Node, Unary
from .table import Table
from .values import Value, constant

CONSTANTS = {
    "T": True,
    "F": False,
    "pi": math.pi,
    "np.pi": math.pi,
    "np.e": math.e,
    "np.inf": math.inf,
    "np.nan": math.nan,
}
_UNSUPPORTED = {
    "frailty": "A frailty's distribution is gamma or Gaussian.",
    "rcs": "Use ns(), which spans the same curves for the same knots.",
    "s": "For a smooth effect, use pspline() or ns(), or hare(..., method='smooth').",
    "offset": "It must be a term of its own, added to the formula.",
    "cluster": "It must be a term of its own, added to the formula.",
    "Surv": "It belongs on the left of the ~.",
}


@dataclass
class Scope:
    """A table, with what is being learnt from it or was learnt from the training data."""

    table: Table
    functions: Mapping[str, Callable[..., Any]]
    training: bool = True
    learnt: Learnt = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    """The kind of each column that was read in training."""
    supplied: set[str] = field(default_factory=set)
    """Which of the user's functions were called in training."""
    counts: FloatArray | None = None
    """With frequency weights, how many rows each row stands for in whatever is learnt."""

    def column(self, node: Node) -> Value:
        """The value of `node`, which must have one for each row."""
        if isinstance(node, Name):
            value = self._name(node)
        elif (repeated := self._repeated_constant(node)) is not None:
            value = replace(repeated, data=repeated.data.repeat(len(self.table)), per_row=True)
        else:
            with np.errstate(all="ignore"):
                value = self.value(node)
        if not value.per_row:
            if isinstance(node, Name):
                self.table.column(node.name)
            raise HazregError(f"{node.text} does not have a value for each row of the data.")
        return value

    def _repeated_constant(self, node: Node) -> Value | None:
        """The 1 of ``Surv(rep(1, 248), case)``, which serves a table of any length."""
        if not isinstance(node, Call) or node.function != "rep" or "rep" in self.functions:
            return None
        if len(node.parts) != 2 or not all(isinstance(part, Constant) for part in node.parts):
            return None
        return None if node.keywords[0] else self.value(node.parts[0])

    def value(self, node: Node) -> Value:
        if isinstance(node, Name):
            return self._name(node)
        if isinstance(node, Group):
            return self.value(node.parts[0])
        if isinstance(node, Constant) and node.value is not None:
            result = constant(node.value)
            result.kind = "logical" if node.text == "NA" else result.kind
        elif isinstance(node, Unary):
            operand = self.value(node.parts[0])
            result = _inherit_faults(arithmetic.unary(node.operator, operand), [operand])
        elif isinstance(node, Chain):
            result = self.value(node.parts[0])
            for operator, part in zip(node.operators, node.parts[1:], strict=True):
                left, right = result, self.value(part)
                site = Site(node.text, self.training, self.learnt, self.counts)
                result = _inherit_faults(
                    arithmetic.binary(site, operator, left, right), [left, right]
                )
        elif isinstance(node, Call):
            result = self._call(node)
        else:
            raise HazregError(
                "A . stands for the other columns only as a term, not inside an expression."
                if isinstance(node, Dot)
                else f"{node.text} is not a value."
            )
        result.name = node.text
        return result

    def _name(self, node: Name) -> Value:
        name = node.name
        if name not in (self.table.names if self.training else self.kinds):
            if name in CONSTANTS:
                return replace(constant(CONSTANTS[name]), name=name)
            if name in contrasts.CONTRAST_NAMES:
                return replace(contrasts.contrast(name), name=name)
        value = self.table.value(name)
        if self.training:
            self.kinds[name] = value.kind
            return value
        if DATES_IN_UTC in self.learnt:
            value = replace(value, zone=None)
        return conform(value, self.kinds.get(name, value.kind))

    def _call(self, node: Call) -> Value:
        name = node.function
        if not self.training and "summary" in self.learnt.get(node.text, ()):
            return constant(self.learnt[node.text]["summary"])
        is_supplied = name in (self.functions if self.training else self.supplied)
        if is_supplied and name not in self.functions:
            raise HazregError(
                f"The formula calls your function {name!r}, which a saved model does not hold. "
                f"Pass it again: hazreg.load(path, functions={{{name!r}: ...}})."
            )
        if not is_supplied and name not in FUNCTIONS:
            raise _unknown_function(name, [*FUNCTIONS, *self.functions])
        values = [
            None if isinstance(part, Constant) and part.value is None else self.value(part)
            for part in node.parts
        ]
        site = Site(node.text, self.training, self.learnt, self.counts)
        try:
            if is_supplied:
                self.supplied.add(name)
                result = call_supplied(self.functions[name], site, node.keywords, values)
            else:
                _refuse_null_exclude(node, values)
                result = registry.call(FUNCTIONS[name], site, node.keywords, values)
        except HazregError as error:
            raise HazregError(f"In {node.text[:200]}: {error}") from error.__cause__
        given = [value for value in values if value is not None]
        if not result.per_row and any(value.per_row for value in given):
            found = tuple(result.numbers().tolist())
            if (known := site.learn(lambda: {"summary": found})["summary"]) != found:
                return constant(known)
        if not is_supplied and FUNCTIONS[name] is arithmetic.choose:
            return result  # A fault in the branch that is not taken does no harm.
        return _inherit_faults(replace(result), given)


def _refuse_null_exclude(node: Call, values: Sequence[Value | None]) -> None:
    """Elsewhere NULL means the default, but in factor() it makes NA a level."""
    for keyword, value in zip(node.keywords, values, strict=True):
        if value is None and keyword and "exclude".startswith(keyword):
            raise HazregError("to make missing values a level, use addNA().")


def _inherit_faults(result: Value, operands: Sequence[Value]) -> Value:
    for operand in operands:
        if operand.undefined is not None and result.per_row:
            still = operand.undefined & result.missing()
            result.undefined = still if result.undefined is None else still | result.undefined
    return result


def _unknown_function(name: str, known: Sequence[str]) -> HazregError:
    if (family := name.partition(".")[0]) in _UNSUPPORTED:
        return HazregError(f"{name}() is not supported here. {_UNSUPPORTED[family]}")
    nearest = suggestion(name, known)
    return HazregError(
        f"Formulas have no function {name!r}. {nearest if nearest.endswith('?') else ''} "
        f"Pass one of your own with functions={{{name!r}: ...}}.".replace("  ", " ")
    )
