"""Nonparametric curves (Kaplan-Meier, Aalen-Johansen and Turnbull), and tests between them."""

from .fit import survfit
from .logrank import LogRankResults, survdiff
from .results import KaplanMeierResults
from .state_results import AalenJohansenResults
from .turnbull_results import TurnbullResults

__all__ = [
    "AalenJohansenResults",
    "KaplanMeierResults",
    "LogRankResults",
    "TurnbullResults",
    "survdiff",
    "survfit",
]
