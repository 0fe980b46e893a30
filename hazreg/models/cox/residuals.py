"""Residuals, and the sandwich that is built from them. All take time linear in the rows."""

from dataclasses import replace

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...numerics.risksets.sweeps import add_scores
from .likelihood import PartialLikelihood, State


def deviance(event: BoolArray, expected: FloatArray) -> FloatArray:
    martingale = event - expected
    with np.errstate(divide="ignore"):
        half = -martingale - np.log(np.where(event, expected, 1.0))
    return np.sign(martingale) * np.sqrt(2 * np.maximum(half, 0.0))


def schoenfeld(likelihood: PartialLikelihood, state: State) -> FloatArray:
    """Each event's covariates less their mean in its risk set, in the order of the events."""
    return likelihood.x[likelihood.sets.event_rows] - likelihood.sets.mean_of_tied(state.means)


def score(
    likelihood: PartialLikelihood, state: State, weighted: bool, clusters: IntArray | None = None
) -> FloatArray:
    """The score residuals in the order of the data, or their sums within `clusters`."""
    sets, x = likelihood.sets, likelihood.x
    groups = sets.order.rows if clusters is None else clusters[sets.order.rows]
    weights = sets.weights if weighted and sets.weights is not None else np.ones(len(x))
    sums = np.zeros((groups.max() + 1, x.shape[1]))
    at = state.relative_risk, state.increments, state.means, state.expected
    add_scores(x, *at, weights, groups, sums, *sets.layout)
    return sums


def score_over_time(
    likelihood: PartialLikelihood, state: State, factors: FloatArray, clusters: IntArray
) -> FloatArray:
    """Each cluster's score for the covariates times a function of time, given at each event."""
    sets, increments = likelihood.sets, state.increments * factors
    expected = sets.while_at_risk(increments) * state.relative_risk
    sums = score(
        likelihood, replace(state, increments=increments, expected=expected), True, clusters
    )
    # That has counted each event's own residual once, and not `factors` times.
    more = (factors - 1) * sets.own_event_weights
    owners = clusters[sets.order.rows[sets.event_rows]]
    np.add.at(sums, owners, schoenfeld(likelihood, state) * more[:, None])
    return sums


def score_spread(
    likelihood: PartialLikelihood, state: State, clusters: IntArray | None
) -> tuple[FloatArray, FloatArray]:
    """The score, and its variance as estimated from independent clusters, or rows for None."""
    sums = score(likelihood, state, True, clusters)
    return np.ones(len(sums)) @ sums, sums.T @ sums
