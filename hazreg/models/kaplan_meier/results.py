"""What `survfit` returns for right-censored times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError, NotApplicableError
from ...curves import as_times
from ...curves.bands import survival_interval
from ...curves.step import earliest_tied, latest_tied
from ...data.units import are_whole
from ...formula import Rows
from ...numerics.product_limit import ProductLimit, Timeline
from ...numerics.significance import critical_value
from ...plots import kaplan_meier as plots
from ...report.summary import Summary
from ...results.robust import independence_notes
from . import annotations, lookup, means, tables
from .curves import Estimates, GroupDistributions
from .grouped import RiskSetResults
from .logrank import survdiff
from .variance import area_influence


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KaplanMeierResults(RiskSetResults):
    """A curve for each group. `predict` gives each row the curve of its group.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.survfit("Surv(time, status) ~ sex", lung)
        >>> fit.median()
               estimate  lower  upper
        group
        sex=1     270.0  212.0  310.0
        sex=2     426.0  348.0  550.0
        >>> fit.table([365])[["at_risk", "survival", "lower", "upper"]].round(2)
               at_risk  survival  lower  upper
        group
        sex=1     35.0      0.34   0.26   0.43
        sex=2     30.0      0.53   0.42   0.66
        >>> fit.rmst_contrasts(365).round(2)
                            tau  estimate     se  lower  upper  pvalue
        group contrast
        sex=2 difference  365.0     55.97  14.96  26.65  85.29     0.0
              ratio       365.0      1.23   0.07   1.10   1.38     0.0
        >>> quartiles, means = fit.quantile(), fit.rmst(365)
        >>> risks, counts = fit.risk_contrasts(365), fit.risk_table([0, 365])
        >>> ax = fit.plot(pvalue=True)
        >>> cgd = hazreg.datasets.load("cgd")
        >>> infections = hazreg.survfit("Surv(tstart, tstop, status) ~ 1", cgd, id="id")
        >>> infections.mean_cumulative([300]).round(2)
                time  estimate   se  lower  upper
        group
        all    300.0      0.58  0.1   0.42    0.8
        >>> ax = infections.plot_mean_cumulative()
    """

    estimates: Estimates

    @property
    def robust(self) -> bool:
        """Whether the standard errors come from the infinitesimal jackknife."""
        return self.estimates.robust_cumhaz_variance is not None

    @property
    def _ends_at_the_event(self) -> bool:
        """Whether it is known that no subject is followed after an event."""
        if (rows := self.training) is None or rows.y.entry is None:
            return self.entries is None
        y, units = rows.y, rows.units
        if units.subject is None:  # Unless they are identified, clusters may stand for subjects.
            return units.identified
        return not (y.event & (y.time < units.largest_per_subject(y.time)[units.subject])).any()

    def distributions(self, rows: Rows) -> GroupDistributions:
        return GroupDistributions(self.estimates, self.group_of(rows))

    def table(self, times: ArrayLike | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """The curves by group and time, with intervals of level 1 - `alpha`.

        The columns are time, at_risk, events, censored, survival with its se, lower and upper,
        and Nelson and Aalen's cumhaz with cumhaz_se. By default there is a row for each observed
        time, with the counts at that time. At chosen `times`, the counts are those of `risk_table`,
        and an estimate beyond its group's follow-up is NaN, unless survival has reached 0.

        Args:
            times: The times to report. By default every observed time.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each group and time.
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

    def mean_cumulative(self, times: ArrayLike | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """By group, the mean number of recurrent events per subject by each time (Nelson, 1995).

        The columns are time, estimate, se, and lower and upper of level 1 - `alpha`, which are
        symmetric on the log scale. `times` are as for `table`, and give NaN beyond follow-up.

        Args:
            times: The times to report. By default every observed time.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each group and time.
        """
        if self.unit_counts.n_subjects is None and not self.robust:
            raise HazregError(
                "The error of a mean cumulative function depends on which rows belong to one "
                "subject. Fit again with id, the column that tells subjects apart."
            )
        if self._ends_at_the_event:
            raise NotApplicableError(
                "Nobody is followed after an event, so there are no recurrent events to count. "
                "Those need (start, stop] rows with id. The cumulative hazard is in table()."
            )
        steps, fitted = self._steps, self.estimates
        estimate, se = fitted.cumhaz, fitted.cumhaz_se()
        with np.errstate(over="ignore"):
            relative = se / np.where(estimate > 0, estimate, 1.0)
            factor = np.exp(critical_value(alpha, fitted.clusters_at_steps) * relative)
        columns = {"estimate": estimate.copy(), "se": se}
        columns |= {"lower": estimate / factor, "upper": estimate * factor}
        if times is None:
            return self._by_group({"time": steps.time.copy(), **columns}, np.diff(steps.starts))
        grid = as_times(times)
        known = np.where(earliest_tied(grid) > fitted.ends[:, None], np.nan, 1.0)
        found = {name: known * lookup.value_at(steps, v, grid, 0.0) for name, v in columns.items()}
        return self._by_group_and("time", grid, found)

    def quantile(self, p: ArrayLike = (0.25, 0.5, 0.75), alpha: float = 0.05) -> pd.DataFrame:
        """By group, the times by which the event has probability `p`; NaN where not reached.

        The limits `lower` and `upper`, of level 1 - `alpha`, are where the curve's band gets there.

        Args:
            p: One probability of the event, or several.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each group and probability.
        """
        return self._quantile_table(p, lambda grid: self._quantiles(grid, alpha))

    def median(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each group's median, with limits of level 1 - `alpha`; NaN where not reached.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each group, with `estimate`, `lower` and `upper`.
        """
        return self.quantile(0.5, alpha)

    def rmst(self, tau: float | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Each group's restricted mean: the area under its curve from 0, or `start_time`, to `tau`.

        `tau` is by default the last time at which every curve is known. The columns are tau,
        estimate, se, and lower and upper of level 1 - `alpha`.

        Args:
            tau: The time up to which the area is taken.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each group.
        """
        tau, estimate, variances, _ = self._restricted_means(tau, 0)
        columns = {"tau": tau, **self._with_limits(estimate, np.sqrt(variances), alpha)}
        return pd.DataFrame(columns, pd.Index(self.groups, name="group"))

    def rmst_contrasts(
        self, tau: float | None = None, reference: str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The difference and the ratio of each group's `rmst` to that of `reference`.

        `reference` is one of `groups`, by default the first. The columns are tau, estimate, se,
        lower and upper of level 1 - `alpha`, and pvalue. Ratios are tested on the log scale.

        Args:
            tau: The time up to which the area is taken.
            reference: The group to compare with. By default the first of `groups`.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            Two rows for each group but the reference.
        """
        base = self._reference(reference)
        tau, estimate, variances, covariances = self._restricted_means(tau, base)
        table = means.contrasts(
            estimate, variances, covariances, self.groups, base, alpha, self._clusters
        )
        table.insert(0, "tau", tau)
        return table

    def risk_contrasts(
        self, time: float, reference: str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Each group's risk by `time`, which is 1 - survival, against that of `reference`.

        Each other group has three rows: the risk `difference`, the risk `ratio`, and `nnt`, the
        number needed to treat, which is negative for harm. The columns are time, estimate, se,
        lower and upper of level 1 - `alpha`, and pvalue. If the difference could be 0, the interval
        of `nnt` runs from `lower` through infinity to a negative `upper` (Altman, 1998).

        Args:
            time: The time by which risks are compared.
            reference: The group to compare with. By default the first of `groups`.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A DataFrame indexed by group and contrast.
        """
        if self.training is not None:
            self.training.units.require_single_events(self.training.y, "risk_contrasts")
        time, steps = self._horizon(time, self._start, "time"), self._steps
        found = tables.estimates_at(self.estimates, np.array([time]), alpha, "plain")
        survival = found["survival"][:, 0]
        se = np.where(survival > 0, found["se"][:, 0], 0.0)
        remaining = survival.repeat(np.diff(steps.starts)) * (steps.time <= latest_tied(time))
        influence = (lambda rows: self._influence(rows, remaining)) if self.robust else None
        return self._risk_contrasts(time, 1 - survival, se, influence, reference, alpha)

    def plot(
        self,
        *,
        times: ArrayLike | None = None,
        conf_int: bool = True,
        marks: bool = True,
        risk_table: bool = True,
        cumulative: bool = False,
        pvalue: bool = False,
        hazard_ratio: bool = False,
        labels: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw the curves.

        Args:
            times: The ticks of the time axis, which ends at the last of them.
            conf_int: Whether to shade the pointwise intervals.
            marks: Whether to mark the censored. Marks that would overlap are drawn once.
            risk_table: Whether to print the numbers at risk under the ticks.
            cumulative: Whether to draw 1 - survival, rising from 0. If other events compete,
                that overstates the cumulative incidence: make the status a factor instead.
            pvalue: Whether to print the P-value of the log-rank test.
            hazard_ratio: Whether to print each group's hazard ratio against the first, from a Cox
                model of the groups alone.
            labels: A name for each of `groups`, in their order.
            alpha: The intervals have level 1 - `alpha`.
            ax: The axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        columns = tables.columns_at_steps(self.estimates, alpha, self.options["conf_type"])
        drawn = (columns[name] for name in ("survival", "lower", "upper", "censored"))
        curves, notes = self._curves(labels, 1.0, *drawn), []
        if options.flag("pvalue", pvalue) | options.flag("hazard_ratio", hazard_ratio):
            rows = self.rows_used()
            arguments = annotations.comparison(rows, self.group_of(rows), self.robust)
            if hazard_ratio:
                notes += annotations.hazard_ratio_lines(arguments, [c.label for c in curves], alpha)
            if pvalue:
                notes.append(annotations.pvalue_line(survdiff(**arguments)))
        style = {"conf_int": conf_int, "marks": marks, "notes": notes, "ax": ax}
        curves, ylabel = plots.survival_or_complement(curves, cumulative)
        return self._draw(curves, ylabel, times, risk_table, **style)

    def plot_mean_cumulative(
        self,
        *,
        times: ArrayLike | None = None,
        conf_int: bool = True,
        risk_table: bool = True,
        labels: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw the mean cumulative function. Arguments are as for `plot`.

        Args:
            times: The ticks of the time axis, which ends at the last of them.
            conf_int: Whether to shade the pointwise intervals.
            risk_table: Whether to print the numbers at risk under the ticks.
            labels: A name for each of `groups`, in their order.
            alpha: The confidence level is 1 - `alpha`.
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        drawn = self.mean_cumulative(alpha=alpha)[["estimate", "lower", "upper"]].to_numpy().T
        curves = self._curves(labels, 0.0, *drawn, self._steps.censored)
        ylabel = "Mean number of events per subject"
        return self._draw(curves, ylabel, times, risk_table, conf_int=conf_int, ax=ax)

    def summary(self) -> Summary:
        """Each group's subjects, events and median.

        Returns:
            A statsmodels `Summary`.
        """
        steps = self.estimates.steps
        events = np.add.reduceat(steps.events, steps.starts[:-1])
        medians = [values[:, 0] for values in self._quantiles(np.array([0.5]), 0.05).values()]
        columns = {
            "events": events.astype(np.int64) if are_whole(events) else events,
            **dict(zip(("median", "lower 95%", "upper 95%"), medians, strict=True)),
        }
        notes = independence_notes(self.unit_counts, self.robust)
        if np.isnan(medians).any():
            notes.append("NaN: the curve, or its limit, does not fall to one half.")
        table = self._summary_table(columns, notes)
        facts = {
            "Intervals": self.options["conf_type"],
            "Standard errors": "robust" if self.robust else "Greenwood",
        }
        if self.estimates.exponential:
            facts["Survival"] = "exp(-cumulative hazard)"
            facts["Standard errors"] = "robust" if self.robust else "Aalen"
        if self.estimates.tied_events is not None:
            facts["Cumulative hazard"] = "Fleming-Harrington"
        if self._start:
            facts["Start"] = self._start
        return self._summary("Kaplan-Meier", facts, {"": table}, notes)

    def _quantiles(self, p: FloatArray, alpha: float) -> dict[str, FloatArray]:
        """By group and `p`, those of the curves and of their limits."""
        steps, conf_type = self.estimates.steps, self.options["conf_type"]
        clusters = self.estimates.clusters_at_steps
        band = survival_interval(steps.survival, self.estimates.log_se, alpha, conf_type, clusters)
        curves = zip(("estimate", "lower", "upper"), (steps.survival, *band), strict=True)
        return {name: lookup.quantiles(steps, curve, p) for name, curve in curves}

    @property
    def _clusters(self) -> FloatArray | None:
        return self.estimates.clusters

    @property
    def _steps(self) -> ProductLimit:
        return self.estimates.steps

    def _influence(self, rows: Rows, remaining: FloatArray) -> FloatArray:
        line = Timeline(rows.y, rows.weights, self.group_of(rows))
        return area_influence(line, self.estimates.per_event, remaining)

    def _restricted_means(
        self, tau: float | None, reference: int
    ) -> tuple[float, FloatArray, FloatArray, FloatArray]:
        """tau, and each group's mean, variance, and covariance with the `reference` group."""
        tau = self._horizon(tau, self._start)
        estimate, remaining = means.areas(self._steps, tau)
        estimate -= self._start
        if not self.robust:
            variances = means.greenwood_variances(self._steps, remaining)
            return tau, estimate, variances, np.zeros(len(estimate))
        rows = self.rows_used()
        return tau, estimate, *self._spread(rows, self._influence(rows, remaining), reference)
