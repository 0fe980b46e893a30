"""The Cox model with which imputations are made compatible: one for each transition.

A missing x has the density f(x | z) L(outcome | x, z). No linear regression of x on z and the
outcome has that form, so one that stands alone shrinks the effects. This model supplies L.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import special

from ...core.arrays import FloatArray, IntArray
from ...core.surv import Surv
from ...data.units import SamplingUnits
from ...models.cox.likelihood import PartialLikelihood
from ...numerics.newton import Derivatives, maximise
from ...numerics.risksets import RiskSets
from .outcome_likelihood import Members, OutcomeLikelihood
from .terms import Columns, Term, columns_of

_PRIOR_PRECISION = 1.0
"""Of standardised log hazard ratios. It keeps draws moderate where there are few events."""
_NEAR = 0.5
"""A gain in log-likelihood from which one more Newton step all but reaches the maximum."""
_SHAPES = np.geomspace(0.1, 200, 60)
"""The values that one over a frailty's variance can take."""
_FRAILTY_STEPS = 5
"""Gibbs steps in each draw. Frailties and the baseline hazard adjust to each other slowly."""


class Transition:
    """The `rows` at risk of one transition, in the order of its risk `sets`."""

    def __init__(
        self, rows: IntArray, y: Surv, weights: FloatArray | None, strata: IntArray | None
    ) -> None:
        strata = None if strata is None else np.unique(strata, return_inverse=True)[1]
        self._given = rows, y, weights, strata
        self.sets = RiskSets(y, weights, strata, "breslow")
        self.rows = rows[self.sets.order.rows]

    def periods(self, count: int) -> list["Transition"]:
        """Its follow-up, cut into at most `count` periods with equal numbers of events."""
        rows, y, weights, strata = self._given
        times = np.sort(y.time[y.event])
        cuts = np.unique(times[len(times) * np.arange(1, count) // max(count, 1)])
        periods = []
        for start, stop in pairwise([-math.inf, *cuts[cuts < times[-1]], math.inf]):
            # Entry times can stay as they are, since the period has no event before its start.
            within = np.flatnonzero(
                (y.time > start) & (True if y.entry is None else y.entry < stop)
            )
            own = y.take(within)
            own = replace(
                own, time=np.minimum(own.time, stop), event=own.event & (own.time <= stop)
            )
            own_weights = None if weights is None else weights[within]
            own_strata = None if strata is None else strata[within]
            periods.append(Transition(rows[within], own, own_weights, own_strata))
        return periods


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    transitions: tuple[Transition, ...]
    """Each has its own coefficients. So may each period of one."""
    terms: tuple[Term, ...]
    units: SamplingUnits
    censoring: Transition | None
    """Leaving without an event. It joins the `transitions` if the data call for that."""
    frailty: IntArray | None
    """The group of each row, if the members of a group share a gamma frailty."""

    def likelihood(
        self, transition: Transition, x: FloatArray, offset: FloatArray | None
    ) -> PartialLikelihood:
        """`x` has a row for each column of the design."""
        centres = np.zeros((len(transition.sets.order.stratum_starts) - 1, len(x)))
        own = np.ascontiguousarray(x.T).take(transition.rows, axis=0)
        offset = None if offset is None else offset[transition.rows]
        return PartialLikelihood(transition.sets, own, centres, offset, self.units)

    def draw(
        self, current: Columns, last: "OutcomeDraw | None", rng: np.random.Generator
    ) -> "OutcomeDraw":
        """Parameters from their posterior given the completed data, starting from the `last`."""
        parts = [columns_of(term, current) for term in self.terms]
        x, count = np.asfortranarray(np.concatenate(parts)), len(self.transitions)
        modes, offset = np.zeros((count, len(x))), None if last is None else last.log_frailty
        if last is not None and last.modes.shape == modes.shape:
            modes[:] = last.modes
        drawn, (events, expected) = np.empty(modes.shape), np.zeros((2, count, x.shape[1]))
        for step in range(1 if self.frailty is None else _FRAILTY_STEPS):
            if step and self.frailty is not None:
                without = expected.sum(axis=0) / (1.0 if offset is None else np.exp(offset))
                offset = _log_frailties(self.frailty, events.sum(axis=0), without, rng)
            for k, transition in enumerate(self.transitions):
                likelihood, rows = self.likelihood(transition, x, offset), transition.rows
                modes[k], drawn[k] = _posterior(likelihood, modes[k], rng)
                events[k, rows] = transition.sets.event
                expected[k, rows] = np.maximum(_expected(likelihood, drawn[k], rng), 0.0)
        by_term = np.split(drawn, np.cumsum([len(part) for part in parts])[:-1], axis=1)
        with np.errstate(divide="ignore"):
            log_baseline = np.log(expected) - drawn @ x
        coefficients = dict(zip(self.terms, by_term, strict=True))
        return OutcomeDraw(modes, coefficients, events, log_baseline, offset)


def _log_frailties(
    group: IntArray, events: FloatArray, expected: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """For each row. Their variance is drawn first, from the negative binomial likelihood."""
    found, due, shapes = np.bincount(group, events), np.bincount(group, expected), _SHAPES[:, None]
    counts, groups = np.unique(found, return_counts=True)
    rising = special.gammaln(shapes + counts) - special.gammaln(shapes) - counts * np.log(shapes)
    loglik = rising @ groups - np.sum((shapes + found) * np.log1p(due / shapes), axis=1)
    shape = _SHAPES[np.argmax(loglik + rng.gumbel(size=len(loglik)))]
    return np.log(np.maximum(rng.gamma(shape + found, 1 / (shape + due)), 1e-12))[group]


def _expected(
    likelihood: PartialLikelihood, coefficients: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Each row's cumulative hazard, with every step drawn from a gamma around Breslow's.

    Averaged over these steps the likelihood is Cox's partial one, however small a stratum is.
    Breslow's steps themselves would fit the values that were imputed last, and so confirm them.
    """
    sets, state = likelihood.sets, likelihood.at(coefficients)
    counts = np.diff(sets.event_starts)
    steps = state.increments * rng.standard_gamma(counts) / counts
    return sets.while_at_risk(steps) * state.relative_risk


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
    coefficients: Mapping[Term, FloatArray]
    events: FloatArray
    log_baseline: FloatArray
    """The logarithm of the baseline hazard, summed over each row's time at risk."""
    log_frailty: FloatArray | None
    """By row. It is part of the `log_baseline` too."""

    def likelihood_of(self, own: Columns, current: Columns, members: Members) -> OutcomeLikelihood:
        """As a function of one variable, whose `own` columns have a value for each donor."""
        count, rest = len(self.events), self.log_baseline.copy()
        slopes = {key: np.zeros((count, len(columns), 1)) for key, columns in own.items()}
        for term, coefficients in self.coefficients.items():
            if (key := next((each for each in term if each in own), None)) is None:
                rest += coefficients @ columns_of(term, current)
                continue
            others = tuple(each for each in term if each != key)
            factors = columns_of(others, current) if others else np.ones((1, 1))
            shaped = coefficients.reshape(count, *(len(current[each]) for each in term))
            shaped = np.moveaxis(shaped, 1 + term.index(key), 1)
            slopes[key] = slopes[key] + shaped.reshape(count, len(own[key]), len(factors)) @ factors
        size = max(each.shape[2] for each in slopes.values())
        joined = [np.broadcast_to(each, (*each.shape[:2], size)) for each in slopes.values()]
        model = self.events, rest, np.concatenate(joined, axis=1)
        return OutcomeLikelihood(members, *model, np.concatenate(list(own.values())))
