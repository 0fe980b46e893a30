"""What a fit is scored on, and what it predicts for that: of the event, or of one cause."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..curves import SurvivalCurves
from ..data.outcomes import Outcome, StateOutcome
from ..data.units import SamplingUnits
from ..formula import Rows
from ..metrics import Scored
from ..results import RegressionResults, Results, StateResults
from ..results.states import cause_curves, cause_of

ROUNDING = 1e-12
"""A fit's predictions are tied if they differ by no more than this share."""
_NEGLIGIBLE_RISK = 0.01


def to_score(fits: Sequence[Results], outcome: Outcome, units: SamplingUnits, cause: Any) -> Scored:
    """An outcome that the `fits` share, as metrics take it."""
    label = cause_of(fits, cause)
    with_states = [fit for fit in fits if isinstance(fit, StateResults)]
    if not isinstance(outcome, StateOutcome):
        return Scored.of(outcome, units).with_intervals()
    own = [fit.space for fit in with_states if fit.states == outcome.states]
    scored = Scored.of(outcome, units, label, own[0] if own else None).with_intervals()
    starts = {outcome.states[k] for k in np.unique(outcome.origin[units.first_rows(scored.surv)])}
    starts |= {fit.states[k] for fit in with_states for k in np.flatnonzero(fit.initial)}
    if len(starts) > 1:
        return replace(scored, limitation="subjects start in different states")
    if label in starts:
        return replace(scored, limitation=f"subjects start in {label!r}")
    if scored.has_late_entry and not all(fit.space.is_competing_risks for fit in with_states):
        return replace(scored, limitation="subjects enter a model of several states late")
    return scored


def observed_rows(
    fit: Results, newdata: Any, about_units: dict[str, Any], cause: Any
) -> tuple[Rows, Scored]:
    """The rows to predict for, and the same rows as metrics take them."""
    rows = fit.observed(newdata, **about_units)
    assert rows.outcome is not None
    # A forest predicts out of bag for its own training rows, whatever they are said to stand for.
    return fit.rows() if newdata is None else rows, to_score([fit], rows.outcome, rows.units, cause)


def curves_for(fit: Results, rows: Rows, scored: Scored) -> SurvivalCurves:
    """Survival, or one minus the cumulative incidence of the cause that is scored."""
    return cause_curves(fit, rows, scored.cause, scored.origin)


def has_own_score(fit: Results) -> bool:
    """Whether it ranks by a score such as a linear predictor, as a model of one hazard does."""
    if isinstance(fit, StateResults):
        return fit.only_cause is not None
    return isinstance(fit, RegressionResults)


def risk_for(fit: Results, rows: Rows, cause: str | None) -> tuple[FloatArray, str]:
    """A score by which to rank the rows, and a note on it."""
    note = "within strata" * (rows.strata is not None and has_own_score(fit))
    if isinstance(fit, StateResults):
        return fit.cause_risk_scores(rows, cause), note
    if isinstance(fit, RegressionResults):
        return fit.risk_scores(rows), note
    return -fit.complete_curves(rows).rmst(fit.max_time).to_numpy(), "ranked by restricted mean"


def within_strata(fit: Results, rows: Rows, scored: Scored) -> Scored:
    """A regression ranks subjects only within its strata, each of which has a hazard of its own."""
    if rows.strata is None or not has_own_score(fit):
        return scored
    return replace(scored, strata=rows.strata - rows.strata.min())  # New strata are negative.


def why_no_risks(fit: Results, curves: SurvivalCurves, scored: Scored) -> str | None:
    """Why the `curves` predict no risk by a horizon for these rows, or None if they do."""
    if fit.time_periods:  # A row's curve would hold fixed a covariate that only tells the time.
        return f"{fit.time_periods[0]} marks periods of follow-up"
    if scored.competing is not None and scored.origin > fit.first_entry:
        earlier = 1 - curves.evaluate("survival", np.array([[scored.origin]]))
        if earlier.mean() > _NEGLIGIBLE_RISK:
            return f"a model of one cause cannot condition on being event-free at {scored.origin:g}"
    return None


def require_risks(fit: Results, rows: Rows, scored: Scored, horizon: float) -> None:
    """Refuse to go on unless each subject has one predicted risk and one outcome by `horizon`."""
    scored.require_times("A risk by a horizon")
    curves = curves_for(fit, rows, scored)
    if scored.units.cluster is not None or scored.units.identified:
        scored.require_single_risk(curves, horizon)
    if reason := why_no_risks(fit, curves, scored):
        raise HazregError(f"The model predicts no risk by a horizon, since {reason}.")


def has_baseline(rows: Rows) -> BoolArray:
    """Which rows are in a stratum that the model was fitted to, and so have a curve."""
    return np.ones(len(rows), dtype=bool) if rows.strata is None else rows.strata >= 0


def take_rows(rows: Rows, kept: BoolArray) -> Rows:
    """Some of the complete rows, with what a model needs to predict for them."""
    return rows if kept.all() else replace(rows, origin=None, new_strata=()).among(kept)
