"""Which products are worth a place in the model, from their score statistics.

Most products are shrunk to nothing, so leaving those out changes no prediction, and the size of the
model need not grow with the square of the number of covariates.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ....core.arrays import FloatArray, IntArray
from ....numerics.penalised import Pool
from ....numerics.significance import chi2_pvalues
from .draft import UNSHRUNK, Draft, Effect, Term
from .likelihood import Block, Local, shape_information
from .model import ONE
from .settings import Settings

_MOST_PRODUCTS = 100
_MOST_CURVED = 30
_USUAL_PAIRS = 45
_FALSE_ALARMS = 0.002
_CERTAIN = 1e6
"""The weight of a guess that is not to be revised."""
Pairs = list[tuple[int, int]]


class _Sums(NamedTuple):
    """Over the columns of each candidate, were it added to the model."""

    squares: FloatArray
    """Of their scores."""
    information: FloatArray
    sizes: IntArray


def candidate_pairs(draft: Draft, settings: Settings) -> Pairs:
    """The covariates that may be multiplied. A user's own product or basis has to be named."""
    usable = [
        (k, each.label)
        for k, each in enumerate(draft.covariates)
        if each.scores and (each.kind != "matrix" or each.label in settings.paired)
    ]
    return [(i, j) for (i, a), (j, b) in combinations(usable, 2) if settings.may_interact(a, b)]


def promising_products(
    draft: Draft, settings: Settings, candidates: Pairs, strengths: FloatArray, guess: float
) -> list[Effect]:
    """The kept products, and those that would not be shrunk away.

    Their common variance is estimated here, from all candidates as if they were independent. The
    chosen ones alone would overstate it.
    """
    labels, scores = [c.label for c in draft.covariates], [c.scores for c in draft.covariates]
    effects, pairs = [], []
    for i, j in candidates:
        if {labels[i], labels[j]} in settings.kept_pairs:
            effects.append(Effect("product", (i, j), _terms(scores[i], scores[j]), UNSHRUNK, None))
        else:
            pairs.append((i, j))
    if not pairs:
        return effects
    first, second = np.transpose(pairs)
    squares, information, sizes = (each[first, second] for each in _survey(draft, scores)[0])
    dispersions, widths = _dispersions(draft), strengths[first] * strengths[second]
    dispersion = np.maximum(dispersions[first], dispersions[second])
    chi2, precision = squares / information * sizes, information / sizes * widths

    common = guess = guess * min(1.0, _USUAL_PAIRS / len(pairs))
    ordinary = np.minimum(chi2 / dispersion, sizes + 3 * np.sqrt(2 * sizes))
    for _ in range(30):
        kept = common * precision / (dispersion + common * precision)
        common = (common * (kept * (1 - kept)) @ ordinary + guess) / (kept @ sizes + 1)
    # The more candidates there are, the more it takes to escape from their pool.
    pool = Pool(common, _CERTAIN, cohesion=0.6 * math.log(len(pairs) + 1))

    excess = (chi2 - sizes) / np.sqrt(2 * sizes)
    promise = np.maximum(chi2 / sizes / (1 + 1 / (common * precision)), 0.02 * excess)
    for k in np.sort(np.argsort(-promise)[:_MOST_PRODUCTS]).tolist():
        if promise[k] > 0.03:
            i, j = pairs[k]
            # One that stands out starts unshrunk, since from the common variance it cannot escape.
            start = chi2[k] / sizes[k] / precision[k] if excess[k] > 4 else common
            terms = _terms(scores[i], scores[j])
            matrix = np.full(len(terms), 1 / widths[k])
            effects.append(Effect("product", (i, j), terms, start, pool, matrix))
    return effects


