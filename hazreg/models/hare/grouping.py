"""Which design columns make up one variable, such as the dummies of a factor.

The search knows a variable by its first column. A term in first columns is an effect: it enters
and leaves as a whole, with a coefficient for each combination of its variables' columns. Effects
span the same functions under any coding of a factor, so the reference level changes nothing.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...formula import Design
from .terms import LINEAR, Term, with_ancestors


@dataclass(frozen=True)
class Grouping:
    """By default each column is a variable, as in polspline."""

    columns: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """All the columns of each variable that has several, by its first."""
    factors: frozenset[int] = frozenset()
    """Those of these variables whose values are levels."""
    margins: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """For an interaction with a factor in the formula, the formula's terms that it contains."""

    @classmethod
    def of(cls, design: Design) -> Self:
        columns, factors, margins = {}, set(), {}
        for label, own in design.terms.items():
            names = design.term_variables[label]
            has_levels = [design.variables[name].levels is not None for name in names]
            if len(own) > 1:
                columns[own[0]] = own
                if all(has_levels):
                    factors.add(own[0])
            if len(names) > 1 and any(has_levels):
                margins[own[0]] = tuple(
                    theirs[0]
                    for other, theirs in design.terms.items()
                    if set(design.term_variables[other]) < set(names)
                )
        return cls(columns, frozenset(factors), margins)

    def variable(self, column: int) -> int:
        return next((first for first, own in self.columns.items() if column in own), column)

    def codes(self, variable: int, x: FloatArray, rows: IntArray | slice = slice(None)) -> IntArray:
        """A code for each of a variable's distinct values in `rows`. `x` has a row per column."""
        first, *others = self.columns.get(variable, (variable,))
        values = x[first][rows]
        for number, column in enumerate(others, 1):  # Multiples that no two levels share.
            values = values + math.cos(number) * x[column][rows]
        return np.unique(values, return_inverse=True)[1]

    def effect(self, term: Term) -> Term:
        """The effect that a term in any columns is part of."""
        return tuple((self.variable(v) if knot == LINEAR else v, knot) for v, knot in term)

    def expand(self, effect: Term) -> list[Term]:
        """An effect's terms, one for each of its coefficients."""
        if self.columns.keys().isdisjoint(dict(effect)):
            return [effect]
        parts = (
            [(column, knot) for column in self.columns.get(v, (v,))]
            if knot == LINEAR
            else [(v, knot)]
            for v, knot in effect
        )
        return list(itertools.product(*parts))

    def margins_of(self, effect: Term) -> list[Term]:
        """The parents that an effect has because it holds an interaction from the formula."""
        return [
            tuple(sorted([*effect[:place], (margin, LINEAR), *effect[place + 1 :]]))
            for place, (variable, _) in enumerate(effect)
            for margin in self.margins.get(variable, ())
        ]

    def required_by(self, terms: Iterable[Term]) -> list[Term]:
        """The constant and the effects of `terms`, each preceded by whatever it requires."""
        effects = map(self.effect, with_ancestors(terms))
        return with_ancestors(t for effect in effects for t in (*self.margins_of(effect), effect))
