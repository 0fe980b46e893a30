"""Scores for predictions, on arrays or on `SurvivalCurves`. They know no model."""

from .at_times import auc, brier_score, integrated_brier_score
from .averages import rmse
from .inputs import Scored
from .intervals import Bootstrap, bootstrap
from .likelihood import log_likelihood
from .pairs import Concordance, Pairs, concordance, uno_concordance
from .score import Score

__all__ = [
    "Bootstrap",
    "Concordance",
    "Pairs",
    "Score",
    "Scored",
    "auc",
    "bootstrap",
    "brier_score",
    "concordance",
    "integrated_brier_score",
    "log_likelihood",
    "rmse",
    "uno_concordance",
]
