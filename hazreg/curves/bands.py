"""Pointwise confidence intervals for survival, as R's survfit builds them."""

import numpy as np

from ..core import options
from ..core.arrays import FloatArray
from ..numerics.significance import normal_quantile

CONF_TYPES = ("log", "log-log", "plain")


def survival_interval(
    survival: FloatArray, log_se: FloatArray, alpha: float, conf_type: str
) -> tuple[FloatArray, FloatArray]:
    """The lower and upper limits, from survival and the standard error of its logarithm.

    They are NaN where the scale does not exist, which for the logarithms is at a survival of 0.
    """
    options.choice("conf_type", conf_type, CONF_TYPES)
    margin = normal_quantile(alpha) * log_se
    with np.errstate(all="ignore"):
        if conf_type == "plain":
            lower, upper = survival * (1 - margin), survival * (1 + margin)
        elif conf_type == "log":
            factor = np.exp(margin, out=margin)
            factor[survival <= 0] = np.nan
            lower, upper = survival / factor, np.multiply(survival, factor, out=factor)
        else:
            log = np.log(np.where(survival > 0, survival, np.nan))
            factor = np.where(margin == 0, 1.0, np.exp(-margin / log))
            lower, upper = np.exp(log * factor), np.exp(log / factor)
    return np.maximum(lower, 0.0, out=lower), np.minimum(upper, 1.0, out=upper)
