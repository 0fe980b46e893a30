"""Syntax trees of R expressions. Each node carries its text as R would print it."""

import math
import re
from collections.abc import Iterator, Sequence

from . import limits

KEYWORDS: dict[str, bool | float | None] = {
    "TRUE": True,
    "FALSE": False,
    "NULL": None,
    "True": True,
    "False": False,
    "None": None,
    "NA": math.nan,
    "NaN": math.nan,
    "NA_real_": math.nan,
    "NA_integer_": math.nan,
    "NA_character_": math.nan,
    "Inf": math.inf,
}
NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_RESERVED = {*KEYWORDS, ".", "if", "else", "for", "in", "while", "repeat", "function", "next"}
_TIGHT = {"/", "^", ":", "%%", "%/%"}


class Node:
    __slots__ = ("depth", "parts", "text")

    def __init__(self, text: str, parts: Sequence["Node"] = ()) -> None:
        self.text = text
        self.parts = tuple(parts)
        self.depth: int = 1 + max((part.depth for part in parts), default=0)
        limits.enforce(self.depth, limits.NESTING, "levels of nesting in the formula")

    def names(self) -> Iterator[str]:
        """Every name that is read, in order, with repeats."""
        for part in self.parts:
            yield from part.names()


class Name(Node):
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__(quote_name(name))
        self.name = name

    def names(self) -> Iterator[str]:
        yield self.name


class Dot(Node):
    """The ``.`` that stands for all other columns, and where it is in the formula."""

    __slots__ = ("position",)

    def __init__(self, position: int) -> None:
        super().__init__(".")
        self.position = position


class Constant(Node):
    __slots__ = ("value",)

    def __init__(self, value: bool | float | str | None, text: str) -> None:
        super().__init__(text)
        self.value = value


class Group(Node):
    __slots__ = ()

    def __init__(self, inner: Node) -> None:
        super().__init__(f"({inner.text})", [inner])


class Unary(Node):
    __slots__ = ("operator",)

    def __init__(self, operator: str, operand: Node) -> None:
        super().__init__(operator + operand.text, [operand])
        self.operator = operator


class Chain(Node):
    """Operands joined from left to right by operators of one rank. Long sums stay shallow."""

    __slots__ = ("operators",)

    def __init__(self, operands: Sequence[Node], operators: Sequence[str]) -> None:
        rest = (
            (operator if operator in _TIGHT else f" {operator} ") + operand.text
            for operator, operand in zip(operators, operands[1:], strict=True)
        )
        super().__init__(operands[0].text + "".join(rest), operands)
        self.operators = tuple(operators)


class Call(Node):
    """`keywords` holds each argument's name, or "" for one given by position."""

    __slots__ = ("function", "keywords")

    def __init__(self, function: str, arguments: Sequence[Node], keywords: Sequence[str]) -> None:
        shown = (
            f"{quote_name(keyword)} = {argument.text}" if keyword else argument.text
            for keyword, argument in zip(keywords, arguments, strict=True)
        )
        super().__init__(f"{function}({', '.join(shown)})", arguments)
        self.function = re.sub(r"^(base|stats|splines|survival)::", "", function)
        self.keywords = tuple(keywords)


def quote_name(name: str) -> str:
    """`name` as it is written in a formula: in backticks, unless it needs none."""
    if name not in _RESERVED and re.fullmatch(NAME, name):
        return name
    return quote(name, "`")


def quote(text: str, mark: str = '"') -> str:
    escaped = text.replace("\\", "\\\\").replace(mark, "\\" + mark)
    return mark + escaped.replace("\n", "\\n").replace("\t", "\\t") + mark


def number_text(number: float, digits: int = 15) -> str:
    """`number` as R prints it: in fixed notation, unless scientific notation is shorter."""
    if not math.isfinite(number):
        return "NA" if math.isnan(number) else "Inf" if number > 0 else "-Inf"
    mantissa, exponent = f"{number + 0.0:.{digits - 1}e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    fixed, scientific = f"{number + 0.0:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific
