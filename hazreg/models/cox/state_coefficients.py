"""What the two regression models of competing risks share: named coefficients, and plots."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray
from ...core.errors import listing
from ...formula import Rows
from ...inference import CoefficientResults
from ...inference.anova import chi2_table
from ...numerics.significance import wald_statistic
from ...results import StateResults


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateCoefficientResults(StateResults, CoefficientResults):
    @property
    def bic(self) -> float:
        """As in R, its sample size is the number of events."""
        return -2 * self.llf + math.log(self.n_events) * self.df_model

    def risk_scores(self, rows: Rows) -> FloatArray:
        return self.cause_risk_scores(rows, None)

    def hazard_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """exp(coefficient) as `estimate`, with `lower` and `upper` limits of level 1 - `alpha`."""
        table = self._coefficient_table(alpha, ratios=True).iloc[:, -3:]
        return table.set_axis(["estimate", "lower", "upper"], axis=1)

    def plot(self, profiles: Any, times: Any = None, ax: Any = None) -> Any:
        """Draw each profile's probability of each state that can be entered. Returns the axes.

        `profiles` is a table whose index labels the curves, or a dict from labels to dicts.
        """
        from ...plots.state_probabilities import plot_state_probabilities

        if isinstance(profiles, dict) and all(isinstance(p, dict) for p in profiles.values()):
            profiles = pd.DataFrame.from_dict(profiles, orient="index")
        return plot_state_probabilities(self.predict(profiles), times, ax)

    def _wald_table(self, groups: Mapping[str, Iterable[int]]) -> pd.DataFrame:
        """Wald's test that the coefficients at each named group of positions are 0."""
        tests = {}
        for name, positions in groups.items():
            known = np.array([j for j in positions if not np.isnan(self.coefficients[j])], int)
            tests[name] = wald_statistic(self.coefficients[known], self._covariance_of(known))
        return chi2_table(tests)

    def _covariance_of(self, positions: Any) -> FloatArray:
        return self.covariance[np.ix_(positions, positions)]

    def _aliasing_notes(self) -> list[str]:
        note = "Not estimable, being constant or collinear with earlier columns among those at risk"
        return [f"{note}: {listing(self.aliased, 50)}."] if self.aliased else []
