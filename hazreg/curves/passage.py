"""The time at which a subject first enters some states, as a survival distribution.

For one cause of several it is improper: its survival is one minus the cumulative incidence, and its
hazard is Fine and Gray's. All that works on survival curves thus works on a cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..numerics.bisection import bisect
from .distributions import Distributions
from .states import StateDistributions
from .step import StepDistributions

_FAR = 1e4
"""Quantiles and means are sought up to this many times the follow-up."""
_CELLS = 1 << 18


def time_to_entry(process: StateDistributions, states: Sequence[int]) -> Distributions:
    if (own := process.own_time_to_entry(states)) is not None:
        return own
    kind = SmoothEntry if process.jump_times is None else StepEntry
    return kind(process.absorbed_in(states), tuple(states))


@dataclass(frozen=True, eq=False)
class _Entry(Distributions):
    process: StateDistributions
    """One in which `states` absorb."""
    states: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.process)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, process=self.process.take(subjects))

    @property
    def width(self) -> int:
        return self.process.width

    @property
    def setup_cost(self) -> int:
        return self.process.setup_cost

    @property
    def clusters(self) -> FloatArray | None:
        return self.process.clusters

    def survival(self, times: FloatArray) -> FloatArray:
        return self._both(times)[0]

    def cumhaz(self, times: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return 0.0 - np.log(self.survival(times))

    def rmst(self, horizons: FloatArray) -> FloatArray:
        return self._both(horizons)[1]

    def survival_and_rmst(self, times: FloatArray) -> FloatArray:
        return np.hstack(self._both(times))

    def _both(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        probability, spent = self.process.occupancy(times)
        elsewhere = np.delete(probability, self.states, axis=2).sum(axis=2)
        return np.minimum(elsewhere, 1.0), times - spent[:, :, self.states].sum(axis=2)

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        # The complement of one state, or one state itself, has that state's error.
        others = [s for s in range(len(self.process.space)) if s not in self.states]
        if 1 not in (len(self.states), len(others)):
            return super().log_survival_se(times)
        single = self.states[0] if len(self.states) == 1 else others[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.process.probability_se(single, times) / self.survival(times)

    @property
    def has_errors(self) -> bool:
        return self.process.has_errors


class StepEntry(_Entry, StepDistributions):
    @property
    def jump_times(self) -> FloatArray:
        assert self.process.jump_times is not None
        return self.process.jump_times

    @property
    def follow_up_end(self) -> float:
        return self.process.follow_up_end

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        """A few subjects at a time, because it takes all their steps."""
        count = max(1, _CELLS // (len(self.jump_times) + 1))
        found = np.empty((len(self), probabilities.shape[1]))
        for start in range(0, len(self), count):
            rows = slice(start, start + count)
            own = probabilities[rows] if len(probabilities) > 1 else probabilities
            found[rows] = StepDistributions.quantile(self.take(rows), own)
        return found

    def cumhaz_steps(self) -> FloatArray:
        return self.cumhaz(self.jump_times[None, :])

    def survival_steps(self) -> FloatArray:
        return self.survival(self.jump_times[None, :])


class SmoothEntry(_Entry):
    def density(self, times: FloatArray) -> FloatArray:
        return self.process.inflow(self.states, times)

    def hazard(self, times: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.density(times) / self.survival(times)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        """By bisection on the logarithm of time."""
        end, shape = self.process.follow_up_end, (len(self), probabilities.shape[1])
        low, high = np.full(shape, np.log(end * 1e-12)), np.full(shape, np.log(end * _FAR))
        reached = self.survival(np.full((1, 1), end * _FAR)) < 1 - probabilities
        _, high = bisect(lambda log: self.survival(np.exp(log)) > 1 - probabilities, low, high, 44)
        return np.where(probabilities == 0, 0.0, np.where(reached, np.exp(high), np.nan))

    def mean(self) -> FloatArray:
        """Infinite if some subjects never enter."""
        far = np.full((1, 1), self.process.follow_up_end * _FAR)
        return np.where(self.survival(far) < 1e-9, self.rmst(far), np.inf)[:, 0]
