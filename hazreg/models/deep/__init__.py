"""Neural survival models on TensorFlow and Keras, which load when training starts."""

from .deephit_model import deephit
from .deephit_results import DeepHitResults, DeepHitStateResults
from .deepsurv_model import DeepSurvResults, deepsurv
from .dse_model import dse
from .dse_results import DSEResults, DSEStateResults
from .tuning import DSETuning, tune_dse

__all__ = [
    "DSEResults",
    "DSEStateResults",
    "DSETuning",
    "DeepHitResults",
    "DeepHitStateResults",
    "DeepSurvResults",
    "deephit",
    "deepsurv",
    "dse",
    "tune_dse",
]
