"""Scores that are plain averages over rows: the log-likelihood and the error in predicted times."""

import math
from typing import Any

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..core.surv import Surv
from ..curves import SurvivalCurves
from .inputs import Scored, in_days, read_curves, read_numbers, read_scored
from .score import Score


def log_likelihood(
    time: Any,
    event: Any,
    curves: SurvivalCurves,
    *,
    entry: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
) -> Score:
    """The mean log-likelihood per subject: the log hazard at an event less the cumulative hazard.

    Higher is better. It depends on the unit of time, but a difference between models does not.

    Args:
        time: The end of each row's follow-up. Durations count in days.
        event: Whether it ended in an event: 0/1, 1/2 or False/True.
        curves: ``fit.predict(data)``, from a model with a density. Step curves have none.
        entry: The start of each row's follow-up, on which the likelihood is conditional.
        weights, weight_type, id, cluster: As for `concordance`.

    Returns:
        A `Score`. Without `id`, each row counts as a subject.

    Example:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> curves = hazreg.hare("Surv(time, event) ~ 1", data).predict()
        >>> round(hazreg.metrics.log_likelihood(data.time, data.event, curves).estimate, 1)
        -3.8
    """
    scored = read_scored(
        time, event, curves, entry=entry,
        weights=weights, weight_type=weight_type, id=id, cluster=cluster,
    )  # fmt: skip
    return mean_log_likelihood(scored, read_curves(curves, len(scored)))


def log_likelihood_terms(y: Surv, curves: SurvivalCurves) -> FloatArray:
    """Each row's log-likelihood, without its weight."""
    if curves.distributions.jump_times is not None:
        raise HazregError(
            "These curves are steps, which have no density and so no held-out log-likelihood. "
            "Compare such models by the Brier score."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = -curves.cumhaz_at_risk(y)
        terms[y.event] += np.log(curves[y.event].evaluate("hazard", y.time[y.event, None])[:, 0])
    return terms


def mean_log_likelihood(scored: Scored, curves: SurvivalCurves) -> Score:
    weights, units = scored.weights_or_ones, scored.units
    terms, counted = log_likelihood_terms(scored.surv, curves), weights
    if units.subject is not None:  # A subject counts once, shared among its rows.
        totals = np.bincount(units.subject, weights)
        scale = units.largest_per_subject(weights) / np.where(totals > 0, totals, 1.0)
        counted = weights * scale[units.subject]
    return Score("log-likelihood", *_ratio(terms, weights, counted), scored)


def rmse(
    time: Any,
    event: Any,
    predicted: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
) -> Score:
    """The root mean squared error of predicted times, on the rows that ended in an event.

    Those rows have shorter times than the rest, so this favours models that predict too early.

    Args:
        time: The end of each row's follow-up. Durations count in days.
        event: Whether it ended in an event: 0/1, 1/2 or False/True.
        predicted: A time for each row, or ``fit.predict(data)``, whose means are then used.
        weights, weight_type, id, cluster: As for `concordance`.

    Returns:
        A `Score`.

    Example:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> round(hazreg.metrics.rmse(data.time, data.event, [730] * len(data)).estimate)
        504
    """
    scored = read_scored(
        time, event, predicted, weights=weights, weight_type=weight_type, id=id, cluster=cluster
    )
    if isinstance(predicted, SurvivalCurves):
        predicted = read_curves(predicted, len(scored)).mean()
    if not (scored.weights_or_ones * scored.surv.event).any():
        raise HazregError("No row ended in an event, so there is no time to compare with.")
    predicted = read_numbers("predicted", in_days("predicted", predicted, time), len(scored))
    return root_mean_square(scored, predicted)


def root_mean_square(scored: Scored, predicted: FloatArray) -> Score:
    y = scored.surv
    with np.errstate(over="ignore", invalid="ignore"):
        weights = scored.weights_or_ones * y.event
        square, influence = _ratio((y.time - predicted) ** 2, weights, weights)
        root = math.sqrt(square)
        return Score("RMSE", root, influence / (2 * root or 1.0), scored, (0.0, math.inf))


def _ratio(terms: FloatArray, weights: FloatArray, counted: FloatArray) -> tuple[float, FloatArray]:
    """The weighted sum of `terms` over the sum of `counted`, and each row's influence on that."""
    with np.errstate(invalid="ignore"):  # An infinite term has an infinite mean, and no error.
        parts, total = np.where(weights > 0, weights * terms, 0.0), counted.sum()
        mean = float(parts.sum() / total)
        return mean, (parts - mean * counted) / total
