"""The state probabilities that a forest predicts under competing risks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...curves.states import StateDistributions
from ...curves.step import latest_tied
from ...data.outcomes import StateSpace
from .trees import Trees
from .walk_kernels import Subjects


@dataclass(frozen=True, eq=False)
class ForestIncidences(StateDistributions):
    """The mean of the leaves' Aalen-Johansen curves, and that of their Nelson-Aalen curves.

    With late entrants, the incidences are the Aalen-Johansen curves of the mean hazards.
    """

    space: StateSpace
    trees: Trees
    subjects: Subjects
    start: float
    end: float
    n_jobs: int | None
    state: int
    """The state that the subjects are in at `start`."""
    passed: int = 0
    """How many times of the grid they are known to have passed in it."""

    def __len__(self) -> int:
        return len(self.subjects.rows)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, subjects=self.subjects.take(subjects))

    def absorbed_in(self, states: Sequence[int]) -> Self:
        """Nobody leaves a cause in any case."""
        return replace(self, passed=len(self.trees.times)) if self.state in states else self

    def given(self, time: float, state: int) -> Self:
        start = max(time, self.start)
        passed = int(np.searchsorted(self.trees.times, latest_tied(start), "right"))
        return replace(self, start=start, state=state, passed=passed)

    @property
    def initial_states(self) -> tuple[int, ...]:
        return (self.state,)

    @property
    def jump_times(self) -> FloatArray:
        return self.trees.times[self.passed :]

    @property
    def follow_up_end(self) -> float:
        return self.end

    @property
    def width(self) -> int:
        return self.trees.width + len(self.space)

    @property
    def setup_cost(self) -> int:
        return self.trees.setup_cost

    def cumhaz(self, transition: int, times: FloatArray) -> FloatArray:
        cumhaz = self.trees.curves(self.subjects, False, self.n_jobs)[:, :, transition, None]
        return self._look_up(self._since_start(cumhaz), times)[:, :, 0]

    def state_probability(self, state: int, times: FloatArray) -> FloatArray:
        return self._by_state(self._look_up(self._incidences(), times), 1.0)[:, :, state]

    def occupancy(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        steps, corners = self._incidences(), np.append(self.start, self.jump_times)
        areas = np.zeros(steps.shape)
        np.cumsum(steps[:, :-1] * np.diff(corners[1:])[:, None], axis=1, out=areas[:, 1:])
        incidence, later = self._look_up(steps, times), np.maximum(times, self.start)
        rest = np.maximum(later - corners[self._steps_by(times)], 0.0)
        lost = self._look_up(areas, times) + incidence * rest[:, :, None]
        return self._by_state(incidence, 1.0), self._by_state(lost, later - self.start)

    def _incidences(self) -> FloatArray:
        """Subjects by `jump_times` by causes. NaN for whom the forest gives no chance to start."""
        steps = self.trees.curves(self.subjects, True, self.n_jobs)
        steps = 1 - steps if self.trees.causes == 1 else steps
        if self.state != self.space.origins[0]:
            return self._since_start(steps) * 0.0
        if not self.passed:
            return steps
        free = 1 - steps[:, self.passed - 1, None].sum(axis=2, keepdims=True)
        return self._since_start(steps) / np.where(free > 1e-12, free, np.nan)

    def _since_start(self, steps: FloatArray) -> FloatArray:
        return steps[:, self.passed :] - steps[:, self.passed - 1, None] if self.passed else steps

    def _steps_by(self, times: FloatArray) -> IntArray:
        return np.searchsorted(self.jump_times, latest_tied(times), "right")

    def _look_up(self, steps: FloatArray, times: FloatArray) -> FloatArray:
        taken = self._steps_by(times)
        if not steps.shape[1]:
            return np.zeros((len(steps), times.shape[1], steps.shape[2]))
        if len(times) == 1:  # Whole columns are several times quicker to take.
            values = steps.take(taken[0] - 1, axis=1)
        else:
            values = steps[np.arange(len(steps))[:, None], taken - 1]
        values *= (taken > 0)[:, :, None]
        return values

    def _by_state(self, by_cause: FloatArray, whole: FloatArray | float) -> FloatArray:
        """Give each state its part of `whole`. What the causes leave is the first state's."""
        parts = np.zeros((len(self.space), *by_cause.shape[:2]))
        rest = whole + parts[0]
        for cause, state in enumerate(self.space.destinations):
            parts[state] = np.minimum(by_cause[:, :, cause], rest)
            rest -= parts[state]
        parts[self.state] += rest
        return np.moveaxis(parts, 0, 2)
