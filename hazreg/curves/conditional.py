"""The distribution of T given T > start. Time is still measured from the original origin."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..numerics.bisection import bisect
from .distributions import Distributions, just_after_zero
from .mixture import Mixture
from .spline import SplineHazards
from .step import StepDistributions

_RARE = 1e-3
"""Below this chance of reaching the start, the base's quantiles and areas have too few digits."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_PANELS = np.concatenate([[0.0], 2.0 ** np.arange(-4, 40, 0.5)])


def conditional(base: Distributions, starts: FloatArray) -> Distributions:
    """`starts` is a column with each subject's own, which it has some chance of outliving."""
    if isinstance(base, SplineHazards):
        return base.given(starts)
    if isinstance(base, Mixture):
        parts = tuple(conditional(component, starts) for component in base.components)
        return Mixture(parts, base.weights_among_survivors(starts))
    if isinstance(base, _Given):
        return replace(base, starts=np.maximum(base.starts, starts))
    kind = Conditional if base.jump_times is None else ConditionalSteps
    return kind(base, starts)


@dataclass(frozen=True, eq=False)
class _Given(Distributions):
    base: Distributions
    starts: FloatArray

    def __len__(self) -> int:
        return len(self.base)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, base=self.base.take(subjects), starts=self.starts[subjects])

    @property
    def setup_cost(self) -> int:
        return self.base.setup_cost

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        return self.base.conditional_log_survival_se(times, self.starts)

    @property
    def conf_type(self) -> str:
        return self.base.conf_type

    @property
    def has_errors(self) -> bool:
        own = type(self.base).conditional_log_survival_se
        return own is not Distributions.conditional_log_survival_se

    def cumhaz(self, times: FloatArray) -> FloatArray:
        later = self.base.cumhaz(times) - self.base.cumhaz(self.starts)
        return np.where(times > self.starts, np.maximum(later, 0.0), 0.0)


class ConditionalSteps(_Given, StepDistributions):
    base: StepDistributions

    @property
    def jump_times(self) -> FloatArray:
        return self.base.jump_times

    @property
    def follow_up_end(self) -> FloatArray:
        return np.maximum(self.base.follow_up_end, self.starts[:, 0])

    def survival(self, times: FloatArray) -> FloatArray:
        reached = self.base.survival(self.starts)
        return np.where(
            times > self.starts, np.minimum(self.base.survival(times), reached) / reached, 1.0
        )

    def cumhaz_steps(self) -> FloatArray:
        return self.cumhaz(self.jump_times[None, :])

    def survival_steps(self) -> FloatArray:
        return self.survival(self.jump_times[None, :])


class Conditional(_Given):
    @property
    def width(self) -> int:
        return max(self.base.width, len(_PANELS))

    def hazard(self, times: FloatArray) -> FloatArray:
        return np.where(times >= self.starts, self.base.hazard(times), 0.0)

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        """The base's own, which under a frailty is not the ratio of its averaged hazards."""
        ratios = self.base.log_hazard_ratio(reference.base, times)
        return np.where(just_after_zero(times) >= self.starts, ratios, np.nan)

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        reached = self.base.survival(self.starts)
        times = np.maximum(self.base.quantile(1 - reached * (1 - probabilities)), self.starts)
        if len(rare := np.flatnonzero(reached < _RARE)):
            wanted = np.broadcast_to(probabilities, times.shape)[rare]
            times[rare] = np.where(wanted < 1, self.take(rare)._bisect(wanted), times[rare])
        return np.where(probabilities == 0, self.starts, times)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        later = np.maximum(horizons, self.starts)
        return np.minimum(horizons, self.starts) + self._area(self.base.rmst(later), later)

    def mean(self) -> FloatArray:
        whole = self.base.mean()[:, None]
        area = self._area(whole, np.full(whole.shape, np.inf))
        return np.where(np.isinf(whole), whole, self.starts + area)[:, 0]

    def _area(self, base_areas: FloatArray, horizons: FloatArray) -> FloatArray:
        """From the start to each horizon, given the base's areas from 0."""
        reached = self.base.survival(self.starts)
        areas = (base_areas - self.base.rmst(self.starts)) / np.maximum(reached, _RARE)
        if len(rare := np.flatnonzero(reached < _RARE)):
            areas[rare] = self.take(rare)._integrate(horizons[rare])
        return areas

    def _bisect(self, probabilities: FloatArray) -> FloatArray:
        """On the logarithm of the time since the start."""
        with np.errstate(divide="ignore"):
            target = -np.log1p(-probabilities)
        low, high = np.full(target.shape, -100.0), np.full(target.shape, 100.0)
        _, high = bisect(lambda log: self.cumhaz(self.starts + np.exp(log)) < target, low, high, 60)
        return np.where(high < 100, self.starts + np.exp(high), np.nan)

    def _integrate(self, horizons: FloatArray) -> FloatArray:
        """Gauss-Legendre, on panels that grow in proportion from a part of the median wait."""
        wait = self._bisect(np.full(self.starts.shape, 0.5)) - self.starts
        edges = self.starts + np.where(np.isnan(wait), self.starts, wait) * _PANELS
        areas = np.zeros(horizons.shape)
        for j in range(horizons.shape[1]):
            ends = np.minimum(edges, horizons[:, [j]])
            half = np.diff(ends) / 2
            for node, weight in zip(_NODES, _WEIGHTS, strict=True):
                heights = self.survival(ends[:, :-1] + half * (1 + node))
                areas[:, j] += weight * np.sum(half * heights, axis=1)
        return areas
