"""A location-scale model with penalised terms, a frailty, or both."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError
from ...formula import Design, Rows
from ...formula.penalties import PenalisedTerm, penalised_terms
from ...inference.frailty import Frailty, Grouped, variance_at_root
from ...inference.shrinkage import Shrinkage, fit_terms
from ...numerics.newton import Derivatives, newton_step
from ...numerics.penalised import PenalisedFit
from ...numerics.significance import above_rounding
from .basis import Basis
from .estimate import Estimate, estimate, intervals_of
from .families import LocationScale
from .frailty import MarginalLikelihood, Posterior, matching
from .likelihood import Likelihood


def estimate_penalised(
    family: LocationScale, design: Design, rows: Rows, grouped: Grouped | None, sandwich: bool
) -> tuple[Estimate, dict[str, Any]]:
    """The estimate, and the result's fields for its penalties and its frailty."""
    y, weights = intervals_of(rows, family.log_time), rows.units.scaled_weights
    terms = penalised_terms(design, int(family.intercept))
    columns = family.columns(rows.x, y.lower)
    basis = Basis(columns, weights, family.intercept, terms)
    kept = np.r_[basis.kept, np.ones(family.n_bends, bool)]
    # The parameters are those of centred columns, which differ in the intercept alone.
    to_user = np.eye(len(kept))
    to_user[0, : len(basis.kept)] -= basis.centres
    free = basis.kept.copy()
    for term in terms:
        free[term.columns] = False
    plain = estimate(family, rows, rows.x * free[family.intercept :])
    start = np.linalg.solve(to_user, np.nan_to_num(plain.parameters))

    strata = rows.strata if family.n_bends > 1 else None
    likelihood = Likelihood.of(
        family, rows.x, y, weights, rows.offset, strata, lambda each: each - basis.centres
    )
    fit = fit_terms(likelihood.derivatives, start, terms, kept)
    fit = fit_terms(likelihood.derivatives, fit.coefficients, terms, kept, after=fit)
    naive, own = fit.covariance, dict[str, Any]()
    if grouped is not None:
        settings = design.learnt[str(design.frailty_term)]
        _require_estimable(family, grouped, settings)
        marginal = MarginalLikelihood(
            *(family, columns - basis.centres, y, weights, rows.offset, strata),
            *(grouped.groups, settings["distribution"]),
        )
        without = fit.loglik - fit.coefficients @ fit.penalty @ fit.coefficients / 2
        fit, variance, posterior = _with_frailty(marginal, fit, terms, kept, settings)
        naive, errors, response, of_variance = _errors(fit, posterior, "theta" not in settings)
        own["variance_response"] = np.r_[of_variance[:-1] @ np.linalg.inv(to_user), of_variance[-1]]
        given_data = matching(settings["distribution"], posterior.means, posterior.variances)
        response = np.c_[response @ np.linalg.inv(to_user), np.sqrt(posterior.variances)]
        own["frailty_response"] = np.vstack([response, 0 * response[0]])[
            np.append(grouped.named, -1)
        ]
        own["frailty"] = Frailty(
            distribution=settings["distribution"],
            variance=variance,
            levels=design.frailty_levels,
            effects=np.append(posterior.means, 0.0)[grouped.named],
            errors=np.append(errors, math.sqrt(variance))[grouped.named],
            df=float("theta" not in settings),
            llf=float(fit.loglik - fit.coefficients @ fit.penalty @ fit.coefficients / 2),
            llf_without=float(without),
            estimated="theta" not in settings,
            posterior=np.vstack([given_data, [0.0, variance]])[np.append(grouped.named, -1)],
        )
    covariance = naive
    if sandwich:
        scores = likelihood.by_row(fit.coefficients)[1] * weights.sum() / rows.weights_or_ones.sum()
        covariance = rows.units.variance(scores @ naive) + naive @ fit.penalty @ naive
        covariance = above_rounding(covariance, naive)
    unknown = np.where(kept, 0.0, np.nan)
    found = Estimate(
        to_user @ fit.coefficients + unknown,
        to_user @ covariance @ to_user.T + unknown + unknown[:, None],
        to_user @ naive @ to_user.T + unknown + unknown[:, None],
        fit.loglik,
        plain.diverging if fit.converged or plain.diverging.any() else kept,
        plain.iterations + fit.rounds,
    )
    return found, own | {"shrinkage": Shrinkage.of(fit, terms) if terms else None}


