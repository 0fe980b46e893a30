"""Regression standardisation: everyone's predicted curve in each group, averaged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import BoolArray, FloatArray
from ..curves import Distributions, SurvivalCurves
from ..curves.step import StepDistributions
from ..errors import HazregError, listing
from ..inference import CoefficientResults
from ..notes import html_with_notes, with_notes
from ..refitting import Bootstrap
from ..results import Results, check_model
from . import intervals
from .intervals import Estimates, Limits, Request
from .population import Population, read_population
from .profiles import (
    Profiles,
    check_covariate,
    columns_of,
    distinct_values,
    label,
    training_table,
)
from .ratios import checked_times
from .table import EffectTable, effect_table

MAX_GROUPS = 50
_BLOCK_CELLS = 1 << 22
_TITLES = {
    "survival": "Standardised survival",
    "difference": "Difference in survival",
    "rmst": "Restricted mean survival time",
    "rmst_difference": "Difference in restricted mean",
}


@dataclass(frozen=True, eq=False, repr=False)
class Standardized:
    """What `standardize` returns: four tables of group, time, estimate, lower and upper."""

    survival: EffectTable
    """The average survival, were everyone in the group."""
    difference: EffectTable
    """Each group's survival less that of `reference`."""
    rmst: EffectTable
    """The area under the group's curve up to each time."""
    rmst_difference: EffectTable
    """Each group's restricted mean less that of `reference`."""
    reference: Any
    _averages: "_Averages"
    _fit: Results

    @property
    def table(self) -> pd.DataFrame:
        """All four tables in one, told apart by the column `quantity`."""
        parts = {name: pd.DataFrame(getattr(self, name)) for name in _TITLES}
        return pd.concat(parts, names=["quantity", None]).reset_index(0).reset_index(drop=True)

    def plot(self, ax: Any = None) -> Any:
        """Draw each group's whole curve, with the intervals, on `ax` or a new figure.

        Returns the axes. Each of the four tables has a `plot` of its own.
        """
        from ..plots.effects import plot_estimates

        everyone = self._averages.profiles.distributions(self._fit)
        end, jumps = self.survival["time"].max(), everyone.jump_times
        grid = np.linspace(0, end, 301)
        if jumps is not None and np.count_nonzero(jumps <= end) < 1000:
            grid = np.unique([0, *jumps[jumps <= end], end])
        lines = _average(everyone, self._averages.population.weights, "survival", grid)
        lines[_unknown(self._averages.unfollowed(self._fit, grid), lines)] = np.nan
        return plot_estimates(
            self.survival, ax=ax, lines=(grid, lines), **self.survival.attrs["plot"]
        )

    def __repr__(self) -> str:
        parts = [
            f"{title}\n{table.to_string(index=False, max_rows=30)}"
            for title, table in self._parts()
        ]
        return with_notes("\n\n".join(parts), self.survival.attrs["notes"])

    def _repr_html_(self) -> str:
        parts = [
            f"<h4>{title}</h4>{table.to_html(index=False, max_rows=30)}"
            for title, table in self._parts()
        ]
        return html_with_notes("".join(parts), self.survival.attrs["notes"])

    def _parts(self) -> list[tuple[str, pd.DataFrame]]:
        return [(title, getattr(self, name)) for name, title in _TITLES.items()]


