"""What the two regression models of competing risks share: named coefficients, and plots."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray
from ...formula import Rows
from ...inference import CoefficientResults
from ...inference.anova import chi2_table
from ...results import StateResults
from ...results.fitted import profile_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateCoefficientResults(StateResults, CoefficientResults):
    """A model of causes or states that has coefficients: a multi-state Cox or Fine-Gray model."""

    @property
    def bic(self) -> float:
        """As in R, its sample size is the number of events."""
        return -2 * self.llf + math.log(self.n_events) * self.df_model

    def risk_scores(self, rows: Rows) -> FloatArray:
        return self.cause_risk_scores(rows, None)

    def hazard_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """exp(coefficient) as `estimate`, with `lower` and `upper` limits of level 1 - `alpha`.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A row for each coefficient.
        """
        return self._ratio_table(alpha)

    def plot(self, profiles: Any, times: Any = None, ax: Any = None) -> Any:
        """Draw each profile's probability of each state that can be entered.

        `profiles` is a table whose index labels the curves, or a dict from labels to dicts.

        Args:
            profiles: The covariates of the patients to draw.
            times: The times at which the curves are evaluated. By default they span the follow-up.
            ax: Axes for each panel. By default those of a new figure.

        Returns:
            The matplotlib axes of each panel.
        """
        from ...plots.state_probabilities import plot_state_probabilities

        return plot_state_probabilities(self.predict(profile_table(profiles)), times, ax)

    def _wald_table(self, groups: Mapping[str, Iterable[int]]) -> pd.DataFrame:
        """Wald's test that the coefficients at each named group of positions are 0."""
        return chi2_table({name: self._wald(positions) for name, positions in groups.items()})

    def _covariance_of(self, positions: Any) -> FloatArray:
        return self.covariance[np.ix_(positions, positions)]
