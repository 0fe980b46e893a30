"""Inference on coefficients, under statsmodels' names."""

from .coefficients import CoefficientResults

__all__ = ["CoefficientResults"]
