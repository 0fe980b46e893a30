"""Chained equations: each incomplete variable is drawn in turn, given the rest and the outcome.

Every imputed value is the value of a donor row. So a column keeps its type, and what the formula
makes of it, such as a logarithm or a spline, is simply the donor's too.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray, IntArray
from .departures import widened, with_censoring
from .donors import LogisticDraws, MatchedDraws
from .equations import Equation
from .outcome_model import OutcomeDraw, OutcomeModel
from .terms import Columns, Curve

_WIDENING = 2
"""The iteration at which the outcome model is widened, counting from 0."""


class Chain(NamedTuple):
    donors: dict[str, IntArray]
    """For each incomplete variable, the row whose value each row takes."""
    means: FloatArray
    """The mean of the imputed values, by iteration and by variable that is drawn."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """Runs one chain for each generator that it is called with."""

    columns: Columns
    """The `forms` of all the variables."""
    equations: tuple[Equation, ...]
    """Those of the incomplete variables."""
    outcome: OutcomeModel
    iterations: int
    n_donors: int

    def __call__(self, rng: np.random.Generator) -> Chain:
        current: dict[str | Curve, FloatArray] = dict(self.columns)
        donors: dict[str, IntArray] = {}
        methods = {
            each: LogisticDraws(each.y)
            if each.variable.n_levels
            else MatchedDraws(each.y, self.n_donors)
            for each in self.equations
            if len(each.missing)
        }
        means: dict[Equation, list[float]] = {equation: [] for equation in methods}

        def assign(equation: Equation, drawn: IntArray) -> None:
            variable = equation.variable
            donors[variable.name] = rows = equation.donors(drawn)
            current.update({key: x.take(rows, axis=1) for key, x in variable.forms.items()})

        def impute(equation: Equation, outcome: OutcomeDraw) -> None:
            x, likelihood = equation.predictors(current), equation.likelihood(current, outcome)
            assign(equation, drawn := methods[equation].draw(x, likelihood, rng))
            means[equation].append(equation.y[drawn].mean())

        for equation in self.equations:
            if equation in methods:
                current |= {key: np.zeros_like(x) for key, x in equation.variable.forms.items()}
            else:
                assign(equation, equation.missing)

        # The first pass conditions each variable only on those before it. From a random start,
        # related variables that are missing together would hold each other where they are.
        model, outcome = self.outcome, None
        order = sorted(methods, key=lambda each: len(each.missing))
        for equation in order:
            current |= equation.variable.forms
            outcome = model.draw(current, outcome, rng)
            impute(equation, outcome)

        for iteration in range(1, self.iterations if order else 0):
            outcome = model.draw(current, outcome, rng)
            if iteration == min(_WIDENING, self.iterations // 2):
                for widen in (with_censoring, widened):
                    if (wider := widen(model, outcome, current, donors)) is not model:
                        model, outcome = wider, wider.draw(current, outcome, rng)
            for equation in order:
                impute(equation, outcome)
        return Chain(donors, np.reshape(list(means.values()), (len(means), self.iterations)).T)
