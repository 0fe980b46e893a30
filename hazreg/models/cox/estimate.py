"""Maximise the partial likelihood, and find the coefficients that have no finite estimate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError
from ...formula.penalties import PenalisedTerm
from ...inference.shrinkage import Shrinkage, balanced_penalty, fit_terms
from ...numerics.newton import COLLINEAR, Derivatives, maximise, newton_step
from ...numerics.significance import above_rounding, wald_statistic
from .likelihood import PartialLikelihood, State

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
    shrinkage: Shrinkage | None = None
    penalty: FloatArray | float = 0.0
    """The matrix P of the penalty b'Pb / 2."""

    @property
    def penalised_loglik(self) -> float:
        b = self.coefficients
        return self.state.loglik - float(np.dot(b, self.penalty) @ b) / 2


class Null(NamedTuple):
    """The model with every coefficient at 0, and which of them the data or a penalty determine."""

    state: State
    score: FloatArray
    information: FloatArray
    whitener: FloatArray
    estimable: BoolArray
    score_statistic: float


def at_null(likelihood: PartialLikelihood, terms: Sequence[PenalisedTerm] = ()) -> Null:
    state = likelihood.at(np.zeros(likelihood.x.shape[1]))
    loglik, score, information = likelihood.derivatives(state)
    if not (math.isfinite(loglik) and np.isfinite(information).all()):
        raise HazregError(
            "The likelihood overflows before any coefficient is fitted. Rescale the largest "
            "covariate, and check that an offset is on the scale of the log hazard."
        )
    # A column that is constant in every risk set leaves only the rounding error of its squares.
    squares = np.einsum("e,ej,ej->j", likelihood.sets.term_weights, state.means, state.means)
    varies = np.diag(information) > COLLINEAR * squares
    information = information * np.outer(varies, varies)
    total = information + balanced_penalty(terms, information)
    whitener, _, gain = newton_step(total, score, COLLINEAR)
    return Null(state, score, information, whitener, np.diag(whitener) > 0, 2 * gain)


def estimate(
    likelihood: PartialLikelihood, robust: bool = False, terms: Sequence[PenalisedTerm] = ()
) -> Estimate:
    """If `robust`, the covariance is the sandwich over the independent units."""
    state, null_score, null_information, null_whitener, estimable, score_statistic = at_null(
        likelihood, terms
    )
    zeros, kept = np.zeros(len(estimable)), np.outer(estimable, estimable)
    events, llnull, means = float(likelihood.sets.term_weights.sum()), state.loglik, state.means
    robust_score = None
    if robust:
        spread = above_rounding(likelihood.score_variance(state), null_information)
        robust_score = wald_statistic(null_score * estimable, spread * kept)[0]
    last = [(zeros, state)]
    del state

    def unpenalised(coefficients: FloatArray) -> Derivatives:
        last.clear()  # A state is as large as the data, so only one is held at a time.
        last.append((coefficients, likelihood.at(coefficients, means)))
        return likelihood.derivatives(last[0][1])

    def derivatives(coefficients: FloatArray) -> Derivatives:
        loglik, score, information = unpenalised(coefficients)
        if not math.isfinite(loglik):
            return loglik, score, information
        pull = penalty @ coefficients
        return loglik - float(pull @ coefficients) / 2, score - pull, (information + penalty) * kept

    origin, penalty, shrinkage, rounds = zeros, np.zeros(kept.shape), None, 0
    start: Derivatives | None = llnull, null_score, null_information * kept
    if terms:
        found = fit_terms(
            unpenalised, zeros, terms, estimable, (llnull, null_score, null_information)
        )
        origin, penalty, start, rounds = found.coefficients, found.penalty, None, found.rounds
        shrinkage = Shrinkage.of(found, terms)
    near = maximise(derivatives, origin, _NEAR * events, _MAX_ITERATIONS, start)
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
        # The penalty stands for its own bias here, as it does in the inverse information.
        covariance = naive @ (likelihood.score_variance(state) + penalty) @ naive
        covariance = above_rounding((covariance + covariance.T) / 2, naive)
    return Estimate(
        best.coefficients,
        covariance,
        naive,
        estimable,
        unsettled,
        llnull,
        score_statistic,
        robust_score,
        rounds + near.iterations + best.iterations,
        state,
        shrinkage,
        penalty,
    )
