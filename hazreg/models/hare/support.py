"""Safeguards against sparse data: whether enough events support an effect to estimate it."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from .sample import OrderStatistics, Sample
from .terms import LINEAR, TIME, Factor, Term

PER_COEFFICIENT = 5
"""The events that any coefficient needs, unless `min_events` is lower still."""


class EventSupport:
    """An effect's factors divide the events into cells: levels, and the sides of knots.

    Knots and products need `min_events` in each cell, and between neighbouring knots.
    Events are counted as they were observed.
    """

    def __init__(self, sample: Sample, min_events: int) -> None:
        self._sample, self._min_events = sample, min_events
        self._per_coefficient = min(min_events, PER_COEFFICIENT)
        self._rows = np.flatnonzero(sample.y.event)
        self._counts = None if sample.counts is None else sample.counts[self._rows]
        self._count = np.count_nonzero if self._counts is None else self._counts.dot
        self._events = sample.order_statistics(TIME).size
        self.affordable = self._events // self._per_coefficient if min_events else math.inf
        """How many coefficients all the events can carry."""
        self._ranked = {TIME: sample.order_statistics(TIME)}
        self._free: dict[int, list[float]] = {}
        """For each variable, the start and end in turn of each range in which a knot may lie."""
        self._levels: dict[int, IntArray] = {}
        self._fewest: dict[Term, float] = {}
        """The events in each effect's smallest cell."""

    def set_knots(self, variable: int, knots: Sequence[float]) -> None:
        """Events at a knot help to fix the slope below it, given one that is lower."""
        fewest, free = self._min_events, self._free.setdefault(variable, [])
        if not fewest:
            free[:] = [-math.inf]
            return
        ranked = self._ranked_events(variable)
        counts = [0, *(ranked.span(knot)[1] + 1 for knot in knots)]
        counts.append(ranked.size + (fewest if variable == TIME else 0))
        lowest = self._sample.lower[self._rows].min() if variable == TIME else ranked.at(0)
        free.clear()
        for below, through in itertools.pairwise(counts):
            if (end := through - fewest) >= below + fewest:
                free.append(max(ranked.at(below + fewest - 1), math.nextafter(lowest, math.inf)))
                free.append(max(ranked.at(end), free[-1]) if end < ranked.size else math.inf)

    def allows_knot(self, variable: int, knot: float) -> bool:
        return bisect_right(self._free[variable], knot) % 2 == 1

    def allows(self, effect: Term, uses: Mapping[Factor, int]) -> bool:
        """`uses` counts the effects with each factor: six events cannot carry three slopes."""
        if not self._min_events:
            return True
        if len(effect) == 1:
            variable, knot = effect[0]
            if knot != LINEAR:
                return self.allows_knot(variable, knot)
            if self._sample.has_levels(variable):
                return self._has_two_informative_levels(variable)
            return self.rests_on(effect, self._per_coefficient)
        return self.rests_on(effect, self._min_events) and all(
            self.rests_on((factor,), self._per_coefficient * uses[factor]) for factor in effect
        )

    def _ranked_events(self, variable: int) -> OrderStatistics:
        if variable not in self._ranked:
            values = self._sample.x[variable][self._rows]
            if self._counts is None:
                self._ranked[variable] = OrderStatistics(np.sort(values), None)
            else:
                order = np.argsort(values)
                self._ranked[variable] = OrderStatistics(values[order], self._counts[order])
        return self._ranked[variable]

    def _has_two_informative_levels(self, variable: int) -> bool:
        """Few events where many are expected are evidence, and one sparse level bars no other."""
        sample, levels = self._sample, self._levels_of(variable)
        exposure: FloatArray = np.bincount(levels, sample.exposure)
        observed = np.bincount(levels[self._rows], self._counts, len(exposure))
        support = np.maximum(observed, self._events * exposure / exposure.sum())
        return int(np.count_nonzero(support > self._per_coefficient - 1e-9)) >= 2

    def rests_on(self, effect: Term, fewest: int) -> bool:
        if effect not in self._fewest:
            cells = itertools.product(*map(self._sides, effect))
            counts = (self._count(reduce(np.logical_and, cell)) for cell in cells)
            self._fewest[effect] = float(min(counts))
        return self._fewest[effect] >= fewest

    def _sides(self, factor: Factor) -> Iterator[BoolArray]:
        (variable, knot), sample = factor, self._sample
        if variable == TIME:
            yield sample.lower[self._rows] < knot
        elif knot != LINEAR:
            values = sample.x[variable][self._rows]
            yield from (values < knot, values > knot)
        elif sample.has_levels(variable):
            levels = self._levels_of(variable)
            of_events = levels[self._rows]
            yield from (of_events == level for level in range(levels.max() + 1))
        else:  # A slope rests on the events away from the commonest value.
            levels = self._levels_of(variable)
            yield levels != np.bincount(levels, self._counts).argmax()

    def _levels_of(self, variable: int) -> IntArray:
        """A code for each distinct value: in all rows for a factor, and else in the events."""
        if variable not in self._levels:
            sample = self._sample
            rows = slice(None) if sample.has_levels(variable) else self._rows
            self._levels[variable] = sample.grouping.codes(variable, sample.x, rows)
        return self._levels[variable]
