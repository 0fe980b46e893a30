"""Who is at risk when: rows in time order, sums over risk sets, and the baseline hazard."""

from .baseline import Baseline, baseline_hazard
from .order import TimeOrder, sort_by_time
from .sets import RiskSets

__all__ = ["Baseline", "RiskSets", "TimeOrder", "baseline_hazard", "sort_by_time"]