def standardize(
    fit: Results,
    data: Any = None,
    by: str | None = None,
    times: ArrayLike | None = None,
    *,
    values: Any = None,
    reference: Any = None,
    weights: Any = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    id: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Standardized:
    """Covariate-adjusted survival in each group, with differences in survival and restricted mean.

    Everyone in `data` is put in one group after another, and their predicted curves are averaged.

    Args:
        fit: Any fitted model.
        data: The population to average over; by default the training rows. The training rows are
            resampled along with the fit, and any others are taken as fixed.
        by: The covariate that defines the groups, such as the treatment.
        times: The times of survival, which are also the horizons of the restricted means. By
            default 50 that span the follow-up.
        values: The values of `by` to compare. By default all that occur in training.
        reference: The value from which differences are taken. By default the first.
        weights: A column or an array that weights the rows of `data`. By default the fit's own.
        interval: As for `hazard_ratio`, except that only `hare` has Wald intervals here.
        resamples, seed, alpha, id, n_jobs, progress: As for `hazard_ratio`.
    """
    check_model(fit, "standardize")
    by = check_covariate(fit, by, "by")
    grid = np.linspace(0, fit.max_time, 50) if times is None else checked_times(times)
    groups, reference = _groups(fit, data, by, values, reference)
    population = read_population(fit, data, by, groups[0], weights, id)
    size, base = len(population.table), groups.index(reference)
    copies = population.table.take(np.tile(np.arange(size), len(groups)))
    copies = copies.reset_index(drop=True).assign(**{by: pd.Index(groups).repeat(size)})
    profiles = Profiles.of(fit, copies)
    differing = profiles.differing_columns(len(groups))
    averages = _Averages(profiles, population, base, grid)

    def wald(estimate: FloatArray) -> Limits:
        assert isinstance(fit, CoefficientResults)
        variance = intervals.delta_variance(fit, averages) + averages.sampling_variance(fit)
        lower, upper = intervals.wald_limits(estimate, variance, alpha, "plain")
        most = np.stack([np.ones_like(grid), grid]).repeat(2, axis=0)[:, None, :]
        least = most * np.array([0, -1, 0, -1])[:, None, None]
        return np.maximum(lower, least), np.minimum(upper, most)

    steps = profiles.distributions(fit).jump_times is not None
    has_wald = isinstance(fit, CoefficientResults) and not steps
    # `id` has also picked the population. Clusters that hold whole subjects are still drawn whole.
    resampled_by = None if interval == "wald" or population.in_own_clusters else id
    request = Request(interval, resamples, seed, alpha, resampled_by, n_jobs, progress)
    found = intervals.with_intervals(fit, averages, request, wald if has_wald else None, differing)
    others = [g for g in range(len(groups)) if g != base]
    found.about["notes"][:0] = [population.note, f"Differences are from {by} = {label(reference)}."]
    if others and grid.max() > 0:
        intervals.note_if_merged(fit, found, differing)
        intervals.note_if_dropped(fit, found, 0.0, (1, others))
    intervals.note_if_beyond_follow_up(fit, found, grid)
    averages.blank_unfollowed(fit, found, [f"{by} = {label(group)}" for group in groups])

    name = f"{by} value" if by in ("time", "quantity", *found.columns()) else by
    tables = {}
    for number, (quantity, title) in enumerate(_TITLES.items()):
        contrast = quantity.endswith("difference")
        shown = others if contrast else list(range(len(groups)))
        labels = {
            name: pd.Index(groups)[shown].repeat(len(grid)),
            "time": np.tile(grid, len(shown)),
        }
        tables[quantity] = effect_table(
            labels | found.columns((number, shown)),
            pd.RangeIndex(len(shown) * len(grid)),
            found.about,
            x="time",
            by=name,
            ylabel=title,
            title=f"Against {by} = {label(reference)}" if contrast else None,
            null=0.0 if contrast else None,
            steps=steps and number < 2,
            probability=number == 0,
        )
    return Standardized(**tables, reference=reference, _averages=averages, _fit=fit)


@dataclass(frozen=True, eq=False)
class _Averages:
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

    def unfollowed(self, fit: Results, times: FloatArray) -> FloatArray:
        """By group and time, the share of people whose stratum's curve has ended before others'."""
        everyone, weights = self.profiles.distributions(fit), self.population.weights
        shares = np.zeros((self.groups, len(times)))
        if isinstance(everyone, StepDistributions) and np.ndim(everyone.follow_up_end):
            ends = np.reshape(everyone.follow_up_end, (self.groups, -1))
            for share, end in zip(shares, ends, strict=True):
                order, early = np.argsort(times), end < fit.max_time
                first = np.searchsorted(times[order], end[early], side="right")
                share[order] = np.bincount(first, weights[early], len(times) + 1).cumsum()[:-1]
        return shares / weights.sum()

    def blank_unfollowed(self, fit: Results, found: Estimates, names: list[str]) -> None:
        """A curve that is carried forward would feign a benefit for the group followed least."""
        shares = self.unfollowed(fit, self.times)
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


def _groups(fit: Results, data: Any, by: str, values: Any, reference: Any) -> tuple[list[Any], Any]:
    if values is None:
        saved = fit.training is None and data is not None
        table = columns_of(data, [by]) if saved else training_table(fit)
        values = distinct_values(fit.design, table[by])
    groups = list(dict.fromkeys(values if pd.api.types.is_list_like(values) else [values]))
    if not 0 < len(groups) <= MAX_GROUPS:
        raise HazregError(
            f"{by} has {len(groups):,} values, and from 1 to {MAX_GROUPS} can be compared. "
            "Choose them, as in values=[50, 70]."
        )
    if reference is not None and (pd.api.types.is_list_like(reference) or reference not in groups):
        raise HazregError(f"reference must be one of {listing(groups, 20)}, not {reference!r}.")
    return groups, groups[0 if reference is None else groups.index(reference)]
