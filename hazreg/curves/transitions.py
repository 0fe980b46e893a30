"""From the hazard of each transition to the probability of each state, for steps and for curves.

The row vector of probabilities is multiplied by one matrix per step, made of the increments dA of
the cumulative hazards: exp(dA), or 1 + dA for the Aalen-Johansen estimator. exp(dA) is a
transition matrix whatever the increments, so probabilities stay within 0 and 1, and sum to 1.

Continuous hazards are cut into panels, each of which is taken in two steps. Moving a sixth of the
difference between the two halves' increments outward makes the error fall as the fourth power of
the panels' width (Blanes and Moan, 2006). The panels depend on the follow-up alone, so that a
probability does not depend on which other times are asked for.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..data.outcomes import StateSpace
from ..numerics.compiled import kernel, kernel_with
from .distributions import Distributions
from .states import StateDistributions
from .step import latest_tied

_PANELS = 96
_EARLY = np.geomspace(1e-9, 1 / 16, 48, endpoint=False)
"""A hazard may be infinite at the start, so the first panels grow in proportion to the time."""
_LATE_GROWTH = 1.05
CERTAIN = 100.0
"""Nobody stays in a state through a step whose hazards add up to this, so more is scaled down."""


@dataclass(frozen=True, eq=False)
class TransitionHazards(StateDistributions):
    """A Markov process whose transitions have the cumulative hazards of `hazards`."""

    space: StateSpace
    hazards: tuple[Distributions, ...]
    """One for each transition of `space`, each holding every subject. All are steps, or none."""
    initial: FloatArray
    """The probabilities of the states at `start`: a row per subject."""
    start: float
    end: float
    """The end of follow-up."""
    product_limit: bool = False
    """Whether a step is 1 + dA, which suits only increments that are observed proportions."""
    absorbing: tuple[int, ...] = ()
    after_start: bool = False
    """Whether a step at `start` itself has already been taken."""
    breaks: tuple[float, ...] = ()
    """Times at which continuous hazards may jump. No panel spans one."""

    def __len__(self) -> int:
        return len(self.initial)

    def take(self, subjects: slice | IntArray) -> Self:
        hazards = tuple(hazard.take(subjects) for hazard in self.hazards)
        taken = replace(self, hazards=hazards, initial=self.initial[subjects])
        vars(taken)["jump_times"] = self.jump_times  # Blocks of subjects share the work.
        return taken

    def absorbed_in(self, states: Sequence[int]) -> Self:
        return replace(self, absorbing=tuple(sorted({*self.absorbing, *states})))

    def given(self, time: float, state: int) -> Self:
        initial = np.zeros(self.initial.shape)
        initial[:, state] = 1.0
        return replace(self, initial=initial, start=max(time, self.start), after_start=True)

    @property
    def initial_states(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.initial.any(axis=0)).tolist())

    @cached_property
    def jump_times(self) -> FloatArray | None:
        own = [hazard.jump_times for hazard in self.hazards]
        if any(times is None for times in own):
            return None
        times = np.unique(np.concatenate([np.empty(0), *own]))
        return times[times > latest_tied(self.start)] if self.after_start else times

    @property
    def follow_up_end(self) -> float:
        return self.end

    @property
    def width(self) -> int:
        jumps = self.jump_times
        steps = 4 * _PANELS + 2 * len(self.breaks) if jumps is None else len(jumps) + 1
        return max(steps, *(hazard.width for hazard in self.hazards), 1)

    @property
    def ends(self) -> IntArray:
        """The transitions' origins, and below them their destinations."""
        return np.array([self.space.origins, self.space.destinations], dtype=np.int64)

    def cumhaz(self, transition: int, times: FloatArray) -> FloatArray:
        hazard = self.hazards[transition]
        values = hazard.cumhaz(np.maximum(times, self.start))
        if self.after_start or self.jump_times is None:
            values = np.maximum(values - hazard.cumhaz(np.full((1, 1), self.start)), 0.0)
        return np.where(times < self.start, 0.0, values)

    def hazard(self, transition: int, times: FloatArray) -> FloatArray:
        return np.where(times < self.start, 0.0, self.hazards[transition].hazard(times))

    def occupancy(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        jumps, last = self.jump_times, float(times.max(initial=self.start))
        later = np.maximum(times, self.start)
        if jumps is None:
            nodes = self._panels(last)
            halves = np.insert(nodes, np.arange(1, len(nodes)), (nodes[:-1] + nodes[1:]) / 2)
            increments = _sharpened(np.diff(self._cumhazes(halves[None, :])))
            probability, spent = self._advance(self.initial, increments, np.diff(halves)[None, :])
            probability, spent = probability[:, ::2], spent[:, ::2]
        else:
            nodes = np.concatenate([[self.start], jumps[: self.steps_by(last)]])
            increments = np.diff(self._cumhazes(nodes[None, 1:]), prepend=0.0)
            probability, _ = self._advance(self.initial, increments, np.zeros((1, len(nodes) - 1)))
            spent = np.zeros(probability.shape)
            np.cumsum(probability[:, :-1] * np.diff(nodes)[:, None], axis=1, out=spent[:, 1:])
        node = np.searchsorted(nodes, times, "right") - 1 if jumps is None else self.steps_by(times)
        node = np.maximum(node, 0)
        chosen = np.arange(len(self))[:, None], node
        probability, spent, rest = probability[chosen], spent[chosen], later - nodes[node]
        if jumps is not None:
            return probability, spent + probability * np.maximum(rest, 0.0)[:, :, None]
        return self._finish(probability, spent, nodes[node], rest)

    def steps_by(self, times: FloatArray | float) -> IntArray:
        """How many steps have been taken by `times`, one that differs only by rounding included."""
        assert self.jump_times is not None
        return np.searchsorted(self.jump_times, latest_tied(times), "right")

    def elasticities(self, state: int, times: FloatArray) -> FloatArray:
        """For one subject's steps exp(dA): how the probability of `state` depends on each dA.

        These are its derivatives by the increments' logarithms: (transitions, jumps, `times`).
        """
        assert self.jump_times is not None
        ends, steps = self.ends, self.steps_by(times)
        increments = np.diff(self._cumhazes(self.jump_times[None, :])[:, 0], prepend=0.0)
        increments = np.where(ends[0, :, None] == ends[1, :, None], 0.0, increments)
        leaving = (ends[0, :, None] == ends[0]) @ increments
        increments *= CERTAIN / np.maximum(leaving, CERTAIN)
        parts = np.minimum(leaving.max(axis=0), CERTAIN).astype(np.int64) + 1
        increments, bounds = np.repeat(increments / parts, parts, axis=1), np.cumsum([0, *parts])
        before = self._advance(self.initial, increments[:, None], np.zeros((1, bounds[-1])))[0][0]
        found = np.zeros((*increments.shape, len(times)))
        _elasticities(increments, ends, before, state, bounds[steps], found)
        return np.add.reduceat(found, bounds[:-1], axis=1)

    def _panels(self, last: float) -> FloatArray:
        span = max(self.end - self.start, 1e-9 * self.end, 1e-300)
        reach = (last - self.start) / span
        late = _LATE_GROWTH ** np.arange(1, math.log(max(reach, 1.0), _LATE_GROWTH) + 1)
        shares = np.concatenate([[0.0], _EARLY, np.linspace(1 / 16, 1, _PANELS), late])
        breaks = [time for time in self.breaks if self.start < time <= last]
        return np.sort(np.concatenate([self.start + span * shares[shares <= reach], breaks]))

    def _finish(
        self, probability: FloatArray, spent: FloatArray, node: FloatArray, rest: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Go on from the end of the last whole panel to each time."""
        subjects, columns, states = probability.shape
        points = node[:, :, None] + rest[:, :, None] * np.array([0.0, 0.5, 1.0])
        cumhaz = self._cumhazes(points.reshape(len(points), -1))
        increments = _sharpened(np.diff(cumhaz.reshape(len(cumhaz), subjects * columns, 3)))
        widths = np.broadcast_to(rest / 2, (subjects, columns)).reshape(-1, 1).repeat(2, axis=1)
        reached, more = self._advance(probability.reshape(-1, states), increments, widths)
        return reached[:, -1].reshape(spent.shape), spent + more[:, -1].reshape(spent.shape)

    def _cumhazes(self, times: FloatArray) -> FloatArray:
        """Of shape (transitions, n, m), finite, and 0 for the ways out of absorbing states."""
        values = np.zeros((len(self.hazards), len(self), times.shape[1]))
        for k, origin in enumerate(self.space.origins):
            if origin not in self.absorbing and times.size:
                np.minimum(self.cumhaz(k, times), 1e300, out=values[k])
        return values

    def _advance(
        self, initial: FloatArray, increments: FloatArray, widths: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        shape = (len(initial), increments.shape[2] + 1, initial.shape[1])
        probability, spent = np.empty(shape), np.zeros(shape)
        probability[:, 0] = initial
        increments, widths = np.ascontiguousarray(increments), np.ascontiguousarray(widths)
        _product_integral(increments, widths, self.ends, self.product_limit, probability, spent)
        return probability, spent


def _sharpened(increments: FloatArray) -> FloatArray:
    """Each pair of increments keeps its sum, and neither becomes negative."""
    increments = np.maximum(increments, 0.0)
    first, second = increments[..., ::2], increments[..., 1::2]
    shift = np.clip((first - second) / 6, -first, second)
    first += shift
    second -= shift
    return increments


@kernel
def _product_integral(
    increments: FloatArray,
    widths: FloatArray,
    ends: IntArray,
    product_limit: bool,
    probability: FloatArray,
    spent: FloatArray,
) -> None:
    """Fill in the probabilities after each step, and their integrals if hazards are constant in it.

    exp(dA) is summed as a power series, in parts so short that its terms do not cancel.
    """
    count, states = len(increments), probability.shape[2]
    rates, leaving = np.empty(count), np.empty(states)
    term, following = np.empty(states), np.empty(states)
    for i in range(len(probability)):
        for g in range(increments.shape[2]):
            for s in range(states):
                leaving[s] = 0.0
                probability[i, g + 1, s] = probability[i, g, s]
                spent[i, g + 1, s] = spent[i, g, s]
            for k in range(count):
                rates[k] = max(increments[k, i, g], 0.0) if ends[0, k] != ends[1, k] else 0.0
                leaving[ends[0, k]] += rates[k]
            most = 0.0
            for s in range(states):
                most = max(most, min(leaving[s], CERTAIN))
            parts = 1 if product_limit else int(most) + 1
            limit = 1.0 if product_limit else CERTAIN
            for k in range(count):
                rates[k] *= limit / max(leaving[ends[0, k]], limit) / parts
            width = widths[i if len(widths) > 1 else 0, g] / parts
            for _ in range(parts):
                for s in range(states):
                    term[s] = probability[i, g + 1, s]
                    spent[i, g + 1, s] += width * term[s]
                for order in range(1, 2 if product_limit else 40):
                    for s in range(states):
                        following[s] = 0.0
                    size = 0.0
                    for k in range(count):
                        flow = term[ends[0, k]] * rates[k] / order
                        following[ends[0, k]] -= flow
                        following[ends[1, k]] += flow
                        size += abs(flow)
                    share = width / (order + 1)
                    for s in range(states):
                        term[s] = following[s]
                        probability[i, g + 1, s] += term[s]
                        spent[i, g + 1, s] += share * term[s]
                    if size * most < 1e-17 * parts:
                        break
            for s in range(states):
                probability[i, g + 1, s] = min(max(probability[i, g + 1, s], 0.0), 1.0)


@kernel_with(inline="always")
def series_length(leaving: float) -> int:
    """How many terms of exp(dA) - 1 are needed if no state's increments add up to more."""
    terms, rest = 1, leaving
    while rest > 1e-15:
        terms += 1
        rest *= 2 * leaving / (terms + 1)
    return terms


@kernel
def _elasticities(
    increments: FloatArray,
    ends: IntArray,
    before: FloatArray,
    state: int,
    steps: IntArray,
    out: FloatArray,
) -> None:
    """Go back from each number of `steps` with b, the chance of ending in `state` from each state.

    With p the probabilities `before` a step, the derivative of p exp(A) b in the direction E is
    the sum over m and n of (p A^m) E (A^n b) / (m + n + 1)!.
    """
    count, states = len(increments), before.shape[1]
    forward, backward = np.empty((32, states)), np.empty((32, states))
    reciprocal = np.ones(33)
    for n in range(1, len(reciprocal)):
        reciprocal[n] = reciprocal[n - 1] / n
    for j in range(len(steps)):
        for s in range(states):
            backward[0, s] = s == state
        for g in range(steps[j] - 1, -1, -1):
            total = 0.0
            for k in range(count):
                total += increments[k, g]
            terms = series_length(min(total, 1.0))
            for s in range(states):
                forward[0, s] = before[g, s]
            for n in range(terms):
                for s in range(states):
                    forward[n + 1, s] = backward[n + 1, s] = 0.0
                for k in range(count):
                    origin, destination, rate = ends[0, k], ends[1, k], increments[k, g]
                    forward[n + 1, origin] -= rate * forward[n, origin]
                    forward[n + 1, destination] += rate * forward[n, origin]
                    gain = backward[n, destination] - backward[n, origin]
                    backward[n + 1, origin] += rate * gain
            for k in range(count):
                origin, destination, rate = ends[0, k], ends[1, k], increments[k, g]
                for n in range(terms if rate > 0 else 0):
                    gain = rate * (backward[n, destination] - backward[n, origin])
                    for m in range(terms - n):
                        out[k, g, j] += forward[m, origin] * gain * reciprocal[m + n + 1]
            for n in range(1, terms + 1):
                for s in range(states):
                    backward[0, s] += backward[n, s] * reciprocal[n]
