"""The terms of a HARE model, and the hierarchy among them.

Terms are plain tuples, because the search makes and hashes thousands of them.
"""

import functools
import math
from collections.abc import Collection, Iterable

TIME = -1
"""The variable number of time. Covariates are numbered by their design column."""
LINEAR = -math.inf
"""The knot of a covariate's linear factor."""

Factor = tuple[int, float]
"""A variable and a knot in the user's units: (knot - t)+, x, or (x - knot)+."""
Term = tuple[Factor, ...]
"""A product of up to two factors in different variables, sorted. The empty one is the constant."""

CONSTANT: Term = ()


def product(first: Factor, second: Factor) -> Term:
    return (first, second) if first < second else (second, first)


@functools.lru_cache(maxsize=4096)
def parents(term: Term) -> tuple[Term, ...]:
    """What remains when a factor is dropped, or a covariate's hinge is made linear."""
    found: list[Term] = []
    for place, (variable, knot) in enumerate(term):
        found.append(term[:place] + term[place + 1 :])
        if variable != TIME and knot != LINEAR:
            found.append((*term[:place], (variable, LINEAR), *term[place + 1 :]))
    return tuple(found)


def with_ancestors(terms: Iterable[Term]) -> list[Term]:
    """The constant and `terms`, each preceded by whatever the hierarchy requires for it."""
    found = {CONSTANT: None}
    for term in terms:
        found |= dict.fromkeys([*with_ancestors(parents(term)), term])
    return list(found)


def new_products(added: Term, model: Collection[Term]) -> list[Term]:
    """The products whose last missing parent was `added`, which is now in `model`."""
    singles = [term[0] for term in model if len(term) == 1]
    if len(added) == 1:
        offered = [product(added[0], other) for other in singles if other[0] != added[0][0]]
    else:
        offered = [
            product(factor, other)
            for factor, (variable, knot) in zip(added, reversed(added), strict=True)
            for other in singles
            if knot == LINEAR and other[0] == variable
        ]
    return [t for t in offered if t not in model and all(map(model.__contains__, parents(t)))]


def knots_of(variable: int, terms: Iterable[Term]) -> list[float]:
    return sorted({k for term in terms for v, k in term if v == variable and k != LINEAR})


def display_order(term: Term) -> tuple[object, ...]:
    """Constant, covariates, their products, then time and its products."""
    return (bool(term) and term[0][0] == TIME, len(term), [v for v, _ in term], term)
