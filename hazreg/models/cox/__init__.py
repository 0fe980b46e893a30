"""Cox's proportional hazards model."""

from .fine_gray import FineGrayResults, finegray
from .fit import coxph
from .multistate import CoxStateResults
from .proportionality import ProportionalityTest
from .results import CoxResults

__all__ = [
    "CoxResults",
    "CoxStateResults",
    "FineGrayResults",
    "ProportionalityTest",
    "coxph",
    "finegray",
]
