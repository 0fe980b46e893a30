"""The statistic behind `standardize`: predicted curves, averaged over a population."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import listing
from ..curves import Distributions, SurvivalCurves
from ..curves.step import StepDistributions
from ..results import Results
from ..results.refitting import Bootstrap
from .intervals import Estimates
from .population import Population
from .profiles import Profiles

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Averages:
    """The statistic, by quantity, group and time. `profiles` is the population, once a group."""

    profiles: Profiles
    population: Population
    base: int
    times: FloatArray

    @property
    def groups(self) -> int:
        return len(self.profiles.table) // len(self.population.table)

    def __call__(self, fit: Results, sample: Bootstrap | None) -> FloatArray:
        weights, chosen = self.population.weights_in(sample), None
        if not weights.all():
            chosen = np.flatnonzero(np.tile(weights, self.groups))
            weights = weights[weights > 0]
        self.profiles.check_estimable(fit, chosen, curves=True)
        everyone = self.profiles.distributions(fit, chosen)
        return self._with_differences(
            *(_average(everyone, weights, name, self.times) for name in ("survival", "rmst"))
        )

    def sampling_variance(self, fit: Results) -> FloatArray | float:
        """What the averages owe to the population's being a sample, were the model known."""
        if self.population.positions is None:
            return 0.0
        curves, size = (
            SurvivalCurves.of(self.profiles.distributions(fit)),
            len(self.population.table),
        )
        variances = []
        for time in self.times:
            parts = (curves.evaluate(name, np.array([[time]])) for name in ("survival", "rmst"))
            each = self._with_differences(*(part.reshape(-1, size) for part in parts))
            variances.append(self.population.variance_of_mean(each))
        return np.stack(variances, axis=-1)

    def curves(self, fit: Results, times: FloatArray) -> FloatArray:
        """Each group's survival at other `times`, with NaN where it is unknown."""
        lines = _average(
            self.profiles.distributions(fit), self.population.weights, "survival", times
        )
        return np.where(_unknown(self._unfollowed(fit, times), lines), np.nan, lines)

    def _unfollowed(self, fit: Results, times: FloatArray) -> FloatArray:
        """By group and time, the share of people whose stratum's curve has ended before others'."""
        everyone, weights = self.profiles.distributions(fit), self.population.weights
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
        blank = self._with_differences(blank, blank)
        for name in ("estimate", "lower", "upper"):
            np.copyto(getattr(found, name), np.nan, where=np.isnan(blank))
        if unknown.any():
            short = [name for name, own in zip(names, unknown, strict=True) if own.any()]
            found.about["notes"].append(f"NaN: the follow-up of {listing(short)} has ended.")
        if (carried := shares[shares <= 0.5].max(initial=0.0)) > 0:
            found.about["notes"].append(
                f"Up to {100 * carried:.2g}% of the population are in strata whose follow-up has "
                "ended. Their curves are carried forward, which overstates survival."
            )

    def _with_differences(self, survival: FloatArray, rmst: FloatArray) -> FloatArray:
        return np.stack([survival, survival - survival[self.base], rmst, rmst - rmst[self.base]])


def _unknown(unfollowed: FloatArray, survival: FloatArray) -> BoolArray:
    """Where most of a group is no longer followed, unless its curve has all but run out."""
    return (unfollowed > 0.5) & (survival > 0.01)


def _average(
    everyone: Distributions, weights: FloatArray, quantity: str, times: FloatArray
) -> FloatArray:
    """A row per group and a column per time, without ever holding subjects by times."""
    size, step = len(weights), max(1, _BLOCK_CELLS // len(times))
    totals = np.zeros((len(everyone) // size, len(times)))
    for group, total in enumerate(totals):
        for start in range(0, size, step):
            part = weights[start : start + step]
            first = group * size + start
            block = SurvivalCurves.of(everyone.take(slice(first, first + len(part))))
            # Not a matrix product, whose rounding depends on the number of threads.
            total += np.einsum("i,ij->j", part, block.evaluate(quantity, times[None, :]))
    return totals / weights.sum()
