"""From arrays to a fitted HARE model: the search, the final fit and its covariance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from ...numerics.newton import Maximum
from ...numerics.significance import above_rounding
from ...numerics.threads import Threads
from .likelihood import Likelihood
from .model import LogHazard, centring_parents, term_arrays
from .observed import Observations
from .sample import Sample
from .search import Path, Rules, Search
from .settings import Settings
from .terms import LINEAR, TIME, Term, display_order

_TOLERANCE = 1e-13
_DIVERGENT = 1e-9
"""The tolerance, per event, of a fit in which several coefficients diverge together."""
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
    weight_scale: float
    """What the weights were multiplied by. Both log-likelihoods are for the weights as given."""
    penalty: float
    aliased: BoolArray
    infinite: BoolArray
    path: Path | None


def estimate(
    observed: Observations,
    names: Sequence[str],
    settings: Settings,
    threads: Threads,
    advance: Callable[[int], None],
) -> Estimate:
    uncentred = _not_centrable(settings.basis or (), observed.x.shape[1])
    sample = Sample(observed, settings.grouping, uncentred)
    sample.check_scales(names)
    likelihood = Likelihood(sample, settings.degree, threads)
    rules = settings.rules(sample)
    if settings.basis is None:
        path, terms, fit = _search_and_fit(likelihood, rules, advance)
    else:
        path, terms = None, list(settings.basis)
        fit = _final_fit(likelihood, terms, None)
    aliased = _aliased(likelihood, terms, fit)
    infinite = _diverging(fit, terms, sample) & ~aliased
    coefficients = fit.coefficients if infinite.any() else fit.coefficients + fit.step
    ranges = sample.lowest, sample.highest, sample.centres
    model = LogHazard(settings.degree, *term_arrays(terms), *ranges, coefficients, settings.paper)
    covariance = fit.covariance
    if sample.needs_sandwich:
        sandwich = likelihood.sandwich(likelihood.table(terms), coefficients, covariance)
        covariance = above_rounding(sandwich, covariance)
        diverged = np.flatnonzero(infinite)  # Their scores vanish, and the sandwich with them.
        covariance[diverged, diverged] = 0.0
    scale = sample.weight_scale
    logliks = fit.loglik / scale, likelihood.null_loglik / scale
    return Estimate(model, covariance, *logliks, scale, rules.penalty, aliased, infinite, path)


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
    """A selected term can have enough events and still no finite estimate. It is then barred.

    A factor is not: a level with no events is a finding, and no reason to drop the other levels.
    """
    sample = likelihood.sample
    barred: list[Term] = []
    for _ in range(_MAX_SEARCHES):
        path = Search(likelihood, rules, barred, advance).run()
        chosen = path.steps[path.chosen]
        order = sorted(range(len(chosen.terms)), key=lambda j: display_order(chosen.terms[j]))
        terms = [chosen.terms[j] for j in order]
        fit = _final_fit(likelihood, terms, chosen.coefficients[order])
        aliased = _aliased(likelihood, terms, fit)
        infinite = set(compress(terms, _diverging(fit, terms, sample) & ~aliased))
        # Main effects diverge with their interactions, so the terms added last go first.
        last = [
            effect
            for effect in (sample.grouping.effect(t) for t in chosen.terms if t in infinite)
            if effect not in rules.kept
            and not (
                len(effect) == 1 and effect[0][1] == LINEAR and sample.has_levels(effect[0][0])
            )
        ]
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
    tolerance = _TOLERANCE
    fit = likelihood.fit(terms, tolerance, start)
    if not fit.whitener.diagonal().all():
        # Aliased terms must stay at 0. Terms that diverge together, as under a reference level with
        # no events, look aliased if followed too far, and all but one then look well determined.
        if not np.array_equal(fit.whitener.diagonal() == 0, _aliased(likelihood, terms, fit)):
            tolerance = _DIVERGENT * fit.information[0, 0]
        fit = likelihood.fit(terms, tolerance)
    while likelihood.degree == 3 and likelihood.panels < _MAX_PANELS:
        likelihood.refine_quadrature()
        finer = likelihood.derivatives(likelihood.table(terms), fit.coefficients)
        total_hazard = fit.information[0, 0]
        fit = likelihood.fit(terms, tolerance, fit.coefficients, finer)
        if abs(finer[2][0, 0] - total_hazard) <= QUADRATURE_ERROR * total_hazard:
            break
    return fit


def _diverging(fit: Maximum, terms: Sequence[Term], sample: Sample) -> BoolArray:
    """Where the log-likelihood has stopped rising, yet Newton's step still moves the hazard."""
    spreads = (sample.highest - sample.lowest).tolist()
    reach = [
        math.prod(min(knot, spreads[v]) if v == TIME else spreads[v] for v, knot in term)
        for term in terms
    ]
    size = np.abs(fit.step)
    moving = ~(size * reach <= 1e-3) & ~(size <= 1e-4 * np.abs(fit.coefficients))
    return moving | (fit.whitener.diagonal() == 0)
