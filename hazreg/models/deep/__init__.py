"""Neural survival models on TensorFlow and Keras, which load when training starts."""

from .deepsurv_model import DeepSurvResults, deepsurv
from .dse_model import dse
from .dse_results import DSEResults
from .tuning import DSETuning, tune_dse

__all__ = ["DSEResults", "DSETuning", "DeepSurvResults", "deepsurv", "dse", "tune_dse"]
