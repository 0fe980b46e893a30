"""The baseline cumulative hazard of a proportional hazards model."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes, check_starts
from ...core.surv import Surv
from . import sweeps
from .sets import RiskSets


@dataclass(frozen=True, eq=False)
class Baseline:
    """The strata's step functions, end to end. Each begins with a cumulative hazard of 0 at 0."""

    times: FloatArray
    cumhaz: FloatArray
    starts: IntArray
    """Stratum s has the steps from ``starts[s]`` up to ``starts[s + 1]``."""
    reference: FloatArray
    """For each stratum, the linear predictor whose cumulative hazard `cumhaz` is."""
    follow_up_end: FloatArray
    """For each stratum, the last time observed."""

    def __post_init__(self) -> None:
        check_starts(self, self.starts, len(self.times), least=1)
        shapes = {"times": "k", "cumhaz": "k", "reference": "s", "follow_up_end": "s"}
        check_shapes(self, shapes, s=len(self.starts) - 1)


def baseline_hazard(
    surv: Surv,
    linear: FloatArray,
    weights: FloatArray | None = None,
    strata: IntArray | None = None,
    ties: str = "breslow",
) -> Baseline:
    """Breslow's or Efron's estimate, given each row's `linear` predictor."""
    sets = RiskSets(surv, weights, strata, ties)
    linear = np.asarray(linear, dtype=np.float64)[sets.order.rows]
    reference = sets.recentre(linear)
    with np.errstate(all="ignore"):
        increments = sets.term_weights / sets.totals(sets.weighted(np.exp(linear)))
    return baseline_from_increments(sets, increments, reference)


def baseline_from_increments(
    sets: RiskSets, increments: FloatArray, reference: FloatArray
) -> Baseline:
    """Add up each term's increment of the hazard at the `reference` linear predictors."""
    if not np.isfinite(increments).all():
        raise HazregError(
            "The subjects' relative risks span more than floating point can hold, so there is no "
            "baseline hazard. Look for an extreme value among the covariates or the offset."
        )
    order, first = sets.order, sets.stratum_times
    times = np.insert(sets.event_times, first[:-1], 0.0)
    bounds = order.stratum_starts
    ends = np.where(np.diff(bounds) > 0, order.time[bounds[1:] - 1], 0.0)
    cumhaz = accumulate(sets, increments[:, None])[:, 0]
    return Baseline(times, cumhaz, first + np.arange(len(first)), reference, ends)


def accumulate(
    sets: RiskSets,
    values: FloatArray,
    factors: FloatArray | None = None,
    shifts: FloatArray | None = None,
) -> FloatArray:
    """Cumulative sums of a row of `values` per term, at the steps of the `Baseline`.

    A row first gains its stratum's `shifts`, and is then multiplied by its term's `factors`.
    """
    values, first = np.ascontiguousarray(values), sets.stratum_times
    factors = np.ones(len(values)) if factors is None else factors
    shifts = np.zeros((len(first) - 1, values.shape[1])) if shifts is None else shifts
    return sweeps.running_sums(values, shifts, factors, sets.term_starts, first)
