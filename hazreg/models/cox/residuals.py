"""Residuals, and the sandwich that is built from them. All take time linear in the rows."""

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from .likelihood import PartialLikelihood, State


def deviance(event: BoolArray, expected: FloatArray) -> FloatArray:
    martingale = event - expected
    with np.errstate(divide="ignore"):
        half = -martingale - np.log(np.where(event, expected, 1.0))
    return np.sign(martingale) * np.sqrt(2 * np.maximum(half, 0.0))


def group_scores(
    likelihood: PartialLikelihood,
    state: State,
    factors: FloatArray | None = None,
) -> FloatArray:
    """A row for each independent unit, T, such that T'T is the robust variance of the score.

    With `factors` for the event times, that of the covariates times this function of time.
    """
    units = likelihood.units
    return likelihood.score_sums(state, units.influence_weights, units.groups, factors)


def score_variance(likelihood: PartialLikelihood, state: State) -> FloatArray:
    units = likelihood.units
    if units.estimation is not None:  # Allowing for it takes each row's own score.
        return units.variance(likelihood.score_sums(state, np.ones(units.size), None))
    scores = group_scores(likelihood, state)
    return scores.T @ scores
