"""Risks by a horizon beside their outcomes: of new rows, or of each row by a fit without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.errors import warn
from ..data.units import Draw, SamplingUnits
from ..formula import Rows
from ..metrics import Scored
from ..resampling import resample
from ..results import Results
from ..results.states import cause_curves
from .folds import CrossValidation, cross_validation
from .pairing import predictable, shared_rows
from .predictions import require_risks, take_rows, within_strata
from .tables import troubles


@dataclass(frozen=True, eq=False)
class Risks:
    """One model's predictions for the `scored` rows."""

    parts: Sequence[tuple[Results, Rows]]
    """Each fit with the rows that it predicts for. End to end, those are the `scored` rows."""
    scored: Scored
    index: pd.Index
    n_dropped: int
    described: str
    notes: Sequence[str] = ()

    def survival(self, origin: float, horizon: float) -> FloatArray:
        """One minus the risk by `horizon` of those who are free of any event at `origin`."""
        curves = (cause_curves(fit, rows, self.scored.cause, origin) for fit, rows in self.parts)
        return np.concatenate([c.survival_since(origin, np.array([horizon]))[:, 0] for c in curves])


def predict_risks(
    fits: Sequence[Results],
    data: Any,
    horizon: float,
    about_units: dict[str, Any],
    cause: Any,
    folds: int | None,
    running: dict[str, Any],
) -> list[Risks]:
    """The risks of the rows that are complete for all `fits`. `running` is as `resample` takes."""
    if folds is None:
        found = _as_fitted(fits, data, about_units, cause)
    else:
        task = cross_validation(fits, data, folds, horizon, about_units, running["seed"], cause)
        task.scored.require_times("A risk by a horizon")
        found = _cross_validated(task, running | {"seed": task.seed})
    for fit, risks in zip(fits, found, strict=True):
        ends = np.cumsum([len(rows) for _, rows in risks.parts])
        for (part, rows), end in zip(risks.parts, ends, strict=True):
            require_risks(part, rows, risks.scored.take(np.arange(end - len(rows), end)), horizon)
        if fit.max_time < horizon <= risks.scored.surv.time.max():
            warn(
                f"The horizon {horizon:g} is beyond the training follow-up, which ends at "
                f"{fit.max_time:g}, so the predictions extrapolate."
            )
    return found


def _as_fitted(
    fits: Sequence[Results], data: Any, about_units: dict[str, Any], cause: Any
) -> list[Risks]:
    observed = [fit.observed(data, **about_units) for fit in fits]
    masks, scored = shared_rows(fits, observed, cause)
    found, described = [], f"{len(scored):,} {'training ' * (data is None)}rows"
    for fit, own, mask in zip(fits, observed, masks, strict=True):
        # A forest predicts out of bag for its own training rows.
        rows = take_rows(fit.rows() if data is None else own, mask)
        ranked, dropped = within_strata(fit, rows, scored), len(own.index) - len(rows)
        found.append(Risks([(fit, rows)], ranked, rows.kept_index, dropped, described))
    return found


def _cross_validated(task: CrossValidation, running: dict[str, Any]) -> list[Risks]:
    work, label = partial(_predict_fold, task), "Cross-validating"
    found = resample(work, task.folds, rows=len(task.scored), description=label, **running)
    parts, draws, unscored = zip(*found.values, strict=True)
    draw = _end_to_end(draws)
    scored, dropped = task.scored.drawn(draw), len(task.frames[0].rows.index) - len(task.scored)
    notes = [
        f"Each risk comes from a fit to the other folds, of {task.folds} (seed {task.seed}).",
        *troubles(found, "folds", task.index[np.unique(np.concatenate(unscored))]),
    ]
    described, risks = f"{len(task.scored):,} cross-validated rows", []
    for frame, positions, own in zip(
        task.frames, task.positions, zip(*parts, strict=True), strict=True
    ):
        strata = frame.rows.strata
        whole = replace(frame.rows, strata=None if strata is None else strata[positions[draw.rows]])
        ranked = within_strata(own[0][0], whole, scored)
        risks.append(Risks(own, ranked, task.index[draw.rows], dropped, described, notes))
    return risks


def _predict_fold(
    task: CrossValidation, rng: np.random.Generator
) -> tuple[list[tuple[Results, Rows]], Draw, IntArray]:
    """Each refit with the held-out rows that all can predict for, those rows, and the others."""
    refits, tables, held_out = task.refit(rng)
    rows, known = predictable(refits, tables, curves=True)
    parts = list(zip(refits, rows, strict=True))
    return parts, Draw(held_out.rows[known], held_out.units.take(known)), held_out.rows[~known]


def _end_to_end(draws: Sequence[Draw]) -> Draw:
    """Folds as one sample. A row with a frequency weight may be in several of them."""
    units: list[SamplingUnits] = [draw.units for draw in draws]
    rows = np.concatenate([draw.rows for draw in draws])
    joined: dict[str, Any] = {"size": len(rows), "subject_labels": None}
    if units[0].weights is not None:
        joined["weights"] = np.concatenate([each.weights_or_ones for each in units])
    for name in ("subject", "cluster"):
        if (codes := [getattr(each, name) for each in units])[0] is not None:
            firsts = np.cumsum([0, *(each.max() + 1 for each in codes[:-1])])
            joined[name] = np.concatenate([a + b for a, b in zip(codes, firsts, strict=True)])
    return Draw(rows, replace(units[0], **joined))
