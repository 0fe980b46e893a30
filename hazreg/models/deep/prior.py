"""The experts' prior: one distribution, fitted by maximum likelihood without covariates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from ...core.arrays import FloatArray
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


def log_likelihood_of(
    observed: EventIntervals, weights: FloatArray
) -> Callable[[Distributions], float]:
    """The weighted total, given entry, under a distribution for each row or one for all."""
    y, inexact = observed.y, np.flatnonzero(observed.inexact)
    exact = np.flatnonzero(y.event & ~observed.inexact)
    event_times, event_weights = y.time[exact, None], weights[exact]
    upper, interval_weights = y.time[inexact, None], weights[inexact]

    @np.errstate(all="ignore")
    def total(distributions: Distributions) -> float:
        of_exact, of_inexact = (
            distributions.take(i) if len(distributions) > 1 else distributions
            for i in (exact, inexact)
        )
        reached = distributions.cumhaz(observed.lower[:, None])
        exposure = reached if y.entry is None else reached - distributions.cumhaz(y.entry[:, None])
        within = interval_loglik(of_inexact.cumhaz(upper) - reached[inexact])[0]
        events = event_weights @ np.log(of_exact.hazard(event_times)) + interval_weights @ within
        return float((events - weights @ exposure)[0])

    return total


def fit_prior(distribution: str, observed: EventIntervals, weights: FloatArray) -> Prior:
    """Times must be positive."""
    shares, logs = weights / weights.sum(), np.log(observed.y.time)
    centre = float(shares @ logs)
    spread = float(
        np.clip(np.sqrt(shares @ (logs - centre) ** 2), 2 / _SHAPES[1], 0.5 / _SHAPES[0])
    )
    mean = log_likelihood_of(on_scale(observed, lambda times: times * math.exp(-centre)), shares)

    def loss(point: FloatArray) -> float:
        value = -mean(FAMILIES[distribution](math.exp(point[0]), spread * point[1:]))
        return value if math.isfinite(value) else 1e300

    # With two parameters the simplex is quick, and it tolerates a trial that overflows.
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
