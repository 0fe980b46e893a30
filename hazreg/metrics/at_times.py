"""Scores of the predicted risk by a time: the Brier score, its integral, and the AUC."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import FloatArray
from ..curves import SurvivalCurves, as_times
from ..errors import HazregError, HazregWarning, listing
from ..product_limit import Timeline
from .censoring import CensoringWeights, Known, read_censoring
from .inputs import Scored, read_curves, read_numbers, read_scored
from .pairs import dense_ranks
from .score import PROBABILITY, Score

_BLOCK_CELLS = 1 << 23
_Measure = Callable[[Known, FloatArray], tuple[float, FloatArray] | None]


class Horizons:
    """Scores at any time for some rows. A score that the rows cannot give is NaN."""

    def __init__(self, scored: Scored, censoring: Timeline | None = None) -> None:
        self._scored, self._own_censoring = scored, censoring is None
        self.weights = CensoringWeights(scored, censoring)

    def survival(self, prediction: Any, times: FloatArray) -> Iterator[FloatArray]:
        """Each time's predicted survival, of which only a few columns exist at once."""
        size = len(self._scored)
        if not isinstance(prediction, SurvivalCurves):
            table = read_numbers("survival", prediction, size, len(times))
            if table.min() < 0 or table.max() > 1:
                raise HazregError("survival must be probabilities, or fit.predict(data).")
            yield from table.T
            return
        curves, origin = read_curves(prediction, size), self.weights.origin
        start = curves.evaluate("survival", np.array([[origin]])) if origin > 0 else None
        step = max(1, _BLOCK_CELLS // size)
        for first in range(0, len(times), step):
            table = curves.evaluate("survival", times[None, first : first + step])
            if start is not None:
                table = np.minimum(table / np.where(start > 0, start, np.inf), 1.0)
            yield from table.T

    def brier(self, time: float, survival: FloatArray) -> Score:
        return self._score("Brier score", _brier, time, survival)

    def auc(self, time: float, risk: FloatArray) -> Score:
        return self._score("AUC", _auc, time, risk)

    def integrated_brier(self, times: FloatArray, survival: Iterable[FloatArray]) -> Score:
        """The mean of the Brier score over ascending `times`, by the trapezoid rule."""
        gaps = np.diff(times, prepend=times[0], append=times[-1])
        shares = (gaps[:-1] + gaps[1:]) / (2 * (times[-1] - times[0]))
        estimate, influence = 0.0, np.zeros(len(self._scored))
        for time, share, column in zip(times, shares, survival, strict=True):
            score = self.brier(time, column)
            estimate += float(share) * score.estimate
            influence += share * score.influence
        return Score("integrated Brier score", estimate, influence, self._scored, PROBABILITY)

    def _score(self, name: str, measure: _Measure, time: float, values: FloatArray) -> Score:
        line, known = self.weights.line, self.weights.at(time)
        found = None if known is None else measure(known, values[line.order.rows])
        if known is None or found is None:
            return Score(name, math.nan, np.full(line.size, np.nan), self._scored)
        influence = line.unsorted(self.weights.influence(known, found[1]))
        inputs = (values, float(time)) if self._own_censoring else None
        return Score(name, found[0], influence, self._scored, PROBABILITY, inputs)


def _brier(known: Known, survival: FloatArray) -> tuple[float, FloatArray]:
    terms = known.mass * (survival - ~known.cases) ** 2
    return float(terms.sum()), terms


def _auc(known: Known, risk: FloatArray) -> tuple[float, FloatArray] | None:
    cases, controls = known.mass * known.cases, known.mass * ~known.cases
    if not (cases.any() and controls.any()):
        return None
    cases, controls = cases / cases.sum(), controls / controls.sum()
    ranks = dense_ranks(risk)[0]

    def share_below(mass: FloatArray) -> FloatArray:
        by_rank = np.bincount(ranks, mass)
        return (np.cumsum(by_rank) - by_rank / 2)[ranks]

    outranked, outranking = share_below(controls), 1 - share_below(cases)
    area = min(float(cases @ outranked), 1.0)
    return area, cases * (outranked - area) + controls * (outranking - area)


def brier_score(
    time: Any,
    event: Any,
    survival: Any,
    times: ArrayLike,
    *,
    entry: Any = None,
    weights: Any = None,
    cluster: Any = None,
    censoring: Any = None,
) -> Any:
    """The mean squared error of predicted survival at `times`, weighted for censoring.

    Args:
        time: The end of each row's follow-up.
        event: Whether it ended in an event: 0/1, 1/2 or False/True.
        survival: ``fit.predict(data)``, or probabilities with a column for each of `times`.
        times: One time or several.
        entry: The start of each row's follow-up. Survival is then counted from the first entry.
        weights: Case weights. The standard error takes them for sampling weights.
        cluster: Labels of rows that belong together, such as one subject's, for the standard error.
        censoring: ``(time, event)`` or ``(time, event, weights)`` of other rows, such as the
            training rows, from which to estimate censoring. By default the scored rows are used.

    Returns:
        For one time a `Score`. For several a DataFrame by time, with `estimate`, `se`, and the
        95% limits `lower` and `upper`. A time beyond the follow-up gives NaN and a warning.
    """
    scored = read_scored(time, event, survival, entry=entry, weights=weights, cluster=cluster)
    horizons, grid = Horizons(scored, read_censoring(censoring, scored)), _read_times(times)
    scores = map(horizons.brier, grid, horizons.survival(survival, grid))
    return _by_time(scores, grid, np.ndim(times) == 0, "nobody is being followed then")


def auc(
    time: Any,
    event: Any,
    risk: Any,
    times: ArrayLike,
    *,
    entry: Any = None,
    weights: Any = None,
    cluster: Any = None,
    censoring: Any = None,
) -> Any:
    """The chance that a subject with an event by each of `times` outranks one without.

    This is the cumulative/dynamic area under the ROC curve, weighted for censoring.

    Args:
        risk: ``fit.predict(data)``, which ranks by the predicted risk at each time; or a score for
            each row, higher meaning an earlier event; or a column of scores for each of `times`.
        time, event, times, entry, weights, cluster, censoring: As for `brier_score`.

    Returns:
        As `brier_score`. A time with no events before it or no survivors gives NaN and a warning.
    """
    scored = read_scored(time, event, risk, entry=entry, weights=weights, cluster=cluster)
    horizons, grid = Horizons(scored, read_censoring(censoring, scored)), _read_times(times)
    columns: Iterable[FloatArray]
    if isinstance(risk, SurvivalCurves):
        columns = map(np.negative, horizons.survival(risk, grid))
    elif np.ndim(risk) == 2:
        columns = read_numbers("risk", risk, len(scored), len(grid)).T
    else:
        columns = [read_numbers("risk", risk, len(scored))] * len(grid)
    reason = "it needs both events by then and subjects who are still being followed"
    return _by_time(map(horizons.auc, grid, columns), grid, np.ndim(times) == 0, reason)


def integrated_brier_score(
    time: Any,
    event: Any,
    survival: Any,
    times: ArrayLike,
    *,
    entry: Any = None,
    weights: Any = None,
    cluster: Any = None,
    censoring: Any = None,
) -> Score:
    """The Brier score averaged from the first of `times` to the last, by the trapezoid rule.

    Args:
        times: An ascending grid, such as ``np.linspace(0, 1825, 100)``.
        time, event, survival, entry, weights, cluster, censoring: As for `brier_score`.
    """
    scored = read_scored(time, event, survival, entry=entry, weights=weights, cluster=cluster)
    horizons, grid = Horizons(scored, read_censoring(censoring, scored)), as_times(times)
    if len(grid) < 2 or (np.diff(grid) < 0).any() or grid[0] == grid[-1]:
        raise HazregError("times must be an ascending grid, such as np.linspace(0, 1825, 100).")
    score = horizons.integrated_brier(grid, horizons.survival(survival, grid))
    if math.isnan(score.estimate):
        unknown = [t for t in grid if horizons.weights.at(t) is None]
        _warn_undefined(unknown, "nobody is being followed then. End the grid earlier", 3)
    return score


def _read_times(times: ArrayLike) -> FloatArray:
    grid = as_times(times)
    if len(grid) == 0:
        raise HazregError("times is empty. Give at least one time at which to score.")
    return grid


def _by_time(scores: Iterator[Score], grid: FloatArray, single: bool, reason: str) -> Any:
    found: Any
    if single:
        found = next(scores)
    else:
        found = pd.DataFrame([score.row() for score in scores], pd.Index(grid, name="time"))
    undefined = np.isnan(np.atleast_1d(found.estimate))
    if undefined.any():
        _warn_undefined(grid[undefined], reason, 4)
    return found


def _warn_undefined(times: Iterable[float], reason: str, stacklevel: int) -> None:
    message = f"The score at time {listing(map(float, times), 3)} is NaN: {reason}."
    warnings.warn(message, HazregWarning, stacklevel=stacklevel)
