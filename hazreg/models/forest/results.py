"""A fitted forest."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError, HazregWarning
from ...curves import SurvivalCurves
from ...formula import Rows
from ...plots import forest as plots
from ...results import PATIENT_ROWS, RegressionResults, per_row
from .dependence import partial_dependence
from .importance import permutation_importance, variable_columns
from .scoring import error_by_trees
from .trees import Bags, ForestDistributions, Trees
from .walk_kernels import Subjects

if TYPE_CHECKING:
    from ...report.summary import Summary

_SAMPLING = {"swor": "63.2%, no replacement", "swr": "100%, with replacement", "none": "all rows"}
_VARIABLES_SHOWN = 20
_NEEDS_ID = (
    "Nothing is out of bag, because some rows seem to continue others and do not say whose they "
    "are. Fit with id=, or with id=data.index if every row is another subject."
)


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
    """None for ``bootstrap="none"``, and for rows that continue others without an `id`."""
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
        alpha: float = 0.05,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """How much concordance the forest loses when each variable is shuffled, largest first.

        Args:
            newdata: Test rows with their outcome, and any weights and id as in the fit. By default
                the training rows, out of bag.
            alpha: The intervals have level 1 - `alpha`.
            seed: For the shuffles. By default the forest's.
            progress: Whether to show a bar. By default it appears once the work has proved long.

        Returns:
            A row per variable, with its importance, se, lower and upper. The standard error is
            for the sampling of the subjects who are scored, given this forest.
        """
        rows = self.observed(newdata)
        return permutation_importance(
            self.trees,
            rows,
            self._bags("Pass test data as newdata") if newdata is None else None,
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
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """The mean prediction when everyone is given each value of one variable.

        Args:
            variable: A column of the data that the formula reads.
            values: By default a factor's levels, or up to 25 quantiles of a number.
            times: Times at which to give mean survival. By default mean mortality is given.
            data: The rows to average over. By default the training rows, out of bag.
            progress: Whether to show a bar. By default it appears once the work has proved long.

        Returns:
            A row per value, and a column per time or the column "mortality".
        """
        return partial_dependence(self, variable, values, times, data, progress)

    def error_by_trees(self) -> pd.Series:
        """1 minus the out-of-bag concordance of the first trees, for up to 100 numbers of them."""
        rows = self.rows()
        return error_by_trees(self.trees, rows, self._bags("Use hazreg.evaluate"), self.n_jobs)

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
            notes.append(
                "There is no concordance, since no two rows out of bag can be compared. "
                "(start, stop] rows that continue others are out of bag only if id is given."
            )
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
        if rows is self.training:
            self._refuse_unknown_subjects()
        if rows is not self.training or self.oob_mortality is None:
            return self.trees.subjects(rows.x)
        if always := np.count_nonzero(np.isnan(self.oob_mortality)):
            warnings.warn(
                f"{always} of the training rows are in every tree's sample, so their out-of-bag "
                "predictions are NaN. Grow more trees, or pass the data to use all trees.",
                HazregWarning,
                stacklevel=4,
            )
        return self.trees.subjects(rows.x, self.bags)

    def _refuse_unknown_subjects(self) -> None:
        if self.bags is None and self.options["bootstrap"] != "none":
            raise HazregError(_NEEDS_ID)

    def _bags(self, cure: str) -> Bags:
        self._refuse_unknown_subjects()
        if self.bags is None:
            raise HazregError(
                f'With bootstrap="none" no row is out of bag. {cure}, or fit with bootstrap="swor".'
            )
        return self.bags
