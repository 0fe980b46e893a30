"""The experts' prior: one distribution, fitted by maximum likelihood without covariates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from ...core.arrays import BoolArray, FloatArray
from ...core.surv import Surv
from ...curves import Distributions
from ...curves.parametric import FAMILIES
from ...data.ties import EventIntervals, interval_loglik

_SHAPES = (0.01, 1000.0)
"""Bounds, since the likelihood has no maximum when every event comes at the last time."""


@dataclass(frozen=True)
class Prior:
    shape: float
    log_scale: float

    @property
    def scale(self) -> float:
        return math.exp(self.log_scale)

    def standardise(self, times: FloatArray) -> FloatArray:
        """z, which has no unit. A time of zero gives minus infinity."""
        with np.errstate(divide="ignore"):
            return self.shape * (np.log(times) - self.log_scale)


def on_scale(observed: EventIntervals, scale: Callable[[FloatArray], FloatArray]) -> EventIntervals:
    """The same outcome on another `scale` of time."""
    y = observed.y
    entry = None if y.entry is None else scale(y.entry)
    return EventIntervals(Surv(scale(y.time), y.event, entry), scale(observed.lower))


@np.errstate(all="ignore")
def log_likelihoods(laws: Distributions, observed: EventIntervals) -> FloatArray:
    """Each row's, given its entry. `laws` has a subject for each row, or one for all."""
    y, inexact = observed.y, observed.inexact

    def cumhaz(times: FloatArray) -> FloatArray:
        return laws.cumhaz(times[:, None])[:, 0]

    def of(rows: BoolArray) -> Distributions:
        return laws if len(laws) == 1 else laws.take(np.flatnonzero(rows))

    terms, exact = -cumhaz(observed.lower), y.event & ~inexact
    within = of(inexact).cumhaz(y.time[inexact, None])[:, 0] + terms[inexact]
    terms[inexact] += interval_loglik(within)[0]
    terms[exact] += np.log(of(exact).hazard(y.time[exact, None])[:, 0])
    return terms if y.entry is None else terms + cumhaz(y.entry)


def fit_prior(distribution: str, observed: EventIntervals, weights: FloatArray) -> Prior:
    """Times must be positive."""
    shares, logs = weights / weights.sum(), np.log(observed.y.time)
    centre = float(shares @ logs)
    spread = float(
        np.clip(np.sqrt(shares @ (logs - centre) ** 2), 2 / _SHAPES[1], 0.5 / _SHAPES[0])
    )
    relative = on_scale(observed, lambda times: times * math.exp(-centre))

    def loss(point: FloatArray) -> float:
        law = FAMILIES[distribution](math.exp(point[0]), spread * point[1:])
        with np.errstate(all="ignore"):
            value = -float(log_likelihoods(law, relative) @ shares)
        return value if math.isfinite(value) else 1e300

    # With two parameters the simplex is quick, and it shrugs off a trial that overflows.
    start = np.array([-math.log(spread), 0.0])
    for first_step in (-0.5, 0.1):  # A simplex can collapse onto a bound, so it starts twice.
        simplex = start + first_step * np.eye(3, 2)
        start = optimize.minimize(
            loss,
            start,
            method="Nelder-Mead",
            bounds=[np.log(_SHAPES), (-200 / max(spread, 1), 200 / max(spread, 1))],
            options={"initial_simplex": simplex, "xatol": 1e-8, "fatol": 1e-12, "maxfev": 1000},
        ).x
    return Prior(math.exp(start[0]), centre + spread * float(start[1]))
