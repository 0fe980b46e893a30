"""Residuals, and the sandwich that is built from them. All take time linear in the rows."""

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from .likelihood import PartialLikelihood, State


def deviance(event: BoolArray, expected: FloatArray) -> FloatArray:
    martingale = event - expected
    with np.errstate(divide="ignore"):
        half = -martingale - np.log(np.where(event, expected, 1.0))
    return np.sign(martingale) * np.sqrt(2 * np.maximum(half, 0.0))


def schoenfeld(likelihood: PartialLikelihood, state: State) -> FloatArray:
    """Each event's covariates less their mean in its risk set, in the order of the events."""
    sets = likelihood.sets
    means = sets.sum_terms(state.means * sets.shares[:, None])
    return likelihood.x[sets.event_rows] - sets.for_events(means)


def score(likelihood: PartialLikelihood, state: State, weights: FloatArray) -> FloatArray:
    """The score residuals times `weights`, in the order of the data."""
    at = state.relative_risk, state.expected, state.increments, state.means
    return likelihood.sets.score_sums(likelihood.x, *at, weights, None)


def group_scores(
    likelihood: PartialLikelihood,
    state: State,
    factors: FloatArray | None = None,
) -> FloatArray:
    """A row for each independent unit, T, such that T'T is the robust variance of the score.

    With `factors` for the event times, that of the covariates times this function of time.
    """
    at = state.relative_risk, state.expected, state.increments, state.means
    units = likelihood.units
    return likelihood.sets.score_sums(
        likelihood.x, *at, units.influence_weights, units.groups, factors
    )


def score_variance(likelihood: PartialLikelihood, state: State) -> FloatArray:
    units = likelihood.units
    if units.estimation is not None:  # Allowing for it takes each row's own score.
        return units.variance(score(likelihood, state, np.ones(units.size)))
    scores = group_scores(likelihood, state)
    return scores.T @ scores
