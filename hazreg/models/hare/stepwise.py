"""Stepwise HARE: from a model frame and `hare`'s keywords to a fitted model or a bag of them."""

from typing import Any

import numpy as np

from ...core import options
from ...core.errors import warn
from ...core.progress import progress_bar
from ...formula import ModelFrame, Rows
from ...numerics.threads import Threads
from .bagging import BaggedHareResults, fit_members
from .base import hazard_fields
from .estimate import Estimate, estimate
from .model import term_arrays
from .names import Vocabulary
from .observed import observations, with_close_times_tied
from .results import HareResults, SearchPath, divergence_message
from .settings import read_settings


def fit_stepwise(frame: ModelFrame, given: dict[str, Any]) -> HareResults | BaggedHareResults:
    design, rows = frame
    words = Vocabulary(design)
    settings, keywords = read_settings(given, words)
    if given["seed"] is not None:
        options.seed(given["seed"])
    if bag := options.whole_number("bag", given["bag"], 0, 10_000):
        keywords |= {"bag": bag, "seed": options.seed(given["seed"])}
    rows = with_close_times_tied(rows)
    observed = observations(rows, exact_times=settings.paper)
    shared = hazard_fields(design, rows, keywords, observed)
    if bag:
        how = {"seed": keywords["seed"], "n_jobs": given["n_jobs"], "progress": given["progress"]}
        members = fit_members(observed, words.variables, settings, bag, **how)
        return BaggedHareResults(**shared, members=members)
    with (
        Threads(given["n_jobs"]) as threads,
        progress_bar(given["progress"], "HARE", None, " steps") as advance,
    ):
        found = estimate(observed, words.variables, settings, threads, advance)
    fit = _results(shared, rows, words, found, whole_factors=not settings.paper)
    if fit.runaway:
        warn(divergence_message(fit.runaway))
    return fit


def _results(
    shared: dict[str, Any], rows: Rows, words: Vocabulary, found: Estimate, whole_factors: bool
) -> HareResults:
    model = found.model
    names = words.names(model.terms, model)
    to_user_units = model.to_user_units()
    coefficients = to_user_units @ model.coefficients
    covariance = to_user_units @ found.covariance @ to_user_units.T
    unknown = found.aliased & (covariance.diagonal() == 0)
    # A coefficient that ran away until its information vanished has no bound on its error.
    unbounded = np.flatnonzero(found.infinite & (found.covariance.diagonal() == 0))
    covariance[unbounded, unbounded] = np.inf
    coefficients[unknown] = covariance[unknown] = covariance[:, unknown] = np.nan
    return HareResults(
        **shared,
        names=tuple(names),
        coefficients=coefficients,
        covariance=covariance,
        llf=found.loglik,
        llnull=found.null_loglik,
        log_hazard=model,
        subjects=float(rows.units.n_subjects),
        weight_scale=found.weight_scale,
        recurrent=rows.units.has_recurrences(rows.follow_up),
        search=_search_path(found, words, whole_factors),
        runaway=tuple(name for name, bad in zip(names, found.infinite, strict=True) if bad),
    )


def _search_path(found: Estimate, words: Vocabulary, whole_factors: bool) -> SearchPath | None:
    if found.path is None:
        return None
    steps = found.path.steps
    variables, knots = term_arrays([step.term for step in steps])
    return SearchPath(
        actions=tuple(step.action for step in steps),
        variables=variables,
        knots=knots,
        statistics=np.array([step.statistic for step in steps]),
        sizes=np.array([len(step.terms) for step in steps]),
        logliks=np.array([step.loglik for step in steps]) / found.weight_scale,
        costs=np.array([step.cost for step in steps]),
        chosen=found.path.chosen,
        penalty=found.penalty,
        thin=tuple(words.names(found.path.thin, found.model, whole_factors)),
        whole_factors=whole_factors,
    )
