"""Scores of the predicted risk by a time: the Brier score, its integral, and the AUC."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError, listing, warn
from ..curves import SurvivalCurves, as_times
from ..numerics.product_limit import Timeline
from .censoring import CensoringWeights, read_censoring
from .inputs import Scored, in_days, of_scored_cause, read_curves, read_numbers, read_scored
from .pairs import dense_ranks
from .score import PROBABILITY, Score
from .time_kernels import add_brier_terms, auc_terms

_BLOCK_CELLS = 1 << 23
Prediction = SurvivalCurves | FloatArray
"""Complete curves, or survival probabilities with a column for each time."""


class Horizons:
    """Scores at any time for some rows. A score that the rows cannot give is NaN."""

    def __init__(
        self, scored: Scored, censoring: Timeline | None = None, rounding: float = 0.0
    ) -> None:
        self._scored, self._own_censoring, self._rounding = scored, censoring is None, rounding
        self.weights = CensoringWeights(scored, censoring)
        self._ranked: tuple[FloatArray, IntArray, FloatArray] | None = None

    def survival(self, prediction: Prediction, times: FloatArray) -> Iterator[FloatArray]:
        """Each time's predicted survival, of which only a few columns exist at once."""
        if not isinstance(prediction, SurvivalCurves):
            yield from prediction.T
            return
        step = max(1, _BLOCK_CELLS // len(prediction))
        for first in range(0, len(times), step):
            yield from prediction.survival_since(self.weights.origin, times[first : first + step]).T

    def brier(self, time: float, survival: FloatArray) -> Score:
        found = self._brier_sum(np.array([float(time)]), np.ones(1), survival[:, None])
        return self._score("Brier score", *found, (survival, float(time)))

    def auc(self, time: float, risk: FloatArray) -> Score:
        known, area, influence = self.weights.at(time), math.nan, np.empty(0)
        if known is not None:
            if self._ranked is None or self._ranked[0] is not risk:
                rows = self.weights.line.order.rows
                ranks, distinct = dense_ranks(risk[rows], rounding=self._rounding)
                self._ranked = risk, ranks, np.empty(2 * distinct)
            terms = known.mass
            area = auc_terms(known.cases, terms, *self._ranked[1:])
            if not math.isnan(area):
                influence = self.weights.influence(known, terms)
        return self._score("AUC", area, influence, (risk, float(time)))

    def integrated_brier(self, times: FloatArray, prediction: Prediction) -> Score:
        """The mean of the Brier score over ascending `times`, by the trapezoid rule."""
        found = self._brier_sum(times, trapezoid_shares(times), prediction)
        return self._score("integrated Brier score", *found, None)

    def _brier_sum(
        self, times: FloatArray, factors: FloatArray, prediction: Prediction
    ) -> tuple[float, FloatArray]:
        """The sum of `factors` times the scores at `times`, and its influences, sorted."""
        weights, line = self.weights, self.weights.line
        times = weights.tied(times)
        shares = weights.shares(times)[0]
        if np.isnan(shares).any():
            return math.nan, np.empty(0)
        size, followed = len(line.event), np.zeros(len(times))
        past, direct = np.empty((2, size))
        columns = line.order.time, weights.opening, weights.cases, line.weights, weights.event_mass
        step = max(1, _BLOCK_CELLS // 4 // len(times))
        for first in range(0, size, step):
            block = slice(first, first + step)
            rows = line.order.rows[block]
            if isinstance(prediction, SurvivalCurves):
                curves = SurvivalCurves.of(prediction.distributions.take(rows))
                table = curves.survival_since(weights.origin, times)
            else:
                table = np.ascontiguousarray(prediction[rows])
            parts: list[Any] = [*(column[block] for column in (*columns, past, direct)), followed]
            add_brier_terms(table, times, factors, shares, *parts)
        return float(direct.sum()), weights.summed_influence(times, direct, past, followed)

    def _score(self, name: str, estimate: float, influence: FloatArray, inputs: Any) -> Score:
        line = self.weights.line
        if math.isnan(estimate):
            return Score(name, math.nan, np.full(line.size, np.nan), self._scored)
        inputs = inputs if self._own_censoring else None
        return Score(name, estimate, line.unsorted(influence), self._scored, PROBABILITY, inputs)


def brier_score(
    time: Any,
    event: Any,
    survival: Any,
    times: ArrayLike,
    *,
    cause: Any = None,
    entry: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    censoring: Any = None,
) -> Any:
    """The mean squared error of predicted survival at `times`, weighted for censoring.

    Args:
        time: The end of each row's follow-up. Durations count in days.
        event: Whether it ended in an event: 0/1, 1/2 or False/True. With `cause` it is the
            status: codes in which 0 means censored, or a Categorical whose first category does.
        survival: ``fit.predict(data)``, or probabilities with a column for each of `times`.
            With `cause`, those are one minus its cumulative incidence.
        times: One time or several.
        cause: The kind of event to score, under competing risks. A subject who has had another
            kind is known to be free of this one.
        entry: The start of each row's follow-up. Survival is then counted from the first entry.
            All rows of a subject must have the same prediction.
        weights, weight_type, id, cluster: As for `concordance`.
        censoring: ``(time, event)`` or ``(time, event, weights)`` of other rows, such as the
            training rows, from which to estimate censoring. By default the scored rows are used.

    Returns:
        For one time a `Score`. For several a DataFrame by time, with `estimate`, `se`, and the
        95% limits `lower` and `upper`. A time beyond the follow-up gives NaN and a warning.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes)", data)
        >>> score = hazreg.metrics.brier_score(data.time, data.event, fit.predict(), 1825)
        >>> round(score.estimate, 3)
        0.231

    References:
        Graf, Schmoor, Sauerbrei and Schumacher (1999).
    """
    scored = read_scored(
        time, event, survival, cause=cause, entry=entry,
        weights=weights, weight_type=weight_type, id=id, cluster=cluster,
    )  # fmt: skip
    times = in_days("times", times, time)
    horizons, grid = Horizons(scored, read_censoring(censoring, scored)), _read_times(times)
    survival = _read_survival(survival, scored, grid)
    scores = map(horizons.brier, grid, horizons.survival(survival, grid))
    return _by_time(scores, grid, np.ndim(times) == 0, "nobody is being followed then")


def auc(
    time: Any,
    event: Any,
    risk: Any,
    times: ArrayLike,
    *,
    cause: Any = None,
    entry: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    censoring: Any = None,
) -> Any:
    """The chance that a subject with an event by each of `times` ranks above one without.

    This is the cumulative/dynamic area under the ROC curve, weighted for censoring. Subjects
    with a competing event count among those without the event.

    Args:
        risk: ``fit.predict(data)``, which ranks by the predicted risk at each time; or a score for
            each row, higher meaning an earlier event; or a column of scores for each of `times`.
        time, event, times: As for `brier_score`.
        cause, entry, weights, weight_type, id, cluster, censoring: Likewise.

    Returns:
        As `brier_score`. A time with no events before it or no survivors gives NaN and a warning.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> round(hazreg.metrics.auc(data.time, data.event, data.nodes, 1825).estimate, 3)
        0.654

    References:
        Uno, Cai, Tian and Wei (2007); Blanche, Dartigues and Jacqmin-Gadda (2013).
    """
    scored = read_scored(
        time, event, risk, cause=cause, entry=entry,
        weights=weights, weight_type=weight_type, id=id, cluster=cluster,
    )  # fmt: skip
    times = in_days("times", times, time)
    horizons, grid = Horizons(scored, read_censoring(censoring, scored)), _read_times(times)
    columns: Iterable[FloatArray]
    risk = of_scored_cause(risk, scored)
    if isinstance(risk, SurvivalCurves):
        risk = read_curves(risk, len(scored))
        columns = map(np.negative, horizons.survival(risk, grid))
    elif np.ndim(risk) == 2:
        risk = _read_by_time("risk", risk, len(scored), grid)
        columns = risk.T
    else:
        risk = read_numbers("risk", risk, len(scored))
        columns = [risk] * len(grid)
    scored.require_single_risk(risk, grid.max())
    reason = "it needs both events by then and subjects who are still being followed"
    return _by_time(map(horizons.auc, grid, columns), grid, np.ndim(times) == 0, reason)


def integrated_brier_score(
    time: Any,
    event: Any,
    survival: Any,
    times: ArrayLike,
    *,
    cause: Any = None,
    entry: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    censoring: Any = None,
) -> Score:
    """The Brier score averaged from the first of `times` to the last, by the trapezoid rule.

    Args:
        times: An ascending grid, such as ``np.linspace(0, 1825, 100)``.
        time, event, survival: As for `brier_score`.
        cause, entry, weights, weight_type, id, cluster, censoring: Likewise.

    Returns:
        A `Score`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes)", data)
        >>> y, grid = (data.time, data.event), range(0, 1826, 25)
        >>> round(hazreg.metrics.integrated_brier_score(*y, fit.predict(), grid).estimate, 3)
        0.158

    References:
        Graf, Schmoor, Sauerbrei and Schumacher (1999).
    """
    scored = read_scored(
        time, event, survival, cause=cause, entry=entry,
        weights=weights, weight_type=weight_type, id=id, cluster=cluster,
    )  # fmt: skip
    times = in_days("times", times, time)
    horizons, grid = Horizons(scored, read_censoring(censoring, scored)), as_times(times)
    if len(grid) < 2 or (np.diff(grid) < 0).any() or grid[0] == grid[-1]:
        raise HazregError("times must be an ascending grid, such as np.linspace(0, 1825, 100).")
    score = horizons.integrated_brier(grid, _read_survival(survival, scored, grid))
    if math.isnan(score.estimate):
        unknown = grid[np.isnan(horizons.weights.shares(grid)[0])]
        _warn_undefined(unknown, "nobody is being followed then. End the grid earlier")
    return score


def trapezoid_shares(times: FloatArray) -> FloatArray:
    """The weights that average a function over ascending `times` by the trapezoid rule."""
    ends = np.concatenate([times[:1], times, times[-1:]])
    return (ends[2:] - ends[:-2]) / (2 * (times[-1] - times[0]))


def _read_survival(survival: Any, scored: Scored, times: FloatArray) -> Prediction:
    prediction: Prediction
    survival = of_scored_cause(survival, scored)
    if isinstance(survival, SurvivalCurves):
        prediction = read_curves(survival, len(scored))
    else:
        prediction = _read_by_time("survival", survival, len(scored), times)
        if prediction.min() < 0 or prediction.max() > 1:
            raise HazregError("survival must be probabilities, or fit.predict(data).")
    scored.require_single_risk(prediction, times.max())
    return prediction


def _read_by_time(name: str, values: Any, size: int, times: FloatArray) -> FloatArray:
    table = read_numbers(name, values, size, len(times))
    labelled = isinstance(values, pd.DataFrame) and values.columns.name == "time"
    if (
        labelled
        and values.columns.dtype.kind in "iuf"
        and not np.allclose(values.columns, times, 1e-9, 0)
    ):
        raise HazregError(
            f"The columns of {name} are for the times {listing(values.columns.tolist())}, but "
            f"times is {listing(times.tolist())}. Give the same times in the same order."
        )
    return table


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
        rows = list(map(Score.row, scores))
        values = np.array([list(row.values()) for row in rows])
        found = pd.DataFrame(values, pd.Index(grid, name="time"), list(rows[0]), copy=False)
    undefined = np.isnan([found.estimate] if single else values[:, 0])
    if undefined.any():
        _warn_undefined(grid[undefined], reason)
    return found


def _warn_undefined(times: Iterable[float], reason: str) -> None:
    warn(f"The score at time {listing(map(float, times), 3)} is NaN: {reason}.")
