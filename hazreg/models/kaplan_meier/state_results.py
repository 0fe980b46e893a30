"""What `survfit` returns for competing risks and several states."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes
from ...curves import as_times
from ...curves.bands import survival_interval
from ...data.outcomes import StateOutcome
from ...formula import ModelFrame, Rows
from ...numerics.product_limit import ProductLimit, Timeline
from ...plots import kaplan_meier as plots
from ...report.summary import Summary
from ...results.specification import specification_of
from ...results.start import starting_rows
from ...results.states import StateResults
from . import lookup
from .aalen_johansen import Histories, StateEstimates
from .annotations import pvalue_line
from .curves import Estimates, GroupDistributions
from .grouped import MAX_SUMMARY_GROUPS, RiskSetResults
from .state_curves import GroupStates


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AalenJohansenResults(RiskSetResults, StateResults):
    """The probability of each state in each group. Under competing risks, cumulative incidences.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.survfit("Surv(time, factor(status)) ~ sex", pbc)
        >>> fit.table([1825]).loc["sex=f"].round(2)
                 time state  probability    se  lower  upper
        group
        sex=f  1825.0  (s0)         0.68  0.03   0.63   0.73
        sex=f  1825.0     1         0.04  0.01   0.03   0.07
        sex=f  1825.0     2         0.27  0.02   0.23   0.32
        >>> time_lost, counts = fit.time_in_state(1825), fit.risk_table([0, 1825])
        >>> risks = fit.risk_contrasts(1825, cause=2)
        >>> ax, panels = fit.plot(2), fit.plot_states()
    """

    estimates: StateEstimates

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = {"s": len(self.space), "t": len(self.space.origins), "g": len(self.group_levels)}
        check_shapes(self.estimates, {"hazards": "tk", "initial": "sg"}, **sizes)

    def state_distributions(self, rows: Rows) -> GroupStates:
        return self._of_groups(self.group_of(rows))

    def table(self, times: ArrayLike | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """By group, time and state: the probability, its se, and limits of level 1 - `alpha`.

        By default the times are all those observed. At chosen `times`, an estimate beyond its
        group's follow-up is NaN, unless everyone has reached a state that nobody leaves.

        Args:
            times: The times to report. By default every observed time.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each group, time and state.
        """
        fitted, count = self.estimates, len(self.space)
        if times is None:
            time, lengths = fitted.steps.time, np.diff(fitted.steps.starts)
            probability, se = fitted.probability.T.flatten(), fitted.se.T.flatten()
        else:
            grid = as_times(times)
            time, lengths = np.tile(grid, len(self.groups)), np.full(len(self.groups), len(grid))
            probability, se = (
                np.stack([self._at_times(grid, *pair) for pair in pairs], axis=2).ravel()
                for pairs in (
                    zip(fitted.probability, fitted.initial, strict=True),
                    zip(fitted.se, fitted.initial_se, strict=True),
                )
            )
        lower, upper = self._limits(probability, se, alpha, lengths * count)
        columns = {"time": time.repeat(count), "state": self._state_column(len(time))}
        columns |= {"probability": probability, "se": se, "lower": lower, "upper": upper}
        return self._by_group(columns, lengths * count)

    def time_in_state(self, tau: float | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """By group, the mean time spent in each state up to `tau`. For a cause, the time lost.

        `tau` is by default the last time at which every curve is known. The columns are state,
        tau, estimate, se, and lower and upper of level 1 - `alpha`.

        Args:
            tau: The time up to which stays are counted.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each group and state.
        """
        tau, steps, rows = self._horizon(tau, self._start), self._steps, self.rows_used()
        first = np.minimum(steps.time[steps.starts[:-1]], tau) - self._start
        histories, widths = self._histories(rows), steps.widths_until(tau)
        variances = [
            self._spread(rows, histories.influence(self.estimates, state, first, widths), 0)[0]
            for state in range(len(self.space))
        ]
        se = np.sqrt(np.maximum(variances, 0.0)).T.ravel()
        columns = {"state": self._state_column(len(self.groups)), "tau": tau}
        columns |= self._with_limits(self._occupancy(tau)[1].ravel(), se, alpha)
        return self._by_group(columns, len(self.space))

    def risk_contrasts(
        self, time: float, cause: Any = None, reference: str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Each group's cumulative incidence of `cause` by `time`, against that of `reference`.

        The table is that of `KaplanMeierResults.risk_contrasts`.

        Args:
            time: The time by which risks are compared.
            cause: The level of the status that names the event.
            reference: The group to compare with. By default the first of `groups`.
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A DataFrame indexed by group and contrast.
        """
        state, time = self.space.cause(cause), self._horizon(time, self._start, "time")
        if state in self.space.origins:
            raise HazregError(
                f"Subjects leave {self.states[state]!r} again, so its probability is not a risk. "
                "End each subject's follow-up on first entering it, and fit that."
            )
        curves = self._of_groups(np.arange(len(self.groups)))
        se = curves.probability_se(state, np.array([[time]]))[:, 0]

        def influence(rows: Rows) -> FloatArray:
            size = len(self._steps.time)
            step = lookup.value_at(self._steps, np.arange(size, dtype=float), np.array([time]), -1)
            chosen = np.isin(np.arange(size), step).astype(float)
            at_start = (step[:, 0] < 0).astype(float)
            return self._histories(rows).influence(self.estimates, state, at_start, chosen)

        risk = self._occupancy(time)[0][:, state]
        return self._risk_contrasts(time, risk, se, influence, reference, alpha)

    def plot(
        self,
        cause: Any = None,
        *,
        times: ArrayLike | None = None,
        conf_int: bool = True,
        marks: bool = False,
        risk_table: bool = True,
        pvalue: bool = False,
        labels: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Draw each group's probability of a state.

        Args:
            cause: The state to draw. By default there is a panel for each that can be entered.
            pvalue: Whether to print the P-value of Gray's test.
            times, conf_int, marks, risk_table, labels, alpha: As for a Kaplan-Meier plot.
            ax: The axes to draw on, one for each panel. By default those of a new figure.

        Returns:
            The matplotlib axes: one for each panel, if there are several.
        """
        names = self.causes if cause is None else [cause]
        axes = plots.panels(len(names), ax, len(self.groups) * bool(risk_table))
        fitted = self.estimates
        for state, panel in zip(map(self.space.state, names), axes, strict=True):
            name, probability = self.states[state], fitted.probability[state]
            limits = self._limits(
                probability, fitted.se[state], alpha, np.diff(fitted.steps.starts)
            )
            drawn = fitted.initial[state], probability, *limits, fitted.steps.censored
            notes = []
            if options.flag("pvalue", pvalue):
                test = specification_of("survdiff", {"cause": name})
                notes.append(pvalue_line(test.fit(ModelFrame(self.design, self.rows_used()))))
            passing = state in self.space.origins
            self._draw(
                self._curves(labels, *drawn),
                f"Probability of {name}" if passing else f"Cumulative incidence of {name}",
                times,
                risk_table,
                conf_int=conf_int,
                marks=marks,
                notes=notes,
                ax=panel,
            )
        return axes[0] if len(axes) == 1 else axes

    def plot_states(self, *, labels: Any = None, ax: Any = None) -> Any:
        """Draw the probabilities of all states stacked, in a panel for each group.

        `labels` name the `groups`, and `ax` holds axes for each.

        Args:
            labels: A name for each of `groups`, in their order.
            ax: Axes for each panel. By default those of a new figure.

        Returns:
            The matplotlib axes of each panel.
        """
        fitted = self.estimates
        by_state = [
            self._curves(labels, first, row, row, row, fitted.steps.censored)
            for first, row in zip(fitted.initial, fitted.probability, strict=True)
        ]
        return plots.plot_stacked(list(zip(*by_state, strict=True)), self.states, self._start, ax)

    def summary(self) -> Summary:
        """The transitions, and by group the probability of each state and the time spent in it.

        Returns:
            A statsmodels `Summary`.
        """
        tau = self._horizon(None, self._start)
        probability, spent = (
            values[:MAX_SUMMARY_GROUPS].ravel() for values in self._occupancy(tau)
        )
        sizes = self.group_sizes[:MAX_SUMMARY_GROUPS]
        labels = [
            state if len(sizes) == 1 else f"{group}: {state}"
            for group in self.groups[:MAX_SUMMARY_GROUPS]
            for state in self.states
        ]
        se = self.table([tau])["se"].to_numpy()[: len(labels)]
        columns = {"n": sizes.repeat(len(self.space)), "probability": probability, "se": se}
        table = pd.DataFrame(columns | {"mean time in state": spent}, labels)
        notes = []
        if len(sizes) < len(self.groups):
            notes.append(f"These are the first of {len(self.groups)} groups. table() has them all.")
        facts = {"Intervals": self.options["conf_type"], "Standard errors": "robust"}
        facts |= {"Start": self._start} if self._start else {}
        return self._summary("Aalen-Johansen", facts, {f"At time {tau:g}": table}, notes)

    @property
    def _clusters(self) -> FloatArray | None:
        return self.estimates.clusters

    @property
    def _steps(self) -> ProductLimit:
        return self.estimates.steps

    @property
    def _start(self) -> float:
        return self.estimates.start

    @property
    def _known_until(self) -> FloatArray:
        last = self._steps.starts[1:] - 1
        can_move = self.estimates.probability[:, last][list(self.space.origins)].any(axis=0)
        return np.where(can_move | (not self.space.origins), self._steps.time[last], np.inf)

    @cached_property
    def _nelson_aalen(self) -> list[Estimates]:
        """Each transition's cumulative hazard."""
        steps = replace(self._steps, at_risk=np.ones(len(self._steps.time)))
        return [Estimates(replace(steps, events=hazard)) for hazard in self.estimates.hazards]

    def _of_groups(self, group: Any) -> GroupStates:
        hazards = tuple(GroupDistributions(each, group) for each in self._nelson_aalen)
        span = self.estimates.initial.T[group], self._start, self.max_time
        return GroupStates(
            self.space, hazards, *span, product_limit=True, estimates=self.estimates, group=group
        )

    def _occupancy(self, time: float) -> list[FloatArray]:
        """By group and state, the probability at `time` and the mean time spent until then."""
        curves = self._of_groups(np.arange(len(self.groups)))
        return [values[:, 0] for values in curves.occupancy(np.array([[time]]))]

    def _histories(self, rows: Rows) -> Histories:
        assert isinstance(rows.outcome, StateOutcome)
        line = Timeline(rows.follow_up, rows.weights, self.group_of(rows))
        starting = starting_rows(rows, self._start)
        return Histories(line, rows.outcome, self.space, starting, rows.units)

    def _limits(
        self, probability: FloatArray, se: FloatArray, alpha: float, lengths: Any
    ) -> list[FloatArray]:
        """Each group has `lengths` of the values. A probability of 0 or 1 is its own limit."""
        clusters, relative = self.estimates.clusters, se / np.where(probability > 0, probability, 1)
        clusters = None if clusters is None else clusters.repeat(lengths)
        ends = survival_interval(probability, relative, alpha, self.options["conf_type"], clusters)
        return [np.where((probability == 0) | (probability == 1), probability, end) for end in ends]

    def _state_column(self, repeats: int) -> Any:
        codes = np.tile(np.arange(len(self.space), dtype=np.int32), repeats)
        return pd.Categorical.from_codes(codes, list(self.states), validate=False)
