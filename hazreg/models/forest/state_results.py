"""A forest that was fitted to competing risks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes
from ...curves import StateCurves
from ...data.outcomes import StateOutcome
from ...formula import Rows
from ...plots import forest as plots
from ...results import StateResults
from .causes import cause_weights, position, require_first_state, split_statistic
from .grown import GrownForest
from .incidence import ForestIncidences
from .scoring import Cohort, as_cohort, error_by_trees
from .trees import Bags, Trees

if TYPE_CHECKING:
    from ...report.summary import Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForestStateResults(GrownForest, StateResults):
    """A random survival forest for competing risks.

    The risk score of a cause is the time lost to it: the area under its cumulative incidence, up to
    the last event time. Without data, `predict` and `risk` are out of bag.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("pbc")
        >>> fit = hazreg.rsf("Surv(time, factor(status)) ~ age + bili", data, seed=1)
        >>> fit.predict({"age": [50, 50], "bili": [0.8, 8]}).incidence(2, [1825]).round(1)
        time  1825.0
        0        0.1
        1        0.7
        >>> ax = fit.plot_error(cause=2)
        >>> ax = fit.plot_importance(cause=2)

    References:
        Ishwaran, Gerds, Kogalur, Moore, Gange and Lau (2014), Random survival forests for
        competing risks.
    """

    concordances: FloatArray
    concordance_errors: FloatArray

    def __post_init__(self) -> None:
        super().__post_init__()
        causes = self.trees.causes
        if not self.space.is_competing_risks or causes != len(self.space.origins):
            raise HazregError("The forest's trees do not fit its causes. Fit the model again.")
        check_shapes(self, {"concordances": "k", "concordance_errors": "k"}, k=causes)

    @property
    def oob_concordance(self) -> pd.Series:
        """For each cause, Wolbers' concordance of the out-of-bag risk; NaN if there is none."""
        return pd.Series(self.concordances, pd.Index(self.causes, name="cause"), name="concordance")

    @property
    def oob_concordance_se(self) -> pd.Series:
        """The standard errors of `oob_concordance`, given this forest."""
        return pd.Series(self.concordance_errors, pd.Index(self.causes, name="cause"), name="se")

    def state_distributions(self, rows: Rows) -> ForestIncidences:
        subjects, first = self._subjects(rows), self.space.origins[0]
        return ForestIncidences(
            self.space, self.trees, subjects, *self.follow_up, self.n_jobs, first
        )

    def predict(self, newdata: Any = None) -> StateCurves:  # type: ignore[override]
        """The curves of each row of `newdata`, or the out-of-bag curves of each training row.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A curve for each row, in the order of the data.
        """
        curves = super().predict(newdata)
        return self._out_of_bag_curves(curves) if newdata is None else curves

    def cause_risk_scores(self, rows: Rows, cause: Any) -> FloatArray:
        """The time lost to `cause`. With a single cause, the mortality of the ordinary forest."""
        k, subjects = position(self.space, cause), self._subjects(rows)
        if rows is self.training and self.oob_mortality is not None:
            return self.oob_mortality[:, k].copy()
        return self.trees.of_cause(k).mortality(subjects, self.n_jobs)

    def importance(
        self,
        newdata: Any = None,
        *,
        cause: Any = None,
        weights: Any = None,
        weight_type: str | None = None,
        id: Any = None,
        cluster: Any = None,
        alpha: float = 0.05,
        seed: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """How much of a cause's concordance is lost when each variable is shuffled, largest first.

        Args:
            newdata: Test rows with their outcome. By default the training rows, out of bag.
            cause: The kind of event.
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
            >>> data = hazreg.datasets.load("pbc")
            >>> fit = hazreg.rsf("Surv(time, factor(status)) ~ age + bili", data, seed=1)
            >>> [fit.importance(cause=cause).index[0] for cause in (1, 2)]
            ['age', 'bili']

        References:
            Breiman (2001), Random forests.
        """
        about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
        rows, bags = self._rows_to_shuffle(newdata, about_units)
        return self._importance(*self._of_cause(cause, rows, bags), alpha, seed, progress)

    def error_by_trees(self, cause: Any = None) -> pd.Series:
        """The out-of-bag error as trees are added, which shows whether there are enough.

        Args:
            cause: The kind of event.

        Returns:
            1 minus the concordance of the first trees, for up to 100 numbers of them.

        Examples:
            >>> import hazreg
            >>> data = hazreg.datasets.load("pbc")
            >>> fit = hazreg.rsf("Surv(time, factor(status)) ~ age + bili", data, seed=1)
            >>> fit.error_by_trees(cause=2).loc[[100, 500]].round(1).tolist()
            [0.2, 0.2]
        """
        trees, cohort = self._of_cause(cause, self.rows(), self._bags("Use hazreg.evaluate"))
        return error_by_trees(trees, cohort, self.n_jobs)

    def plot_error(self, cause: Any = None, *, ax: Any = None) -> Any:
        """Plot `error_by_trees` on `ax`. A flat end means enough trees.

        Args:
            cause: The level of the status that names the event.
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        return plots.plot_error(self.error_by_trees(cause), ax)

    def summary(self) -> "Summary":
        scores: dict[str, object] = {
            f"OOB concordance, {cause}": f"{estimate:.3f} (se {se:.3f})"
            for cause, estimate, se in zip(
                self.causes, self.concordances, self.concordance_errors, strict=True
            )
            if not np.isnan(estimate)
        }
        cause = self.options["cause"]
        weights = cause_weights(self.space, cause)
        gray, pooled = split_statistic(self.options.get("splitrule"), weights)
        statistic = "modified Gray" if gray else "cause-specific log-rank"
        statistic += " score" if pooled else " chi-square"
        if isinstance(cause, dict):
            target = "with the weights " + ", ".join(f"{w:g} for {k}" for k, w in cause.items())
        else:
            target = "summed over the causes" if cause is None else f"of the cause {cause}"
        notes = [f"Splits maximise the {statistic} {target}."]
        return self._forest_summary("Random Survival Forest for Competing Risks", scores, notes)

    def _of_cause(self, cause: Any, rows: Rows, bags: Bags | None) -> tuple[Trees, Cohort]:
        k, outcome = position(self.space, cause), rows.outcome
        assert isinstance(outcome, StateOutcome)
        require_first_state(outcome)
        return self.trees.of_cause(k), as_cohort(rows, bags).of_cause(outcome, self.causes[k])
