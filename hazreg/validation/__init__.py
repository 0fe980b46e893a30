"""How well a fitted model predicts. Everything here works on any model."""

from .calibration import Calibration, calibrate
from .comparison import Comparison, compare, cross_validate
from .decisions import DecisionCurve, decision_curve
from .evaluate import evaluate
from .explaining import (
    Explanation,
    Importance,
    PartialDependence,
    explain,
    importance,
    partial_dependence,
)
from .formatting import ScoreTable
from .optimism import correct_optimism

__all__ = [
    "Calibration",
    "Comparison",
    "DecisionCurve",
    "Explanation",
    "Importance",
    "PartialDependence",
    "ScoreTable",
    "calibrate",
    "compare",
    "correct_optimism",
    "cross_validate",
    "decision_curve",
    "evaluate",
    "explain",
    "importance",
    "partial_dependence",
]
