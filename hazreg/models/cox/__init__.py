"""Cox's proportional hazards model."""

from .fit import coxph
from .proportionality import ProportionalityTest
from .results import CoxResults

__all__ = ["CoxResults", "ProportionalityTest", "coxph"]
