"""Aalen-Johansen curves as distributions: curves for each group, and a group for each subject."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...curves.transitions import TransitionHazards
from .aalen_johansen import StateEstimates
from .lookup import value_at


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupStates(TransitionHazards):
    """The fitted probabilities are looked up. Only other processes are computed from hazards."""

    estimates: StateEstimates
    group: IntArray

    def take(self, subjects: slice | IntArray) -> Self:
        taken = replace(super().take(subjects), group=self.group[subjects])
        vars(taken)["jump_times"] = self.jump_times
        return taken

    @property
    def setup_cost(self) -> int:
        return 1 << 21

    @property
    def has_errors(self) -> bool:
        """Whether this is the fitted process: it starts as that did, and loses no transition."""
        return not self.after_start and not set(self.absorbing) & set(self.space.origins)

    @property
    def clusters(self) -> FloatArray | None:
        counts = self.estimates.clusters
        return None if counts is None else counts[self.group, None]

    def occupancy(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        if not self.has_errors:
            return super().occupancy(times)
        fitted = self.estimates
        pairs = zip(fitted.probability, fitted.initial, strict=True)
        probability = np.stack([self._at(row, times, first) for row, first in pairs], axis=2)
        spent = np.stack([self._at(row, times, 0.0) for row in fitted.time_spent], axis=2)
        rest = np.maximum(times - self._at(fitted.steps.time, times, self.start), 0.0)
        return probability, spent + probability * rest[:, :, None]

    def probability_se(self, state: int, times: FloatArray) -> FloatArray:
        if not self.has_errors:
            return super().probability_se(state, times)
        return self._at(self.estimates.se[state], times, self.estimates.initial_se[state])

    def _at(self, values: FloatArray, times: FloatArray, initial: float | FloatArray) -> FloatArray:
        return value_at(self.estimates.steps, values, times, initial, self.group)
