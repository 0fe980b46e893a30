"""What the formula's Cox model leaves out: curves, interactions, and effects that change with time.

Imputed values follow the outcome model, so they dilute any effect that it lacks. An analysis such
as HARE, which looks for these effects, would then find them too small. Each chain therefore tests
for them in its completed data, and widens its model by those that it finds. A wider model than the
analysis needs costs little, so the threshold is low: half of BIC's.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.newton import COLLINEAR, newton_step
from .outcome_model import Columns, Curve, OutcomeDraw, OutcomeModel, Term, Transition, columns_of

_EVENTS_PER_COEFFICIENT = 10
_MAX_PERIODS = 5
_KNOTS = (0.1, 0.35, 0.65, 0.9)


def hinges(values: FloatArray) -> FloatArray:
    """With the `values` themselves these span a linear spline. Each opens towards its own tail."""
    knots = np.quantile(np.unique(values[~np.isnan(values)]), _KNOTS)
    return np.fmax(np.sign(np.subtract(_KNOTS, 0.5))[:, None] * (values - knots[:, None]), 0.0)


def widened(
    model: OutcomeModel, draw: OutcomeDraw, current: Columns, incomplete: Collection[str]
) -> OutcomeModel:
    """`current` has the columns of each variable, and of each number's `Curve`."""
    names = [key for key in current if isinstance(key, str)]
    known = {frozenset(term) for term in model.terms}
    candidates: list[Term] = [(key,) for key in current if isinstance(key, Curve)]
    candidates += [
        pair
        for pair in combinations(names, 2)
        if frozenset(pair) not in known and any(name in incomplete for name in pair)
    ]
    parts = [columns_of(term, current) for term in model.terms]
    x, ends = np.concatenate(parts), np.cumsum([len(part) for part in parts])
    uncertain = [
        slice(end - len(part), end)
        for term, part, end in zip(model.terms, parts, ends, strict=True)
        if any(name in incomplete for name in term)
    ]
    n_events = draw.events.sum(axis=1)
    room = int(n_events.max(initial=0)) // _EVENTS_PER_COEFFICIENT - len(x)
    widths = {term: math.prod(len(current[key]) for key in term) for term in candidates}
    evidence = dict.fromkeys((term for term in candidates if widths[term] <= room), 0.0)
    for transition, mode in zip(model.transitions, draw.modes, strict=True):
        for term, ratio in _score_tests(model, transition, mode, x, evidence, current):
            evidence[term] = max(evidence[term], ratio)
    terms, width = list(model.terms), len(x)
    for term in sorted(evidence, key=lambda each: -evidence[each]):
        if evidence[term] > 1 and widths[term] <= room + len(x) - width:
            terms.append(term)
            width += widths[term]

    transitions = []
    for transition, mode, events in zip(model.transitions, draw.modes, n_events, strict=True):
        periods = transition.periods(
            min(int(events) // _EVENTS_PER_COEFFICIENT // width, _MAX_PERIODS)
        )
        varies = len(periods) > 1 and _varies(model, periods, mode, x, uncertain, events)
        transitions += periods if varies else [transition]
    if len(terms) == len(model.terms) and len(transitions) == len(model.transitions):
        return model
    return replace(model, transitions=tuple(transitions), terms=tuple(terms))


def _score_tests(
    model: OutcomeModel,
    transition: Transition,
    mode: FloatArray,
    x: FloatArray,
    candidates: Mapping[Term, float],
    current: Columns,
) -> Iterator[tuple[Term, float]]:
    """Each candidate's statistic over its threshold, in the Poisson model with Breslow's hazard."""
    sets, rows = transition.sets, transition.rows
    expected = model.likelihood(transition, x).at(mode).expected
    residuals, weights = np.zeros((2, x.shape[1]))
    residuals[rows] = sets.weighted(sets.event - expected)
    weights[rows] = sets.weighted(np.maximum(expected, 0.0))
    x = np.vstack([np.ones(x.shape[1]), x])
    whitener = newton_step((x * weights) @ x.T, np.zeros(len(x)), COLLINEAR)[0]
    own = whitener @ (x @ residuals)
    for term in list(candidates):
        added = columns_of(term, current)
        weighted = added * weights
        shared, total = whitener @ (x @ weighted.T), weighted @ added.T
        # The ridge keeps out a column that the model has already, of which only rounding is left.
        information = total - shared.T @ shared + 1e-6 * np.diag(total.diagonal())
        gain = newton_step(information, added @ residuals - own @ shared, COLLINEAR)[2]
        yield term, gain / _threshold(len(added), int(sets.event.sum()))


def _varies(
    model: OutcomeModel,
    periods: list[Transition],
    mode: FloatArray,
    x: FloatArray,
    terms: list[slice],
    n_events: float,
) -> bool:
    """Whether the score test finds that the effect of one of the `terms` differs by period."""
    gains = np.zeros(len(terms))
    for period in periods:
        likelihood = model.likelihood(period, x)
        loglik, score, information = likelihood.derivatives(likelihood.at(mode))
        if math.isfinite(loglik):
            gains += [newton_step(information[t, t].copy(), score[t], COLLINEAR)[2] for t in terms]
    df = [(term.stop - term.start) * (len(periods) - 1) for term in terms]
    return any(gain > _threshold(k, n_events) for gain, k in zip(gains, df, strict=True))


def _threshold(df: int, n_events: float) -> float:
    """For a gain in log-likelihood."""
    return max(df, 1) * max(math.log(n_events), 4.0) / 4
