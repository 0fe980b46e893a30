"""Predictions: survival distributions, or with several states the probability of each."""

from .batch import as_times, warn_if_late
from .distributions import Distributions
from .state_curves import StateCurves
from .survival_curves import SurvivalCurves

__all__ = ["Distributions", "StateCurves", "SurvivalCurves", "as_times", "warn_if_late"]
