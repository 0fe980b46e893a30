"""What `survfit` returns for interval- and left-censored times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.arrays import FloatArray
from ...core.shapes import check_shapes
from ...curves import Distributions, as_times
from ...formula import Rows
from ...numerics.product_limit import ProductLimit
from ...plots import kaplan_meier as plots
from ...report.summary import Summary
from . import lookup
from .curves import Estimates, GroupDistributions
from .grouped import GroupedResults
from .turnbull import TOLERANCE, Masses


class TurnbullDistributions(GroupDistributions):
    """No formula gives valid errors: the estimate converges as the cube root of the sample size."""

    log_survival_se = Distributions.log_survival_se

    def cumhaz(self, times: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return 0.0 - np.log(self.survival(times))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TurnbullResults(GroupedResults):
    """Turnbull's estimate for each group. As in R, it falls in the middle of each interval.

    Examples:
        >>> import hazreg
        >>> visits = {"negative": [0, 0, 6, 6, 12], "positive": [6, 12, 12, 18, 18]}
        >>> fit = hazreg.survfit("Surv(negative, positive, type='interval2') ~ 1", visits)
        >>> fit.table().round(2)
               time  left  right  probability  survival
        group
        all     3.0   0.0    6.0         0.28      0.72
        all     9.0   6.0   12.0         0.45      0.28
        all    15.0  12.0   18.0         0.28      0.00
        >>> median, quartiles = fit.median(), fit.quantile()
        >>> ax = fit.plot()
    """

    steps: ProductLimit
    """A step for each interval that has mass. The counts are probabilities."""
    left: FloatArray
    right: FloatArray
    llf: float
    """The maximised log-likelihood. Sampling weights are scaled to a mean of 1."""

    def __post_init__(self) -> None:
        check_shapes(self, {"left": "k", "right": "k"}, k=len(self.steps.time))

    def distributions(self, rows: Rows) -> TurnbullDistributions:
        return TurnbullDistributions(Estimates(self.steps), self.group_of(rows))

    def table(self, times: ArrayLike | None = None) -> pd.DataFrame:
        """By group, each interval (left, right] with its probability, and the survival after it.

        The data do not say where in an interval the curve falls. `time` is its middle. At chosen
        `times` the columns are time and survival, which is NaN beyond the group's follow-up.

        Args:
            times: The times to report. By default there is a row for each interval.

        Returns:
            A DataFrame whose index is the group.
        """
        steps = self.steps
        if times is not None:
            grid = as_times(times)
            survival = self._at_times(grid, steps.survival, 1.0)
            return self._by_group_and("time", grid, {"survival": survival})
        columns = {"time": steps.time, "left": self.left, "right": self.right}
        columns |= {"probability": steps.events + steps.censored, "survival": steps.survival}
        return self._by_group(columns, np.diff(steps.starts)).copy()

    def quantile(self, p: ArrayLike = (0.25, 0.5, 0.75)) -> pd.DataFrame:
        """By group, the times by which the event has probability `p`; NaN where not reached.

        Args:
            p: One probability of the event, or several.

        Returns:
            A row for each group and probability.
        """
        steps = self.steps
        return self._quantile_table(
            p, lambda grid: {"estimate": lookup.quantiles(steps, steps.survival, grid)}
        )

    def median(self) -> pd.DataFrame:
        """Each group's median; NaN where not reached.

        Returns:
            A row for each group.
        """
        return self.quantile(0.5)

    def plot(
        self,
        *,
        times: ArrayLike | None = None,
        cumulative: bool = False,
        labels: Any = None,
        ax: Any = None,
    ) -> Any:
        """Draw the curves, shading the intervals in which they fall.

        The arguments are as for a Kaplan-Meier plot.

        Args:
            times: The ticks of the time axis, which ends at the last of them.
            cumulative: Whether to draw 1 - survival.
            labels: A name for each of `groups`, in their order.
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        steps = self.steps
        curves = self._curves(labels, 1.0, *[steps.survival] * 3, steps.censored)
        spans = np.where(np.isfinite(self.right), [self.left, self.right], self.left)
        return plots.plot_steps(
            *plots.survival_or_complement(curves, cumulative),
            origin=0.0,
            times=None if times is None else as_times(times),
            spans=[spans[:, steps.of_stratum(g)] for g in range(len(curves))],
            ax=ax,
        )

    def summary(self) -> Summary:
        """Each group's subjects, intervals with mass, and median.

        Returns:
            A statsmodels `Summary`.
        """
        notes = ["For confidence bands, use hazreg.confidence_bands(fit, newdata, times)."]
        columns = {"intervals": np.diff(self.steps.starts)}
        table = self._summary_table(columns | {"median": self.median()["estimate"].values}, notes)
        facts = {"Log-likelihood": self.llf, "Converged to": f"{TOLERANCE:g}"}
        return self._summary("Turnbull", facts, {"": table}, notes)

    @property
    def _steps(self) -> ProductLimit:
        return self.steps


def turnbull_fields(groups: list[Masses]) -> dict[str, Any]:
    """The own fields of `TurnbullResults`. Mass after the last visit counts as censored."""
    left, right, mass = (np.concatenate([group[k] for group in groups]) for k in range(3))
    starts = np.cumsum([0, *(len(group.mass) for group in groups)])
    remaining = np.concatenate([np.cumsum(group.mass[::-1])[::-1] for group in groups])
    bounded = np.isfinite(right)
    events, time = mass * bounded, np.where(bounded, (left + right) / 2, left)
    survival = np.minimum(remaining - events, 1.0)
    steps = ProductLimit(starts, time, remaining, events, mass - events, survival)
    return {"steps": steps, "left": left, "right": right, "llf": sum(g.loglik for g in groups)}
