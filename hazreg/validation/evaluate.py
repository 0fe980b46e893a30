"""`evaluate`: every score that applies to a model, in one table."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..curves import SurvivalCurves, as_times
from ..data.continuation import continuations, seem_continued
from ..formula import Rows
from ..metrics import Pairs, Score
from ..metrics.at_times import Horizons
from ..metrics.averages import mean_log_likelihood, root_mean_square
from ..metrics.inputs import Scored
from ..metrics.pairs import EMPTIED
from ..metrics.scored_rows import flattery, scored_rows, within_strata
from ..numerics.weighting import weighted_quantiles
from ..report.notes import html_with_notes, with_notes
from ..results import RegressionResults, Results, check_model

MAX_TIMES = 10_000
_GRID_POINTS = 100
Line = tuple[str, float, Score | None, str]
"""A metric's name, its time, its score unless it does not apply, and a note."""


class Scores(pd.DataFrame):
    """A DataFrame that prints whole. pandas would hide the estimates to make room for the notes."""

    def __repr__(self) -> str:
        text = self.to_string(float_format="{:.4g}".format, na_rep="")
        return with_notes(text, [" ".join(self.attrs.get("notes", ()))])

    def _repr_html_(self) -> str:
        table = self.to_html(float_format="{:.4g}".format, na_rep="")
        return html_with_notes(table, self.attrs.get("notes", ()))


