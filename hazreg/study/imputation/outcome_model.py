"""The Cox model with which imputations are made compatible: one for each transition.

A missing x has the density f(x | z) L(outcome | x, z). No linear regression of x on z and the
outcome has that form, so one that stands alone shrinks the effects. This model supplies L.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.shapes import check_shapes, check_starts
from ...data.units import SamplingUnits
from ...models.cox.likelihood import PartialLikelihood
from ...numerics.compiled import kernel
from ...numerics.newton import Derivatives, maximise
from ...numerics.risksets import RiskSets

Columns = Mapping[str, FloatArray]
"""For each variable, its design columns: a row for each, with a value for each row of the data."""

_PRIOR_PRECISION = 1.0
"""Of standardised log hazard ratios. It keeps draws moderate where there are few events."""
_NEAR = 0.5
"""A gain in log-likelihood from which one more Newton step all but reaches the maximum."""
_MAX_LOG_RISK = 100.0


class Transition(NamedTuple):
    rows: IntArray
    """Those at risk, in the order of the `sets`."""
    sets: RiskSets


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    transitions: tuple[Transition, ...]
    terms: tuple[tuple[str, ...], ...]
    """The variables whose columns are multiplied in each term."""
    units: SamplingUnits

    def draw(
        self, current: Columns, last: "OutcomeDraw | None", rng: np.random.Generator
    ) -> "OutcomeDraw":
        """Coefficients from their posterior given the completed data, with Breslow's hazard."""
        parts = [reduce(products, (current[name] for name in term)) for term in self.terms]
        x, count = np.concatenate(parts).T, len(self.transitions)
        modes = np.zeros((count, x.shape[1])) if last is None else last.modes.copy()
        drawn, (events, expected) = np.empty(modes.shape), np.zeros((2, count, len(x)))
        for k, (rows, sets) in enumerate(self.transitions):
            centres = np.zeros((len(sets.order.stratum_starts) - 1, x.shape[1]))
            own = np.ascontiguousarray(x[rows])
            likelihood = PartialLikelihood(sets, own, centres, None, self.units)
            modes[k], drawn[k] = _posterior(likelihood, modes[k], rng)
            events[k, rows], expected[k, rows] = sets.event, likelihood.at(drawn[k]).expected
        by_term = np.split(drawn, np.cumsum([len(part) for part in parts])[:-1], axis=1)
        with np.errstate(divide="ignore"):
            log_baseline = np.log(np.maximum(expected, 0.0)) - drawn @ x.T
        return OutcomeDraw(modes, dict(zip(self.terms, by_term, strict=True)), events, log_baseline)


def _posterior(
    likelihood: PartialLikelihood, start: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """The mode, and a draw from the normal approximation around it."""

    def derivatives(b: FloatArray) -> Derivatives:
        loglik, score, information = likelihood.derivatives(likelihood.at(b))
        if not math.isfinite(loglik):
            return -math.inf, np.zeros(len(b)), np.eye(len(b))
        prior = _PRIOR_PRECISION * np.eye(len(b))
        return loglik - float(b @ prior @ b) / 2, score - prior @ b, information + prior

    best = maximise(derivatives, start, _NEAR)
    mode = best.coefficients + best.step * best.converged
    return mode, mode + rng.standard_normal(len(mode)) @ best.whitener


@dataclass(frozen=True, eq=False)
class OutcomeDraw:
    """The model's parameters in one iteration. Each array has a row for each transition."""

    modes: FloatArray
    coefficients: Mapping[tuple[str, ...], FloatArray]
    events: FloatArray
    log_baseline: FloatArray
    """The logarithm of the baseline hazard, summed over each row's time at risk."""

    def likelihood_of(
        self, name: str, current: Columns, columns: FloatArray, members: "Members"
    ) -> "OutcomeLikelihood":
        """As a function of one variable, whose `columns` are known for the donors."""
        count, rest = len(self.events), self.log_baseline.copy()
        slopes = np.zeros((count, len(columns), 1))
        for term, coefficients in self.coefficients.items():
            others = [current[each] for each in term if each != name]
            if name not in term:
                rest += coefficients @ reduce(products, others)
                continue
            shaped = coefficients.reshape(count, *(len(current[each]) for each in term))
            own = np.moveaxis(shaped, 1 + term.index(name), 1)
            factors = reduce(products, others) if others else np.ones((1, 1))
            slopes = slopes + own.reshape(count, len(columns), len(factors)) @ factors
        return OutcomeLikelihood(members, self.events, rest, slopes, columns)


class Members(NamedTuple):
    """Unit u has the rows ``rows[starts[u]:starts[u + 1]]``."""

    rows: IntArray
    starts: IntArray


@dataclass(frozen=True, eq=False)
class OutcomeLikelihood:
    members: Members
    events: FloatArray
    log_expected: FloatArray
    """By transition and row: the log cumulative hazard, without the variable's terms."""
    slopes: FloatArray
    """By transition, column and row. Without interactions, one row stands for all."""
    columns: FloatArray

    def __post_init__(self) -> None:
        check_starts(self, self.members.starts, self.events.shape[1])
        check_shapes(self, {"events": "kn", "log_expected": "kn", "slopes": "kcm", "columns": "cn"})

    def __call__(self, units: IntArray, donors: IntArray) -> FloatArray:
        """The log-likelihood of each unit's outcome, if it had the value of its donor row."""
        model = self.events, self.log_expected, self.slopes, self.columns
        return _log_likelihoods(units, donors, *self.members, *model)


@kernel
def _log_likelihoods(
    units: IntArray,
    donors: IntArray,
    rows: IntArray,
    starts: IntArray,
    events: FloatArray,
    log_expected: FloatArray,
    slopes: FloatArray,
    columns: FloatArray,
) -> FloatArray:
    values, by_row = np.zeros(len(units)), slopes.shape[2] > 1
    for u in range(len(units)):
        for place in range(starts[units[u]], starts[units[u] + 1]):
            i = rows[place]
            for k in range(len(events)):
                linear = 0.0
                for c in range(len(columns)):
                    linear += slopes[k, c, i * by_row] * columns[c, donors[u]]
                expected = math.exp(min(log_expected[k, i] + linear, _MAX_LOG_RISK))
                values[u] += events[k, i] * linear - expected
    return values


def products(one: FloatArray, other: FloatArray) -> FloatArray:
    """The columns of an interaction, each as a row."""
    return (one[:, None, :] * other).reshape(-1, one.shape[1])
