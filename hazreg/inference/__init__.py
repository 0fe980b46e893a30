"""Inference on coefficients, under statsmodels' names."""

from .coefficients import CoefficientResults, HasProfileLikelihood

__all__ = ["CoefficientResults", "HasProfileLikelihood"]
