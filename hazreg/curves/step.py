"""Step curves: right-continuous, never interpolated, and carried forward after the last jump."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..core.timefix import TIE_TOLERANCE
from ..numerics.compiled import kernel
from .distributions import Distributions

FLAT_TOLERANCE = float(np.sqrt(np.finfo(float).eps))
"""A step this close to 1 - p counts as lying exactly there, as in R's quantile.survfit."""
_ROUNDING = TIE_TOLERANCE / 16
"""Times are tied within TIE_TOLERANCE of their mean, so this share of a time passes no gap."""


def latest_tied(times: Any) -> Any:
    """The latest times that equal `times` but for rounding. A step up to there has been taken."""
    return times * (1 + _ROUNDING)


def earliest_tied(times: Any) -> Any:
    """The earliest such times. A row that ends from then on is still at risk."""
    return times * (1 - _ROUNDING)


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
        passed = np.searchsorted(self.jump_times, latest_tied(times), side="right")
        if not steps.shape[1]:
            return np.full((len(steps), times.shape[1]), before)
        if len(times) == 1:  # Whole columns are several times quicker to take.
            values = steps.take(passed[0] - 1, axis=1)
        else:
            values = np.take_along_axis(steps, passed - 1, axis=1)
        np.copyto(values, before, where=passed == 0)
        return values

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
        steps = np.ascontiguousarray(self.survival_steps())
        return _areas(np.append(0.0, self.jump_times), steps, np.array(horizons, order="C"))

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
    if not len(times):
        return np.where(probabilities == 0, 0.0, np.full(reached.shape, np.nan))
    start = np.where(reached < len(times), times.take(reached, mode="clip"), np.nan)
    middle = (start + np.where(left < len(times), times.take(left, mode="clip"), end)) / 2
    return np.where(probabilities == 0, 0.0, middle)


@kernel
def _count_above(steps: FloatArray, levels: FloatArray) -> IntArray:
    """How many of each row's falling steps lie above each level, by bisection."""
    counts = np.empty((len(steps), levels.shape[1]), dtype=np.int64)
    for i in range(len(steps)):
        for j in range(levels.shape[1]):
            level, low, size = levels[i if len(levels) > 1 else 0, j], 0, steps.shape[1]
            while size > 0:
                half = size // 2
                low += (size - half) * (steps[i, low + half] > level)
                size = half
            counts[i, j] = low
    return counts


@kernel
def _areas(corners: FloatArray, steps: FloatArray, horizons: FloatArray) -> FloatArray:
    """The area up to each horizon, under curves that start at 1 and step at each later corner."""
    areas, so_far = np.empty((len(steps), horizons.shape[1])), np.zeros(len(corners))
    for i in range(len(steps)):
        total, height = 0.0, 1.0
        for k in range(steps.shape[1]):
            total += height * (corners[k + 1] - corners[k])
            so_far[k + 1], height = total, steps[i, k]
        for j in range(horizons.shape[1]):
            horizon = horizons[i if len(horizons) > 1 else 0, j]
            k = np.searchsorted(corners, horizon, "right") - 1
            areas[i, j] = so_far[k] + (steps[i, k - 1] if k else 1.0) * (horizon - corners[k])
    return areas
