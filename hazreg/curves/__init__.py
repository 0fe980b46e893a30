"""Predicted survival distributions: the one kind of prediction that every model gives."""

from .distributions import Distributions
from .survival_curves import SurvivalCurves, as_times

__all__ = ["Distributions", "SurvivalCurves", "as_times"]
