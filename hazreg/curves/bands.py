"""Pointwise confidence intervals for survival, as R's survfit builds them."""

import numpy as np
from scipy.sparse import coo_array

from ..core import options
from ..core.arrays import FloatArray, IntArray
from ..numerics.significance import critical_value

CONF_TYPES = ("log", "log-log", "plain")


def survival_interval(
    survival: FloatArray,
    log_se: FloatArray,
    alpha: float,
    conf_type: str,
    clusters: FloatArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """The lower and upper limits, from survival and the standard error of its logarithm.

    They are NaN where the scale does not exist, which for the logarithms is at a survival of 0.
    `clusters` is the effective number on which each robust error rests.
    """
    options.choice("conf_type", conf_type, CONF_TYPES)
    margin = critical_value(alpha, clusters) * log_se
    with np.errstate(all="ignore"):
        if conf_type == "plain":
            lower, upper = survival * (1 - margin), survival * (1 + margin)
        elif conf_type == "log":
            factor = np.exp(margin, out=margin)
            factor[survival <= 0] = np.nan
            lower, upper = survival / factor, np.multiply(survival, factor, out=factor)
        else:
            log = np.log(np.where(survival > 0, survival, np.nan))
            factor = np.where((margin == 0) | (log == 0), 1.0, np.exp(-margin / log))
            lower, upper = np.exp(log * factor), np.exp(log / factor)
    return np.maximum(lower, 0.0, out=lower), np.minimum(upper, 1.0, out=upper)


def effective_clusters(sizes: FloatArray, cluster: IntArray, curve: IntArray) -> FloatArray:
    """For each curve, Kish's effective number of clusters, from the `sizes` of the rows."""
    count, curves = cluster.max() + 1, curve.max() + 1
    if count * curves <= len(sizes):
        totals = np.bincount(curve * count + cluster, sizes, count * curves).reshape(curves, count)
    else:
        totals = coo_array((sizes, (curve, cluster))).tocsr()
    squares: FloatArray = (totals**2).sum(axis=1)
    return totals.sum(axis=1) ** 2 / np.where(squares > 0, squares, 1.0)
