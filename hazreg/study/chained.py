"""Chained equations: each incomplete variable is drawn in turn, given the rest and the outcome.

Every imputed value is the value of a donor row. So a column keeps its type, and what the formula
makes of it, such as a logarithm or a spline, is simply the donor's too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..numerics.newton import COLLINEAR, newton_step
from .logistic import Logistic, log_probabilities

_PRIOR_PRECISION = 1 / 3**2
"""Of standardised log odds ratios. It keeps draws finite where a level is predicted perfectly."""
_SETTLED = 0.01
"""A gain in log-likelihood that is small beside the half per coefficient which a draw loses."""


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

    def donors(self, drawn: IntArray) -> IntArray:
        """The donor of each row, given a position among the `observed` for each of `missing`."""
        rows = self.row.copy()
        rows[self.missing] = self.row[self.observed[drawn]]
        return rows if self.unit is None else rows[self.unit]

    def predictors(
        self, current: dict[str, FloatArray], interactions: Sequence[tuple[str, ...]]
    ) -> FloatArray:
        """A row for each predictor and a column for each unit, from the `current` columns."""
        layout, name = self.layout, self.variable.name
        parts = [layout.design, layout.outcome, *(x for key, x in current.items() if key != name)]
        for names in interactions:
            # If the outcome depends on x times z, then x depends on the outcome times z.
            parts.append(
                reduce(_products, (layout.outcome if n == name else current[n] for n in names))
            )
        if self.unit is None and layout.own_outcome is not None:
            parts += [layout.own_outcome, *_others(current[name], layout.subject)]
        x = np.concatenate(parts)
        if self.unit is not None:
            x = np.stack([np.bincount(self.unit, row * layout.share) for row in x])
        if layout.cluster is not None:
            x = np.concatenate([x, *_others(current[name][:, self.row], layout.cluster[self.row])])
        return x


@dataclass(frozen=True, eq=False)
class Sampler:
    """Runs one chain for each generator that it is called with."""

    variables: tuple[Variable, ...]
    interactions: tuple[tuple[str, ...], ...]
    equations: tuple[Equation, ...]
    """Those of the incomplete variables."""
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
        means, starts = np.empty((self.iterations, len(drawing))), dict[int, FloatArray]()
        for iteration in range(self.iterations):
            for k, equation in enumerate(drawing):
                variable, x = equation.variable, equation.predictors(current, self.interactions)
                seen, unseen = x.take(equation.observed, axis=1), x.take(equation.missing, axis=1)
                y = variable.values[equation.row[equation.observed]]
                if variable.n_levels is None:
                    drawn = _matched(seen, y, unseen, self.n_donors, rng)
                else:
                    drawn, starts[k] = _classified(seen, y, unseen, starts.get(k), rng)
                assign(equation, drawn)
                means[iteration, k] = y[drawn].mean()
        return Chain(donors, means)


def _matched(
    seen: FloatArray, y: FloatArray, unseen: FloatArray, n_donors: int, rng: np.random.Generator
) -> IntArray:
    """Predictive mean matching, within a bootstrap resample of the donors.

    The resample carries the uncertainty of both the regression and the residuals. Drawing the
    coefficients for the recipients alone would do for the first, but where predictions fall into
    clumps it moves whole clumps past their donors, onto the few at one end.
    """
    size, count = len(y), min(n_donors, len(y))
    resample = np.sort(rng.integers(size, size=size))
    x = seen.take(resample, axis=1)
    coefficients = newton_step(x @ x.T, x @ y[resample], COLLINEAR)[1]
    # Equal rows must tie, however the product rounded them.
    fitted, wanted = (coefficients @ x).round(10), coefficients @ unseen
    order, by_mean = np.argsort(fitted), np.argsort(wanted)
    fitted = fitted[order]
    # The nearest `count` are neighbours, and move on when the one that enters is the nearer.
    first = np.searchsorted((fitted[:-count] + fitted[count:]) / 2, wanted[by_mean])
    near = fitted[first + rng.integers(count, size=len(first))]
    tied = np.searchsorted(fitted, near, "left"), np.searchsorted(fitted, near, "right")
    drawn = np.empty(len(near), dtype=np.int64)
    drawn[by_mean] = resample[order[rng.integers(*tied)]]
    return drawn


def _classified(
    seen: FloatArray,
    y: FloatArray,
    unseen: FloatArray,
    start: FloatArray | None,
    rng: np.random.Generator,
) -> tuple[IntArray, FloatArray]:
    """A donor of a level drawn from a logistic regression, and that regression's estimates."""
    codes = y.astype(np.int64)
    present = np.bincount(codes) > 0
    level, count = (np.cumsum(present) - 1)[codes], int(present.sum())
    if count == 1:
        return np.zeros(unseen.shape[1], dtype=np.int64), np.empty(0)
    best = Logistic(seen, level, count, precision=_PRIOR_PRECISION).fit(_SETTLED, start)
    mode = best.coefficients + best.step
    chances = np.exp(
        log_probabilities(unseen, mode + rng.standard_normal(len(mode)) @ best.whitener)
    )
    drawn = (chances[:-1].cumsum(axis=0) < rng.random(unseen.shape[1])).sum(axis=0)
    example = np.empty(count, dtype=np.int64)
    example[level] = np.arange(len(level))
    return example[drawn], mode


def _products(one: FloatArray, other: FloatArray) -> FloatArray:
    return (one[:, None, :] * other).reshape(-1, one.shape[1])


def _others(columns: FloatArray, group: IntArray | None) -> list[FloatArray]:
    """The means over the rest of each member's group, and whether it has any other member."""
    assert group is not None
    rest = np.bincount(group)[group] - 1
    means = [(np.bincount(group, x)[group] - x) / np.maximum(rest, 1) for x in columns]
    return [np.reshape(means, columns.shape), np.minimum(rest, 1.0)[None, :]]
