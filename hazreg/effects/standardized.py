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
from . import intervals
from .averages import Averages
from .intervals import Estimates, Limits, Request
from .pooling import across_imputations
from .population import given_population, training_population
from .profiles import Profiles, check_covariate, columns_of, label, time_grid
from .selection import selection_notes
from .subjects import declared, has_matched_sets, require_fixed_covariates
from .table import EffectTable, effect_table
from .typical import distinct_values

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
    """The area under the group's curve from its start up to each time."""
    rmst_difference: EffectTable
    """Each group's restricted mean less that of `reference`."""
    reference: Any
    _averages: dict[Results, Averages]
    """Those of the fit, or of the fit to each imputation."""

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

        fit, averages = next(iter(self._averages.items()))
        everyone = averages.profiles.curves(fit).distributions
        start, end = averages.start, self.survival["time"].max()
        grid, jumps = np.linspace(start, end, 301), everyone.jump_times
        if jumps is not None and len(jumps := jumps[(start < jumps) & (jumps <= end)]) < 1000:
            grid = np.unique([start, *jumps, end])
        lines = np.mean([own.curves(one, grid) for one, own in self._averages.items()], axis=0)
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
    given: float | None = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Standardized:
    """Covariate-adjusted survival in each group, with differences in survival and restricted mean.

    Everyone in `data` is put in one group after another, and their predicted curves are averaged.

    Args:
        fit: Any fitted model whose covariates are fixed at entry.
        data: The population to average over. By default it is the training subjects, who are
            resampled along with the fit. A table is a fixed population of its own.
        by: The covariate that defines the groups, such as the treatment.
        times: The times of survival, which are also the horizons of the restricted means. By
            default 50 that span the follow-up.
        values: The values of `by` to compare. By default all that occur in training.
        reference: The value from which differences are taken. By default the first.
        given: A time that everyone is taken to have outlived. Curves and restricted means start
            then, or by default at the first entry.
        interval: As for `hazard_ratio`, except that step curves have no Wald intervals here.
        weights, weight_type: The weights of the population, which leave the fit as it is. By
            default the fit's own, or for a table the column from which the fit read them.
        id: The subject of each (start, stop] row of the training data, and of `data`.
        resamples, seed, alpha, cluster, n_jobs, progress: As for `hazard_ratio`.

    Returns:
        A `Standardized`, with the tables `survival`, `difference`, `rmst` and `rmst_difference`.

    Example:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ hormon + nodes", hazreg.datasets.load("gbsg"))
        >>> adjusted = hazreg.standardize(fit, by="hormon", times=[1825], resamples=0)
        >>> adjusted.difference["estimate"].round(2).tolist()
        [0.12]

    References:
        Makuch (1982), Adjusted survival curve estimation using covariates. Journal of Chronic
        Diseases 35.
    """
    check_model(fit, "standardize")
    # With a table, `id` concerns the training rows only if the fit does not know its subjects.
    needs_id = data is None or (fit.training is not None and not fit.training.units.identified)
    needs_id |= fit.training is not None and fit.training.y.entry is None
    units = {"id": id if needs_id else None, "cluster": cluster}
    units |= {"weight_type": weight_type} if weights is None else {}
    fit = declared(fit, "standardize", interval, **units)
    require_fixed_covariates("standardize", fit.changing, fit.training)
    by = check_covariate(fit, by, "by")
    grid, start = time_grid(fit, times, given, 50)
    groups, reference = _groups(fit, data, by, values, reference)
    base, each = groups.index(reference), dict[Results, Averages]()
    for one in fit.imputed_fits:  # The training subjects have that imputation's covariates.
        if data is None:
            population = training_population(one, weights, weight_type)
        else:
            population = given_population(one, data, {by: groups[0]}, weights, weight_type, id)
        size = len(population.table)
        copies = population.table.take(np.tile(np.arange(size), len(groups)))
        copies = copies.reset_index(drop=True).assign(**{by: pd.Index(groups).repeat(size)})
        averages = each[one] = Averages(
            Profiles.of(one, copies, given), population, base, grid, start
        )
    request = Request(interval, resamples, seed, alpha, n_jobs, progress)
    found = across_imputations(fit, request, lambda one, own: _of_fit(each[one], one, own), "plain")
    most = np.stack([np.ones_like(grid), np.maximum(grid - start, 0)]).repeat(2, axis=0)[:, None]
    np.maximum(found.lower, most * np.array([0, -1, 0, -1])[:, None, None], out=found.lower)
    np.minimum(found.upper, most, out=found.upper)
    differing = averages.profiles.differing_columns(len(groups))
    steps = averages.profiles.curves(one).distributions.jump_times is not None
    others = [g for g in range(len(groups)) if g != base]
    notes = found.about["notes"]
    notes[:0] = [population.note, f"Differences are from {by} = {label(reference)}."]
    if start > 0:
        notes.append(f"Curves and restricted means start at time {start:g}, with everyone alive.")
    if has_matched_sets(fit):
        notes.append(
            "Each stratum's curve rests on a few subjects, which overstates survival and "
            "understates differences. For matched sets, fit cluster() in place of strata()."
        )
    differences = np.stack([found.estimate, found.lower, found.upper])[:, 1, others]
    notes += selection_notes(fit, differing, differences[..., grid > start])
    intervals.note_if_beyond_follow_up(fit, found, grid)
    averages.blank_unfollowed(one, found, [f"{by} = {label(group)}" for group in groups])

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
    return Standardized(**tables, reference=reference, _averages=each)


def _of_fit(averages: Averages, fit: Results, request: Request) -> Estimates:
    def wald(estimate: FloatArray) -> Limits:
        variance = intervals.delta_variance(fit, averages.thinned(fit))
        variance += averages.sampling_variance(fit)
        return intervals.wald_limits(estimate, variance, request.alpha, "plain")

    steps = averages.profiles.curves(fit).distributions.jump_times is not None
    has_wald = isinstance(fit, CoefficientResults) and not steps
    keep = averages.profiles.differing_columns(averages.groups)
    return intervals.with_intervals(fit, averages, request, wald if has_wald else None, keep)


def _groups(fit: Results, data: Any, by: str, values: Any, reference: Any) -> tuple[list[Any], Any]:
    if values is None:
        saved = fit.training is None and data is not None
        table = columns_of(data, [by]) if saved else fit.model_frame().table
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
