"""Smooth HARE."""

from itertools import combinations

import numpy as np

from ....core.arrays import FloatArray
from ....numerics.penalised import Pool
from .draft import BASELINE, Draft, Effect, Term
from .model import ONE
from .screening import product_sums
from .settings import Settings
from .tune import T

UNSHRUNK = 1e4
_ROUGH = 0.3
_MOST_PRODUCTS = 100


def estimate(draft: Draft, settings: Settings) -> None:
    scale = min(1.0, T.ref / draft.follow_up.n_events)
    _add_baseline(draft, settings, scale)
    _add_straight_effects(draft, settings)
    if draft.robust:
        draft.refit(_ROUGH, _ROUGH)
    _add_curves(draft, settings, scale)
    draft.refit(_ROUGH, _ROUGH)
    strengths = _strengths(draft)
    _add_products(draft, settings, scale, strengths)
    _add_changes(draft, settings, scale, strengths)
    draft.refit(1e-3, T.dftol)


def _main(features: range) -> list[Term]:
    return [(ONE, feature, ONE) for feature in features]


def _add_baseline(draft: Draft, settings: Settings, scale: float) -> None:
    if None not in settings.linear:
        trend, *waves = [(BASELINE, k, ONE) for k in range(1, len(draft.baseline))]
        draft.effects.append(Effect("baseline", (), [trend], 4.0, None))
        draft.effects.append(Effect("baseline", (), waves, T.base, Pool(T.base * scale, 1)))


def _add_straight_effects(draft: Draft, settings: Settings) -> None:
    pool = Pool(T.straight, 1, T.nu_s)
    for k, each in enumerate(draft.covariates):
        terms, matrix = _main(each.straight), each.penalty
        if each.label in settings.keep:
            draft.effects.append(Effect("straight", (k,), terms, UNSHRUNK, None, matrix))
            terms, matrix = _main(each.bend), np.ones(len(each.bend))
        elif each.bend:
            terms, matrix = terms + _main(each.bend), np.append(matrix / T.raw, 1 / (1 - T.raw))
        if terms:
            draft.effects.append(Effect("straight", (k,), terms, pool.guess, pool, matrix))


def _add_curves(draft: Draft, settings: Settings, scale: float) -> None:
    pool = Pool(T.curve * scale, 1, T.nu_c)
    for k, each in enumerate(draft.covariates):
        if each.curve:
            draft.effects.append(Effect("curve", (k,), _main(each.curve), T.curve, pool))


def _strengths(draft: Draft) -> FloatArray:
    """The variance of each covariate's effect so far, relative to their mean."""
    fit, count = draft.fit, len(draft.covariates)
    owners = np.append(
        np.full(len(draft.basis.baseline), -1), np.take(draft.owners, draft.basis.terms[:, 1])
    )
    parts = np.equal.outer(np.arange(count), owners) * fit.coefficients
    weighted = parts @ fit.information
    total = fit.information[0, 0]
    variances = np.einsum("ij,ij->i", weighted, parts) / total - (weighted[:, 0] / total) ** 2
    variances = np.maximum(variances, 0.0) + T.floor
    return variances * count / variances.sum()


def _add_changes(draft: Draft, settings: Settings, scale: float, strengths: FloatArray) -> None:
    pool = Pool(T.change * scale, 1, T.nu_t)
    start = 2 / draft.follow_up.n_events
    for k, each in enumerate(draft.covariates):
        if not each.scores or not settings.may_interact(each.label, None):
            continue
        trends = [(1, feature, ONE) for feature in each.scores]
        bends = [(g, feature, ONE) for g in range(2, len(draft.shapes)) for feature in each.scores]
        curves = [(1, feature, ONE) for feature in each.curve[:3]]
        matrix = np.repeat([1.0, 1 / T.curvetime], [len(trends + bends), len(curves)])
        if {each.label, None} in settings.kept_pairs:
            own = Pool(0.03 * scale, 1)
            draft.effects.append(Effect("change", (k,), trends, UNSHRUNK, None))
            draft.effects.append(
                Effect("change", (k,), bends + curves, own.guess, own, matrix[len(trends) :])
            )
        else:
            matrix /= strengths[k] ** T.ht
            draft.effects.append(
                Effect("change", (k,), trends + bends + curves, start, pool, matrix)
            )


def candidate_pairs(draft: Draft, settings: Settings) -> list[tuple[int, int]]:
    """The covariates that may be multiplied."""
    usable = [
        (k, each.label)
        for k, each in enumerate(draft.covariates)
        if each.scores and (each.kind != "matrix" or each.label in settings.paired)
    ]
    return [(i, j) for (i, a), (j, b) in combinations(usable, 2) if settings.may_interact(a, b)]


def _add_products(draft: Draft, settings: Settings, scale: float, strengths: FloatArray) -> None:
    covariates = draft.covariates

    def terms(i: int, j: int) -> list[Term]:
        return [(ONE, a, b) for a in covariates[i].scores for b in covariates[j].scores]

    pairs = []
    for i, j in candidate_pairs(draft, settings):
        if {covariates[i].label, covariates[j].label} in settings.kept_pairs:
            draft.effects.append(Effect("product", (i, j), terms(i, j), UNSHRUNK, None))
        else:
            pairs.append((i, j))
    if not pairs:
        return
    first, second = np.transpose(pairs)
    squares, information, sizes = (each[first, second] for each in product_sums(draft))
    information = information + 1e-9
    dispersions = np.ones(len(covariates))
    for effect in draft.effects:
        if effect.kind == "straight":
            dispersions[effect.covariates] = effect.dispersion
    dispersion = np.maximum(dispersions[first], dispersions[second])
    prior = (strengths[first] * strengths[second]) ** T.hp
    chi2 = squares / information * sizes
    precision = information / sizes * prior
    guess = T.product * scale * min(1.0, 45 / len(pairs))
    common = guess
    capped = np.minimum(chi2 / dispersion, sizes + 3 * np.sqrt(2 * sizes))
    for _ in range(30):
        odds = common * precision / dispersion
        kept = odds / (1 + odds)
        common = (np.sum(kept * (1 - kept) * capped) * common + guess) / (kept @ sizes + 1)
    excess = (chi2 - sizes) / np.sqrt(2 * sizes)
    odds = common * precision
    promise = np.maximum(odds / (1 + odds) * chi2 / sizes, 0.02 * excess)
    pool = Pool(common, 1e6, T.nu_p)
    for k in np.sort(np.argsort(-promise)[:_MOST_PRODUCTS]).tolist():
        if promise[k] > T.promise:
            i, j = pairs[k]
            start = chi2[k] / sizes[k] / precision[k] if excess[k] > 4 else common
            matrix = np.full(int(sizes[k]), 1 / prior[k])
            draft.effects.append(Effect("product", (i, j), terms(i, j), start, pool, matrix))
