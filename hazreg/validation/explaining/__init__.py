"""What a model's predictions depend on. All of it treats a fit as a function of the raw columns."""

from .contributions import explain
from .dependence import PartialDependence, partial_dependence
from .explanation import Explanation
from .importance import Importance, importance

__all__ = [
    "Explanation",
    "Importance",
    "PartialDependence",
    "explain",
    "importance",
    "partial_dependence",
]
