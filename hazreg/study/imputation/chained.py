"""Chained equations: each incomplete variable is drawn in turn, given the rest and the outcome.

Every imputed value is the value of a donor row. So a column keeps its type, and what the formula
makes of it, such as a logarithm or a spline, is simply the donor's too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from .donors import LogisticDraws, LogLikelihood, MatchedDraws
from .outcome_model import Members, OutcomeDraw, OutcomeModel, products


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    values: FloatArray
    """By row, NaN if missing: numbers on the scale of their regression, or codes of levels."""
    n_levels: int | None
    columns: FloatArray
    """What it contributes as a predictor: a row for each column of the design."""
    fixed: bool
    """Whether it has one value for each subject, as opposed to one for each row."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows, what is known of their outcome, and whose they are."""

    outcome: FloatArray
    """The subject's events and cumulative hazard, a row of this for each."""
    design: FloatArray
    """Further complete predictors of the subject: the intercept, the entry and the weight."""
    usable: BoolArray
    """The rows that have an outcome and a weight. The others are imputed, but teach nothing."""
    subject: IntArray | None = None
    own_outcome: FloatArray | None = None
    """With `subject`: the events and the cumulative hazard of the row alone."""
    share: FloatArray | None = None
    """With `subject`: the row's share of the subject's time at risk."""
    cluster: IntArray | None = None


class Chain(NamedTuple):
    donors: dict[str, IntArray]
    """For each incomplete variable, the row whose value each row takes."""
    means: FloatArray
    """The mean of the imputed values, by iteration and by variable that is drawn."""


class Equation:
    """The regression of one variable, on its own units: the subjects, or else the rows."""

    def __init__(self, variable: Variable, layout: Layout) -> None:
        self.variable, self.layout = variable, layout
        known, size = ~np.isnan(variable.values), len(variable.values)
        by_subject = variable.fixed and layout.subject is not None
        self.unit = layout.subject if by_subject else None
        """The unit of each row, or None if that is the row."""
        self.row = np.arange(size)
        """A row of each unit, which has the value if any of them has."""
        usable = layout.usable
        if self.unit is not None:
            self.row = np.empty(self.unit.max() + 1, dtype=np.int64)
            self.row[self.unit] = np.arange(size)
            self.row[self.unit[known]] = np.flatnonzero(known)
            usable = np.bincount(self.unit, usable) > 0
        self.observed = np.flatnonzero(known[self.row] & usable)
        self.missing = np.flatnonzero(~known[self.row])
        unit = np.arange(size) if self.unit is None else self.unit
        starts = np.append(0, np.cumsum(np.bincount(unit)))
        self._members = Members(np.argsort(unit, kind="stable"), starts)
        self.units = np.append(self.observed, self.missing)
        self.y = variable.values[self.row[self.observed]]

    def likelihood(self, current: dict[str, FloatArray], outcome: OutcomeDraw) -> LogLikelihood:
        """Of positions among the `units`, given positions among the `observed` as their donors."""
        variable, rows = self.variable, self.row[self.observed]
        likelihood = outcome.likelihood_of(variable.name, current, variable.columns, self._members)
        return lambda these, donors: likelihood(self.units[these], rows[donors])

    def donors(self, drawn: IntArray) -> IntArray:
        """The donor of each row, given a position among the `observed` for each of `missing`."""
        rows = self.row.copy()
        rows[self.missing] = self.row[self.observed[drawn]]
        return rows if self.unit is None else rows[self.unit]

    def predictors(
        self, current: dict[str, FloatArray], interactions: Sequence[tuple[str, ...]]
    ) -> FloatArray:
        """A row for each predictor and a column for each of the `units`."""
        layout, name = self.layout, self.variable.name
        parts = [layout.design, layout.outcome, *(x for key, x in current.items() if key != name)]
        for names in interactions:
            # If the outcome depends on x times z, then x depends on the outcome times z.
            parts.append(
                reduce(products, (layout.outcome if n == name else current[n] for n in names))
            )
        if self.unit is None and layout.own_outcome is not None:
            parts += [layout.own_outcome, *_others(current[name], layout.subject)]
        x = np.concatenate(parts)
        if self.unit is not None:
            x = np.stack([np.bincount(self.unit, row * layout.share) for row in x])
        if layout.cluster is not None:
            x = np.concatenate([x, *_others(current[name][:, self.row], layout.cluster[self.row])])
        return x.take(self.units, axis=1)


@dataclass(frozen=True, eq=False)
class Sampler:
    """Runs one chain for each generator that it is called with."""

    variables: tuple[Variable, ...]
    interactions: tuple[tuple[str, ...], ...]
    equations: tuple[Equation, ...]
    """Those of the incomplete variables."""
    outcome: OutcomeModel
    iterations: int
    n_donors: int

    def __call__(self, rng: np.random.Generator) -> Chain:
        current, donors = {v.name: v.columns for v in self.variables}, {}

        def assign(equation: Equation, drawn: IntArray) -> None:
            variable = equation.variable
            donors[variable.name] = equation.donors(drawn)
            current[variable.name] = variable.columns.take(donors[variable.name], axis=1)

        for equation in self.equations:
            assign(equation, rng.integers(len(equation.observed), size=len(equation.missing)))
        drawing = [equation for equation in self.equations if len(equation.missing)]
        means = np.empty((self.iterations, len(drawing)))
        methods = [
            LogisticDraws(each.y) if each.variable.n_levels else MatchedDraws(each.y, self.n_donors)
            for each in drawing
        ]
        outcome = None
        for iteration in range(self.iterations if drawing else 0):
            outcome = self.outcome.draw(current, outcome, rng)
            for k, (equation, method) in enumerate(zip(drawing, methods, strict=True)):
                x = equation.predictors(current, self.interactions)
                drawn = method.draw(x, equation.likelihood(current, outcome), rng)
                assign(equation, drawn)
                means[iteration, k] = equation.y[drawn].mean()
        return Chain(donors, means)


def _others(columns: FloatArray, group: IntArray | None) -> list[FloatArray]:
    """The means over the rest of each member's group, and whether it has any other member."""
    assert group is not None
    rest = np.bincount(group)[group] - 1
    means = [(np.bincount(group, x)[group] - x) / np.maximum(rest, 1) for x in columns]
    return [np.reshape(means, columns.shape), np.minimum(rest, 1.0)[None, :]]
