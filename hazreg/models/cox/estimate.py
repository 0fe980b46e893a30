"""Maximise the partial likelihood, and find the coefficients that have no finite estimate."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError
from ...numerics.newton import COLLINEAR, Derivatives, maximise, newton_step
from ...numerics.significance import wald_statistic
from .likelihood import PartialLikelihood, State
from .residuals import score_variance

# Gains in log-likelihood per event. Newton's method squares the first in one step, unless a
# coefficient is running to infinity: then each step only divides it by e.
_NEAR, _EXACT = 1e-10, 1e-20
_MAX_ITERATIONS = 40
_RESTLESS = 1e-3
"""A coefficient whose next step is still this many null standard errors has not settled."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A column that is not `estimable` has 0 for its coefficient and its covariances."""

    coefficients: FloatArray
    covariance: FloatArray
    naive_covariance: FloatArray
    estimable: BoolArray
    unsettled: BoolArray
    llnull: float
    score_statistic: float
    robust_score_statistic: float | None
    iterations: int
    state: State


def estimate(likelihood: PartialLikelihood, robust: bool = False) -> Estimate:
    """If `robust`, the covariance is the sandwich over the independent units."""
    zeros = np.zeros(likelihood.x.shape[1])
    events = float(likelihood.sets.term_weights.sum())
    last = [(zeros, likelihood.at(zeros))]
    llnull, null_score, null_information = likelihood.derivatives(last[0][1])
    if not (math.isfinite(llnull) and np.isfinite(null_information).all()):
        raise HazregError(
            "The likelihood overflows before any coefficient is fitted. Rescale the largest "
            "covariate, and check that an offset is on the scale of the log hazard."
        )
    # A column that is constant in every risk set leaves only the rounding error of its squares.
    means = last[0][1].means
    squares = np.einsum("e,ej,ej->j", likelihood.sets.term_weights, means, means)
    varies = np.diag(null_information) > COLLINEAR * squares
    null_whitener, _, null_gain = newton_step(
        null_information * np.outer(varies, varies), null_score, COLLINEAR
    )
    estimable = np.diag(null_whitener) > 0
    kept = np.outer(estimable, estimable)
    robust_score = None
    if robust:
        spread = score_variance(likelihood, last[0][1])
        robust_score = wald_statistic(null_score * estimable, spread * kept)[0]

    def derivatives(coefficients: FloatArray) -> Derivatives:
        last.clear()  # A state is as large as the data, so only one is held at a time.
        last.append((coefficients, likelihood.at(coefficients, means)))
        loglik, score, information = likelihood.derivatives(last[0][1])
        return loglik, score, information * kept if math.isfinite(loglik) else information

    start = llnull, null_score, null_information * kept
    near = maximise(derivatives, zeros, _NEAR * events, _MAX_ITERATIONS, start)
    start = near.loglik, near.score, near.information
    best = maximise(derivatives, near.coefficients, _EXACT * events, 2, start)
    if last[0][0] is not best.coefficients:
        derivatives(best.coefficients)

    null_variance = np.sum(null_whitener**2, axis=0)
    unsettled = np.abs(best.step) > _RESTLESS * np.sqrt(null_variance)
    covariance = best.covariance
    if (estimable & (np.diag(best.whitener) == 0)).any():
        # Some direction has lost all its information on the way to infinity. Its variance is
        # huge, which a ridge shows and the zero of a collinear column would not.
        ridge = 100 * COLLINEAR * np.maximum(np.diag(null_information), np.diag(best.information))
        whitener = newton_step((best.information + np.diag(ridge)) * kept, zeros, 0.0)[0]
        covariance = whitener.T @ whitener
        unsettled |= np.diag(covariance) * _RESTLESS**2 > null_variance
    naive, state = covariance, last[0][1]
    if robust:
        covariance = naive @ score_variance(likelihood, state) @ naive
        covariance = (covariance + covariance.T) / 2
    return Estimate(
        best.coefficients,
        covariance,
        naive,
        estimable,
        unsettled,
        llnull,
        2 * null_gain,
        robust_score,
        near.iterations + best.iterations,
        state,
    )