def curved_products(
    draft: Draft, settings: Settings, candidates: Pairs, strengths: FloatArray
) -> list[Effect]:
    """Products, also with time, in which a covariate is curved. They need strong evidence."""
    covariates, count = draft.covariates, len(draft.covariates)
    curved = [k for k in np.argsort(-strengths).tolist() if covariates[k].details][:_MOST_CURVED]
    if not curved:
        return []
    owners = [*range(count), *curved]
    groups = [*(each.scores for each in covariates), *(covariates[k].details for k in curved)]
    dispersion, shapes = _dispersions(draft)[owners], range(1, len(draft.time.shapes))
    products, changes = _survey(draft, groups, shapes)
    pool, effects = Pool(0.01 / draft.follow_up.n_events, _CERTAIN, cohesion=1.0), []
    allowed = set(candidates)
    for (a, b), variance in _standing_out(products, np.maximum.outer(dispersion, dispersion)):
        if a < b and count <= b and (pair := tuple(sorted([owners[a], owners[b]]))) in allowed:
            effects.append(Effect("product", pair, _terms(groups[a], groups[b]), variance, pool))
    for (a,), variance in _standing_out(changes, dispersion):
        if count <= a and settings.may_interact(covariates[owners[a]].label, None):
            terms = [(shape, feature, ONE) for shape in shapes for feature in groups[a]]
            terms = [term for term in terms if term not in draft.coefficients]
            effects.append(Effect("change", (owners[a],), terms, variance, pool))
    return effects


def _terms(first: Sequence[int], second: Sequence[int]) -> list[Term]:
    return [(ONE, a, b) for a in first for b in second]


def _dispersions(draft: Draft) -> FloatArray:
    dispersions = np.ones(len(draft.covariates))
    for effect in draft.effects:
        if effect.kind == "straight":
            dispersions[effect.covariates] = effect.dispersion
    return dispersions


def _standing_out(sums: _Sums, dispersion: FloatArray) -> list[tuple[list[int], float]]:
    """The place of each candidate that passes Bonferroni's bound, and its effects' variance."""
    chi2 = sums.squares / dispersion / sums.information * sums.sizes
    pvalues = chi2_pvalues(chi2, sums.sizes)
    places = np.argwhere(pvalues < _FALSE_ALARMS / pvalues.size).tolist()
    places.sort(key=lambda place: pvalues[*place])
    return [(place, (chi2 / sums.information)[*place]) for place in places[: _MOST_PRODUCTS // 2]]


def _survey(
    draft: Draft, groups: Sequence[Sequence[int]], shapes: Sequence[int] = ()
) -> tuple[_Sums, _Sums]:
    """For the product of each two `groups` of features, and for each group times the `shapes`."""
    features = [f for group in groups for f in group]

    def sums(block: Block, local: Local) -> FloatArray:
        tried = draft.shapes[[ONE, *shapes], : len(local.score)]
        values, residuals = block.features[features], tried @ local.score
        squares, weights = values**2, shape_information(tried, block, local).diagonal().T
        observed = residuals**2 / block.follow_up.weights
        return np.vstack(
            [
                (values * residuals[ONE]) @ values.T,
                (values * weights[ONE]) @ values.T,
                (squares * weights[ONE]) @ squares.T,
                (squares * observed[ONE]) @ squares.T,
                residuals[1:] @ values.T,
                weights[1:] @ squares.T,
                observed[1:] @ squares.T,
            ]
        )

    totals = draft.likelihood.total(draft.fit.coefficients, sums)
    score, first, second, seen = np.split(totals[: 4 * len(features)], 4)
    score_in_time, *in_time = np.split(totals[4 * len(features) :], 3)
    second -= first**2 / draft.fit.information[0, 0]
    counts = np.array([len(group) for group in groups], dtype=np.int64)
    member = np.eye(len(groups)).repeat(counts, axis=1)
    products = [member @ each @ member.T for each in (score**2, second, seen)]
    changes = [member @ each.sum(axis=0) for each in (score_in_time**2, *in_time)]

    def summed(parts: list[FloatArray], sizes: IntArray) -> _Sums:
        """The rows' squared scores exceed the information where a few extreme rows dominate."""
        return _Sums(parts[0], np.maximum(parts[1], parts[2]) + 1e-9, sizes)

    return summed(products, np.outer(counts, counts)), summed(changes, counts * len(shapes))
