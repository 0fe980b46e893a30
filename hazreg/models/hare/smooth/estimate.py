"""Smooth HARE keeps HARE's function space, and shrinks where the stepwise method selects.

The log-hazard is a baseline, plus effects of four kinds: a straight effect and a curve for each
covariate, its change with time, and products of two. An effect's coefficients have a normal prior
with a variance of its own, the variances of one kind share a pool, and all are estimated by
marginal likelihood (see `numerics.penalised`). Nothing is random. The model is built in three fits:

1. Straight effects and curves, under proportional hazards.
2. Changes with time, and the products that a screening finds promising. A covariate with a strong
   effect is likelier to have those too, so its priors are wider. The pools' heavy tails still let a
   covariate interact that does nothing alone.
3. Hinges and steps where they describe an effect better (see `sharp`). Given many events, also
   products in which a covariate is curved.

Variances are those of a log hazard ratio per standard deviation. The numbers below were chosen on
simulations and on the tables of benchmarks/league.py, and accuracy is flat around them.
"""

from dataclasses import replace

import numpy as np

from ....core.arrays import FloatArray
from ....numerics.penalised import Pool
from .axes import standardised
from .draft import BASELINE, UNSHRUNK, Draft, Effect, Term
from .model import ONE, Tabulated
from .screening import Pairs, curved_products, promising_products
from .settings import Settings
from .sharp import MANY_EVENTS, sharpen

_STRAIGHT = Pool(guess=0.02, weight=1, cohesion=4)
_CURVE = Pool(guess=0.002, weight=1, cohesion=3)
_CHANGE = Pool(guess=0.0015, weight=1, cohesion=3)
_OWN_CHANGE = Pool(guess=0.03, weight=1)
_BASELINE = Pool(guess=0.05, weight=1)
_PRODUCT_GUESS = 0.0001
_BASELINE_TREND = 4.0
_GUESSED_FOR = 200
"""With more events the guesses fall, lest they keep effects in that the data show to be absent."""
_RAW_SHARE = 0.3
"""Of a skewed number's straight effect, the part that is linear in itself and not in its score."""
_CURVED_CHANGE = 0.3
_WEAK = 0.01
_CLEAR = 2.0
"""The degrees of freedom from which a curve may get corners in a smaller table."""
_MOST_DETAILED = 30
"""Beyond so many, the weakest covariates get only two cosines and a trend in time."""
_ROUGH, _FINE = 0.3, 0.05
"""Tolerances, in effective degrees of freedom."""


def estimate(draft: Draft, settings: Settings, pairs: Pairs) -> None:
    """Add the effects to an empty `draft`, and fit it. The `pairs` may be multiplied."""
    _add_baseline(draft, settings)
    _add_straight_effects(draft, settings)
    if draft.robust:  # The curves' design effects are to be measured on residuals.
        draft.refit(_ROUGH)
    _add_curves(draft)
    draft.refit(_ROUGH)

    _choose_scores(draft)
    strengths = _strengths(draft)
    draft.effects += promising_products(
        draft, settings, pairs, strengths, _PRODUCT_GUESS * _scale(draft)
    )
    detailed = set(np.argsort(-strengths)[:_MOST_DETAILED].tolist())
    for effect in draft.effects:
        if effect.kind == "curve" and effect.covariates[0] in detailed:
            effect.terms = _steady(draft.covariates[effect.covariates[0]].curve)
    _add_changes(draft, settings, strengths, detailed)

    if draft.follow_up.n_events >= MANY_EVENTS:
        draft.refit(_FINE)
        curved = curved_products(draft, settings, pairs, strengths)
        _release(draft)
        sharpen(draft, draft.effects)
        draft.effects += curved
        draft.refit(_FINE, tolerance=1e-3)
        return
    draft.refit(_FINE, tolerance=1e-3)
    # A few cosines round a corner off by more than the intervals of a clear curve allow for.
    edf, count = draft.fit.edf, len(draft.effects)
    curves = [effect for effect in draft.effects if effect.kind == "curve"]
    sharpen(draft, [curve for curve in curves if edf[curve.columns].sum() > _CLEAR])
    if len(draft.effects) > count:
        draft.refit(_FINE, tolerance=1e-3)


def _scale(draft: Draft) -> float:
    return min(1.0, _GUESSED_FOR / draft.follow_up.n_events)


def _scaled(pool: Pool, draft: Draft) -> Pool:
    return replace(pool, guess=pool.guess * _scale(draft))


def _steady(features: range) -> list[Term]:
    return [(ONE, feature, ONE) for feature in features]


