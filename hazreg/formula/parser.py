"""From text to syntax trees, by precedence climbing with R's table of operators.

The grammar is the part of R that formulas use, plus patsy's ``**``, ``[1, 2]`` and ``Q("name")``.
"""

import functools
import re
from typing import NamedTuple, NoReturn

from ..core.errors import HazregError
from . import limits
from .syntax import (
    KEYWORDS,
    NAME,
    Call,
    Chain,
    Constant,
    Dot,
    Group,
    Name,
    Node,
    Unary,
    number_text,
    quote,
)

_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>{NAME}(?:::{NAME})?)
    |(?P<quoted>`(?:[^`\\]|\\.)*+`)
    |(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    |(?P<symbol>%in%|%/%|%%|\*\*|[<>=!]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
_NOT, _COMPARISON, _SIGN, _POWER = 3, 4, 9, 10
_RANKS = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], _COMPARISON),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "^": _POWER,
}
_HINTS = {
    "$": "Name a column by itself, as in age rather than data$age.",
    "[": "Indexing is not supported. Name a column by itself, and choose rows with subset=.",
    "=": "To compare, write ==.",
    "%": "The operators of this kind are %in%, %% and %/%.",
    "and": "Write & for and.",
    "or": "Write | for or.",
    **dict.fromkeys("`'\"", "This quotation mark is never closed."),
}


class Token(NamedTuple):
    kind: str
    text: str
    position: int


@functools.lru_cache(maxsize=128)
def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of a formula."""
    parser = _Parser(text)
    if parser.next.text == "~" or all(token.text != "~" for token in parser.tokens):
        raise HazregError(
            "A formula has an outcome, a ~ and covariates, as in 'Surv(time, event) ~ age + sex', "
            f"but this is {text[:80]!r}."
        )
    left = parser.expression()
    parser.expect("~")
    right = parser.expression()
    parser.expect("")
    return left, right


@functools.lru_cache(maxsize=128)
def parse_expression(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        limits.enforce(len(text), limits.CHARACTERS, "characters in the formula")
        self.text = text
        self.depth = 0
        found = [
            Token(str(match.lastgroup), _SYNONYMS.get(match[0], match[0]), match.start())
            for match in _TOKEN.finditer(text)
            if match.lastgroup != "space"
        ]
        self.tokens = [Token("end", "", len(text)), *reversed(found)]

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def accept(self, text: str) -> bool:
        if found := self.next.text == text:
            self.tokens.pop()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.fail(f"an operator or {repr(text) if text else 'the end'}")

    def fail(self, expected: str) -> NoReturn:
        kind, text, position = self.next
        before = self.text[max(position - 40, 0) : position]
        hint = _HINTS.get(text, "")
        if not hint and kind == "name":
            hint = "A name with spaces or symbols goes in backticks."
        raise HazregError(
            f"Cannot read the formula after {before!r}: expected {expected}, but found "
            f"{repr(text[:40]) if text else 'the end'}. {hint}".strip()
        )

    def expression(self, lowest: int = 1) -> Node:
        """An expression whose operators all rank at least `lowest`."""
        self.depth += 1
        limits.enforce(self.depth, limits.NESTING, "levels of nesting in the formula")
        node = self.operand()
        while (rank := _RANKS.get(self.next.text, 0)) >= lowest:
            operands, operators = [node], list[str]()
            while _RANKS.get(self.next.text) == rank:
                if operators and rank == _COMPARISON:
                    self.fail("& between two comparisons")
                operators.append(self.tokens.pop().text)
                operands.append(self.expression(rank if rank == _POWER else rank + 1))
            node = Chain(operands, operators)
        self.depth -= 1
        return node

    def operand(self) -> Node:
        kind, text, position = self.next
        if kind in ("symbol", "end") and text not in ("(", "[", "-", "+", "!"):
            self.fail("a name, a number or '('")
        self.tokens.pop()
        if kind == "number":
            number = float(text.removesuffix("L"))
            # The text identifies the expression, so it must not round two numbers to one.
            short = number_text(number)
            return Constant(number, short if float(short) == number else repr(number))
        if kind == "string":
            return Constant(_unquote(text), quote(_unquote(text)))
        if kind == "quoted":
            return Name(_unquote(text))
        if kind == "name":
            if self.accept("("):
                return self.call(text, ")")
            if text in KEYWORDS:
                return Constant(KEYWORDS[text], text)
            return Dot(position) if text == "." else Name(text)
        if text == "[":
            return self.call("c", "]")
        if text == "(":
            inner = self.expression()
            self.expect(")")
            return Group(inner)
        return Unary(text, self.expression(_NOT if text == "!" else _SIGN))

    def call(self, function: str, closing: str) -> Node:
        arguments, keywords = list[Node](), list[str]()
        while not self.accept(closing):
            keyword = ""
            if self.next.kind in ("name", "quoted", "string") and self.tokens[-2].text == "=":
                kind, keyword, _ = self.tokens.pop()
                keyword = keyword if kind == "name" else _unquote(keyword)
                self.tokens.pop()
            keywords.append(keyword)
            arguments.append(self.expression())
            if not self.accept(",") and self.next.text != closing:
                self.fail(f"',' or {closing!r}")
        if function != "Q":
            return Call(function, arguments, keywords)
        match arguments:
            case [Constant(value=str(name))]:
                return Name(name)
        raise HazregError("Q() takes the name of one column in quotes, as in Q('tumour size').")


def _unquote(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        if len(match[1]) > 1:
            return chr(int(match[1][1:], 16))
        return {"n": "\n", "t": "\t", "r": "\r"}.get(match[1], match[1])

    return re.sub(r"\\(u[0-9a-fA-F]{4}|.)", unescape, text[1:-1], flags=re.DOTALL)
