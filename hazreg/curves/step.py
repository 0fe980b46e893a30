"""Step curves: right-continuous, never interpolated, and carried forward after the last jump."""

from abc import abstractmethod

import numpy as np

from ..arrays import FloatArray, IntArray
from ..errors import HazregError
from .distributions import Distributions

FLAT_TOLERANCE = float(np.sqrt(np.finfo(float).eps))
"""A step this close to 1 - p counts as lying exactly there, as in R's quantile.survfit."""


class StepDistributions(Distributions):
    """Curves that change only at `jump_times`, which all subjects share.

    A subclass gives its values on those k times, and the rest follows. Any method may be
    overridden by a faster one, along with `width` once none needs the whole table.
    """

    @property
    @abstractmethod
    def jump_times(self) -> FloatArray: ...

    @property
    @abstractmethod
    def follow_up_end(self) -> float | FloatArray:
        """The last time observed, event or not: one for all subjects, or shape (n,)."""

    @abstractmethod
    def cumhaz_steps(self) -> FloatArray:
        """The cumulative hazard at each jump time, of shape (n, k)."""

    def survival_steps(self) -> FloatArray:
        """Survival at each jump time, of shape (n, k).

        A product-limit curve is not exp(-cumhaz): it overrides this, and `survival` with `look_up`.
        """
        return np.exp(-self.cumhaz_steps())

    @property
    def width(self) -> int:
        return len(self.jump_times) + 1

    def look_up(self, steps: FloatArray, times: FloatArray, before: float) -> FloatArray:
        """The values at `times` of curves that are `before` until they take the (n, k) `steps`."""
        passed = np.searchsorted(self.jump_times, times, side="right")
        if len(times) == 1:  # Whole columns are several times quicker to take.
            return _starting_at(before, steps).take(passed[0], axis=1)
        return np.take_along_axis(_starting_at(before, steps), passed, axis=1)

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return self.look_up(self.cumhaz_steps(), times, 0.0)

    def hazard(self, times: FloatArray) -> FloatArray:
        raise HazregError(
            "This model's curves are steps, which have no hazard or density: all their risk falls "
            "on the observed event times. Use cumhaz() or survival(), or fit a smooth model such "
            "as hare()."
        )

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        return step_quantile(
            self.jump_times, self.survival_steps(), probabilities, self._ends_as_column()
        )

    def rmst(self, horizons: FloatArray) -> FloatArray:
        corners = np.concatenate([[0.0], self.jump_times])
        heights = _starting_at(1.0, self.survival_steps())
        areas = _starting_at(0.0, np.cumsum(heights[:, :-1] * np.diff(corners), axis=1))
        passed = np.searchsorted(self.jump_times, horizons, side="right")
        rest = np.take_along_axis(heights, passed, axis=1) * (horizons - corners[passed])
        return np.take_along_axis(areas, passed, axis=1) + rest

    def mean(self) -> FloatArray:
        return self.rmst(self._ends_as_column())[:, 0]

    def _ends_as_column(self) -> FloatArray:
        return np.reshape(self.follow_up_end, (-1, 1))


def step_quantile(
    times: FloatArray, steps: FloatArray, probabilities: FloatArray, end: float | FloatArray
) -> FloatArray:
    """R's quantiles of (n, k) falling `steps`, for (1, m) or (n, m) `probabilities`."""
    reached = _count_above(steps, 1 - probabilities + FLAT_TOLERANCE)
    left = _count_above(steps, 1 - probabilities - FLAT_TOLERANCE)
    return middle_of_stretch(times, reached, left, probabilities, end)


def middle_of_stretch(
    times: FloatArray,
    reached: IntArray,
    left: IntArray,
    probabilities: FloatArray,
    end: float | FloatArray,
) -> FloatArray:
    """Halfway from the jump that reaches 1 - p to the one that goes below it, often the same.

    A position of len(times) means never: not reached is NaN, and never left runs to `end`.
    """
    padded = np.append(times, np.nan)
    middle = (padded[reached] + np.where(left < len(times), padded[left], end)) / 2
    return np.where(probabilities == 0, 0.0, middle)


def _count_above(steps: FloatArray, levels: FloatArray) -> IntArray:
    """How many of each row's falling steps lie above each level, by bisection."""
    n, k = steps.shape
    count = np.zeros((n, levels.shape[1]), dtype=np.int64)
    for power in reversed(range(k.bit_length())):
        trial = np.minimum(count + (1 << power), k)
        count = np.where(np.take_along_axis(steps, trial - 1, axis=1) > levels, trial, count)
    return count


def _starting_at(value: float, steps: FloatArray) -> FloatArray:
    return np.concatenate([np.full((len(steps), 1), value), steps], axis=1)
