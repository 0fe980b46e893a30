"""What a model says about a covariate, with intervals, written once for every model."""

from .bands import confidence_bands
from .ratios import effect_curve, hazard_ratio
from .standardized import Standardized, standardize
from .table import EffectTable

__all__ = [
    "EffectTable",
    "Standardized",
    "confidence_bands",
    "effect_curve",
    "hazard_ratio",
    "standardize",
]
