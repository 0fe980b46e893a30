"""What the results of `survfit` share, whatever the outcome: labelled groups and their tables."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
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
from ...curves.step import earliest_tied
from ...data.units import are_whole
from ...formula import Rows
from ...numerics.product_limit import ProductLimit
from ...numerics.significance import critical_value
from ...plots import kaplan_meier as plots
from ...results import Results
from ...results.start import from_start
from . import lookup, means, tables
from .groups import group_labels, match_groups

MAX_SUMMARY_GROUPS = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupedResults(Results):
    """Curves for each group. `predict` gives each row those of its group."""

    model_name = "survfit"

    group_levels: IntArray
    """For each group, its level of each variable, and then its stratum if the formula has any."""
    group_sizes: IntArray
    """The number of subjects in each group."""

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The labels of the curves, such as ``sex=1``. A single curve is called ``all``."""
        return group_labels(self.design, self.group_levels)

    def group_of(self, rows: Rows) -> IntArray:
        """The position in `groups` of each complete row."""
        return match_groups(self.design, self.group_levels, rows)

    @property
    @abstractmethod
    def _steps(self) -> ProductLimit: ...

    @property
    def _known_until(self) -> FloatArray:
        """The end of each group's follow-up, or infinity if its curves can no longer change."""
        steps, last = self._steps, self._steps.starts[1:] - 1
        return np.where(steps.survival[last] > 0, steps.time[last], np.inf)

    def _horizon(self, tau: float | None, start: float, name: str = "tau") -> float:
        """`tau`, or by default the last time at which every curve is known."""
        known = self._known_until
        tau = min(known.min(), self._steps.time.max()) if tau is None else tau
        tau = options.number(name, tau, start)
        if earliest_tied(tau) > known.min():
            short = [group for group, end in zip(self.groups, known, strict=True) if end < tau]
            warn(
                f"Follow-up of {listing(short)} ends before {name} = {tau:g}, so the curve is "
                "carried forward as if there were no more events. All are known up to "
                f"{known.min():g}."
            )
        return tau

    def _quantile_table(
        self, p: ArrayLike, find: Callable[[FloatArray], dict[str, FloatArray]]
    ) -> pd.DataFrame:
        grid = np.array([options.number("p", each, 0, 1) for each in as_times(p, "p")])
        found = find(grid)
        if np.ndim(p) == 0:
            return self._by_group({name: values[:, 0] for name, values in found.items()}, 1)
        return self._by_group_and("p", grid, found)

    def _curves(self, labels: Any, initial: Any, *columns: FloatArray) -> list[plots.Curve]:
        """To be drawn: each group's estimate, limits and censored, from `columns` by step."""
        names = self.groups if labels is None else [str(label) for label in np.atleast_1d(labels)]
        if len(names) != len(self.groups):
            raise HazregError(f"labels must hold a name for each of {listing(self.groups)}.")
        steps, initial = self._steps, np.broadcast_to(initial, len(names))
        return [
            plots.Curve(name, initial[g], *(v[steps.of_stratum(g)] for v in (steps.time, *columns)))
            for g, name in enumerate(names)
        ]

    def _summary_table(self, columns: dict[str, Any], notes: list[str]) -> pd.DataFrame:
        """The size and the `columns` of the first groups. A note is added if there are more."""
        shown, count = slice(MAX_SUMMARY_GROUPS), len(self.group_sizes)
        if count > MAX_SUMMARY_GROUPS:
            notes.append(f"These are the first of {count} groups. median() gives them all.")
        labels = group_labels(self.design, self.group_levels[shown])
        columns = {"n": self.group_sizes, **columns}
        return pd.DataFrame({name: values[shown] for name, values in columns.items()}, labels)

    @cached_property
    def _group_type(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(self.groups)

    def _by_group_and(
        self, name: str, grid: FloatArray, columns: dict[str, FloatArray]
    ) -> pd.DataFrame:
        flat = {key: values.ravel() for key, values in columns.items()}
        return self._by_group({name: np.tile(grid, len(self.groups)), **flat}, len(grid))

    def _by_group(self, columns: dict[str, Any], lengths: Any) -> pd.DataFrame:
        """A table that takes over the `columns`, with each group's label on `lengths` rows."""
        count = len(self.groups)
        codes = np.arange(count, dtype=np.min_scalar_type(-count)).repeat(lengths)
        labels = pd.Categorical.from_codes(codes, dtype=self._group_type, validate=False)
        return pd.DataFrame(columns, pd.CategoricalIndex(labels, name="group"), copy=False)

    def _at_times(self, grid: FloatArray, values: FloatArray, initial: Any) -> FloatArray:
        """By group and time, with NaN beyond the follow-up."""
        found = lookup.value_at(self._steps, values, grid, initial)
        return np.where(earliest_tied(grid) > self._known_until[:, None], np.nan, found)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RiskSetResults(GroupedResults):
    """Curves that come from counting who is at risk: Kaplan-Meier and Aalen-Johansen."""

    entries: ProductLimit | None
    """With delayed entry, steps whose `at_risk` is the weight that enters then or later."""

    def risk_table(self, times: ArrayLike) -> pd.DataFrame:
        """By group and each of `times`: the number at_risk, and the events and censored so far.

        At risk at t means entry < t <= time, so a subject whose follow-up ends at t still counts.

        Args:
            times: One time or several.

        Returns:
            A row for each group and time.
        """
        grid = as_times(times)
        counts = tables.counts_at(self._steps, self.entries, grid)
        if all(map(are_whole, counts.values())):
            counts = {name: values.astype(np.int64) for name, values in counts.items()}
        return self._by_group_and("time", grid, counts)

    def rows_used(self) -> Rows:
        """The training rows that reach the time at which the curves start."""
        return from_start(self.rows(), self._start)

    @property
    def _start(self) -> float:
        return self.options.get("start_time") or 0.0

    def _reference(self, reference: str | None) -> int:
        if len(self.groups) < 2:
            raise HazregError("Contrasts need two groups or more. Put a variable after the ~.")
        if reference is not None and reference not in self.groups:
            raise HazregError(f"{reference!r} is not a group. {suggestion(reference, self.groups)}")
        return 0 if reference is None else self.groups.index(reference)

    def _spread(
        self, rows: Rows, influence: FloatArray, reference: int
    ) -> tuple[FloatArray, FloatArray]:
        """Each group's variance and its covariance with `reference`, from the rows' influences."""
        weighted, units = influence * rows.units.influence_weights, rows.units.groups
        return means.covariances_with(reference, weighted, self.group_of(rows), units)

    def _risk_contrasts(
        self,
        time: float,
        risk: FloatArray,
        se: FloatArray,
        influence: Callable[[Rows], FloatArray] | None,
        reference: str | None,
        alpha: float,
    ) -> pd.DataFrame:
        """`influence` is needed only if groups can share clusters or subjects."""
        base, covariances = self._reference(reference), np.zeros(len(risk))
        if influence and (self.unit_counts.n_clusters or "id" in self.design.arguments):
            rows = self.rows_used()
            covariances = self._spread(rows, influence(rows), base)[1]
        table = means.contrasts(risk, se**2, covariances, self.groups, base, alpha, self._clusters)
        table = means.with_number_needed(table)
        table.insert(0, "time", time)
        return table

    @property
    @abstractmethod
    def _clusters(self) -> FloatArray | None:
        """If the fit has clusters, their effective number in each group."""

    def _with_limits(self, estimate: FloatArray, se: FloatArray, alpha: float) -> dict[str, Any]:
        """For estimates in the order of the groups, with as many for each."""
        if (clusters := self._clusters) is not None:
            clusters = clusters.repeat(len(se) // len(clusters))
            se = np.where(clusters > 1, se, np.nan)
        margin = critical_value(alpha, clusters) * se
        limits = {"lower": estimate - margin, "upper": estimate + margin}
        return {"estimate": estimate, "se": se, **limits}

    def _draw(
        self,
        curves: Sequence[plots.Curve],
        ylabel: str,
        times: ArrayLike | None,
        risk_table: bool,
        **style: Any,
    ) -> Any:
        def at_risk(ticks: FloatArray) -> FloatArray:
            return tables.counts_at(self._steps, self.entries, ticks)["at_risk"]

        return plots.plot_steps(
            curves,
            ylabel,
            origin=max(self._start, self.first_entry),
            times=None if times is None else as_times(times),
            at_risk=at_risk if options.flag("risk_table", risk_table) else None,
            weighted=self.weight_type == "sampling",
            **style,
        )
