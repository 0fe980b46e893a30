"""Proportional hazards: a baseline step function for each stratum, times each subject's risk."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..numerics.compiled import VECTOR_MATH, kernel_with
from ..numerics.risksets import Baseline
from ..numerics.searching import search_strata
from .step import FLAT_TOLERANCE, StepDistributions, latest_tied, middle_of_stretch

_LOG_RISK_LIMIT = 700.0  # Keeps a risk finite and positive, so that no product is 0 * infinity.
_BIN_WIDTH = 0.4
_TERMS = 24  # (exp(_BIN_WIDTH / 2) - 1) ** _TERMS is below 2e-16.
_TILE = 256


@dataclass(frozen=True, eq=False)
class ProportionalDistributions(StepDistributions):
    """Subject i has its stratum's baseline cumulative hazard, times exp(linear[i] - reference)."""

    baseline: Baseline
    linear: FloatArray
    strata: IntArray | None = None

    def __len__(self) -> int:
        return len(self.linear)

    def take(self, subjects: slice | IntArray) -> Self:
        strata = None if self.strata is None else self.strata[subjects]
        return replace(self, linear=self.linear[subjects], strata=strata)

    @property
    def width(self) -> int:
        return 1

    @property
    def setup_cost(self) -> int:
        return len(self.baseline.times)

    @property
    def jump_times(self) -> FloatArray:
        times = np.delete(self.baseline.times, self.baseline.starts[:-1])
        return times if self.strata is None else np.unique(times)

    @property
    def follow_up_end(self) -> FloatArray:
        return self.baseline.follow_up_end[self.stratum]

    def cumhaz_steps(self) -> FloatArray:
        return self.cumhaz(self.jump_times[None, :])

    def cumhaz(self, times: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return self.baseline.cumhaz[self.step_at(times)] * self.risk

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        if (self.stratum != reference.stratum).any():
            raise HazregError(
                "The profiles are in different strata, whose hazards the model does not relate. "
                "Compare their survival with hazreg.standardize, or take the variable out of "
                "strata()."
            )
        return (self.linear - reference.linear)[:, None].repeat(times.shape[1], axis=1)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        baseline = self.baseline
        first, stop = baseline.starts[self.stratum, None], baseline.starts[self.stratum + 1, None]
        steps = []
        for level in (1 - probabilities + FLAT_TOLERANCE, 1 - probabilities - FLAT_TOLERANCE):
            with np.errstate(divide="ignore", over="ignore"):
                needed = -np.log(np.maximum(level, 0.0)) / self.risk
            step = np.maximum(self._last_not_above(baseline.cumhaz, needed), first) + 1
            steps.append(np.where(step < stop, step, len(baseline.times)))
        ends = self.follow_up_end[:, None]
        return middle_of_stretch(baseline.times, steps[0], steps[1], probabilities, ends)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        baseline, shape = self.baseline, (len(self), horizons.shape[1])
        steps = np.broadcast_to(self.step_at(horizons), shape).flatten()
        log_risk = np.repeat(self.log_risk, shape[1])
        firsts = np.repeat(baseline.starts[self.stratum], shape[1])
        bins = np.rint(log_risk / _BIN_WIDTH).astype(np.int64)
        order = np.argsort(bins * len(baseline.times) + steps)
        areas = _areas(baseline.times, baseline.cumhaz, order, firsts, steps, bins, log_risk)
        rest = horizons - baseline.times[steps].reshape(shape)
        return areas.reshape(shape) + rest * self.survival(horizons)

    @property
    def stratum(self) -> IntArray:
        return np.zeros(len(self), dtype=np.int64) if self.strata is None else self.strata

    @property
    def log_risk(self) -> FloatArray:
        relative = self.linear - self.baseline.reference[self.stratum]
        return np.clip(relative, -_LOG_RISK_LIMIT, _LOG_RISK_LIMIT)

    @property
    def risk(self) -> FloatArray:
        return np.exp(self.log_risk)[:, None]

    def step_at(self, times: FloatArray) -> IntArray:
        return self._last_not_above(self.baseline.times, latest_tied(times))

    def _last_not_above(self, values: FloatArray, limits: FloatArray) -> IntArray:
        """The last step of each subject's stratum whose value is at most each limit."""
        if self.strata is None and len(limits) == 1:
            return np.searchsorted(values, limits, side="right") - 1
        return search_strata(values, self.baseline.starts, self.stratum, limits) - 1


@kernel_with(fastmath=VECTOR_MATH)
def _areas(
    times: FloatArray,
    cumhaz: FloatArray,
    order: IntArray,
    firsts: IntArray,
    steps: IntArray,
    bins: IntArray,
    log_risk: FloatArray,
) -> FloatArray:
    """The area under exp(-risk * cumhaz) up to each of `steps`, in time linear in their number.

    For a risk (1 - d) * r near its bin's r, and u = r * cumhaz, survival is the sum over j of
    d^j * exp(-u) * u^j / j!. One sweep per bin integrates these terms for all its subjects.
    """
    areas, moments = np.empty(len(order)), np.zeros(_TERMS)
    u, terms = np.empty(_TILE), np.empty(_TILE)
    first, current_bin, step = -1, 0, 0
    for i in order:
        if firsts[i] != first or bins[i] != current_bin:
            first, current_bin, step = firsts[i], bins[i], firsts[i]
            for j in range(_TERMS):
                moments[j] = 0.0
        centre = math.exp(current_bin * _BIN_WIDTH)
        while step < steps[i] and centre * cumhaz[step] < 100.0:  # Survival beyond is below 1e-35.
            size = min(_TILE, steps[i] - step)  # A tile of steps at a time, which vectorises.
            for k in range(size):
                u[k] = min(centre * cumhaz[step + k], 200.0)
                terms[k] = math.exp(-u[k]) * (times[step + k + 1] - times[step + k])
            for j in range(_TERMS):
                total, factor = 0.0, 1.0 / (j + 1)
                for k in range(size):
                    total += terms[k]
                    terms[k] *= u[k] * factor
                moments[j] += total
            step += size
        d = 1.0 - math.exp(log_risk[i] - current_bin * _BIN_WIDTH)
        area = 0.0
        for j in range(_TERMS - 1, -1, -1):
            area = area * d + moments[j]
        areas[i] = area
    return areas
