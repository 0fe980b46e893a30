"""How predicted risks by a horizon agree with outcomes: the measures behind `calibrate`."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves import StateCurves
from ..curves.transitions import TransitionHazards
from ..data.outcomes import StateSpace
from ..data.units import SamplingUnits
from ..formula.model_frame import own_keywords
from ..metrics import Scored
from ..metrics.censoring import CensoringWeights
from ..models.cox import coxph, finegray
from ..models.hare import hare
from ..numerics.newton import Derivatives, maximise
from ..numerics.weighting import weighted_quantiles

_TWO_CAUSES = StateSpace(("free", "event", "competing"), (0, 0), (1, 2), "censored")
_PUBLISHED = {"preset": "paper", "min_events": 1}
"""The published measures use polspline's search. A term with no events has no finite estimate."""
_FEW_EVENTS = 100
"""With fewer events the search needs all of HARE's safeguards."""
_MOST_POINTS = 400
"""Beyond this many predictions, an incidence is interpolated between them."""


def cloglog_risk(survival: FloatArray, horizon: float) -> tuple[FloatArray, int]:
    """log(-log(1 - risk)) of the risks by `horizon`, and how many risks were 0 or 1.

    Those have no logarithm, and take the nearest value that does.
    """
    with np.errstate(divide="ignore"):
        x = np.log(-np.log(survival))
    finite = np.isfinite(x)
    if not finite.any():
        raise HazregError(f"Every predicted risk by {horizon:g} is 0 or 1. Choose another horizon.")
    return np.clip(x, x[finite].min(), x[finite].max()), int(np.count_nonzero(~finite))


