"""What the formula leaves out: curves, interactions, changes with time, and selective censoring.

Imputed values follow the models that they are drawn from, so they dilute any effect that those
lack. An analysis such as HARE, which looks for these effects, would then find them too small. So
score tests look for them first, and the models are widened by those that are found. A wider outcome
model than the analysis needs costs little, so its threshold is low: half of BIC's.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.newton import COLLINEAR, newton_step
from ..logistic import MAX_COEFFICIENTS
from .outcome_model import OutcomeDraw, OutcomeModel, Transition
from .terms import Columns, Curve, Term, columns_of

_CASES_PER_COEFFICIENT = 10
"""Events in a Cox model, and observed values in the regression of a covariate."""
_MAX_PERIODS = 5
_KNOTS = (0.1, 0.35, 0.65, 0.9)


def hinges(values: FloatArray) -> FloatArray:
    """With the `values` themselves these span a linear spline. Each opens towards its own tail."""
    knots = np.quantile(np.unique(values[~np.isnan(values)]), _KNOTS)
    return np.fmax(np.sign(np.subtract(_KNOTS, 0.5))[:, None] * (values - knots[:, None]), 0.0)


def further_predictors(
    y: FloatArray,
    x: FloatArray,
    terms: Collection[Term],
    others: Columns,
    columns: Callable[[Term], FloatArray],
) -> list[Term]:
    """The curves and products of the `others` that BIC adds to a regression of each row of `y`."""
    size = x.shape[1]
    room = min(size // _CASES_PER_COEFFICIENT, MAX_COEFFICIENTS) // max(len(y), 1) - len(x)
    widths = _candidates(others, terms, others, room)
    if not widths or not len(y):
        return []
    whitener = newton_step(x @ x.T, np.zeros(len(x)), COLLINEAR)[0]
    residuals = y - (y @ x.T) @ whitener.T @ whitener @ x
    residuals /= np.maximum(residuals.std(axis=1, keepdims=True), 1e-3)
    gains = _gains(x, residuals, np.ones(size), map(columns, widths))
    bic = np.multiply(list(widths.values()), len(y) * math.log(size) / 2)
    return _strongest(widths, gains / bic, room)


def with_censoring(
    model: OutcomeModel, draw: OutcomeDraw, current: Columns, incomplete: Collection[str]
) -> OutcomeModel:
    """With censoring as one more transition, if it depends on an `incomplete` variable."""
    if (censoring := model.censoring) is None:
        return model
    (x, uncertain), events = _design(model, current, incomplete), int(censoring.sets.event.sum())
    if events < _CASES_PER_COEFFICIENT * len(x):
        return model
    if not _differs(model, draw, [censoring], np.zeros(len(x)), x, uncertain):
        return model
    return replace(model, transitions=(*model.transitions, censoring), censoring=None)


def widened(
    model: OutcomeModel, draw: OutcomeDraw, current: Columns, incomplete: Collection[str]
) -> OutcomeModel:
    """With the curves, the products and the periods that the completed data call for."""
    (x, uncertain), n_events = _design(model, current, incomplete), draw.events.sum(axis=1)
    room = int(n_events.max(initial=0)) // _CASES_PER_COEFFICIENT - len(x)
    widths = _candidates(current, model.terms, incomplete, room)
    fitted = list(zip(model.transitions, draw.modes, n_events, strict=True))
    evidence = np.zeros(len(widths))
    for transition, mode, events in fitted:
        # The tests are those of the Poisson model with Breslow's hazard.
        sets, rows = transition.sets, transition.rows
        expected = model.likelihood(transition, x, draw.log_frailty).at(mode).expected
        residuals, weights = np.zeros((2, x.shape[1]))
        residuals[rows] = sets.weighted(sets.event - expected)
        weights[rows] = sets.weighted(np.maximum(expected, 0.0))
        added = (columns_of(term, current) for term in widths)
        gains = _gains(np.vstack([np.ones(x.shape[1]), x]), residuals[None, :], weights, added)
        evidence = np.fmax(evidence, gains / [_threshold(df, events) for df in widths.values()])
    terms = _strongest(widths, evidence, room)

    transitions, width = [], len(x) + sum(widths[term] for term in terms)
    for transition, mode, events in fitted:
        count = min(int(events) // _CASES_PER_COEFFICIENT // width, _MAX_PERIODS)
        periods = transition.periods(count)
        varies = len(periods) > 1 and _differs(model, draw, periods, mode, x, uncertain)
        transitions += periods if varies else [transition]
    if not terms and len(transitions) == len(model.transitions):
        return model
    return replace(model, transitions=tuple(transitions), terms=(*model.terms, *terms))


def _design(
    model: OutcomeModel, current: Columns, incomplete: Collection[str]
) -> tuple[FloatArray, list[slice]]:
    """The model's columns, each as a row, and those of each term with an `incomplete` variable."""
    parts = [columns_of(term, current) for term in model.terms]
    ends = np.cumsum([len(part) for part in parts])
    return np.concatenate(parts), [
        slice(end - len(part), end)
        for term, part, end in zip(model.terms, parts, ends, strict=True)
        if any(name in incomplete for name in term)
    ]


