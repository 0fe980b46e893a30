"""Averages over rows with their influences, and the error in predicted times."""

import math
from typing import Any

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves import StateCurves, SurvivalCurves
from .causes import has_causes
from .inputs import Scored, in_days, read_curves, read_numbers, read_scored
from .score import Score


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

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> round(hazreg.metrics.rmse(data.time, data.event, [730] * len(data)).estimate)
        504

    References:
        Henderson, Jones and Stare (2001), Accuracy of point predictions in survival analysis.
        Statistics in Medicine 20.
    """
    if isinstance(predicted, StateCurves) or has_causes(event):
        raise HazregError(
            "The time to one cause of several has no mean, so no RMSE. Use the Brier score, or "
            "score the time to any event with curves.event_free() and an event of 0 or 1."
        )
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
        square, influence = weighted_ratio((y.time - predicted) ** 2, weights, weights)
        root = math.sqrt(square)
        return Score("RMSE", root, influence / (2 * root or 1.0), scored, (0.0, math.inf))


def weighted_ratio(
    terms: FloatArray, weights: FloatArray, counted: FloatArray
) -> tuple[float, FloatArray]:
    """The weighted sum of `terms` over the sum of `counted`, and each row's influence on that."""
    with np.errstate(invalid="ignore"):  # An infinite term has an infinite mean, and no error.
        parts, total = np.where(weights > 0, weights * terms, 0.0), counted.sum()
        mean = float(parts.sum() / total)
        return mean, (parts - mean * counted) / total
