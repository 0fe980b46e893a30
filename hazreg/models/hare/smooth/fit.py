"""Smooth HARE: from a model frame and `hare`'s keywords to its results."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ....core import options
from ....core.errors import HazregError, listing, warn
from ....core.progress import progress_bar
from ....formula import ModelFrame
from ....numerics.blas import one_blas_thread
from ....numerics.threads import Threads
from ..base import hazard_fields
from ..observed import observations, with_close_times_tied
from .axes import time_axis
from .covariance import covariances
from .covariates import read_covariates
from .draft import Draft
from .estimate import estimate
from .evidence import Evidence, weigh_evidence
from .findings import Finding
from .follow_up import FollowUp
from .results import HELD_AT_ZERO, SmoothHareResults
from .screening import candidate_pairs
from .settings import Settings
from .steps import step_errors


def fit_smooth(frame: ModelFrame, given: dict[str, Any]) -> SmoothHareResults:
    design, rows = frame
    settings = Settings.read(given, design)
    if given["seed"] is not None:
        options.seed(given["seed"])
    rows = with_close_times_tied(rows)
    observed = observations(rows, exact_times=False)
    follow_up, robust = FollowUp.of(observed), observed.units.needs_sandwich(observed.outcome.y)
    if not (follow_up.lower > follow_up.entry).any():
        raise HazregError(
            "Everyone had the event by the first time at which they were seen, so the hazard has "
            "no finite estimate. Check the times."
        )
    with (
        one_blas_thread(),
        Threads(given["n_jobs"]) as threads,
        progress_bar(given["progress"], "Smooth HARE", None, " steps") as advance,
    ):
        covariates = read_covariates(design, follow_up, settings)
        draft = Draft(follow_up, time_axis(follow_up), covariates, robust, threads, advance)
        pairs = candidate_pairs(draft, settings)
        estimate(draft, settings, pairs)
        fit, (fitted, covariance) = draft.fit, covariances(draft)
        evidence = weigh_evidence(draft, pairs, fitted)
        errors = step_errors(draft, covariance)
    if not fit.converged:
        warn("The smooth fit did not converge, so its estimates may be inaccurate.")
    edf = fit.edf
    loose = {
        covariates[k].label: None
        for effect in draft.effects
        if effect.pool is None and edf[effect.columns].sum() < len(effect.columns) - 0.01
        for k in effect.covariates
    }
    if loose:
        warn(
            f"The data do not determine every kept effect of {listing(loose)}, usually because a "
            "group has no events or a column is collinear. Leave it out of keep to have it shrunk."
        )
    scale = float(observed.units.scaled_weights.sum() / follow_up.weights.sum())
    # The error terms have the estimate 0 and the variance 1, so they enter the intervals alone.
    terms = [*draft.coefficients, *errors]
    order = np.argsort([shape for shape, _, _ in terms], kind="stable")
    terms, zeros, ones = [terms[k] for k in order], np.zeros(len(errors)), np.eye(len(errors))
    return SmoothHareResults(
        **hazard_fields(design, rows, settings.keywords, observed),
        names=tuple(map(draft.name, terms)),
        coefficients=np.append(fit.coefficients, zeros)[order],
        covariance=block_diag(covariance, ones)[np.ix_(order, order)],
        llf=fit.loglik * scale,
        llnull=follow_up.constant_hazard.loglik * scale,
        weight_scale=1 / scale,
        effective_events=follow_up.n_events,
        robust=robust,
        splines=draft.basis_of(terms),
        penalty=block_diag(fit.penalty, HELD_AT_ZERO * ones)[np.ix_(order, order)],
        edf=np.append(edf, zeros)[order],
        findings=tuple(_finding(draft, k, settings, evidence) for k in range(len(covariates))),
    )


def _finding(draft: Draft, k: int, settings: Settings, evidence: Evidence) -> Finding:
    each, partner = draft.covariates[k], evidence.partners[k]
    features = np.flatnonzero(np.equal(draft.owners, k))
    x = np.zeros((len(each.points), draft.follow_up.x.shape[1]))
    x[:, each.columns] = each.points
    owned = (draft.sources[j] for j, owner in enumerate(draft.source_owners) if owner == k)
    return Finding(
        label=each.label,
        kind=each.kind,
        column=each.columns[-1],
        numbers=each.points[:, 0] if each.kind == "number" else None,
        levels=each.levels,
        features=features,
        values=np.vstack([source(x) for source in owned]),
        kept=each.label in settings.keep,
        kept_with=tuple(
            sorted(
                o or ""
                for pair in settings.kept_pairs
                if each.label in pair
                for o in pair - {each.label}
            )
        ),
        share=float(evidence.shares[k]),
        curvature=float(evidence.curvature[k]),
        change=float(evidence.change[k]),
        interaction=float(evidence.interaction[k]),
        partner=None if partner is None else draft.covariates[partner].label,
    )
