"""Cox's proportional hazards model."""

from .fine_gray import FineGrayResults, finegray
from .firth import FirthCoxResults
from .fit import coxph
from .frailty_results import FrailtyCoxResults
from .multistate import CoxStateResults
from .proportionality import ProportionalityTest
from .results import CoxResults
from .transformed_results import TransformedCoxResults

__all__ = [
    "CoxResults",
    "CoxStateResults",
    "FineGrayResults",
    "FirthCoxResults",
    "FrailtyCoxResults",
    "ProportionalityTest",
    "TransformedCoxResults",
    "coxph",
    "finegray",
]
