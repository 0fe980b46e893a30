"""HARE: hazard regression with adaptive splines. `search` explains the method."""

from .bagging import BaggedHareResults
from .front import HareStateResults, hare
from .results import HareResults
from .smooth import SmoothHareResults

__all__ = ["BaggedHareResults", "HareResults", "HareStateResults", "SmoothHareResults", "hare"]
