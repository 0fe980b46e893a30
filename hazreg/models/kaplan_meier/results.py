"""What `survfit` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, listing, suggestion, warn
from ...curves import as_times
from ...curves.bands import survival_interval
from ...curves.step import earliest_tied
from ...data.units import are_whole
from ...formula import Rows
from ...numerics.product_limit import ProductLimit, Timeline
from ...numerics.significance import normal_quantile
from ...plots import kaplan_meier as plots
from ...report.summary import Summary
from ...results import Results
from ...results.robust import independence_notes
from . import lookup, means, tables
from .curves import Estimates, GroupDistributions
from .groups import group_labels, match_groups
from .variance import area_influence

_MAX_SUMMARY_GROUPS = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KaplanMeierResults(Results):
    """A curve for each group. `predict` gives each row the curve of its group."""

    model_name = "survfit"

    estimates: Estimates
    entries: ProductLimit | None
    """With delayed entry, steps whose `at_risk` is the weight that enters then or later."""
    group_levels: IntArray
    """For each group, its level of each variable, and then its stratum if the formula has any."""
    group_sizes: IntArray
    """The number of subjects in each group."""

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The labels of the curves, such as ``sex=1``. A single curve is called ``all``."""
        return group_labels(self.design, self.group_levels)

    @property
    def robust(self) -> bool:
        """Whether the standard errors come from the infinitesimal jackknife."""
        return self.estimates.robust_log_variance is not None

    def distributions(self, rows: Rows) -> GroupDistributions:
        group = match_groups(self.design, self.group_levels, rows)
        return GroupDistributions(self.estimates, group)

    def table(self, times: ArrayLike | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """The curves by group and time, with intervals of level 1 - `alpha`.

        The columns are time, at_risk, events, censored, survival with its se, lower and upper,
        and Nelson and Aalen's cumhaz with cumhaz_se. By default there is a row for each observed
        time, with the counts at that time. At chosen `times`, the counts are those of `risk_table`,
        and an estimate beyond its group's follow-up is NaN, unless survival has reached 0.
        """
        steps, conf_type = self.estimates.steps, self.options["conf_type"]
        if times is None:
            columns = tables.columns_at_steps(self.estimates, alpha, conf_type)
            return self._by_group({"time": steps.time.copy(), **columns}, np.diff(steps.starts))
        grid = as_times(times)
        found = tables.counts_at(steps, self.entries, grid)
        unknown = earliest_tied(grid) > self._known_until[:, None]
        for name, values in tables.estimates_at(self.estimates, grid, alpha, conf_type).items():
            found[name] = np.where(unknown, np.nan, values)
        return self._by_group_and("time", grid, found)

    def risk_table(self, times: ArrayLike) -> pd.DataFrame:
        """By group and each of `times`: the number at_risk, and the events and censored so far.

        At risk at t means entry < t <= time, so a subject whose follow-up ends at t still counts.
        """
        grid = as_times(times)
        counts = tables.counts_at(self.estimates.steps, self.entries, grid)
        if all(map(are_whole, counts.values())):
            counts = {name: values.astype(np.int64) for name, values in counts.items()}
        return self._by_group_and("time", grid, counts)

    def quantile(self, p: ArrayLike = (0.25, 0.5, 0.75), alpha: float = 0.05) -> pd.DataFrame:
        """By group, the times by which the event has probability `p`; NaN where not reached.

        The limits `lower` and `upper`, of level 1 - `alpha`, are where the curve's band gets there.
        """
        grid = np.array([options.number("p", each, 0, 1) for each in as_times(p, "p")])
        found = self._quantiles(grid, alpha)
        if np.ndim(p) == 0:
            return self._by_group({name: values[:, 0] for name, values in found.items()}, 1)
        return self._by_group_and("p", grid, found)

    def median(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each group's median, with limits of level 1 - `alpha`; NaN where not reached."""
        return self.quantile(0.5, alpha)

    def rmst(self, tau: float | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Each group's restricted mean: the area under its curve from 0 to `tau`.

        `tau` is by default the last time at which every curve is known. The columns are tau,
        estimate, se, and lower and upper of level 1 - `alpha`.
        """
        tau, estimate, variances, _ = self._restricted_means(tau, 0)
        se = np.sqrt(variances)
        margin = normal_quantile(alpha) * se
        limits = {"lower": estimate - margin, "upper": estimate + margin}
        columns = {"tau": tau, "estimate": estimate, "se": se, **limits}
        return pd.DataFrame(columns, pd.Index(self.groups, name="group"))

    def rmst_contrasts(
        self, tau: float | None = None, reference: str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The difference and the ratio of each group's `rmst` to that of `reference`.

        `reference` is one of `groups`, by default the first. The columns are tau, estimate, se,
        lower and upper of level 1 - `alpha`, and pvalue. Ratios are tested on the log scale.
        """
        if len(self.groups) < 2:
            raise HazregError("Contrasts need two groups or more. Put a variable after the ~.")
        if reference is not None and reference not in self.groups:
            raise HazregError(f"{reference!r} is not a group. {suggestion(reference, self.groups)}")
        base = 0 if reference is None else self.groups.index(reference)
        tau, estimate, variances, covariances = self._restricted_means(tau, base)
        table = means.contrasts(estimate, variances, covariances, self.groups, base, alpha)
        table.insert(0, "tau", tau)
        return table

    def plot(
        self,
        *,
        times: ArrayLike | None = None,
        conf_int: bool = True,
        marks: bool = True,
        risk_table: bool = True,
        cumulative: bool = False,
        labels: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw the curves, and return the axes.

        Args:
            times: The ticks of the time axis, which ends at the last of them.
            conf_int: Whether to shade the pointwise intervals.
            marks: Whether to mark the censored.
            risk_table: Whether to print the numbers at risk under the ticks.
            cumulative: Whether to draw 1 - survival, rising from 0.
            labels: A name for each of `groups`, in their order.
            alpha: The intervals have level 1 - `alpha`.
            ax: The axes to draw on. By default those of a new figure.
        """
        names = self.groups if labels is None else [str(label) for label in np.atleast_1d(labels)]
        if len(names) != len(self.groups):
            raise HazregError(f"labels must hold a name for each of {listing(self.groups)}.")
        steps = self.estimates.steps
        columns = tables.columns_at_steps(self.estimates, alpha, self.options["conf_type"])
        drawn = [steps.time, *(columns[name] for name in plots.Curve._fields[1:])]
        curves = [plots.Curve(*(v[steps.of_stratum(g)] for v in drawn)) for g in range(len(names))]
        return plots.plot_kaplan_meier(
            list(zip(names, curves, strict=True)),
            lambda ticks: tables.counts_at(steps, self.entries, ticks)["at_risk"],
            origin=0.0 if self.entries is None else float(self.entries.time.min()),
            times=None if times is None else as_times(times),
            conf_int=options.flag("conf_int", conf_int),
            marks=options.flag("marks", marks),
            risk_table=options.flag("risk_table", risk_table),
            cumulative=options.flag("cumulative", cumulative),
            ax=ax,
        )

    def summary(self) -> Summary:
        """Each group's subjects, events and median."""
        steps = self.estimates.steps
        events = np.add.reduceat(steps.events, steps.starts[:-1])
        medians = [values[:, 0] for values in self._quantiles(np.array([0.5]), 0.05).values()]
        columns = {
            "n": self.group_sizes,
            "events": events.astype(np.int64) if are_whole(events) else events,
            **dict(zip(("median", "lower 95%", "upper 95%"), medians, strict=True)),
        }
        shown = slice(_MAX_SUMMARY_GROUPS)
        labels = group_labels(self.design, self.group_levels[shown])
        table = pd.DataFrame({name: values[shown] for name, values in columns.items()}, labels)
        notes = independence_notes(self.unit_counts, self.robust)
        if np.isnan(medians).any():
            notes.append("NaN: the curve, or its limit, does not fall to one half.")
        if len(events) > _MAX_SUMMARY_GROUPS:
            notes.append(f"These are the first of {len(events)} groups. median() gives them all.")
        facts = {
            "Intervals": self.options["conf_type"],
            "Standard errors": "robust" if self.robust else "Greenwood",
        }
        return self._summary("Kaplan-Meier", facts, {"": table}, notes)

    def _quantiles(self, p: FloatArray, alpha: float) -> dict[str, FloatArray]:
        """By group and `p`, those of the curves and of their limits."""
        steps, conf_type = self.estimates.steps, self.options["conf_type"]
        clusters = self.estimates.clusters_at_steps
        band = survival_interval(steps.survival, self.estimates.log_se, alpha, conf_type, clusters)
        curves = zip(("estimate", "lower", "upper"), (steps.survival, *band), strict=True)
        return {name: lookup.quantiles(steps, curve, p) for name, curve in curves}

    @cached_property
    def _group_type(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(self.groups)

    @property
    def _known_until(self) -> FloatArray:
        steps = self.estimates.steps
        return np.where(steps.survival[steps.starts[1:] - 1] > 0, self.estimates.ends, np.inf)

    def _restricted_means(
        self, tau: float | None, reference: int
    ) -> tuple[float, FloatArray, FloatArray, FloatArray]:
        """tau, and each group's mean, variance, and covariance with the `reference` group."""
        known = self._known_until
        tau = min(known.min(), self.estimates.ends.max()) if tau is None else tau
        tau = options.number("tau", tau, 0)
        if earliest_tied(tau) > known.min():
            short = [group for group, end in zip(self.groups, known, strict=True) if end < tau]
            warn(
                f"Follow-up of {listing(short)} ends before tau = {tau:g}, so the curve is carried "
                f"forward as if there were no more events. All are known up to {known.min():g}."
            )
        estimate, remaining = means.areas(self.estimates.steps, tau)
        if not self.robust:
            variances = means.greenwood_variances(self.estimates.steps, remaining)
            return tau, estimate, variances, np.zeros(len(estimate))
        rows = self.rows()
        group = self.distributions(rows).group
        influence = area_influence(Timeline(rows.y, rows.weights, group), remaining)
        influence *= rows.units.influence_weights
        spread = means.covariances_with(reference, influence, group, rows.units.groups)
        return tau, estimate, *spread

    def _by_group_and(
        self, name: str, grid: FloatArray, columns: dict[str, FloatArray]
    ) -> pd.DataFrame:
        flat = {key: values.ravel() for key, values in columns.items()}
        return self._by_group({name: np.tile(grid, len(self.groups)), **flat}, len(grid))

    def _by_group(self, columns: dict[str, Any], lengths: Any) -> pd.DataFrame:
        """A table that takes over the `columns`, with each group's label on `lengths` rows."""
        codes = np.repeat(np.arange(len(self.groups), dtype=np.int32), lengths)
        labels = pd.Categorical.from_codes(codes, dtype=self._group_type, validate=False)
        return pd.DataFrame(columns, pd.CategoricalIndex(labels, name="group"), copy=False)
