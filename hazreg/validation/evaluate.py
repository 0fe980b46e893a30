"""`evaluate`: every score that applies to a model, in one table."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..curves import StateCurves, SurvivalCurves, as_times, warn_if_late
from ..formula import Rows
from ..metrics import Pairs, Score, Scored
from ..metrics.at_times import Horizons
from ..metrics.averages import root_mean_square
from ..metrics.likelihood import mean_log_likelihood
from ..metrics.pairs import EMPTIED
from ..numerics.weighting import weighted_quantiles
from ..results import Results, StateResults, check_model
from .predictions import (
    ROUNDING,
    curves_for,
    has_baseline,
    has_own_score,
    observed_rows,
    risk_for,
    take_rows,
    why_no_risks,
    within_strata,
)
from .tables import Scores, counts_of, joined, labelled

MAX_TIMES = 10_000
_GRID_POINTS = 100


class Line(NamedTuple):
    metric: str
    time: float
    score: Score | None
    """None if the metric does not apply, for the reason that the note gives."""
    note: str


def evaluate(
    fit: Results,
    newdata: Any = None,
    *,
    cause: Any = None,
    times: ArrayLike | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    alpha: float = 0.05,
) -> Scores:
    """Score a model's predictions against the outcomes in `newdata`.

    Args:
        fit: Any fitted model.
        newdata: Rows with the formula's variables and outcome. Incomplete rows are left out. By
            default the training rows, whose scores are optimistic unless they are out of bag.
        cause: The kind of event to score, for a fit to competing risks or several states.
        times: For the Brier score and the AUC. Uno's concordance and the integrated Brier score go
            up to the last of them. By default the quartiles of the event times in `newdata`.
        weights: A column's name, an expression or an array. This and the next three are by
            default the fit's own, if `newdata` has the columns. If the fit took one as an array,
            give it for `newdata` too, or False if those rows have none.
        weight_type: "frequency" or "sampling". Whole-number weights need it.
        id: The subject of each row, or False if every row is a different subject. This or
            `cluster` is needed if one (start, stop] row could continue another.
        cluster: Independent groups of subjects, for the intervals.
        alpha: The intervals have level 1 - `alpha`. They are for the sampling of the scored
            subjects, given this fit.

    Returns:
        A DataFrame with a row per score, labelled by metric, with its time, estimate, se, lower,
        upper and a note. A score that does not apply is NaN, and its note says why. ``.attrs``
        holds the counts `nobs`, `n_events` and `n_dropped`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes) + hormon", data[::2])
        >>> scores = hazreg.evaluate(fit, data[1::2], times=1825)
        >>> scores.estimate[["concordance", "brier"]].round(2).tolist()
        [0.67, 0.23]

    References:
        Steyerberg and others (2010); McLernon and others (2023).
    """
    check_model(fit, "evaluate")
    options.alpha(alpha)
    about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    rows, scored = observed_rows(fit, newdata, about_units, cause)
    scored.units.require_groups("Scoring")
    grid = scoring_times(scored, times)
    warn_if_late(grid, fit.follow_up)
    blank = dict.fromkeys(("estimate", "se", "lower", "upper"), math.nan)
    records = [
        {"metric": name, "time": time, **(blank if s is None else s.row(alpha)), "note": note}
        for name, time, s, note in score_lines(fit, rows, scored, grid)
    ]
    return labelled(records, counts_of(scored, rows.n_dropped) | {"alpha": alpha})


def scoring_times(scored: Scored, times: ArrayLike | None) -> FloatArray:
    """The `times` in ascending order, or the quartiles of the events. There must be events."""
    if not (scored.cases & (scored.weights_or_ones > 0)).any():
        kind = "" if scored.cause is None else f" of the cause {scored.cause!r}"
        raise HazregError(
            f"Scoring needs events{kind}, and the {len(scored)} complete rows of the data have "
            "none."
        )
    grid = _quartiles(scored) if times is None else np.unique(as_times(times))
    if len(grid) == 0:
        raise HazregError("times is empty. Give at least one time at which to score.")
    if len(grid) > MAX_TIMES:
        raise HazregError(
            f"times has {len(grid):,} values, and the limit is {MAX_TIMES:,}. They are the "
            "horizons at which everyone is scored, not the subjects' own times."
        )
    return grid


def score_lines(
    fit: Results, rows: Rows, scored: Scored, times: FloatArray, known: BoolArray | None = None
) -> list[Line]:
    """Every score of `fit` on complete `rows`, at ascending `times`.

    Those that need curves use only the `known` rows: by default, those that have a baseline.
    """
    tau = float(times[-1])
    lines = _concordances(fit, rows, scored, tau)
    known = has_baseline(rows) if known is None else known
    if known.all():
        return lines + _of_curves(fit, rows, scored, times)
    if not scored.weights_or_ones[known].any():
        note = "the model has no baseline for these strata"
        rest = [Line(name, math.nan, None, note) for name in ("log_likelihood", "rmse")]
        return lines + _withheld(times, note) + rest
    return lines + [
        line._replace(note=joined(line.note, "without the rows in new strata"))
        for line in _of_curves(fit, take_rows(rows, known), scored.take(known), times)
    ]


def integration_grid(origin: float, tau: float) -> FloatArray:
    return np.linspace(origin, tau, _GRID_POINTS)


def _concordances(fit: Results, rows: Rows, scored: Scored, tau: float) -> list[Line]:
    if scored.limitation:
        times = {"concordance": math.nan, "uno_concordance": tau}
        return [Line(name, time, None, _meaningless(scored)) for name, time in times.items()]
    (risk, note), scored = risk_for(fit, rows, scored.cause), within_strata(fit, rows, scored)
    scores = [
        ("concordance", math.nan, Pairs(scored, rounding=ROUNDING).score(risk)),
        ("uno_concordance", tau, Pairs(scored, tau=tau, uno=True, rounding=ROUNDING).score(risk)),
    ]
    note = joined(note, "Wolbers' pairs" * (scored.competing is not None))
    return [
        _line(name, time, s, note, EMPTIED if math.isnan(s.tied) else "no two rows can be compared")
        for name, time, s in scores
    ]


def _meaningless(scored: Scored) -> str:
    return f"not defined, since {scored.limitation}"


def _of_curves(fit: Results, rows: Rows, scored: Scored, times: FloatArray) -> list[Line]:
    if scored.limitation:
        note = _meaningless(scored)
        rest = likelihood_line(fit, rows, scored), Line("rmse", math.nan, None, note)
        return [*_withheld(times, note), *rest]
    curves = curves_for(fit, rows, scored)
    reason = scored.why_no_single_risk(curves, times[-1]) or why_no_risks(fit, curves, scored)
    lines = _withheld(times, reason) if reason else _at_times(fit, scored, curves, times)
    lines.append(likelihood_line(fit, rows, scored, curves))
    if scored.competing is not None:
        reason = "not defined with competing risks"
    if reason or scored.origin > 0 or scored.has_late_entry:
        return [*lines, Line("rmse", math.nan, None, reason or "not defined with delayed entry")]
    error = root_mean_square(scored, curves.rmst(fit.max_time).to_numpy())
    note = "restricted mean, uncensored rows"
    return [*lines, _line("rmse", fit.max_time, error, note, "no row ended in an event")]


def _withheld(times: FloatArray, reason: str) -> list[Line]:
    lines = [Line(name, time, None, reason) for name in ("auc", "brier") for time in times]
    return [*lines, Line("integrated_brier", times[-1], None, reason)]


def _at_times(
    fit: Results, scored: Scored, curves: SurvivalCurves, times: FloatArray
) -> list[Line]:
    horizons, tau = Horizons(scored, rounding=ROUNDING), float(times[-1])
    origin, unfollowed = horizons.weights.origin, "nobody is being followed then"

    def note_at(time: float) -> str:
        late = "beyond the training follow-up" * bool(time > fit.max_time)
        return joined(f"from the first entry, at {origin:g}" * (origin > 0), late)

    aucs, briers = [], []
    for time, survival in zip(times, horizons.survival(curves, times), strict=True):
        note, reason = note_at(time), "needs both events by then and subjects still followed"
        aucs.append(_line("auc", time, horizons.auc(time, -survival), note, reason))
        briers.append(_line("brier", time, horizons.brier(time, survival), note, unfollowed))
    if tau <= origin:
        return [*aucs, *briers, Line("integrated_brier", tau, None, "follow-up starts later")]
    integral = horizons.integrated_brier(integration_grid(origin, tau), curves)
    return [*aucs, *briers, _line("integrated_brier", tau, integral, note_at(tau), unfollowed)]


def likelihood_line(
    fit: Results, rows: Rows, scored: Scored, known: SurvivalCurves | None = None
) -> Line:
    curves: SurvivalCurves | StateCurves
    if isinstance(fit, StateResults) and not has_own_score(fit):
        curves = StateCurves.of(fit.state_distributions(rows))
    else:
        curves = curves_for(fit, rows, scored) if known is None else known
    if curves.distributions.jump_times is not None:
        return Line("log_likelihood", math.nan, None, "step curves have no density")
    assert scored.intervals is not None
    score = mean_log_likelihood(scored, curves)
    note = joined(
        "per subject" if scored.units.identified else "per row",
        "of all kinds of event" * (isinstance(fit, StateResults) and len(fit.causes) > 1),
        "events lie in intervals" * bool(scored.intervals.inexact.any()),
    )
    if not math.isfinite(score.estimate):
        note = "the density is 0 or infinite at an observed time"
    return Line("log_likelihood", math.nan, score, note)


def _line(name: str, time: float, score: Score, note: str, reason: str) -> Line:
    if math.isnan(score.estimate):
        return Line(name, time, None, reason)
    return Line(name, time, score, note)


def _quartiles(scored: Scored) -> FloatArray:
    time, weights = scored.surv.time[scored.cases], scored.weights_or_ones[scored.cases]
    return np.unique(weighted_quantiles(time, weights, [0.25, 0.5, 0.75]))