def _add_baseline(draft: Draft, settings: Settings) -> None:
    if None not in settings.linear:
        trend, *waves = [(BASELINE, k, ONE) for k in range(1, len(draft.time.baseline))]
        draft.coefficients = dict(
            zip([(BASELINE, 0, ONE), trend, *waves], draft.time.start, strict=True)
        )
        draft.effects += [
            Effect("baseline", (), [trend], _BASELINE_TREND, None),
            Effect("baseline", (), waves, _BASELINE.guess, _scaled(_BASELINE, draft)),
        ]


def _add_straight_effects(draft: Draft, settings: Settings) -> None:
    for k, each in enumerate(draft.covariates):
        terms, matrix = _steady(each.straight), each.penalty
        if each.label in settings.keep:
            draft.effects.append(Effect("straight", (k,), terms, UNSHRUNK, None, matrix))
            terms, matrix = _steady(each.bend), np.ones(len(each.bend))
        elif each.bend:
            terms += _steady(each.bend)
            matrix = np.append(matrix / _RAW_SHARE, 1 / (1 - _RAW_SHARE))
        if terms:
            draft.effects.append(
                Effect("straight", (k,), terms, _STRAIGHT.guess, _STRAIGHT, matrix)
            )


def _add_curves(draft: Draft) -> None:
    pool = _scaled(_CURVE, draft)
    for k, each in enumerate(draft.covariates):
        if each.curve:
            waves = each.curve if len(draft.covariates) <= _MOST_DETAILED else each.curve[:2]
            draft.effects.append(Effect("curve", (k,), _steady(waves), _CURVE.guess, pool))


def _choose_scores(draft: Draft) -> None:
    """Where a number acts on its own scale and not on its normal score, so do its products."""
    before = list(draft.sources)
    for k, each in enumerate(draft.covariates):
        source, masses = each.source, each.masses
        if each.bend and isinstance(source, Tabulated) and masses is not None:
            features = range(each.straight[0], each.straight[0] + len(source.table))
            own = [draft.coefficients.get(term, 0.0) for term in _steady(features)]
            raw, score = standardised(source.table[0], masses), source.table[1]
            along_raw, along_score = np.array([raw, score]) @ (own @ source.table * masses)
            if draft.follow_up.n_events * (along_raw**2 - along_score**2) > 2:  # As by AIC.
                rest = standardised(score - (raw @ (score * masses)) * raw, masses)
                table = np.vstack([source.table[0], raw, source.table[2:-1], rest])
                draft.sources[k] = replace(source, table=table)
    if draft.sources != before:
        draft.lay_out()


def _strengths(draft: Draft) -> FloatArray:
    """The variance of each covariate's effect so far, relative to their mean."""
    fit, count = draft.fit, len(draft.covariates)
    parts = np.zeros((count, len(fit.coefficients)))
    for effect in draft.effects:
        for k in effect.covariates:
            parts[k, effect.columns] = fit.coefficients[effect.columns]
    weighted = parts @ fit.information / fit.information[0, 0]
    variances = np.maximum(np.einsum("ij,ij->i", weighted, parts) - weighted[:, 0] ** 2, 0) + _WEAK
    return variances * count / variances.sum()


def _add_changes(
    draft: Draft, settings: Settings, strengths: FloatArray, detailed: set[int]
) -> None:
    pool, start = _scaled(_CHANGE, draft), 2 / draft.follow_up.n_events
    for k, each in enumerate(draft.covariates):
        if not each.scores or not settings.may_interact(each.label, None):
            continue
        terms = [(g, feature, ONE) for g in range(1, len(draft.shapes)) for feature in each.scores]
        # The curve of a covariate that matters may have a trend too.
        curves = [(1, feature, ONE) for feature in each.curve[:3] if strengths[k] > 0.3]
        matrix = np.repeat([1.0, 1 / _CURVED_CHANGE], [len(terms), len(curves)])
        terms += curves
        if {each.label, None} in settings.kept_pairs:
            own, trends = _scaled(_OWN_CHANGE, draft), len(each.scores)
            draft.effects += [
                Effect("change", (k,), terms[:trends], UNSHRUNK, None),
                Effect("change", (k,), terms[trends:], own.guess, own, matrix[trends:]),
            ]
        else:
            used = slice(None if k in detailed else len(each.scores))
            matrix = matrix[used] / np.sqrt(strengths[k])
            draft.effects.append(Effect("change", (k,), terms[used], start, pool, matrix))


def _release(draft: Draft) -> None:
    """Effects that are beyond doubt leave their pool, whose variance can then fall to 0."""
    fit, edf = draft.fit, draft.fit.edf
    for effect in draft.effects:
        if effect.kind != "baseline" and effect.pool is not None:
            own, estimates = effect.columns, fit.coefficients[effect.columns]
            chi2 = estimates @ np.linalg.solve(fit.covariance[np.ix_(own, own)], estimates)
            if chi2 / effect.dispersion > 10 + 2 * edf[own].sum():
                effect.pool = Pool(effect.variance, 0.5)
