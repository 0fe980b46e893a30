"""A forest that was fitted to one kind of event."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...curves import SurvivalCurves, as_times, warn_if_late
from ...formula import Rows
from ...plots import forest as plots
from ...results import RegressionResults
from ...results.changing import require_fixed_covariates
from ...results.dependence import first_rows, input_table, mean_by_value
from .grown import GrownForest
from .scoring import as_cohort, error_by_trees
from .survival import ForestDistributions
from .trees import Bags

if TYPE_CHECKING:
    from ...report.summary import Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForestResults(GrownForest, RegressionResults):
    """A random survival forest. Its risk score is mortality: the sum of the cumulative hazard.

    Without data, `predict` and `risk` are out of bag: each training row is predicted by the trees
    that were grown without it. Data that is passed goes down every tree.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.rsf("Surv(time, event) ~ nodes + size", data, seed=1)
        >>> fit.predict({"nodes": [1, 10], "size": [20, 20]}).survival([1825]).round(1)
        time  1825.0
        0        0.4
        1        0.3
        >>> ax = fit.plot_error()
        >>> ax = fit.plot_importance(top=2)
        >>> ax = fit.plot_partial_dependence("nodes", [1, 5, 10])
    """

    oob_concordance: float
    """Harrell's concordance of the out-of-bag mortality; NaN if there is none."""
    oob_concordance_se: float
    """Its standard error, given this forest."""

    def distributions(self, rows: Rows) -> ForestDistributions:
        return ForestDistributions(self.trees, self._subjects(rows), self.max_time, self.n_jobs)

    def predict(self, newdata: Any = None) -> SurvivalCurves:
        """The curve of each row of `newdata`, or the out-of-bag curve of each training row.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A curve for each row, in the order of the data.
        """
        curves = super().predict(newdata)
        return self._out_of_bag_curves(curves) if newdata is None else curves

    def risk_scores(self, rows: Rows) -> FloatArray:
        subjects = self._subjects(rows)
        if rows is self.training and self.oob_mortality is not None:
            return self.oob_mortality.copy()
        return self.trees.mortality(subjects, self.n_jobs)

    def importance(
        self,
        newdata: Any = None,
        *,
        weights: Any = None,
        weight_type: str | None = None,
        id: Any = None,
        cluster: Any = None,
        alpha: float = 0.05,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """How much concordance the forest loses when each variable is shuffled, largest first.

        Args:
            newdata: Test rows with their outcome. By default the training rows, out of bag.
            weights, weight_type, id, cluster: Those of `newdata`, as in `rsf`. By default they are
                read from the columns that the fit used, if `newdata` has them.
            alpha: The intervals have level 1 - `alpha`.
            seed: For the shuffles. By default the forest's.
            progress: Whether to show a bar. By default it appears once the work has proved long.

        Returns:
            A row per variable, with its importance, se, lower and upper. The standard error is
            for the sampling of the subjects who are scored, given this forest.

        Examples:
            >>> import hazreg
            >>> data = hazreg.datasets.load("gbsg")
            >>> fit = hazreg.rsf("Surv(time, event) ~ nodes + size", data, seed=1)
            >>> fit.importance().index.tolist()
            ['nodes', 'size']

        References:
            Breiman (2001), Random forests.
        """
        about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
        cohort = as_cohort(*self._rows_to_shuffle(newdata, about_units))
        return self._importance(self.trees, cohort, alpha, seed, progress)

    def partial_dependence(
        self,
        variable: str,
        values: Iterable[Any] | None = None,
        *,
        times: ArrayLike | None = None,
        data: Any = None,
        weights: Any = None,
        weight_type: str | None = None,
        id: Any = None,
        cluster: Any = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """The mean prediction when everyone is given each value of one variable.

        Args:
            variable: A column of the data that the formula reads.
            values: By default a factor's levels, or up to 25 quantiles of a number.
            times: Times at which to give mean survival. By default mean mortality is given.
            data: The rows to average over. By default the training rows, out of bag. A subject
                with several rows is represented by the first.
            weights, weight_type, id, cluster: Those of `data`, as in `importance`.
            progress: Whether to show a bar. By default it appears once the work has proved long.

        Returns:
            A row per value, and a column per time or the column "mortality".

        Examples:
            >>> import hazreg
            >>> data = hazreg.datasets.load("gbsg")
            >>> fit = hazreg.rsf("Surv(time, event) ~ nodes + size", data, seed=1)
            >>> fit.partial_dependence("nodes", [1, 10], times=1825)[1825].round(1).tolist()
            [0.6, 0.3]

        References:
            Friedman (2001), Greedy function approximation: a gradient boosting machine.
        """
        about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
        rows = self._observed(data, about_units, outcome=False)
        used, share, bags = self._averaged_over(rows, data)
        grid = None if times is None else as_times(times)
        if grid is not None:
            require_fixed_covariates("A mean survival probability", self.changing, None)
            warn_if_late(grid, self.follow_up)

        def mean_prediction(changed: Rows) -> pd.Series:
            subjects = self.trees.subjects(changed.x, bags)
            if grid is None:
                return pd.Series({"mortality": share @ self.trees.mortality(subjects, self.n_jobs)})
            steps = ForestDistributions(self.trees, subjects, self.max_time, self.n_jobs)
            survival = SurvivalCurves.of(steps).evaluate("survival", grid[None, :])
            return pd.Series(share @ survival, pd.Index(grid, name="time"))

        table = input_table(self.design, rows.source if data is None else data, used)
        return mean_by_value(self.design, table, variable, values, mean_prediction, progress)

    def error_by_trees(self) -> pd.Series:
        """The out-of-bag error as trees are added, which shows whether there are enough.

        Returns:
            1 minus the concordance of the first trees, for up to 100 numbers of them.

        Examples:
            >>> import hazreg
            >>> data = hazreg.datasets.load("gbsg")
            >>> fit = hazreg.rsf("Surv(time, event) ~ nodes + size", data, seed=1)
            >>> fit.error_by_trees().loc[[100, 500]].round(1).tolist()
            [0.4, 0.4]
        """
        cohort = as_cohort(self.rows(), self._bags("Use hazreg.evaluate"))
        return error_by_trees(self.trees, cohort, self.n_jobs)

    def plot_partial_dependence(
        self, variable: str, values: Iterable[Any] | None = None, *, ax: Any = None, **keywords: Any
    ) -> Any:
        """Plot ``partial_dependence(variable, values, **keywords)`` on `ax`.

        Args:
            variable: A column of the data.
            values: The values to give it. By default its levels or quantiles.
            ax: The matplotlib axes to draw on. By default those of a new figure.
            **keywords: Those of `partial_dependence`.

        Returns:
            The matplotlib axes.
        """
        return plots.plot_partial_dependence(
            self.partial_dependence(variable, values, **keywords), ax
        )

    def plot_error(self, *, ax: Any = None) -> Any:
        """Plot `error_by_trees` on `ax`. A flat end means enough trees.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        return plots.plot_error(self.error_by_trees(), ax)

    def summary(self) -> "Summary":
        scores: dict[str, object] = {}
        if not math.isnan(self.oob_concordance):
            scores["OOB concordance"] = self.oob_concordance
            scores["Its std. error"] = self.oob_concordance_se
        notes = ["Splits maximise the log-rank statistic."]
        return self._forest_summary("Random Survival Forest Results", scores, notes)

    def _averaged_over(self, rows: Rows, data: Any) -> tuple[IntArray, FloatArray, Bags | None]:
        """Each subject's first row: its position in the data, its share of a mean, and its bags."""
        units, bags = rows.units, None
        if data is None:
            x, scored, bags, position, _ = as_cohort(rows, self.bags)
            units, used = scored.units, scored.units.first_rows(scored.surv)
            if bags is not None:
                mortality = self.trees.mortality(self.trees.subjects(x, bags), self.n_jobs)
                used = used[~np.isnan(mortality[used])]
                bags = Bags(bags.bits, bags.draw_of_row[used])
        else:
            position, used = np.flatnonzero(rows.complete), first_rows(self.design, rows, data)
        weights = units.weights_or_ones[used]
        if not weights.any():
            raise HazregError("There is no row to average over that is complete and out of bag.")
        return position[used], weights / weights.sum(), bags
