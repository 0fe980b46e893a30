"""Kaplan-Meier curves, and the log-rank family of tests between them."""

from .fit import survfit
from .logrank import LogRankResults, survdiff
from .results import KaplanMeierResults

__all__ = ["KaplanMeierResults", "LogRankResults", "survdiff", "survfit"]