def _require_estimable(family: LocationScale, grouped: Grouped, settings: dict[str, Any]) -> None:
    if settings["method"] in ("df", "aic"):
        raise HazregError(
            "survreg estimates a frailty's variance by maximum likelihood, or takes it as theta. "
            "Leave out df and method."
        )
    if settings["distribution"] == "gamma" and not family.log_time:
        raise HazregError(
            "A gamma frailty multiplies times, and this distribution is not one of log time. Write "
            "(1 | group) for a Gaussian effect on the outcome itself."
        )
    rows = grouped.rows
    alone = rows.units.counts().n_subjects == grouped.groups.max() + 1
    alone = alone and not rows.units.has_recurrences(rows.follow_up)
    if alone and family.n_bends and "theta" not in settings:
        raise HazregError(
            "Every group of the frailty has one time, so its variance cannot be told from the "
            "scale. Leave it out, or choose a distribution with longer tails."
        )


def _with_frailty(
    marginal: MarginalLikelihood,
    fit: PenalisedFit,
    terms: Sequence[PenalisedTerm],
    kept: BoolArray,
    settings: dict[str, Any],
) -> tuple[PenalisedFit, float, Posterior]:
    """From the `fit` without the frailty, to that with it, its variance and its effects."""
    scale = math.exp(marginal.log_scale(fit.coefficients))

    @cache
    def solve(variance: float) -> tuple[PenalisedFit, Posterior]:
        nonlocal fit

        def derivatives(parameters: FloatArray) -> Derivatives:
            if (found := marginal.at(parameters, variance)) is None:
                return -math.inf, parameters, np.eye(len(parameters))
            loglik, score, information = found.derivatives
            return loglik, score[:-1], information[:-1, :-1]

        fit = fit_terms(derivatives, fit.coefficients, terms, kept, after=fit)
        if (posterior := marginal.at(fit.coefficients, variance)) is None:
            raise HazregError(
                "The likelihood with a frailty cannot be computed for these data. Check the times "
                "and covariates for extreme values."
            )
        return fit, posterior

    variance = settings.get("theta") or variance_at_root(
        lambda each: solve(each)[1].excess, scale**2
    )
    return solve(variance)[0], variance, solve(variance)[1]


def _errors(
    fit: PenalisedFit, posterior: Posterior, estimated: bool
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The parameters' covariance, the effects' errors, and the effects' response to parameters.

    Last comes the response of the log variance, with its error were the parameters known.
    """
    information = posterior.derivatives[2]
    total = (information[:-1, :-1] + fit.penalty) * np.outer(~fit.aliased, ~fit.aliased)
    whitener = newton_step(total, fit.coefficients, 0.0)[0]
    covariance = whitener.T @ whitener
    # The estimate of the variance is uncertain too, unless it lies at its bound.
    moved = covariance @ information[:-1, -1]
    left = information[-1, -1] - information[-1, :-1] @ moved
    of_variance = np.zeros(len(information))
    if estimated and left > 1e-3:
        own = information[-1, -1]
        of_variance = np.r_[-information[-1, :-1] * ~fit.aliased / own, own**-0.5]
        covariance = covariance + np.outer(moved, moved) / left
    response = posterior.response[:, :-1]
    spread = posterior.variances + np.sum(response @ covariance * response, axis=1)
    return covariance, np.sqrt(spread), response, of_variance
