"""A fitted forest."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, warn
from ...curves import SurvivalCurves, as_times, warn_if_late
from ...formula import Rows
from ...plots import forest as plots
from ...results import PATIENT_ROWS, RegressionResults, per_row
from ...results.dependence import input_table, mean_by_value
from .importance import permutation_importance, variable_columns
from .scoring import as_cohort, error_by_trees
from .trees import Bags, ForestDistributions, Trees
from .walk_kernels import Subjects

if TYPE_CHECKING:
    from ...report.summary import Summary

_SAMPLING = {"swor": "63.2%, no replacement", "swr": "100%, with replacement", "none": "all rows"}
_VARIABLES_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForestResults(RegressionResults):
    """A random survival forest. Its risk score is mortality.

    Without data, `predict` and `risk` are out of bag: each training row is predicted by the trees
    that were grown without it. Data that is passed goes down every tree.
    """

    model_name: ClassVar[str] = "rsf"

    trees: Trees
    mtry: int
    oob_concordance: float
    """Harrell's concordance of the out-of-bag mortality; NaN if there is none."""
    oob_concordance_se: float
    bags: Bags | None = field(default=None, metadata=PATIENT_ROWS)
    """None for ``bootstrap="none"``."""
    oob_mortality: FloatArray | None = field(default=None, metadata=PATIENT_ROWS)

    @property
    def n_jobs(self) -> int | None:
        return self.options.get("n_jobs")

    def distributions(self, rows: Rows) -> ForestDistributions:
        return ForestDistributions(self.trees, self._subjects(rows), self.max_time, self.n_jobs)

    def predict(self, newdata: Any = None) -> SurvivalCurves:
        """The curve of each row of `newdata`, or the out-of-bag curve of each training row."""
        curves = super().predict(newdata)
        if newdata is not None or self.oob_mortality is None:
            return curves
        known, complete = ~np.isnan(self.oob_mortality), curves.complete.copy()
        complete[curves.complete] = known
        kept = curves.distributions.take(np.flatnonzero(known))
        return SurvivalCurves(kept, curves.index, complete)

    def risk_scores(self, rows: Rows) -> FloatArray:
        subjects = self._subjects(rows)
        if rows is self.training and self.oob_mortality is not None:
            return self.oob_mortality.copy()
        return self.trees.mortality(subjects, self.n_jobs)

    def leaves(self, newdata: Any = None) -> pd.DataFrame:
        """The leaf that each row of `newdata`, or each training row, reaches: a column per tree."""
        rows = self.rows(newdata)
        table = per_row(rows, self.trees.leaves(rows.x).T.astype(float), [""] * len(self.trees))
        return table.set_axis(pd.RangeIndex(len(self.trees), name="tree"), axis=1)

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

        Example:
            >>> import hazreg
            >>> data = hazreg.datasets.load("gbsg")
            >>> fit = hazreg.rsf("Surv(time, event) ~ nodes + size", data, seed=1)
            >>> fit.importance().index.tolist()
            ['nodes', 'size']

        References:
            Breiman (2001), Random forests.
        """
        about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
        rows = self._observed(newdata, about_units)
        return permutation_importance(
            self.trees,
            as_cohort(rows, self._bags("Pass test data as newdata") if newdata is None else None),
            variable_columns(self.design),
            alpha=options.fraction("alpha", alpha),
            seed=options.seed(self.options["seed"] if seed is None else seed),
            n_jobs=self.n_jobs,
            progress=progress,
        )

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

        Example:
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
        """1 minus the out-of-bag concordance of the first trees, for up to 100 numbers of them."""
        cohort = as_cohort(self.rows(), self._bags("Use hazreg.evaluate"))
        return error_by_trees(self.trees, cohort, self.n_jobs)

    def plot_importance(
        self, newdata: Any = None, *, top: int = 20, ax: Any = None, **keywords: Any
    ) -> Any:
        """Plot the `top` rows of ``importance(newdata, **keywords)`` on `ax`, and return it."""
        top = options.whole_number("top", top, 1)
        return plots.plot_importance(self.importance(newdata, **keywords).head(top), ax)

    def plot_partial_dependence(
        self, variable: str, values: Iterable[Any] | None = None, *, ax: Any = None, **keywords: Any
    ) -> Any:
        """Plot ``partial_dependence(variable, values, **keywords)`` on `ax`, and return it."""
        return plots.plot_partial_dependence(
            self.partial_dependence(variable, values, **keywords), ax
        )

    def plot_error(self, *, ax: Any = None) -> Any:
        """Plot `error_by_trees` on `ax`, and return it. A flat end means enough trees."""
        return plots.plot_error(self.error_by_trees(), ax)

    def summary(self) -> "Summary":
        settings = self.options
        facts: dict[str, object] = {
            "No. trees": len(self.trees),
            "Sample per tree": _SAMPLING[settings["bootstrap"]],
            "Variables per node": f"{self.mtry} of {len(self.trees.levels)}",
            "Splits per variable": settings["nsplit"] or "all",
            "Node size": settings["nodesize"],
            "Depth limit": "none" if settings["nodedepth"] is None else settings["nodedepth"],
            "Leaves per tree": self.trees.mean_leaves,
            "Times on grid": len(self.trees.times),
            "Seed": settings["seed"],
        }
        notes = ["Splits maximise the log-rank statistic."]
        if math.isnan(self.oob_concordance):
            notes.append("There is no concordance, since no two rows out of bag can be compared.")
        else:
            facts["OOB concordance"] = self.oob_concordance
            facts["Its std. error"] = self.oob_concordance_se
        notes.append(
            "Variables with many values are split on more often, whether or not they matter. "
            "To rank them, use importance()."
        )
        splits = self._split_counts()
        if len(splits) > _VARIABLES_SHOWN:
            notes.append(f"The {_VARIABLES_SHOWN} most used of {len(splits)} variables are shown.")
        tables = {"": splits.head(_VARIABLES_SHOWN)}
        return self._summary("Random Survival Forest Results", facts, tables, notes)

    def _split_counts(self) -> pd.DataFrame:
        trees, p = self.trees, len(self.trees.levels)
        roots = trees.column[trees.starts[:-1, 0]]
        table = {
            "type": [f"factor, {count} levels" if count else "number" for count in trees.levels],
            "splits per tree": np.bincount(trees.column[trees.column >= 0], None, p) / len(trees),
            "first splits": np.bincount(roots[roots >= 0], None, p),
        }
        frame = pd.DataFrame(table, index=list(self.design.columns))
        return frame.sort_values("splits per tree", ascending=False, kind="stable")

    def _subjects(self, rows: Rows) -> Subjects:
        if rows is not self.training or self.oob_mortality is None:
            return self.trees.subjects(rows.x)
        if always := np.count_nonzero(np.isnan(self.oob_mortality)):
            warn(
                f"{always} of the training rows are in every tree's sample, so their out-of-bag "
                "predictions are NaN. Grow more trees, or pass the data to use all trees."
            )
        return self.trees.subjects(rows.x, self.bags)

    def _observed(self, data: Any, about_units: dict[str, Any], outcome: bool = True) -> Rows:
        if data is None and any(value is not None for value in about_units.values()):
            raise HazregError(
                "Out of bag, the weights, id and cluster are those that the trees were drawn with. "
                "Give them to rsf, or pass other data."
            )
        return self.observed(data, outcome=outcome, **about_units)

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
            position, used = np.flatnonzero(rows.complete), np.arange(len(rows))
            if units.subject is not None and units.subject.max(initial=-1) + 1 < len(rows):
                used = units.first_rows(self.design.rows(data, outcome=True).y)
        weights = units.weights_or_ones[used]
        if not weights.any():
            raise HazregError("There is no row to average over that is complete and out of bag.")
        return position[used], weights / weights.sum(), bags

    def _bags(self, cure: str) -> Bags:
        if self.bags is None:
            raise HazregError(
                f'With bootstrap="none" no row is out of bag. {cure}, or fit with bootstrap="swor".'
            )
        return self.bags
