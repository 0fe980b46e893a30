"""Scores that are plain averages over rows: the log-likelihood and the error in predicted times."""

import math
from typing import Any

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves import SurvivalCurves
from .inputs import Scored, read_curves, read_numbers, read_scored
from .score import Score


def log_likelihood(
    time: Any,
    event: Any,
    curves: SurvivalCurves,
    *,
    entry: Any = None,
    weights: Any = None,
    cluster: Any = None,
) -> Score:
    """The mean log-likelihood per row: the log hazard at an event, less the cumulative hazard.

    Higher is better. It depends on the unit of time, but a difference between models does not.

    Args:
        time: The end of each row's follow-up.
        event: Whether it ended in an event: 0/1, 1/2 or False/True.
        curves: ``fit.predict(data)``, from a model with a density. Step curves have none.
        entry: The start of each row's follow-up, on which the likelihood is conditional.
        weights: Case weights. The standard error takes them for sampling weights.
        cluster: Labels of rows that belong together, such as one subject's, for the standard error.
    """
    scored = read_scored(time, event, curves, entry=entry, weights=weights, cluster=cluster)
    return mean_log_likelihood(scored, read_curves(curves, len(scored)))


def mean_log_likelihood(scored: Scored, curves: SurvivalCurves) -> Score:
    if curves.distributions.jump_times is not None:
        raise HazregError(
            "These curves are steps, which have no density and so no held-out log-likelihood. "
            "Compare such models by the Brier score."
        )
    y = scored.surv
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = -curves.cumhaz_at_risk(y)
        terms[y.event] += np.log(curves[y.event].evaluate("hazard", y.time[y.event, None])[:, 0])
    return Score("log-likelihood", *_mean(terms, scored.weights_or_ones), scored)


def rmse(
    time: Any, event: Any, predicted: Any, *, weights: Any = None, cluster: Any = None
) -> Score:
    """The root mean squared error of predicted times, on the rows that ended in an event.

    Those rows have shorter times than the rest, so this favours models that predict too early.

    Args:
        time: The end of each row's follow-up.
        event: Whether it ended in an event: 0/1, 1/2 or False/True.
        predicted: A time for each row, or ``fit.predict(data)``, whose means are then used.
        weights: Case weights. The standard error takes them for sampling weights.
        cluster: Labels of rows that belong together, for the standard error.
    """
    scored = read_scored(time, event, predicted, weights=weights, cluster=cluster)
    if isinstance(predicted, SurvivalCurves):
        predicted = read_curves(predicted, len(scored)).mean()
    if not (scored.weights_or_ones * scored.surv.event).any():
        raise HazregError("No row ended in an event, so there is no time to compare with.")
    return root_mean_square(scored, read_numbers("predicted", predicted, len(scored)))


def root_mean_square(scored: Scored, predicted: FloatArray) -> Score:
    y = scored.surv
    with np.errstate(over="ignore", invalid="ignore"):
        square, influence = _mean((y.time - predicted) ** 2, scored.weights_or_ones * y.event)
        root = math.sqrt(square)
        return Score("RMSE", root, influence / (2 * root or 1.0), scored, (0.0, math.inf))


def _mean(terms: FloatArray, weights: FloatArray) -> tuple[float, FloatArray]:
    with np.errstate(invalid="ignore"):  # An infinite term has an infinite mean, and no error.
        shares, terms = weights / weights.sum(), np.where(weights > 0, terms, 0.0)
        mean = float(shares @ terms)
        return mean, shares * (terms - mean)
