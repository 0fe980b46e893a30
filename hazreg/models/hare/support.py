"""How many events stand behind a term. One with too few has a coefficient that runs away."""

import itertools
from collections.abc import Mapping
from functools import reduce

import numpy as np

from ...core.arrays import BoolArray
from .sample import Sample
from .terms import LINEAR, TIME, Factor, Term


class EventSupport(dict[Term, float]):
    """The events in the emptiest of the cells into which a term's factors divide the subjects."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._rows = np.flatnonzero(sample.y.event)
        self._weights = None if sample.weights is None else sample.weights[self._rows]
        self.events = len(self._rows) if self._weights is None else float(self._weights.sum())
        self._linear_sides: dict[int, list[BoolArray]] = {}

    def __missing__(self, term: Term) -> float:
        fewest = self._emptiest(term, np.less)
        if fewest and len(term) == 1:
            # Events at a knot help to fix the slope below it, given one that is lower.
            fewest = self._emptiest(term, np.less_equal)
        self[term] = fewest
        return fewest

    def per_coefficient(self, term: Term, uses: Mapping[Factor, int]) -> float:
        """Also share a factor's events among its `uses`: six events cannot carry three slopes."""
        return min(self[term], *(self[(factor,)] / uses[factor] for factor in term))

    def _emptiest(self, term: Term, below: np.ufunc) -> float:
        sides = (self._sides(factor, below) for factor in term)
        cells = [reduce(np.logical_and, cell) for cell in itertools.product(*sides)]
        count = np.count_nonzero if self._weights is None else self._weights.dot
        return float(min(map(count, cells)))

    def _sides(self, factor: Factor, below: np.ufunc) -> list[BoolArray]:
        variable, knot = factor
        if variable == TIME:
            return [self._sample.y.time[self._rows] < knot]
        values = self._sample.x[variable][self._rows]
        if knot != LINEAR:
            return [below(values, knot), values > knot]
        if variable not in self._linear_sides:
            # A slope rests on the events away from the commonest value; a dummy needs both levels.
            distinct, codes = np.unique(values, return_inverse=True)
            away = values != distinct[np.bincount(codes, self._weights).argmax()]
            self._linear_sides[variable] = (
                [away, ~away] if self._sample.binary[variable] else [away]
            )
        return self._linear_sides[variable]
