"""State probabilities under proportional hazards, for many subjects at a time.

The steps are those of `TransitionHazards`. Here an increment is a baseline's times a subject's
risk, so no table of subjects by steps is needed, and a tile of subjects takes each step together.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..numerics.compiled import VECTOR_MATH, helper_with, kernel_with
from .proportional import ProportionalDistributions
from .transitions import CERTAIN, TransitionHazards, series_length

_TILE = 256
_LOG_RISK_LIMIT = 600.0
_LONG_SERIES = tuple((-1) ** k / math.factorial(k + 1) for k in range(7, -1, -1))
_SHORT_SERIES = _LONG_SERIES[-4:]
_SMALL, _TINY = 0.04, 1e-3
"""Below these rates, x times the long or the short series is within 1e-17 of 1 - exp(-x)."""


@dataclass(frozen=True, eq=False)
class ProportionalTransitions(TransitionHazards):
    hazards: tuple[ProportionalDistributions, ...]

    @property
    def width(self) -> int:
        return 2 * len(self.space)

    @property
    def setup_cost(self) -> int:
        return sum(hazard.setup_cost for hazard in self.hazards)

    @property
    def strata(self) -> IntArray:
        strata = self.hazards[0].strata
        return np.zeros(len(self), dtype=np.int64) if strata is None else strata

    def occupancy(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        assert self.jump_times is not None
        shape = (len(self), times.shape[1], len(self.space))
        probability, moment = np.empty(shape), np.empty(shape)
        steps = np.broadcast_to(self.steps_by(times), shape[:2])
        jumps = self.jump_times[: steps.max(initial=0)]
        strata, ends = self.strata, self.ends
        log_risks = [hazard.linear - hazard.baseline.reference[strata] for hazard in self.hazards]
        risks = np.exp(np.clip(log_risks, -_LOG_RISK_LIMIT, _LOG_RISK_LIMIT))
        # Subjects of like risk need equally many terms of the series.
        order = np.lexsort((risks.sum(axis=0), strata))
        for subjects in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)[: len(order)]:
            baseline = self.baseline_increments(strata[subjects[0]])[:, : len(jumps)].copy()
            for tile in np.split(subjects, range(_TILE, len(subjects), _TILE)):
                wanted = steps[tile].ravel()
                reached = np.empty((2, len(tile), *shape[1:]))
                own = risks[:, tile].copy(), self.initial[tile].T.copy()
                _sweep(baseline, jumps - self.start, ends, *own, wanted, wanted.argsort(), reached)
                probability[tile], moment[tile] = reached
        # Integration by parts: the time in a state is t p(t) less the integral of u dp(u).
        spent = np.maximum(times - self.start, 0.0)[:, :, None] * probability - moment
        return np.clip(probability, 0.0, 1.0, out=probability), np.maximum(spent, 0.0, out=spent)

    def baseline_increments(self, stratum: int) -> FloatArray:
        """A row per transition and a column per jump, with 0 for ways out of absorbing states."""
        assert self.jump_times is not None
        increments = np.zeros((len(self.hazards), len(self.jump_times) + 1))
        for k, (hazard, origin) in enumerate(zip(self.hazards, self.space.origins, strict=True)):
            if origin not in self.absorbing:
                own = slice(*hazard.baseline.starts[stratum : stratum + 2])
                steps = np.searchsorted(self.jump_times, hazard.baseline.times[own][1:], "right")
                increments[k, steps] = np.diff(hazard.baseline.cumhaz[own])
        return increments[:, 1:]  # The first column took what came before the start.


@helper_with(forceinline=True, fastmath=VECTOR_MATH)
def _move(
    series: tuple[float, ...],
    increment: float,
    time: float,
    risks: FloatArray,
    origin: FloatArray,
    destination: FloatArray,
    moment: FloatArray,
) -> None:
    """A step with one transition, as most are without ties, moves the share 1 - exp(-rate)."""
    for i in range(len(risks)):
        rate, total = increment * risks[i], series[0]
        for coefficient in series[1:]:
            total = total * rate + coefficient
        flow = origin[i] * rate * total
        origin[i] -= flow
        destination[i] += flow
        moment[i] += time * flow


@kernel_with(fastmath=VECTOR_MATH)
def _sweep(
    baseline: FloatArray,
    elapsed: FloatArray,
    ends: IntArray,
    risks: FloatArray,
    p: FloatArray,
    wanted: IntArray,
    by_step: IntArray,
    reached: FloatArray,
) -> None:
    """Advance `p`, and record it and the integral of u dp(u) after each `wanted` number of steps.

    p exp(A) is p + y A, where y = p (1 + A / 2! + A^2 / 3! + ...) comes from Horner's rule. Only
    the states that someone leaves in a step are needed of y. The integral is kept by transition.
    """
    states, size = p.shape
    moment, leaving, y = np.zeros(risks.shape), np.empty(p.shape), np.empty((2, states, size))
    rates, largest = np.empty(risks.shape), np.zeros(len(risks))
    moves, left = np.empty(len(risks), np.int64), np.empty(states, np.bool_)
    for k in range(len(risks)):
        for i in range(size):
            largest[k] = max(largest[k], risks[k, i])
    done = 0
    for g in range(len(elapsed) + 1):
        while done < len(wanted) and wanted[by_step[done]] == g:
            i, j = divmod(by_step[done], reached.shape[2])
            for s in range(states):
                reached[0, i, j, s], reached[1, i, j, s] = p[s, i], 0.0
            for k in range(len(risks)):
                reached[1, i, j, ends[0, k]] -= moment[k, i]
                reached[1, i, j, ends[1, k]] += moment[k, i]
            done += 1
        if done == len(wanted):
            return
        count, most, time = 0, 0.0, elapsed[g]
        for k in range(len(risks)):
            if baseline[k, g] > 0 and ends[0, k] != ends[1, k]:
                moves[count] = k
                count, most = count + 1, min(most + baseline[k, g] * largest[k], CERTAIN)
        if count == 1 and most < _SMALL:
            k = moves[0]
            step = baseline[k, g], time, risks[k], p[ends[0, k]], p[ends[1, k]], moment[k]
            if most < _TINY:
                _move(_SHORT_SERIES, *step)
            else:
                _move(_LONG_SERIES, *step)
            continue
        for s in range(states):
            left[s] = False
        for m in range(count):
            k = moves[m]
            origin, increment = ends[0, k], baseline[k, g]
            again, left[origin] = left[origin], True
            for i in range(size):
                rates[k, i] = min(increment * risks[k, i], 1e300)
                leaving[origin, i] = rates[k, i] + (leaving[origin, i] if again else 0.0)
        parts = int(most) + 1
        if parts > 1:
            for m in range(count):
                k = moves[m]
                for i in range(size):
                    rates[k, i] *= CERTAIN / max(leaving[ends[0, k], i], CERTAIN) / parts
            for s in range(states):
                for i in range(size * left[s]):
                    leaving[s, i] = min(leaving[s, i], CERTAIN) / parts
        terms = series_length(most / parts)
        for _ in range(parts):
            for s in range(states):
                for i in range(size * left[s]):
                    y[terms & 1, s, i] = p[s, i]
            for order in range(terms, 1, -1):
                old, new, share = order & 1, 1 - (order & 1), 1.0 / order
                for s in range(states):
                    for i in range(size * left[s]):
                        y[new, s, i] = p[s, i] - share * y[old, s, i] * leaving[s, i]
                for m in range(count):
                    k = moves[m]
                    origin, destination = ends[0, k], ends[1, k]
                    for i in range(size * left[destination]):
                        y[new, destination, i] += share * y[old, origin, i] * rates[k, i]
            for m in range(count):
                k = moves[m]
                origin, destination = ends[0, k], ends[1, k]
                for i in range(size):
                    flow = y[1, origin, i] * rates[k, i]
                    p[origin, i] -= flow
                    moment[k, i] += time * flow
                for i in range(size):  # One loop that wrote to three rows would not vectorise.
                    p[destination, i] += y[1, origin, i] * rates[k, i]
