"""The standard error of a predicted curve, from the baseline's and the coefficients' (Tsiatis)."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, HazregWarning
from ...curves.proportional import ProportionalDistributions
from ...numerics.compiled import VECTOR_MATH, kernel_with

_CELLS = 1 << 18
_TOLERABLE = 1.2  # A 95% band then still covers 92%.


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxDistributions(ProportionalDistributions):
    x: FloatArray
    means: FloatArray
    covariance: FloatArray
    baseline_variance: FloatArray
    baseline_slopes: FloatArray | None
    understatement: float = 1.0
    """Under sampling weights, about how many times `baseline_variance` the true variance is."""

    @property
    def has_errors(self) -> bool:
        return 1 / _TOLERABLE < self.understatement < _TOLERABLE

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(super().take(subjects), x=self.x[subjects])

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        if self.baseline_slopes is None:
            raise HazregError(
                "A saved Cox model has no confidence bands, because what they need would reveal "
                "patients' covariates. Fit it to the data again with fit.refit(data)."
            )
        if not self.has_errors:
            warnings.warn(
                "These are R's bands, which take weights for counts of subjects. With these "
                f"sampling weights the baseline's error is about {self.understatement**0.5:.2g} "
                "times what they allow for. Use hazreg.confidence_bands(fit, newdata, times).",
                HazregWarning,
                stacklevel=2,
            )
        steps = self._step_at(times)
        variance = np.empty((len(self), times.shape[1]))
        count = max(1, _CELLS // max(times.shape[1] * len(self.means), 1))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(self), count):
                rows = slice(start, start + count)
                x, at = self.x[rows] - self.means, steps[rows] if len(steps) > 1 else steps
                slopes = self.baseline_slopes[at.ravel()]
                own, shared = np.ascontiguousarray(x), np.ascontiguousarray(slopes)
                own_v, shared_v = own @ self.covariance, shared @ self.covariance
                _spread(self.baseline.cumhaz[at], own, own_v, shared, shared_v, variance[rows])
            variance += self.baseline_variance[steps]
            return np.sqrt(variance) * self._risk


@kernel_with(fastmath=VECTOR_MATH)
def _spread(
    cumhaz: FloatArray,
    x: FloatArray,
    x_v: FloatArray,
    slopes: FloatArray,
    slopes_v: FloatArray,
    out: FloatArray,
) -> None:
    """g V g' for each subject and time, where g = cumhaz * x + slopes, given each part times V.

    `cumhaz` may have one row for all subjects, and `slopes` has a row for each of its cells.
    """
    for i in range(len(x)):
        own = i if len(cumhaz) > 1 else 0
        for t in range(out.shape[1]):
            scale, cell, total = cumhaz[own, t], own * out.shape[1] + t, 0.0
            for j in range(x.shape[1]):
                gradient = scale * x[i, j] + slopes[cell, j]
                total += gradient * (scale * x_v[i, j] + slopes_v[cell, j])
            out[i, t] = total
