"""Tables and figures for a paper."""

from .ratios import hazard_ratio_table
from .table import HazardRatioTable

__all__ = ["HazardRatioTable", "hazard_ratio_table"]
