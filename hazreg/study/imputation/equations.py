"""The regression of one incomplete variable: its units, its donors and its predictors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...numerics.newton import COLLINEAR, newton_step
from .departures import further_predictors, hinges
from .outcome_likelihood import Members, OutcomeLikelihood
from .outcome_model import OutcomeDraw
from .terms import Columns, Curve, Term, columns_of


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

    @cached_property
    def forms(self) -> Columns:
        """Its `columns`, and for a number those of its curve."""
        if self.n_levels:
            return {self.name: self.columns}
        return {self.name: self.columns, Curve(self.name): hinges(self.values)}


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
    groups: tuple[IntArray, ...] = ()
    """Clusters and small strata, whose other members say something of a missing value."""


class Equation:
    """The regression of one variable, on its own units: the subjects, or else the rows."""

    def __init__(self, variable: Variable, layout: Layout, terms: Sequence[Term]) -> None:
        self.variable, self.layout = variable, layout
        self.terms = [term for term in terms if term != (variable.name,)]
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
        self.units = np.append(self.observed, self.missing)
        self._members = Members(np.argsort(unit, kind="stable"), starts).take(self.units)
        self.y = variable.values[self.row[self.observed]]

    def widen(self, current: Columns) -> None:
        """Adds the other variables' curves and products, if the observed values depend on them."""
        variable, size = self.variable, len(self.observed)
        others = {key: x for key, x in current.items() if key not in variable.forms}
        y = variable.columns[:, self.row[self.observed]] if variable.n_levels else self.y[None, :]

        def observed(term: Term) -> FloatArray:
            return self._by_unit(columns_of(term, current)).take(self.observed, axis=1)

        x = self.predictors(current)[:, :size]
        self.terms += further_predictors(y, x, self.terms, others, observed)

    def likelihood(self, current: Columns, outcome: OutcomeDraw) -> OutcomeLikelihood:
        """Of positions among the `units`, given positions among the `observed` as their donors."""
        rows, forms = self.row[self.observed], self.variable.forms.items()
        own = {key: x.take(rows, axis=1) for key, x in forms if (key,) in outcome.coefficients}
        return outcome.likelihood_of(own, current, self._members)

    def donors(self, drawn: IntArray) -> IntArray:
        """The donor of each row, given a position among the `observed` for each of `missing`."""
        rows = self.row.copy()
        rows[self.missing] = self.row[self.observed[drawn]]
        return rows if self.unit is None else rows[self.unit]

    def predictors(self, current: Columns) -> FloatArray:
        """A row for each predictor and a column for each of the `units`."""
        layout, name = self.layout, self.variable.name
        # If the outcome depends on x times z, then x depends on the outcome times z.
        given = {**current, name: layout.outcome}
        parts = [layout.design, layout.outcome, *(columns_of(term, given) for term in self.terms)]
        x = self._by_unit(np.concatenate(parts))
        own = slice(len(layout.design), len(x))
        if self.unit is None and layout.own_outcome is not None and layout.subject is not None:
            x = _with_others(np.concatenate([x, layout.own_outcome]), current[name], layout.subject)
        for group in (each[self.row] for each in layout.groups):
            # The other members' values count only as far as their own predictors do not
            # explain them.
            x = np.concatenate([x, _group_means(x[own], group)])
            x = _with_others(x, current[name][:, self.row], group)
        return x.take(self.units, axis=1)

    def _by_unit(self, x: FloatArray) -> FloatArray:
        """A subject has the mean of its rows over time."""
        if self.unit is None:
            return x
        return np.stack([np.bincount(self.unit, row * self.layout.share) for row in x])


def _group_means(x: FloatArray, group: IntArray) -> FloatArray:
    sizes = np.bincount(group)[group]
    return np.reshape([np.bincount(group, row)[group] / sizes for row in x], x.shape)


def _with_others(x: FloatArray, columns: FloatArray, group: IntArray) -> FloatArray:
    """`x`, the means of `columns` over the rest of each member's group, and whether there is any.

    If `x` tells the groups apart, it knows their totals. The mean of the rest would then give away
    the member's own value, and the chain could never leave its start. Such a mean is 0.
    """
    sizes, means = np.bincount(group)[group], _group_means(columns, group)
    whitener = newton_step(x @ x.T, np.zeros(len(x)), COLLINEAR)[0]
    explained = np.sum((means @ x.T @ whitener.T) ** 2, axis=1)
    unknown = explained < (1 - 1e-6) * np.sum(means**2, axis=1)
    others = (means * sizes - columns) / np.maximum(sizes - 1, 1) * unknown[:, None]
    return np.concatenate([x, others, (sizes > 1)[None, :]])
