"""Regression standardisation: everyone's predicted curve in each group, averaged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import FloatArray
from ..core.errors import HazregError, listing
from ..inference import CoefficientResults
from ..report.notes import html_with_notes, with_notes
from ..results import Results, check_model
from . import intervals, selection
from .averages import Averages
from .intervals import Limits, Request
from .population import read_population
from .profiles import Profiles, check_covariate, columns_of, label
from .ratios import checked_times
from .table import EffectTable, effect_table
from .typical import distinct_values, training_table

MAX_GROUPS = 50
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
    _averages: Averages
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
        lines = self._averages.curves(self._fit, grid)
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
    averages = Averages(profiles, population, base, grid)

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
        selection.note_if_merged(fit, found, differing)
        selection.note_if_dropped(fit, found, 0.0, (1, others))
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
