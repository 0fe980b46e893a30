"""The survival curves that a forest predicts for one kind of event."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...curves.step import StepDistributions, latest_tied, step_quantile
from .curve_kernels import PERIODS
from .trees import Trees
from .walk_kernels import Subjects


@dataclass(frozen=True, eq=False)
class ForestDistributions(StepDistributions):
    """The mean of the leaves' Kaplan-Meier curves, and that of their Nelson-Aalen curves.

    With late entrants, survival is the product-limit curve of the mean hazard. In a mean of curves,
    a tree would lose its say about later times by the chance of its first few deaths.
    """

    trees: Trees
    subjects: Subjects
    end: float
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.subjects.rows)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, subjects=self.subjects.take(subjects))

    @property
    def jump_times(self) -> FloatArray:
        return self.trees.times

    @property
    def setup_cost(self) -> int:
        return self.trees.setup_cost

    @property
    def follow_up_end(self) -> float:
        return self.end

    def cumhaz_steps(self) -> FloatArray:
        return self.trees.curves(self.subjects, False, self.n_jobs)[:, :, 0]

    def survival_steps(self) -> FloatArray:
        return self.trees.curves(self.subjects, True, self.n_jobs)[:, :, 0]

    def survival(self, times: FloatArray) -> FloatArray:
        few = len(times) == 1 and times.shape[1] < PERIODS
        if not few or self.trees.inherited is not None:
            return self.look_up(self.survival_steps(), times, 1.0)
        return self.trees.survival_at(self.subjects, latest_tied(times[0]), self.n_jobs)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        steps = self.survival_steps()
        found = step_quantile(self.jump_times, steps, probabilities, self.end)
        return np.where(np.isnan(steps[:, :1]), np.nan, found)  # Those rows are in every bag.