def evaluate(
    fit: Results,
    newdata: Any = None,
    *,
    times: ArrayLike | None = None,
    weights: Any = None,
    cluster: Any = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Score a model's predictions against the outcomes in `newdata`.

    Args:
        fit: Any fitted model.
        newdata: Rows with the formula's variables and outcome. Incomplete rows are left out. By
            default the training rows, whose scores flatter the model.
        times: For the Brier score and the AUC. Uno's concordance and the integrated Brier score go
            up to the last of them. By default the quartiles of the event times in `newdata`.
        weights: Case weights: a column's name or an array. By default the fit's own, if `newdata`
            has that column.
        cluster: Labels of rows that belong together, for the intervals. By default the fit's own
            `cluster` or `id`, likewise.
        alpha: The intervals have level 1 - `alpha`. They are for the sampling of the scored
            subjects, given this fit.

    Returns:
        A row per score, labelled by metric, with its time, estimate, se, lower, upper and a note.
        A score that does not apply is NaN, and its note says why. ``.attrs`` holds the counts
        `nobs`, `n_events` and `n_dropped`.
    """
    check_model(fit, "evaluate")
    options.fraction("alpha", alpha)
    rows = fit.rows(newdata, outcome=True)
    scored = scored_rows(fit, rows, newdata, weights, cluster)
    grid = scoring_times(scored, times)
    blank = dict.fromkeys(("estimate", "se", "lower", "upper"), math.nan)
    lines = pd.DataFrame(
        {"metric": name, "time": time, **(blank if s is None else s.row(alpha)), "note": note}
        for name, time, s, note in score_lines(fit, rows, scored, grid)
    )
    table = Scores(lines.set_index("metric"))
    table.attrs = {
        "nobs": len(rows),
        "n_events": int(rows.y.event.sum()),
        "n_dropped": rows.n_dropped,
    }
    if notes := flattery(fit, rows):
        table.attrs["notes"] = notes
    return table


def scoring_times(scored: Scored, times: ArrayLike | None) -> FloatArray:
    """The `times` in ascending order, or the quartiles of the events. There must be events."""
    if not (scored.surv.event & (scored.weights_or_ones > 0)).any():
        raise HazregError(
            f"Scoring needs events, and the {len(scored)} complete rows of the data have none."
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


def score_lines(fit: Results, rows: Rows, scored: Scored, times: FloatArray) -> list[Line]:
    """Every score of `fit` on complete `rows`, at ascending `times`."""
    curves = fit.complete_curves(rows)
    return [
        *_concordances(fit, rows, scored, curves, float(times[-1])),
        *_at_times(fit, scored, curves, times),
        _likelihood(scored, curves),
        _time_error(fit, scored, curves),
    ]


def _concordances(
    fit: Results, rows: Rows, scored: Scored, curves: SurvivalCurves, tau: float
) -> list[Line]:
    if isinstance(fit, RegressionResults):
        risk, note = fit.risk_scores(rows), "" if rows.strata is None else "within strata"
        scored = within_strata(fit, rows, scored)
    else:
        risk, note = -curves.rmst(fit.max_time).to_numpy(), "ranked by restricted mean"
    scores = [
        ("concordance", math.nan, Pairs(scored).score(risk)),
        ("uno_concordance", tau, Pairs(scored, tau=tau, uno=True).score(risk)),
    ]
    return [
        _line(name, time, s, note, EMPTIED if math.isnan(s.tied) else "no two rows can be compared")
        for name, time, s in scores
    ]


def _at_times(
    fit: Results, scored: Scored, curves: SurvivalCurves, times: FloatArray
) -> list[Line]:
    tau = float(times[-1])
    if covariates_change(scored, curves, tau):
        note = "covariates change during follow-up"
        if scored.cluster is None:
            note = "rows seem to continue with other covariates; if not, pass cluster="
        lines: list[Line] = [(name, t, None, note) for name in ("auc", "brier") for t in times]
        return [*lines, ("integrated_brier", tau, None, note)]
    horizons = Horizons(scored)
    origin, unfollowed = horizons.weights.origin, "nobody is being followed then"

    def note_at(time: float) -> str:
        notes = [f"from the first entry, at {origin:g}"] * (origin > 0)
        return "; ".join(notes + ["beyond the training follow-up"] * bool(time > fit.max_time))

    aucs, briers = [], []
    for time, survival in zip(times, horizons.survival(curves, times), strict=True):
        note, reason = note_at(time), "needs both events by then and subjects still followed"
        aucs.append(_line("auc", time, horizons.auc(time, -survival), note, reason))
        briers.append(_line("brier", time, horizons.brier(time, survival), note, unfollowed))
    if tau <= origin:
        return [*aucs, *briers, ("integrated_brier", tau, None, "follow-up starts later")]
    grid = np.linspace(origin, tau, _GRID_POINTS)
    integral = horizons.integrated_brier(grid, curves)
    return [*aucs, *briers, _line("integrated_brier", tau, integral, note_at(tau), unfollowed)]


def covariates_change(scored: Scored, curves: SurvivalCurves, tau: float) -> bool:
    """Whether a row that continues another of its cluster has a different prediction.

    A curve holds its row's covariates fixed from the start, so it would be using the future.
    """
    y = scored.surv
    if y.entry is None:
        return False
    cumhaz = curves.evaluate("cumhaz", np.array([[tau]]))[:, 0]
    if scored.cluster is None:
        return seem_continued(y) and _differ_where_they_meet(y.entry, y.time, y.event, cumhaz)
    row, following = continuations(y, scored.cluster)
    return not np.allclose(cumhaz[row], cumhaz[following], rtol=1e-6, atol=0)


def _differ_where_they_meet(
    entry: FloatArray, time: FloatArray, event: BoolArray, predicted: FloatArray
) -> bool:
    """Whether, at some time, the rows that enter have other predictions than those censored."""
    with np.errstate(over="ignore"):  # Single precision ties what differs only by rounding.
        keys = np.append(predicted, predicted[~event]).astype(np.float32)
    moves = pd.Series(np.repeat([1, -1], [len(time), len(keys) - len(time)]))
    net = moves.groupby([np.append(entry, time[~event]), keys]).sum()
    at = net.index.get_level_values(0)
    return bool(at[net > 0].isin(at[net < 0]).any())


def _likelihood(scored: Scored, curves: SurvivalCurves) -> Line:
    if curves.distributions.jump_times is not None:
        return "log_likelihood", math.nan, None, "step curves have no density"
    score = mean_log_likelihood(scored, curves)
    reason = "the density is 0 or infinite at an observed time"
    return "log_likelihood", math.nan, score, "per row" if math.isfinite(score.estimate) else reason


def _time_error(fit: Results, scored: Scored, curves: SurvivalCurves) -> Line:
    entry = scored.surv.entry
    if entry is not None and entry.any():
        return "rmse", math.nan, None, "not defined with delayed entry"
    score = root_mean_square(scored, curves.rmst(fit.max_time).to_numpy())
    return "rmse", fit.max_time, score, "restricted mean, uncensored rows"


def _line(name: str, time: float, score: Score, note: str, reason: str) -> Line:
    return (name, time, None, reason) if math.isnan(score.estimate) else (name, time, score, note)


def _quartiles(scored: Scored) -> FloatArray:
    y = scored.surv
    time, weights = y.time[y.event], scored.weights_or_ones[y.event]
    return np.unique(weighted_quantiles(time, weights, [0.25, 0.5, 0.75]))
