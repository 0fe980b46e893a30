"""How predicted risks by a horizon agree with outcomes: the measures behind `calibrate`."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves import SurvivalCurves
from ..data.continuation import head_counts
from ..metrics.censoring import CensoringWeights
from ..metrics.inputs import Scored
from ..metrics.scored_rows import take_scored
from ..models.cox import coxph
from ..models.hare import hare
from ..numerics.newton import Derivatives, maximise
from ..numerics.weighting import weighted_quantiles
from ..results import Results


def cloglog_risk(curves: SurvivalCurves, scored: Scored, horizon: float) -> tuple[FloatArray, int]:
    """log(-log(1 - risk)) from the first entry to `horizon`, and how many risks were 0 or 1.

    Those have no logarithm, and take the nearest value that does.
    """
    origin = 0.0 if scored.surv.entry is None else scored.surv.entry.min()
    # Not from the cumulative hazard, which for a step curve is not -log(survival).
    survival = curves.survival_since(origin, np.array([horizon]))[:, 0]
    with np.errstate(divide="ignore"):
        x = np.log(-np.log(survival))
    finite = np.isfinite(x)
    if not finite.any():
        raise HazregError(f"Every predicted risk by {horizon:g} is 0 or 1. Choose another horizon.")
    return np.clip(x, x[finite].min(), x[finite].max()), int(np.count_nonzero(~finite))


def risk_of(x: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return -np.expm1(-np.exp(x))


class Agreement:
    """Rows with their predictions `x` on the complementary log-log scale.

    Follow-up is cut at the horizon, since what happens later says nothing of the risk by then.
    """

    def __init__(self, x: FloatArray, scored: Scored, horizon: float) -> None:
        self.x, self.scored, self.horizon = x, scored, horizon
        censoring = CensoringWeights(scored)
        known = censoring.at(horizon)
        if known is None or not known.mass[~known.cases].any():
            raise HazregError(
                f"Nobody is still followed, free of the event, at {horizon:g}. Follow-up ends at "
                f"{scored.surv.time.max():g}: choose an earlier horizon, in the same unit."
            )
        self.origin = censoring.origin
        self.mass = censoring.line.unsorted(known.mass)
        """The share of subjects that each row stands for, given censoring; 0 if it is censored."""
        self.cases = scored.surv.event & (scored.surv.time <= horizon)
        self.observed = float(self.mass @ self.cases)
        """One minus the Kaplan-Meier curve."""
        if self.observed == 0:
            raise HazregError(f"There is no event by {horizon:g}. Choose a later horizon.")

    @classmethod
    def of_informative(cls, x: FloatArray, scored: Scored, horizon: float) -> "Agreement":
        """Without the rows that weigh nothing, or that enter after the horizon."""
        entry = scored.surv.entry
        kept = np.flatnonzero((scored.weights_or_ones > 0) & (entry is None or entry < horizon))
        if not len(kept):
            raise HazregError(f"Nobody is followed before {horizon:g}. Choose a later horizon.")
        return cls(x[kept], take_scored(scored, kept), horizon)

    @cached_property
    def shares(self) -> FloatArray:
        """The weights that average over subjects, and sum to 1."""
        y, weights = self.scored.surv, self.scored.weights_or_ones
        if y.entry is not None:
            first = y.entry == self.origin
            # Those who enter late are survivors, so lower in risk than those whom they stand for.
            # Single precision ties the predictions of one subject's rows.
            heads = head_counts(self.x.astype(np.float32).astype(float)[None], y, weights)
            only_split = heads is not None and np.allclose(heads[~first] / weights[~first], 0)
            weights = weights * first if only_split else self.mass
        return weights / weights.sum()

    @property
    def expected(self) -> float:
        return float(self.shares @ risk_of(self.x))

    @cached_property
    def varies(self) -> bool:
        return bool(np.ptp(self.x) > 1e-9)

    @cached_property
    def smooth(self) -> Results:
        """HARE on the predictions. Their straight line is kept, so that the curve is never flat."""
        if not self.varies:
            return self._fit(hare, "1", progress=False)
        return self._fit(hare, "x", keep=["x"], progress=False)

    def observed_at(self, x: FloatArray) -> FloatArray:
        """The calibration curve: the risk of subjects who were predicted `x`."""
        if not self.varies:
            return np.full(len(x), self.observed)
        curves = self.smooth.predict(pd.DataFrame({"x": x}))
        cumhaz = curves.evaluate("cumhaz", np.array([[self.origin, self.horizon]]))
        return -np.expm1(cumhaz[:, 0] - cumhaz[:, 1])

    def slope(self) -> float:
        """The coefficient of `x` in a Cox model, with any strata of the rows."""
        if not self.varies:
            return math.nan
        fit = self._fit(
            coxph, "x" if self.scored.strata is None else "x + strata(stratum)", robust=False
        )
        return math.nan if fit.infinite else float(fit.coefficients[0])

    def horizon_slope(self) -> float:
        """Its coefficient in a binomial model of the outcome by the horizon, by `mass`."""
        if not self.varies:
            return math.nan
        known = self.mass > 0
        x, mass, cases = self.x[known], self.mass[known], self.cases[known]
        columns = np.column_stack([np.ones(len(x)), x - mass @ x])

        def derivatives(coefficients: FloatArray) -> Derivatives:
            cumhaz = np.exp(np.clip(columns @ coefficients, -100, 100))
            risk = -np.expm1(-cumhaz)
            gain = cumhaz * np.exp(-cumhaz) / risk
            loglik = mass @ np.where(cases, np.log(risk), -cumhaz)
            score = mass * np.where(cases, gain, -cumhaz)
            curvature = mass * np.where(cases, gain * (cumhaz / risk - 1), cumhaz)
            return float(loglik), score @ columns, (columns.T * curvature) @ columns

        start = np.array([math.log(-math.log1p(-self.observed)), 0.0])
        apart = x[cases].min() >= x[~cases].max() or x[cases].max() <= x[~cases].min()
        return math.nan if apart else float(maximise(derivatives, start, 1e-16).coefficients[1])

    def _fit(self, model: Any, terms: str, **keywords: Any) -> Any:
        y, weights = self.scored.surv, self.scored.weights
        data = {"x": self.x, "time": np.minimum(y.time, self.horizon), "event": self.cases}
        outcome = "time, event"
        if self.scored.strata is not None:
            data["stratum"] = self.scored.strata
        if y.entry is not None:
            data["entry"], outcome = y.entry, "entry, time, event"
        return model(f"Surv({outcome}) ~ {terms}", data, weights=weights, **keywords)


def distances(gaps: FloatArray, shares: FloatArray) -> FloatArray:
    """The mean, median and 90th percentile of the absolute `gaps`."""
    sizes = np.abs(gaps)
    return np.array([shares @ sizes, *weighted_quantiles(sizes, shares, [0.5, 0.9])])
