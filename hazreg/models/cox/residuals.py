"""Residuals, and the sandwich that is built from them. All take time linear in the rows."""

import numpy as np

from ...arrays import BoolArray, FloatArray, IntArray
from .likelihood import PartialLikelihood, State


def deviance(event: BoolArray, expected: FloatArray) -> FloatArray:
    martingale = event - expected
    with np.errstate(divide="ignore"):
        half = -martingale - np.log(np.where(event, expected, 1.0))
    return np.sign(martingale) * np.sqrt(2 * np.maximum(half, 0.0))


def schoenfeld(likelihood: PartialLikelihood, state: State) -> FloatArray:
    """Each event's covariates less their mean in its risk set, in the order of the events."""
    return likelihood.x[likelihood.sets.event_rows] - likelihood.sets.mean_of_tied(state.means)


def score_column(likelihood: PartialLikelihood, state: State, column: int) -> FloatArray:
    """Each sorted row's share of one coefficient's score, before its weight.

    That is the integral of the row's x less the risk set's mean, against the row's martingale.
    """
    sets = likelihood.sets
    x, means = likelihood.x[:, column].copy(), state.means[:, column].copy()
    score = sets.while_at_risk(state.increments * means)
    score *= state.relative_risk
    score -= x * state.expected
    score[sets.event_rows] += x[sets.event_rows] - sets.mean_of_tied(means)
    return score


def score(likelihood: PartialLikelihood, state: State) -> FloatArray:
    """The score residuals, in the order of the data."""
    columns = np.empty(likelihood.x.shape[::-1])
    for j, column in enumerate(columns):
        column[likelihood.sets.order.rows] = score_column(likelihood, state, j)
    return columns.T


def score_spread(
    likelihood: PartialLikelihood, state: State, clusters: IntArray | None
) -> tuple[FloatArray, FloatArray]:
    """The score, and its variance as estimated from independent clusters, or rows for None."""
    sets = likelihood.sets
    codes = None if clusters is None else clusters[sets.order.rows]
    sums = np.empty((likelihood.x.shape[1], len(sets.event) if codes is None else codes.max() + 1))
    for j in range(len(sums)):
        shares = sets.weighted(score_column(likelihood, state, j))
        sums[j] = shares if codes is None else np.bincount(codes, shares)
    return sums.sum(axis=1), sums @ sums.T
