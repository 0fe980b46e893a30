"""The statistic behind `standardize`: predicted curves, averaged over a population."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import listing
from ..curves import SurvivalCurves
from ..curves.step import StepDistributions
from ..data.units import Draw
from ..inference import CoefficientResults
from ..numerics.weighting import quantile_positions
from ..results import Results
from .delta import delta_variance
from .intervals import Estimates
from .population import Population
from .profiles import Profiles, evaluate, survival_and_rmst

_BLOCK_CELLS = 1 << 22
_REPRESENTATIVES = 2000
_REPRESENTATIVES_OF_STATES = 500
"""Each one's incidence is an integral, which is taken again for every coefficient."""
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Averages:
    """The statistic, by quantity, group and time. `profiles` is the population, once a group.

    The quantities are survival, its difference from the group `base`, the restricted mean, its
    difference, and the log risk ratio. With a cause, survival is one minus its incidence.
    """

    profiles: Profiles
    population: Population
    base: int
    times: FloatArray
    start: float

    @property
    def groups(self) -> int:
        return len(self.profiles.table) // len(self.population.table)

    def __call__(self, fit: Results, draw: Draw | None) -> FloatArray:
        weights, chosen = self.population.weights_in(draw), None
        if not weights.all():
            chosen = np.flatnonzero(np.tile(weights, self.groups))
            weights = weights[weights > 0]
        self.profiles.check_estimable(fit, chosen, curves=True)
        everyone = self.profiles.curves(fit, chosen)
        both = partial(survival_and_rmst, start=self.start)
        survival, rmst = self._average(everyone, weights, both, self.times).swapaxes(0, 1)
        log_risk = np.log(np.where(survival < 1 - _ROUNDING, 1 - survival, np.nan))
        return self._with_differences(survival, rmst, log_risk)

    def coefficient_variance(self, fit: Results, estimate: FloatArray) -> FloatArray:
        """What the averages owe to the fit's coefficients, by the delta method."""
        few = self._thinned(fit)
        everyone = few.profiles.curves(fit).distributions
        if not (everyone.has_gradients and isinstance(fit, CoefficientResults)):
            return delta_variance(fit, few)
        size, weights = len(few.population.table), few.population.weights
        groups = (everyone.take(slice(g * size, (g + 1) * size)) for g in range(self.groups))
        survival, rmst = np.stack([own.mean_gradients(weights, self.times) for own in groups], 1)
        gradients = self._linearised(survival, rmst, estimate[0][..., None])
        return np.sum(gradients @ fit.covariance * gradients, axis=-1)

    def _thinned(self, fit: Results) -> "Averages":
        """Over people at evenly spaced quantiles of risk, who are enough to find a gradient."""
        count = _REPRESENTATIVES if self.profiles.cause is None else _REPRESENTATIVES_OF_STATES
        if self.population.size <= count:
            return self
        people, weights = self.population.table, self.population.weights
        risk = evaluate(self.profiles.curves(fit), "cumhaz", self.times.max(keepdims=True), 0)
        order = np.argsort(risk.reshape(self.groups, -1).sum(axis=0), kind="stable")
        shares = (np.arange(count) + 0.5) / count
        chosen, counts = np.unique(
            order[quantile_positions(weights[order], shares)], return_counts=True
        )
        profiles = self.profiles.take(
            np.add.outer(np.arange(self.groups) * len(people), chosen).ravel()
        )
        few = Population(people.take(chosen), counts.astype(float), count, "")
        return replace(self, profiles=profiles, population=few)

    def sampling_variance(self, fit: Results, estimate: FloatArray) -> FloatArray | float:
        """What the averages owe to the population's being a sample, were the model known."""
        if self.population.sample is None:
            return 0.0
        curves, size = self.profiles.curves(fit), len(self.population.table)
        variances, step = [], max(1, _BLOCK_CELLS // len(curves) // 5)
        for begin in range(0, len(self.times), step):
            times, means = self.times[begin : begin + step], estimate[0, :, begin : begin + step]
            both = survival_and_rmst(curves, times, self.start).reshape(-1, size, 2, len(times))
            survival, rmst = both.transpose(2, 0, 3, 1)
            each = self._linearised(survival, rmst, means[..., None])
            variances.append(self.population.variance_of_mean(each))
        return np.concatenate(variances, axis=-1)

    def curves(self, fit: Results, times: FloatArray) -> FloatArray:
        """Each group's survival at other `times`, with NaN where it is unknown."""
        lines = self._average(
            self.profiles.curves(fit),
            self.population.weights,
            lambda curves, grid: curves.evaluate("survival", grid[None, :]),
            times,
        )
        return np.where(_unknown(self._unfollowed(fit, times), lines), np.nan, lines)

    def _unfollowed(self, fit: Results, times: FloatArray) -> FloatArray:
        """By group and time, the share of people whose stratum's curve has ended before others'."""
        everyone = replace(self.profiles, given=None).curves(fit).distributions
        weights = self.population.weights
        shares = np.zeros((self.groups, len(times)))
        if isinstance(everyone, StepDistributions) and np.ndim(everyone.follow_up_end):
            ends, order = np.reshape(everyone.follow_up_end, (self.groups, -1)), np.argsort(times)
            for share, end in zip(shares, ends, strict=True):
                early = end < fit.max_time
                first = np.searchsorted(times[order], end[early], side="right")
                share[order] = np.bincount(first, weights[early], len(times) + 1).cumsum()[:-1]
        return shares / weights.sum()

    def blank_unfollowed(self, fit: Results, found: Estimates, names: list[str]) -> None:
        """A curve that is carried forward would feign a benefit for the group followed least."""
        shares = self._unfollowed(fit, self.times)
        unknown = _unknown(shares, found.estimate[0])
        blank = np.where(unknown, np.nan, 0.0)
        found.blank(np.isnan(self._with_differences(blank, blank, blank)))
        if unknown.any():
            short = [name for name, own in zip(names, unknown, strict=True) if own.any()]
            found.about["notes"].append(f"NaN: the follow-up of {listing(short)} has ended.")
        if (carried := shares[shares <= 0.5].max(initial=0.0)) > 0:
            found.about["notes"].append(
                f"Up to {100 * carried:.2g}% of the population are in strata whose follow-up has "
                "ended. Their curves are carried forward, which overstates survival."
            )

    def _average(
        self,
        everyone: SurvivalCurves,
        weights: FloatArray,
        quantity: Callable[[SurvivalCurves, FloatArray], FloatArray],
        times: FloatArray,
    ) -> FloatArray:
        """Each group's mean of the `quantity`, without ever holding subjects by times."""
        size, step = len(weights), max(1, _BLOCK_CELLS // len(times) // 2)

        def total(group: int, begin: int) -> FloatArray:
            part, first = weights[begin : begin + step], group * size + begin
            # Not a matrix product, whose rounding depends on the number of threads.
            return np.einsum("i,i...", part, quantity(everyone[first : first + len(part)], times))

        starts = range(0, size, step)
        totals = [sum(total(group, begin) for begin in starts) for group in range(self.groups)]
        return np.array(totals) / weights.sum()

    def _with_differences(
        self, survival: FloatArray, rmst: FloatArray, log_risk: FloatArray
    ) -> FloatArray:
        survival_gain, rmst_gain, log_ratio = (v - v[self.base] for v in (survival, rmst, log_risk))
        return np.stack([survival, survival_gain, rmst, rmst_gain, log_ratio])

    def _linearised(self, survival: FloatArray, rmst: FloatArray, at: FloatArray) -> FloatArray:
        """The changes in all the quantities that go with these, where survival is `at`."""
        return self._with_differences(survival, rmst, survival / np.where(at < 1, at - 1, np.nan))


def _unknown(unfollowed: FloatArray, survival: FloatArray) -> BoolArray:
    """Where most of a group is no longer followed, unless its curve has all but run out."""
    return (unfollowed > 0.5) & (survival > 0.01)
