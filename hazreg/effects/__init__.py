"""What a model says about a covariate, with intervals, written once for every model."""

from .bands import confidence_bands
from .dose_response import effect_curve
from .ratios import hazard_ratio
from .standardized import standardize
from .standardized_tables import Standardized, StandardizedIncidence
from .table import EffectTable

__all__ = [
    "EffectTable",
    "Standardized",
    "StandardizedIncidence",
    "confidence_bands",
    "effect_curve",
    "hazard_ratio",
    "standardize",
]
