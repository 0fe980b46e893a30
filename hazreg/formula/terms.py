"""R's algebra of terms: from the right-hand side of a formula to an ordered list of products.

A term is a set of variables. Terms are ordered by their size and then as they arise, and the
variables of a term as they first appear in the formula. In a term, a factor is coded by contrasts
if the rest of the term lies within an earlier term (the intercept is always there), and otherwise
by an indicator for every level: the rule of Chambers and Hastie, "Statistical Models in S".
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from ..core.errors import HazregError
from . import limits
from .parser import parse_formula
from .syntax import Call, Chain, Constant, Dot, Group, Node, Unary, quote_name

SPECIALS = ("strata", "offset", "cluster", "frailty")
"""Terms that give no columns."""
MARKED = ("pspline", "ridge", "tt")
"""Terms whose columns only some models know how to fit."""
_OPERATORS = {"+", "-", "*", "/", ":", "^", "%in%"}

Products = dict[frozenset[str], None]
"""An ordered set of terms."""


@dataclass(frozen=True)
class Term:
    label: str
    variables: tuple[str, ...]
    all_levels: tuple[bool, ...]
    """For each variable: if it is a factor, does every level get a column?"""


@dataclass(frozen=True)
class Terms:
    response: Node
    terms: tuple[Term, ...]
    """The terms that give columns, so none of the `SPECIALS` by itself."""
    variables: dict[str, Node]
    """What the terms are made of, with every strata(), offset() and frailty()."""
    specials: dict[str, tuple[Call, ...]]
    removed: tuple[Node, ...]
    """Variables that are named but in no term, as id is in ``. - id``."""
    has_intercept: bool
    """False after ``- 1`` or ``+ 0``. Only models with an intercept of their own heed it."""

    def without_intercept(self, is_factor: Callable[[str], bool]) -> tuple[Term, ...]:
        """The terms as R codes them with no intercept: the first factor keeps all its levels."""
        for k, term in enumerate(self.terms):
            for j in (j for j, name in enumerate(term.variables) if is_factor(name)):
                all_levels = (*term.all_levels[:j], True, *term.all_levels[j + 1 :])
                return (*self.terms[:k], replace(term, all_levels=all_levels), *self.terms[k + 1 :])
        return self.terms


def write_out_dot(formula: str, columns: Iterable[str]) -> str:
    """`formula` with each ``.`` replaced by the sum of the `columns` not in its outcome."""
    response, right = parse_formula(formula)
    dots = _dots_of(formula)
    if not dots:
        return formula
    limits.enforce(len(dots), limits.SPECIALS, "uses of . in the formula")
    in_response = set(response.names())
    total = " + ".join(quote_name(name) for name in columns if name not in in_response) or "1"
    limits.enforce(len(total) * len(dots), limits.CHARACTERS, "characters once . is written out")
    added = [right]
    if isinstance(right, Chain) and right.operators[0] in "+-":
        signs = ("+", *right.operators)
        added = [part for sign, part in zip(signs, right.parts, strict=True) if sign == "+"]
    for dot in reversed(dots):
        written = total if dot in added else f"({total})"
        formula = formula[: dot.position] + written + formula[dot.position + 1 :]
    return formula


@functools.lru_cache(maxsize=128)
def _dots_of(formula: str) -> tuple[Dot, ...]:
    def within(node: Node) -> Iterator[Dot]:
        if isinstance(node, Dot):
            yield node
        elif _combines_terms(node):
            for part in node.parts:
                yield from within(part)

    return tuple(within(parse_formula(formula)[1]))


@functools.lru_cache(maxsize=128)
def expand(formula: str) -> Terms:
    """The terms of a formula that has no ``.`` left in it."""
    response, right = parse_formula(formula)
    algebra = _Algebra()
    products = sorted(algebra.expand(right), key=len)
    named = algebra.variables
    place = {name: position for position, name in enumerate(named)}
    used = frozenset[str]().union(*products)
    calls = {name: node for name, node in named.items() if isinstance(node, Call)}
    special = {name: call for name, call in calls.items() if kind_of(call) in SPECIALS}
    limits.enforce(len(special), limits.SPECIALS, "uses of strata(), offset() and cluster()")
    for name, call in calls.items():
        if kind_of(call) in (*SPECIALS, *MARKED) and call.function != "strata":
            alone = all(len(product) == 1 for product in products if name in product)
            if not (alone and name in used):
                raise HazregError(
                    f"{name} can only be added to a formula, not crossed or subtracted."
                )
    for node in named.values():
        _refuse_inner_terms(node)

    terms = []
    earlier = defaultdict[str, list[frozenset[str]]](list)
    for product in products:
        names = tuple(sorted(product, key=place.__getitem__))
        if len(names) > 1 or names[0] not in special:
            all_levels = tuple(not _covered(product - {name}, earlier) for name in names)
            terms.append(Term(":".join(names), names, all_levels))
        for name in names:
            earlier[name].append(product)

    specials = {
        kind: tuple(c for c in special.values() if kind_of(c) == kind and c.text in used)
        for kind in SPECIALS
    }
    if len(specials["frailty"]) > 1:
        raise HazregError(
            "A model can have one frailty term. Make the grouping with fewer levels a factor, or "
            "put it in strata()."
        )
    variables = {n: v for n, v in named.items() if n in used and v not in specials["cluster"]}
    removed = tuple(node for name, node in named.items() if name not in used)
    return Terms(
        response, tuple(terms), variables, specials, removed, _intercept(right) is not False
    )


def kind_of(node: Node) -> str | None:
    """The function that `node` calls, if any. Every frailty is of one kind."""
    if not isinstance(node, Call):
        return None
    return "frailty" if node.function in ("frailty.gamma", "frailty.gaussian") else node.function


def _refuse_inner_terms(node: Node) -> None:
    """Inside another expression, a term would silently lose its penalty or its transform."""
    for part in node.parts:
        if kind_of(part) in (*MARKED, "frailty"):
            raise HazregError(f"{part.text} must be a term of its own, not a part of {node.text}.")
        _refuse_inner_terms(part)


def _random_intercept(node: Chain) -> Call:
    """``1 | centre`` is a Gaussian frailty."""
    left, group = node.parts[0], node.parts[-1]
    if len(node.parts) > 2 or left.text != "1" or _combines_terms(group):
        raise HazregError(
            f"Cannot fit {node.text}: the only random effect is an intercept for one grouping, as "
            "in (1 | centre). For a logical 'or' write I(a | b)."
        )
    return Call("frailty.gaussian", [group], [""])


def _intercept(node: Node) -> bool | None:
    """Whether the last 0 or 1 that is added or subtracted asks for an intercept, if any is."""
    if isinstance(node, Constant):
        return node.text == "1"
    signs: Iterable[str] = "+" if isinstance(node, Group) else ""
    if isinstance(node, Unary):
        signs = node.operator
    elif isinstance(node, Chain) and node.operators[0] in "+-":
        signs = ("+", *node.operators)
    asked = [(sign, _intercept(part)) for sign, part in zip(signs, node.parts, strict=False)]
    return next((each == (sign == "+") for sign, each in reversed(asked) if each is not None), None)


def _covered(margin: frozenset[str], earlier: defaultdict[str, list[frozenset[str]]]) -> bool:
    if not margin:
        return True
    return any(margin <= term for term in min((earlier[name] for name in margin), key=len))


def _combines_terms(node: Node) -> bool:
    if isinstance(node, Chain):
        return _OPERATORS.issuperset(node.operators)
    return isinstance(node, Group) or (isinstance(node, Unary) and node.operator != "!")


class _Algebra:
    """Walks the formula, adding, removing, crossing and nesting terms."""

    def __init__(self) -> None:
        self.variables: dict[str, Node] = {}
        self.products = 0

    def expand(self, node: Node) -> Products:
        if isinstance(node, Constant):
            if node.text not in ("0", "1"):
                raise HazregError(
                    f"{node.text} cannot be a term. Arithmetic goes inside I(), as in I(age/10), "
                    "and a column's name goes in backticks, not quotes."
                )
            return {}
        if not _combines_terms(node):
            if isinstance(node, Chain) and node.operators[0] == "|":
                node = _random_intercept(node)
            self.variables.setdefault(node.text, node)
            return {frozenset([node.text]): None}
        terms = self.expand(node.parts[0])
        if isinstance(node, Chain):
            for operator, part in zip(node.operators, node.parts[1:], strict=True):
                terms = self.combine(terms, operator, part)
                limits.enforce(len(terms), limits.TERMS, "terms in the formula")
        return {} if isinstance(node, Unary) and node.operator == "-" else terms

    def combine(self, left: Products, operator: str, node: Node) -> Products:
        if operator == "^":
            return self.power(left, node)
        right = self.expand(node)
        if operator == "+":
            left.update(right)
            return left
        if operator == "-":
            for term in right:
                left.pop(term, None)
            return left
        if not left or not right:
            raise HazregError(
                f"In a formula, {operator} needs variables on both sides. "
                "Arithmetic goes inside I(), as in I(1/age)."
            )
        if operator == "%in%":
            return self.cross(left, _joined(right))
        if operator == "/":
            return left | self.cross(_joined(left), right)
        crossed = self.cross(left, right)
        return crossed if operator == ":" else left | right | crossed

    def power(self, base: Products, exponent: Node) -> Products:
        order = exponent.value if isinstance(exponent, Constant) else None
        if not isinstance(order, float) or not order.is_integer() or order < 1:
            raise HazregError(
                "In a formula, ^ gives the order of interactions, so needs a whole number and "
                f"not {exponent.text}. Arithmetic goes inside I(), as in I(age^0.5)."
            )
        terms = base
        for _ in range(min(int(order), len(base) + 1) - 1):
            terms = self.cross(base, terms)
        return terms

    def cross(self, left: Products, right: Products) -> Products:
        self.products += len(left) * len(right)
        limits.enforce(self.products, limits.PRODUCTS, "products of terms in the formula")
        crossed: Products = {}
        for first in left:
            row = [first | second for second in right]
            order = max(map(len, row), default=0)
            limits.enforce(order, limits.INTERACTION_ORDER, "variables in an interaction")
            crossed.update(dict.fromkeys(row))
            limits.enforce(len(crossed), limits.TERMS, "terms in the formula")
        return crossed


def _joined(terms: Products) -> Products:
    """The one term that has all the variables of `terms`."""
    return {frozenset[str]().union(*terms): None}
