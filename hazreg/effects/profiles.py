"""Covariate profiles: completing those that users give, and predicting them from any refit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError, listing, suggestion
from ..curves import StateCurves, SurvivalCurves, as_times, warn_if_late
from ..formula import Design, Rows
from ..formula.table import Table
from ..inference import CoefficientResults
from ..results import RegressionResults, Results, StateResults

_RISK_PERCENTILES = (10, 50, 90)


@dataclass(frozen=True, eq=False)
class Profiles:
    """Complete rows of covariates, with their design matrix under the original fit."""

    table: pd.DataFrame
    design: Design
    rows: Rows
    given: float | None = None
    """A time after the first entry up to which everyone is known to have had no event."""
    cause: str | None = None
    new_groups: bool = False
    """Whether each is taken to be in a new group of any frailty, whichever the table names."""

    @classmethod
    def of(
        cls, fit: Results, table: pd.DataFrame, given: float | None = None, cause: str | None = None
    ) -> "Profiles":
        """It warns of values far from the training data, which refits then do not repeat."""
        later = given is not None and given > fit.first_entry
        rows = _complete(fit.rows(table), table)
        return cls(table, fit.design, rows, given if later else None, cause)

    def in_new_groups(self) -> "Profiles":
        own = replace(self, new_groups=True)
        return replace(own, rows=own._regrouped(self.rows))

    def under(self, fit: Results) -> "Profiles":
        """As another fit codes them, such as that of one imputation."""
        if codes_alike(fit.design, self.design):
            return self
        return replace(self, design=fit.design, rows=self._recoded(fit, None))

    def take(self, chosen: IntArray) -> "Profiles":
        table = self.table.take(chosen)
        return replace(self, table=table, rows=self._regrouped(self.design.rows(table)))

    def curves(self, fit: Results, chosen: IntArray | None = None) -> SurvivalCurves:
        """Their survival under `fit`, or one minus their cumulative incidence of the cause."""
        if isinstance(fit, StateResults):
            return self.states(fit, chosen).of_cause(self.cause)
        if codes_alike(fit.design, self.design):
            curves = fit.complete_curves(self.rows)
            curves = curves if chosen is None else curves[chosen]
        else:
            curves = fit.complete_curves(self._recoded(fit, chosen))
        return curves if self.given is None else curves.given(self.given)

    def states(self, fit: StateResults, chosen: IntArray | None = None) -> StateCurves:
        curves = StateCurves.of(fit.state_distributions(self.rows_under(fit, chosen)))
        return curves if self.given is None else curves.given(self.given)

    def rows_under(self, fit: Results, chosen: IntArray | None = None) -> Rows:
        """As coded by `fit`, which may have learnt other knots or levels from its resample."""
        same = chosen is None and codes_alike(fit.design, self.design)
        return self.rows if same else self._recoded(fit, chosen)

    def differing_columns(self, groups: int) -> list[str]:
        """The design columns that differ between the `groups`, which list the same people."""
        x = self.rows.x.T.reshape(-1, groups, len(self.table) // groups)
        return [self.design.columns[j] for j in np.flatnonzero((x != x[:, :1]).any(axis=(1, 2)))]

    def check_estimable(
        self, fit: Results, chosen: IntArray | None = None, *, curves: bool = False
    ) -> None:
        """Refuse the ratios between the profiles, or their `curves`, unless the data fix them.

        Predictions count an unknown coefficient as 0, which would pass for a finding.
        """
        if not isinstance(fit, CoefficientResults) or not fit.aliased:
            return
        rows = self._recoded(fit, chosen)
        if not (fit.determines_curves(rows) if curves else fit.estimable(rows.x - rows.x[0])).all():
            raise HazregError(
                f"This depends on the effect of {listing(fit.aliased)}, which could not be "
                "estimated, because it is constant or collinear with other terms, as when nobody "
                "has some combination of levels. Remove one of those terms, or merge levels."
            )

    def _recoded(self, fit: Results, chosen: IntArray | None) -> Rows:
        table = self.table if chosen is None else self.table.take(chosen)
        return self._regrouped(_complete(fit.design.rows(table), table))

    def _regrouped(self, rows: Rows) -> Rows:
        if rows.frailty is None or not self.new_groups:
            return rows
        return replace(rows, frailty=np.full(len(rows), -1))


def time_grid(
    fit: Results, times: ArrayLike | None, given: float | None, points: int
) -> tuple[FloatArray, float]:
    """The `times`, or `points` that span the follow-up; and the time at which curves start."""
    start = max(fit.first_entry, 0.0 if given is None else options.number("given", given, 0))
    if times is None:
        if start > fit.max_time:
            raise HazregError(f"given is {start:g}, but the follow-up ended at {fit.max_time:g}.")
        return np.linspace(start, fit.max_time, points), start
    grid = as_times(times)
    if not len(grid):
        raise HazregError("times is empty. Give at least one time.")
    warn_if_late(grid, fit.follow_up)
    return grid, start


def evaluate(curves: SurvivalCurves, quantity: str, times: FloatArray, start: float) -> FloatArray:
    """A row per curve and a column per time. A restricted mean is the area from `start` on."""
    if quantity == "rmst":
        return survival_and_rmst(curves, times, start)[:, 1]
    return curves.evaluate(quantity, times[None, :])


def survival_and_rmst(curves: SurvivalCurves, times: FloatArray, start: float) -> FloatArray:
    """By curve, quantity and time. The restricted mean is the area from `start` on."""
    grid = np.append(times, start) if start else times
    both = curves.evaluate("survival_and_rmst", grid[None, :], 2).reshape(len(curves), 2, -1)
    if start:
        both[:, 1] = np.where(grid > start, both[:, 1] - both[:, 1, -1:], 0.0)
    return both[:, :, : len(times)]


def curves_by_risk(fit: RegressionResults) -> SurvivalCurves:
    """Those of the training rows at the 10th, 50th and 90th percentile of risk, so labelled."""
    rows = fit.rows()
    chosen, labels = risk_percentiles(fit.risk_scores(rows))
    return replace(fit.complete_curves(rows)[chosen], index=labels)


def risk_percentiles(scores: Any) -> tuple[Any, pd.Index]:
    """The positions of the 10th, 50th and 90th percentile of `scores`, and their labels."""
    ranked = np.argsort(scores, kind="stable")
    chosen = ranked[[round(share / 100 * (len(scores) - 1)) for share in _RISK_PERCENTILES]]
    return chosen, pd.Index([f"{share}th percentile of risk" for share in _RISK_PERCENTILES])


def check_covariate(fit: Results, name: object, argument: str) -> str:
    if name is None:
        raise HazregError(
            f"Name a covariate with {argument}=. " + suggestion(name, fit.design.inputs)
        )
    if not isinstance(name, str) or name not in fit.design.inputs:
        raise HazregError(
            f"{argument} names {name!r}, which is not a covariate of the model. "
            + suggestion(name, fit.design.inputs)
        )
    return name


def read_profile(given: Any, argument: str) -> dict[str, Any]:
    """One value for each name, from a dict, a Series or a table with one row."""
    if isinstance(given, pd.DataFrame) and len(given) == 1:
        given = given.to_dict("records")[0]
    if not isinstance(given, Mapping | pd.Series):
        raise HazregError(
            f"{argument} must map variables to values, such as {{'age': 60}}, or be one row of "
            f"the data; not {type(given).__name__}."
        )
    for name, value in given.items():
        if pd.api.types.is_list_like(value):
            raise HazregError(f"{argument} must give one value for {name!r}, not {value!r:.60}.")
    return {str(name): plain(value) for name, value in given.items()}


def columns_of(data: Any, names: Sequence[str]) -> pd.DataFrame:
    """Some columns of any kind of table that a formula accepts."""
    table = Table(data)
    return pd.DataFrame({name: table.column(name).array for name in names}, index=table.index)


def described(profile: Mapping[str, Any], most: int = 12) -> str:
    parts = [f"{name} = {label(value)}" for name, value in profile.items()]
    return ", ".join(parts[:most]) + f" and {len(parts) - most} more" * (len(parts) > most)


def label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _complete(rows: Rows, table: pd.DataFrame) -> Rows:
    if not rows.complete.all():
        first = table.iloc[rows.complete.argmin()].to_dict()
        raise HazregError(f"The formula gives a missing value for {described(first)}.")
    return rows


def codes_alike(one: Design, other: Design) -> bool:
    """Whether the two designs turn any table into the same columns."""
    names = ("variables", "strata_levels", "columns", "learnt")
    return one is other or all(_equal(getattr(one, name), getattr(other, name)) for name in names)


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(one, other)
    return bool(one == other)