def _candidates(
    columns: Columns, terms: Iterable[Term], crossed: Collection[str | Curve], room: int
) -> dict[Term, int]:
    """The width of each curve, and of each new product with one of the `crossed`, that has room."""
    known = {frozenset(term) for term in terms}
    pairs = combinations((key for key in columns if isinstance(key, str)), 2)
    found: list[Term] = [(key,) for key in columns if isinstance(key, Curve)]
    found += [p for p in pairs if frozenset(p) not in known and any(n in crossed for n in p)]
    widths = {term: math.prod(len(columns[key]) for key in term) for term in found}
    return {term: width for term, width in widths.items() if 0 < width <= room}


def _strongest(widths: Mapping[Term, int], evidence: FloatArray, room: int) -> list[Term]:
    """The candidates whose evidence exceeds 1, as many as there is `room` for."""
    chosen = []
    for ratio, term in sorted(zip(evidence, widths, strict=True), key=lambda each: -each[0]):
        if ratio > 1 and widths[term] <= room:
            chosen.append(term)
            room -= widths[term]
    return chosen


def _gains(
    x: FloatArray, residuals: FloatArray, weights: FloatArray, candidates: Iterable[FloatArray]
) -> FloatArray:
    """Half of each candidate's score statistic given `x`, summed over the rows of `residuals`."""
    basis = newton_step((x * weights) @ x.T, np.zeros(len(x)), COLLINEAR)[0] @ x
    own, gains = residuals @ basis.T, []
    for added in candidates:
        weighted = added * weights
        shared, total = basis @ weighted.T, weighted @ added.T
        # The ridge keeps out a column that the model has already, of which only rounding is left.
        information = total - shared.T @ shared + 1e-6 * np.diag(total.diagonal())
        scores = residuals @ added.T - own @ shared
        gains.append(sum(newton_step(information, score, COLLINEAR)[2] for score in scores))
    return np.array(gains)


def _differs(
    model: OutcomeModel,
    draw: OutcomeDraw,
    periods: list[Transition],
    coefficients: FloatArray,
    x: FloatArray,
    terms: list[slice],
) -> bool:
    """Whether the score test rejects the `coefficients` of one of the `terms` in the `periods`."""
    gains, n_events = np.zeros(len(terms)), sum(len(each.sets.event_rows) for each in periods)
    for period in periods:
        likelihood = model.likelihood(period, x, draw.log_frailty)
        loglik, score, information = likelihood.derivatives(likelihood.at(coefficients))
        if math.isfinite(loglik):
            gains += [newton_step(information[t, t].copy(), score[t], COLLINEAR)[2] for t in terms]
    df = [(term.stop - term.start) * max(len(periods) - 1, 1) for term in terms]
    return any(gain > _threshold(k, n_events) for gain, k in zip(gains, df, strict=True))


def _threshold(df: int, n_events: float) -> float:
    """For a gain in log-likelihood."""
    return max(df, 1) * max(math.log(n_events), 4.0) / 4
