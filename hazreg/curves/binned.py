"""Distributions whose density is constant within each bin of time, for one cause or several.

A share u of the way through a bin, the chance of having had no event in it is 1 - q u, where q is
the chance of an event among those who reach it. A cause with the share a of the bin's events has
the cumulative hazard -a log(1 - q u) there. After the last bin, hazards are constant.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ..core.arrays import FloatArray, IntArray
from .distributions import Distributions

_LEAST = 1e-150
_MOST_LIKELY = 1 - 1e-12


def binned_hazards(edges: FloatArray, probabilities: FloatArray) -> tuple["Binned", ...]:
    """Each cause's hazard, from the probability of each cause in each bin and then of no event."""
    bins, probabilities = len(edges) - 1, np.maximum(probabilities, _LEAST)
    by_cause = np.split(probabilities[:, :-1], (probabilities.shape[1] - 1) // bins, axis=1)
    total = np.sum(by_cause, axis=0)
    reaching = np.cumsum(total[:, ::-1], axis=1)[:, ::-1] + probabilities[:, -1:]
    chance = np.minimum(total / reaching, _MOST_LIKELY)
    return tuple(Binned(edges, chance, own / total) for own in by_cause)


@dataclass(frozen=True, eq=False)
class Binned(Distributions):
    """The distributions that one cause's hazard would give by itself. Bins include their ends."""

    edges: FloatArray
    chance: FloatArray
    """q, with a row per subject and a column per bin."""
    share: FloatArray
    """a, likewise. It is 1 if there is one cause."""

    def __len__(self) -> int:
        return len(self.chance)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, chance=self.chance[subjects], share=self.share[subjects])

    @property
    def width(self) -> int:
        return len(self.edges)

    def cumhaz(self, times: FloatArray) -> FloatArray:
        cell, passed, beyond = self._locate(times)
        within = -self.share[cell] * np.log1p(-self.chance[cell] * passed)
        return self._at_edges[cell] + within + self._late_hazard * beyond

    def hazard(self, times: FloatArray) -> FloatArray:
        cell, passed, beyond = self._locate(times)
        chance, width = self.chance[cell], np.diff(self.edges)[cell[1]]
        within = self.share[cell] * chance / (1 - chance * passed) / width
        return np.where(beyond > 0, self._late_hazard, within) * (times >= self.edges[0])

    @np.errstate(divide="ignore", over="ignore")
    def quantile(self, probabilities: FloatArray) -> FloatArray:
        target, at_edges = -np.log1p(-probabilities), self._at_edges
        place = np.zeros((len(self), target.shape[1]), dtype=np.int64)
        for column in at_edges.T[1:-1]:
            place += column[:, None] < target
        cell = np.arange(len(self))[:, None], place
        passed = -np.expm1((at_edges[cell] - target) / self.share[cell]) / self.chance[cell]
        times = self.edges[place] + np.minimum(passed, 1.0) * np.diff(self.edges)[place]
        times += np.maximum(target - at_edges[:, -1:], 0.0) / self._late_hazard
        return np.where(probabilities < 1, times, np.nan)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        cell, passed, beyond = self._locate(horizons)
        reached, power = np.exp(-self._at_edges), self.share + 1
        height = reached[:, :-1] * np.diff(self.edges) / (power * self.chance)
        whole = -height * np.expm1(power * np.log1p(-self.chance))
        before = np.cumsum(whole, axis=1) - whole
        within = -height[cell] * np.expm1(power[cell] * np.log1p(-self.chance[cell] * passed))
        late = reached[:, -1:] * beyond * special.exprel(-self._late_hazard * beyond)
        return np.minimum(horizons, self.edges[0]) + before[cell] + within + late

    def mean(self) -> FloatArray:
        late = np.exp(-self._at_edges[:, -1:]) / self._late_hazard
        return (self.rmst(self.edges[None, -1:]) + late)[:, 0]

    @cached_property
    def _at_edges(self) -> FloatArray:
        """The cumulative hazard."""
        return np.pad(np.cumsum(-self.share * np.log1p(-self.chance), axis=1), [(0, 0), (1, 0)])

    @cached_property
    def _late_hazard(self) -> FloatArray:
        """The mean over the last two bins, as the very last may be short and without events."""
        increments = -self.share[:, -2:] * np.log1p(-self.chance[:, -2:])
        return increments.sum(axis=1, keepdims=True) / np.diff(self.edges)[-2:].sum()

    def _locate(
        self, times: FloatArray
    ) -> tuple[tuple[IntArray, IntArray], FloatArray, FloatArray]:
        """Each time's subject and bin, the share of that bin passed, and the time past the last."""
        edges = self.edges
        place = np.searchsorted(edges[1:-1], times)
        passed = (np.clip(times, edges[0], edges[-1]) - edges[place]) / np.diff(edges)[place]
        return (np.arange(len(self))[:, None], place), passed, np.maximum(times - edges[-1], 0.0)
