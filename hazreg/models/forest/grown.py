"""What every fitted forest has: its trees, their samples, and a summary of both."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import BoolArray, FloatArray
from ...core.errors import HazregError, warn
from ...curves import StateCurves, SurvivalCurves
from ...formula import Rows
from ...plots import forest as plots
from ...results import PATIENT_ROWS, Results, per_row
from .importance import permutation_importance, variable_columns
from .scoring import Cohort
from .trees import Bags, Trees
from .walk_kernels import Subjects

if TYPE_CHECKING:
    from ...report.summary import Summary

_SAMPLING = {"swor": "63.2%, no replacement", "swr": "100%, with replacement", "none": "all rows"}
_VARIABLES_SHOWN = 20


Curves = TypeVar("Curves", SurvivalCurves, StateCurves)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GrownForest(Results):
    """What forests have in common, whether they predict survival or competing risks."""

    model_name: ClassVar[str] = "rsf"

    trees: Trees
    mtry: int
    """The number of variables drawn at each node."""
    bags: Bags | None = field(default=None, metadata=PATIENT_ROWS)
    """None for ``bootstrap="none"``."""
    oob_mortality: FloatArray | None = field(default=None, metadata=PATIENT_ROWS)
    """The out-of-bag risk score of each training row, with a column per cause if there are any."""

    @property
    def n_jobs(self) -> int | None:
        """The number of threads that predictions use. None means all cores."""
        return self.options.get("n_jobs")

    def leaves(self, newdata: Any = None) -> pd.DataFrame:
        """The leaf that each row reaches in each tree.

        Args:
            newdata: The rows to drop down the trees. By default the training rows.

        Returns:
            A table of node numbers, with a row per row and a column per tree.

        Examples:
            >>> import hazreg
            >>> data = hazreg.datasets.load("gbsg")
            >>> fit = hazreg.rsf("Surv(time, event) ~ nodes + size", data, ntree=50, seed=1)
            >>> fit.leaves(data.head(3)).shape
            (3, 50)
        """
        rows = self.rows(newdata)
        table = per_row(rows, self.trees.leaves(rows.x).T.astype(float), [""] * len(self.trees))
        return table.set_axis(pd.RangeIndex(len(self.trees), name="tree"), axis=1)

    @abstractmethod
    def importance(self, newdata: Any = None) -> pd.DataFrame:
        """Each variable's permutation importance, out of bag or on `newdata`.

        Args:
            newdata: Test rows, with their outcomes. By default the out-of-bag training rows.

        Returns:
            A row for each variable, with its importance and confidence limits.
        """

    def plot_importance(
        self, newdata: Any = None, *, top: int = 20, ax: Any = None, **keywords: Any
    ) -> Any:
        """Plot the `top` rows of ``importance(newdata, **keywords)`` on `ax`.

        Args:
            newdata: Test rows, with their outcomes. By default the out-of-bag training rows.
            top: How many variables to draw, from the most important.
            ax: The matplotlib axes to draw on. By default those of a new figure.
            **keywords: Those of `importance`.

        Returns:
            The matplotlib axes.
        """
        top = options.whole_number("top", top, 1)
        return plots.plot_importance(self.importance(newdata, **keywords).head(top), ax)

    def _importance(
        self, trees: Trees, cohort: Cohort, alpha: float, seed: int | None, progress: bool | None
    ) -> pd.DataFrame:
        return permutation_importance(
            trees,
            cohort,
            variable_columns(self.design),
            alpha=options.alpha(alpha),
            seed=options.seed(self.options["seed"] if seed is None else seed),
            n_jobs=self.n_jobs,
            progress=progress,
        )

    def _forest_summary(self, title: str, scores: dict[str, object], notes: list[str]) -> "Summary":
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
        if not scores:
            notes.append("There is no concordance, since no two rows out of bag can be compared.")
        notes.append(
            "Variables with many values are split on more often, whether or not they matter. "
            "To rank them, use importance()."
        )
        splits = self._split_counts()
        if len(splits) > _VARIABLES_SHOWN:
            notes.append(f"The {_VARIABLES_SHOWN} most used of {len(splits)} variables are shown.")
        return self._summary(title, facts | scores, {"": splits.head(_VARIABLES_SHOWN)}, notes)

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

    @property
    def _never_out_of_bag(self) -> BoolArray:
        assert self.oob_mortality is not None
        return np.isnan(self.oob_mortality.reshape(self.nobs, -1)[:, 0])

    def _out_of_bag_curves(self, curves: Curves) -> Curves:
        """The training rows' `curves`, with NaN for rows that are in every tree's sample."""
        if self.oob_mortality is None:
            return curves
        known, complete = ~self._never_out_of_bag, curves.complete.copy()
        complete[curves.complete] = known
        kept = curves.distributions.take(np.flatnonzero(known))
        return replace(curves, distributions=kept, complete=complete)

    def _subjects(self, rows: Rows) -> Subjects:
        if rows is not self.training or self.oob_mortality is None:
            return self.trees.subjects(rows.x)
        if always := np.count_nonzero(self._never_out_of_bag):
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

    def _rows_to_shuffle(self, data: Any, about_units: dict[str, Any]) -> tuple[Rows, Bags | None]:
        """The training rows with their bags, or the rows of `data` that have any weight."""
        rows = self._observed(data, about_units)
        if data is None:
            return rows, self._bags("Pass test data as newdata")
        return rows.among(rows.units.weights_or_ones > 0), None

    def _bags(self, cure: str) -> Bags:
        if self.bags is None:
            raise HazregError(
                f'With bootstrap="none" no row is out of bag. {cure}, or fit with bootstrap="swor".'
            )
        return self.bags
