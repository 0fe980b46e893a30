"""From arrays to a fitted HARE model: the search, the final fit and its covariance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...formula import Rows
from ...numerics.newton import Maximum
from ...numerics.threads import Threads
from ...numerics.weighting import are_counts
from .likelihood import Likelihood
from .model import LogHazard, centring_parents, term_arrays
from .sample import Sample
from .search import Path, Rules, select_terms
from .settings import MAX_TERMS, Settings
from .terms import LINEAR, TIME, Term, display_order, with_ancestors

_TOLERANCE = 1e-13
QUADRATURE_ERROR = 1e-10
"""The relative error of the total cumulative hazard, in the final fit of a cubic model."""
_MAX_PANELS = 256
_MAX_SEARCHES = 4


@dataclass(frozen=True)
class Estimate:
    model: LogHazard
    covariance: FloatArray
    """Of the model's own, centred, coefficients."""
    loglik: float
    null_loglik: float
    subjects: float
    weight_scale: float
    """What the weights were multiplied by. Both log-likelihoods are for the weights as given."""
    penalty: float
    aliased: BoolArray
    runaway: BoolArray
    path: Path | None


def estimate(
    rows: Rows,
    names: Sequence[str],
    settings: Settings,
    threads: Threads,
    advance: Callable[[int], None],
) -> Estimate:
    uncentred = _not_centrable(settings.basis or (), rows.x.shape[1])
    sample = Sample(rows.x, rows.y, rows.weights, uncentred)
    sample.check_scales(names)
    likelihood = Likelihood(sample, settings.degree, threads)
    rules = settings.rules(max(sample.size, 1.0))
    if settings.basis is None and settings.penalty is None and rows.has_recurrences:
        rules = replace(
            rules, penalty=rules.penalty * _design_effect(likelihood, rows.labels["id"])
        )
    if settings.basis is None:
        path, terms, fit = _search_and_fit(likelihood, rules, advance)
    else:
        path, terms = None, list(settings.basis)
        fit = _final_fit(likelihood, terms, None)
    aliased = _aliased(likelihood, terms, fit)
    runaway = _runaway(fit, terms, sample) & ~aliased
    coefficients = fit.coefficients if runaway.any() else fit.coefficients + fit.step
    model = _log_hazard(likelihood, terms, coefficients)
    covariance = fit.covariance
    if rows.has_recurrences or not are_counts(rows.weights):
        middle = _score_variance(likelihood, model, rows.labels.get("id"))
        covariance = covariance @ middle @ covariance
    scale = sample.weight_scale
    return Estimate(
        model,
        covariance,
        fit.loglik / scale,
        likelihood.null_loglik / scale,
        sample.size,
        scale,
        rules.penalty,
        aliased,
        runaway,
        path,
    )


def _log_hazard(
    likelihood: Likelihood, terms: Sequence[Term], coefficients: FloatArray
) -> LogHazard:
    sample = likelihood.sample
    ranges = sample.lowest, sample.highest, sample.centres
    return LogHazard(likelihood.degree, *term_arrays(terms), *ranges, coefficients)


def _design_effect(likelihood: Likelihood, subject_codes: IntArray) -> float:
    """By how much a subject's repeated events inflate a useless term's chi-squared.

    It is the mean ratio of robust to model-based variance, in the model of linear terms.
    """
    covariates = range(min(likelihood.sample.n_covariates, MAX_TERMS))
    terms: list[Term] = [(), *(((c, LINEAR),) for c in covariates)]
    fit = likelihood.fit(terms, _TOLERANCE)
    model = _log_hazard(likelihood, terms, fit.coefficients)
    ratios = np.sum(fit.covariance * _score_variance(likelihood, model, subject_codes))
    return max(1.0, float(ratios / np.count_nonzero(fit.whitener.diagonal())))


def _not_centrable(terms: Sequence[Term], n_covariates: int) -> set[int]:
    """Covariates whose origin matters, because given terms do not respect the hierarchy."""
    any_centres = [1.0] * n_covariates
    return {
        variable
        for term in terms
        for parent, _ in centring_parents(term, any_centres)
        if parent not in terms
        for variable, _ in set(term) - set(parent)
    }


def _search_and_fit(
    likelihood: Likelihood, rules: Rules, advance: Callable[[int], None]
) -> tuple[Path, list[Term], Maximum]:
    """A selected term can have enough events and still no finite estimate. It is barred as thin."""
    barred: list[Term] = []
    for _ in range(_MAX_SEARCHES):
        path = select_terms(likelihood, rules, barred, advance)
        chosen = path.steps[path.chosen]
        order = sorted(range(len(chosen.terms)), key=lambda j: display_order(chosen.terms[j]))
        terms = [chosen.terms[j] for j in order]
        fit = _final_fit(likelihood, terms, chosen.coefficients[order])
        runaway = set(compress(terms, _runaway(fit, terms, likelihood.sample)))
        # Parents run away with their products, so the terms that were added last go first.
        last = [term for term in chosen.terms[len(with_ancestors(rules.keep)) :] if term in runaway]
        if not rules.min_events or not last:
            break
        barred.append(last[-1])
    return path, terms, fit


def _aliased(likelihood: Likelihood, terms: Sequence[Term], fit: Maximum) -> BoolArray:
    """Terms that are combinations of earlier ones, whatever the coefficients."""
    if fit.whitener.diagonal().all():
        return np.zeros(len(terms), dtype=bool)
    return likelihood.fit(terms, math.inf).whitener.diagonal() == 0


def _final_fit(likelihood: Likelihood, terms: Sequence[Term], start: FloatArray | None) -> Maximum:
    fit = likelihood.fit(terms, _TOLERANCE, start)
    while likelihood.degree == 3 and likelihood.panels < _MAX_PANELS:
        likelihood.refine_quadrature()
        finer = likelihood.derivatives(likelihood.table(terms), fit.coefficients)
        total_hazard = fit.information[0, 0]
        fit = likelihood.fit(terms, _TOLERANCE, fit.coefficients, finer)
        if abs(finer[2][0, 0] - total_hazard) <= QUADRATURE_ERROR * total_hazard:
            break
    return fit


def _runaway(fit: Maximum, terms: Sequence[Term], sample: Sample) -> BoolArray:
    """Where the log-likelihood has stopped rising, yet Newton's step still moves the hazard."""
    spreads = (sample.highest - sample.lowest).tolist()
    reach = [
        math.prod(min(knot, spreads[v]) if v == TIME else spreads[v] for v, knot in term)
        for term in terms
    ]
    size = np.abs(fit.step)
    moving = ~(size * reach <= 1e-3) & ~(size <= 1e-4 * np.abs(fit.coefficients))
    return moving | (fit.whitener.diagonal() == 0)


def _score_variance(
    likelihood: Likelihood, model: LogHazard, subject_codes: IntArray | None
) -> FloatArray:
    """The middle of the sandwich: the sum of the squared scores of rows, or of subjects."""
    sample, p = likelihood.sample, len(model.coefficients)
    shares = likelihood.row_shares(p)
    likelihood.candidate_sums(likelihood.table(model.terms), model.coefficients, [], shares)
    scores = model.term_values(sample.x.T, sample.y.time)
    scores *= (sample.y.event * (1.0 if sample.weights is None else sample.weights))[:, None]
    scores -= shares[: len(scores), :p]
    if subject_codes is not None:
        codes = subject_codes[sample.by_time]
        scores = np.column_stack([np.bincount(codes, column) for column in scores.T])
    return scores.T @ scores
