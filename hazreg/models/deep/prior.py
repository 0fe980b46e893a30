"""The experts' prior: one distribution, fitted by maximum likelihood without covariates."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from ...core.arrays import FloatArray
from ...core.surv import Surv
from ...curves.parametric import FAMILIES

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


def fit_prior(distribution: str, outcome: Surv, weights: FloatArray) -> Prior:
    """Times must be positive."""
    shares, logs = weights / weights.sum(), np.log(outcome.time)
    centre = float(shares @ logs)
    spread = float(
        np.clip(np.sqrt(shares @ (logs - centre) ** 2), 2 / _SHAPES[1], 0.5 / _SHAPES[0])
    )
    relative = np.exp(logs - centre)[None, :]
    events, event_shares = relative[:, outcome.event], shares[outcome.event]
    entries = None if outcome.entry is None else outcome.entry[None, :] * math.exp(-centre)

    def loss(point: FloatArray) -> float:
        law = FAMILIES[distribution](math.exp(point[0]), spread * point[1:])
        with np.errstate(all="ignore"):
            exposure = law.cumhaz(relative) - (0.0 if entries is None else law.cumhaz(entries))
            value = float(exposure[0] @ shares - np.log(law.hazard(events))[0] @ event_shares)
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
