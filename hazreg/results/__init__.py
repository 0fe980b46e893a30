"""What every fitted model offers, and the specification from which it is fitted again."""

from .fitted import PATIENT_ROWS, RegressionResults, Results, check_model, per_row, shared_fields
from .specification import Specification

__all__ = [
    "PATIENT_ROWS",
    "RegressionResults",
    "Results",
    "Specification",
    "check_model",
    "per_row",
    "shared_fields",
]