def risk_of(x: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return -np.expm1(-np.exp(x))


def varies(x: FloatArray) -> bool:
    return bool(np.ptp(x) > 1e-9)


def cox_slope(x: FloatArray, scored: Scored) -> float:
    """The coefficient of `x` in a Cox or Fine-Gray model, within any strata, or NaN if infinite."""
    competes = scored.competing is not None
    if not varies(x) or (competes and scored.surv.entry is not None):
        return math.nan
    # Subjects and clusters would change only the variance.
    units = SamplingUnits(len(x), scored.weights, scored.units.weight_type)
    terms = "x" if scored.strata is None else "x + strata(stratum)"
    fit = _regress(
        partial(finegray, cause=1) if competes else coxph, terms, x, replace(scored, units=units)
    )
    return math.nan if fit.infinite else float(fit.coefficients[0])


def _regress(model: Any, terms: str, x: FloatArray, scored: Scored, **keywords: Any) -> Any:
    y = scored.surv
    data = {"x": x, "stratum": scored.strata, "entry": y.entry, "time": y.time, "event": y.event}
    if scored.competing is not None:
        data["event"] = pd.Categorical.from_codes(y.event.astype(int) + scored.competing, [0, 1, 2])
    formula = f"Surv({'entry, ' * (y.entry is not None)}time, event) ~ {terms}"
    data = {name: column for name, column in data.items() if column is not None}
    return model(formula, data, **own_keywords(scored.units), **keywords)


class Agreement:
    """Rows with their predictions `x` on the complementary log-log scale.

    Follow-up is cut at the horizon, since what happens later says nothing of the risk by then.

    Weighting for late entry would assume that it is independent of the covariates, which on an age
    scale it seldom is. There the outcomes give way to the smooth curve, which conditions on `x`.
    """

    def __init__(self, x: FloatArray, scored: Scored, horizon: float, origin: float) -> None:
        self.x, self.scored, self.horizon, self.origin = x, scored, horizon, origin
        self.shares, censoring = scored.subject_shares, CensoringWeights(scored)
        known = censoring.at(horizon)
        ended_by = censoring.line.order.time <= (horizon if known is None else known.horizon)
        if known is None or not known.mass[~(censoring.line.event & ended_by)].any():
            raise HazregError(
                f"Nobody is still followed, free of the event, at {horizon:g}. Follow-up ends at "
                f"{scored.surv.time.max():g}: choose an earlier horizon, in the same unit."
            )
        self.mass = censoring.line.unsorted(known.mass)
        """The share of subjects that each row stands for, given censoring; 0 if it is censored."""
        self.cases = censoring.line.unsorted(known.cases.astype(float)) > 0
        y, competing = scored.surv, None
        if scored.competing is not None:
            competing = scored.competing & (y.time <= horizon)
        ended = self.cases if competing is None else self.cases | competing
        y = replace(y, time=np.minimum(y.time, horizon), event=ended)
        self.cut = replace(scored, surv=y, competing=competing if np.any(competing) else None)
        self.overall_risk = float(self.mass @ self.cases)
        if self.overall_risk == 0:
            raise HazregError(f"There is no event by {horizon:g}. Choose a later horizon.")

    @property
    def outcomes(self) -> tuple[FloatArray, FloatArray]:
        """Each row's outcome by the horizon, from 0 to 1, and the share that it stands for."""
        if self.scored.has_late_entry:
            return self.smoothed, self.shares
        return self.cases.astype(float), self.mass

    @property
    def observed(self) -> float:
        return float(np.dot(*self.outcomes))

    @property
    def expected(self) -> float:
        return float(self.shares @ risk_of(self.x))

    @cached_property
    def smoothed(self) -> FloatArray:
        """The calibration curve at each row's own prediction."""
        return self.observed_at(self.x)

    @cached_property
    def _hazards(self) -> list[Any]:
        """HARE on the predictions, for the event and for any competing ones together.

        The straight line is kept for the event, so that the curve is never flat.
        """
        cut, fits = self.cut, []
        for event, keep in ((cut.cases, ["x"]), (cut.competing, None)):
            if event is not None:
                own = Scored(replace(cut.surv, event=event), cut.units)
                few = cut.units.repeats @ (event & (cut.weights_or_ones > 0)) < _FEW_EVENTS
                search = {"keep": keep, "progress": False, **({} if few else _PUBLISHED)}
                fits.append(_regress(hare, "x", self.x, own, **search))
        return fits

    def observed_at(self, x: FloatArray) -> FloatArray:
        """The calibration curve: the risk of subjects who were predicted `x`."""
        if not varies(self.x):
            return np.full(len(x), self.overall_risk)
        if self.cut.competing is None:
            curves = self._hazards[0].predict(pd.DataFrame({"x": x}))
            cumhaz = curves.evaluate("cumhaz", np.array([[self.origin, self.horizon]]))
            return -np.expm1(cumhaz[:, 0] - cumhaz[:, 1])
        grid = (
            np.unique(x) if len(x) <= _MOST_POINTS else np.linspace(x.min(), x.max(), _MOST_POINTS)
        )
        hazards = tuple(
            fit.predict(pd.DataFrame({"x": grid})).distributions for fit in self._hazards
        )
        free = np.tile([1.0, 0.0, 0.0], (len(grid), 1))
        process = TransitionHazards(_TWO_CAUSES, hazards, free, self.origin, self.horizon)
        return np.interp(
            x, grid, StateCurves.of(process).incidence("event", self.horizon).iloc[:, 0]
        )

    def horizon_slope(self) -> float:
        """The coefficient of `x` in a binomial model of the `outcomes`."""
        outcomes, mass = self.outcomes
        x, cases, mass = self.x[mass > 0], outcomes[mass > 0], mass[mass > 0]
        with_event, without = x[cases > 0], x[cases < 1]
        if not (varies(x) and len(with_event) and len(without)):
            return math.nan
        if with_event.min() >= without.max() or with_event.max() <= without.min():
            return math.nan
        columns = np.column_stack([np.ones(len(x)), x - mass @ x])

        def derivatives(coefficients: FloatArray) -> Derivatives:
            cumhaz = np.exp(np.clip(columns @ coefficients, -100, 100))
            risk = -np.expm1(-cumhaz)
            gain = cumhaz * np.exp(-cumhaz) / risk
            free = (1 - cases) * cumhaz
            loglik = mass @ (cases * np.log(risk) - free)
            score = mass * (cases * gain - free)
            curvature = mass * (cases * gain * (cumhaz / risk - 1) + free)
            return float(loglik), score @ columns, (columns.T * curvature) @ columns

        start = np.array([math.log(-math.log1p(-self.observed)), 0.0])
        return float(maximise(derivatives, start, 1e-16).coefficients[1])


def distances(gaps: FloatArray, shares: FloatArray) -> FloatArray:
    """The mean, median and 90th percentile of the absolute `gaps`."""
    sizes = np.abs(gaps)
    return np.array([shares @ sizes, *weighted_quantiles(sizes, shares, [0.5, 0.9])])
