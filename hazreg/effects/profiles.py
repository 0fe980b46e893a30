"""Covariate profiles: completing those that users give, and predicting them from any refit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import IntArray
from ..core.errors import HazregError, listing, suggestion
from ..curves import Distributions, SurvivalCurves
from ..formula import Design, Rows
from ..formula.table import Table
from ..inference import CoefficientResults
from ..results import RegressionResults, Results

_RISK_PERCENTILES = (10, 50, 90)


@dataclass(frozen=True, eq=False)
class Profiles:
    """Complete rows of covariates, with their design matrix under the original fit."""

    table: pd.DataFrame
    design: Design
    rows: Rows

    @classmethod
    def of(cls, fit: Results, table: pd.DataFrame) -> "Profiles":
        rows = fit.design.rows(table)
        if not rows.complete.all():
            first = table.iloc[rows.complete.argmin()].to_dict()
            raise HazregError(f"The formula gives a missing value for {described(first)}.")
        return cls(table, fit.design, rows)

    def distributions(self, fit: Results, chosen: IntArray | None = None) -> Distributions:
        """Under `fit`, which may have learnt other knots or levels from its resample."""
        if _codes_alike(fit.design, self.design):
            everyone = fit.distributions(self.rows)
            return everyone if chosen is None else everyone.take(chosen)
        return fit.distributions(self._recoded(fit, chosen))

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
        return Profiles.of(fit, self.table if chosen is None else self.table.take(chosen)).rows


def curves_by_risk(fit: RegressionResults) -> SurvivalCurves:
    """Those of the training rows at the 10th, 50th and 90th percentile of risk, so labelled."""
    rows = fit.rows()
    ranked = np.argsort(fit.risk_scores(rows), kind="stable")
    chosen = ranked[[round(share / 100 * (len(rows) - 1)) for share in _RISK_PERCENTILES]]
    labels = pd.Index([f"{share}th percentile of risk" for share in _RISK_PERCENTILES])
    return replace(fit.complete_curves(rows)[chosen], index=labels)


def check_covariate(fit: Results, name: object, argument: str) -> str:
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


def _codes_alike(one: Design, other: Design) -> bool:
    same = (one.variables, one.strata_levels) == (other.variables, other.strata_levels)
    return one is other or (same and not one.learnt and not other.learnt)
