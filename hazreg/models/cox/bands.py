"""The standard error of a predicted curve, from the baseline's and the coefficients' (Tsiatis)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...arrays import FloatArray, IntArray
from ...curves.proportional import ProportionalDistributions

_CELLS = 1 << 20


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxDistributions(ProportionalDistributions):
    x: FloatArray
    means: FloatArray
    covariance: FloatArray
    baseline_variance: FloatArray
    baseline_slopes: FloatArray

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(super().take(subjects), x=self.x[subjects])

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        steps = np.broadcast_to(self._step_at(times), (len(self), times.shape[1]))
        variance = self.baseline_variance[steps]
        count = max(1, _CELLS // max(steps.shape[1] * len(self.means), 1))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(self), count):
                rows = slice(start, start + count)
                x, at = self.x[rows, None, :] - self.means, steps[rows]
                gradient = x * self.baseline.cumhaz[at, None] + self.baseline_slopes[at]
                gradient = gradient.reshape(at.size, -1)
                spread = np.einsum("ij,ij->i", gradient @ self.covariance, gradient)
                variance[rows] += spread.reshape(at.shape)
            return np.sqrt(variance) * self._risk
