"""How well a fitted model predicts. Everything here works on any model."""

from .calibration import Calibration, calibrate
from .comparison import Comparison, compare, cross_validate
from .evaluate import evaluate
from .optimism import correct_optimism

__all__ = [
    "Calibration",
    "Comparison",
    "calibrate",
    "compare",
    "correct_optimism",
    "cross_validate",
    "evaluate",
]
