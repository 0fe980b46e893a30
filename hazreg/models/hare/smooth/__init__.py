"""Smooth HARE, which shrinks where the stepwise method selects. `estimate` explains the method."""

from .fit import fit_smooth
from .results import SmoothHareResults

__all__ = ["SmoothHareResults", "fit_smooth"]
