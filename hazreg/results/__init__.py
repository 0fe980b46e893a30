"""What every fitted model offers, and the specification from which it is fitted again."""

from .fitted import PATIENT_ROWS, RegressionResults, Results, check_model, per_row, shared_fields
from .specification import Specification
from .states import StateResults, TransitionResults, state_fields

__all__ = [
    "PATIENT_ROWS",
    "RegressionResults",
    "Results",
    "Specification",
    "StateResults",
    "TransitionResults",
    "check_model",
    "per_row",
    "shared_fields",
    "state_fields",
]
